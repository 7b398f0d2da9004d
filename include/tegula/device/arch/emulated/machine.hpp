// The interface between an emulated kernel and the library. The library models the instructions, so
// that a kernel compiles quickly.
#pragma once

#include <tegula/device/arch/amd/target.hpp>
#include <tegula/device/arch/tcgen05_types.hpp>
#include <tegula/device/arch/types.hpp>
#include <tegula/device/core/data_type.hpp>

namespace tegula::arch::emulated {

// One bit for each lane of a warp.
using LaneMask = uint64_t;
inline constexpr LaneMask all_lanes = ~LaneMask{0};

struct Position {
  Dim3 thread;
  Dim3 block;
  Dim3 block_size;
  Dim3 grid_size;
  int lane;
  int rank;
  SharedAddress shared_memory;
};

// The first element of a TMA box, in a tensor of any rank.
struct Box {
  static constexpr int max_rank = 5;

  template <int Rank>
  Box(Origin<Rank> at) : rank(Rank) {
    __builtin_memcpy(coordinates, at.coordinates, sizeof(at));
  }

  int rank;
  int coordinates[max_rank] = {};
};

struct MmaOperand {
  DataType type;  // f32 stands for tf32
  bool is_unsigned;
  const void* registers;
};

struct MmaSync {
  int m;
  void* d;
  MmaOperand a;
  MmaOperand b;
};

// AMD's MFMA or WMMA.
struct WaveMma {
  int side;
  bool is_tf32;     // without it, an operand of f32 is float
  int input_bytes;  // of A or B in one lane
  int sum_bytes;
  void* d;
  MmaOperand a;
  MmaOperand b;
};

struct Wgmma {
  DataType type;
  DataType b_type;
  int n;
  bool transpose_a;
  bool transpose_b;
  MatrixDescriptor a;
  MatrixDescriptor b;
  bool accumulate;
  float* d;                           // for i8, the bits of integers
  const void* a_registers = nullptr;  // four, in place of `a`
};

// The address and the descriptors are plain bits, which the library decodes for itself.
struct Tcgen05Mma {
  MmaKind kind;
  int blocks;
  uint32_t d;
  uint64_t a;
  uint64_t b;
  uint32_t instruction;
  bool accumulate;
};

// Each entry acts for the calling thread, and may let other threads run before it returns.
struct Machine {
  const Position& (*position)();
  uint32_t (*kept_word)(int number);
  void (*keep_word)(int number, uint32_t value);
  uint64_t (*shuffle)(LaneMask lanes, uint64_t value, int source_lane);
  LaneMask (*ballot)(LaneMask lanes, bool vote);
  void (*sync_warp)(LaneMask lanes);
  void (*sync_block)();
  void (*sync_named)(int id, int threads);
  void (*arrive_named)(int id, int threads);
  void (*arrive_cluster)();
  void (*wait_cluster)();
  void (*set_registers)(int registers);

  void (*report)(const char* text);
  void (*check_scalar_store)(const void* address);

  void (*wait_for_prior_kernel)();
  void (*check_global)(const void* address, int bytes);
  void* (*shared_pointer)();
  bool (*is_shared)(const void* pointer);
  void (*load_shared)(SharedAddress address, void* value, int bytes);
  void (*store_shared)(SharedAddress address, const void* value, int bytes);
  ClusterAddress (*in_block)(SharedAddress address, int rank);
  void (*load_cluster)(ClusterAddress address, void* value, int bytes);
  void (*copy_async)(SharedAddress destination, const void* source, int source_bytes,
                     uint32_t size);
  void (*commit_copies)();
  void (*wait_for_copies)(int pending);
  void (*fence_async_proxy)();

  void (*init_barrier)(SharedAddress barrier, int arrivals);
  void (*arrive)(SharedAddress barrier, int expected_bytes);
  void (*arrive_in_cluster)(ClusterAddress barrier);
  void (*hold_barrier_for_copies)(SharedAddress barrier);
  void (*wait_barrier)(SharedAddress barrier, int parity);

  void (*check_tensor_map)(const EncodedTensorMap& map);
  void (*tma_prefetch)(const EncodedTensorMap& map, Box at);
  void (*tma_load)(SharedAddress destination, const EncodedTensorMap& map, Box at,
                   SharedAddress barrier, uint32_t ranks);
  void (*tma_load_in_pair)(SharedAddress destination, const EncodedTensorMap& map, Box at,
                           ClusterAddress barrier);
  void (*tma_store)(const EncodedTensorMap& map, Box at, SharedAddress source);
  void (*commit_tma_stores)();
  void (*wait_for_tma_stores)(int pending);

  void (*load_matrices)(SharedAddress row, uint32_t* registers, int count, bool transposed);
  void (*load_matrices_at)(const void* row, uint32_t* registers, int count, bool transposed);
  void (*store_matrices)(SharedAddress row, const uint32_t* registers, int count, bool transposed);
  void (*mma_sync)(const MmaSync& operands);
  void (*wave_mma)(const WaveMma& operands);

  void (*wgmma_fence)();
  void (*wgmma)(const Wgmma& operands);
  void (*wgmma_commit)();
  void (*wgmma_wait)(int pending);
  void (*wgmma_collect)(float* d, int count);

  void (*allocate_tensor_memory)(int blocks, SharedAddress result, int columns);
  void (*finish_allocating)(int blocks);
  void (*free_tensor_memory)(int blocks, uint32_t start, int columns);
  void (*load_tensor_memory)(uint32_t first, uint32_t* registers, int columns);
  void (*tcgen05_fence_before_sync)();
  void (*tcgen05_fence_after_sync)();
  void (*tcgen05_mma)(const Tcgen05Mma& operands);
  void (*tcgen05_commit)(int blocks, SharedAddress barrier);
};

// All that a compiled kernel exports.
struct Exports {
  const char* name;
  const Machine** machine;  // for the library to set
  void (*run_thread)(void** arguments);
  const int* parameter_sizes;
  int parameter_count;
};

#ifdef TEGULA_EMULATED
inline const Machine* machine = nullptr;
#endif

}  // namespace tegula::arch::emulated

#if defined(TEGULA_EMULATED) && !defined(TEGULA_AMD)
namespace tegula::arch {
inline constexpr int warp_size = 32;
}
#endif
