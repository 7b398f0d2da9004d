// Adds the product of two operands in shared memory to one matrix of an accumulator tile, by warps
// or by single threads.
#pragma once

#include <tegula/device/tile/elementwise.hpp>

namespace tegula::tile::detail {

// The name under which the instructions know an element type.
template <class T>
using InputOf =
    conditional<is_16_bit_float<T>, Own16<T>, conditional<is_same<T, tfloat32_t>, tf32, T>>;

// The tensor cores add FP8 products with fewer bits than a float has. So a short run of them starts
// from zero, and an ordinary addition takes its result.
template <class T>
inline constexpr bool is_promoted = is_floating<T> && sizeof(T) == 1;

// The K of one instruction, or 0 if the type has none. AMD's for double has a layout of its own.
template <class T>
TEGULA_HOST_DEVICE constexpr int instruction_depth() {
  if constexpr (!is_tensor_core_type<T>) {
    return 0;
  } else {
#ifdef TEGULA_AMD
    using Mma = typename fragment::WarpAccumulator<InputOf<T>, 16, 16>::Mma;
    return Mma::has_instruction && !is_same<T, double> ? Mma::k : 0;
#else
    return fragment::MmaSync<InputOf<T>>::k;
#endif
  }
}

template <class T>
TEGULA_HOST_DEVICE constexpr bool suits_tensor_cores(Dims sums, int depth) {
  return instruction_depth<T>() != 0 && depth >= instruction_depth<T>() &&
         can_be_summed_into(sums, sizeof(Total<T>));
}

#ifdef TEGULA_AMD
template <class T, class Sums, class A, class B>
TEGULA_DEVICE void multiply_by_warps(Sums& sums, int matrix, int warp, A a, B b) {
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr Part part = part_of(dims);
  constexpr int count = Sums::count / dims.matrices();
  constexpr int per_atom = sizeof(Atom::D) / sizeof(float);
  fragment::WarpAccumulator<InputOf<T>, part.rows, part.columns> own{
      origin_of_warp<dims, Sums::layout>(warp)};
  const auto sum = [&](int i) -> Total<T>& {
    const int atom = i / per_atom;
    return own.sums[atom / own.column_blocks][atom % own.column_blocks][i % per_atom];
  };

  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) sum(i) = sums.registers[matrix * count + i];
  own.template multiply<is_promoted<T>>(a, b);
  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) sums.registers[matrix * count + i] = sum(i);
}
#else
// 16 lines by one instruction's K, as mma.sync wants A. ldmatrix transposes only 16-bit types, and
// does not serve double.
template <class T, class Operand>
TEGULA_DEVICE auto load_block(const Operand& operand, int line, int k) {
  using Mma = fragment::MmaSync<InputOf<T>>;
  if constexpr (sizeof(T) == 2 || (sizeof(T) <= 4 && !Operand::is_transposed)) {
    return operand.load_block(line, k);
  } else {
    constexpr int count = sizeof(typename Mma::A) / sizeof(T);
    Vector<T, count> elements;
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) {
      const Coordinate at = Mma::a_coordinate(arch::lane_index(), i);
      elements[i] = arch::load_shared<T>(operand.address_of(line + at.row, k + at.column));
    }
    return bit_cast<typename Mma::A>(elements);
  }
}

// By mma.sync, which can sum into wgmma's layout too: there a warp has 16 rows of each slab.
template <class T, class Sums, class A, class B>
TEGULA_DEVICE void multiply_by_warps(Sums& sums, int matrix, int warp, A a, B b) {
  using Mma = fragment::MmaSync<InputOf<T>>;
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr Part part = part_of(dims);
  constexpr int slab_rows = part.slab_rows();
  constexpr int slabs = part.rows / slab_rows;
  constexpr int atoms = part.columns / Mma::n;  // in a slab
  constexpr int per_atom = sizeof(typename Mma::D) / sizeof(Total<T>);
  const Coordinate at = origin_of_warp<dims, Sums::layout>(warp);
  const auto add = [&](int slab, int atom, const typename Mma::A& rows,
                       const typename Mma::B& columns) {
    Total<T>* own = sums.registers + ((matrix * slabs + slab) * atoms + atom) * per_atom;
    typename Mma::D d = {};
    if constexpr (!is_promoted<T>) d = {own[0], own[1], own[2], own[3]};
    Mma::multiply(d, rows, columns);
    TEGULA_UNROLL
    for (int i = 0; i < per_atom; ++i) own[i] = is_promoted<T> ? own[i] + d[i] : d[i];
  };

  TEGULA_UNROLL
  for (int k = 0; k < A::depth; k += Mma::k) {
    typename Mma::A rows[slabs];
    TEGULA_UNROLL
    for (int slab = 0; slab < slabs; ++slab)
      rows[slab] = load_block<T>(a, at.row + slab * slab_rows, k);
    TEGULA_UNROLL
    for (int atom = 0; atom < atoms; atom += 2) {
      const auto two = load_block<T>(b, at.column + atom * Mma::n, k);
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
