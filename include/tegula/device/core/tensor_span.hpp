// Tensors in global memory and the shapes of tiles, for host and device code.
#pragma once

#include <tegula/device/core/access_property.hpp>
#include <tegula/device/core/integral_constant.hpp>
#include <tegula/device/core/tensor_map.hpp>

namespace tegula::tile {
namespace detail {

using namespace tegula::detail;  // NOLINT(google-build-using-namespace): this detail extends that

// Every tensor and tile has five axes inside; a lower rank leaves the outer ones at extent 1.
inline constexpr int axes = 5;
inline constexpr int batch_axis = 2;
inline constexpr int row_axis = 3;
inline constexpr int column_axis = 4;

// The spans that the host passes have up to this rank, and are all laid out alike.
inline constexpr int passed_axes = 4;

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

  TEGULA_HOST_DEVICE constexpr bool operator==(const Dims& other) const {
    for (int axis = 0; axis < axes; ++axis) {
      if (extents[axis] != other.extents[axis]) return false;
    }
    return rank == other.rank;
  }
};

// One number for each of the innermost `Count` axes.
template <int Count>
struct InnerAxes {
  int64_t values[Count];

  // The given numbers are the innermost; the others are `outer`.
  template <class... Numbers>
  TEGULA_HOST_DEVICE static constexpr InnerAxes of(int64_t outer, Numbers... numbers) {
    constexpr int rank = sizeof...(Numbers);
    static_assert(rank <= axes, "A tensor or a tile has at most 5 axes.");
    const int64_t all[] = {outer, outer, outer, outer, outer, static_cast<int64_t>(numbers)...};
    InnerAxes result = {};
    for (int i = 0; i < Count; ++i) result.values[i] = all[axes + rank - Count + i];
    return result;
  }

  TEGULA_HOST_DEVICE constexpr int64_t operator[](int axis) const {
    return values[axis - (axes - Count)];
  }
};

using PerAxis = InnerAxes<axes>;

template <int Rank>
using SpanAxes = InnerAxes<Rank <= passed_axes ? passed_axes : axes>;

template <int... Extents>
TEGULA_HOST_DEVICE constexpr Dims dims_of() {
  constexpr PerAxis all = PerAxis::of(1, Extents...);
  return {sizeof...(Extents), {int{all[0]}, int{all[1]}, int{all[2]}, int{all[3]}, int{all[4]}}};
}

// What extents and shapes of one rank have in common.
template <int Rank>
struct Sizes {
  SpanAxes<Rank> all;

  TEGULA_HOST_DEVICE static constexpr int rank() { return Rank; }

  TEGULA_HOST_DEVICE constexpr int64_t extent(int axis) const { return all[axes - Rank + axis]; }
};

}  // namespace detail

// Stands for an extent that is given at run time.
inline constexpr int64_t dynamic_extent = -0x7fffffffffffffff - 1;

namespace detail {

template <class>
inline constexpr int64_t dynamic_for = dynamic_extent;

}  // namespace detail

// Extents or strides, outermost first: extents{rows, columns}. The type may fix some or all of
// them, as in extents<int, dynamic_extent, 64>{rows}. They are kept in 64 bits, whatever `Index`
// is.
template <class Index, int64_t... Fixed>
struct extents : detail::Sizes<sizeof...(Fixed)> {
  template <class... Numbers>
  TEGULA_HOST_DEVICE constexpr explicit extents(Numbers... numbers)
      : detail::Sizes<sizeof...(Fixed)>{filled_in(numbers...)} {}

 private:
  template <class... Numbers>
  TEGULA_HOST_DEVICE static constexpr auto filled_in(Numbers... numbers) {
    using Values = detail::SpanAxes<sizeof...(Fixed)>;
    if constexpr (sizeof...(Numbers) == sizeof...(Fixed)) {
      return Values::of(1, numbers...);
    } else {
      static_assert(sizeof...(Numbers) == (0 + ... + (Fixed == dynamic_extent)),
                    "Give one extent for each axis, or one for each dynamic_extent.");
      const int64_t given[] = {static_cast<int64_t>(numbers)..., 0};
      const int64_t* next = given;
      Values all = Values::of(1, Fixed...);
      for (int64_t& extent : all.values) extent = extent == dynamic_extent ? *next++ : extent;
      return all;
    }
  }
};

template <class... Numbers>
extents(Numbers...) -> extents<int64_t, detail::dynamic_for<Numbers>...>;

// The same under another name: strides{64, 1}.
template <int Rank>
struct strides : detail::Sizes<Rank> {
  template <class... Steps>
  TEGULA_HOST_DEVICE constexpr explicit strides(Steps... steps)
      : detail::Sizes<Rank>{detail::SpanAxes<Rank>::of(1, steps...)} {}
};

