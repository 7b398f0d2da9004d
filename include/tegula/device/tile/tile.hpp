// The tile: a small array that a block's threads hold together, in registers.
#pragma once

#include <tegula/device/tile/default_layout.hpp>
#include <tegula/device/tile/exchange.hpp>

namespace tegula::tile {
namespace detail {

// A tile, or a load that has not happened yet. Either gives its elements in any layout, by
// `in<Layout>()`, and names the one that suits it best as `layout`.
template <class T>
concept Tile = is_same<decltype(T::is_lazy), const bool>;

template <class T, class Shape>
concept TileOfShape = Tile<T> && is_same<typename T::shape_type, Shape>;

// `flag ? load : computed` compiles only if the implicit conversion goes one way. It leads to the
// type that users name, which is the load's for these.
template <class T>
concept TakesOthersIn = T::takes_others_in;

// The shape of the last `Rank` of these extents.
template <int Rank, int Outer, int... Inner>
TEGULA_HOST_DEVICE constexpr auto innermost() {
  if constexpr (Rank > sizeof...(Inner)) {
    return shape<Outer, Inner...>{};
  } else if constexpr (Rank == 0) {
    return shape<>{};
  } else {
    return innermost<Rank, Inner...>();
  }
}

// The shape type of D. GCC 12 crashes on a template argument that looks into D itself.
template <Dims D>
struct ShapeFrom {
  static constexpr Dims dims = D;
  using type = decltype(innermost<dims.rank, dims.extents[0], dims.extents[1], dims.extents[2],
                                  dims.extents[3], dims.extents[4]>());
};

// Where an axis that the user names lies among the five. Axis -1 is the last.
template <class Shape, int Axis>
TEGULA_HOST_DEVICE constexpr int inner_axis() {
  constexpr int rank = Shape::dims.rank;
  static_assert(Axis >= -rank && Axis < rank, "The tile has no such axis.");
  return detail::clamp(axes + (Axis < 0 ? Axis : Axis - rank), 0, +column_axis);
}

template <class Shape>
concept OneElement = Shape::dims.size() == 1;

template <class T>
inline constexpr bool is_narrow_float = is_floating<T> && !is_any<T, float, double>;

template <class Shape>
inline constexpr bool is_tile_shape = false;
template <int... Extents>
inline constexpr bool is_tile_shape<shape<Extents...>> =
    ((Extents > 0 && (Extents & (Extents - 1)) == 0) && ...);

// Small enough to have a layout, which then tells whether it fits.
template <class Shape>
inline constexpr bool is_small = true;
template <int... Extents>
inline constexpr bool is_small<shape<Extents...>> = (1.0 * ... * Extents) <= 1 << 22;

template <class Shape>
TEGULA_HOST_DEVICE constexpr Dims checked_dims() {
  static_assert(is_tile_shape<Shape>,
                "A tile's extents are powers of two. Round them up, and let load_masked and "
                "store_masked handle the overhang.");
  static_assert(is_small<Shape>,
                "This tile does not fit in registers. A block holds 128 KiB of one tile, such as "
                "128 x 256 floats.");
  return is_tile_shape<Shape> && is_small<Shape> ? Shape::dims
                                                 : Dims{Shape::dims.rank, {1, 1, 1, 1, 1}};
}

}  // namespace detail

// Tiles of one type and shape convert to each other, so users need never name the layout.
template <class T, class Shape,
          detail::Layout L = detail::default_layout<T>(detail::checked_dims<Shape>())>
class tile {
 public:
  using element_type = T;
  using shape_type = Shape;
  static constexpr bool is_lazy = false;
  static constexpr detail::Layout layout = L;
  static constexpr int count = L.registers.count();

  static_assert(count * sizeof(T) <= detail::max_bytes_per_thread,
                "This tile does not fit in registers. A block holds 128 KiB of one tile, such as "
                "128 x 256 floats; with TEGULA_TILE_CLUSTER=2 it may have twice the rows.");

  // This thread's share, which only the library touches.
  T registers[count];

  tile() = default;

