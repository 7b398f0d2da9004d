// Feeds mma on sm_90a. A producer thread runs the kernel's body ahead of the others, and for it
// each step only starts the TMA loads into a ring. The ring lives as long as the kernel, so the
// next tile's loads overlap this one's epilogue.
#pragma once

#include <tegula/device/pipeline/roles.hpp>
#include <tegula/device/pipeline/tma_loader.hpp>
#include <tegula/device/tile/step.hpp>

namespace tegula::tile::detail {

class TmaFeed {
  static constexpr int stages = 4;
  static constexpr int barriers_offset = 4 * box_bytes;
  static constexpr int stages_offset = barriers_offset + swizzle_rows * swizzle_bytes;
  static constexpr int holder_warps = tile_threads / arch::warp_size;
  static constexpr pipeline::RoleRegisters registers = {.producer = 40, .consumer = 232};

 public:
  static constexpr int threads = tile_threads + warpgroup_threads;
  static constexpr int blocks_per_sm = 1;
  static constexpr int shared_bytes = stages_offset + stages * max_step_bytes;

  // Calls body(feed) in the producer and in the holders.
  template <class Body>
  TEGULA_DEVICE static void run(Body body) {
    const pipeline::Ring ring{arch::shared_memory() + barriers_offset, stages};
    ring.initialize(cluster_blocks * holder_warps);
    pipeline::publish_barriers(cluster_blocks);
    arch::wait_for_prior_kernel();

    TmaFeed feed(ring);
    pipeline::take_role<registers>(
        feed.warp_, holder_warps,
        [&]() TEGULA_INLINE_LAMBDA {
          if (feed.warp_ != holder_warps || !arch::elect_one()) return;
          arch::assume(!holds_tiles());
          body(&feed);
          arch::allow_next_kernel();
          if constexpr (cluster_blocks > 1) feed.writer_.drain();
        },
        [&]() TEGULA_INLINE_LAMBDA {
          arch::assume(holds_tiles());
          body(&feed);
          arch::wait_for_tma_stores<0>();
        });
  }

  TEGULA_DEVICE int warp() const { return static_cast<int>(warp_); }

  // Shared memory starts with two boxes for each warpgroup's stores.
  TEGULA_DEVICE static arch::SharedAddress staging(int warpgroup, int buffer) {
    return arch::shared_memory() + (2 * warpgroup + buffer) * box_bytes;
  }

  template <OperandLayout A, OperandLayout B, class Multiply>
  TEGULA_DEVICE void step(const Step& now, Multiply multiply) {
    constexpr int a_bytes = A.bytes();
    constexpr int b_bytes = B.bytes();
    if (holds_tiles()) {
      const arch::SharedAddress start = address_of(reader_.wait());
      multiply(warp(), start, start + a_bytes);
      reader_.release_last();
    } else {
      const int stage = writer_.acquire(a_bytes + b_bytes);
      load<A, 1>(now.a, address_of(stage), ring_.full(stage));
      load<B, cluster_blocks>(now.b, address_of(stage) + a_bytes, ring_.full(stage));
    }
  }

 private:
  TEGULA_DEVICE explicit TmaFeed(pipeline::Ring ring)
      : ring_(ring), writer_(ring), reader_(ring, 0, cluster_blocks), warp_(arch::warp_index()) {}

  TEGULA_DEVICE static arch::SharedAddress address_of(int stage) {
    return arch::shared_memory() + stages_offset + stage * max_step_bytes;
  }

  // Blocks that share an operand take turns with its boxes, and send each to all of them.
  template <OperandLayout Layout, int Sharers>
  TEGULA_DEVICE static void load(const Fetch& fetch, arch::SharedAddress start,
                                 arch::SharedAddress barrier) {
    const pipeline::TmaLoader<step_layout(box_rows, Layout.major)> loader(
        *fetch.map, fetch.policy, {.count = Sharers, .ranks = (1 << Sharers) - 1}, box_rows);
    TEGULA_UNROLL
    for (int turn = 0; turn < Layout.lines / box_rows; turn += Sharers) {
      const int box = turn + block_rank() % Sharers;
      if (Sharers == 1 || box * box_rows < Layout.lines)
        loader.load(start + box * box_bytes, barrier, fetch.batch, fetch.line + box * box_rows,
                    fetch.k);
    }
  }

  pipeline::Ring ring_;
  pipeline::RingWriter writer_;
  pipeline::RingReader reader_;
  uint32_t warp_;
};

}  // namespace tegula::tile::detail
