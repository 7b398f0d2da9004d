// The part of a tensor that one tile covers.
#pragma once

#include <tegula/device/tile/default_layout.hpp>

namespace tegula::tile::detail {

// For a tile of gathered rows: the list, in global memory, of their numbers in the tensor.
struct RowIndices {
  bool are_given = false;
  const int* first = nullptr;
  int64_t stride = 0;
  int count = 0;      // after which the list reads as its padding; no more than the tile has
  int64_t limit = 0;  // the tensor's rows
  int padding = 0;

  TEGULA_DEVICE int operator[](int row) const {
    return row < count ? arch::load_global(first + row * stride, usual_policy()) : padding;
  }

  TEGULA_DEVICE RowIndices from(int row) const {
    return {are_given, first + row * stride, stride, count - row, limit, padding};
  }
};

struct Place {
  // The counts go on past the tile's end, so that a feed can look ahead, but not past this.
  static constexpr int far = 1 << 30;

  void* origin = nullptr;
  int64_t strides[axes] = {};
  int before[axes] = {};               // how much of the tile lies before the tensor
  int inside[axes] = {1, 1, 1, 1, 1};  // and how much before the tensor's end
  arch::CachePolicy policy = 0;
  RowIndices rows = {};

  // With Shifted, the index counts elements and not tiles, so the tile may overhang on both sides.
  template <class Shape, bool Shifted, class T, int Rank>
  TEGULA_DEVICE static Place of(const tensor_span<T, Rank>& span, PerAxis index) {
    Place place = {.policy = static_cast<uint64_t>(span.property())};
    const auto& mapping = span.mapping();
    const uint64_t offset = place.cut<Shape, Shifted, 0>(mapping, index) +
                            place.cut<Shape, Shifted, 1>(mapping, index) +
                            place.cut<Shape, Shifted, 2>(mapping, index) +
                            place.cut<Shape, Shifted, 3>(mapping, index) +
                            place.cut<Shape, Shifted, 4>(mapping, index);
    place.origin = const_cast<remove_const<T>*>(span.data()) + offset;
    return place;
  }

  // The same for the tile's shape without its axes of extent 1.
  template <LongAxes Along>
  TEGULA_DEVICE Place squeezed() const {
    constexpr int batch = Along.batch;
    constexpr int row = Along.row;
    const auto is_outside = [&](int axis, int count) {
      return axis != batch && axis != row && count == 0;
    };
    const bool misses = is_outside(0, inside[0]) | is_outside(1, inside[1]) |
                        is_outside(2, inside[2]) | is_outside(3, inside[3]);
    return {origin,
            {0, 0, strides[batch], strides[row], strides[column_axis]},
            {0, 0, before[batch], before[row], before[column_axis]},
            {1, 1, misses ? 0 : inside[batch], inside[row], inside[column_axis]},
            policy,
            rows};
  }

 private:
  // Returns the tile's offset along the axis.
  template <class Shape, bool Shifted, int Axis, int Rank>
  TEGULA_DEVICE uint64_t cut(const layout_strided_mapping<Rank>& mapping, PerAxis tile_index) {
    constexpr int extent = Shape::dims.extents[Axis];
    if constexpr (Axis < axes - Rank) {
      return 0;
    } else if constexpr (Shifted) {
      const int64_t offset = tile_index[Axis];
      const int64_t size = mapping.sizes[Axis];
      const bool touches = offset > -extent && offset < size;
      strides[Axis] = extent > 1 ? mapping.strides[Axis] : 0;
      before[Axis] = touches && offset < 0 ? static_cast<int>(-offset) : 0;
      inside[Axis] = touches ? static_cast<int>(detail::min<int64_t>(size - offset, +far)) : 0;
      return touches ? offset * mapping.strides[Axis] : 0;
    } else {
      // Unsigned, so that a tile far outside, on either side, cannot wrap round into the tensor.
      const uint64_t index = tile_index[Axis];
      const uint64_t size = mapping.sizes[Axis];
      const uint64_t left = index > size / extent ? 0 : size - index * extent;
      strides[Axis] = extent > 1 ? mapping.strides[Axis] : 0;
      inside[Axis] = static_cast<int>(detail::min<uint64_t>(left, +far));
      return index * extent * mapping.strides[Axis];
    }
  }
};

}  // namespace tegula::tile::detail
