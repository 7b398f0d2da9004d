// Adds the product of two operands in shared memory to one matrix of an accumulator tile.
#pragma once

#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/tile/elementwise.hpp>

namespace tegula::tile::detail {

template <class T, class Sums>
TEGULA_HOST_DEVICE constexpr bool suits_tensor_cores(int depth) {
  return is_16_bit_float<T> && Sums::layout.summer != Summer::none && depth >= Atom::k;
}

// It waits for the result, so that a tile is always a plain value. Meanwhile the other warpgroup
// keeps the tensor cores busy.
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
  // The sums are complete before wgmma's fence, and not just before the wgmma.
  TEGULA_UNROLL
  for (auto& slab : own.sums) arch::wgmma_collect(slab);
  own.multiply(a, fragment::SharedOperand<B>{b.start + b.offset(at.column, 0)}, true);
  own.finish();
  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) sums.registers[matrix * count + i] = sum(i);
}

#ifdef TEGULA_AMD
template <class T, class Sums, class A, class B>
TEGULA_DEVICE void multiply_by_warps(Sums& sums, int matrix, int warp, A a, B b) {
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr Part part = part_of(dims);
  constexpr int count = Sums::count / dims.matrices();
  constexpr int per_atom = sizeof(Atom::D) / sizeof(float);
  fragment::WarpAccumulator<T, part.rows, part.columns> own{
      origin_of_warp<dims, Sums::layout>(warp)};
  const auto sum = [&](int i) -> float& {
    const int atom = i / per_atom;
    return own.sums[atom / own.column_blocks][atom % own.column_blocks][i % per_atom];
  };

  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) sum(i) = sums.registers[matrix * count + i];
  own.multiply(a, b);
  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) sums.registers[matrix * count + i] = sum(i);
}
#else
// By mma.sync, which can sum into wgmma's layout too: there a warp has 16 rows of each slab.
template <class T, class Sums, class A, class B>
TEGULA_DEVICE void multiply_by_warps(Sums& sums, int matrix, int warp, A a, B b) {
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr Part part = part_of(dims);
  constexpr int slab_rows = part.slab_rows();
  constexpr int slabs = part.rows / slab_rows;
  constexpr int atoms = part.columns / Atom::n;  // in a slab
  constexpr int per_atom = sizeof(Atom::D) / sizeof(float);
  const Coordinate at = origin_of_warp<dims, Sums::layout>(warp);
  const auto add = [&](int slab, int atom, const Atom::A& rows, const Atom::B& columns) {
    float* own = sums.registers + ((matrix * slabs + slab) * atoms + atom) * per_atom;
    Atom::D d = {own[0], own[1], own[2], own[3]};
    fragment::Mma16x8x16<T>::multiply(d, rows, columns);
    TEGULA_UNROLL
    for (int i = 0; i < per_atom; ++i) own[i] = d[i];
  };

  TEGULA_UNROLL
  for (int k = 0; k < A::depth; k += Atom::k) {
    Atom::A rows[slabs];
    TEGULA_UNROLL
    for (int slab = 0; slab < slabs; ++slab)
      rows[slab] = a.load_block(at.row + slab * slab_rows, k);
    TEGULA_UNROLL
    for (int atom = 0; atom < atoms; atom += 2) {
      const auto two = b.load_block(at.column + atom * Atom::n, k);
      TEGULA_UNROLL
      for (int slab = 0; slab < slabs; ++slab) {
        add(slab, atom, rows[slab], {two[0], two[2]});
        add(slab, atom + 1, rows[slab], {two[1], two[3]});
      }
    }
  }
}
#endif

// For any types and any layout.
template <class Sums, class A, class B>
TEGULA_DEVICE void multiply_by_threads(Sums& sums, int matrix, A a, B b) {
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
      const auto x = static_cast<Sum>(a.load(coordinate<dims, row_axis>(element) % rows, k));
      const auto y = static_cast<Sum>(b.load(coordinate<dims, column_axis>(element), k));
      if (element / matrix_size == matrix) sums.registers[i] += x * y;
    }
  }
}

}  // namespace tegula::tile::detail
