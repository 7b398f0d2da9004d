// A tensor whose tiles take any rows, or any indices along another axis, that a tile lists.
#pragma once

#include <tegula/device/tile/access.hpp>

namespace tegula::tile {
namespace detail {

// The two kinds of gather for a Window: from a tile of indices, and from their list in memory.

template <class Indices>
struct GatherByTile {
  Indices indices;
  int64_t stride;
  int64_t extent;

  TEGULA_DEVICE int64_t index_of(int i, int /*element*/) const { return indices[i]; }
};

template <int Columns>
struct GatherByList {
  RowIndices rows;
  int64_t stride;
  int64_t extent;

  TEGULA_DEVICE int64_t index_of(int /*i*/, int element) const { return rows[element / Columns]; }
};

template <class Indices>
inline constexpr bool is_loaded_list = false;
template <int Count, bool Masked>
inline constexpr bool is_loaded_list<Load<int, shape<Count>, Masked>> = true;

}  // namespace detail

// Each access takes a tile of indices for `Axis`, and for each other axis the element at which the
// tile starts. Whatever lies outside the tensor loads as zero, and is not stored.
template <class Span, class Shape, int Axis>
class gather_scatter_view {
  using Element = typename Span::element_type;
  using T = detail::remove_const<Element>;
  static constexpr detail::Dims dims = detail::checked_dims<Shape>();
  static constexpr int axis = detail::inner_axis<Shape, Axis>();
  static constexpr int count = dims.extents[axis];
  static_assert(dims.rank == Span::rank, "A tile has as many axes as its tensor.");

 public:
  using span_type = Span;
  using view_tile_type = tile<T, Shape>;
  static constexpr int rank = Span::rank;

  TEGULA_DEVICE gather_scatter_view(const Span& span, Shape, integral_constant<Axis>)
      : span_(span) {}

  template <class... Indices>
  TEGULA_DEVICE auto load_masked(const Indices&... index) const {
    detail::check_read<Shape, Element>();
    const detail::Place place = place_of(detail::NumbersBelow<rank>{}, index...);
    const auto indices = indices_among(index...);
    detail::close_store();
    if constexpr (can_be_fed<detail::remove_const<decltype(indices)>>) {
      using Result = typename detail::DeferredTile<T, Shape>::type;
      if (indices.is_in_memory())
        return Result(load_listed<typename Result::Matrix>(place, indices));
      if constexpr (detail::is_hopeful) {
        detail::give_up_hope();
      } else {
        return Result(load_by_tile<Result::layout>(place, indices));
      }
    } else {
      return load_by_tile<detail::blocked_layout(dims, sizeof(T))>(place, indices);
    }
  }

  // Of several rows with one index, any may be the last.
  template <detail::Tile Source, class... Indices>
  TEGULA_DEVICE void store_masked(const Source& values, const Indices&... index) const {
    detail::check_write<Shape, Element, Source>();
    constexpr detail::Layout layout = Source::layout.follows_rows(dims)
                                          ? Source::layout
                                          : detail::blocked_layout(dims, sizeof(T));
    window<layout>(place_of(detail::NumbersBelow<rank>{}, index...), indices_among(index...))
        .store(values.template in<layout>(), detail::Addresses::of(span_));
  }

  TEGULA_DEVICE auto load(const auto&... index) const { return load_masked(index...); }

  TEGULA_DEVICE void store(const detail::Tile auto& values, const auto&... index) const {
    store_masked(values, index...);
  }

 private:
  // A feed holds no tiles, so it gathers only by a list that it can read for itself.
  template <class Indices>
  static constexpr bool can_be_fed =
      detail::is_loaded_list<Indices>&& rank == 2 && Axis == 0 &&
      detail::is_deferred<Element>(dims) && detail::counts_stores&& detail::cluster_blocks == 1;

  template <int Number = 0, class First, class... Rest>
  TEGULA_DEVICE static const auto& indices_among(const First& first, const Rest&... rest) {
    if constexpr (detail::axes - rank + Number == axis) {
      static_assert(detail::TileOfShape<First, shape<count>> &&
                        !detail::is_floating<detail::ElementOf<First>>,
                    "The gathered axis takes a tile of integers, one for each of its elements.");
      return first;
    } else {
      return indices_among<Number + 1>(rest...);
    }
  }

  // With the gathered axis left to the Window's gather.
  template <int... Number, class... Indices>
  TEGULA_DEVICE detail::Place place_of(detail::Numbers<Number...>, const Indices&... index) const {
    static_assert(sizeof...(Indices) == rank, "Give one index for each axis.");
    const auto offset = [](const auto& value, auto number) -> int64_t {
      if constexpr (detail::axes - rank + decltype(number)::value == axis) {
        return 0;
      } else {
        return value;
      }
    };
    detail::Place place = detail::Place::of<Shape, true>(
        span_, detail::PerAxis::of(0, offset(index, integral_constant<Number>{})...));
    place.strides[axis] = 0;
    place.inside[axis] = count;
    return place;
  }

  template <detail::Layout L, class Indices>
  TEGULA_DEVICE auto window(const detail::Place& place, const Indices& indices) const {
    constexpr detail::Dims along = detail::with_extent({rank, {1, 1, 1, 1, 1}}, axis, count);
    const auto upright = reshape<typename detail::ShapeFrom<along>::type>(indices);
    using Elements = detail::Broadcast<dims, L, detail::remove_const<decltype(upright)>>;
    const auto& mapping = span_.mapping();
    return detail::Window<T, Shape, true, detail::GatherByTile<Elements>>(
        place, {Elements(upright), mapping.strides[axis], mapping.sizes[axis]});
  }

  template <detail::Layout L, class Indices>
  TEGULA_DEVICE auto load_by_tile(const detail::Place& place, const Indices& indices) const {
    return window<L>(place, indices).template load<L>(T{});
  }

  template <class Matrix, class Indices>
  TEGULA_DEVICE Matrix load_listed(const detail::Place& place, const Indices& indices) const {
    const detail::Place& list = indices.place();
    const detail::RowIndices rows = {true,
                                     static_cast<const int*>(list.origin),
                                     list.strides[detail::column_axis],
                                     detail::min(list.inside[detail::column_axis], +count),
                                     span_.extent(0),
                                     indices.padding()};
    guard_.before_load(span_);
    if (!indices.is_steady())
      detail::let_holders_write(detail::Addresses::of(
          tensor_span<const int, 1>(rows.first, {extents{count}, extents{rows.stride}})));
    detail::Patch patch = {place};
    patch.place.strides[axis] = span_.stride(0);
    patch.place.rows = rows;
    const detail::Window<T, typename Matrix::Held::shape_type, true,
                         detail::GatherByList<dims.columns()>>
        window(place, {rows, span_.stride(0), rows.limit});
    return Matrix(patch, T{}, [&](auto...) { return window.template load<Matrix::layout>(T{}); });
  }

  Span span_;
  detail::ReadGuard guard_;
};

template <class Span, class Shape, auto Axis>
gather_scatter_view(Span, Shape, integral_constant<Axis>) -> gather_scatter_view<Span, Shape, Axis>;

}  // namespace tegula::tile
