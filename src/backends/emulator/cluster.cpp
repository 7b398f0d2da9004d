#include "backends/emulator/cluster.hpp"

#include <algorithm>
#include <bit>

#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

thread_local Thread* running = nullptr;

Dim3 place_of(uint64_t index, Dim3 extent) {
  return {static_cast<uint32_t>(index % extent.x),
          static_cast<uint32_t>(index / extent.x % extent.y),
          static_cast<uint32_t>(index / extent.x / extent.y)};
}

// The most that the compiler can give each thread of a block of this size.
int registers_at_launch(int threads) {
  constexpr int registers_per_sm = 65536;
  constexpr int most_per_thread = 256;
  constexpr int step = 8;
  return std::min(registers_per_sm / threads / step * step, most_per_thread);
}

void run_to_exit(Thread& thread) {
  Block& block = *thread.block;
  Cluster& cluster = block.cluster;
  try {
    running_thread().stack_top = __builtin_frame_address(0);
    cluster.grid.module.exports().run_thread(cluster.grid.arguments);
    thread.warp->live &= ~thread.lane_bit();
    --block.live_threads;
    --cluster.live_threads;
    finish_copies_at_exit(thread);
    check_wgmmas_at_exit(thread);
    leave_barriers(thread);
    if (block.live_threads == 0) {
      check_tma_at_exit(block);
      check_tcgen05_at_exit(block);
      check_tensor_memory_at_exit(block);
    }
  } catch (const std::exception&) {
    cluster.failure = std::current_exception();
  }
}

void resume(Thread& thread) {
  running = &thread;
  thread.fiber.resume();
}

// A warp keeps its turn for as long as it can, which puts it as far ahead of the others as it gets.
void run_warp(Cluster& cluster, Warp& warp) {
  const bool ascending = cluster.random() % 2 == 0;
  while (warp.ready != 0) {
    const int lane =
        ascending ? std::countr_zero(warp.ready) : static_cast<int>(std::bit_width(warp.ready)) - 1;
    warp.ready &= ~warp.lanes[lane].lane_bit();
    resume(warp.lanes[lane]);
    if (cluster.failure) std::rethrow_exception(cluster.failure);
  }
}

// Any warp with lanes in that state, or null.
Warp* pick_warp(Block& block, LaneMask Warp::*state) {
  const size_t first = block.cluster.random();
  for (size_t i = 0; i < block.warps.size(); ++i) {
    Warp& warp = block.warps[(first + i) % block.warps.size()];
    if (warp.*state != 0) return &warp;
  }
  return nullptr;
}

// Returns false if only another block can move this one on.
bool advance(Block& block) {
  if (Warp* warp = pick_warp(block, &Warp::ready)) {
    run_warp(block.cluster, *warp);
    return true;
  }
  Warp* lingering = pick_warp(block, &Warp::lingering);
  const bool async_first = lingering == nullptr || block.cluster.random() % 2 == 0;
  if (async_first && (finish_awaited_tma_load(block) || finish_awaited_commit(block))) return true;
  if (lingering == nullptr) return false;
  lingering->ready = std::exchange(lingering->lingering, 0);
  return true;
}

}  // namespace

void WaitQueue::wake_all() {
  for (Thread* thread : threads_) thread->warp->ready |= thread->lane_bit();
  threads_.clear();
}

void Thread::wait_as_long_as_possible() {
  warp->lingering |= lane_bit();
  fiber.suspend();
}

Stall Thread::explain_wait() {
  Stall stall;
  wanted_stall = &stall;
  resume(*this);
  wanted_stall = nullptr;
  return stall;
}

Block::Block(Cluster& cluster, Dim3 place, int rank)
    : cluster(cluster),
      live_threads(static_cast<int>(volume(cluster.grid.launch.block))),
      shared(rank, cluster.grid.launch.shared_bytes, live_threads),
      warps(detail::ceil_div(live_threads, cluster.grid.device.warp_size)),
      warpgroups(detail::ceil_div(live_threads, warpgroup_threads)),
      threads(live_threads) {
  const runtime::Launch& launch = cluster.grid.launch;
  const int warp_size = cluster.grid.device.warp_size;
  for (int index = 0; index < live_threads; ++index) {
    Thread& thread = threads[index];
    Warp& warp = warps[index / warp_size];
    thread.position = {.thread = place_of(index, launch.block),
                       .block = place,
                       .block_size = launch.block,
                       .grid_size = launch.grid,
                       .lane = index % warp_size,
                       .rank = rank,
                       .shared_memory = shared.start()};
    thread.index = index;
    thread.block = this;
    thread.warp = &warp;
    thread.fiber.start([&thread] { run_to_exit(thread); });
    warp.lanes = {&thread - thread.position.lane, &thread + 1};
    warp.ready = warp.live |= thread.lane_bit();
    warp.registers = registers_at_launch(live_threads);
  }
}

Cluster::Cluster(const Grid& grid, uint64_t number)
    : grid(grid), number(number), random(std::mt19937_64(grid.seed << 32 ^ number)()) {
  for (int rank = 0; rank < grid.launch.cluster; ++rank) {
    const Dim3 place = place_of(number * grid.launch.cluster + rank, grid.launch.grid);
    live_threads += blocks.emplace_back(*this, place, rank).live_threads;
  }
  barrier.missing = live_threads;
}

void Cluster::run() {
  std::ranges::fill(grid.module.static_shared_memory(), poison);
  // One block leads: another runs only while it cannot. The lead passes on from cluster to cluster.
  const size_t leader = (grid.seed + number) % blocks.size();
  while (live_threads > 0) {
    size_t stuck = 0;
    while (!advance(blocks[(leader + stuck) % blocks.size()])) {
      if (++stuck == blocks.size()) report_deadlock(*this);
    }
  }
}

Thread& running_thread() { return *running; }

Thread& running_with(bool (plan::DeviceDescription::*feature)() const, const char* instruction,
                     const char* arch) {
  const plan::DeviceDescription& device = running->block->cluster.grid.device;
  if (!(device.*feature)()) {
    report("illegal instruction: {} has no {}.\n  Use emulated:{}.", device.arch, instruction,
           arch);
  }
  return *running;
}

Thread& running_on_sm90(const char* instruction) {
  return running_with(&plan::DeviceDescription::has_tma, instruction, "sm_90a");
}

Thread& running_on_nvidia(const char* instruction) {
  const plan::DeviceDescription& device = running->block->cluster.grid.device;
  if (device.is_amd()) report("illegal instruction: {} has no {}.", device.arch, instruction);
  return *running;
}

Block& block_at(uint32_t address, const char* access) {
  std::deque<Block>& blocks = running->block->cluster.blocks;
  const size_t rank = SharedMemory::rank_of(address);
  if (rank >= blocks.size()) {
    report("shared memory out of bounds: {} names rank {} in a cluster of {}.", access, rank,
           blocks.size());
  }
  if (blocks[rank].live_threads == 0) {
    report(
        "access to a block that has exited: {} reaches the shared memory of rank {}.\n"
        "  A block must outlive its peers' accesses: end the kernel with the cluster barrier.",
        access, rank);
  }
  return blocks[rank];
}

}  // namespace tegula::backends::emulator
