// The block that runs a tile kernel: its hints and its threads.
#pragma once

#include <tegula/device/arch/grid.hpp>
#include <tegula/device/arch/hints.hpp>
#include <tegula/device/arch/kept.hpp>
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

// Whether mma gets a feed. tile::Kernel decides that for each kernel. nvcc compiles many at once,
// so there each has a form with the feed and one without.
#ifndef TEGULA_KERNEL_FED
#ifdef TEGULA_FREESTANDING
#define TEGULA_KERNEL_FED 0
#else
#define TEGULA_KERNEL_FED 1
#endif
#endif

namespace tegula::tile {
namespace detail {

inline constexpr int cluster_blocks = TEGULA_KERNEL_CLUSTER;
static_assert(cluster_blocks == 1 || cluster_blocks == 2 || cluster_blocks == 4,
              "TEGULA_TILE_CLUSTER is 1, 2 or 4.");

inline constexpr int occupancy = TEGULA_KERNEL_OCCUPANCY;
static_assert(occupancy >= 0 && occupancy <= 8, "TEGULA_TILE_OCCUPANCY is from 0 to 8.");

// TMA and wgmma come together. The macro lets a test run other GPUs' code on sm_90a.
#if defined(TEGULA_HAS_WGMMA) && !defined(TEGULA_TILE_WITHOUT_TMA)
inline constexpr bool has_tma = true;
#else
inline constexpr bool has_tma = false;
#endif

// What brings mma's operands into shared memory ahead of their use: see copy_feed.hpp and
// ring_feed.hpp.
enum class Feed { none, copies, ring };
inline constexpr Feed feed = TEGULA_KERNEL_FED == 0 ? Feed::none
                             : has_tma              ? Feed::ring
                                                    : Feed::copies;

// The most that a step of a feed loads: 128 rows of A and 256 columns of B, or the reverse.
inline constexpr int max_step_bytes = 6 * box_bytes;

// With a ring, shared memory starts with two boxes for each warpgroup's stores. After those lie
// the barriers, and a place for a scalar on its way to the producers.
inline constexpr int staging_bytes = 4 * box_bytes;
inline constexpr int mailbox_offset = staging_bytes + 512;

// The threads that hold tiles. A ring's producers come after them.
inline constexpr int tile_threads = 256;
inline constexpr int warps_per_group = warpgroup_threads / arch::warp_size;

#ifdef __CUDACC__
// Only a kernel's entry defines this. A tile function that is launched by <<<>>> would lack its
// threads and shared memory, and so fails to link, with this name for a message.
__attribute__((device)) void launch_tile_functions_with_tegula_tile_kernel();
#endif

#ifdef TEGULA_FREESTANDING
inline constexpr bool has_form_without_feed = false;
#else
inline constexpr bool has_form_without_feed = feed != Feed::none;
#endif

using IsFed = arch::Kept<uint32_t>;

TEGULA_DEVICE bool is_fed() {
  if constexpr (has_form_without_feed) return IsFed::get() != 0;
  return feed != Feed::none;
}

TEGULA_DEVICE bool has_producer() { return feed == Feed::ring && is_fed(); }

// The producers run the kernel's body too, and skip all but its loads. The entry tells the
// compiler which thread is which, so this costs nothing.
TEGULA_DEVICE bool holds_tiles() {
#ifdef __CUDACC__
  launch_tile_functions_with_tegula_tile_kernel();
#endif
  return feed != Feed::ring || arch::thread_index() < tile_threads;
}

TEGULA_DEVICE int block_rank() {
  return static_cast<int>(static_cast<uint32_t>(arch::block_index()) % cluster_blocks);
}

// This thread's number among all that hold a cluster's tiles.
TEGULA_DEVICE int holder_index() { return block_rank() * tile_threads + arch::thread_index(); }

// Named barriers.
inline constexpr int holders_barrier = 1;
inline constexpr int producer_barrier = 2;
inline constexpr int first_warpgroup_barrier = 3;

TEGULA_DEVICE void sync_holders() { arch::sync_named(holders_barrier, tile_threads); }

TEGULA_DEVICE void sync_with_producer() {
  arch::sync_named(producer_barrier, tile_threads + warpgroup_threads);
}

TEGULA_DEVICE arch::CachePolicy usual_policy() { return static_cast<uint64_t>(access_property()); }

}  // namespace detail

using tegula::access_property;
using tegula::bfloat16_t;
using tegula::half_t;
using tegula::tfloat32_t;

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

#ifdef TEGULA_TILE_KERNEL
namespace tegula::tile::detail {

// Every thread runs a tile function's scalar code, and one of them prints.
template <class... Values>
TEGULA_DEVICE int print_once(const char* format, Values... values) {
  if (holder_index() == 0 && holds_tiles()) arch::print(format, values...);
  return 0;
}

}  // namespace tegula::tile::detail

#define printf(...) ::tegula::tile::detail::print_once(__VA_ARGS__)
#endif
