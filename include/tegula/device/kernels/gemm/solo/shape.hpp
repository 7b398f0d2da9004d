// What is fixed when the solo kernel is compiled, and its run-time parameters. The host reads this
// too.
#pragma once

#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

struct SoloShape {
  // One warp's step. A block's tile is a run-time number of these.
  GemmTile tile;
  int slices;  // the warps that share a part of D, and take turns along K
  // A K-major operand whose rows allow it is loaded `run()` elements at a time.
  bool a_is_wide;
  bool b_is_wide;
  bool d_is_aligned;

  static constexpr int lanes = 32;
  static constexpr int most_warps = 8;
  // A warp loads eight lines at once, with four lanes along each.
  static constexpr int lines_together = 8;
  static constexpr int lanes_along = 4;

  TEGULA_HOST_DEVICE constexpr int element_bytes() const { return size_of(tile.input()); }

  TEGULA_HOST_DEVICE constexpr int sum_bytes() const {
    return size_of(detail::sum_type(tile.input()));
  }

  // What a lane holds of one line in a step.
  TEGULA_HOST_DEVICE constexpr int own_depth() const { return tile.k / lanes_along; }

  // The most neighbours along K that one load could bring a lane.
  TEGULA_HOST_DEVICE constexpr int widest_run() const {
    return detail::min(own_depth() & -own_depth(), vector_bytes / element_bytes());
  }

  // It orders K, so it is the same for A and B.
  TEGULA_HOST_DEVICE constexpr int run() const { return a_is_wide || b_is_wide ? widest_run() : 1; }

  TEGULA_HOST_DEVICE constexpr StagedSumsLayout staging() const { return {tile.m, tile.n}; }

  // Of each warp.
  TEGULA_HOST_DEVICE constexpr int staged_bytes() const { return staging().sums() * sum_bytes(); }

  // The registers that a step's loads of an operand fill. Each load takes at least one.
  TEGULA_HOST_DEVICE constexpr int loaded_registers(int lines, bool is_wide) const {
    const int width = is_wide ? run() : 1;
    return lines / lines_together * own_depth() / width *
           detail::ceil_div(width * element_bytes(), 4);
  }

  TEGULA_HOST_DEVICE constexpr int registers() const {
    const int of_shuffles = tile.is_whole_f32() ? tile.m / 8 + tile.n / 4 + 4 : 0;
    const int others = detail::is_fp8(tile.input()) ? 50 : 38;
    return others + of_shuffles + tile.m * tile.n / lanes * sum_bytes() / 4 +
           loaded_registers(tile.m, a_is_wide) + loaded_registers(tile.n, b_is_wide);
  }

  // Of the largest size.
  TEGULA_HOST_DEVICE constexpr int blocks_per_sm() const {
    return detail::min(65536 / (most_warps * lanes * detail::round_up(registers(), 8)), 4);
  }
};

struct SoloParams {
  // Each has a row for each of its lines.
  GlobalMatrix<const void> a;
  GlobalMatrix<const void> b;
  Schedule schedule;
  // How a block's warps lie over its tile.
  detail::Divisor warps_n;
  detail::Divisor warps_m;
  int bundle;  // matrices of the batch
  int batch;
  OutputParams output;
  HeadStart head_start;
};

}  // namespace tegula::kernels
