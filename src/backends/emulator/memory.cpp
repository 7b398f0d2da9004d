// Loads, stores and cp.async.
#include <cstring>

#include "backends/emulator/cluster.hpp"
#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

void check_size(int bytes) {
  if (bytes > static_cast<int>(chunk_bytes) || (bytes & (bytes - 1)) != 0) {
    report("illegal instruction: an access has 1, 2, 4, 8 or 16 bytes, not {}.", bytes);
  }
}

void check_global(const void* address, int bytes) {
  check_size(bytes);
  check_global_access(address, bytes);
}

void check_scalar_store(const void* address) {
  if (address >= __builtin_frame_address(0) && address < running_thread().stack_top) return;
  report("scalar write: {}", runtime::scalar_write_rule);
}

bool is_shared(const void* pointer) {
  Block& block = *running_thread().block;
  const Grid& grid = block.cluster.grid;
  const auto is_in = [&](std::span<const std::byte> memory) {
    return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(memory.data()) <
           memory.size();
  };
  return is_in({block.shared.data(), static_cast<size_t>(grid.launch.shared_bytes)}) ||
         is_in(grid.module.static_shared_memory());
}

void load_shared(SharedAddress address, void* value, int bytes) {
  check_size(bytes);
  std::memcpy(value, running_thread().block->shared.read(address, bytes), bytes);
}

void store_shared(SharedAddress address, const void* value, int bytes) {
  check_size(bytes);
  const Thread& thread = running_thread();
  std::memcpy(thread.block->shared.write(address, bytes, thread.index), value, bytes);
}

arch::ClusterAddress in_block(SharedAddress address, int rank) {
  running_on_sm90("clusters");
  return {SharedMemory::at_rank(address, rank)};
}

void load_cluster(arch::ClusterAddress address, void* value, int bytes) {
  running_on_sm90("clusters");
  std::memcpy(value, block_at(address.value, "a load").shared.read(address.value, bytes), bytes);
}

void copy_async(SharedAddress destination, const void* source, int source_bytes, uint32_t size) {
  Thread& thread = running_on_nvidia("cp.async");
  const auto bytes = static_cast<uint32_t>(source_bytes);
  if (bytes > size) {
    report("illegal instruction: cp.async reads 0 to {} bytes, not {}.", size, source_bytes);
  }
  if (bytes > 0) check_global_access(source, size);
  thread.block->shared.begin_write(destination, AsyncWriter::copy_async, size);
  thread.copies.push_back(
      {destination, bytes, static_cast<std::byte*>(const_cast<void*>(source)), size});
  thread.copy_groups.issue();
}

void finish_copies(Thread& thread, size_t left) {
  SharedMemory& shared = thread.block->shared;
  const auto end = thread.copies.end() - static_cast<ptrdiff_t>(left);
  for (const ChunkCopy& copy : std::span(thread.copies.begin(), end)) {
    finish_load(shared, copy, unswizzled);
    // TMA and wgmma see it only after a fence, like any ordinary write.
    shared.write(copy.shared, copy.size, thread.index);
  }
  thread.copies.erase(thread.copies.begin(), end);
}

void wait_for_copies(int pending) {
  Thread& thread = running_thread();
  thread.copy_groups.wait(pending);
  finish_copies(thread, thread.copy_groups.unfinished());
}

void fence_async_proxy() {
  const Thread& thread = running_on_sm90("async proxy");
  thread.block->shared.fence(thread.index);
}

}  // namespace

void check_global_access(const void* address, size_t alignment) {
  constexpr uintptr_t null_page_bytes = 4096;
  const auto bits = reinterpret_cast<uintptr_t>(address);
  if (bits < null_page_bytes) report("null pointer: global memory has no address {}.", address);
  if ((bits & (alignment - 1)) != 0) {
    report("misaligned access: the global address {} is not a multiple of {}.", address, alignment);
  }
  const Thread& thread = running_thread();
  if (thread.block->cluster.grid.launch.dependent && !thread.has_waited_for_prior_kernel) {
    report(
        "missing wait: global memory is touched while the prior kernel may still run.\n"
        "  In a dependent launch, each thread calls wait_for_prior_kernel() first.");
  }
}

std::byte* finish_load(SharedMemory& shared, const ChunkCopy& copy, uint32_t swizzle_bytes) {
  std::byte* destination = shared.end_write(copy.shared, swizzle_bytes, copy.size);
  std::memset(destination, 0, copy.size);
  if (copy.bytes > 0) std::memcpy(destination, copy.global, copy.bytes);
  return destination;
}

void finish_copies_at_exit(Thread& thread) { finish_copies(thread, 0); }

void add_memory_instructions(Machine& machine) {
  machine.wait_for_prior_kernel = [] { running_thread().has_waited_for_prior_kernel = true; };
  machine.report = [](const char* text) { report("{}", text); };
  machine.check_scalar_store = check_scalar_store;
  machine.check_global = check_global;
  machine.shared_pointer = []() -> void* { return running_thread().block->shared.data(); };
  machine.is_shared = is_shared;
  machine.load_shared = load_shared;
  machine.store_shared = store_shared;
  machine.in_block = in_block;
  machine.load_cluster = load_cluster;
  machine.copy_async = copy_async;
  machine.commit_copies = [] { running_thread().copy_groups.commit(); };
  machine.wait_for_copies = wait_for_copies;
  machine.fence_async_proxy = fence_async_proxy;
}

}  // namespace tegula::backends::emulator
