// One warp's matrix instruction on sm_80 and later, and where its elements live.
//
// This is an atom. Every atom has the extents m, n and k; a lane's part of each matrix, A, B and D;
// a map from (lane, index of an element) to (row, column) for each; and multiply(d, a, b).
#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::fragment {

// How an input is stored, and what its products are summed in.
template <class T>
using Stored = detail::conditional<detail::is_same<T, tf32>, float, T>;

template <class T>
using SumOf = detail::conditional<
    detail::is_same<T, double>, double,
    detail::conditional<detail::is_same<T, int8_t> || detail::is_same<T, uint8_t>, int32_t, float>>;

// The accumulator map that all of NVIDIA's instructions share: 16 rows a warp, and in every 8
// columns two neighbours in each of two rows for a lane.
TEGULA_HOST_DEVICE constexpr Coordinate accumulator_coordinate(int lane, int index) {
  return {(lane >> 2) + (index & 2) * 4, (index >> 2) * 8 + (lane & 3) * 2 + (index & 1)};
}

// The elements in one register of an operand. They are neighbours along K, the first lowest.
template <class T>
inline constexpr int per_register = sizeof(SumOf<T>) / sizeof(Stored<T>);

// The maps of an M x 8 x K instruction. A and B are cut into blocks of 8 lines by 4 registers, and
// a lane holds one register of each block.
template <class T, int M, int K>
struct MmaSyncMaps {
  static constexpr int m = M;
  static constexpr int n = 8;
  static constexpr int k = K;
  static constexpr int block_k = 4 * per_register<T>;
  static_assert((M == 8 || M == 16) && (K == block_k || K == 2 * block_k));

  using Register = detail::conditional<detail::is_same<T, double>, double, uint32_t>;
  using A = Vector<Register, M / 8 * K / block_k>;
  using B = Vector<Register, K / block_k>;
  using D = Vector<SumOf<T>, M / 4>;

  TEGULA_HOST_DEVICE static constexpr Coordinate a_coordinate(int lane, int index) {
    const int block = index / per_register<T>;
    return {block % (M / 8) * 8 + (lane >> 2), block / (M / 8) * block_k + along_k(lane, index)};
  }

  TEGULA_HOST_DEVICE static constexpr Coordinate b_coordinate(int lane, int index) {
    return {index / per_register<T> * block_k + along_k(lane, index), lane >> 2};
  }

  TEGULA_HOST_DEVICE static constexpr Coordinate d_coordinate(int lane, int index) {
    return accumulator_coordinate(lane, index);
  }

 private:
  TEGULA_HOST_DEVICE static constexpr int along_k(int lane, int index) {
    return (lane & 3) * per_register<T> + index % per_register<T>;
  }
};

// D (M x 8) += A (M x K) * B (K x 8), with T in A and U in B, on every target.
//
//   T                               K    D
//   half_t, bfloat16_t              16   float
//   tf32                            8    float; see arch::round_to_tf32
//   float8_e4m3_t, float8_e5m2_t    32   float; U may be the other
//   int8_t, uint8_t                 32   int32_t; U may be the other
//   double                          8    double
//
// M may also be 8, and K may be halved. Except for double, that saves registers but no time.
template <class T, int M = 16, int K = 8 * per_register<T>, class U = T>
struct MmaSync : MmaSyncMaps<T, M, K> {
  using Maps = MmaSyncMaps<T, M, K>;
  using typename Maps::A;
  using typename Maps::B;
  using typename Maps::D;

  TEGULA_DEVICE static void multiply(D& d, const A& a, const B& b) {
    constexpr bool is_whole = M == 16 && K == 8 * per_register<T>;
    constexpr bool is_fp8 = sizeof(Stored<T>) == 1 && detail::is_same<SumOf<T>, float>;
    if constexpr (detail::is_same<T, double>) {
      if constexpr (is_whole && TEGULA_SM >= 90) {
        arch::mma_sync(d, a, b);
      } else {
        multiply_blockwise(d, a, b);
      }
    } else if constexpr (is_fp8 && TEGULA_SM < 89) {
      multiply_as_halves(d, a, b);
    } else if constexpr (is_whole) {
      arch::mma_sync<T, U>(d, a, b);
    } else {
      multiply_padded(d, a, b);
    }
  }

