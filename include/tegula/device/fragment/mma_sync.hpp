// One warp's matrix instruction on sm_80 and later, and where its elements live.
#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::fragment {

// The accumulator map that all of NVIDIA's instructions share: 16 rows a warp, and in every 8
// columns two neighbours in each of two rows for a lane.
TEGULA_HOST_DEVICE constexpr Coordinate accumulator_coordinate(int lane, int index) {
  return {(lane >> 2) + (index & 2) * 4, (index >> 2) * 8 + (lane & 3) * 2 + (index & 1)};
}

// D (16 x 8) += A (16 x 16) * B (16 x 8), for half_t or bfloat16_t, two to a register.
template <class T>
struct Mma16x8x16 {
  static constexpr int m = 16;
  static constexpr int n = 8;
  static constexpr int k = 16;

  using A = Vector<uint32_t, 4>;
  using B = Vector<uint32_t, 2>;
  using D = Vector<float, 4>;

  // (lane, index of an element) -> (row, column)
  TEGULA_HOST_DEVICE static constexpr Coordinate a_coordinate(int lane, int index) {
    return accumulator_coordinate(lane, index);
  }

  TEGULA_HOST_DEVICE static constexpr Coordinate b_coordinate(int lane, int index) {
    return {(index & 2) * 4 + (lane & 3) * 2 + (index & 1), lane >> 2};
  }

  TEGULA_HOST_DEVICE static constexpr Coordinate d_coordinate(int lane, int index) {
    return accumulator_coordinate(lane, index);
  }

  TEGULA_DEVICE static void multiply(D& d, const A& a, const B& b) { arch::mma_sync<T>(d, a, b); }
};

}  // namespace tegula::fragment
