// Where a matrix tile, or a batch of them, lies in its tensor, in the terms that a feed needs.
#pragma once

#include <tegula/device/tile/window.hpp>

namespace tegula::tile::detail {

// A rectangle of one matrix. Its elements from `before` up to `inside` are in the tensor.
template <class T>
struct Rectangle {
  T* origin;
  int64_t row_stride;
  int64_t column_stride;
  Coordinate before;
  Coordinate inside;
  RowIndices rows;

  TEGULA_DEVICE bool has_column(int column) const {
    return column >= before.column && column < inside.column;
  }

  TEGULA_DEVICE bool has_row(int row) const { return row >= before.row && row < inside.row; }

  // Null for a row outside the tensor.
  TEGULA_DEVICE T* start_of(int row) const {
    const int64_t index = rows.are_given ? rows[row] : row;
    const bool exists = has_row(row) & (!rows.are_given | ((index >= 0) & (index < rows.limit)));
    return exists ? origin + index * row_stride : nullptr;
  }

  // Whether its rows are made of aligned runs of that many bytes, of which the last may be cut.
  TEGULA_DEVICE bool has_runs_of(int bytes) const {
    const uint64_t offsets =
        reinterpret_cast<uint64_t>(origin) | (row_stride | before.column) * sizeof(T);
    return column_stride == 1 && offsets % bytes == 0;
  }
};

struct Patch {
  Place place;  // with the tile's long axes as batch, rows and columns
  bool is_steady = false;
  // The usual case, which a feed can tell with little arithmetic.
  bool is_whole_and_aligned = false;
  // Only a span that is a kernel's parameter has a tensor map.
  bool is_of_parameter = false;
  const EncodedTensorMap* map = nullptr;
  bool suits_tma = false;
  arch::Origin<passed_axes> start = {};

  // With Shifted, the index counts elements and not tiles.
  template <class Shape, bool Shifted, class T, int Rank>
  TEGULA_DEVICE static Patch of(const tensor_span<T, Rank>& span, PerAxis index) {
    constexpr Dims dims = Shape::dims;
    constexpr LongAxes long_axes = long_axes_of(dims);
    Patch patch = {Place::of<Shape, Shifted>(span, index).template squeezed<long_axes>(),
                   span.is_steady()};
    const int64_t* const strides = patch.place.strides;
    const uint64_t offsets = reinterpret_cast<uint64_t>(patch.place.origin) |
                             (strides[batch_axis] | strides[row_axis]) * sizeof(T);
    patch.is_whole_and_aligned =
        (strides[column_axis] == 1) & (offsets % vector_bytes == 0) &
        is_whole<Shape, Shifted>(span.mapping(), index, NumbersBelow<Rank>{});
    // A map's box lies along the last two axes.
    if constexpr (Rank <= passed_axes && long_axes.row == row_axis &&
                  long_axes.batch == batch_axis) {
      patch.is_of_parameter = span.has_map();
      patch.map = span.map();
      patch.start = {start_of<Shape, Shifted, 4>(index), start_of<Shape, Shifted, 3>(index),
                     start_of<Shape, Shifted, 2>(index), start_of<Shape, Shifted, 1>(index)};
      patch.suits_tma =
          span.suits_tma() && (!Shifted || index[column_axis] * sizeof(T) % vector_bytes == 0);
    }
    return patch;
  }

  // The part of that matrix that starts `at` and has at most that `size`.
  template <class T>
  TEGULA_DEVICE Rectangle<T> rectangle(int matrix, Coordinate at, Coordinate size) const {
    const auto& [origin, strides, before, inside, policy, rows] = place;
    const bool has_matrix = matrix >= before[batch_axis] && matrix < inside[batch_axis];
    const int64_t offset = matrix * strides[batch_axis] + at.column * strides[column_axis] +
                           (rows.are_given ? 0 : at.row * strides[row_axis]);
    return {static_cast<T*>(origin) + offset,
            strides[row_axis],
            strides[column_axis],
            {detail::max(before[row_axis] - at.row, 0),
             detail::max(before[column_axis] - at.column, 0)},
            {has_matrix ? detail::clamp(inside[row_axis] - at.row, 0, size.row) : 0,
             detail::clamp(inside[column_axis] - at.column, 0, size.column)},
            rows.from(at.row)};
  }

  TEGULA_DEVICE arch::Origin<passed_axes> box_at(int matrix, Coordinate at) const {
    const int* const first = start.coordinates;
    return {first[0] + at.column, first[1] + at.row, first[2] + matrix, first[3]};
  }

 private:
  template <class Shape, bool Shifted, int Rank, int... Number>
  TEGULA_DEVICE static bool is_whole(const layout_strided_mapping<Rank>& mapping, PerAxis index,
                                     Numbers<Number...>) {
    constexpr Dims dims = Shape::dims;
    const auto fits = [](int64_t at, int64_t size, int extent) {
      if constexpr (Shifted) return (at >= 0) & (at <= size - extent);
      return static_cast<int>(static_cast<uint64_t>(at) < static_cast<uint64_t>(size) / extent);
    };
    constexpr int first = axes - Rank;
    return (... & fits(index[first + Number], mapping.sizes[first + Number],
                       dims.extents[first + Number])) != 0;
  }

  // A tile that is far outside, on either side, starts at the end of the largest tensor.
  template <class Shape, bool Shifted, int Axis>
  TEGULA_DEVICE static int start_of(PerAxis index) {
    constexpr int extent = Shape::dims.extents[Axis];
    if constexpr (Shifted) {
      const bool is_near = index[Axis] > -extent && index[Axis] < max_mapped_extent;
      return is_near ? static_cast<int>(index[Axis]) : max_mapped_extent;
    } else {
      return static_cast<int>(detail::min<uint64_t>(index[Axis], max_mapped_extent / extent)) *
             extent;
    }
  }
};

}  // namespace tegula::tile::detail