 private:
  static constexpr int blocks_down = M / 8;
  static constexpr int blocks_along = K / Maps::block_k;

  TEGULA_DEVICE static void multiply_blockwise(D& d, const A& a, const B& b) {
    TEGULA_UNROLL
    for (int i = 0; i < blocks_down * blocks_along; ++i) {
      const int first = i % blocks_down * 2;
      Vector<double, 2> sums = {d[first], d[first + 1]};
      arch::mma_sync(sums, a[i], b[i / blocks_down]);
      d[first] = sums[0];
      d[first + 1] = sums[1];
    }
  }

  TEGULA_DEVICE static void multiply_padded(D& d, const A& a, const B& b) {
    Vector<uint32_t, 4> whole_a = {};
    Vector<uint32_t, 2> whole_b = {};
    Vector<SumOf<T>, 4> whole_d = {};
    TEGULA_UNROLL
    for (int i = 0; i < blocks_down * blocks_along; ++i) {
      whole_a[i / blocks_down * 2 + i % blocks_down] = a[i];
      whole_b[i / blocks_down] = b[i / blocks_down];
    }
    TEGULA_UNROLL
    for (int i = 0; i < M / 4; ++i) whole_d[i] = d[i];
    arch::mma_sync<T, U>(whole_d, whole_a, whole_b);
    TEGULA_UNROLL
    for (int i = 0; i < M / 4; ++i) d[i] = whole_d[i];
  }

  // half_t holds every FP8 value. Widening in place reorders K, but for A and B alike.
  TEGULA_DEVICE static void multiply_as_halves(D& d, const A& a, const B& b) {
    using Halves = MmaSync<half_t, M, 16>;
    TEGULA_UNROLL
    for (int along = 0; along < blocks_along; ++along) {
      typename Halves::A wide_a;
      TEGULA_UNROLL
      for (int i = 0; i < 2 * blocks_down; ++i) {
        wide_a[i] = widen<T>(a[along * blocks_down + i % blocks_down], i / blocks_down);
      }
      Halves::multiply(d, wide_a, {widen<U>(b[along], 0), widen<U>(b[along], 1)});
    }
  }

  template <class Fp8>
  TEGULA_DEVICE static uint32_t widen(uint32_t four, int pair) {
    const uint32_t two = four >> 16 * pair;
    // An e5m2 is the high byte of a half_t.
    const uint32_t high_bytes = (two & 0xff) << 8 | (two & 0xff00) << 16;
    if constexpr (detail::is_same<Fp8, float8_e5m2_t>) {
      return high_bytes;
    } else {
      // With its exponent one bit lower, an e4m3 is a half_t of 1/256 its value. The carry out of
      // all ones marks its NaN, and fills the half_t's exponent.
      const uint32_t magnitudes = high_bytes >> 1 & 0x3f803f80;
      const uint32_t nans = (magnitudes + 0x00800080) & 0x40004000;
      const auto small =
          detail::bit_cast<Vector<half_t, 2>>((high_bytes & 0x80008000) | magnitudes | nans);
      return arch::pack<half_t>(small[0] * 256.0F, small[1] * 256.0F);
    }
  }
};

// With Promotes, the instruction starts from zero, and an ordinary addition takes its result.
template <class Mma, bool Promotes>
TEGULA_DEVICE void multiply_atom(typename Mma::D& d, const typename Mma::A& a,
                                 const typename Mma::B& b) {
  if constexpr (Promotes) {
    typename Mma::D part = {};
    Mma::multiply(part, a, b);
    TEGULA_UNROLL
    for (int i = 0; i < 4; ++i) d[i] += part[i];
  } else {
    Mma::multiply(d, a, b);
  }
}

template <class T>
using Mma16x8x16 = MmaSync<T, 16, 16>;

}  // namespace tegula::fragment
