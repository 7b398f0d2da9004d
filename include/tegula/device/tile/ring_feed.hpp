// The feed on sm_90a. A warpgroup of producers runs the kernel's body ahead of the holders, skips
// all arithmetic on tiles, and starts each load into a ring in shared memory. The ring lives as
// long as the kernel, so the next tile's loads overlap this one's epilogue.
//
// The ring is made of boxes of 8 KiB, and a step takes as many in a row as it needs. Both sides
// ask for the same sizes in the same order, and so agree on the places without a word:
//
//   box    0   1   2   3   4   5   6   7   8   9  ...  21  22  23
//        [ keys        ][ values      ][ keys  ...  ]  (too few)
//
// A step uses the "full" and "empty" barriers of its first box.
#pragma once

#include <tegula/device/arch/scalar_math.hpp>
#include <tegula/device/pipeline/roles.hpp>
#include <tegula/device/tile/rectangle_copy.hpp>

namespace tegula::tile::detail {

class RingFeed {
  static constexpr int boxes = 24;
  static constexpr int barriers_offset = staging_bytes;
  static constexpr int boxes_offset = barriers_offset + swizzle_rows * swizzle_bytes;
  static constexpr int holder_warps = tile_threads / arch::warp_size;
  static constexpr pipeline::RoleRegisters registers = {.producer = 72, .consumer = 216};
  static_assert(barriers_offset + 2 * boxes * pipeline::barrier_bytes <= mailbox_offset);

  // Each mask has a bit for each box.
  struct State {
    uint32_t warp;
    arch::SharedAddress shared_memory;
    uint32_t turn = 0;  // the producer warp that issues the next step's TMA loads
    uint32_t next_box = 0;
    uint32_t parities = 0;    // of the next phase of its barriers
    uint32_t unreleased = 0;  // the steps that the producer has not yet seen the holders leave
  };

  using Own = arch::Kept<State, Written::end>;

  template <OperandLayout Layout>
  static constexpr bool has_boxes = Layout.panel_rows() % box_rows == 0;

 public:
  static constexpr int threads = tile_threads + warpgroup_threads;
  static constexpr int blocks_per_sm = 1;
  static constexpr int shared_bytes = boxes_offset + boxes * box_bytes;

  // A step's place in the ring.
  struct Slot {
    uint32_t box;

    TEGULA_DEVICE arch::SharedAddress start() const {
      return Own::get().shared_memory + boxes_offset + box * box_bytes;
    }

    TEGULA_DEVICE arch::SharedAddress full() const { return ring().full(box); }
  };

  // Calls body() in the producers and in the holders.
  template <class Body>
  TEGULA_DEVICE static void run(Body body) {
    // After a shuffle ptxas keeps the address, instead of asking a slow register for it each time.
    const int warp = arch::warp_index();
    Own::set({static_cast<uint32_t>(warp), arch::shuffle(arch::shared_memory(), 0)});
    ring().initialize(cluster_blocks * holder_warps, warps_per_group);
    pipeline::publish_barriers(cluster_blocks);
    arch::wait_for_prior_kernel();
    pipeline::take_role<registers>(
        warp, holder_warps,
        [&]() TEGULA_INLINE_LAMBDA {
          arch::assume(!holds_tiles());
          body();
          arch::allow_next_kernel();
          arch::wait_for_copies<0>();
          // A block must outlive its peers' last arrival on its barriers.
          if constexpr (cluster_blocks > 1) wait_for_release(Own::get(), ~0U);
        },
        [&]() TEGULA_INLINE_LAMBDA {
          arch::assume(holds_tiles());
          body();
          arch::wait_for_tma_stores<0>();
        });
  }

  TEGULA_DEVICE static int warp() { return static_cast<int>(Own::get().warp); }

  // The producers' side of a step: acquire a slot, load into it, and send it.
  class Delivery {
   public:
    TEGULA_DEVICE explicit Delivery(int bytes) {
      State state = Own::get();
      is_elected_ = arch::elect_one();
      issues_ = is_elected_ & ((state.warp - state.turn++) % warps_per_group == 0);
      slot_ = next_slot(state, bytes);
      const uint32_t needed = ((1U << bytes / box_bytes) - 1) << slot_.box;
      wait_for_release(state, needed);
      state.unreleased = (state.unreleased & ~needed) | 1U << slot_.box;
      state.parities ^= 1U << slot_.box;
      Own::set(state);
    }

