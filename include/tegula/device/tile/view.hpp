// A tensor seen as a grid of tiles.
#pragma once

#include <tegula/device/tile/access.hpp>

namespace tegula::tile {
namespace detail {

template <class T, view_padding Padding>
TEGULA_DEVICE T padding_value() {
  static_assert(Padding == view_padding::zero || is_floating<T>, "Integers are padded with zeros.");
  if constexpr (Padding == view_padding::zero) return {};
  if constexpr (Padding == view_padding::positive_inf) return static_cast<T>(infinity);
  if constexpr (Padding == view_padding::negative_inf) return static_cast<T>(-infinity);
  if constexpr (Padding == view_padding::nan) return static_cast<T>(not_a_number);
}

}  // namespace detail

// Other names for a span that mma reads, and for one that takes its results.
template <class T, int Rank>
using mma_input = tensor_span<const T, Rank>;
template <class T, int Rank>
using mma_output = tensor_span<T, Rank>;

// Indices count tiles, not elements.
template <class Span, class Shape>
class partition_view {
  using Element = typename Span::element_type;
  using T = detail::remove_const<Element>;
  static constexpr detail::Dims dims = detail::checked_dims<Shape>();
  static_assert(dims.rank == Span::rank, "A tile has as many axes as its tensor.");

 public:
  using span_type = Span;
  using view_tile_type = tile<T, Shape>;
  static constexpr int rank = Span::rank;

  TEGULA_DEVICE partition_view(const Span& span, Shape) : span_(span) {}

  // Masked loads give `padding` outside the tensor, instead of zero.
  template <class Padding>
  TEGULA_DEVICE partition_view(const Span& span, Shape, Padding padding)
      : span_(span), padding_(static_cast<T>(padding)) {}

  // The same view, with this cache policy in place of its span's.
  TEGULA_DEVICE partition_view with(access_property property) const {
    partition_view view = *this;
    view.span_.set_property(property);
    return view;
  }

  // How many tiles cover an axis.
  TEGULA_DEVICE int tile_count(int axis) const {
    constexpr detail::Dims tile_dims = dims;
    const uint32_t extent = tile_dims.extents[detail::axes - rank + axis];
    return static_cast<int>(detail::ceil_div<uint64_t>(span_.extent(axis), extent));
  }

  // Without a mask, the whole tile must lie in the tensor.

  TEGULA_DEVICE auto load(auto... index) const { return read<false>(index_of(index...)); }

  template <class... Indices>
  TEGULA_DEVICE auto load_masked(Indices... index) const {
    return read<true>(index_of(index...));
  }

  // With this padding in place of the view's.
  template <view_padding Padding, class... Indices>
  TEGULA_DEVICE auto load_masked(view_padding_constant<Padding>, Indices... index) const {
    partition_view padded = *this;
    padded.padding_ = detail::padding_value<T, Padding>();
    return padded.load_masked(index...);
  }

  template <view_padding Padding, detail::Index... Indices>
  TEGULA_DEVICE auto load_masked(Indices... index) const {
    return load_masked(view_padding_constant<Padding>{}, index...);
  }

  TEGULA_DEVICE void store(const detail::Tile auto& values, auto... index) const {
    write<false>(values, index_of(index...));
  }

  TEGULA_DEVICE void store_masked(const detail::Tile auto& values, auto... index) const {
    write<true>(values, index_of(index...));
  }

  // These two take the place of the tile's first element, which may be any, and are always masked.

  TEGULA_DEVICE auto load_at(auto... offset) const {
    return detail::load_tile<Shape, true, true>(span_, index_of(offset...), padding_, guard_);
  }

  template <detail::Tile Source>
  TEGULA_DEVICE void store_at(const Source& values, auto... offset) const {
    detail::store_tile<Shape, true, true>(span_, index_of(offset...), values, chain_);
  }

 private:
  template <class... Indices>
  TEGULA_DEVICE static detail::PerAxis index_of(Indices... index) {
    static_assert(sizeof...(Indices) == rank, "Give one index for each axis.");
    static_assert((detail::Index<Indices> && ...), "Indices are integers.");
    return detail::PerAxis::of(0, index...);
  }

  template <bool Masked>
  TEGULA_DEVICE auto read(detail::PerAxis index) const {
    if constexpr (!Masked)
      require_inside(
          index, "out of bounds: load() reads past the end of its tensor.\n  Use load_masked().");
    return detail::load_tile<Shape, Masked, false>(span_, index, padding_, guard_);
  }

  TEGULA_DEVICE void require_inside(detail::PerAxis index, const char* report) const {
    constexpr detail::Dims tile_dims = dims;
    const auto sizes = span_.mapping().sizes;
    for (int axis = detail::axes - rank; axis < detail::axes; ++axis) {
      const int64_t whole_tiles = sizes[axis] / tile_dims.extents[axis];
      arch::require(index[axis] >= 0 && index[axis] < whole_tiles, report);
    }
  }

  template <bool Masked, class Source>
  TEGULA_DEVICE void write(const Source& values, detail::PerAxis index) const {
    if constexpr (!Masked)
      require_inside(
          index,
          "out of bounds: store() writes past the end of its tensor.\n  Use store_masked().");
    detail::store_tile<Shape, Masked, false>(span_, index, values, chain_);
  }

  Span span_;
  T padding_ = {};
  detail::ReadGuard guard_;
  detail::StoreChain chain_;
};

}  // namespace tegula::tile
