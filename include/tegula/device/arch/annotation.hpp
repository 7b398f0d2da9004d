// Cache hints on plain pointers. Host code may include this; there, and on the emulator, the hints
// do nothing.
#pragma once

#include <tegula/device/arch/types.hpp>

#ifdef __CUDA_ARCH__
#include <tegula/device/arch/cache_hints.hpp>
#endif

namespace tegula::arch {

// The same address of global memory. The compiler gives the policy to every access derived from it.
TEGULA_HOST_DEVICE void* with_policy(const volatile void* pointer,
                                     [[maybe_unused]] CachePolicy policy) {
#ifdef __CUDA_ARCH__
  return __nv_associate_access_property(const_cast<void*>(pointer), policy);
#else
  return const_cast<void*>(pointer);
#endif
}

TEGULA_HOST_DEVICE void prefetch_bytes([[maybe_unused]] const void* start,
                                       [[maybe_unused]] size_t bytes,
                                       [[maybe_unused]] bool persisting) {
#ifdef __CUDA_ARCH__
  constexpr size_t line_bytes = 128;
  const auto first = reinterpret_cast<size_t>(start);
  for (size_t at = first; at < first + bytes; at = (at | (line_bytes - 1)) + 1) {
    prefetch_global(reinterpret_cast<const void*>(at), persisting);
  }
#endif
}

}  // namespace tegula::arch
