// The barriers of blocks and clusters, and setmaxnreg, which waits for registers.
#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

void release_if_complete(BlockBarrier& barrier) {
  if (barrier.arrived < barrier.expected) return;
  barrier.arrived = 0;
  ++barrier.phase;
  barrier.waiting.wake_all();
}

void wait_for_phase_end(Thread& thread, int id, uint64_t phase) {
  BlockBarrier& barrier = thread.block->barriers[id];
  thread.wait_until(
      barrier.waiting, [&] { return barrier.phase != phase; },
      [&] {
        return fmt::format("waiting at {}, where {} of {} threads have arrived",
                           id == 0 ? "the block barrier" : fmt::format("named barrier {}", id),
                           barrier.arrived, barrier.expected);
      });
}

void update_block_barrier(Block& block) {
  block.barriers[0].expected = block.live_threads;
  release_if_complete(block.barriers[0]);
}

void sync_block() {
  Thread& thread = running_thread();
  BlockBarrier& barrier = thread.block->barriers[0];
  const uint64_t phase = barrier.phase;
  ++barrier.arrived;
  update_block_barrier(*thread.block);
  wait_for_phase_end(thread, 0, phase);
}

// A warp arrives as one and counts in full, even if lanes have exited. Returns the phase it joined.
uint64_t join_named(Thread& thread, const char* instruction, int id, int threads) {
  const int warp_size = thread.block->cluster.grid.device.warp_size;
  if (id < 1 || id >= Block::barrier_count || threads <= 0 || threads % warp_size != 0) {
    report(
        "invalid barrier: {} has id {} and {} threads.\n"
        "  Ids run from 1 to {}, and the count is a multiple of {}.",
        instruction, id, threads, Block::barrier_count - 1, warp_size);
  }
  uint64_t phase = 0;
  uint64_t* const result = &phase;
  if (!converge(thread, instruction, arch::emulated::all_lanes, &result)) return phase;

  BlockBarrier& barrier = thread.block->barriers[id];
  if (barrier.arrived > 0 && barrier.expected != threads) {
    report("invalid barrier: this warp expects {} threads at named barrier {}, but others {}.",
           threads, id, barrier.expected);
  }
  for (const Thread& lane : thread.warp->lanes) {
    if (!lane.has_exited()) *operands_of<uint64_t*>(lane) = barrier.phase;
  }
  barrier.expected = threads;
  barrier.arrived += warp_size;
  release_if_complete(barrier);
  return phase;
}

void sync_named(int id, int threads) {
  Thread& thread = running_thread();
  if (threads != std::ssize(thread.block->threads))
    running_on_nvidia("barrier for part of a block");
  wait_for_phase_end(thread, id, join_named(thread, "sync_named", id, threads));
}

void arrive_named(int id, int threads) {
  join_named(running_on_nvidia("arrive_named"), "arrive_named", id, threads);
}

void count_cluster_arrival(Cluster& cluster) {
  if (--cluster.barrier.missing > 0) return;
  cluster.barrier.missing = cluster.live_threads;
  ++cluster.barrier.phase;
  cluster.barrier.waiting.wake_all();
}

void arrive_cluster() {
  Thread& thread = running_on_sm90("cluster barrier");
  if (thread.cluster_arrivals++ != thread.cluster_waits) {
    report("invalid barrier: arrive_cluster comes twice with no wait_cluster between.");
  }
  count_cluster_arrival(thread.block->cluster);
}

void wait_cluster() {
  Thread& thread = running_on_sm90("cluster barrier");
  if (++thread.cluster_waits != thread.cluster_arrivals) {
    report("invalid barrier: wait_cluster has no arrive_cluster before it.");
  }
  auto& barrier = thread.block->cluster.barrier;
  thread.wait_until(
      barrier.waiting, [&] { return barrier.phase >= thread.cluster_waits; },
      [&] {
        return fmt::format("waiting at the cluster barrier for {} threads", barrier.missing);
      });
}

void set_registers(int registers) {
  Thread& thread = running_on_sm90("setmaxnreg");
  if (registers < 24 || registers > 256 || registers % 8 != 0) {
    report("illegal instruction: setmaxnreg takes a multiple of 8 from 24 to 256, not {}.",
           registers);
  }
  Block& block = *thread.block;
  Warp& warp = *thread.warp;
  if (converge_whole_warp(thread, "setmaxnreg", nullptr)) {
    const int needed = (registers - warp.registers) * static_cast<int>(warp.lanes.size());
    thread.wait_until(
        block.waiting_for_registers, [&] { return needed <= block.spare_registers; },
        [&] {
          return fmt::format("waiting in setmaxnreg for {} registers, of which the block has {}",
                             needed, block.spare_registers);
        });
    block.spare_registers -= needed;
    warp.registers = registers;
    block.waiting_for_registers.wake_all();
  }
  converge_whole_warp(thread, "setmaxnreg", nullptr);
}

}  // namespace

void leave_barriers(Thread& thread) {
  thread.warp->ready |= thread.warp->converging;
  update_block_barrier(*thread.block);
  Cluster& cluster = thread.block->cluster;
  if (thread.cluster_arrivals <= cluster.barrier.phase) count_cluster_arrival(cluster);
}

void add_barrier_instructions(Machine& machine) {
  machine.sync_block = sync_block;
  machine.sync_named = sync_named;
  machine.arrive_named = arrive_named;
  machine.arrive_cluster = arrive_cluster;
  machine.wait_cluster = wait_cluster;
  machine.set_registers = set_registers;
}

}  // namespace tegula::backends::emulator
