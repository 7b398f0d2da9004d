// What arch/sm80.hpp and arch/cache_hints.hpp offer, on every AMD GPU. The comments are there.
// A warp is a wave, and shared memory is the LDS. No HIP header is needed.
#pragma once

#include <tegula/device/arch/amd/target.hpp>
#include <tegula/device/arch/types.hpp>
#include <tegula/device/core/access_property.hpp>

#define TEGULA_SM 0

namespace tegula::arch {
namespace amd {

// The built-in type that moves as T does. Only such types can be read from another address space.
template <int Bytes>
struct Raw {
  using type = uint32_t __attribute__((ext_vector_type(Bytes / 4), may_alias));
};

template <>
struct Raw<2> {
  using type = uint16_t __attribute__((may_alias));
};

template <>
struct Raw<1> {
  using type = uint8_t;
};

template <class T>
using RawOf = typename Raw<sizeof(T)>::type;

#define TEGULA_IN_GLOBAL(T, address) ((__attribute__((address_space(1))) amd::RawOf<T>*)(address))
#define TEGULA_IN_SHARED(T, address) ((__attribute__((address_space(3))) amd::RawOf<T>*)(address))

// The nearest thing to a policy is the nontemporal modifier.
TEGULA_DEVICE bool is_streaming(CachePolicy policy) {
  return detail::bit_cast<access_property>(policy).streams();
}

}  // namespace amd

TEGULA_DEVICE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }

TEGULA_DEVICE int block_index() { return __builtin_amdgcn_workgroup_id_x(); }

TEGULA_DEVICE int block_count() {
  return __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x();
}

TEGULA_DEVICE int lane_index() { return __builtin_amdgcn_workitem_id_x() % warp_size; }

TEGULA_DEVICE int lane_in_warp() {
  const uint32_t below = __builtin_amdgcn_mbcnt_lo(~0U, 0);
  return (warp_size == 64 ? __builtin_amdgcn_mbcnt_hi(~0U, below) : below) % warp_size;
}

TEGULA_DEVICE uint32_t shuffle(uint32_t value, int source_lane) {
  return __builtin_amdgcn_ds_bpermute(source_lane * 4, value);
}

TEGULA_DEVICE int warp_index() {
  return __builtin_amdgcn_readfirstlane(__builtin_amdgcn_workitem_id_x() / warp_size);
}

TEGULA_DEVICE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

TEGULA_DEVICE void sync_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// There is one barrier, so `threads` must be all of the block's.
TEGULA_DEVICE void sync_named(int /*id*/, int /*threads*/) { sync_block(); }

TEGULA_DEVICE int rank_in_cluster() { return 0; }

TEGULA_DEVICE void wait_for_prior_kernel() {}

TEGULA_DEVICE void allow_next_kernel() {}

TEGULA_DEVICE SharedAddress shared_memory() {
  extern __attribute__((shared, aligned(1024))) char tegula_shared_memory[];
  return static_cast<SharedAddress>(
      reinterpret_cast<size_t>(TEGULA_IN_SHARED(char, tegula_shared_memory)));
}

TEGULA_DEVICE uint32_t low_bits(const void* pointer) { return reinterpret_cast<size_t>(pointer); }

template <class T>
TEGULA_DEVICE T load_shared(SharedAddress address) {
  const amd::RawOf<T> bits = *TEGULA_IN_SHARED(T, size_t{address});
  return __builtin_bit_cast(T, bits);
}

template <class T>
TEGULA_DEVICE void store_shared(SharedAddress address, const T& value) {
  *TEGULA_IN_SHARED(T, size_t{address}) = __builtin_bit_cast(amd::RawOf<T>, value);
}

template <class T>
TEGULA_DEVICE T load_global(const T* address) {
  const amd::RawOf<T> bits = *TEGULA_IN_GLOBAL(T, address);
  return __builtin_bit_cast(T, bits);
}

template <class T>
TEGULA_DEVICE void store_global(T* address, const T& value) {
  *TEGULA_IN_GLOBAL(T, address) = __builtin_bit_cast(amd::RawOf<T>, value);
}

template <class T>
TEGULA_DEVICE T load_global(const T* address, CachePolicy policy) {
  if (!amd::is_streaming(policy)) return load_global(address);
  const amd::RawOf<T> bits = __builtin_nontemporal_load(TEGULA_IN_GLOBAL(T, address));
  return __builtin_bit_cast(T, bits);
}

template <class T>
TEGULA_DEVICE void store_global(T* address, const T& value, CachePolicy policy) {
  if (!amd::is_streaming(policy)) return store_global(address, value);
  __builtin_nontemporal_store(__builtin_bit_cast(amd::RawOf<T>, value),
                              TEGULA_IN_GLOBAL(T, address));
}

#undef TEGULA_IN_SHARED
#undef TEGULA_IN_GLOBAL

TEGULA_DEVICE void prefetch_global(const void* /*address*/, bool /*persisting*/) {}

// No copy is asynchronous, so there is nothing to wait for.

TEGULA_DEVICE void commit_copies() {}

template <int Pending>
TEGULA_DEVICE void wait_for_copies() {}

}  // namespace tegula::arch
