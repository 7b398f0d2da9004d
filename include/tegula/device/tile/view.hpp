// A tensor seen as a grid of tiles.
#pragma once

#include <tegula/device/tile/tma_store.hpp>
#include <tegula/device/tile/window.hpp>

namespace tegula::tile {
namespace detail {

// A tile of a read-only tensor that has not been read yet. Whatever uses it decides how it is read:
// mma sends it through its pipeline, and other operations take it in the layout that they need.
template <class Span, class Shape, bool Masked>
struct Load {
  using element_type = remove_const<typename Span::element_type>;
  using shape_type = Shape;
  static constexpr bool is_lazy = true;
  static constexpr Layout layout = blocked_layout(Shape::dims, sizeof(element_type));

  Span span;
  PerAxis index;
  element_type padding;

  template <Layout L>
  TEGULA_DEVICE tile<element_type, Shape, L> in() const {
    return Window<typename Span::element_type, Shape, Masked>(span, index)
        .template load<L>(padding);
  }

  template <class Other>
  TEGULA_DEVICE Load& operator=(const Other&) {
    static_assert(sizeof(Other) == 0,
                  "This variable is a load that has not happened yet. To assign to it, name its "
                  "type: tile<T, Shape> x = view.load(...).");
    return *this;
  }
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
  static_assert(dims.rank == Span::rank, "A tile has as many axes as its tensor.");

 public:
  static constexpr int rank = Span::rank;

  TEGULA_DEVICE partition_view(const Span& span, Shape) : span_(span) {}

  // Masked loads give `padding` outside the tensor, instead of zero.
  template <class Padding>
  TEGULA_DEVICE partition_view(const Span& span, Shape, Padding padding)
      : span_(span), padding_(static_cast<T>(padding)) {
    static_assert(detail::is_same<Span, tensor_span<Element, rank>>,
                  "An mma_input is always padded with zeros.");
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

  TEGULA_DEVICE auto load_masked(auto... index) const { return read<true>(index_of(index...)); }

  TEGULA_DEVICE void store(const detail::Tile auto& values, auto... index) const {
    write<false>(values, index_of(index...));
  }

  TEGULA_DEVICE void store_masked(const detail::Tile auto& values, auto... index) const {
    write<true>(values, index_of(index...));
  }

 private:
  template <class... Indices>
  TEGULA_DEVICE static detail::PerAxis index_of(Indices... index) {
    static_assert(sizeof...(Indices) == rank, "Give one index for each axis.");
    static_assert((!detail::is_floating<Indices> && ...), "Indices are integers, and count tiles.");
    return detail::PerAxis::of(0, index...);
  }

  template <bool Masked>
  TEGULA_DEVICE auto read(detail::PerAxis index) const {
    static_assert(!detail::is_mma_output<Span>,
                  "An mma_output cannot be read. Declare the parameter as a tensor_span.");
    const detail::Load<Span, Shape, Masked> load = {span_, index, padding_};
    if constexpr (is_writable) {
      static_assert(detail::cluster_blocks == 1 || detail::rows_per_block(dims) < dims.rows(),
                    "Each block of a cluster would read this tile, while another may write it. "
                    "Make the tensor's elements const, or use TEGULA_TILE_CLUSTER=1.");
      detail::order_accesses();
      return detail::held(load);
    } else {
      return load;
    }
  }

  template <bool Masked, class Source>
  TEGULA_DEVICE void write(const Source& values, detail::PerAxis index) const {
    static_assert(is_writable, "This view's elements are const.");
    static_assert(detail::is_same<typename Source::shape_type, Shape>,
                  "The tile's shape is not the view's: use reshape.");
    static_assert(detail::is_same<typename Source::element_type, T>,
                  "The tile's element type is not the view's: use element_cast.");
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
