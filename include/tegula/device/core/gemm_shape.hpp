// What is fixed when a GEMM kernel is compiled, and the threads, registers and shared memory that
// follow from it. Sizes, strides, clusters and schedules are run-time values: see gemm_params.hpp.
#pragma once

#include <tegula/device/core/data_type.hpp>
#include <tegula/device/core/fused_params.hpp>
#include <tegula/device/core/shared_layout.hpp>

namespace tegula::kernels {

inline constexpr int registers_per_sm = 65536;
// A kernel that narrows its tiles takes a group's rows so many at a time.
inline constexpr int row_tile_grain = 32;
inline constexpr int wgmma_width_grain = 8;

// The step that both families repeat: an m x k tile of A times a k x n tile of B.
struct GemmTile {
  DataType input;
  Major a_major;
  Major b_major;
  int m;
  int n;
  int k;
  // f32 inputs go to the tensor cores, rounded to tf32.
  bool is_tf32 = false;
  // The tensor cores keep few bits of a sum, so short runs of K are added up outside them.
  bool promotes = false;
  // Runs of `split_run` high parts of floats alternate along K with their low parts.
  bool is_split = false;
  // The second half of the tile's N comes from the gate, and meets the first in the epilogue.
  bool gated = false;
  // Scales that change along K, so that each step's sums are scaled as they are promoted.
  Scaling scaling = {};
  Grouping grouping = Grouping::none;

  TEGULA_HOST_DEVICE constexpr int d_columns() const { return gated ? n / 2 : n; }

  TEGULA_HOST_DEVICE constexpr OperandLayout a() const { return {m, k, size_of(input), a_major}; }

  TEGULA_HOST_DEVICE constexpr OperandLayout b() const { return {n, k, size_of(input), b_major}; }

  // The part of b() that one matrix fills, and how far into it the gate's part starts.
  TEGULA_HOST_DEVICE constexpr OperandLayout b_part() const {
    return {d_columns(), k, size_of(input), b_major, b_major == Major::k ? n - d_columns() : 0};
  }

  TEGULA_HOST_DEVICE constexpr int gate_offset() const {
    return b().offset(b().in_memory(d_columns(), 0));
  }

  TEGULA_HOST_DEVICE constexpr int stage_bytes() const { return a().bytes() + b().bytes(); }
};

// The type that the matrix instructions take.
template <GemmTile Tile>
using InputOf = detail::conditional<Tile.is_tf32, tf32, Element<Tile.input>>;

// The type of a tile's sums.
template <GemmTile Tile>
using SumsOf =
    detail::conditional<Tile.scaling.any(), float, Element<detail::sum_type(Tile.input)>>;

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

  static constexpr int barrier_bytes = 1024;  // keeps what follows aligned for the swizzle
  static constexpr int max_stages = 16;
  static constexpr int max_shared_bytes = 227 * 1024;

  TEGULA_HOST_DEVICE constexpr int threads() const { return (consumers + 1) * warpgroup_threads; }

  TEGULA_HOST_DEVICE constexpr int consumers_per_tile() const { return ping_pong ? 1 : consumers; }

  TEGULA_HOST_DEVICE constexpr int accumulator_rows() const {
    return (swapped ? tile.n : tile.m) / consumers_per_tile();
  }

  TEGULA_HOST_DEVICE constexpr int accumulator_columns() const { return swapped ? tile.m : tile.n; }

  TEGULA_HOST_DEVICE constexpr int promoted_registers() const {
    return tile.promotes ? wgmma_rows * promoted_columns(accumulator_columns()) / warpgroup_threads
                         : 0;
  }

  TEGULA_HOST_DEVICE constexpr int accumulator_registers() const {
    return accumulator_rows() * accumulator_columns() / warpgroup_threads + promoted_registers();
  }

  // How many of the accumulator's columns in a row are sure to have one scale.
  TEGULA_HOST_DEVICE constexpr int columns_sharing_a_scale() const {
    const ScaleSpan span = swapped ? tile.scaling.a : tile.scaling.b;
    const int width = swapped ? tile.m : tile.d_columns();
    if (span == ScaleSpan::none || span == ScaleSpan::all) return width;
    // A group's rows start anywhere in a block.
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
    return consumers <= 2 && accumulator_registers() <= (consumers == 1 ? 64 : 32) ? 2 : 1;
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

  // The padding spreads a warp's writes over the banks.
  TEGULA_HOST_DEVICE constexpr PartialLayout shared_partial() const {
    return {tile.m, tile.n, tile.n + (swapped ? 4 : 8)};
  }

  // Shared memory holds the barriers, each consumer's staging, then the ring.
  TEGULA_HOST_DEVICE constexpr int staging_offset(int consumer) const {
    return barrier_bytes + consumer * staging().bytes();
  }

  TEGULA_HOST_DEVICE constexpr int ring_offset() const { return staging_offset(consumers); }

  TEGULA_HOST_DEVICE constexpr int shared_bytes(int stages) const {
    return ring_offset() + stages * tile.stage_bytes();
  }
};

struct PortableShape {
  GemmTile tile;
  int warps_m;
  int warps_n;
  int stages;
  // An aligned operand is copied 16 bytes at a time. The others are read element by element.
  bool a_aligned;
  bool b_aligned;

  TEGULA_HOST_DEVICE constexpr int warps() const { return warps_m * warps_n; }

  // The tile as it lies in an NVIDIA GPU's shared memory: see FloatAccumulator.
  TEGULA_HOST_DEVICE constexpr GemmTile staged() const {
    GemmTile staged = tile;
    if (tile.input == DataType::f32 && !tile.is_tf32) staged.a_major = staged.b_major = Major::mn;
    return staged;
  }

  TEGULA_HOST_DEVICE constexpr int shared_bytes() const { return stages * staged().stage_bytes(); }
};

}  // namespace tegula::kernels
