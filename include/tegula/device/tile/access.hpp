// Chooses how a tile moves between its tensor and the block, for every kind of view.
#pragma once

#include <tegula/device/tile/deferred.hpp>
#include <tegula/device/tile/staged_store.hpp>

namespace tegula::tile::detail {

// A tile of const elements that no feed serves. It is read at once, unless its tensor is steady.
// Then it makes no difference to read it where it is used, in the layout that is needed there,
// which spares the threads a trade. Once the kernel's body is inlined, the compiler knows which.
template <class T, class Shape, bool Masked>
struct Load {
  using element_type = T;
  using shape_type = Shape;
  static constexpr bool is_lazy = true;
  static constexpr Layout layout = blocked_layout(Shape::dims, sizeof(T));

  TEGULA_DEVICE Load(const Place& place, bool is_steady, T padding)
      : window_(place), padding_(padding), is_held_(!is_steady), stores_(store_count()) {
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
    is_held_ = is_replaced_ = true;
    return *this;
  }

  TEGULA_DEVICE operator T() const requires OneElement<Shape> {
    if (is_held_) return held_;
    return window_.load_scalar(padding_);
  }

  TEGULA_DEVICE explicit operator float() const requires(OneElement<Shape>&& is_narrow_float<T>) {
    return operator T();
  }

  TEGULA_DEVICE bool is_steady() const { return !is_held_; }

  // Whether its place in memory still has its value.
  TEGULA_DEVICE bool is_in_memory() const {
    return !is_replaced_ && (!is_held_ || stores_ == store_count());
  }

  TEGULA_DEVICE T padding() const { return padding_; }

  TEGULA_DEVICE const Place& place() const { return window_.place(); }

 private:
  Window<T, Shape, Masked> window_;
  T padding_;
  bool is_held_;
  bool is_replaced_ = false;
  uint32_t stores_;  // their count at the load
  tile<T, Shape, layout> held_ = {};
};

// A ring also brings constant tiles of other types ahead, for they may be cast to an operand. In a
// cluster, a block would fetch rows that another one may be writing.
template <class Element>
TEGULA_HOST_DEVICE constexpr bool is_deferred(Dims dims) {
  using T = remove_const<Element>;
  constexpr bool is_const = !is_same<T, Element>;
  const bool may_be_cast = feed == Feed::ring && is_const && Scalar<T>;
  return feed != Feed::none && is_matrix(dims) && (is_const || cluster_blocks == 1) &&
         (is_tensor_core_type<T> || may_be_cast);
}

template <class Shape, class Element>
TEGULA_DEVICE void check_read() {
  constexpr Dims dims = Shape::dims;
  static_assert(!is_same<Element, remove_const<Element>> || cluster_blocks == 1 ||
                    rows_per_block(dims) < dims.rows(),
                "Each block of a cluster would read this tile, while another may write it. "
                "Make the tensor's elements const, or use TEGULA_TILE_CLUSTER=1.");
}

template <class Shape, class Element, class Source>
TEGULA_DEVICE void check_write() {
  static_assert(is_same<Element, remove_const<Element>>, "This view's elements are const.");
  static_assert(is_same<typename Source::shape_type, Shape>,
                "The tile's shape is not the view's: use reshape.");
  static_assert(is_same<typename Source::element_type, remove_const<Element>>,
                "The tile's element type is not the view's: use element_cast.");
}

// In both, with Shifted the index counts elements and not tiles.

template <class Shape, bool Masked, bool Shifted, class Element, int Rank>
TEGULA_DEVICE auto load_tile(const tensor_span<Element, Rank>& span, PerAxis index,
                             remove_const<Element> padding, const ReadGuard& guard) {
  using T = remove_const<Element>;
  check_read<Shape, Element>();
  if constexpr (is_deferred<Element>(Shape::dims)) {
    using Result = typename DeferredTile<T, Shape>::type;
    guard.before_load(span);
    return Result(typename Result::Matrix(Patch::of<Shape, Shifted>(span, index), padding));
  } else {
    if (!span.is_steady()) close_store();
    const Place place = Place::of<Shape, Shifted>(span, index);
    if constexpr (is_same<T, Element> || Shifted) {
      return Window<T, Shape, Masked>(place).template load<blocked_layout(Shape::dims, sizeof(T))>(
          padding);
    } else {
      return Load<T, Shape, Masked>(place, span.is_steady(), padding);
    }
  }
}

template <class Shape, bool Masked, bool Shifted, class Element, int Rank, Tile Source>
TEGULA_DEVICE void store_tile(const tensor_span<Element, Rank>& span, PerAxis index,
                              const Source& values, const StoreChain& chain) {
  using T = remove_const<Element>;
  check_write<Shape, Element, Source>();
  if constexpr (is_worth_staging<T>(Shape::dims, Source::layout)) {
    if (has_producer()) {
      return StagedStore<T>::store(held(values), Patch::of<Shape, Shifted>(span, index),
                                   Addresses::of(span), !Shifted && chain.extend());
    }
  }
  if constexpr (!is_worth_staging<T>(Shape::dims, Source::layout) || has_form_without_feed) {
    Window<T, Shape, Masked>(Place::of<Shape, Shifted>(span, index))
        .store(values, Addresses::of(span));
  }
}

}  // namespace tegula::tile::detail
