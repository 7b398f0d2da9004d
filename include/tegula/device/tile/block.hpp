// The block that runs a tile kernel: its hints, its threads and its scratch memory.
#pragma once

#include <tegula/device/arch/grid.hpp>
#include <tegula/device/arch/hints.hpp>
#include <tegula/device/arch/print.hpp>
#include <tegula/device/core/tile_signature.hpp>

// How many thread blocks act as one, each with its share of the rows of tall tiles.
#ifndef TEGULA_TILE_CLUSTER
#define TEGULA_TILE_CLUSTER 1
#endif

// How many thread blocks should fit on an SM, which limits their registers. With 0, the compiler
// chooses.
#ifndef TEGULA_TILE_OCCUPANCY
#define TEGULA_TILE_OCCUPANCY 0
#endif

// Those two are a file's defaults. tile::Kernel defines these for a kernel with hints of its own.
#ifndef TEGULA_KERNEL_CLUSTER
#define TEGULA_KERNEL_CLUSTER TEGULA_TILE_CLUSTER
#endif
#ifndef TEGULA_KERNEL_OCCUPANCY
#define TEGULA_KERNEL_OCCUPANCY TEGULA_TILE_OCCUPANCY
#endif

namespace tegula::tile {
namespace detail {

inline constexpr int cluster_blocks = TEGULA_KERNEL_CLUSTER;
static_assert(cluster_blocks == 1 || cluster_blocks == 2 || cluster_blocks == 4,
              "TEGULA_TILE_CLUSTER is 1, 2 or 4.");

inline constexpr int occupancy = TEGULA_KERNEL_OCCUPANCY;
static_assert(occupancy >= 0 && occupancy <= 8, "TEGULA_TILE_OCCUPANCY is from 0 to 8.");

// TMA and wgmma come together.
#ifdef TEGULA_HAS_WGMMA
inline constexpr bool has_tma = true;
#else
inline constexpr bool has_tma = false;
#endif

// The threads that hold tiles. A kernel that feeds mma by TMA has a producer beyond them.
inline constexpr int tile_threads = 256;
inline constexpr int warps_per_group = warpgroup_threads / arch::warp_size;

#ifdef __CUDACC__
// Only a kernel's entry defines this. A tile function that is launched by <<<>>> would lack its
// threads and shared memory, and so fails to link, with this name for a message.
__attribute__((device)) void launch_tile_functions_with_tegula_tile_kernel();
#endif

TEGULA_DEVICE bool has_producer() { return has_tma && arch::block_threads() > tile_threads; }

// The producer runs the kernel's body too, and skips all but its loads. The entry tells the
// compiler which thread is which, so this costs nothing.
TEGULA_DEVICE bool holds_tiles() {
#ifdef __CUDACC__
  launch_tile_functions_with_tegula_tile_kernel();
#endif
  return !has_tma || arch::thread_index() < tile_threads;
}

// For what a producer would get wrong, since it has no tiles and runs ahead of their holders.
TEGULA_DEVICE void forbid_producer() {
  if (holds_tiles()) return;
  arch::stop(
      "mma pipeline: its loads run ahead of the tiles, so a kernel with an mma_input or an "
      "mma_output cannot take a scalar from a computed tile or from writable memory, nor order "
      "memory by an atomic.\n  Use load(pointer to const), or declare those parameters as "
      "tensor_spans.");
}

TEGULA_DEVICE int block_rank() {
  return static_cast<int>(static_cast<uint32_t>(arch::block_index()) % cluster_blocks);
}

// This thread's number among all that hold a cluster's tiles.
TEGULA_DEVICE int holder_index() { return block_rank() * tile_threads + arch::thread_index(); }

// Named barriers.
inline constexpr int holders_barrier = 1;
inline constexpr int first_warpgroup_barrier = 2;

TEGULA_DEVICE void sync_holders() { arch::sync_named(holders_barrier, tile_threads); }

// The threads that have something to store call store(). Another thread may hold the same element
// at the next access, or have held it at the last, so the barriers make a block's accesses happen
// as its source reads. A warp must reach each as one, which rules out an early return.
template <class Store>
TEGULA_DEVICE void store_in_order(bool has_something, Store store) {
  if (holds_tiles()) {
    sync_holders();
    if (has_something) store();
    sync_holders();
  }
}

// The start of shared memory, through which threads trade elements.
struct Scratch {
  static constexpr int bytes = 16384;

  // Every holder calls write(start), then read(start), which sees all that was written.
  template <class Write, class Read>
  TEGULA_DEVICE static void trade(Write write, Read read) {
    if constexpr (has_tma) {
      // TMA stores are staged in the same place.
      if (has_producer()) {
        arch::wait_for_tma_stores<0>();
        sync_holders();
      }
    }
    write(arch::shared_memory());
    sync_holders();
    read(arch::shared_memory());
    sync_holders();
  }
};

}  // namespace detail

using tegula::access_property;
using tegula::bfloat16_t;
using tegula::half_t;

struct index3 {
  int x;
  int y;
  int z;
};

// This block's place in the grid. A cluster counts as one block.
TEGULA_DEVICE index3 bid() {
  const Dim3 at = arch::block_position();
  return {static_cast<int>(at.x / detail::cluster_blocks), static_cast<int>(at.y),
          static_cast<int>(at.z)};
}

TEGULA_DEVICE index3 num_blocks() {
  const Dim3 size = arch::grid_size();
  return {static_cast<int>(size.x / detail::cluster_blocks), static_cast<int>(size.y),
          static_cast<int>(size.z)};
}

}  // namespace tegula::tile

// Every thread runs a tile function's scalar code, and one of them prints.
#ifdef TEGULA_TILE_KERNEL
#define printf(...)                                                                     \
  (::tegula::tile::detail::holder_index() == 0 && ::tegula::tile::detail::holds_tiles() \
       ? printf(__VA_ARGS__)                                                            \
       : 0)
#endif
