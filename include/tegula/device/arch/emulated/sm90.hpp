// The emulated twin of arch/sm90.hpp.
#pragma once

#include <tegula/device/arch/emulated/sm80.hpp>

namespace tegula::arch {

inline int rank_in_cluster() { return emulated::machine->position().rank; }

// Every write is visible at once, so relaxed arrivals and these fences have nothing to model.

inline void arrive_cluster() { emulated::machine->arrive_cluster(); }

inline void arrive_cluster_relaxed() { emulated::machine->arrive_cluster(); }

inline void fence_barrier_init() {}

inline void fence_shared_for_cluster() {}

inline void wait_cluster() { emulated::machine->wait_cluster(); }

inline ClusterAddress in_block(SharedAddress address, int rank) {
  return emulated::machine->in_block(address, rank);
}

inline Vector<float, 4> load_cluster(ClusterAddress address) {
  Vector<float, 4> x;
  emulated::machine->load_cluster(address, &x, sizeof(x));
  return x;
}

inline bool elect_one() {
  sync_warp();
  return lane_index() == 0;
}

inline void init_barrier(SharedAddress barrier, int arrivals) {
  emulated::machine->init_barrier(barrier, arrivals);
}

inline void arrive(SharedAddress barrier) { emulated::machine->arrive(barrier, 0); }

inline void arrive_if(bool condition, ClusterAddress barrier) {
  if (condition) emulated::machine->arrive_in_cluster(barrier);
}

inline void arrive_expecting(SharedAddress barrier, int bytes) {
  emulated::machine->arrive(barrier, bytes);
}

inline void hold_barrier_for_copies(SharedAddress barrier) {
  emulated::machine->hold_barrier_for_copies(barrier);
}

inline void wait_barrier(SharedAddress barrier, int parity) {
  emulated::machine->wait_barrier(barrier, parity);
}

// A wait that cannot end is reported at once, as a deadlock.
inline void wait_barrier_or_trap(SharedAddress barrier, int parity) {
  wait_barrier(barrier, parity);
}

inline void prefetch_tensor_map(const EncodedTensorMap& map) {
  emulated::machine->check_tensor_map(map);
}

// It reads both ends, so that a sanitizer or a guard page sees a run that leaves its memory.
inline void bulk_prefetch(const void* start, uint32_t bytes, CachePolicy /*policy*/) {
  const auto* const run = static_cast<const volatile char*>(start);
  [[maybe_unused]] const int ends = run[0] + run[bytes - 1];
}

template <int Rank = 3>
void tma_prefetch(const EncodedTensorMap& map, Origin<Rank> at, CachePolicy /*policy*/) {
  emulated::machine->tma_prefetch(map, at);
}

template <int Rank = 3>
void tma_load(SharedAddress destination, const EncodedTensorMap& map, Origin<Rank> at,
              SharedAddress barrier, CachePolicy /*policy*/) {
  emulated::machine->tma_load(destination, map, at, barrier, 1U << rank_in_cluster());
}

template <int Rank = 3>
void tma_multicast(SharedAddress destination, const EncodedTensorMap& map, Origin<Rank> at,
                   SharedAddress barrier, uint16_t ranks, CachePolicy /*policy*/) {
  emulated::machine->tma_load(destination, map, at, barrier, ranks);
}

template <int Rank = 3>
void tma_store(const EncodedTensorMap& map, Origin<Rank> at, SharedAddress source,
               CachePolicy /*policy*/) {
  emulated::machine->tma_store(map, at, source);
}

inline void commit_tma_stores() { emulated::machine->commit_tma_stores(); }

template <int Pending>
void wait_for_tma_stores() {
  emulated::machine->wait_for_tma_stores(Pending);
}

inline void finish_tma_stores() { wait_for_tma_stores<0>(); }

inline void fence_async_proxy_global() {}

inline void fence_async_proxy() { emulated::machine->fence_async_proxy(); }

template <bool Transposed>
void store_matrices(SharedAddress row, const Vector<uint32_t, 4>& x) {
  emulated::machine->store_matrices(row, x.values, 4, Transposed);
}

template <bool Transposed>
void store_matrices(SharedAddress row, const Vector<uint32_t, 2>& x) {
  emulated::machine->store_matrices(row, x.values, 2, Transposed);
}

}  // namespace tegula::arch
