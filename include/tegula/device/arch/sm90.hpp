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

// Waits for the end of the phase with this parity. A new barrier is in phase 0, and passes for 1.
TEGULA_DEVICE void wait_barrier(SharedAddress barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra retry; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// TMA, on tensor maps of rank 3 with the innermost coordinate first. One thread issues a copy.

TEGULA_DEVICE void prefetch_tensor_map(const EncodedTensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Brings a box into L2. It changes no result, so it may precede wait_for_prior_kernel().
TEGULA_DEVICE void tma_prefetch(const EncodedTensorMap& map, BoxOrigin at, CachePolicy policy) {
  asm volatile(
      "cp.async.bulk.prefetch.tensor.3d.L2.global.L2::cache_hint [%0, {%1, %2, %3}], %4;" ::"l"(
          &map),
      "r"(at.x), "r"(at.y), "r"(at.z), "l"(policy)
      : "memory");
}

// Elements outside the tensor arrive as zeros; the barrier counts the whole box's bytes.
TEGULA_DEVICE void tma_load(SharedAddress destination, const EncodedTensorMap& map, BoxOrigin at,
                            SharedAddress barrier, CachePolicy policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(destination),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier), "l"(policy)
      : "memory");
}

// The same load into every block whose rank's bit is set, signalling each block's own barrier.
TEGULA_DEVICE void tma_multicast(SharedAddress destination, const EncodedTensorMap& map,
                                 BoxOrigin at, SharedAddress barrier, uint16_t ranks,
                                 CachePolicy policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(
          destination),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier), "h"(ranks), "l"(policy)
      : "memory");
}

// Elements outside the tensor are dropped, but only in units of 16 bytes: a row whose length is no
// multiple of that is written up to the next one.
TEGULA_DEVICE void tma_store(const EncodedTensorMap& map, BoxOrigin at, SharedAddress source,
                             CachePolicy policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint "
      "[%0, {%1, %2, %3}], [%4], %5;" ::"l"(&map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(source), "l"(policy)
      : "memory");
}

// The load and the store on a map of any rank. An asm may have operands that its text leaves out.

#define TEGULA_FOR_EACH_RANK(INSTRUCTION)                       \
  const int* const c = at.coordinates;                          \
  if constexpr (Rank == 1) INSTRUCTION("1d", "%4");             \
  if constexpr (Rank == 2) INSTRUCTION("2d", "%4, %5");         \
  if constexpr (Rank == 3) INSTRUCTION("3d", "%4, %5, %6");     \
  if constexpr (Rank == 4) INSTRUCTION("4d", "%4, %5, %6, %7"); \
  if constexpr (Rank == 5) INSTRUCTION("5d", "%4, %5, %6, %7, %8")
#define TEGULA_TMA_OPERANDS(shared, barrier)                                      \
  "r"(shared), "l"(&map), "r"(barrier), "l"(policy), "r"(c[0]), "r"(c[1 % Rank]), \
      "r"(c[2 % Rank]), "r"(c[3 % Rank]), "r"(c[4 % Rank])
#define TEGULA_TMA_LOAD(rank, coordinates)                                            \
  asm volatile("cp.async.bulk.tensor." rank                                           \
               ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint " \
               "[%0], [%1, {" coordinates                                             \
               "}], [%2], %3;" ::TEGULA_TMA_OPERANDS(destination, barrier)            \
               : "memory")
#define TEGULA_TMA_STORE(rank, coordinates)                                          \
  asm volatile("cp.async.bulk.tensor." rank                                          \
               ".global.shared::cta.bulk_group.L2::cache_hint "                      \
               "[%1, {" coordinates "}], [%0], %3;" ::TEGULA_TMA_OPERANDS(source, 0) \
               : "memory")

template <int Rank>
TEGULA_DEVICE void tma_load(SharedAddress destination, const EncodedTensorMap& map, Origin<Rank> at,
                            SharedAddress barrier, CachePolicy policy) {
  TEGULA_FOR_EACH_RANK(TEGULA_TMA_LOAD);
}

template <int Rank>
TEGULA_DEVICE void tma_store(const EncodedTensorMap& map, Origin<Rank> at, SharedAddress source,
                             CachePolicy policy) {
  TEGULA_FOR_EACH_RANK(TEGULA_TMA_STORE);
}

#undef TEGULA_TMA_STORE
#undef TEGULA_TMA_LOAD
#undef TEGULA_TMA_OPERANDS
#undef TEGULA_FOR_EACH_RANK

TEGULA_DEVICE void commit_tma_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until at most `Pending` of this thread's committed groups still read shared memory.
template <int Pending>
TEGULA_DEVICE void wait_for_tma_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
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
