// A tensor seen as a grid of tiles.
#pragma once

#include <tegula/device/tile/elementwise.hpp>
#include <tegula/device/tile/tma_store.hpp>
#include <tegula/device/tile/window.hpp>

namespace tegula::tile {
namespace detail {

template <class Span, class Shape, bool Masked>
struct Load;

// A tile of an mma_input, which nothing writes. It is read where it is used: mma sends it through
// its pipeline, and other operations take it in the layout that they need.
template <class T, int Rank, class Shape, bool Masked>
struct Load<mma_input<T, Rank>, Shape, Masked> {
  using element_type = T;
  using shape_type = Shape;
  static constexpr bool is_lazy = true;
  static constexpr Layout layout = blocked_layout(Shape::dims, sizeof(T));

  mma_input<T, Rank> span;
  PerAxis index;
  T padding;

  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> in() const {
    return Window<const T, Shape, Masked>(span, index).template load<L>(padding);
  }

  template <class Other>
  TEGULA_DEVICE Load& operator=(const Other&) {
    static_assert(sizeof(Other) == 0,
                  "This variable stands for a tile of an mma_input. To assign to it, name its "
                  "type: tile<T, Shape> x = view.load(...).");
    return *this;
  }
};

// A tile of const elements. It is read at once, unless its tensor is steady. Then it makes no
// difference to read it where it is used, in the layout that is needed there, which spares the
// threads a trade. Once the kernel's body is inlined, the compiler knows which.
template <class T, int Rank, class Shape, bool Masked>
struct Load<tensor_span<const T, Rank>, Shape, Masked> {
  using element_type = T;
  using shape_type = Shape;
  static constexpr bool is_lazy = true;
  static constexpr Layout layout = blocked_layout(Shape::dims, sizeof(T));

  TEGULA_DEVICE Load(const tensor_span<const T, Rank>& span, PerAxis index, T padding)
      : window_(span, index), padding_(padding), is_held_(!span.is_steady()) {
    if (is_held_) held_ = window_.template load<layout>(padding);
  }

  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> in() const {
    // The blocks of a cluster cannot trade, and have no order among themselves anyway.
    if constexpr (can_exchange(layout, L)) {
      if (is_held_) return held_.template in<L>();
    }
    return window_.template load<L>(padding_);
  }

  template <TileOfShape<Shape> Other>
  TEGULA_DEVICE Load& operator=(const Other& other) {
    static_assert(cluster_blocks == 1 || sizeof(Other) == 0,
                  "To assign to a loaded tile in a cluster, name its type: tile<T, Shape> x = "
                  "view.load(...).");
    held_ = other;
    is_held_ = true;
    return *this;
  }

  TEGULA_DEVICE operator T() const requires OneElement<Shape> {
    if (is_held_) return held_;
    return window_.load_scalar(padding_);
  }

  TEGULA_DEVICE explicit operator float() const requires(OneElement<Shape>&& is_narrow_float<T>) {
    return operator T();
  }

 private:
  Window<const T, Shape, Masked> window_;
  T padding_;
  bool is_held_;
  tile<T, Shape, layout> held_ = {};
};

template <class Original>
struct TransposedLoad {
  using element_type = typename Original::element_type;
  using shape_type = typename ShapeFrom<transposed(Original::shape_type::dims)>::type;
  static constexpr bool is_lazy = true;
  static constexpr Layout layout = transposed_layout<Original>();

  Original original;

  template <Layout L>
  TEGULA_DEVICE tile<element_type, shape_type, L> in() const {
    constexpr Layout before = relabelled(L, shape_type::dims, Original::shape_type::dims, true);
    return renamed<shape_type, L>(original.template in<before>());
  }
};

template <class T, view_padding Padding>
TEGULA_DEVICE T padding_value() {
  static_assert(Padding == view_padding::zero || is_floating<T>, "Integers are padded with zeros.");
  if constexpr (Padding == view_padding::zero) return {};
  if constexpr (Padding == view_padding::positive_inf) return static_cast<T>(infinity);
  if constexpr (Padding == view_padding::negative_inf) return static_cast<T>(-infinity);
  if constexpr (Padding == view_padding::nan) return static_cast<T>(not_a_number);
}

}  // namespace detail

// The tensor cores read either orientation, so this costs mma nothing.
template <class T, int Rank, class Shape, bool Masked>
TEGULA_DEVICE auto transpose(const detail::Load<mma_input<T, Rank>, Shape, Masked>& load) {
  return detail::TransposedLoad<detail::Load<mma_input<T, Rank>, Shape, Masked>>{load};
}

// Indices count tiles, not elements.
template <class Span, class Shape>
class partition_view {
  using Element = typename Span::element_type;
  using T = detail::remove_const<Element>;
  static constexpr detail::Dims dims = detail::checked_dims<Shape>();
  static constexpr bool is_writable = detail::is_same<Element, T>;
  static constexpr bool is_plain_span = detail::is_same<Span, tensor_span<Element, Span::rank>>;
  static_assert(dims.rank == Span::rank, "A tile has as many axes as its tensor.");

