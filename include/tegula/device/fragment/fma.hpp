// Atoms of plain multiply-adds, for float, which no tensor core takes whole. Each sum takes its
// products in the order of K, with one rounding each.
#pragma once

#include <tegula/device/fragment/mma_sync.hpp>

namespace tegula::fragment {

// D (16 x 8) += A (16 x K) * B (K x 8), for float or double. A lane holds the two rows of A and the
// two columns of B that its sums need, each in the order of K. So lanes exchange nothing, and an
// element of A is in four lanes and one of B in eight.
template <class T, int K = 1>
struct Fma {
  static constexpr int m = 16;
  static constexpr int n = 8;
  static constexpr int k = K;

  using A = Vector<T, 2 * K>;
  using B = Vector<T, 2 * K>;
  using D = Vector<T, 4>;

  TEGULA_HOST_DEVICE static constexpr Coordinate a_coordinate(int lane, int index) {
    return {d_coordinate(lane, index / K * 2).row, index % K};
  }

  TEGULA_HOST_DEVICE static constexpr Coordinate b_coordinate(int lane, int index) {
    return {index % K, d_coordinate(lane, index / K).column};
  }

  TEGULA_HOST_DEVICE static constexpr Coordinate d_coordinate(int lane, int index) {
    return accumulator_coordinate(lane, index);
  }

  TEGULA_DEVICE static void multiply(D& d, const A& a, const B& b) {
    TEGULA_UNROLL
    for (int along = 0; along < K; ++along) {
      TEGULA_UNROLL
      for (int i = 0; i < 4; ++i)
        d[i] = arch::fma(a[i / 2 * K + along], b[i % 2 * K + along], d[i]);
    }
  }
};

// D (M x 8) += A (M x 4) * B (4 x 8) for float, with every element in one lane only. That takes
// fewer registers than Fma, and shuffles in return.
template <int M = 16>
struct ShuffledFma : MmaSyncMaps<tf32, M, 4> {
  using Maps = MmaSyncMaps<tf32, M, 4>;

  TEGULA_DEVICE static void multiply(typename Maps::D& d, const typename Maps::A& a,
                                     const typename Maps::B& b) {
    const int lane = arch::lane_in_warp();
    TEGULA_UNROLL
    for (int along = 0; along < Maps::k; ++along) {
      const auto from_line = [&](uint32_t own, int line) {
        return detail::bit_cast<float>(arch::shuffle(own, line * Maps::k + along));
      };
      const Coordinate at = Maps::d_coordinate(lane, 0);
      const float left = from_line(b[0], at.column);
      const float right = from_line(b[0], at.column + 1);
      TEGULA_UNROLL
      for (int i = 0; i < M / 8; ++i) {
        const float factor = from_line(a[i], at.row);
        d[2 * i] = arch::fma(factor, left, d[2 * i]);
        d[2 * i + 1] = arch::fma(factor, right, d[2 * i + 1]);
      }
    }
  }
};

}  // namespace tegula::fragment
