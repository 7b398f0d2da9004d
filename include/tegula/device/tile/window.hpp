// Moves a tile between registers and its place in a tensor.
#pragma once

#include <tegula/device/tile/packed.hpp>
#include <tegula/device/tile/tile.hpp>

namespace tegula::tile::detail {

// The part of a tensor that one tile covers. If it is Masked, the tile may overhang. If it is
// Shifted, its place is counted in elements and not in tiles, so it may overhang on both sides.
template <class Element, class Shape, bool Masked, bool Shifted = false>
class Window {
  using T = remove_const<Element>;
  static constexpr Dims dims = Shape::dims;

 public:
  template <int Rank>
  TEGULA_DEVICE Window(const tensor_span<Element, Rank>& span, PerAxis tile_index)
      : origin_(span.data()), policy_(static_cast<uint64_t>(span.property())) {
    cut<0>(span.mapping(), tile_index);
    cut<1>(span.mapping(), tile_index);
    cut<2>(span.mapping(), tile_index);
    cut<3>(span.mapping(), tile_index);
    cut<4>(span.mapping(), tile_index);
  }

  // Reads a tile of one element, for any thread.
  TEGULA_DEVICE T load_scalar(T padding) const {
    return is_inside(0, 0) ? arch::load_global(origin_, policy_) : padding;
  }

  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> load(T padding) const {
    if constexpr (!L.follows_rows(dims)) {
      return load<blocked_layout(dims, sizeof(T))>(padding).template in<L>();
    } else {
      using Result = tile<T, Shape, L>;
      constexpr int run = run_of<T>(L, dims.columns());
      Packed<T, Result::count, run> packed;
      using Words = typename decltype(packed)::Words;
      const auto read_run = [&](int first, const T* address, bool inside) {
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) packed.set(first + i, padding);
        if (!inside) return;
        packed.run_from(first) =
            arch::load_global(reinterpret_cast<const Words*>(address), policy_);
      };
      const auto read_one = [&](int i, const T* address, bool inside) {
        packed.set(i, inside ? arch::load_global(address, policy_) : padding);
      };
      if (holds_tiles()) traverse<L>(read_run, read_one);
      return generate<Result>([&](int i) { return packed.get(i); });
    }
  }

  template <Tile Source>
  TEGULA_DEVICE void store(const Source& source) const {
    constexpr Layout layout =
        Source::layout.follows_rows(dims) ? Source::layout : blocked_layout(dims, sizeof(T));
    constexpr int count = layout.registers.count();
    const auto values = source.template in<layout>();
    Packed<T, count, run_of<T>(layout, dims.columns())> packed(values.registers);
    using Words = typename decltype(packed)::Words;
    const auto write_run = [&](int first, T* address, bool inside) {
      if (!inside) return;
      arch::store_global(reinterpret_cast<Words*>(address), packed.run_from(first), policy_);
    };
    const auto write_one = [&](int i, T* address, bool inside) {
      if (inside) arch::store_global(address, packed.get(i), policy_);
    };
    store_in_order(is_first_holder<layout>(),
                   [&]() TEGULA_INLINE_LAMBDA { traverse<layout>(write_run, write_one); });
  }

 private:
  template <int Axis, int Rank>
  TEGULA_DEVICE void cut(const layout_strided_mapping<Rank>& mapping, PerAxis tile_index) {
    constexpr int extent = dims.extents[Axis];
    if constexpr (Axis >= axes - Rank && Shifted) {
      const int64_t offset = tile_index[Axis];
      const int64_t size = mapping.sizes[Axis];
      const bool touches = offset > -extent && offset < size;
      if (touches) origin_ += offset * mapping.strides[Axis];
      strides_[Axis] = extent > 1 ? mapping.strides[Axis] : 0;
      before_[Axis] = touches && offset < 0 ? static_cast<int>(-offset) : 0;
      inside_[Axis] = touches ? static_cast<int>(detail::min<int64_t>(size - offset, extent)) : 0;
    } else if constexpr (Axis >= axes - Rank) {
      // Unsigned, so that a tile far outside, on either side, cannot wrap round into the tensor.
      const uint64_t index = tile_index[Axis];
      const uint64_t size = mapping.sizes[Axis];
      const uint64_t left = index > size / extent ? 0 : size - index * extent;
      origin_ += index * extent * mapping.strides[Axis];
      strides_[Axis] = extent > 1 ? mapping.strides[Axis] : 0;
      inside_[Axis] = static_cast<int>(detail::min<uint64_t>(left, extent));
    }
  }

