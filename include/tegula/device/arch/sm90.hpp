// What sm_90 adds: clusters, transaction barriers and the tensor memory accelerator (TMA).
#pragma once

#include <tegula/device/arch/sm80.hpp>

namespace tegula::arch {

// Clusters, along x. A launch without clusters has clusters of one block.

TEGULA_DEVICE int rank_in_cluster() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// The cluster barrier counts every thread that has not exited. Whole warps call it.
TEGULA_DEVICE void arrive_cluster() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }

// Arrives without publishing this thread's writes, which is much cheaper after global stores.
TEGULA_DEVICE void arrive_cluster_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

// Before a relaxed arrival, publishes this thread's writes to its block's shared memory alone.
TEGULA_DEVICE void fence_shared_for_cluster() {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
}

TEGULA_DEVICE void wait_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of the block with that rank.
TEGULA_DEVICE ClusterAddress in_block(SharedAddress address, int rank) {
  ClusterAddress remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote.value) : "r"(address), "r"(rank));
  return remote;
}

TEGULA_DEVICE Vector<float, 4> load_cluster(ClusterAddress address) {
  Vector<float, 4> x;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(x[0]), "=f"(x[1]), "=f"(x[2]), "=f"(x[3])
               : "r"(address.value)
               : "memory");
  return x;
}

// True in one lane of the warp, always the same one. The whole warp calls it. Unlike a test of the
// lane's index, it tells the compiler that a TMA instruction behind it is issued only once.
TEGULA_DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// mbarriers: 8 bytes of shared memory. A phase ends when its arrivals and expected bytes are in.

TEGULA_DEVICE void init_barrier(SharedAddress barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Between init_barrier and the block or cluster barrier that publishes it.
TEGULA_DEVICE void fence_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

TEGULA_DEVICE void arrive(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Predicated inside the asm, because a branch among wgmmas in flight makes ptxas serialise them.
TEGULA_DEVICE void arrive_if(bool condition, ClusterAddress barrier) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }" ::
          "r"(barrier.value),
      "r"(static_cast<uint32_t>(condition))
      : "memory");
}

