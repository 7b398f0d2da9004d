// What is fixed when the Hopper kernel is compiled, the threads, registers and shared memory that
// follow from it, and its run-time parameters. The host reads this too.
#pragma once

#include <tegula/device/core/tensor_map.hpp>
#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

inline constexpr int registers_per_sm = 65536;
// A kernel that narrows its tiles takes a group's rows so many at a time.
inline constexpr int row_tile_grain = 32;
inline constexpr int wgmma_width_grain = 8;

// How a step's operands reach the sums: see steps.hpp.
enum class StepKind { direct, from_registers, promoting, alternating, decoding };

struct HopperShape {
  GemmTile tile;
  DataType output;
  // Warpgroups that multiply. One more warpgroup loads.
  int consumers;
  // Two consumers take whole tiles in turn, so that one stores while the other multiplies.
  bool ping_pong;
  // N takes wgmma's rows, which come in 64s, and M its columns, which come in 8s.
  bool swapped;
  // D is aligned. Otherwise ordinary stores write it.
  bool tma_store;
  // One swapped kernel serves the tile's height and the lower ones down to least_width().
  bool flexible = false;
  // For an epilogue that reads matrices.
  ExchangeRing exchange = {};

  static constexpr int barrier_bytes = 1024;       // keeps what follows aligned for the swizzle
  static constexpr int all_consumers_barrier = 1;  // a named one
  static constexpr int max_stages = 16;
  static constexpr int max_shared_bytes = 227 * 1024;

  TEGULA_HOST_DEVICE constexpr int threads() const { return (consumers + 1) * warpgroup_threads; }

  TEGULA_HOST_DEVICE constexpr int consumers_per_tile() const { return ping_pong ? 1 : consumers; }

  TEGULA_HOST_DEVICE constexpr int accumulator_rows() const {
    return (swapped ? tile.n : tile.m) / consumers_per_tile();
  }

  TEGULA_HOST_DEVICE constexpr int accumulator_columns() const { return swapped ? tile.m : tile.n; }

  // From one consumer's first row to the next one's. Where a gate lies along the rows, each takes
  // the same lines of B and of the gate, with a gap between them.
  TEGULA_HOST_DEVICE constexpr int consumer_stride() const {
    return ping_pong ? 0 : accumulator_rows() / (tile.gated && swapped ? 2 : 1);
  }

  TEGULA_HOST_DEVICE constexpr int gap() const {
    return tile.gated && swapped ? (tile.n - accumulator_rows()) / 2 : 0;
  }

  // How many wgmmas take their decoded weights at once. Narrow ones are soon over, so they go in
  // fours, unless a step would then have an odd number of turns, which swap two sets of registers.
  TEGULA_HOST_DEVICE constexpr int blocks_per_turn() const {
    const int records = tile.k / detail::RecordLayout::depth * accumulator_rows() / wgmma_rows;
    return accumulator_columns() <= 64 && records % 2 == 0 ? 4 : 2;
  }

  // The decoded weights, the records that they come from, and the loop's own. ptxas keeps two turns
  // of weights if they go to different slabs, and otherwise a whole step's.
  TEGULA_HOST_DEVICE constexpr int decoding_registers() const {
    const int slabs = accumulator_rows() / wgmma_rows;
    const detail::RecordLayout layout = tile.records();
    // Scales of another type are converted first.
    const bool converts = !layout.is_fp4() && layout.packing.scale_type != tile.input();
    const int of_record = (layout.bits() == 4 ? 4 : 12) + (converts ? 10 : 1) * layout.groups();
    return (slabs > 1 ? 8 * blocks_per_turn() : tile.k / 4) + of_record * slabs +
           (flexible ? 48 : 24);
  }

  // It takes a step of two or four runs of FP8, and no more registers than a store does.
  TEGULA_HOST_DEVICE constexpr bool alternates() const {
    return consumers == 1 && detail::is_fp8(tile.input()) && !tile.scaling().any() &&
           tile.k > swizzle_bytes && accumulator_rows() == wgmma_rows &&
           accumulator_columns() <= 64;
  }

  TEGULA_HOST_DEVICE constexpr StepKind step() const {
    if (tile.is_packed()) return StepKind::decoding;
    if (tile.promotes) return alternates() ? StepKind::alternating : StepKind::promoting;
    const bool rows_are_transposed = (swapped ? tile.b_major : tile.a_major) == Major::mn;
    return tile.is_tf32() && rows_are_transposed ? StepKind::from_registers : StepKind::direct;
  }

  TEGULA_HOST_DEVICE constexpr int promoted_registers() const {
    return tile.promotes ? wgmma_rows * promoted_columns(accumulator_columns()) / warpgroup_threads
                         : 0;
  }