  // In the tensor, from one element of the tile to another.
  TEGULA_DEVICE int64_t distance(int from, int to, int64_t column_stride) const {
    return (coordinate<dims, 0>(to) - coordinate<dims, 0>(from)) * strides_[0] +
           (coordinate<dims, 1>(to) - coordinate<dims, 1>(from)) * strides_[1] +
           (coordinate<dims, 2>(to) - coordinate<dims, 2>(from)) * strides_[2] +
           (coordinate<dims, 3>(to) - coordinate<dims, 3>(from)) * strides_[3] +
           (coordinate<dims, 4>(to) - coordinate<dims, 4>(from)) * column_stride;
  }

  template <int Axis>
  TEGULA_DEVICE bool is_inside_along(int first, int step) const {
    if constexpr (Shifted) {
      if (coordinate<dims, Axis>(first | step) < before_[Axis]) return false;
    }
    return coordinate<dims, Axis>(step) < inside_[Axis] - coordinate<dims, Axis>(first);
  }

  TEGULA_DEVICE bool is_inside(int first, int step) const {
    return !Masked || (is_inside_along<0>(first, step) & is_inside_along<1>(first, step) &
                       is_inside_along<2>(first, step) & is_inside_along<3>(first, step) &
                       is_inside_along<4>(first, step));
  }

  // Whether runs of this many elements are aligned, and never cross the tensor's edge.
  TEGULA_DEVICE bool has_runs_of(int run) const {
    const int64_t steps = strides_[0] | strides_[1] | strides_[2] | strides_[3] |
                          inside_[column_axis] | before_[column_axis];
    return strides_[column_axis] == 1 && (steps & (run - 1)) == 0 &&
           reinterpret_cast<uint64_t>(origin_) % (run * sizeof(T)) == 0;
  }

  // Visits this thread's elements as (first register, address, whether it is inside): in runs if
  // the tensor allows that, and else one by one.
  template <Layout L, class VisitRun, class VisitOne>
  TEGULA_DEVICE void traverse(VisitRun visit_run, VisitOne visit_one) const {
    constexpr int run = run_of<T>(L, dims.columns());
    if constexpr (run > 1) {
      if (has_runs_of(run)) return for_each<L, run>(1, visit_run);
    }
    for_each<L, 1>(strides_[column_axis], visit_one);
  }

  template <Layout L, int Run, class Visit>
  TEGULA_DEVICE void for_each(int64_t column_stride, Visit visit) const {
    constexpr int count = L.registers.count();
    const int first = first_element<L>();
    // One address that walks takes fewer registers than an offset for each element.
    Element* address = origin_ + distance(0, first, column_stride);
    TEGULA_UNROLL
    for (int i = 0; i < count; i += Run) {
      const int step = spread<L.registers>(i);
      visit(i, address, is_inside(first, step));
      address += distance(step, spread<L.registers>(i + Run), column_stride);
    }
  }

  Element* origin_;
  int64_t strides_[axes] = {};
  int before_[axes] = {};               // how much of the tile lies before the tensor
  int inside_[axes] = {1, 1, 1, 1, 1};  // and how much before the tensor's end
  arch::CachePolicy policy_;
};

}  // namespace tegula::tile::detail
