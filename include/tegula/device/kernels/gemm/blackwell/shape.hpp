// What is fixed when the Blackwell kernel is compiled, the memory that follows from it, and its
// run-time parameters. The host reads this too.
#pragma once

#include <tegula/device/core/tensor_map.hpp>
#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

struct BlackwellShape {
  GemmTile tile;  // the sums of one block
  DataType output;
  // 2 for a pair, whose tiles lie one above the other. Each block then loads half of their B.
  int blocks;
  // D is aligned. Otherwise ordinary stores write it.
  bool tma_store;

  static constexpr int threads = 2 * warpgroup_threads;
  // The epilogue reads one while the tensor cores fill the other.
  static constexpr int accumulators = 2;
  static constexpr int chunk_columns = 32;
  static constexpr int barrier_bytes = 1024;  // keeps what follows aligned for the swizzle

  // What one block's stage holds. In a pair with a gate, one block has B and the other the gate.
  TEGULA_HOST_DEVICE constexpr GemmTile staged() const {
    GemmTile staged = tile;
    staged.n /= blocks;
    staged.gated = tile.gated && blocks == 1;
    return staged;
  }

  TEGULA_HOST_DEVICE constexpr int tensor_memory_columns() const {
    int columns = chunk_columns;
    while (columns < accumulators * tile.n) columns *= 2;
    return columns;
  }

  // The sums leave a chunk at a time, so the layout is that of an accumulator one chunk wide.
  TEGULA_HOST_DEVICE constexpr StagingLayout staging() const {
    return {.accumulator_columns = chunk_columns,
            .element_bytes = size_of(output),
            .transposed = false,
            .span_bytes = chunk_columns * size_of(output),
            .chunk_rows = tensor_memory_lanes};
  }

  // Shared memory holds the barriers, the staging, then the ring.
  TEGULA_HOST_DEVICE constexpr int ring_offset() const { return barrier_bytes + staging().bytes(); }

  TEGULA_HOST_DEVICE constexpr int shared_bytes(int stages) const {
    return ring_offset() + stages * staged().stage_bytes();
  }
};

struct BlackwellParams {
  struct Operand {
    uint64_t policy;
    int batch_step;  // 0 repeats one matrix for the whole batch
  };

  EncodedTensorMap a_map;
  EncodedTensorMap b_map;
  EncodedTensorMap d_map;
  Operand a;
  Operand b;
  uint64_t d_policy;
  OutputParams output;
  Schedule schedule;
  int stages;
};

}  // namespace tegula::kernels
