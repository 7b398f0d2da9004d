// The grid in three dimensions, and the shared memory that its blocks can have.
#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::arch {

#ifdef TEGULA_EMULATED
inline Dim3 block_position() { return emulated::machine->position().block; }

inline Dim3 grid_size() { return emulated::machine->position().grid_size; }

inline int block_threads() { return static_cast<int>(emulated::machine->position().block_size.x); }
#elif defined(TEGULA_AMD)
TEGULA_DEVICE Dim3 block_position() {
  return {__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(),
          __builtin_amdgcn_workgroup_id_z()};
}

TEGULA_DEVICE Dim3 grid_size() {
  return {__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x(),
          __builtin_amdgcn_grid_size_y() / __builtin_amdgcn_workgroup_size_y(),
          __builtin_amdgcn_grid_size_z() / __builtin_amdgcn_workgroup_size_z()};
}

TEGULA_DEVICE int block_threads() { return __builtin_amdgcn_workgroup_size_x(); }
#else
TEGULA_DEVICE Dim3 block_position() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }

TEGULA_DEVICE Dim3 grid_size() { return {gridDim.x, gridDim.y, gridDim.z}; }

TEGULA_DEVICE int block_threads() { return blockDim.x; }
#endif

// The emulator stops with this report unless the condition holds. A GPU does not check it.
TEGULA_DEVICE void require([[maybe_unused]] bool holds, [[maybe_unused]] const char* report) {
#ifdef TEGULA_EMULATED
  if (!holds) emulated::machine->report(report);
#endif
}

// The most that each of `blocks` blocks on one SM can have. The driver keeps 1 KiB for each.
TEGULA_HOST_DEVICE constexpr int shared_bytes_per_block(int blocks) {
  if (is_amd) return 64 * 1024 / blocks;
    // A binary for sm_80 also runs on sm_86 and sm_89, but run-time compilation never sends it
    // there.
#if defined(__CUDACC_RTC__) || defined(TEGULA_EMULATED)
  constexpr bool is_a100 = TEGULA_SM == 80;
#else
  constexpr bool is_a100 = false;
#endif
  constexpr int kib_per_sm = TEGULA_SM >= 90 && TEGULA_SM < 120 ? 228 : is_a100 ? 164 : 100;
  return (kib_per_sm / blocks - 1) * 1024;
}

}  // namespace tegula::arch
