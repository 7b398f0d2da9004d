// What is fixed when the portable kernel is compiled, and its run-time parameters. The host reads
// this too.
#pragma once

#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

struct PortableShape {
  GemmTile tile;
  int warps_m;
  int warps_n;
  int stages;
  // An aligned operand is copied 16 bytes at a time. The others are read element by element.
  bool a_aligned;
  bool b_aligned;
  // Registers are limited so that so many blocks fit. Two always do, where the rules allow them.
  int blocks_per_sm = 1;

  TEGULA_HOST_DEVICE constexpr int warps() const { return warps_m * warps_n; }

  // Whether the sums and operands of a large tile on four warps leave no register to spare.
  TEGULA_HOST_DEVICE constexpr bool is_tight() const {
    return !tile.is_whole_f32() && tile.m * tile.n >= 128 * 128 && warps() == 4;
  }

  // The tile as it lies in shared memory: see FloatAccumulator and RecordCopy.
  TEGULA_HOST_DEVICE constexpr GemmTile staged(bool on_amd = false) const {
    GemmTile staged = tile;
    if (on_amd) {
      staged.b_format.packing = {};
    } else if (tile.is_whole_f32()) {
      staged.a_major = staged.b_major = Major::mn;
    }
    return staged;
  }
};

struct PortableParams {
  // Oriented as in memory: a K-major operand has a row for each line.
  GlobalMatrix<const void> a;
  GlobalMatrix<const void> b;
  int depth;  // all of K
  OutputParams output;
  Schedule schedule;
  HeadStart head_start;
};

}  // namespace tegula::kernels