    // Starts to load that part of a patch to `offset` in the slot. With IsShared, every block of
    // the cluster wants the same.
    template <class T, OperandLayout Layout, bool IsShared = false>
    TEGULA_DEVICE void load(int offset, const Patch& patch, int matrix, Coordinate at,
                            Coordinate size) {
      const fragment::SharedOperand<Layout> target = {slot_.start() + offset};
      if (goes_by_tma<Layout>(patch)) {
        if (!issues_) return;
        const int sharers = IsShared && patch.is_steady ? cluster_blocks : 1;
        load_boxes(target, patch, matrix, at, sharers);
        tma_bytes_ += Layout.bytes();
      } else {
        const uint32_t thread = arch::thread_index() % warpgroup_threads;
        copy_part<warpgroup_threads, T>(target, patch, matrix, at, size, thread,
                                        has_boxes<Layout> && patch.is_of_parameter);
        has_copies_ = 1;
      }
    }

    TEGULA_DEVICE void send() const {
      if (has_copies_ != 0) arch::hold_barrier_for_copies(slot_.full());
      arch::sync_warp();
      if (is_elected_) arch::arrive_expecting(slot_.full(), tma_bytes_);
    }

   private:
    // The blocks that share the boxes take turns with them.
    template <OperandLayout Layout>
    TEGULA_DEVICE void load_boxes(fragment::SharedOperand<Layout> target, const Patch& patch,
                                  int matrix, Coordinate at, int sharers) const {
      constexpr OperandLayout layout = Layout;
      constexpr uint32_t per_panel = detail::max(layout.panel_rows() / box_rows, 1);
      constexpr uint32_t count = layout.bytes() / box_bytes;
      TEGULA_UNROLL
      for (uint32_t box = 0; box < count; ++box) {
        if (static_cast<int>(box) % sharers != block_rank() % sharers) continue;
        const auto origin = patch.box_at(
            matrix, {static_cast<int>(at.row + box % per_panel * box_rows),
                     static_cast<int>(at.column + box / per_panel * layout.panel_columns())});
        const arch::SharedAddress start = target.start + box * box_bytes;
        if (sharers > 1) {
          arch::tma_multicast(start, *patch.map, origin, slot_.full(), (1 << cluster_blocks) - 1,
                              patch.place.policy);
        } else {
          arch::tma_load(start, *patch.map, origin, slot_.full(), patch.place.policy);
        }
      }
    }

    Slot slot_;
    int tma_bytes_ = 0;
    int has_copies_ = 0;
    bool is_elected_;
    bool issues_;
  };

  template <OperandLayout Layout>
  TEGULA_DEVICE static bool goes_by_tma(const Patch& patch) {
    return has_boxes<Layout> && patch.suits_tma;
  }

  // The holders' side.

  TEGULA_DEVICE static Slot wait(int bytes) {
    State state = Own::get();
    const Slot slot = next_slot(state, bytes);
    arch::wait_barrier(slot.full(), state.parities >> slot.box & 1);
    state.parities ^= 1U << slot.box;
    Own::set(state);
    return slot;
  }

  // Before a release, if the threads themselves have read the slot. The arrival can overtake their
  // loads, and TMA would then overwrite what they have yet to get.
  TEGULA_DEVICE static void finish_reading() {
    arch::fence_async_proxy();
    arch::sync_warp();
  }

  // Once the whole warp has read the slot. One lane tells each block of the cluster.
  TEGULA_DEVICE static void release(Slot slot) {
    const int lane = arch::lane_index();
    const arch::ClusterAddress first = arch::in_block(ring().empty(0), lane % cluster_blocks);
    arch::arrive_if(lane < cluster_blocks, {first.value + slot.box * 2 * pipeline::barrier_bytes});
  }

 private:
  TEGULA_DEVICE static pipeline::Ring ring() {
    return {Own::get().shared_memory + barriers_offset, boxes};
  }

  TEGULA_DEVICE static Slot next_slot(State& state, int bytes) {
    const uint32_t count = bytes / box_bytes;
    const Slot slot = {state.next_box + count > boxes ? 0 : state.next_box};
    state.next_box = slot.box + count;
    return slot;
  }

  // Waits for the steps that start in these boxes. One that starts below them and reaches into
  // them was waited for by the step before.
  TEGULA_DEVICE static void wait_for_release(const State& state, uint32_t wanted) {
    TEGULA_NO_UNROLL
    for (uint32_t left = state.unreleased & wanted; left != 0; left &= left - 1) {
      const int box = arch::lowest_bit(left);
      arch::wait_barrier(ring().empty(box), ~state.parities >> box & 1);
    }
  }
};

}  // namespace tegula::tile::detail
