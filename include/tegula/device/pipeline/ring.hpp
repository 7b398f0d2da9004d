// A ring of shared-memory stages between one producer thread and the consumer warps. Each stage has
// a "full" barrier, which TMA completes, and an "empty" one, on which its readers arrive.
#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::pipeline {

inline constexpr int barrier_bytes = 8;

// The kernels for sm_100 have never run on a card, and a mistake in them must not hang one.
TEGULA_DEVICE void wait_for_phase(arch::SharedAddress barrier, int parity) {
#if TEGULA_SM >= 100
  arch::wait_barrier_or_trap(barrier, parity);
#else
  arch::wait_barrier(barrier, parity);
#endif
}

struct Ring {
  arch::SharedAddress barriers;  // two for each stage
  int stages;

  TEGULA_DEVICE arch::SharedAddress full(int stage) const {
    return barriers + stage * 2 * barrier_bytes;
  }

  TEGULA_DEVICE arch::SharedAddress empty(int stage) const { return full(stage) + barrier_bytes; }

  // Every thread calls this, and then a barrier. `readers` counts the warps that read what this
  // block loads, in other blocks too.
  TEGULA_DEVICE void initialize(int readers, int writers = 1) const {
    // The lanes of one warp would take turns, so the warps share the work.
    constexpr int warps = 8;  // of the smallest block
    const int warp = arch::warp_index();
    if (warp >= warps || !arch::elect_one()) return;
    TEGULA_NO_UNROLL
    for (int i = warp; i < 2 * stages; i += warps) {
      arch::init_barrier(barriers + i * barrier_bytes, i % 2 == 0 ? writers : readers);
    }
  }
};

struct RingPosition {
  int stage = 0;
  int lap = 0;  // modulo 2

  TEGULA_DEVICE void advance(int stages) {
    const bool wraps = stage + 1 == stages;
    stage = wraps ? 0 : stage + 1;
    lap ^= static_cast<int>(wraps);
  }
};

class RingWriter {
 public:
  TEGULA_DEVICE explicit RingWriter(Ring ring) : ring_(ring) {}

  // Waits for the next stage to be free and returns it. Loads of `bytes` must then signal its
  // full barrier; those that other blocks multicast count too.
  TEGULA_DEVICE int acquire(int bytes) {
    const int stage = wait_until_free();
    arch::arrive_expecting(ring_.full(stage), bytes);
    return stage;
  }

  // A block that multicasts must outlive its peers' last arrival on its barriers.
  TEGULA_DEVICE void drain() {
    TEGULA_NO_UNROLL
    for (int i = 0; i < ring_.stages; ++i) wait_until_free();
  }

  // acquire() for a stage whose full barrier some other thread or a commit completes.
  TEGULA_DEVICE int wait_until_free() {
    const int stage = position_.stage;
    wait_for_phase(ring_.empty(stage), position_.lap ^ 1);
    position_.advance(ring_.stages);
    return stage;
  }

 private:
  Ring ring_;
  RingPosition position_;
};

// wgmma reads a stage after the instruction has returned, so a reader lets go of each stage a step
// late: wait, multiply, arch::wgmma_wait<1>, release_previous.
class RingReader {
 public:
  // The stages are filled by `writers` blocks, from rank `first_writer` on. One lane tells each.
  TEGULA_DEVICE RingReader(Ring ring, int first_writer, int writers)
      : ring_(ring),
        signals_(arch::lane_index() < writers),
        writer_barriers_(
            arch::in_block(ring.empty(0), first_writer + (signals_ ? arch::lane_index() : 0))) {}

  // Waits for the next stage to be full and returns it.
  TEGULA_DEVICE int wait() {
    wait_for_phase(ring_.full(position_.stage), position_.lap);
    previous_ = current_;
    current_ = position_.stage;
    position_.advance(ring_.stages);
    return current_;
  }

  TEGULA_DEVICE void release_previous() const { release(previous_); }

  // After the last multiply has finished.
  TEGULA_DEVICE void release_last() {
    release(current_);
    current_ = none;
  }

  // Passes over stages that another consumer reads.
  TEGULA_DEVICE void skip(int steps) {
    const uint32_t ahead = position_.stage + steps;
    position_.lap ^= static_cast<int>(ahead / ring_.stages % 2);
    position_.stage = static_cast<int>(ahead % ring_.stages);
  }

 private:
  static constexpr int none = -1;

  TEGULA_DEVICE void release(int stage) const {
    arch::arrive_if(signals_ && stage != none,
                    {writer_barriers_.value + stage * 2 * barrier_bytes});
  }

  Ring ring_;
  bool signals_;
  arch::ClusterAddress writer_barriers_;
  RingPosition position_;
  int current_ = none;
  int previous_ = none;
};

// Lets two warpgroups use the ring in turn. Without it one could run a lap ahead, and mistake an
// old phase of a barrier for the one it wants.
class Turns {
 public:
  static constexpr int bytes = 2 * barrier_bytes;

  // Every thread calls this, and then a barrier.
  TEGULA_DEVICE static void initialize(arch::SharedAddress barriers) {
    const int side = arch::thread_index();
    if (side < 2) arch::init_barrier(barriers + side * barrier_bytes, warps_per_side);
  }

  // Side 0 goes first.
  TEGULA_DEVICE Turns(arch::SharedAddress barriers, int side)
      : mine_(barriers + side * barrier_bytes),
        theirs_(arch::in_block(barriers + (side ^ 1) * barrier_bytes, arch::rank_in_cluster())),
        parity_(side ^ 1) {}

  TEGULA_DEVICE void wait() {
    arch::wait_barrier(mine_, parity_);
    parity_ ^= 1;
  }

  TEGULA_DEVICE void pass() const { arch::arrive_if(arch::lane_index() == 0, theirs_); }

 private:
  static constexpr int warps_per_side = 4;

  arch::SharedAddress mine_;
  arch::ClusterAddress theirs_;
  int parity_;
};

}  // namespace tegula::pipeline
