// Tensors in global memory and the shapes of tiles, for host and device code.
#pragma once

#include <tegula/device/core/access_property.hpp>

namespace tegula::tile {
namespace detail {

using namespace tegula::detail;  // NOLINT(google-build-using-namespace): this detail extends that

// Every tensor and tile has four axes inside; a lower rank leaves the outer ones at extent 1.
inline constexpr int axes = 4;
inline constexpr int batch_axis = 1;
inline constexpr int row_axis = 2;
inline constexpr int column_axis = 3;

// A tile's shape as a value. Elements are numbered in row-major order.
struct Dims {
  int rank;
  int extents[axes];

  TEGULA_HOST_DEVICE constexpr int stride(int axis) const {
    return axis == column_axis ? 1 : extents[axis + 1] * stride(axis + 1);
  }

  TEGULA_HOST_DEVICE constexpr int size() const { return extents[0] * stride(0); }

  TEGULA_HOST_DEVICE constexpr int rows() const { return extents[row_axis]; }

  TEGULA_HOST_DEVICE constexpr int columns() const { return extents[column_axis]; }

  TEGULA_HOST_DEVICE constexpr int matrices() const { return size() / (rows() * columns()); }
};

// One number for each of the four axes.
struct PerAxis {
  int64_t values[axes];

  // The given numbers are the innermost; the others are `outer`.
  template <class... Numbers>
  TEGULA_HOST_DEVICE static constexpr PerAxis of(int64_t outer, Numbers... numbers) {
    constexpr int rank = sizeof...(Numbers);
    static_assert(rank >= 1 && rank <= axes, "A tensor or a tile has 1 to 4 axes.");
    const int64_t all[] = {outer, outer, outer, static_cast<int64_t>(numbers)...};
    return {all[rank - 1], all[rank], all[rank + 1], all[rank + 2]};
  }

  TEGULA_HOST_DEVICE constexpr int64_t operator[](int axis) const { return values[axis]; }
};

template <int... Extents>
TEGULA_HOST_DEVICE constexpr Dims dims_of() {
  constexpr PerAxis all = PerAxis::of(1, Extents...);
  return {sizeof...(Extents), {int{all[0]}, int{all[1]}, int{all[2]}, int{all[3]}}};
}

}  // namespace detail

// Extents known at run time, outermost first: extents{rows, columns}.
template <int Rank>
struct extents {
  detail::PerAxis values;

  template <class... Numbers>
  TEGULA_HOST_DEVICE constexpr explicit extents(Numbers... numbers)
      : values(detail::PerAxis::of(1, numbers...)) {
    static_assert(sizeof...(Numbers) == Rank, "Give one extent for each axis.");
  }
};

template <class... Numbers>
extents(Numbers...) -> extents<sizeof...(Numbers)>;

// Extents known at compile time: a tile's, or a tensor's.
template <int... Extents>
struct shape : extents<sizeof...(Extents)> {
  static constexpr detail::Dims dims = detail::dims_of<Extents...>();

  TEGULA_HOST_DEVICE constexpr shape() : extents<sizeof...(Extents)>(Extents...) {}
};

// Extents, and the distance between neighbours along each axis, in elements.
template <int Rank>
struct layout_strided_mapping {
  detail::PerAxis sizes;
  detail::PerAxis strides;

  TEGULA_HOST_DEVICE constexpr layout_strided_mapping(extents<Rank> sizes, extents<Rank> steps)
      : sizes(sizes.values),
        strides{Rank > 3 ? steps.values[0] : 0, Rank > 2 ? steps.values[1] : 0,
                Rank > 1 ? steps.values[2] : 0, steps.values[3]} {}
};

// Row-major, with no gaps.
template <int Rank>
struct layout_right_mapping : layout_strided_mapping<Rank> {
  TEGULA_HOST_DEVICE constexpr explicit layout_right_mapping(extents<Rank> sizes)
      : layout_strided_mapping<Rank>(sizes, dense_strides(sizes)) {}

 private:
  TEGULA_HOST_DEVICE static constexpr extents<Rank> dense_strides(extents<Rank> sizes) {
    const detail::PerAxis n = sizes.values;
    sizes.values = {n[1] * n[2] * n[3], n[2] * n[3], n[3], 1};
    return sizes;
  }
};

// A tensor in global memory.
template <class T, int Rank>
class tensor_span {
 public:
  using element_type = T;
  static constexpr int rank = Rank;

  TEGULA_HOST_DEVICE constexpr tensor_span(T* data, layout_strided_mapping<Rank> mapping,
                                           access_property property = {})
      : data_(data), mapping_(mapping), property_(property) {}

  TEGULA_HOST_DEVICE constexpr tensor_span(T* data, extents<Rank> sizes,
                                           access_property property = {})
      : tensor_span(data, layout_right_mapping<Rank>(sizes), property) {}

  template <class Writable>

  requires(detail::is_same<const Writable, T> && !detail::is_same<Writable, T>)
      TEGULA_HOST_DEVICE constexpr tensor_span(const tensor_span<Writable, Rank>& other)
      : tensor_span(other.data(), other.mapping(), other.property()) {}

  TEGULA_HOST_DEVICE constexpr T* data() const { return data_; }

  TEGULA_HOST_DEVICE constexpr int64_t extent(int axis) const {
    return mapping_.sizes[detail::axes - Rank + axis];
  }

  TEGULA_HOST_DEVICE constexpr int64_t stride(int axis) const {
    return mapping_.strides[detail::axes - Rank + axis];
  }

  TEGULA_HOST_DEVICE constexpr const layout_strided_mapping<Rank>& mapping() const {
    return mapping_;
  }

  // The cache policy of every access through this span.
  TEGULA_HOST_DEVICE constexpr access_property property() const { return property_; }

  TEGULA_HOST_DEVICE constexpr void set_property(access_property property) { property_ = property; }

  // For the library. A kernel's entry marks the parameters that nothing can write while it runs.
  TEGULA_HOST_DEVICE constexpr bool is_steady() const { return is_steady_; }

  TEGULA_HOST_DEVICE constexpr void set_steady(bool is_steady) { is_steady_ = is_steady; }

 private:
  T* data_;
  layout_strided_mapping<Rank> mapping_;
  access_property property_;
  bool is_steady_ = false;
};

}  // namespace tegula::tile
