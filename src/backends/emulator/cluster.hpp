// The state of one running cluster, and how its threads take turns.
//
// A thread runs until it must wait. Asynchronous work ends only when no thread of its block can
// run, so a kernel that does not wait for it sees it unfinished.
#pragma once

#include <array>
#include <deque>
#include <exception>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/emulator/async_work.hpp"
#include "backends/emulator/fiber.hpp"
#include "backends/emulator/tensor_memory.hpp"
#include "runtime/backend.hpp"

namespace tegula::backends::emulator {

using arch::emulated::LaneMask;

struct Block;
struct Warp;

inline uint64_t volume(Dim3 extent) { return uint64_t{extent.x} * extent.y * extent.z; }

// One launch.
struct Grid {
  const plan::DeviceDescription& device;
  const Module& module;
  const runtime::Launch& launch;
  void** arguments;
  uint64_t seed;
};

class WaitQueue {
 public:
  void add(Thread& thread) { threads_.push_back(&thread); }

  bool empty() const { return threads_.empty(); }

  void wake_all();

 private:
  std::vector<Thread*> threads_;
};

// Why and where a thread waits.
struct Stall {
  std::string reason;
  Trace trace;

  bool operator==(const Stall&) const = default;
};

struct Thread {
  arch::emulated::Position position = {};
  int index = 0;  // in its block
  Block* block = nullptr;
  Warp* warp = nullptr;

  // While it waits for others to reach the same instruction.
  const char* instruction = nullptr;
  const void* operands = nullptr;

  std::array<uint32_t, arch::kept_words> kept_words = {};
  bool has_waited_for_prior_kernel = false;
  int64_t cluster_arrivals = 0;
  int64_t cluster_waits = 0;
  CommitGroups copy_groups;
  std::vector<ChunkCopy> copies;
  CommitGroups store_groups;
  std::vector<TmaCopy> stores;
  CommitGroups wgmma_groups;
  bool needs_wgmma_fence = true;
  TensorAccesses tensor_accesses;

  Stall* wanted_stall = nullptr;
  Fiber fiber;
  const void* stack_top = nullptr;  // above all of the kernel's variables

  LaneMask lane_bit() const { return LaneMask{1} << position.lane; }

  bool has_exited() const;

  // Lets others run until it is woken. `reason` returns the text for a deadlock report.
  template <class Reason>
  void suspend(const Reason& reason) {
    fiber.suspend();
    while (wanted_stall != nullptr) {
      *wanted_stall = {reason(), origin_here().trace};
      fiber.suspend();
    }
  }

  template <class Condition, class Reason>
  void wait_until(WaitQueue& queue, const Condition& holds, const Reason& reason) {
    while (!holds()) {
      queue.add(*this);
      suspend(reason);
    }
  }

  // Returns once the block has nothing else to do.
  void wait_as_long_as_possible();

  // Asks a suspended thread, from outside.
  Stall explain_wait();
};

struct Warp {
  std::span<Thread> lanes;
  LaneMask live = 0;
  LaneMask ready = 0;
  LaneMask lingering = 0;  // in wait_as_long_as_possible()
  LaneMask converging = 0;
  int registers = 0;  // of each lane
};

struct Warpgroup {
  int arrived = 0;
  WaitQueue waiting;
  WgmmasInFlight wgmmas;
};

// A named barrier, or as number 0 that of sync_block().
struct BlockBarrier {
  int expected = 0;
  int arrived = 0;
  uint64_t phase = 0;
  WaitQueue waiting;
};

struct Mbarrier {
  int expected_arrivals = 0;
  int arrivals = 0;
  int expected_bytes = 0;
  int bytes = 0;
  uint64_t phase = 0;
  WaitQueue waiting;
};

struct Block {
  static constexpr int barrier_count = 16;

  Block(Cluster& cluster, Dim3 place, int rank);

  Cluster& cluster;
  int live_threads;
  SharedMemory shared;
  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  std::array<BlockBarrier, barrier_count> barriers;
  std::unordered_map<SharedAddress, Mbarrier> mbarriers;
  std::vector<TmaCopy> incoming_loads;
  TensorMemory tensor_memory;
  int64_t pair_meetings = 0;  // instructions so far that need a warp of each block of a pair
  WaitQueue waiting_for_peer;
  int spare_registers = 0;
  WaitQueue waiting_for_registers;
  std::vector<Thread> threads;
};

struct Cluster {
  // `number` counts the grid's clusters, x first.
  Cluster(const Grid& grid, uint64_t number);

  // Runs every thread to its end, or throws a report.
  void run();

  const Grid& grid;
  uint64_t number;
  std::minstd_rand random;
  std::exception_ptr failure;
  int live_threads = 0;

  struct {
    int missing = 0;
    int64_t phase = 0;
    WaitQueue waiting;
  } barrier;

  Tcgen05Work tcgen05;
  std::deque<Block> blocks;
};

inline bool Thread::has_exited() const { return (warp->live & lane_bit()) == 0; }

Thread& running_thread();

// The running thread, after a report if its architecture lacks the instruction.
// `arch` is one that has it.
Thread& running_with(bool (plan::DeviceDescription::*feature)() const, const char* instruction,
                     const char* arch);
Thread& running_on_sm90(const char* instruction);
Thread& running_on_nvidia(const char* instruction);

// The block that holds a cluster address, after a report if it has exited.
Block& block_at(uint32_t address, const char* access);

}  // namespace tegula::backends::emulator
