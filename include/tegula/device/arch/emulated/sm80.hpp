// The emulated twin of arch/sm80.hpp.
#pragma once

#include <tegula/device/arch/emulated/machine.hpp>

namespace tegula::arch {
namespace emulated {

template <class T>
struct MatrixInput;

template <>
struct MatrixInput<half_t> {
  static constexpr DataType type = DataType::f16;
};

template <>
struct MatrixInput<bfloat16_t> {
  static constexpr DataType type = DataType::bf16;
};

}  // namespace emulated

inline constexpr int warp_size = 32;

inline int thread_index() { return static_cast<int>(emulated::machine->position().thread.x); }

inline int block_index() { return static_cast<int>(emulated::machine->position().block.x); }

inline int block_count() { return static_cast<int>(emulated::machine->position().grid_size.x); }

inline int lane_index() { return thread_index() % warp_size; }

inline uint32_t shuffle(uint32_t value, int source_lane) {
  return static_cast<uint32_t>(emulated::machine->shuffle(emulated::all_lanes, value, source_lane));
}

inline int warp_index() { return static_cast<int>(shuffle(thread_index() / warp_size, 0)); }

inline void sync_warp() { emulated::machine->sync_warp(emulated::all_lanes); }

inline void sync_block() { emulated::machine->sync_block(); }

inline void sync_named(int id, int threads) { emulated::machine->sync_named(id, threads); }

inline void arrive_named(int id, int threads) { emulated::machine->arrive_named(id, threads); }

inline void wait_for_prior_kernel() { emulated::machine->wait_for_prior_kernel(); }

inline void allow_next_kernel() {}

inline SharedAddress shared_memory() { return emulated::machine->position().shared_memory; }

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
void store_global(T* address, const T& value) {
  emulated::machine->check_global(address, sizeof(T));
  *address = value;
}

inline void copy_async(SharedAddress destination, const void* source, int source_bytes) {
  emulated::machine->copy_async(destination, source, source_bytes);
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

template <class T>
void mma_sync(Vector<float, 4>& d, const Vector<uint32_t, 4>& a, const Vector<uint32_t, 2>& b) {
  emulated::machine->mma_sync({emulated::MatrixInput<T>::type, d.values, a.values, b.values});
}

}  // namespace tegula::arch
