// The emulated twin of arch/sm80.hpp.
#pragma once

#include <tegula/device/arch/emulated/machine.hpp>

namespace tegula::arch {
namespace emulated {

template <class T>
struct MatrixInput;

#define TEGULA_MATRIX_INPUT(T, value)                 \
  template <>                                         \
  struct MatrixInput<T> {                             \
    static constexpr DataType type = DataType::value; \
  };
TEGULA_MATRIX_INPUT(half_t, f16)
TEGULA_MATRIX_INPUT(bfloat16_t, bf16)
TEGULA_MATRIX_INPUT(tf32, f32)
TEGULA_MATRIX_INPUT(double, f64)
TEGULA_MATRIX_INPUT(float8_e4m3_t, e4m3)
TEGULA_MATRIX_INPUT(float8_e5m2_t, e5m2)
TEGULA_MATRIX_INPUT(int8_t, i8)
TEGULA_MATRIX_INPUT(uint8_t, i8)
#undef TEGULA_MATRIX_INPUT

}  // namespace emulated

inline int thread_index() { return static_cast<int>(emulated::machine->position().thread.x); }

inline int block_index() { return static_cast<int>(emulated::machine->position().block.x); }

inline int block_count() { return static_cast<int>(emulated::machine->position().grid_size.x); }

inline int lane_index() { return thread_index() % warp_size; }

inline int lane_in_warp() { return emulated::machine->position().lane; }

inline uint32_t shuffle(uint32_t value, int source_lane) {
  return static_cast<uint32_t>(emulated::machine->shuffle(emulated::all_lanes, value, source_lane));
}

inline int warp_index() { return static_cast<int>(shuffle(thread_index() / warp_size, 0)); }

inline void sync_warp() { emulated::machine->sync_warp(emulated::all_lanes); }

inline void keep_order() {}

inline void sync_block() { emulated::machine->sync_block(); }

inline void sync_named(int id, int threads) { emulated::machine->sync_named(id, threads); }

inline void arrive_named(int id, int threads) { emulated::machine->arrive_named(id, threads); }

inline void wait_for_prior_kernel() { emulated::machine->wait_for_prior_kernel(); }

inline void allow_next_kernel() {}

inline SharedAddress shared_memory() { return emulated::machine->position().shared_memory; }

inline bool is_shared(const void* pointer) { return emulated::machine->is_shared(pointer); }

inline uint32_t low_bits(const void* pointer) { return reinterpret_cast<size_t>(pointer); }

template <class T>
T load_shared(SharedAddress address) {
  T value;
  emulated::machine->load_shared(address, &value, sizeof(T));
  return value;
}

template <class T>
void store_shared(SharedAddress address, const T& value) {
  emulated::machine->store_shared(address, &value, sizeof(T));
}

// The kernel itself touches global memory, so that a sanitizer sees the access.

template <class T>
T load_global(const T* address) {
  emulated::machine->check_global(address, sizeof(T));
  return *address;
}

template <class T>
#ifdef TEGULA_WATCHES_STORES
__attribute__((no_sanitize("kernel-address"), noinline))
#endif
void store_global(T* address, const T& value) {
  emulated::machine->check_global(address, sizeof(T));
  *address = value;
}

inline void copy_async(SharedAddress destination, const void* source, int source_bytes) {
  emulated::machine->copy_async(destination, source, source_bytes, 16);
}

template <int Bytes>
void copy_async(SharedAddress destination, const void* source, bool reads) {
  emulated::machine->copy_async(destination, source, reads ? Bytes : 0, Bytes);
}

inline void commit_copies() { emulated::machine->commit_copies(); }

template <int Pending>
void wait_for_copies() {
  emulated::machine->wait_for_copies(Pending);
}

template <bool Transposed>
Vector<uint32_t, 4> load_matrices(SharedAddress row) {
  Vector<uint32_t, 4> x;
  emulated::machine->load_matrices(row, x.values, 4, Transposed);
  return x;
}

template <bool Transposed>
Vector<uint32_t, 4> load_matrices(const void* row) {
  Vector<uint32_t, 4> x;
  emulated::machine->load_matrices_at(row, x.values, 4, Transposed);
  return x;
}

}  // namespace tegula::arch
