// Scales that change along K, read from global memory at least a step before they are needed.
#pragma once

#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/kernels/gemm/hopper/shape.hpp>
#include <tegula/device/kernels/gemm/jobs.hpp>

namespace tegula::kernels {

// The scales of one line of an operand. `Lanes` neighbouring lanes have the same line, so each
// reads for a different step. That keeps loads and their addresses out of most steps.
template <int Lanes>
class ScaleCursor {
 public:
  template <ScaleSpan Span>
  TEGULA_DEVICE void start(const ScaleTensor& scales, const Job& job, int line) {
    const int block = static_cast<uint32_t>(job.first_k) / scale_block + own_step();
    address_ = scales.address<Span>(job.tile.batch, line) + block * scales.block_stride;
    stride_ = Lanes * scales.block_stride;
    fetch(job.steps);
  }

  // For the next `Lanes` steps, as far as there are any.
  TEGULA_DEVICE void fetch(int steps_left) {
    if (own_step() < steps_left) held_ = arch::load_global(address_);
    address_ += stride_;
  }

  TEGULA_DEVICE float at(int step) const {
    if constexpr (Lanes == 1) return held_;
    return fragment::shuffled(held_, (arch::lane_index() & -Lanes) | (step & (Lanes - 1)));
  }

 private:
  TEGULA_DEVICE static int own_step() { return arch::lane_index() & (Lanes - 1); }

  const float* address_ = nullptr;
  int64_t stride_ = 0;
  float held_ = 1;
};

// The factors for a WarpgroupAccumulator's promoted sums. They are 1 if the tile has no scales.
template <HopperShape Shape>
class BlockScales {
 public:
  TEGULA_DEVICE BlockScales(const FusedParams* fused, const Job& job, int first_row)
      : steps_(job.steps) {
    if constexpr (Shape.tile.scaling().any()) {
      const int lane = arch::lane_index();
      TEGULA_UNROLL
      for (int i = 0; i < 2 * slabs; ++i) {
        const int row =
            first_row + i / 2 * wgmma_rows + fragment::warp_row() + i % 2 * 8 + lane / 4;
        start<!Shape.swapped>(rows_[i], fused->scales, job, row);
      }
      TEGULA_UNROLL
      for (int i = 0; i < column_count; ++i) {
        start<Shape.swapped>(columns_[i], fused->scales, job,
                             i * column_run + (columns_share ? 0 : lane));
      }
    }
  }

  // At the start of each step.
  TEGULA_DEVICE void begin_step() {
    TEGULA_UNROLL
    for (int i = 0; i < 2 * slabs; ++i) of_rows_[i] = scales_rows ? rows_[i].at(step_) : 1;
    TEGULA_UNROLL
    for (int i = 0; i < column_count; ++i)
      of_columns_[i] = scales_columns ? columns_[i].at(step_) : 1;
    ++step_;
  }

  // Once in each step, while the tensor cores are busy.
  TEGULA_DEVICE void fetch() {
    const auto fetch_all = [&](auto& cursors) {
      TEGULA_UNROLL
      for (auto& cursor : cursors) cursor.fetch(steps_ - step_);
    };
    if (step_ % lanes_per_row == 0) {
      if constexpr (scales_rows) fetch_all(rows_);
      if constexpr (scales_columns && columns_share) fetch_all(columns_);
    }
    if constexpr (scales_columns && !columns_share) fetch_all(columns_);
  }

  // For this thread's four sums among the eight columns from `column` on.
  TEGULA_DEVICE Vector<float, 4> operator()(int slab, int column) const {
    float left = of_columns_[column / column_run];
    float right = left;
    if constexpr (!columns_share) {
      const int lane = column % column_run + arch::lane_index() % 4 * 2;
      right = fragment::shuffled(left, lane + 1);
      left = fragment::shuffled(left, lane);
    }
    const float upper = of_rows_[2 * slab];
    const float lower = of_rows_[2 * slab + 1];
    return {upper * left, upper * right, lower * left, lower * right};
  }

 private:
  static constexpr int slabs = Shape.accumulator_rows() / wgmma_rows;
  static constexpr int lanes_per_row = 4;
  static constexpr int d_columns = Shape.tile.d_columns();
  static constexpr auto row_span = Shape.swapped ? Shape.tile.scaling().b : Shape.tile.scaling().a;
  static constexpr auto column_span =
      Shape.swapped ? Shape.tile.scaling().a : Shape.tile.scaling().b;
  static constexpr bool scales_rows = row_span != ScaleSpan::none;
  static constexpr bool scales_columns = column_span != ScaleSpan::none;
  // Long runs of columns share a scale, or else each lane holds that of one column in 32.
  static constexpr bool columns_share = Shape.columns_sharing_a_scale() > 1;
  static constexpr int column_run =
      columns_share ? Shape.columns_sharing_a_scale() : arch::warp_size;
  static constexpr int column_count = detail::ceil_div(Shape.accumulator_columns(), column_run);

  // `line` counts within the tile.
  template <bool OfA, int Lanes>
  TEGULA_DEVICE static void start(ScaleCursor<Lanes>& cursor, const ScaleParams& scales,
                                  const Job& job, int line) {
    constexpr ScaleSpan span = OfA ? Shape.tile.scaling().a : Shape.tile.scaling().b;
    if constexpr (span == ScaleSpan::none) {
      return;
    } else if constexpr (OfA) {
      cursor.template start<span>(scales.a, job, job.tile.row + line);
    } else {
      const bool is_gate = Shape.tile.gated && line >= d_columns;
      cursor.template start<span>(is_gate ? scales.gate : scales.b, job,
                                  job.tile.column + line - (is_gate ? d_columns : 0));
    }
  }

  int steps_;
  int step_ = 0;
  ScaleCursor<lanes_per_row> rows_[2 * slabs];
  ScaleCursor<columns_share ? lanes_per_row : 1> columns_[column_count];
  float of_rows_[2 * slabs] = {};
  float of_columns_[column_count] = {};
};

}  // namespace tegula::kernels
