// What every GEMM kernel is compiled for, and the run-time parameters that all of them take. The
// host reads this too.
#pragma once

#include <tegula/device/core/global_matrix.hpp>
#include <tegula/device/core/packing.hpp>
#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/core/tile_order.hpp>

namespace tegula::kernels {

// What the matrix instructions are given for an element.
enum class Multiplied {
  as_stored,
  tf32,       // a float, rounded
  tf32_pair,  // a float's high and low parts, in runs of `split_run` that alternate along K
};

inline constexpr int scale_block = 128;

// How many of an operand's lines share a scale. A line is a row of A, or a column of B.
enum class ScaleSpan { none, all, line, block };

// How the numbers of one operand are stored, and become what is multiplied.
struct OperandFormat {
  DataType stored = DataType::bf16;
  Multiplied multiplied = Multiplied::as_stored;
  ScaleSpan scales = ScaleSpan::none;
  int scale_depth = 0;  // how much of K shares a scale, or 0 for all of it
  // For B. Its records are then decoded into the type `stored`.
  Packing packing = {};

  TEGULA_HOST_DEVICE constexpr int bits() const { return 8 * size_of(stored); }

  bool operator==(const OperandFormat&) const = default;
};

// The scales of both operands. The gate's are like B's.
struct Scaling {
  ScaleSpan a = ScaleSpan::none;
  ScaleSpan b = ScaleSpan::none;

  TEGULA_HOST_DEVICE constexpr bool any() const {
    return a != ScaleSpan::none || b != ScaleSpan::none;
  }

  bool operator==(const Scaling&) const = default;
};

// The dimension that the groups cut. A group's number serves as its batch.
enum class Grouping { none, m, k };

// The step that a kernel repeats: an m x k tile of A times a k x n tile of B.
struct GemmTile {
  OperandFormat a_format;
  OperandFormat b_format;
  Major a_major;
  Major b_major;
  int m;
  int n;
  int k;
  // The tensor cores keep few bits of a sum, so short runs of K are added up outside them.
  bool promotes = false;
  // The second half of the tile's N comes from the gate, and meets the first in the epilogue.
  bool gated = false;
  Grouping grouping = Grouping::none;

  TEGULA_HOST_DEVICE constexpr DataType input() const { return a_format.stored; }

  TEGULA_HOST_DEVICE constexpr bool is_tf32() const {
    return a_format.multiplied != Multiplied::as_stored;
  }

  // No NVIDIA tensor core takes those, so they go through plain multiply-adds.
  TEGULA_HOST_DEVICE constexpr bool is_whole_f32() const {
    return input() == DataType::f32 && !is_tf32();
  }

  TEGULA_HOST_DEVICE constexpr bool is_split() const {
    return a_format.multiplied == Multiplied::tf32_pair;
  }

  // Those that change along K, and so apply to each step's sums. The epilogue applies the others.
  TEGULA_HOST_DEVICE constexpr Scaling scaling() const {
    return {a_format.scale_depth > 0 ? a_format.scales : ScaleSpan::none,
            b_format.scale_depth > 0 ? b_format.scales : ScaleSpan::none};
  }

  TEGULA_HOST_DEVICE constexpr int d_columns() const { return gated ? n / 2 : n; }

  TEGULA_HOST_DEVICE constexpr OperandLayout a() const {
    return {m, k, a_format.bits() / 8, a_major};
  }

  TEGULA_HOST_DEVICE constexpr OperandLayout b() const {
    return {n, k, b_format.bits() / 8, b_major};
  }

  // The part of b() that one matrix fills, and how far into it the gate's part starts.
  TEGULA_HOST_DEVICE constexpr OperandLayout b_part() const {
    return {d_columns(), k, b_format.bits() / 8, b_major,
            b_major == Major::k ? n - d_columns() : 0};
  }

  // A packed B lies in a stage as its strips' records, and not as b() says.
  TEGULA_HOST_DEVICE constexpr bool is_packed() const { return bool{b_format.packing}; }

  TEGULA_HOST_DEVICE constexpr detail::RecordLayout records() const { return {b_format.packing}; }