  TEGULA_HOST_DEVICE constexpr int accumulator_registers() const {
    return accumulator_rows() * accumulator_columns() / warpgroup_threads + promoted_registers();
  }

  // How many of the accumulator's columns in a row are sure to have one scale.
  TEGULA_HOST_DEVICE constexpr int columns_sharing_a_scale() const {
    const ScaleSpan span = swapped ? tile.scaling().a : tile.scaling().b;
    const int width = swapped ? tile.m : tile.d_columns();
    if (span == ScaleSpan::none || span == ScaleSpan::all) return width;
    // A group's rows start anywhere in a scale block.
    const bool is_aligned = !swapped && (width % scale_block == 0 || scale_block % width == 0);
    return span == ScaleSpan::block && is_aligned ? detail::min(width, +scale_block) : 1;
  }

  // wgmma's width can follow a group's rows, so a tall tile costs no more than the rows it has.
  TEGULA_HOST_DEVICE constexpr bool narrows() const {
    return tile.grouping == Grouping::m && swapped && !tile.promotes && tile.m >= 192;
  }

  // The kernel has a main loop for each width from this one up, in steps of width_step().
  TEGULA_HOST_DEVICE constexpr int least_width() const {
    if (flexible) return tile.m - row_tile_grain + wgmma_width_grain;
    return narrows() ? row_tile_grain : accumulator_columns();
  }

  TEGULA_HOST_DEVICE constexpr int width_step() const {
    return flexible ? wgmma_width_grain : row_tile_grain;
  }

  // Small kernels leave room for a second block, which lets the next launch start beside them.
  TEGULA_HOST_DEVICE constexpr int blocks_per_sm() const {
    const int working = tile.is_packed() ? decoding_registers() : 64;
    return consumers <= 2 && accumulator_registers() + working <= (consumers == 1 ? 128 : 96) ? 2
                                                                                              : 1;
  }

  // Whether the producer gives registers to the consumers. Such a block takes all that it may have,
  // and leaves none for the kernel before or after it.
  TEGULA_HOST_DEVICE constexpr bool trades_registers() const {
    return consumers > 1 && (blocks_per_sm() > 1 || consumers * accumulator_registers() > 128);
  }

  TEGULA_HOST_DEVICE constexpr int producer_registers() const { return consumers == 3 ? 32 : 40; }

  // What each consumer thread can have once the producer has given up the rest.
  TEGULA_HOST_DEVICE constexpr int consumer_registers() const {
    const int at_launch = registers_per_sm / blocks_per_sm() / threads() / 8 * 8;
    if (!trades_registers()) return detail::min(at_launch, 255);
    return (at_launch * (consumers + 1) - producer_registers()) / consumers / 8 * 8;
  }

  // Narrow chunks are slower to store, but worth it where they make room for a fourth stage.
  TEGULA_HOST_DEVICE constexpr StagingLayout staging() const {
    const int columns = swapped ? tile.m : tile.d_columns();
    const StagingLayout wide = {columns, size_of(output), swapped};
    const StagingLayout narrow = {columns, size_of(output), swapped, swizzle_bytes / 2};
    const int room = (max_shared_bytes - barrier_bytes - 4 * tile.stage_bytes()) / consumers;
    return narrow.bytes() <= room && room < wide.bytes() ? narrow : wide;
  }

  // Of one consumer's part of D.
  TEGULA_HOST_DEVICE constexpr int stored_slabs() const {
    return accumulator_rows() / wgmma_rows / (tile.gated && swapped ? 2 : 1);
  }

  TEGULA_HOST_DEVICE constexpr int stored_chunks() const {
    return stored_slabs() *
           detail::ceil_div(staging().accumulator_columns, staging().chunk_columns());
  }

  // The padding spreads a warp's writes over the banks.
  TEGULA_HOST_DEVICE constexpr PartialLayout shared_partial() const {
    return {tile.m, tile.n, tile.n + (swapped ? 4 : 8)};
  }

  // Shared memory holds the barriers, each consumer's staging, then the ring.
  TEGULA_HOST_DEVICE constexpr int staging_offset(int consumer) const {
    return barrier_bytes +
           consumer * detail::max(staging().bytes(), exchange.chunks() * staging().chunk_bytes());
  }

  TEGULA_HOST_DEVICE constexpr int ring_offset() const { return staging_offset(consumers); }

  TEGULA_HOST_DEVICE constexpr int shared_bytes(int stages) const {
    return ring_offset() + stages * tile.stage_bytes();
  }
};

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
  HeadStart head_start;
};

}  // namespace tegula::kernels
