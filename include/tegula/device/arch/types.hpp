// The vocabulary that every architecture shares, the emulated ones too.
#pragma once

#include <tegula/device/core/numbers.hpp>
#include <tegula/device/core/tensor_map.hpp>

namespace tegula::arch {

// A byte address in this block's shared memory.
using SharedAddress = uint32_t;

// A byte address in the shared memory of any block of the cluster; see in_block().
struct ClusterAddress {
  uint32_t value;
};

// An L2 eviction policy, as the word that access_property makes.
using CachePolicy = uint64_t;

// How many 32-bit words a kernel can keep: see kept.hpp.
inline constexpr int kept_words = 24;

// The first element of a TMA box, innermost coordinate first.
template <int Rank>
struct Origin {
  static_assert(Rank >= 1 && Rank <= 5, "A tensor map has a rank of 1 to 5.");
  int coordinates[Rank];
};

// The values are those of a matrix descriptor's swizzle field.
enum class Swizzle { none = 0, bytes128 = 1, bytes64 = 2, bytes32 = 3 };

// Tells wgmma where an operand lies in shared memory.
struct MatrixDescriptor {
  uint64_t bits;

  TEGULA_DEVICE static MatrixDescriptor make(SharedAddress start, uint32_t leading_bytes,
                                             uint32_t stride_bytes, Swizzle swizzle) {
    const uint32_t low = (start & 0x3ffff) >> 4 | (leading_bytes >> 4) << 16;
    const uint32_t high = stride_bytes >> 4 | static_cast<uint32_t>(swizzle) << 30;
    return {static_cast<uint64_t>(high) << 32 | low};
  }

  // Only the low word changes, which spares the main loop a 64-bit addition.
  TEGULA_DEVICE MatrixDescriptor operator+(uint32_t bytes) const {
    return {(bits & 0xffffffff00000000) | (static_cast<uint32_t>(bits) + (bytes >> 4))};
  }
};

}  // namespace tegula::arch
