// Moves a tile between registers and its place in a tensor.
#pragma once

#include <tegula/device/tile/tile.hpp>

namespace tegula::tile::detail {

// A thread's elements on their way to or from memory, which takes them in runs. Narrow ones share a
// register. The compiler would else unpack each run as it arrives, and so wait for it.
template <class T, int Count, int Run>
class Packed {
  static constexpr int per_word = detail::max<int>(1, detail::min<int>(Run, 4 / sizeof(T)));
  static constexpr int bits = 8 * sizeof(T);
  using Bits = conditional<sizeof(T) == 1, uint8_t, uint16_t>;
  using Word =
      conditional<per_word == 1, T, conditional<per_word * bits == 16, uint16_t, uint32_t>>;

 public:
  using Words = Vector<Word, Run / per_word>;

  TEGULA_DEVICE Words& run_from(int i) { return runs_[i / Run]; }

  TEGULA_DEVICE T get(int i) const {
    const Word word = runs_[i / Run][i % Run / per_word];
    if constexpr (per_word == 1) {
      return word;
    } else {
      return bit_cast<T>(static_cast<Bits>(word >> i % per_word * bits));
    }
  }

  // In the order of i.
  TEGULA_DEVICE void set(int i, T value) {
    Word& word = runs_[i / Run][i % Run / per_word];
    if constexpr (per_word == 1) {
      word = value;
    } else {
      const Word own = Word{bit_cast<Bits>(value)} << i % per_word * bits;
      word = i % per_word == 0 ? own : word | own;
    }
  }

 private:
  Words runs_[Count / Run];
};

// The part of a tensor that one tile covers. If it is Masked, the tile may overhang.
template <class Element, class Shape, bool Masked>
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
  }

  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> load(T padding) const {
    if constexpr (!L.follows_rows(dims)) {
      return load<blocked_layout(dims, sizeof(T))>(padding).template in<L>();
    } else {
      using Result = tile<T, Shape, L>;
      constexpr int run = run_of(L);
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
    order_accesses();
    if (!holds_tiles() || !is_first_holder<layout>()) return;

    Packed<T, count, run_of(layout)> packed;
    using Words = typename decltype(packed)::Words;
    TEGULA_UNROLL
    for (int i = 0; i < count; ++i) packed.set(i, values.registers[i]);
    const auto write_run = [&](int first, T* address, bool inside) {
      if (!inside) return;
      arch::store_global(reinterpret_cast<Words*>(address), packed.run_from(first), policy_);
    };
    const auto write_one = [&](int i, T* address, bool inside) {
      if (inside) arch::store_global(address, packed.get(i), policy_);
    };
    traverse<layout>(write_run, write_one);
  }

 private:
  template <int Axis, int Rank>
  TEGULA_DEVICE void cut(const layout_strided_mapping<Rank>& mapping, PerAxis tile_index) {
    constexpr int extent = dims.extents[Axis];
    if constexpr (Axis >= axes - Rank) {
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
           (coordinate<dims, 3>(to) - coordinate<dims, 3>(from)) * column_stride;
  }

  template <int Axis>
  TEGULA_DEVICE bool is_inside(int first, int step) const {
    return coordinate<dims, Axis>(step) < inside_[Axis] - coordinate<dims, Axis>(first);
  }

  // Whether runs of this many elements are aligned, and never cross the tensor's edge.
  TEGULA_DEVICE bool has_runs_of(int run) const {
    const int64_t steps = strides_[0] | strides_[1] | strides_[2] | inside_[column_axis];
    return strides_[column_axis] == 1 && (steps & (run - 1)) == 0 &&
           reinterpret_cast<uint64_t>(origin_) % (run * sizeof(T)) == 0;
  }

  // How many of a thread's elements can move as one.
  TEGULA_HOST_DEVICE static constexpr int run_of(Layout layout) {
    constexpr int widest = detail::min<int>(vector_bytes / sizeof(T), dims.columns());
    return detail::min(layout.registers.contiguous(), widest);
  }

  // Visits this thread's elements as (first register, address, whether it is inside): in runs if
  // the tensor allows that, and else one by one.
  template <Layout L, class VisitRun, class VisitOne>
  TEGULA_DEVICE void traverse(VisitRun visit_run, VisitOne visit_one) const {
    constexpr int run = run_of(L);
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
      const bool inside = !Masked || (is_inside<0>(first, step) & is_inside<1>(first, step) &
                                      is_inside<2>(first, step) & is_inside<3>(first, step));
      visit(i, address, inside);
      address += distance(step, spread<L.registers>(i + Run), column_stride);
    }
  }

  Element* origin_;
  int64_t strides_[axes] = {};
  int inside_[axes] = {1, 1, 1, 1};  // how much of the tile lies in the tensor
  arch::CachePolicy policy_;
};

}  // namespace tegula::tile::detail
