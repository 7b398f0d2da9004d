// Tensor memory and the matrix instructions that sum into it, which sm_100a and sm_103a have.
//
// `Blocks` is 1, or 2 for a pair: two blocks of a cluster whose ranks differ in the lowest bit, and
// whose tensor cores work on one product (cta_group::2). A kernel uses one value throughout.
#pragma once

#include <tegula/device/arch/sm90.hpp>
#include <tegula/device/arch/tcgen05_types.hpp>

namespace tegula::arch {

// One whole warp of each block calls these three. `columns` is a power of two from 32 to 512.

// Waits until the columns are free, and writes their TensorAddress to `result`.
template <int Blocks>
TEGULA_DEVICE void allocate_tensor_memory(SharedAddress result, int columns) {
  asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(result),
               "r"(columns), "n"(Blocks)
               : "memory");
}

// Promises that the block allocates no more, which lets other blocks on its SM do so.
template <int Blocks>
TEGULA_DEVICE void finish_allocating() {
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" ::"n"(Blocks)
               : "memory");
}

// A block must free all that it has before it exits.
template <int Blocks>
TEGULA_DEVICE void free_tensor_memory(TensorAddress start, int columns) {
  asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(start.value),
               "r"(columns), "n"(Blocks)
               : "memory");
}

#define TEGULA_MMA(KIND)                                                                     \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; tcgen05.mma.cta_group::%5.kind::" KIND \
               " [%0], %1, %2, %3, p; }" ::"r"(d.value),                                     \
               "l"(a.bits), "l"(b.bits), "r"(instruction.bits),                              \
               "r"(static_cast<uint32_t>(accumulate)), "n"(Blocks)                           \
               : "memory")

// One thread starts d = a * b + (accumulate ? d : 0), with 32 bytes of K. In a pair it does so for
// both blocks: each holds half of A's rows, half of B's columns, and the sums of its own rows, at
// the same addresses. sm_103a lacks MmaKind::i8.
template <MmaKind Kind, int Blocks>
TEGULA_DEVICE void tcgen05_mma(TensorAddress d, SharedDescriptor a, SharedDescriptor b,
                               InstructionDescriptor instruction, bool accumulate) {
  if constexpr (Kind == MmaKind::f16) TEGULA_MMA("f16");
  if constexpr (Kind == MmaKind::tf32) TEGULA_MMA("tf32");
  if constexpr (Kind == MmaKind::f8f6f4) TEGULA_MMA("f8f6f4");
  if constexpr (Kind == MmaKind::i8) TEGULA_MMA("i8");
}

#undef TEGULA_MMA

// Arrives on the barrier, in each of the blocks, once this thread's tcgen05_mmas so far have ended.
template <int Blocks>
TEGULA_DEVICE void tcgen05_commit(SharedAddress barrier) {
  if constexpr (Blocks == 1) {
    asm volatile(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier)
        : "memory");
  } else {
    const auto ranks = static_cast<uint16_t>(3 << (rank_in_cluster() & ~1));
    asm volatile(
        "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 "
        "[%0], %1;" ::"r"(barrier),
        "h"(ranks)
        : "memory");
  }
}

// A barrier alone does not order accesses to tensor memory. The thread that hands it over fences
// before it arrives, unless it arrives by a commit. The one that takes over fences after its wait.

TEGULA_DEVICE void tcgen05_fence_before_sync() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

TEGULA_DEVICE void tcgen05_fence_after_sync() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

#define TEGULA_FOUR(i) "=r"(x[i]), "=r"(x[(i) + 1]), "=r"(x[(i) + 2]), "=r"(x[(i) + 3])

// The whole warp loads 32 lanes, one for each thread, and waits for them. The n-th warp of a
// warpgroup reaches only the lanes from 32n.
TEGULA_DEVICE TensorRow load_tensor_memory(TensorAddress first) {
  TensorRow x;
  asm volatile(
      "tcgen05.ld.sync.aligned.32x32b.x32.b32 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
      "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, "
      "%30, %31}, [%32]; tcgen05.wait::ld.sync.aligned;"
      : TEGULA_FOUR(0), TEGULA_FOUR(4), TEGULA_FOUR(8), TEGULA_FOUR(12), TEGULA_FOUR(16),
        TEGULA_FOUR(20), TEGULA_FOUR(24), TEGULA_FOUR(28)
      : "r"(first.value)
      : "memory");
  return x;
}

#undef TEGULA_FOUR

// tma_load for a block of a pair. The barrier may lie in either block.
TEGULA_DEVICE void tma_load(SharedAddress destination, const EncodedTensorMap& map, Origin<3> at,
                            ClusterAddress barrier, CachePolicy policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%0], [%1, {%4, %5, %6}], [%2], %3;" ::"r"(destination),
      "l"(&map), "r"(barrier.value), "l"(policy), "r"(at.coordinates[0]), "r"(at.coordinates[1]),
      "r"(at.coordinates[2])
      : "memory");
}

}  // namespace tegula::arch
