#pragma once

#include <tegula/device/fragment/double_accumulator.hpp>
#include <tegula/device/fragment/float_accumulator.hpp>
#include <tegula/device/fragment/mma_sums.hpp>
#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/fragment/wave_accumulator.hpp>

#ifndef TEGULA_AMD

namespace tegula::fragment {

// One warp's Rows x Columns part of a tile, summed by mma.sync.
template <class T, int Rows, int Columns>
struct WarpAccumulator : MmaSums<T, Rows, Columns> {
  using Sums = MmaSums<T, Rows, Columns>;
  using Sums::column_blocks, Sums::origin, Sums::row_blocks, Sums::sums;
  using typename Sums::Mma;

  // `b` is a SharedOperand, or PackedColumns.
  template <bool Promotes = false, OperandLayout A, class B>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, const B& b) {
    if constexpr (sizeof(Stored<T>) == 1 && !detail::is_same<SumOf<T>, int32_t> && TEGULA_SM < 89) {
      // FP8 is widened in software there, and the operands of several turns would spill.
      TEGULA_NO_UNROLL
      for (int k = 0; k < A.depth; k += Mma::k) multiply_blocks_at<Promotes>(a, b, k);
    } else {
      TEGULA_UNROLL
      for (int k = 0; k < A.depth; k += Mma::k) multiply_blocks_at<Promotes>(a, b, k);
    }
  }

  template <bool IsB, class Operand>
  TEGULA_DEVICE static auto load_block(const Operand& operand, int line, int below, int k) {
    auto block = operand.template load_block<IsB>(line, below, k);
    if constexpr (detail::is_same<T, tf32>) {
      TEGULA_UNROLL
      for (uint32_t& bits : block.values)
        bits = detail::bit_cast<uint32_t>(arch::ready_for_tf32(detail::bit_cast<float>(bits)));
    }
    return block;
  }

 private:
  template <bool Promotes, OperandLayout A, class B>
  TEGULA_DEVICE void multiply_blocks_at(SharedOperand<A> a, const B& b, int k) {
    typename Mma::A rows[row_blocks];
    TEGULA_UNROLL
    for (int i = 0; i < row_blocks; ++i) rows[i] = load_block<false>(a, origin.row, i * Mma::m, k);

    TEGULA_UNROLL
    for (int j = 0; j < column_blocks; j += 2) {
      const auto two = load_block<true>(b, origin.column, j * Mma::n, k);
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i) {
        multiply_atom<Mma, Promotes>(sums[i][j], rows[i], {two[0], two[1]});
        multiply_atom<Mma, Promotes>(sums[i][j + 1], rows[i], {two[2], two[3]});
      }
    }
  }
};

template <int Rows, int Columns>
struct WarpAccumulator<float, Rows, Columns> : FloatAccumulator<Rows, Columns> {};

template <int Rows, int Columns>
struct WarpAccumulator<double, Rows, Columns> : DoubleAccumulator<Rows, Columns> {};

}  // namespace tegula::fragment

#endif
