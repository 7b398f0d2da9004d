// Tensor memory, and the instructions that allocate, load and fence it.
#include "backends/emulator/tensor_memory.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/emulator/converge.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

constexpr int least_allocation = 32;
constexpr uint32_t poisoned_cell = ~uint32_t{0};

// Returns true to the lane that acts for the warp. Every lane must then call leave_warp().
bool enter_warp(Thread& thread, const char* instruction, const std::array<int, 2>& operands) {
  if (!converge_whole_warp(thread, instruction, &operands)) return false;
  for (const Thread& lane : thread.warp->lanes) {
    if (operands_of<std::array<int, 2>>(lane) == operands) continue;
    report("divergent warp: thread {} gives this {} other operands.", lane.index, instruction);
  }
  return true;
}

void leave_warp(Thread& thread, const char* instruction) {
  converge_whole_warp(thread, instruction, nullptr);
}

Block& peer_of(const Thread& thread) {
  return thread.block->cluster.blocks[thread.position.rank ^ 1];
}

// The hardware may hold a pair's first warp until the second comes, so a kernel must allow for it.
void meet_peer(Thread& thread, const char* instruction) {
  Block& peer = block_at(SharedMemory::at_rank(0, thread.position.rank ^ 1), instruction);
  const int64_t meeting = ++thread.block->pair_meetings;
  peer.waiting_for_peer.wake_all();
  thread.wait_until(
      thread.block->waiting_for_peer, [&] { return peer.pair_meetings >= meeting; },
      [&] { return fmt::format("waiting in {} for the pair's other block", instruction); });
}

void allocate(int blocks, SharedAddress result, int columns) {
  const char* const name = "tcgen05.alloc";
  Thread& thread = running_with_tcgen05(name, blocks);
  if (enter_warp(thread, name, {static_cast<int>(result), columns})) {
    if (blocks == 2) meet_peer(thread, name);
    const uint32_t address = thread.block->tensor_memory.allocate(columns);
    std::memcpy(thread.block->shared.write(result, sizeof(address), thread.index), &address,
                sizeof(address));
  }
  leave_warp(thread, name);
}

void finish_allocating(int blocks) {
  const char* const name = "tcgen05.relinquish_alloc_permit";
  Thread& thread = running_with_tcgen05(name, blocks);
  if (enter_warp(thread, name, {})) {
    if (blocks == 2) meet_peer(thread, name);
    thread.block->tensor_memory.finish_allocating();
  }
  leave_warp(thread, name);
}

void deallocate(int blocks, uint32_t start, int columns) {
  const char* const name = "tcgen05.dealloc";
  Thread& thread = running_with_tcgen05(name, blocks);
  const ColumnRange range = {static_cast<int>(start), columns};
  if (enter_warp(thread, name, {range.first, columns})) {
    thread.block->tensor_memory.free(range);
    if (blocks == 2) {
      peer_of(thread).tensor_memory.check_unused(range);
      meet_peer(thread, name);
    }
  }
  leave_warp(thread, name);
}

// tcgen05.ld of the shape 32x32b, with its wait.
void load(uint32_t first, uint32_t* registers, int columns) {
  const char* const name = "tcgen05.ld";
  Thread& thread = running_with_tcgen05(name);
  enter_warp(thread, name, {static_cast<int>(first), columns});
  const int lane = thread.index % TensorMemory::lanes;
  if (const int own = lane - thread.position.lane; TensorMemory::lane_of(first) != own) {
    report(
        "lane out of reach: a tcgen05.ld starts at lane {} of tensor memory, but this warp reaches "
        "only the 32 from {}.",
        TensorMemory::lane_of(first), own);
  }
  TensorMemory& memory = thread.block->tensor_memory;
  const ColumnRange range = {TensorMemory::column_of(first), columns};
  memory.begin_read(range);
  std::copy_n(memory.cells(lane, range.first), columns, registers);
  thread.tensor_accesses.loads.push_back(range);
}

void fence_before_sync() {
  Thread& thread = running_with_tcgen05("tcgen05.fence");
  const uint64_t time = ++thread.block->cluster.tcgen05.clock;
  for (const ColumnRange& range : std::exchange(thread.tensor_accesses.loads, {}))
    thread.block->tensor_memory.end_read(range, time);
}

void fence_after_sync() {
  Thread& thread = running_with_tcgen05("tcgen05.fence");
  thread.tensor_accesses.fenced_after_sync = thread.block->cluster.tcgen05.clock;
}

void check_fenced_since(uint64_t time, const char* access, const char* earlier) {
  if (running_thread().tensor_accesses.fenced_after_sync >= time) return;
  report(
      "missing fence: {} is not ordered after the {} of the same tensor memory.\n"
      "  Wait on a barrier for it, then call tcgen05_fence_after_sync().",
      access, earlier);
}

}  // namespace

