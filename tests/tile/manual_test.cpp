// Compiles the manual's kernels, which are the blocks that are fenced as cuda.
#include "support/manual.hpp"

#include <tegula/program.hpp>

#include "support/devices.hpp"

namespace tegula::test {
namespace {

class KernelsOfTheManual : public WithCompiler {
 protected:
  // A page's samples, after the lines that it tells its reader to start with.
  static Program program_of(const char* page, std::string source) {
    const std::vector<std::string> blocks = blocks_of(page, "cuda");
    EXPECT_FALSE(blocks.empty()) << page;
    for (const std::string& block : blocks) source += block;
    return Program(source);
  }
};

TEGULA_TEST_ON(KernelsOfTheManual, "sm_90a");

TEST_P(KernelsOfTheManual, Compile) {
  const auto kernels_in = [](const Program& program, const char* entry) {
    return program.compile(GetParam(), entry).kernels.size();
  };
  const Program tiles =
      program_of("docs/tiles.md", "#include <tegula/tile.hpp>\nusing namespace tegula::tile;\n");
  EXPECT_EQ(kernels_in(tiles, "tegula::tile::entry<&batched_gemm<half_t, 1, 128, 256, 64>>"), 1);
  EXPECT_EQ(kernels_in(tiles, "tegula::tile::entry<&attention<64>>"), 1);
  EXPECT_EQ(kernels_in(program_of("docs/fragments.md",
                                  "#include <tegula/wmma.hpp>\nusing namespace tegula::wmma;\n"),
                       ""),
            0);
  EXPECT_EQ(kernels_in(program_of("docs/emulator.md", ""), "scale"), 1);
}

}  // namespace
}  // namespace tegula::test