TEGULA_DEVICE void arrive_expecting(SharedAddress barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// The phase cannot end until this thread's cp.asyncs so far have landed. It counts as no arrival.
TEGULA_DEVICE void hold_barrier_for_copies(SharedAddress barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Waits for the end of the phase with this parity. A new barrier is in phase 0, and passes for 1.
TEGULA_DEVICE void wait_barrier(SharedAddress barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra retry; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// The same, but it ends the kernel with an error after about 20 seconds.
TEGULA_DEVICE void wait_barrier_or_trap(SharedAddress barrier, int parity) {
  constexpr uint64_t patience_ns = 20'000'000'000;
  // A longer gap between two tries is time in which another process or a debugger had the GPU.
  constexpr uint32_t longest_try_ns = 20'000'000;
  const auto has_ended = [&] {
    uint32_t ended;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
        "selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(barrier), "r"(parity)
        : "memory");
    return ended != 0;
  };
  const auto now_ns = [] {
    uint32_t time;
    asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(time));
    return time;
  };
  if (has_ended()) return;
  uint64_t waited = 0;
  for (uint32_t before = now_ns(); !has_ended();) {
    const uint32_t now = now_ns();
    waited += detail::min(now - before, +longest_try_ns);
    before = now;
    if (waited > patience_ns) asm volatile("trap;");
  }
}

// TMA. One thread issues a copy. Plain braces give a box in a map of rank 3.

TEGULA_DEVICE void prefetch_tensor_map(const EncodedTensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// An asm may have operands that its text leaves out, so one list serves every rank.
#define TEGULA_TMA(RANK, BEFORE, COORDINATES, AFTER, shared, barrier, ranks)                 \
  asm volatile(BEFORE(RANK) "[%1, {" COORDINATES "}], " AFTER ";" ::"r"(shared), "l"(&map),  \
               "r"(barrier), "l"(policy), "h"(uint16_t{ranks}), "r"(c[0]), "r"(c[1 % Rank]), \
               "r"(c[2 % Rank]), "r"(c[3 % Rank]), "r"(c[4 % Rank])                          \
               : "memory")
#define TEGULA_ANY_RANK(BEFORE, ...)                                                \
  const int* const c = at.coordinates;                                              \
  if constexpr (Rank == 1) TEGULA_TMA("1d", BEFORE, "%5", __VA_ARGS__);             \
  if constexpr (Rank == 2) TEGULA_TMA("2d", BEFORE, "%5, %6", __VA_ARGS__);         \
  if constexpr (Rank == 3) TEGULA_TMA("3d", BEFORE, "%5, %6, %7", __VA_ARGS__);     \
  if constexpr (Rank == 4) TEGULA_TMA("4d", BEFORE, "%5, %6, %7, %8", __VA_ARGS__); \
  if constexpr (Rank == 5) TEGULA_TMA("5d", BEFORE, "%5, %6, %7, %8, %9", __VA_ARGS__)
#define TEGULA_INWARD(RANK) \
  "cp.async.bulk.tensor." RANK ".shared::cluster.global.mbarrier::complete_tx::bytes"
#define TEGULA_PREFETCH(RANK) "cp.async.bulk.prefetch.tensor." RANK ".L2.global.L2::cache_hint "
#define TEGULA_LOAD(RANK) TEGULA_INWARD(RANK) ".L2::cache_hint [%0], "
#define TEGULA_MULTICAST(RANK) TEGULA_INWARD(RANK) ".multicast::cluster.L2::cache_hint [%0], "
#define TEGULA_STORE(RANK) \
  "cp.async.bulk.tensor." RANK ".global.shared::cta.bulk_group.L2::cache_hint "

// Brings a box into L2. It changes no result, so it may precede wait_for_prior_kernel().
template <int Rank = 3>
TEGULA_DEVICE void tma_prefetch(const EncodedTensorMap& map, Origin<Rank> at, CachePolicy policy) {
  TEGULA_ANY_RANK(TEGULA_PREFETCH, "%3", 0, 0, 0);
}

// The same for a run of bytes, which needs no map. Its start and length are multiples of 16.
TEGULA_DEVICE void bulk_prefetch(const void* start, uint32_t bytes, CachePolicy policy) {
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(start),
               "r"(bytes), "l"(policy)
               : "memory");
}

// Elements outside the tensor arrive as zeros; the barrier counts the whole box's bytes.
template <int Rank = 3>
TEGULA_DEVICE void tma_load(SharedAddress destination, const EncodedTensorMap& map, Origin<Rank> at,
                            SharedAddress barrier, CachePolicy policy) {
  TEGULA_ANY_RANK(TEGULA_LOAD, "[%2], %3", destination, barrier, 0);
}

// The same load into every block whose rank's bit is set, signalling each block's own barrier.
template <int Rank = 3>
TEGULA_DEVICE void tma_multicast(SharedAddress destination, const EncodedTensorMap& map,
                                 Origin<Rank> at, SharedAddress barrier, uint16_t ranks,
                                 CachePolicy policy) {
  TEGULA_ANY_RANK(TEGULA_MULTICAST, "[%2], %4, %3", destination, barrier, ranks);
}

// Elements outside the tensor are dropped, but only in units of 16 bytes: a row whose length is no
// multiple of that is written up to the next one.
template <int Rank = 3>
TEGULA_DEVICE void tma_store(const EncodedTensorMap& map, Origin<Rank> at, SharedAddress source,
                             CachePolicy policy) {
  TEGULA_ANY_RANK(TEGULA_STORE, "[%0], %3", source, 0, 0);
}

#undef TEGULA_STORE
#undef TEGULA_MULTICAST
#undef TEGULA_LOAD
#undef TEGULA_PREFETCH
#undef TEGULA_INWARD
#undef TEGULA_ANY_RANK
#undef TEGULA_TMA

TEGULA_DEVICE void commit_tma_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until at most `Pending` of this thread's committed groups still read shared memory.
template <int Pending>
TEGULA_DEVICE void wait_for_tma_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Waits until all of them have been written to global memory.
TEGULA_DEVICE void finish_tma_stores() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

// Orders ordinary accesses to global memory and TMA's.
TEGULA_DEVICE void fence_async_proxy_global() {
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

// Shows this thread's ordinary writes of shared memory to TMA and wgmma. A barrier follows it.
TEGULA_DEVICE void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// stmatrix, the inverse of load_matrices. With two matrices, lanes 0 to 15 give the addresses.
template <bool Transposed>
TEGULA_DEVICE void store_matrices(SharedAddress row, const Vector<uint32_t, 4>& x) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4%5.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "C"(PtxTranspose<Transposed>::name)
               : "memory");
}

template <bool Transposed>
TEGULA_DEVICE void store_matrices(SharedAddress row, const Vector<uint32_t, 2>& x) {
  asm volatile("stmatrix.sync.aligned.m8n8.x2%3.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(x[0]),
               "r"(x[1]), "C"(PtxTranspose<Transposed>::name)
               : "memory");
}

}  // namespace tegula::arch
