// NVIDIA's instructions, declared so that headers for both vendors parse. A call that is not
// discarded is a compile error.
#pragma once

#include <tegula/device/arch/types.hpp>

namespace tegula::arch {

#define TEGULA_ABSENT_WITH(Options, Result, name) \
  template <Options, class... Arguments>          \
  __attribute__((device, error("AMD GPUs lack this instruction"))) Result name(Arguments&&...);
#define TEGULA_ABSENT(Result, name) TEGULA_ABSENT_WITH(auto..., Result, name)

using FourWords = Vector<uint32_t, 4>;
using FourFloats = Vector<float, 4>;

TEGULA_ABSENT(void, arrive_named)
TEGULA_ABSENT(bool, is_shared)
TEGULA_ABSENT(void, copy_async)
TEGULA_ABSENT(FourWords, load_matrices)
TEGULA_ABSENT(void, store_matrices)
TEGULA_ABSENT_WITH(class..., void, mma_sync)

TEGULA_ABSENT(void, arrive_cluster)
TEGULA_ABSENT(void, arrive_cluster_relaxed)
TEGULA_ABSENT(void, wait_cluster)
TEGULA_ABSENT(void, fence_shared_for_cluster)
TEGULA_ABSENT(ClusterAddress, in_block)
TEGULA_ABSENT(FourFloats, load_cluster)
TEGULA_ABSENT(bool, elect_one)

TEGULA_ABSENT(void, init_barrier)
TEGULA_ABSENT(void, fence_barrier_init)
TEGULA_ABSENT(void, arrive)
TEGULA_ABSENT(void, arrive_expecting)
TEGULA_ABSENT(void, hold_barrier_for_copies)
TEGULA_ABSENT(void, wait_barrier)

TEGULA_ABSENT(void, prefetch_tensor_map)
TEGULA_ABSENT(void, bulk_prefetch)
TEGULA_ABSENT(void, commit_tma_stores)
TEGULA_ABSENT(void, wait_for_tma_stores)
TEGULA_ABSENT(void, finish_tma_stores)
TEGULA_ABSENT(void, fence_async_proxy)
TEGULA_ABSENT(void, fence_async_proxy_global)

TEGULA_ABSENT(void, shrink_registers)
TEGULA_ABSENT(void, grow_registers)
TEGULA_ABSENT(void, wgmma_fence)
TEGULA_ABSENT(void, wgmma_commit)
TEGULA_ABSENT(void, wgmma_wait)
TEGULA_ABSENT(void, wgmma_collect)

#undef TEGULA_ABSENT
#undef TEGULA_ABSENT_WITH

// These take braces, or arguments of both kinds, which the pattern above cannot.
#define TEGULA_ABSENT __attribute__((device, error("AMD GPUs lack this instruction"))) void
TEGULA_ABSENT arrive_if(bool, ClusterAddress);
template <int Rank = 3>
TEGULA_ABSENT tma_prefetch(const EncodedTensorMap&, Origin<Rank>, CachePolicy);
template <int Rank = 3>
TEGULA_ABSENT tma_load(SharedAddress, const EncodedTensorMap&, Origin<Rank>, SharedAddress,
                       CachePolicy);
template <int Rank = 3>
TEGULA_ABSENT tma_multicast(SharedAddress, const EncodedTensorMap&, Origin<Rank>, SharedAddress,
                            uint16_t, CachePolicy);
template <int Rank = 3>
TEGULA_ABSENT tma_store(const EncodedTensorMap&, Origin<Rank>, SharedAddress, CachePolicy);
template <class T, auto..., class... Arguments>
TEGULA_ABSENT wgmma(Arguments&&...);
template <class T, auto..., class... Arguments>
TEGULA_ABSENT wgmmas(Arguments&&...);
template <class T = void, auto..., class... Arguments>
TEGULA_ABSENT wgmma_from_registers(Arguments&&...);
template <class T, auto..., class... Arguments>
TEGULA_ABSENT wgmmas_from_registers(Arguments&&...);
#undef TEGULA_ABSENT

}  // namespace tegula::arch
