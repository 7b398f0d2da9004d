#include "tools/random_shapes.hpp"

#include <array>
#include <cmath>
#include <random>

#include "base/fail.hpp"
#include "tools/shape_file.hpp"
#include "tools/shape_text.hpp"

namespace tegula::tools {
namespace {

// Not the standard's distributions, which differ between libraries.
class Dice {
 public:
  explicit Dice(int64_t seed) : bits_(seed) {}

  bool chance(int one_in) { return bits_() % one_in == 0; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[bits_() % choices.size()];
  }

  // Each doubling is as likely as any other.
  int64_t between(double least, double most) {
    return std::llround(
        least * std::pow(most / least, std::ldexp(static_cast<double>(bits_() >> 11), -53)));
  }

 private:
  std::mt19937_64 bits_;
};

// batch, m, n and k. Braces evaluate in order.
using Sizes = std::array<int64_t, 4>;

Sizes sizes_of(std::string_view family, Dice& dice) {
  const auto draw = [&](double least, double most) { return dice.between(least, most); };
  if (family == "layers") return {1, draw(1, 8192), 128 * draw(4, 128), 128 * draw(4, 128)};
  if (family == "general") return {1, draw(64, 5000), draw(64, 5000), draw(64, 5000)};
  if (family == "batched") return {draw(2, 512), draw(16, 1024), draw(16, 1024), draw(16, 1024)};
  if (family == "tiny-batched") return {draw(200, 40'000), draw(2, 64), draw(2, 64), draw(2, 64)};
  if (family == "long-k") return {1, draw(1, 96), draw(1, 96), draw(1e4, 1e6)};
  Sizes sizes = family == "vector" ? Sizes{1, draw(500, 30'000), dice.chance(4) ? draw(2, 8) : 1,
                                           draw(200, 12'000)}
                                   : Sizes{1, draw(2e4, 1e6), draw(1, 64), draw(2, 128)};
  if (dice.chance(3)) std::swap(sizes[1], sizes[2]);
  return sizes;
}

Shape draw_shape(Dice& dice) {
  Shape shape = {.family = dice.one_of(
                     {"layers", "general", "batched", "tiny-batched", "long-k", "vector", "tall"})};
  Sizes sizes = sizes_of(shape.family, dice);
  using enum DataType;
  shape.input = shape.output = dice.one_of({f16, bf16, bf16, f32, f32, f32, f64, f64, e4m3, i8});
  if (shape.input == f32 && dice.chance(3)) shape.precision = Precision::tf32;
  shape.a = dice.one_of({Layout::row, Layout::col});
  shape.b = dice.one_of({Layout::row, Layout::col});
  int64_t multiple = shape.family == "tiny-batched" ? 1 : dice.one_of({1, 1, 8, 64});
  if (size_of(shape.input) == 1) {
    shape.output = shape.input == i8 ? i32 : bf16;
    // cuBLASLt has hardly any other products of these types to compare with.
    shape.a = Layout::row;
    shape.b = Layout::col;
    multiple = 16;
    sizes[2] = detail::round_up(sizes[2], multiple);
    sizes[3] = detail::round_up(sizes[3], multiple);
  }
  const auto aligned = [&](int64_t size) {
    return size < 2 * multiple ? size : size / multiple * multiple;
  };
  shape.batch = sizes[0];
  shape.m = aligned(sizes[1]);
  shape.n = aligned(sizes[2]);
  shape.k = aligned(sizes[3]);
  shape.name = to_string(shape);
  return shape;
}

// Each takes a few milliseconds at most.
bool is_modest(const Shape& x) {
  const int64_t elements = x.batch * (x.m * x.k + x.k * x.n + x.m * x.n);
  return elements * size_of(x.input) <= 600'000'000 &&
         x.batch * x.m * x.n * x.k <= (size_of(x.input) > 2 ? 40 : 400) * int64_t{1'000'000'000};
}

}  // namespace

std::vector<Shape> random_shapes(int64_t count, int64_t seed) {
  if (std::cmp_greater(count, most_shapes))
    fail(ErrorCode::invalid_argument, "--random is {}; it may be at most {}.", count, most_shapes);
  Dice dice(seed);
  std::vector<Shape> shapes;
  while (std::ssize(shapes) < count) {
    if (Shape shape = draw_shape(dice); is_modest(shape)) shapes.push_back(std::move(shape));
  }
  return shapes;
}

}  // namespace tegula::tools
