// The tile that a matrix load gives in a kernel with a feed. For the tensor cores' types it is also
// the one that a user names as tile<T, Shape>, so that naming it loses nothing. Neither do
// transposing it, casting it to its own type, or adding and removing axes of extent 1.
#pragma once

#include <tegula/device/tile/elementwise.hpp>
#include <tegula/device/tile/loaded_matrix.hpp>

namespace tegula::tile {
namespace detail {

template <Layout L>
concept Defers = L.deferral != Deferral::none;

template <class T, class Shape, Deferral Kind = Deferral::as_stored>
struct DeferredTile {
  static constexpr Layout layout = deferred_layout(Shape::dims, sizeof(T), Kind);
  using type = tile<T, Shape, layout>;
};

template <class T>
concept Deferred = Tile<T> && is_same<decltype(T::is_transposed), const bool>;

template <class T>
concept DeferredOperand = Deferred<T> && is_tensor_core_type<typename T::element_type>;

}  // namespace detail

template <class T, class Shape, detail::Layout L>
requires detail::Defers<L>

class tile<T, Shape, L> {
 public:
  using element_type = T;
  using shape_type = Shape;
  static constexpr bool is_lazy = true;
  static constexpr bool is_transposed = L.deferral == detail::Deferral::transposed;
  static constexpr bool takes_others_in = detail::is_named_as_operand<T>;
  static constexpr detail::Layout layout = {L.registers, L.threads, L.summer};

 private:
  static constexpr detail::Dims seen = detail::squeezed(Shape::dims);
  static constexpr detail::Dims stored = is_transposed ? detail::transposed(seen) : seen;
  using StoredShape = typename detail::ShapeFrom<stored>::type;

 public:
  using Held = tile<T, Shape, layout>;
  using Matrix = detail::LoadedMatrix<T, StoredShape>;

  // Only the library touches this.
  Matrix matrix;

  tile() = default;

  TEGULA_DEVICE explicit tile(const Matrix& matrix) : matrix(matrix) {}

  template <detail::TileOfShape<Shape> Other>
  TEGULA_DEVICE explicit(detail::Deferred<Other> ? is_transposed : !takes_others_in)
      tile(const Other& other)
      : matrix(detail::renamed<StoredShape, Matrix::layout>(Held(other))) {}

  template <detail::TileOfShape<Shape> Other>
  TEGULA_DEVICE tile& operator=(const Other& other) {
    return *this = tile(other);
  }

  template <detail::Layout To>
  TEGULA_DEVICE tile<T, Shape, To> in() const {
    constexpr detail::Layout wanted =
        is_transposed ? detail::relabelled(To, seen, stored, true) : To;
    return detail::renamed<Shape, To>(matrix.template in<wanted>());
  }
};

namespace detail {

template <class Shape, bool IsTransposed, Deferred Source>
TEGULA_DEVICE auto seen_as(const Source& source) {
  constexpr Deferral kind = IsTransposed ? Deferral::transposed : Deferral::as_stored;
  return typename DeferredTile<typename Source::element_type, Shape, kind>::type(source.matrix);
}

template <class Source, class Shape>
concept KeepsItsMatrices = squeezed(Source::shape_type::dims)
== squeezed(Shape::dims) && is_matrix(Shape::dims);

template <class Source>
concept HasRowsLast = long_axes_of(Source::shape_type::dims)
.row == row_axis;

}  // namespace detail

template <detail::DeferredOperand Source>

requires detail::HasRowsLast<Source> TEGULA_DEVICE auto transpose(const Source& source) {
  constexpr detail::Dims dims = detail::transposed(Source::shape_type::dims);
  return detail::seen_as<typename detail::ShapeFrom<dims>::type, !Source::is_transposed>(source);
}

template <class Shape, detail::DeferredOperand Source>

requires detail::KeepsItsMatrices<Source, Shape> TEGULA_DEVICE auto reshape(const Source& source,
                                                                            Shape = {}) {
  return detail::seen_as<Shape, Source::is_transposed>(source);
}

template <class T, detail::DeferredOperand Source>

requires detail::is_same<T, typename Source::element_type> TEGULA_DEVICE auto element_cast(
    const Source& source) {
  return source;
}

}  // namespace tegula::tile
