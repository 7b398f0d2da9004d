// The words of CUDA C++ that a GPU compiler knows without a header. The emulator's compiler puts
// this before every source.
#pragma once

#include <tegula/device/arch/emulated/cuda_math.hpp>
#include <tegula/device/arch/emulated/machine.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// A host thread runs one cluster at a time. The compiler rewrites `extern __shared__` arrays as
// references to TEGULA_DYNAMIC_SHARED, whose statement expression only a function may hold.
#define __shared__ thread_local
#define TEGULA_DYNAMIC_SHARED(name) \
  *static_cast<decltype(&name)>(({ ::tegula::arch::emulated::machine->shared_pointer(); }))

#define threadIdx (::tegula::arch::emulated::machine->position().thread)
#define blockIdx (::tegula::arch::emulated::machine->position().block)
#define blockDim (::tegula::arch::emulated::machine->position().block_size)
#define gridDim (::tegula::arch::emulated::machine->position().grid_size)

using size_t = tegula::size_t;
using dim3 = tegula::Dim3;
using uint3 = tegula::Dim3;

inline constexpr int warpSize = tegula::arch::warp_size;

#define TEGULA_VECTOR_TYPES(name, T)                         \
  struct alignas(2 * sizeof(T)) name##2 {                    \
    T x, y;                                                  \
  };                                                         \
  struct alignas(4 * sizeof(T)) name##4 {                    \
    T x, y, z, w;                                            \
  };                                                         \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TEGULA_VECTOR_TYPES(float, float)
TEGULA_VECTOR_TYPES(int, int)
TEGULA_VECTOR_TYPES(uint, unsigned)
#undef TEGULA_VECTOR_TYPES

extern "C" int printf(const char* format, ...);

namespace tegula::arch::emulated {

// Another host thread's launch may use the same memory.
template <class T, class Change>
T atomically(T* address, Change change) {
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  for (T changed = change(old); !__atomic_compare_exchange(address, &old, &changed, true,
                                                           __ATOMIC_RELAXED, __ATOMIC_RELAXED);) {
    changed = change(old);
  }
  return old;
}

}  // namespace tegula::arch::emulated

#define TEGULA_ATOMIC(name, ...)                                            \
  template <class T>                                                        \
  T name(T* address, tegula::detail::remove_const<T> value) {               \
    return tegula::arch::emulated::atomically(                              \
        address, [&]([[maybe_unused]] T old) -> T { return __VA_ARGS__; }); \
  }
TEGULA_ATOMIC(atomicAdd, old + value)
TEGULA_ATOMIC(atomicSub, old - value)
TEGULA_ATOMIC(atomicExch, value)
TEGULA_ATOMIC(atomicMin, min(old, value))
TEGULA_ATOMIC(atomicMax, max(old, value))
TEGULA_ATOMIC(atomicAnd, old& value)
TEGULA_ATOMIC(atomicOr, old | value)
TEGULA_ATOMIC(atomicXor, old ^ value)
#undef TEGULA_ATOMIC

template <class T>
T atomicCAS(T* address, tegula::detail::remove_const<T> expected,
            tegula::detail::remove_const<T> value) {
  return tegula::arch::emulated::atomically(address,
                                            [&](T old) { return old == expected ? value : old; });
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline void __threadfence() {}

inline void __threadfence_block() {}

inline void __syncthreads() { tegula::arch::emulated::machine->sync_block(); }

inline void __syncwarp(tegula::uint64_t mask = tegula::arch::emulated::all_lanes) {
  tegula::arch::emulated::machine->sync_warp(mask);
}

inline unsigned __ballot_sync(tegula::uint64_t mask, int vote) {
  return static_cast<unsigned>(tegula::arch::emulated::machine->ballot(mask, vote != 0));
}

namespace tegula::arch::emulated {

template <class T>
T shuffle_from(tegula::uint64_t mask, T value, int source_lane) {
  static_assert(sizeof(T) <= sizeof(uint64_t), "A shuffle moves at most 8 bytes.");
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = machine->shuffle(mask, bits, source_lane);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

}  // namespace tegula::arch::emulated

// `width` cuts the warp into segments. A lane whose source is out of reach keeps its own value.

template <class T>
T __shfl_sync(tegula::uint64_t mask, T value, int source, int width = warpSize) {
  const int lane = tegula::arch::emulated::machine->position().lane;
  return tegula::arch::emulated::shuffle_from(mask, value,
                                              (lane & -width) | (source & (width - 1)));
}

template <class T>
T __shfl_up_sync(tegula::uint64_t mask, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = tegula::arch::emulated::machine->position().lane;
  const bool reaches = lane % width >= delta;
  return tegula::arch::emulated::shuffle_from(mask, value, reaches ? lane - delta : lane);
}

template <class T>
T __shfl_down_sync(tegula::uint64_t mask, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = tegula::arch::emulated::machine->position().lane;
  const bool reaches = delta < width - lane % width;
  return tegula::arch::emulated::shuffle_from(mask, value, reaches ? lane + delta : lane);
}

template <class T>
T __shfl_xor_sync(tegula::uint64_t mask, T value, int lane_bits, int width = warpSize) {
  const int lane = tegula::arch::emulated::machine->position().lane;
  const bool reaches = (lane ^ lane_bits) / width <= lane / width;
  return tegula::arch::emulated::shuffle_from(mask, value, reaches ? lane ^ lane_bits : lane);
}

#ifdef TEGULA_AMD
// HIP's names, which take no mask.
#define __shfl(...) __shfl_sync(~0UL, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(~0UL, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(~0UL, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(~0UL, __VA_ARGS__)

inline unsigned long long __ballot(int vote) {
  return tegula::arch::emulated::machine->ballot(~0UL, vote != 0);
}
#endif

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
