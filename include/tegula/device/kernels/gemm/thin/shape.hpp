// What is fixed when the thin kernel is compiled, and its run-time parameters. The host reads this
// too.
#pragma once

#include <tegula/device/core/run_layout.hpp>
#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

struct ThinShape {
  // What one thread sums, for one element of K. A block's tile is a run-time value.
  GemmTile tile;

  static constexpr int threads = 256;

  // As many as the registers allow.
  TEGULA_HOST_DEVICE constexpr int blocks_per_sm() const {
    return tile.input() == DataType::f64 && tile.m * tile.n > 8 ? 3 : 4;
  }
};

// A thread's position along one axis of a block's tile is thread / unit % count.
struct ThreadAxis {
  detail::Divisor unit;
  detail::Divisor count;

  TEGULA_HOST_DEVICE constexpr int of(uint32_t thread) const {
    const uint32_t units = unit.divide(thread);
    return static_cast<int>(units - count.divide(units) * count);
  }
};

// How a block's threads share its tile. Along rows, columns and K, a thread takes every count-th.
struct ThinThreads {
  ThreadAxis matrices;
  ThreadAxis rows;
  ThreadAxis columns;
  ThreadAxis slices;  // of K
  int active;
};

struct ThinOperand {
  static constexpr int turns_together = 4;

  RunSource source;
  bool is_k_major;
  // In global memory, in bytes.
  int64_t batch_stride;
  int64_t line_stride;
  int64_t step_stride;
  // In shared memory, in bytes.
  int line_pitch;
  int k_pitch;
  // Of a thread's next four k. As kernel parameters, they fold into a load's address.
  int turn_offsets[turns_together];
};

struct ThinParams {
  ThinOperand a;
  ThinOperand b;
  OutputParams output;
  Schedule schedule;
  ThinThreads threads;
  int batch;
  int k;
  // Of a block's tile, which is no larger than the product.
  int bundle;  // matrices of the batch
  detail::Divisor tile_m;
  detail::Divisor tile_n;
  int tile_k;
  int partial_columns;  // between the rows of a streamed tile's sums
  int partial_sums;     // in all of them
  // Shared memory holds one or two stages of A and then B. The sums then take their place, a slice
  // of K at a time.
  int b_offset;
  int stage_bytes;
  int slice_bytes;
  // A tile's elements follow each other in D.
  bool is_flat;
  HeadStart head_start;
};

}  // namespace tegula::kernels