 public:
  using span_type = Span;
  using view_tile_type = tile<T, Shape>;
  static constexpr int rank = Span::rank;

  TEGULA_DEVICE partition_view(const Span& span, Shape) : span_(span) {}

  // Masked loads give `padding` outside the tensor, instead of zero.
  template <class Padding>
  TEGULA_DEVICE partition_view(const Span& span, Shape, Padding padding)
      : span_(span), padding_(static_cast<T>(padding)) {
    static_assert(is_plain_span, "An mma_input is always padded with zeros.");
  }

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
    static_assert(Padding == view_padding::zero || is_plain_span,
                  "An mma_input is always padded with zeros.");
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
    check_read();
    return detail::Window<Element, Shape, true, true>(span_, index_of(offset...))
        .template load<detail::blocked_layout(dims, sizeof(T))>(padding_);
  }

  template <detail::Tile Source>
  TEGULA_DEVICE void store_at(const Source& values, auto... offset) const {
    check_write<Source>();
    detail::Window<Element, Shape, true, true>(span_, index_of(offset...)).store(values);
  }

 private:
  template <class... Indices>
  TEGULA_DEVICE static detail::PerAxis index_of(Indices... index) {
    static_assert(sizeof...(Indices) == rank, "Give one index for each axis.");
    static_assert((detail::Index<Indices> && ...), "Indices are integers.");
    return detail::PerAxis::of(0, index...);
  }

  TEGULA_DEVICE static void check_read() {
    static_assert(!detail::is_mma_output<Span>,
                  "An mma_output cannot be read. Declare the parameter as a tensor_span.");
    static_assert(
        !is_writable || detail::cluster_blocks == 1 || detail::rows_per_block(dims) < dims.rows(),
        "Each block of a cluster would read this tile, while another may write it. "
        "Make the tensor's elements const, or use TEGULA_TILE_CLUSTER=1.");
  }

  template <class Source>
  TEGULA_DEVICE static void check_write() {
    static_assert(is_writable, "This view's elements are const.");
    static_assert(detail::is_same<typename Source::shape_type, Shape>,
                  "The tile's shape is not the view's: use reshape.");
    static_assert(detail::is_same<typename Source::element_type, T>,
                  "The tile's element type is not the view's: use element_cast.");
  }

  template <bool Masked>
  TEGULA_DEVICE auto read(detail::PerAxis index) const {
    check_read();
    if constexpr (!Masked)
      require_inside(
          index, "out of bounds: load() reads past the end of its tensor.\n  Use load_masked().");
    if constexpr (is_writable) {
      return detail::Window<T, Shape, Masked>(span_, index)
          .template load<detail::blocked_layout(dims, sizeof(T))>(padding_);
    } else {
      return detail::Load<Span, Shape, Masked>{span_, index, padding_};
    }
  }

  TEGULA_DEVICE void require_inside(detail::PerAxis index, const char* report) const {
    constexpr detail::Dims tile_dims = dims;
    for (int axis = detail::axes - rank; axis < detail::axes; ++axis) {
      const int64_t whole_tiles = span_.mapping().sizes[axis] / tile_dims.extents[axis];
      arch::require(index[axis] >= 0 && index[axis] < whole_tiles, report);
    }
  }

  template <bool Masked, class Source>
  TEGULA_DEVICE void write(const Source& values, detail::PerAxis index) const {
    check_write<Source>();
    if constexpr (!Masked)
      require_inside(
          index,
          "out of bounds: store() writes past the end of its tensor.\n  Use store_masked().");
    constexpr bool suits_tma = detail::is_mma_output<Span> && detail::StorableByTma<Source>;
    if constexpr (suits_tma) {
      if (span_.connection.feed.uses_tma()) return detail::store_by_tma(span_, values, index);
    }
    if constexpr (!suits_tma || detail::has_copy_feed) {
      detail::Window<Element, Shape, Masked>(span_, index).store(values);
    }
  }

  Span span_;
  T padding_ = {};
};

}  // namespace tegula::tile
