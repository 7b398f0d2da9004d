// An operand that wgmma or tcgen05.mma reads from shared memory. Their descriptors differ, but both
// describe the canonical layouts of the PTX manual's "Shared Memory Matrix Layout".
#pragma once

#include <vector>

#include <tegula/device/core/data_type.hpp>

#include "backends/emulator/shared_memory.hpp"

namespace tegula::backends::emulator {

// How much of K one instruction takes.
inline constexpr int k_bytes = 32;

struct SharedMatrix {
  DataType type;
  int extent;       // along M or N
  bool transposed;  // M or N runs along the rows, and not K
  SharedAddress start;
  uint32_t leading_bytes;
  uint32_t stride_bytes;
  uint32_t row_bytes;  // which name its swizzle
};

// Returns the values, with one row for each K. Adds the chunks to `chunks`, which count as being
// read until the caller ends that.
std::vector<float> begin_reading(const SharedMatrix& matrix, SharedMemory& shared,
                                 AsyncReader reader, int thread,
                                 std::vector<SharedAddress>& chunks);

}  // namespace tegula::backends::emulator