  TEGULA_HOST_DEVICE constexpr int packed_bytes(int lines) const {
    return lines * static_cast<int>(records().line_stride(k));
  }

  TEGULA_HOST_DEVICE constexpr int gate_offset() const {
    if (is_packed()) return detail::round_up(packed_bytes(d_columns()), swizzle_bytes);
    return b().offset(b().in_memory(d_columns(), 0));
  }

  // What a step's loads bring.
  TEGULA_HOST_DEVICE constexpr int loaded_bytes() const {
    return a().bytes() + (is_packed() ? packed_bytes(n) : b().bytes());
  }

  TEGULA_HOST_DEVICE constexpr int stage_bytes() const {
    if (!is_packed()) return loaded_bytes();
    const int of_b = (gated ? gate_offset() : 0) + packed_bytes(d_columns());
    return a().bytes() + detail::round_up(of_b, swizzle_rows * swizzle_bytes);
  }
};

// The type that the matrix instructions take, if B is their first operand or if it is not.
template <GemmTile Tile, bool Swapped = false>
using InputOf =
    detail::conditional<Tile.is_tf32(), tf32,
                        detail::Both<Element<(Swapped ? Tile.b_format : Tile.a_format).stored>,
                                     Element<(Swapped ? Tile.a_format : Tile.b_format).stored>>>;

// The type of a tile's sums.
template <GemmTile Tile>
using SumsOf =
    detail::conditional<Tile.scaling().any(), float, Element<detail::sum_type(Tile.input())>>;

// Deals the tiles out to workers, a worker being a cluster. The first tiles go whole, round robin.
// The rest are streamed (stream-K): their steps, laid end to end, are cut into one equal run for
// each worker.
struct Schedule {
  TileOrder order;  // of the clusters' tiles
  ClusterShape cluster;
  int workers;
  int steps;  // along K, for each tile
  int whole_tiles;
  int streamed_steps;  // for each worker
  // From one streamed tile's first step to the next one's. Where there are workers enough, it is a
  // whole number of runs. Each then stays in one tile, and in step with those that share its
  // operands.
  detail::Divisor streamed_pitch;
  // A worker's run leaves one partial tile for each tile that it touches, for the fix-up kernel.
  void* partials;

  detail::TileWalk<detail::Divisor> walk{order};
  detail::Divisor cluster_size = cluster.size();
  detail::Divisor cluster_k = cluster.k;

  // Numbers the partial tiles. `tile` counts from the first streamed one.
  TEGULA_HOST_DEVICE constexpr int partial_slot(int worker, int tile, int rank) const {
    return (worker + tile) * cluster.size() + rank;
  }
};

// What the first `blocks` blocks bring into L2 as they start: see head_start.hpp.
struct HeadStart {
  // Each of those blocks takes one.
  struct Runs {
    const char* start;
    uint64_t policy;
    uint32_t stride;
    uint32_t bytes;
  };

  uint32_t blocks;
  Runs of_operands[2];
};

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

inline constexpr int fix_up_threads = 128;

struct FixUpParams {
  static constexpr int most_together = 4;
  static constexpr int most_sharers = 16;
  // The partial sums that a thread loads before it adds, if it has one quad (four adjacent sums).
  static constexpr int parts_at_once = 17;

  OutputParams output;
  Schedule schedule;
  Coordinate tile;  // its size in D
  // The quads of sums that a thread takes at once: one of many parts, or `most_together` of few.
  int together;
  // Neighbouring threads that take turns at the parts of one quad: a power of two.
  detail::Divisor sharers = 1;

  detail::Divisor streamed_steps = schedule.streamed_steps;
  detail::Divisor quads_per_row = tile.column / 4;
  detail::Divisor pieces_per_tile = detail::ceil_div(
      tile.row * tile.column / 4 * static_cast<int>(sharers), together* fix_up_threads);
  uint32_t pieces =
      (schedule.order.count() - schedule.whole_tiles) * schedule.cluster_size * pieces_per_tile;
};

}  // namespace tegula::kernels
