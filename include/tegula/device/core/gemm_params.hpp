// The run-time parameters of the GEMM kernels, as the host fills them in.
#pragma once

#include <tegula/device/core/tensor_map.hpp>
#include <tegula/device/core/tile_order.hpp>

namespace tegula {

// A batch of matrices in global memory. Strides count elements.
template <class Void>
struct GlobalMatrix {
  Void* data;
  int rows;
  int columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;

  template <class T>
  TEGULA_HOST_DEVICE T* address(int batch, int row, int column) const {
    return static_cast<T*>(data) + batch * batch_stride + row * row_stride + column * column_stride;
  }
};

// Blocks along M share their tile of B, blocks along N their tile of A, and blocks along K a sum.
// M varies fastest in a block's rank. M and N are powers of two.
struct ClusterShape {
  int m = 1;
  int n = 1;
  int k = 1;

  TEGULA_HOST_DEVICE constexpr int sharing_operands() const { return m * n; }

  TEGULA_HOST_DEVICE constexpr int size() const { return m * n * k; }

  bool operator==(const ClusterShape&) const = default;
};

// Deals the tiles out to workers, a worker being a cluster. The first tiles go whole, round robin.
// The rest are streamed: their steps, laid end to end, are cut into one equal run for each worker.
struct Schedule {
  TileOrder order;  // of the clusters' tiles
  ClusterShape cluster;
  int workers;
  int steps;  // along K, for each tile
  int whole_tiles;
  int streamed_steps;  // for each worker
  // A worker's run leaves one partial tile for each tile that it touches, for the fix-up kernel.
  float* partials;

  detail::TileWalk<detail::Divisor> walk{order};
  detail::Divisor cluster_size = cluster.size();
  detail::Divisor cluster_k = cluster.k;

  // Numbers the partial tiles. `tile` counts from the first streamed one.
  TEGULA_HOST_DEVICE constexpr int partial_slot(int worker, int tile, int rank) const {
    return (worker + tile) * cluster.size() + rank;
  }
};

namespace kernels {

// D = alpha * sums + beta * C.
struct OutputParams {
  GlobalMatrix<void> d;
  GlobalMatrix<const void> c;
  float alpha;
  float beta;
  // The rows are contiguous and 16-byte aligned.
  bool d_is_aligned;
  bool c_is_aligned;
};

// The height of a tensor map whose end can be moved: see pipeline/ragged.hpp.
inline constexpr int ragged_rows = 1 << 30;

struct TmaOperandParams {
  uint64_t policy;
  int batch_step;  // 0 repeats one matrix for the whole batch
  int box_rows;
  // How many steps to bring into L2 while the prior kernel is still running.
  int prefetch_steps;
  // So many clusters need the same tiles, and take turns to prefetch them.
  detail::Divisor prefetch_turns;
};

struct HopperParams {
  EncodedTensorMap a_map;
  EncodedTensorMap b_map;
  EncodedTensorMap d_map;
  TmaOperandParams a;
  TmaOperandParams b;
  uint64_t d_policy;
  int d_box_rows;
  int tile_rows;  // which a flexible kernel is not compiled for
  OutputParams output;
  Schedule schedule;
  int stages;
  int loaded_bytes;  // of each stage, which is less than all when an operand has few lines
  // Let the next kernel start at once, and not after this one's last load.
  bool early_launch;
};

struct PortableParams {
  // Oriented as in memory: a K-major operand has a row for each line.
  GlobalMatrix<const void> a;
  GlobalMatrix<const void> b;
  OutputParams output;
  Schedule schedule;
};

inline constexpr int fix_up_threads = 128;

struct FixUpParams {
  static constexpr int most_together = 4;

  OutputParams output;
  Schedule schedule;
  Coordinate tile;  // its size in D
  // The quads of sums that a thread takes at once: one of many parts, or `most_together` of few.
  int together;

  detail::Divisor streamed_steps = schedule.streamed_steps;
  detail::Divisor quads_per_row = tile.column / 4;
  detail::Divisor pieces_per_tile =
      detail::ceil_div(tile.row * tile.column / 4, together* fix_up_threads);
  uint32_t pieces =
      (schedule.order.count() - schedule.whole_tiles) * schedule.cluster_size * pieces_per_tile;
};

}  // namespace kernels
}  // namespace tegula
