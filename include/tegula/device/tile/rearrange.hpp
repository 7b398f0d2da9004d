// Operations that put a tile's elements in other places. Most only rename the bits of a layout, so
// that no element moves until an operation needs it elsewhere.
#pragma once

#include <tegula/device/tile/deferred.hpp>

namespace tegula::tile {

// For permute: axis i of the result is the source's axis number Axes[i].
template <int... Axes>
struct dimension_map {
  dimension_map() = default;

  template <class... Constants>
  TEGULA_HOST_DEVICE constexpr explicit dimension_map(Constants...) {
    static_assert(detail::is_same<dimension_map, dimension_map<Constants::value...>>,
                  "These axes are not the map's.");
  }
};

template <auto... Axes>
dimension_map(integral_constant<Axes>...) -> dimension_map<Axes...>;

namespace detail {

template <class Change>
TEGULA_HOST_DEVICE constexpr Layout with_weights(Layout layout, Change change) {
  for (int& weight : layout.registers.weights) weight = change(weight);
  for (int& weight : layout.threads.weights) weight = change(weight);
  return {layout.registers, layout.threads};
}

// The axis along which a weight moves.
TEGULA_HOST_DEVICE constexpr int axis_of(int weight, Dims dims) {
  int axis = 0;
  while (axis < column_axis && weight < dims.stride(axis)) ++axis;
  return axis;
}

// For each axis of a result, the one of its source.
struct Permutation {
  int sources[axes];

  template <int... Axes>
  TEGULA_HOST_DEVICE static constexpr Permutation of() {
    constexpr int unused = axes - static_cast<int>(sizeof...(Axes));
    Permutation all = {{0, 1, 2, 3, 4}};
    [[maybe_unused]] int next = unused;
    ((all.sources[next++] = unused + Axes), ...);
    return all;
  }

  TEGULA_HOST_DEVICE constexpr Dims applied_to(Dims from) const {
    Dims to = from;
    for (int axis = 0; axis < axes; ++axis) to.extents[axis] = from.extents[sources[axis]];
    return to;
  }

