// Hints to the compiler, which change no result.
#pragma once

#include <tegula/device/core/traits.hpp>

// Follows a lambda's parameters. A call among wgmmas in flight would serialise them.
// TEGULA_KEPT_IN_BINARY marks a constant that the host reads, although no device code does.
#ifdef TEGULA_GPU_COMPILER
#define TEGULA_INLINE_LAMBDA __attribute__((always_inline))
#define TEGULA_KEPT_IN_BINARY __attribute__((device)) __attribute__((used))
#else
#define TEGULA_INLINE_LAMBDA
#define TEGULA_KEPT_IN_BINARY __attribute__((used))
#endif

namespace tegula::arch {

// Tells the compiler of a fact that it cannot see.
TEGULA_DEVICE void assume([[maybe_unused]] bool fact) {
#ifdef TEGULA_GPU_PASS
  __builtin_assume(fact);
#endif
}

// The same value, which must be in its register here: a load of it is waited for, and nothing that
// follows from it is moved out of a loop.
TEGULA_DEVICE uint32_t pinned(uint32_t value) {
#if defined(__HIP_DEVICE_COMPILE__)
  asm volatile("" : "+v"(value));
#elif defined(__CUDA_ARCH__)
  asm volatile("" : "+r"(value));
#endif
  return value;
}

// Brings the line at an address, which may be invalid, into the nearest cache.
TEGULA_DEVICE void prefetch_nearby([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
#endif
}

}  // namespace tegula::arch
