// One warp's operands and sums in the solo kernel, all of which are in registers.
#pragma once

#include <tegula/device/fragment/mma_sync.hpp>
#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/kernels/gemm/solo/shape.hpp>

namespace tegula::kernels {

// Walks along K through `Lines` lines of an operand. Lane l reads every eighth line from l / 4, and
// every fourth run from l % 4. That is not the instruction's order of K, but A and B agree in it.
template <SoloShape Shape, int Lines, Major Order, bool IsWide>
class SoloOperand {
  using Input = Element<Shape.tile.input()>;
  static constexpr int run = Shape.run();
  static constexpr int width = IsWide ? run : 1;
  static constexpr int depth = Shape.own_depth();
  static constexpr int together = SoloShape::lines_together;
  static constexpr int along = SoloShape::lanes_along;
  using Load = fragment::Bits<width * sizeof(Input)>;

 public:
  static constexpr int blocks = Lines / together;
  using Register = fragment::Bits<detail::max<int>(sizeof(Input), 4)>;
  static constexpr int registers = depth * sizeof(Input) / sizeof(Register);

  // A lane's part of each eight lines, for one step.
  struct Step {
    Load loads[blocks][depth / width];

    TEGULA_DEVICE Register operator()(int block, int index) const {
      const Load(&line)[depth / width] = loads[block];
      if constexpr (sizeof(Load) >= sizeof(Register)) {
        constexpr int count = sizeof(Load) / sizeof(Register);
        return detail::bit_cast<Vector<Register, count>>(line[index / count])[index % count];
      } else {
        constexpr int count = sizeof(Register) / sizeof(Load);
        Register packed = 0;
        TEGULA_UNROLL
        for (int i = 0; i < count; ++i)
          packed |= Register{line[index * count + i]} << 8 * sizeof(Load) * i;
        return packed;
      }
    }
  };

  TEGULA_DEVICE static int own_k() { return arch::lane_index() % along * run; }

  TEGULA_DEVICE SoloOperand(const GlobalMatrix<const void>& matrix, int batch, int first_line,
                            int64_t first_k)
      : stride_(Order == Major::k ? matrix.row_stride : matrix.column_stride),
        lines_left_(matrix.rows - first_line - arch::lane_index() / along),
        first_(static_cast<const Input*>(matrix.data) + batch * matrix.batch_stride +
               offset_of(int64_t{first_line} + arch::lane_index() / along, first_k + own_k())) {}

  // Zeros take the place of lines past the end, and of what lies `left` or more past own_k().
  TEGULA_DEVICE Step next(int left) {
    Step step;
    TEGULA_UNROLL
    for (int i = 0; i < depth; i += width) {
      const int k = i / run * run * along + i % run;
      TEGULA_UNROLL
      for (int block = 0; block < blocks; ++block) {
        const auto* source = reinterpret_cast<const Load*>(first_ + offset_of(block * together, k));
        const bool is_inside = k < left && block * together < lines_left_;
        step.loads[block][i / width] = is_inside ? arch::load_global(source) : Load{};
      }
    }
    first_ += offset_of(0, Shape.tile.k * Shape.slices);
    return step;
  }

 private:
  TEGULA_DEVICE int64_t offset_of(int64_t line, int64_t k) const {
    return Order == Major::k ? line * stride_ + k : k * stride_ + line;
  }

  int64_t stride_;
  int lines_left_;
  const Input* first_;
};

template <SoloShape Shape>
struct SoloSums {
  static constexpr GemmTile tile = Shape.tile;
  using Input = InputOf<tile>;
  using A = SoloOperand<Shape, tile.m, tile.a_major, Shape.a_is_wide>;
  using B = SoloOperand<Shape, tile.n, tile.b_major, Shape.b_is_wide>;
  static constexpr int row_blocks = A::blocks / 2;
  static constexpr int column_blocks = B::blocks;

  // In mma.sync's map.
  Vector<SumsOf<tile>, 4> sums[row_blocks][column_blocks] = {};

  TEGULA_DEVICE void multiply(const typename A::Step& a, const typename B::Step& b) {
    if constexpr (tile.is_whole_f32()) {
      TEGULA_UNROLL
      for (int k = 0; k < tile.k; ++k) add_shuffled(a, b, k);
    } else {
      TEGULA_UNROLL
      for (int index = 0; index < A::registers; index += 2) add_atoms(a, b, index);
    }
  }

  // Calls visit(coordinate in the warp's part, two sums of a row).
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    TEGULA_UNROLL
    for (int i = 0; i < row_blocks; ++i) {
      TEGULA_UNROLL
      for (int index = 0; index < 4 * column_blocks; index += 2) {
        const Coordinate at = fragment::accumulator_coordinate(arch::lane_index(), index);
        const auto& four = sums[i][index / 4];
        visit(Coordinate{i * 16 + at.row, at.column},
              Vector<SumsOf<tile>, 2>{four[index % 4], four[index % 4 + 1]});
      }
    }
  }

 private:
  TEGULA_DEVICE void add_atoms(const typename A::Step& a, const typename B::Step& b, int index) {
    using Mma = fragment::MmaSync<Input>;
    const auto ready = [](typename A::Register bits) {
      if constexpr (tile.is_tf32())
        bits = detail::bit_cast<uint32_t>(arch::ready_for_tf32(detail::bit_cast<float>(bits)));
      return detail::bit_cast<typename Mma::Register>(bits);
    };
    TEGULA_UNROLL
    for (int i = 0; i < row_blocks; ++i) {
      const typename Mma::A rows = {ready(a(2 * i, index)), ready(a(2 * i + 1, index)),
                                    ready(a(2 * i, index + 1)), ready(a(2 * i + 1, index + 1))};
      TEGULA_UNROLL
      for (int j = 0; j < column_blocks; ++j) {
        fragment::multiply_atom<Mma, tile.promotes>(sums[i][j], rows,
                                                    {ready(b(j, index)), ready(b(j, index + 1))});
      }
    }
  }

  // Each lane fetches the factors of its sums.
  TEGULA_DEVICE void add_shuffled(const typename A::Step& a, const typename B::Step& b, int k) {
    constexpr int along = SoloShape::lanes_along;
    const Coordinate own = fragment::accumulator_coordinate(arch::lane_index(), 0);
    const auto from_line = [&](const auto& step, int block, int line) {
      return detail::bit_cast<float>(
          arch::shuffle(step(block, k / along), line * along + k % along));
    };
    float columns[2 * column_blocks];
    TEGULA_UNROLL
    for (int j = 0; j < 2 * column_blocks; ++j)
      columns[j] = from_line(b, j / 2, own.column + j % 2);
    TEGULA_UNROLL
    for (int i = 0; i < 2 * row_blocks; ++i) {
      const float factor = from_line(a, i, own.row);
      TEGULA_UNROLL
      for (int j = 0; j < 2 * column_blocks; ++j) {
        float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
        sum = arch::fma(factor, columns[j], sum);
      }
    }
  }
};

}  // namespace tegula::kernels