int TensorMemory::allocate(int count) {
  if (count < least_allocation || count > last_count_ ||
      !std::has_single_bit(static_cast<unsigned>(count))) {
    report(
        "illegal instruction: tcgen05.alloc asks for {} columns.\n"
        "  Use a power of two from {} to {}, and no more than the allocation before.",
        count, least_allocation, columns);
  }
  if (!may_allocate_) report("illegal instruction: tcgen05.alloc follows finish_allocating().");
  last_count_ = count;
  cells_.resize(static_cast<size_t>(lanes) * columns);
  columns_.resize(columns);
  // From the top, so that a kernel that takes the address for 0 fails.
  for (int first = columns - count; first >= 0; first -= count) {
    const auto overlaps = [&](const Allocation& other) {
      return first < other.range.end() && other.range.first < first + count;
    };
    if (std::ranges::any_of(allocations_, overlaps)) continue;
    for (int lane = 0; lane < lanes; ++lane) std::fill_n(cells(lane, first), count, poisoned_cell);
    allocations_.push_back({{first, count}, origin_here()});
    return first;
  }
  report("deadlock: tcgen05.alloc waits for {} columns, which its own block holds.", count);
}

void TensorMemory::free(ColumnRange range) {
  const auto found = std::ranges::find(allocations_, range, &Allocation::range);
  if (found == allocations_.end()) {
    report(
        "illegal instruction: tcgen05.dealloc names {} columns at {:#x}, which is no allocation.",
        range.count, range.first);
  }
  check_unused(range);
  allocations_.erase(found);
}

void TensorMemory::check_unused(ColumnRange range) {
  if (columns_.empty()) return;
  for (int column = range.first; column < range.end(); ++column) {
    if (columns_[column].writers == 0) continue;
    report(
        "missing wait: tcgen05.dealloc frees column {} of tensor memory while a tcgen05.mma is "
        "still writing it.",
        column);
  }
  check_unread(range, "tcgen05.dealloc");
}

std::span<TensorMemory::Column> TensorMemory::allocated(ColumnRange range, const char* access) {
  const auto holds = [&](const Allocation& one) {
    return one.range.first <= range.first && range.end() <= one.range.end();
  };
  if (std::ranges::none_of(allocations_, holds)) {
    report("tensor memory out of bounds: {} touches columns {} to {}, which are not allocated.",
           access, range.first, range.end() - 1);
  }
  return std::span(columns_).subspan(range.first, range.count);
}

void TensorMemory::check_unread(ColumnRange range, const char* access) {
  for (int column = range.first; column < range.end(); ++column) {
    if (columns_[column].readers > 0) {
      report(
          "overwritten while being read: {} takes column {} of tensor memory, which a tcgen05.ld "
          "has not let go.\n"
          "  Each reader calls tcgen05_fence_before_sync(), then arrives on a barrier.",
          access, column);
    }
    check_fenced_since(columns_[column].read, access, "tcgen05.ld");
  }
}

void TensorMemory::begin_write(ColumnRange range) {
  for (Column& column : allocated(range, "a tcgen05.mma")) ++column.writers;
  check_unread(range, "a tcgen05.mma");
}

void TensorMemory::end_write(ColumnRange range, uint64_t time) {
  for (Column& column : std::span(columns_).subspan(range.first, range.count)) {
    --column.writers;
    column.written = time;
  }
}

void TensorMemory::begin_read(ColumnRange range) {
  uint64_t written = 0;
  for (Column& column : allocated(range, "a tcgen05.ld")) {
    if (column.writers > 0) {
      report(
          "missing wait: a tcgen05.ld reads column {} of tensor memory while a tcgen05.mma is "
          "still writing it.\n"
          "  Call tcgen05_commit(), and wait on its barrier first.",
          &column - columns_.data());
    }
    written = std::max(written, column.written);
    ++column.readers;
  }
  check_fenced_since(written, "a tcgen05.ld", "tcgen05.mma");
}

void TensorMemory::end_read(ColumnRange range, uint64_t time) {
  for (Column& column : std::span(columns_).subspan(range.first, range.count)) {
    --column.readers;
    column.read = time;
  }
}

Thread& running_with_tcgen05(const char* instruction, int blocks) {
  Thread& thread = running_with(&plan::DeviceDescription::has_tcgen05, instruction, "sm_100a");
  if (blocks == 0) return thread;
  Cluster& cluster = thread.block->cluster;
  if (cluster.blocks.size() % blocks != 0) {
    report("illegal instruction: {} is for a pair, but the cluster's size is {}.", instruction,
           cluster.blocks.size());
  }
  const int before = std::exchange(cluster.tcgen05.blocks, blocks);
  if (before != 0 && before != blocks) {
    report("illegal instruction: {} has cta_group::{}, but the kernel has used cta_group::{}.",
           instruction, blocks, before);
  }
  return thread;
}

void check_tensor_memory_at_exit(const Block& block) {
  if (block.tensor_memory.allocations().empty()) return;
  const auto& [range, origin] = block.tensor_memory.allocations().front();
  report_from(origin, fmt::format("tensor memory left allocated: the block ends with the {} "
                                  "columns of this tcgen05.alloc.\n"
                                  "  Call free_tensor_memory() first.",
                                  range.count));
}

void add_tensor_memory_instructions(Machine& machine) {
  machine.allocate_tensor_memory = allocate;
  machine.finish_allocating = finish_allocating;
  machine.free_tensor_memory = deallocate;
  machine.load_tensor_memory = load;
  machine.tcgen05_fence_before_sync = fence_before_sync;
  machine.tcgen05_fence_after_sync = fence_after_sync;
}

}  // namespace tegula::backends::emulator
