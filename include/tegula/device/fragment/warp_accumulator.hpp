#pragma once

#include <tegula/device/fragment/fma.hpp>
#include <tegula/device/fragment/mma_sync.hpp>
#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/fragment/wave_accumulator.hpp>

#ifndef TEGULA_AMD

namespace tegula::fragment {

// One warp's Rows x Columns part of a tile, summed by mma.sync, or for float by multiply-adds.
template <class T, int Rows, int Columns>
struct WarpAccumulator {
  static_assert(Rows % 16 == 0 && Columns % 16 == 0, "A warp's part is a multiple of 16 x 16.");
  using Mma = detail::conditional<detail::is_same<T, float>, Fma<float, 4>, MmaSync<T>>;
  static constexpr int row_blocks = Rows / Mma::m;
  static constexpr int column_blocks = Columns / Mma::n;

  Coordinate origin;  // within the tile
  typename Mma::D sums[row_blocks][column_blocks] = {};

  // With Promotes, each instruction starts from zero, and an ordinary addition takes its result.
  template <bool Promotes = false, OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b) {
    if constexpr (detail::is_same<T, float> || detail::is_same<T, double>) {
      multiply_vectors(a, b);
    } else {
      multiply_blocks<Promotes>(a, b);
    }
  }

  // Calls visit(coordinate in the tile, Vector<SumOf<T>, N>) for this thread's runs of sums in a
  // row.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    TEGULA_UNROLL
    for (int i = 0; i < row_blocks; ++i) {
      TEGULA_UNROLL
      for (int index = 0; index < 4; index += 2) {
        const Coordinate at = Mma::d_coordinate(arch::lane_index(), index);
        TEGULA_UNROLL
        for (int j = 0; j < column_blocks; ++j) {
          visit(
              Coordinate{origin.row + i * Mma::m + at.row, origin.column + j * Mma::n + at.column},
              Vector<SumOf<T>, 2>{sums[i][j][index], sums[i][j][index + 1]});
        }
      }
    }
  }

 private:
  template <bool Promotes>
  TEGULA_DEVICE static void multiply_atom(typename Mma::D& d, const typename Mma::A& a,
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

  template <bool Promotes, OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply_blocks(SharedOperand<A> a, SharedOperand<B> b) {
    if constexpr (sizeof(Stored<T>) == 1 && !detail::is_same<SumOf<T>, int32_t> && TEGULA_SM < 89) {
      // FP8 is widened in software there, and the operands of several turns would spill.
      TEGULA_NO_UNROLL
      for (int k = 0; k < A.depth; k += Mma::k) multiply_blocks_at<Promotes>(a, b, k);
    } else {
      TEGULA_UNROLL
      for (int k = 0; k < A.depth; k += Mma::k) multiply_blocks_at<Promotes>(a, b, k);
    }
  }

  template <bool Promotes, OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply_blocks_at(SharedOperand<A> a, SharedOperand<B> b, int k) {
    typename Mma::A rows[row_blocks];
    TEGULA_UNROLL
    for (int i = 0; i < row_blocks; ++i) rows[i] = a.load_block(origin.row + i * Mma::m, k);

    TEGULA_UNROLL
    for (int j = 0; j < column_blocks; j += 2) {
      const auto two = b.load_block(origin.column + j * Mma::n, k);
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i) {
        multiply_atom<Promotes>(sums[i][j], rows[i], {two[0], two[2]});
        multiply_atom<Promotes>(sums[i][j + 1], rows[i], {two[1], two[3]});
      }
    }
  }

  // For the types that ldmatrix does not serve.
  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply_vectors(SharedOperand<A> a, SharedOperand<B> b) {
    if constexpr (detail::is_same<T, float>) {
      // All of it would not fit in the instruction cache.
      TEGULA_NO_UNROLL
      for (int k = 0; k < A.depth; k += Mma::k) multiply_vectors_at(a, b, k);
    } else {
      // A lane takes four neighbours along K for two instructions, which spares bank conflicts.
      // That reorders K, but for A and B alike.
      static_assert(A.depth == 2 * Mma::k);
      multiply_vectors_at(a, b, arch::lane_index() % 4 * 4);
      multiply_vectors_at(a, b, arch::lane_index() % 4 * 4 + 2);
    }
  }

  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply_vectors_at(SharedOperand<A> a, SharedOperand<B> b, int k) {
    constexpr bool is_fma = detail::is_same<T, float>;
    constexpr int width = vector_bytes / sizeof(T);
    const int row = origin.row + Mma::a_coordinate(arch::lane_index(), 0).row;
    const int column = origin.column + Mma::b_coordinate(arch::lane_index(), 0).column;
    typename Mma::A rows[row_blocks];
    TEGULA_UNROLL
    for (int i = 0; i < 2 * row_blocks; ++i) {
      const auto line = a.template load_vector<T>(row, i * 8, k);
      TEGULA_UNROLL
      for (int x = 0; x < width; ++x)
        rows[i / 2][is_fma ? i % 2 * width + x : 2 * x + i % 2] = line[x];
    }
    TEGULA_UNROLL
    for (int j = 0; j < column_blocks; ++j) {
      Vector<Vector<T, width>, is_fma ? 2 : 1> lines;
      lines[0] = b.template load_vector<T>(column, j * Mma::n, k);
      if constexpr (is_fma) lines[1] = b.template load_vector<T>(column + 1, j * Mma::n, k);
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i) {
        Mma::multiply(sums[i][j], rows[i], detail::bit_cast<typename Mma::B>(lines));
      }
    }
  }
};

}  // namespace tegula::fragment

#endif
