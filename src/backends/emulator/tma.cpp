// TMA's loads and stores. Global memory is touched when a copy ends.
#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "backends/emulator/cluster.hpp"
#include "backends/emulator/instructions.hpp"
#include "backends/emulator/tensor_map.hpp"

namespace tegula::backends::emulator {
namespace {

// To nearest, with ties to even. Every NaN becomes the same one.
void round_to_tf32(std::byte* chunk) {
  constexpr uint32_t dropped = 0x1fff;
  std::array<uint32_t, chunk_bytes / sizeof(uint32_t)> words;
  std::memcpy(words.data(), chunk, chunk_bytes);
  for (uint32_t& bits : words) {
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    bits = (is_nan ? 0x7fffffff : bits + dropped / 2 + (bits >> 13 & 1)) & ~dropped;
  }
  std::memcpy(chunk, words.data(), chunk_bytes);
}

// Both addresses hold the rank of their block.
void start_load(SharedAddress destination, const EncodedTensorMap& map, Box at,
                SharedAddress barrier, const char* access) {
  check_global_access(tensor_address(map), chunk_bytes);
  // The hardware may touch the map's own address even when the box lies elsewhere.
  [[maybe_unused]] const std::byte first =
      *static_cast<const volatile std::byte*>(tensor_address(map));
  TmaCopy load = start_copy(map, at, destination);
  load.barrier = barrier;
  Block& block = block_at(destination, access);
  for (const ChunkCopy& chunk : load.chunks) {
    block.shared.begin_write(chunk.shared, AsyncWriter::tma_load);
  }
  check_mbarrier(block_at(barrier, access), barrier);
  block.incoming_loads.push_back(std::move(load));
}

void tma_load(SharedAddress destination, const EncodedTensorMap& map, Box at, SharedAddress barrier,
              uint32_t ranks) {
  running_on_sm90("TMA");
  if (ranks == 0) report("illegal instruction: a multicast has no block in its mask.");
  for (int rank = 0; ranks >> rank != 0; ++rank) {
    if ((ranks >> rank & 1) == 0) continue;
    start_load(SharedMemory::at_rank(destination, rank), map, at,
               SharedMemory::at_rank(barrier, rank), "a multicast");
  }
}

void tma_load_in_pair(SharedAddress destination, const EncodedTensorMap& map, Box at,
                      arch::ClusterAddress barrier) {
  const int rank = running_with_tcgen05("TMA load for a pair", 2).position.rank;
  if (SharedMemory::rank_of(barrier.value) / 2 != rank / 2) {
    report("illegal instruction: a TMA load for a pair signals rank {}, which is in another pair.",
           SharedMemory::rank_of(barrier.value));
  }
  start_load(SharedMemory::at_rank(destination, rank), map, at, barrier.value, "a TMA load");
}

void tma_store(const EncodedTensorMap& map, Box at, SharedAddress source) {
  Thread& thread = running_on_sm90("TMA");
  check_global_access(tensor_address(map), chunk_bytes);
  if (std::ranges::min(at.coordinates) < 0) {
    report("illegal instruction: a TMA store starts at ({}); only loads may be negative.",
           fmt::join(at.coordinates, at.coordinates + at.rank, ", "));
  }
  TmaCopy store = start_copy(map, at, source);
  for (const ChunkCopy& chunk : store.chunks) {
    thread.block->shared.begin_read(chunk.shared, AsyncReader::tma_store, thread.index);
  }
  thread.stores.push_back(std::move(store));
  thread.store_groups.issue();
}

void wait_for_tma_stores(int pending) {
  Thread& thread = running_on_sm90("TMA");
  thread.store_groups.wait(pending);
  const auto end = thread.stores.end() - static_cast<ptrdiff_t>(thread.store_groups.unfinished());
  if (end == thread.stores.begin()) return;
  thread.wait_as_long_as_possible();
  for (const TmaCopy& store : std::span(thread.stores.begin(), end)) {
    for (const ChunkCopy& chunk : store.chunks) {
      const std::byte* source = thread.block->shared.end_read(chunk.shared, AsyncReader::tma_store);
      // Like the hardware, it clips whole chunks, and so may write past the end of a row.
      if (chunk.bytes > 0) std::memcpy(chunk.global, source, chunk_bytes);
    }
  }
  thread.stores.erase(thread.stores.begin(), end);
}

}  // namespace

bool finish_awaited_tma_load(Block& block) {
  std::vector<TmaCopy>& loads = block.incoming_loads;
  const size_t first = block.cluster.random();
  for (size_t i = 0; i < loads.size(); ++i) {
    const auto load = loads.begin() + static_cast<ptrdiff_t>((first + i) % loads.size());
    Block& signalled = block.cluster.blocks[SharedMemory::rank_of(load->barrier)];
    if (signalled.mbarriers.at(load->barrier).waiting.empty()) continue;
    for (const ChunkCopy& chunk : load->chunks) {
      std::byte* const loaded = finish_load(block.shared, chunk, load->swizzle_bytes);
      if (load->rounds_to_tf32) round_to_tf32(loaded);
      if (load->copying_thread) block.shared.write(chunk.shared, chunk.size, *load->copying_thread);
    }
    const size_t bytes = load->copying_thread ? 1 : load->chunks.size() * chunk_bytes;
    deliver_bytes(signalled, load->barrier, static_cast<int>(bytes));
    loads.erase(load);
    return true;
  }
  return false;
}

void check_tma_at_exit(const Block& block) {
  if (!block.incoming_loads.empty()) {
    report_from(block.incoming_loads[0].origin,
                fmt::format("access to a block that has exited: rank {} ends while this TMA load "
                            "is still writing its shared memory.\n"
                            "  A block waits for every load into it.",
                            block.threads[0].position.rank));
  }
  for (const Thread& thread : block.threads) {
    if (thread.stores.empty()) continue;
    report_from(thread.stores[0].origin,
                "access to a block that has exited: the block ends while this TMA store is still "
                "reading its shared memory.\n"
                "  Call commit_tma_stores() and wait_for_tma_stores<0>() first.");
  }
}

void add_tma_instructions(Machine& machine) {
  machine.check_tensor_map = check_tensor_map;
  machine.tma_prefetch = check_box;
  machine.tma_load = tma_load;
  machine.tma_load_in_pair = tma_load_in_pair;
  machine.tma_store = tma_store;
  machine.commit_tma_stores = [] { running_on_sm90("TMA").store_groups.commit(); };
  machine.wait_for_tma_stores = wait_for_tma_stores;
}

}  // namespace tegula::backends::emulator