  TEGULA_HOST_DEVICE constexpr Layout applied_to(Layout layout, Dims from) const {
    return with_weights(layout, [&](int weight) {
      int axis = 0;
      while (sources[axis] != axis_of(weight, from)) ++axis;
      return weight / from.stride(sources[axis]) * applied_to(from).stride(axis);
    });
  }
};

// The layout of two tiles side by side, whose elements' numbers get a new bit of that weight. Each
// thread keeps what it has of both. The new register bit is the first if that keeps rows together.
TEGULA_HOST_DEVICE constexpr Layout joined_layout(Layout half, int new_weight) {
  const Layout moved =
      with_weights(half, [&](int weight) { return weight >= new_weight ? 2 * weight : weight; });
  Layout layout = {{}, moved.threads};
  if (new_weight == 1) layout.registers.add(new_weight);
  for (int i = 0; i < moved.registers.size; ++i) layout.registers.add(moved.registers.weights[i]);
  if (new_weight != 1) layout.registers.add(new_weight);
  return layout;
}

// Along the axis, runs of `Run` elements come from a and from b in turn.
template <int Axis, int Run, Tile A, Tile B>
TEGULA_DEVICE auto join(const A& a, const B& b) {
  static_assert(is_same<typename A::shape_type, typename B::shape_type>,
                "cat and interleave take two tiles of one shape.");
  constexpr Dims half = A::shape_type::dims;
  constexpr Dims dims = with_extent(half, Axis, 2 * half.extents[Axis]);
  constexpr int new_weight = Run * half.stride(Axis);
  constexpr Layout layout = joined_layout(A::layout, new_weight);
  const auto first = held(a);
  const decltype(first) second(b);
  constexpr int count = decltype(first)::count;
  return generate<tile<ElementOf<A>, typename ShapeFrom<dims>::type, layout>>([&](int i) {
    const bool is_second = new_weight == 1 ? i % 2 == 1 : i >= count;
    const int own = new_weight == 1 ? i / 2 : i % count;
    return is_second ? second.registers[own] : first.registers[own];
  });
}

// The bits of an element's number that say in which piece of a tile it lies.
TEGULA_HOST_DEVICE constexpr int piece_bits(Dims whole, Dims piece) {
  int bits = 0;
  for (int axis = 0; axis < axes; ++axis)
    bits |= (whole.extents[axis] - piece.extents[axis]) * whole.stride(axis);
  return bits;
}

// The layout with each element numbered within its piece.
TEGULA_HOST_DEVICE constexpr Layout within_piece(Layout layout, Dims whole, Dims piece) {
  return with_weights(layout, [&](int weight) {
    const int axis = axis_of(weight, whole);
    return weight / whole.stride(axis) % piece.extents[axis] * piece.stride(axis);
  });
}

TEGULA_HOST_DEVICE constexpr bool fits_in(Dims inner, Dims outer) {
  for (int axis = 0; axis < axes; ++axis) {
    if (inner.extents[axis] > outer.extents[axis]) return false;
  }
  return inner.rank == outer.rank;
}

// The number of a piece's first element.
template <Dims Whole, Dims Piece>
TEGULA_DEVICE int start_of_piece(PerAxis index) {
  constexpr Dims whole = Whole;
  constexpr Dims piece = Piece;
  constexpr int strides[] = {whole.stride(0), whole.stride(1), whole.stride(2), whole.stride(3), 1};
  int start = 0;
  TEGULA_UNROLL
  for (int axis = 0; axis < axes; ++axis) {
    const int pieces = whole.extents[axis] / piece.extents[axis];
    arch::require(index[axis] >= 0 && index[axis] < pieces,
                  "out of bounds: extract() has an index outside its tile.\n"
                  "  Its indices count pieces, not elements.");
    start += static_cast<int>(index[axis] & (pieces - 1)) * piece.extents[axis] * strides[axis];
  }
  return start;
}

}  // namespace detail

// Repeats a tile, or a scalar, along the axes where it has extent 1 or that it lacks.
template <class Shape, class Source>
TEGULA_DEVICE auto broadcast(const Source& source, Shape = {}) {
  using Result = tile<detail::ElementOf<Source>, Shape>;
  constexpr detail::Dims common = detail::common_dims<Result, Source>();
  static_assert(common.size() == Shape::dims.size() && common.rank == Shape::dims.rank,
                "The tile does not broadcast to this shape: counting from the last axis, its "
                "extents must be the shape's or 1.");
  const detail::Broadcast<Shape::dims, Result::layout, Source> elements(source);
  return detail::generate<Result>([&](int i) { return elements[i]; });
}

template <detail::Tile Source, int... Axes>
TEGULA_DEVICE auto permute(const Source& source, dimension_map<Axes...>) {
  constexpr detail::Dims from = Source::shape_type::dims;
  constexpr bool is_valid = sizeof...(Axes) == from.rank &&
                            (0 | ... | (1 << (Axes & 15))) == (1 << from.rank) - 1 &&
                            ((Axes >= 0 && Axes < from.rank) && ...);
  static_assert(is_valid, "A dimension_map names each axis of the tile once, from 0.");
  if constexpr (is_valid) {
    constexpr detail::Permutation order = detail::Permutation::of<Axes...>();
    constexpr detail::Dims to = order.applied_to(from);
    constexpr detail::Layout layout = order.applied_to(Source::layout, from);
    constexpr bool transposes = order.sources[detail::row_axis] == detail::column_axis &&
                                order.sources[detail::column_axis] == detail::row_axis &&
                                order.sources[0] == 0 && order.sources[1] == 1;
    // A load then stays one, which mma can feed.
    if constexpr (transposes) {
      return transpose(source);
    } else {
      return detail::renamed<typename detail::ShapeFrom<to>::type, layout>(detail::held(source));
    }
  }
}

template <class Map, detail::Tile Source>
TEGULA_DEVICE auto permute(const Source& source) {
  return permute(source, Map{});
}

// Concatenates: along the axis, all of a and then all of b.
template <auto Axis, detail::Tile A, detail::Tile B>
TEGULA_DEVICE auto cat(const A& a, const B& b, integral_constant<Axis> = {}) {
  constexpr int axis = detail::inner_axis<typename A::shape_type, Axis>();
  constexpr int extent = A::shape_type::dims.extents[axis];
  return detail::join<axis, extent>(a, b);
}

// Along the axis: a[0], b[0], a[1], b[1] and so on.
template <auto Axis = -1, detail::Tile A, detail::Tile B>
TEGULA_DEVICE auto interleave(const A& a, const B& b, integral_constant<Axis> = {}) {
  return detail::join<detail::inner_axis<typename A::shape_type, Axis>(), 1>(a, b);
}

// Cuts a tile into pieces of this shape, and gives one. The indices count pieces.
template <detail::Tile Source, int... Extents, class... Indices>
TEGULA_DEVICE auto extract(const Source& source, shape<Extents...>, Indices... index) {
  using T = typename Source::element_type;
  using Piece = shape<Extents...>;
  constexpr detail::Dims whole = Source::shape_type::dims;
  constexpr detail::Dims piece = detail::checked_dims<Piece>();
  static_assert(detail::fits_in(piece, whole),
                "A piece has as many axes as its tile, and is no longer along any.");
  static_assert(sizeof...(Indices) == whole.rank, "Give one index for each axis.");
  static_assert((detail::Index<Indices> && ...), "Indices are integers.");
  constexpr int piece_bits = detail::piece_bits(whole, piece);
  constexpr detail::Layout from = detail::within_piece(Source::layout, whole, piece);
  constexpr bool stays_in_threads = Source::layout.threads.bits_for(piece_bits) == 0;
  constexpr detail::Layout to =
      stays_in_threads ? detail::without_repeats(from) : detail::blocked_layout(piece, sizeof(T));
  static_assert(stays_in_threads || Source::layout.block_weights() == 0,
                "The blocks of a cluster hold different rows of this tile, and cannot trade them. "
                "Use TEGULA_TILE_CLUSTER=1, or fewer than 64 rows for each block.");

  const auto values = detail::held(source);
  const int start = detail::start_of_piece<whole, piece>(detail::PerAxis::of(0, index...));
  auto result = zeros<tile<T, Piece, to>>();
  if (!detail::holds_tiles()) return result;
  const int first = detail::first_element<Source::layout>();
  const auto is_in_piece = [&](int i) {
    return ((first | detail::spread<Source::layout.registers>(i)) & piece_bits) == start;
  };
  if constexpr (stays_in_threads) {
    constexpr detail::BitMap targets = detail::source_registers(from.registers, to.registers);
    TEGULA_UNROLL
    for (int i = 0; i < values.count; ++i) {
      T& target = result.registers[detail::spread<targets>(i)];
      target = is_in_piece(i) ? T(values.registers[i]) : T(target);
    }
  } else {
    constexpr int copy_bits = Source::layout.threads.copy_bits();
    detail::send<piece, from, to, copy_bits>(values.registers, result.registers, is_in_piece);
  }
  return result;
}

template <class Shape, detail::Tile Source, detail::Index... Indices>
TEGULA_DEVICE auto extract(const Source& source, Indices... index) {
  return extract(source, Shape{}, index...);
}

}  // namespace tegula::tile
