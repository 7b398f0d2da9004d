// The layout of a tile whose type is named, or that is made from nothing.
//
// In a kernel with a feed, whatever may meet mma's sums starts out lying as they do. A loop round
// an mma then moves no element between threads.
#pragma once

#include <tegula/device/tile/layout.hpp>

namespace tegula::tile::detail {

TEGULA_HOST_DEVICE constexpr Dims with_extent(Dims dims, int axis, int extent) {
  dims.extents[axis] = extent;
  return dims;
}

TEGULA_HOST_DEVICE constexpr Dims transposed(Dims dims) {
  return with_extent(with_extent(dims, row_axis, dims.columns()), column_axis, dims.rows());
}

// The axes that serve a tile as rows and as batch, once those of extent 1 are passed over.
struct LongAxes {
  int batch = batch_axis;
  int row = row_axis;
};

TEGULA_HOST_DEVICE constexpr LongAxes long_axes_of(Dims dims) {
  LongAxes found;
  while (found.row > 1 && dims.extents[found.row] == 1) --found.row;
  found.batch = found.row - 1;
  for (int axis = 0; axis < found.row; ++axis) {
    if (dims.extents[axis] > 1) found.batch = axis;
  }
  return found;
}

// A tile of 1 x 128 x 1 x 64 is a matrix too. Its elements keep their numbers.
TEGULA_HOST_DEVICE constexpr Dims squeezed(Dims dims) {
  const LongAxes along = long_axes_of(dims);
  return {3, {1, 1, dims.extents[along.batch], dims.extents[along.row], dims.columns()}};
}

// Whether it is a matrix, or a batch of them, that could be an operand of the tensor cores.
TEGULA_HOST_DEVICE constexpr bool is_matrix(Dims dims) {
  constexpr int least_depth = 8;
  const Dims matrix = squeezed(dims);
  return matrix.size() == dims.size() && matrix.rows() >= least_depth &&
         matrix.columns() >= least_depth && (cluster_blocks == 1 || matrix.rows() == dims.rows());
}

// Whether each warpgroup would have whole rows of sums of this height.
TEGULA_HOST_DEVICE constexpr bool is_tall(Dims dims) {
  const int rows = rows_per_block(dims);
  return feed == Feed::ring && rows >= 2 * wgmma_rows && rows <= 4 * wgmma_rows;
}

// wgmma takes A from registers that lie as its sums do.
TEGULA_HOST_DEVICE constexpr Layout operand_layout(Dims dims, int element_bytes) {
  return is_tall(dims) && can_be_summed_into(dims, element_bytes)
             ? accumulator_layout(dims)
             : blocked_layout(dims, element_bytes);
}

TEGULA_HOST_DEVICE constexpr Layout deferred_layout(Dims dims, int element_bytes, Deferral kind) {
  const Dims seen = squeezed(dims);
  const Dims stored = transposed(seen);
  Layout layout = kind == Deferral::as_stored
                      ? operand_layout(seen, element_bytes)
                      : relabelled(operand_layout(stored, element_bytes), stored, seen, true);
  layout.deferral = kind;
  return layout;
}

// What is left of the layout of such sums when they are reduced to `vector`.
TEGULA_HOST_DEVICE constexpr Layout beside_sums(Dims vector, Dims sums) {
  return without_repeats(relabelled(accumulator_layout(sums), sums, vector));
}

template <class T>
TEGULA_HOST_DEVICE constexpr Layout held_layout(Dims dims) {
  const bool can_be_sums = is_same<T, float> || (feed != Feed::none && is_any<T, int, double>);
  if (can_be_sums && can_be_summed_into(dims, sizeof(T))) return accumulator_layout(dims);
  if (is_tall(dims) && dims.columns() == 1)
    return beside_sums(dims, with_extent(dims, column_axis, least_part));
  // A row takes many registers this way. It is worth that for indices, which need none.
  if (feed == Feed::ring && is_same<T, int> && dims.size() == dims.columns() &&
      dims.columns() >= least_part && dims.columns() <= 4 * wgmma_rows)
    return beside_sums(dims, with_extent(dims, row_axis, 2 * wgmma_rows * cluster_blocks));
  return operand_layout(dims, sizeof(T));
}

template <class T>
inline constexpr bool is_tensor_core_type =
    (is_floating<T> && !is_same<T, float>) || is_any<T, int8_t, uint8_t>;

// A named tile of doubles is likelier to be sums than an operand.
template <class T>
inline constexpr bool is_named_as_operand = is_tensor_core_type<T> && !is_same<T, double>;

template <class T>
TEGULA_HOST_DEVICE constexpr Layout default_layout(Dims dims) {
  if (feed != Feed::none && is_named_as_operand<T> && is_matrix(dims))
    return deferred_layout(dims, sizeof(T), Deferral::as_stored);
  return held_layout<T>(dims);
}

}  // namespace tegula::tile::detail
