// mbarriers. Their state is kept beside shared memory, whose 8 bytes hold only a mark.
#include <cstring>
#include <utility>

#include "backends/emulator/cluster.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr uint64_t mark = 0x7265'6972'7261'626d;
constexpr int largest_count = (1 << 20) - 1;

Mbarrier& mbarrier_at(Block& block, SharedAddress address) {
  check_mbarrier(block, address);
  return block.mbarriers.at(address);
}

void end_phase_if_complete(Mbarrier& barrier) {
  if (barrier.arrivals < barrier.expected_arrivals || barrier.bytes != barrier.expected_bytes) {
    return;
  }
  barrier.arrivals = barrier.bytes = barrier.expected_bytes = 0;
  ++barrier.phase;
  barrier.waiting.wake_all();
}

std::string describe(const Block& block, SharedAddress address) {
  const Mbarrier& barrier = block.mbarriers.at(address);
  return fmt::format(
      "the mbarrier at offset {}, whose phase {} has {} of {} arrivals and {} of {} "
      "bytes",
      block.shared.offset_of(address), barrier.phase, barrier.arrivals, barrier.expected_arrivals,
      barrier.bytes, barrier.expected_bytes);
}

void init_barrier(SharedAddress address, int arrivals) {
  const Thread& thread = running_on_sm90("mbarriers with byte counts");
  if (arrivals < 1 || arrivals > largest_count) {
    report("invalid barrier: an mbarrier expects 1 to {} arrivals, not {}.", largest_count,
           arrivals);
  }
  Block& block = *thread.block;
  std::memcpy(block.shared.write(address, sizeof(mark), thread.index), &mark, sizeof(mark));
  Mbarrier& barrier = block.mbarriers[address];
  barrier.waiting.wake_all();
  barrier = {};
  barrier.expected_arrivals = arrivals;
}

void arrive_at(Block& block, SharedAddress address, int expected_bytes) {
  Mbarrier& barrier = mbarrier_at(block, address);
  if (expected_bytes < 0 || expected_bytes > largest_count) {
    report("invalid barrier: an mbarrier expects 0 to {} bytes, not {}.", largest_count,
           expected_bytes);
  }
  if (barrier.arrivals == barrier.expected_arrivals) {
    report("invalid barrier: one arrival too many at {}.\n  Wait for the phase to end first.",
           describe(block, address));
  }
  barrier.expected_bytes += expected_bytes;
  ++barrier.arrivals;
  end_phase_if_complete(barrier);
}

void arrive(SharedAddress address, int expected_bytes) {
  arrive_at(*running_thread().block, address, expected_bytes);
}

void arrive_in_cluster(arch::ClusterAddress address) {
  arrive_at(block_at(address.value, "an arrival"), address.value, 0);
}

void hold_barrier_for_copies(SharedAddress address) {
  Thread& thread = running_thread();
  ++mbarrier_at(*thread.block, address).expected_bytes;
  thread.block->incoming_loads.push_back(
      {std::exchange(thread.copies, {}), unswizzled, address, origin_here(), false, thread.index});
  thread.copy_groups = {};
}

void wait_barrier(SharedAddress address, int parity) {
  Thread& thread = running_thread();
  if (parity != 0 && parity != 1) report("invalid barrier: a parity is 0 or 1, not {}.", parity);
  Mbarrier& barrier = mbarrier_at(*thread.block, address);
  thread.wait_until(
      barrier.waiting, [&] { return static_cast<int>(barrier.phase % 2) != parity; },
      [&] { return fmt::format("waiting on {}", describe(*thread.block, address)); });
}

}  // namespace

void check_mbarrier(Block& block, SharedAddress address) {
  if (std::memcmp(block.shared.read(address, sizeof(mark)), &mark, sizeof(mark)) != 0 ||
      !block.mbarriers.contains(address)) {
    report(
        "invalid barrier: the mbarrier at offset {} of rank {} is uninitialised or overwritten.\n"
        "  A block or cluster barrier must stand between init_barrier and its first use.",
        block.shared.offset_of(address), SharedMemory::rank_of(address));
  }
}

void deliver_bytes(Block& block, SharedAddress address, int bytes) {
  Mbarrier& barrier = block.mbarriers.at(address);
  barrier.bytes += bytes;
  end_phase_if_complete(barrier);
}

void deliver_arrival(Block& block, SharedAddress address) { arrive_at(block, address, 0); }

void add_mbarrier_instructions(Machine& machine) {
  machine.init_barrier = init_barrier;
  machine.arrive = arrive;
  machine.arrive_in_cluster = arrive_in_cluster;
  machine.hold_barrier_for_copies = hold_barrier_for_copies;
  machine.wait_barrier = wait_barrier;
}

}  // namespace tegula::backends::emulator
