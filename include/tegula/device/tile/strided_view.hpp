// A tensor seen as tiles that start a fixed number of elements apart, with gaps or overlaps.
#pragma once

#include <tegula/device/tile/view.hpp>

namespace tegula::tile {

// Indices count steps.
template <class Span, class Shape>
class strided_view {
 public:
  using span_type = Span;
  using view_tile_type = typename partition_view<Span, Shape>::view_tile_type;
  static constexpr int rank = Span::rank;

  TEGULA_DEVICE strided_view(const Span& span, Shape shape, detail::Sizes<rank> steps)
      : tiles_(span, shape), steps_(steps) {}

  template <class... Indices>
  TEGULA_DEVICE auto load_masked(Indices... index) const {
    return load_from(detail::NumbersBelow<rank>{}, index...);
  }

  template <detail::Tile Source, class... Indices>
  TEGULA_DEVICE void store_masked(const Source& values, Indices... index) const {
    store_to(detail::NumbersBelow<rank>{}, values, index...);
  }

  TEGULA_DEVICE auto load(auto... index) const { return load_masked(index...); }

  TEGULA_DEVICE void store(const detail::Tile auto& values, auto... index) const {
    store_masked(values, index...);
  }

 private:
  template <int... Axis, class... Indices>
  TEGULA_DEVICE auto load_from(detail::Numbers<Axis...>, Indices... index) const {
    static_assert(sizeof...(Indices) == rank, "Give one index for each axis.");
    return tiles_.load_at(static_cast<int64_t>(index) * steps_.extent(Axis)...);
  }

  template <int... Axis, class Source, class... Indices>
  TEGULA_DEVICE void store_to(detail::Numbers<Axis...>, const Source& values,
                              Indices... index) const {
    static_assert(sizeof...(Indices) == rank, "Give one index for each axis.");
    tiles_.store_at(values, static_cast<int64_t>(index) * steps_.extent(Axis)...);
  }

  partition_view<Span, Shape> tiles_;
  detail::Sizes<rank> steps_;
};

}  // namespace tegula::tile