  template <detail::TileOfShape<Shape> Other>
  TEGULA_DEVICE explicit(detail::TakesOthersIn<Other>) tile(const Other& other)
      : tile(converted(other)) {}

  template <detail::TileOfShape<Shape> Other>
  TEGULA_DEVICE tile& operator=(const Other& other) {
    return *this = converted(other);
  }

  template <detail::Layout To>
  TEGULA_DEVICE tile<T, Shape, To> in() const {
    tile<T, Shape, To> result;
    if (detail::holds_tiles()) detail::exchange<Shape::dims, L, To>(registers, result.registers);
    return result;
  }

  // A tile of one element is a scalar too. Its copies in other lanes may have been rounded
  // differently, and all threads must take the same branches.
  TEGULA_DEVICE operator T() const requires detail::OneElement<Shape> {
    return detail::as_scalar(registers[0]);
  }

  TEGULA_DEVICE explicit operator float() const
      requires(detail::OneElement<Shape>&& detail::is_narrow_float<T>) {
    return operator T();
  }

 private:
  template <class Other>
  TEGULA_DEVICE static tile converted(const Other& other) {
    static_assert(detail::is_same<typename Other::element_type, T>,
                  "These tiles have different element types: use element_cast.");
    return other.template in<L>();
  }
};

namespace detail {

// The elements of a tile or a load, in registers.
template <Tile Source>
TEGULA_DEVICE auto held(const Source& source) {
  return source.template in<Source::layout>();
}

// The tile whose register i holds value(i), called in the order of i.
template <class Result, class Value>
TEGULA_DEVICE Result generate(Value value) {
  if constexpr (Result::is_lazy) {
    return generate<typename Result::Held>(value);
  } else {
    Result result;
    if (holds_tiles()) {
      TEGULA_UNROLL
      for (int i = 0; i < Result::count; ++i) result.registers[i] = value(i);
    }
    return result;
  }
}

// The same registers, under another shape and layout.
template <class Shape, Layout L, class Source>
TEGULA_DEVICE auto renamed(const Source& source) {
  return generate<tile<typename Source::element_type, Shape, L>>(
      [&](int i) { return source.registers[i]; });
}

template <Tile Source>
TEGULA_HOST_DEVICE constexpr Layout transposed_layout() {
  constexpr Dims dims = Source::shape_type::dims;
  static_assert(dims.rank >= 2, "transpose needs two axes: reshape the tile first.");
  return relabelled(Source::layout, dims, transposed(dims), true);
}

}  // namespace detail

template <class Tile>
TEGULA_DEVICE Tile full(typename Tile::element_type value) {
  return detail::generate<Tile>([&](int) { return value; });
}

template <class Tile>
TEGULA_DEVICE Tile zeros() {
  return full<Tile>({});
}

template <class Tile>
TEGULA_DEVICE Tile ones() {
  return full<Tile>(static_cast<typename Tile::element_type>(1.0F));
}

// 0, 1, 2 and so on, in row-major order.
template <class Tile>
TEGULA_DEVICE Tile iota() {
  const int first = detail::first_element<Tile::layout>();
  return detail::generate<Tile>([&](int i) {
    return static_cast<typename Tile::element_type>(first |
                                                    detail::spread<Tile::layout.registers>(i));
  });
}

// The same elements in the same row-major order.
template <class Shape, detail::Tile Source>
TEGULA_DEVICE auto reshape(const Source& source, Shape = {}) {
  static_assert(detail::checked_dims<Shape>().size() == Source::shape_type::dims.size(),
                "reshape keeps the number of elements.");
  constexpr detail::Layout layout = {Source::layout.registers, Source::layout.threads};
  return detail::renamed<Shape, layout>(detail::held(source));
}

// Swaps the last two axes.
template <detail::Tile Source>
TEGULA_DEVICE auto transpose(const Source& source) {
  using Shape = typename detail::ShapeFrom<detail::transposed(Source::shape_type::dims)>::type;
  return detail::renamed<Shape, detail::transposed_layout<Source>()>(detail::held(source));
}

}  // namespace tegula::tile