template <class... Steps>
strides(Steps...) -> strides<sizeof...(Steps)>;

// Extents known at compile time, a tile's or a tensor's: shape<8, 64>{} or shape{8_ic, 64_ic}.
template <int... Extents>
struct shape : detail::Sizes<sizeof...(Extents)> {
  static constexpr detail::Dims dims = detail::dims_of<Extents...>();

  TEGULA_HOST_DEVICE constexpr shape()
      : detail::Sizes<sizeof...(Extents)>{detail::SpanAxes<sizeof...(Extents)>::of(1, Extents...)} {
  }

  template <class... Constants>
  TEGULA_HOST_DEVICE constexpr explicit shape(Constants...) : shape() {
    static_assert(detail::is_same<shape, shape<Constants::value...>>,
                  "These extents are not the shape's.");
  }
};

template <auto... Extents>
shape(integral_constant<Extents>...) -> shape<Extents...>;

// Extents, and the distance between neighbours along each axis, in elements.
template <int Rank>
struct layout_strided_mapping {
  detail::SpanAxes<Rank> sizes;
  detail::SpanAxes<Rank> strides;

  TEGULA_HOST_DEVICE constexpr layout_strided_mapping(detail::Sizes<Rank> sizes,
                                                      detail::Sizes<Rank> steps)
      : sizes(sizes.all), strides(steps.all) {
    for (int i = 0; i < detail::passed_axes - Rank; ++i) strides.values[i] = 0;
  }
};

// Row-major, with no gaps.
template <int Rank>
struct layout_right_mapping : layout_strided_mapping<Rank> {
  TEGULA_HOST_DEVICE constexpr explicit layout_right_mapping(detail::Sizes<Rank> sizes)
      : layout_strided_mapping<Rank>(sizes, dense_strides(sizes)) {}

 private:
  TEGULA_HOST_DEVICE static constexpr detail::Sizes<Rank> dense_strides(detail::Sizes<Rank> sizes) {
    constexpr int last = detail::max(Rank, +detail::passed_axes) - 1;
    detail::Sizes<Rank> steps = sizes;
    steps.all.values[last] = 1;
    for (int i = last; i > 0; --i)
      steps.all.values[i - 1] = steps.all.values[i] * sizes.all.values[i];
    return steps;
  }
};

// Column-major, with no gaps.
template <int Rank>
struct layout_left_mapping : layout_strided_mapping<Rank> {
  TEGULA_HOST_DEVICE constexpr explicit layout_left_mapping(detail::Sizes<Rank> sizes)
      : layout_strided_mapping<Rank>(sizes, dense_strides(sizes)) {}

 private:
  TEGULA_HOST_DEVICE static constexpr detail::Sizes<Rank> dense_strides(detail::Sizes<Rank> sizes) {
    int64_t stride = 1;
    for (int64_t& value : sizes.all.values) {
      const int64_t extent = value;
      value = stride;
      stride *= extent;
    }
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

  TEGULA_HOST_DEVICE constexpr tensor_span(T* data, detail::Sizes<Rank> sizes,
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

  // The rest is for the library. A kernel's entry tells each parameter whether nothing can write
  // it while the kernel runs, where its tensor map is, and whether that is valid.
  TEGULA_HOST_DEVICE constexpr tensor_span as_parameter(bool is_steady) const {
    tensor_span span(data_, mapping_, property_);
    span.is_steady_ = is_steady;
    return span;
  }

  TEGULA_HOST_DEVICE constexpr tensor_span as_parameter(bool is_steady, const EncodedTensorMap* map,
                                                        bool suits_tma) const {
    tensor_span span = as_parameter(is_steady);
    span.has_map_ = true;
    span.suits_tma_ = suits_tma;
    span.map_ = map;
    return span;
  }

  TEGULA_HOST_DEVICE constexpr bool is_steady() const { return is_steady_; }

  TEGULA_HOST_DEVICE constexpr bool has_map() const { return has_map_; }

  TEGULA_HOST_DEVICE constexpr bool suits_tma() const { return suits_tma_; }

  TEGULA_HOST_DEVICE constexpr const EncodedTensorMap* map() const { return map_; }

 private:
  T* data_;
  layout_strided_mapping<Rank> mapping_;
  access_property property_;
  const EncodedTensorMap* map_ = nullptr;
  bool is_steady_ = false;
  bool has_map_ = false;
  bool suits_tma_ = false;
};

}  // namespace tegula::tile
