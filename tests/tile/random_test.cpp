// Random tile programs, on arguments that lie apart and on ones that overlap.
#include "support/parallel.hpp"
#include "support/seeds.hpp"
#include "tile/random_program.hpp"
#include "tile/tile_test.hpp"

namespace tegula::test {
namespace {

class TileRandom : public TileTest {};

TEGULA_TEST_ON(TileRandom, "cuda:0", "emulated:sm_80", "emulated:sm_90a", "emulated:gfx942");

TEST_P(TileRandom, ProgramsDoWhatTheirSourceSays) {
  const unsigned first = chosen_seed();
  in_parallel(chosen_count(4), [&](size_t i) {
    const RandomTileProgram program(first + i);
    const tile::Kernel kernel(device(), Program(program.source()), "program");
    const Buffer order(device(), program.order());
    const int pitch = program.pitch();
    const int size = program.rows() * pitch;
    std::mt19937 random(first + i);
    // Apart; only the pointer's matrix runs into the written one; all overlap; none is aligned.
    for (const std::array starts : {std::array{0, size, 2 * size},
                                    {0, size + 5 * pitch, size + 40 * pitch},
                                    {0, 8 * pitch + 8, 0},
                                    {1, size + 2, size + 3 * pitch + 3}}) {
      RandomTileProgram::Memory memory = {std::vector<int>(size_t{3} * size), starts};
      for (int& value : memory.values) value = static_cast<int>(random() % 9) - 4;
      const Buffer buffer(device(),
                          std::vector<half_t>(memory.values.begin(), memory.values.end()));
      const tile::layout_strided_mapping<2> mapping(
          tile::extents{program.rows(), program.columns()}, tile::strides{pitch, 1});
      kernel.launch({}, tile::tensor_span(buffer.data() + starts[0], mapping),
                    buffer.data() + starts[1],
                    tile::tensor_span(order.data(), tile::extents{program.order().size()}),
                    tile::tensor_span(buffer.data() + starts[2], mapping));
      program.run(memory);
      const std::vector<half_t> found = buffer.read();
      ASSERT_TRUE(std::ranges::equal(found, memory.values, [](float x, float y) { return x == y; }))
          << "seed " << first + i << ", with the written matrix at " << starts[2] << ":\n"
          << program.source();
    }
  });
}

}  // namespace
}  // namespace tegula::test
