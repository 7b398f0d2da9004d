// What every NVIDIA GPU from sm_80 on can do.
#pragma once

#include <tegula/device/arch/types.hpp>

#ifdef __CUDA_ARCH__
#define TEGULA_SM (__CUDA_ARCH__ / 10)
#else
#define TEGULA_SM 0
#endif

namespace tegula::arch {

inline constexpr int warp_size = 32;

// Threads and blocks, along x.

TEGULA_DEVICE int thread_index() { return threadIdx.x; }

TEGULA_DEVICE int block_index() { return blockIdx.x; }

TEGULA_DEVICE int block_count() { return gridDim.x; }

TEGULA_DEVICE int lane_index() { return threadIdx.x % warp_size; }

// The same in a block of any shape.
TEGULA_DEVICE int lane_in_warp() {
  uint32_t lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane % warp_size;
}

TEGULA_DEVICE uint32_t shuffle(uint32_t value, int source_lane) {
  return __shfl_sync(~0U, value, source_lane);
}

// The shuffle tells the compiler that the whole warp has one value, which frees registers.
TEGULA_DEVICE int warp_index() { return shuffle(threadIdx.x / warp_size, 0); }

TEGULA_DEVICE void sync_warp() { __syncwarp(); }

// A hint: ptxas moves little across this event, which only a profiler sees. It then gives a long
// run of multiply-adds registers from the right banks.
TEGULA_DEVICE void keep_order() { asm volatile("pmevent 0;" ::: "memory"); }

TEGULA_DEVICE void sync_block() { __syncthreads(); }

// Waits at the named barrier `id` (1 to 15) until `threads` threads have synced or arrived.
TEGULA_DEVICE void sync_named(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

TEGULA_DEVICE void arrive_named(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// Dependent launch. A kernel may start before the one ahead of it in the stream has ended, so each
// thread waits before it touches global memory. Before sm_90 both calls do nothing.

TEGULA_DEVICE void wait_for_prior_kernel() {
#if TEGULA_SM >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

TEGULA_DEVICE void allow_next_kernel() {
#if TEGULA_SM >= 90
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Memory. T has 1, 2, 4, 8 or 16 bytes, and its address is a multiple of its size.

// The start of the block's dynamic shared memory, a multiple of 1024.
TEGULA_DEVICE SharedAddress shared_memory() {
  extern __shared__ __align__(1024) char tegula_shared_memory[];
  return static_cast<SharedAddress>(__cvta_generic_to_shared(tegula_shared_memory));
}

// The compiler usually knows, and then this costs nothing.
TEGULA_DEVICE bool is_shared(const void* pointer) { return __isShared(pointer) != 0; }

// For tests of alignment. Only in this form does the compiler know a shared array's.
TEGULA_DEVICE uint32_t low_bits(const void* pointer) {
  return is_shared(pointer) ? __cvta_generic_to_shared(pointer) : reinterpret_cast<size_t>(pointer);
}

template <class T>
TEGULA_DEVICE T load_shared(SharedAddress address) {
  return *static_cast<const T*>(__cvta_shared_to_generic(address));
}

template <class T>
TEGULA_DEVICE void store_shared(SharedAddress address, const T& value) {
  *static_cast<T*>(__cvta_shared_to_generic(address)) = value;
}

template <class T>
TEGULA_DEVICE T load_global(const T* address) {
  __builtin_assume(__isGlobal(address));
  return *address;
}

template <class T>
TEGULA_DEVICE void store_global(T* address, const T& value) {
  __builtin_assume(__isGlobal(address));
  *address = value;
}

// cp.async: fills 16 bytes with the first `source_bytes` of `source`, then zeros.
TEGULA_DEVICE void copy_async(SharedAddress destination, const void* source, int source_bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(destination),
               "l"(source), "r"(source_bytes)
               : "memory");
}

// The same for 4, 8 or 16 bytes, which are zeros unless it `reads`. It takes fewer instructions.
template <int Bytes>
TEGULA_DEVICE void copy_async(SharedAddress destination, const void* source, bool reads) {
#define TEGULA_COPY(CACHE)                                                             \
  asm volatile("{ .reg .pred ignore; setp.eq.u32 ignore, %2, 0; cp.async" CACHE        \
               ".shared.global.L2::128B [%0], [%1], %3, ignore; }" ::"r"(destination), \
               "l"(source), "r"(uint32_t{reads}), "n"(Bytes)                           \
               : "memory")
  // Only whole vectors can bypass L1.
  if constexpr (Bytes == 16) {
    TEGULA_COPY(".cg");
  } else {
    TEGULA_COPY(".ca");
  }
#undef TEGULA_COPY
}

TEGULA_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `Pending` of this thread's committed groups are unfinished.
template <int Pending>
TEGULA_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Tensor cores.

template <class T>
struct PtxType;

#define TEGULA_PTX_TYPE(T, text)         \
  template <>                            \
  struct PtxType<T> {                    \
    static constexpr char name[] = text; \
  };
TEGULA_PTX_TYPE(half_t, "f16")
TEGULA_PTX_TYPE(bfloat16_t, "bf16")
TEGULA_PTX_TYPE(tf32, "tf32")
TEGULA_PTX_TYPE(float8_e4m3_t, "e4m3")
TEGULA_PTX_TYPE(float8_e5m2_t, "e5m2")
TEGULA_PTX_TYPE(int8_t, "s8")
TEGULA_PTX_TYPE(uint8_t, "u8")
#undef TEGULA_PTX_TYPE

template <bool Transposed>
struct PtxTranspose {
  static constexpr char name[] = "";
};

template <>
struct PtxTranspose<true> {
  static constexpr char name[] = ".trans";
};

// ldmatrix: four 8x8 matrices of 16-bit elements. Lane 8i + r gives the address of matrix i's row
// r.
template <bool Transposed>
TEGULA_DEVICE Vector<uint32_t, 4> load_matrices(SharedAddress row) {
  Vector<uint32_t, 4> x;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4%5.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(row), "C"(PtxTranspose<Transposed>::name)
               : "memory");
  return x;
}

template <bool Transposed>
TEGULA_DEVICE Vector<uint32_t, 4> load_matrices(const void* row) {
  return load_matrices<Transposed>(static_cast<SharedAddress>(__cvta_generic_to_shared(row)));
}

}  // namespace tegula::arch
