// The few words that differ between a GPU compiler and the host compiler.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#define TEGULA_GPU_COMPILER 1
#define TEGULA_DEVICE __attribute__((device)) inline __attribute__((always_inline))
#define TEGULA_HOST_DEVICE __attribute__((host)) TEGULA_DEVICE
#define TEGULA_NOT_INLINED __attribute__((device)) __attribute__((noinline))
#ifdef __HIP__
// Shared memory, and not registers, limits how many of the library's blocks fit on an AMD GPU.
#define TEGULA_KERNEL(threads, blocks_per_sm) \
  __attribute__((global)) void __attribute__((amdgpu_flat_work_group_size(1, threads)))
#else
#define TEGULA_KERNEL(threads, blocks_per_sm) \
  __attribute__((global)) void __attribute__((launch_bounds(threads, blocks_per_sm)))
#endif
#define TEGULA_UNROLL _Pragma("unroll")
#define TEGULA_UNROLL_4 _Pragma("unroll 4")
#define TEGULA_NO_UNROLL _Pragma("unroll 1")
#else
#define TEGULA_DEVICE inline
#define TEGULA_HOST_DEVICE inline
#define TEGULA_NOT_INLINED __attribute__((noinline))
#define TEGULA_KERNEL(threads, blocks_per_sm) void
#define TEGULA_UNROLL
#define TEGULA_UNROLL_4
#define TEGULA_NO_UNROLL
#endif

// Marks a kernel parameter whose address is taken, as a tensor map's is.
#if defined(__CUDACC__)
#define TEGULA_GRID_CONSTANT __grid_constant__
#else
#define TEGULA_GRID_CONSTANT
#endif

// Defined while a GPU compiler makes device code, and not in its host pass.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define TEGULA_GPU_PASS 1
#endif

// Defined where there is no standard library: in a kernel that is compiled at run time.
#if defined(__CUDACC_RTC__) || defined(__HIPCC_RTC__) || defined(TEGULA_EMULATED)
#define TEGULA_FREESTANDING 1
#endif
