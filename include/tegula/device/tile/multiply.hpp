// Adds the product of two operands in shared memory to one matrix of an accumulator tile.
#pragma once

#include <tegula/device/fragment/warp_accumulator.hpp>
#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/tile/tile.hpp>

namespace tegula::tile::detail {

// Starts one group of wgmmas.
template <class T, class Sums, OperandLayout A, OperandLayout B>
TEGULA_DEVICE void multiply_by_warpgroups(Sums& sums, int matrix, int warp,
                                          fragment::SharedOperand<A> a,
                                          fragment::SharedOperand<B> b) {
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr Part part = part_of(dims);
  constexpr int count = Sums::count / dims.matrices();
  const Coordinate at = origin_of_warp<dims, Sums::layout>(warp & -warps_per_group);
  fragment::WarpgroupAccumulator<T, part.rows, part.columns> own(at.row);
  const auto sum = [&](int i) -> float& { return own.sums[i / own.count][i % own.count]; };

  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) sum(i) = sums.registers[matrix * count + i];
  own.multiply(a, fragment::SharedOperand<B>{b.start + b.offset(at.column, 0)}, true);
  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) sums.registers[matrix * count + i] = sum(i);
}

// By mma.sync, which can sum into wgmma's layout too: there a warp has 16 rows of each band.
template <class T, class Sums, OperandLayout A, OperandLayout B>
TEGULA_DEVICE void multiply_by_warps(Sums& sums, int matrix, int warp, fragment::SharedOperand<A> a,
                                     fragment::SharedOperand<B> b) {
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr Part part = part_of(dims);
  constexpr int bands = part.summer == Summer::warpgroups ? part.rows / wgmma_rows : 1;
  constexpr int rows = part.summer == Summer::warpgroups ? Atom::m : part.rows;
  constexpr int count = Sums::count / dims.matrices() / bands;
  constexpr int per_atom = sizeof(Atom::D) / sizeof(float);
  const Coordinate at = origin_of_warp<dims, Sums::layout>(warp);

  TEGULA_UNROLL
  for (int band = 0; band < bands; ++band) {
    fragment::WarpAccumulator<T, rows, part.columns> own{{at.row + band * wgmma_rows, at.column}};
    const auto sum = [&](int i) -> float& {
      return own
          .sums[i / per_atom / own.column_blocks][i / per_atom % own.column_blocks][i % per_atom];
    };
    const int first = (matrix * bands + band) * count;
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) sum(i) = sums.registers[first + i];
    own.multiply(a, b);
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) sums.registers[first + i] = sum(i);
  }
}

// For any types and any layout.
template <class T, class Sums, OperandLayout A, OperandLayout B>
TEGULA_DEVICE void multiply_by_threads(Sums& sums, int matrix, fragment::SharedOperand<A> a,
                                       fragment::SharedOperand<B> b) {
  using Sum = typename Sums::element_type;
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr int rows = rows_per_block(dims);
  constexpr int matrix_size = dims.stride(batch_axis);
  const int first = first_element<Sums::layout>();
  TEGULA_NO_UNROLL
  for (int k = 0; k < a.depth; ++k) {
    TEGULA_UNROLL
    for (int i = 0; i < Sums::count; ++i) {
      const int element = first | spread<Sums::layout.registers>(i);
      const auto x = static_cast<Sum>(
          arch::load_shared<T>(a.address({k, coordinate<dims, row_axis>(element) % rows})));
      const auto y = static_cast<Sum>(
          arch::load_shared<T>(b.address({k, coordinate<dims, column_axis>(element)})));
      if (element / matrix_size == matrix) sums.registers[i] += x * y;
    }
  }
}

}  // namespace tegula::tile::detail
