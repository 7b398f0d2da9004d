// Moves a tile between registers and its place in a tensor.
#pragma once

#include <tegula/device/tile/packed.hpp>
#include <tegula/device/tile/place.hpp>
#include <tegula/device/tile/tile.hpp>

namespace tegula::tile::detail {

// For a tile whose elements are not gathered. A gather gives, for the element of that number in
// that register, its index along an axis of the tensor that has that stride and extent.
struct NoGather {
  static constexpr int64_t stride = 0;
  static constexpr int64_t extent = 1;

  TEGULA_DEVICE int64_t index_of(int /*register*/, int /*element*/) const { return 0; }
};

// If it is Masked, the tile may overhang.
template <class T, class Shape, bool Masked, class Gather = NoGather>
class Window {
  static constexpr Dims dims = Shape::dims;

 public:
  TEGULA_DEVICE explicit Window(const Place& place, const Gather& gather = {})
      : place_(place), gather_(gather) {}

  TEGULA_DEVICE const Place& place() const { return place_; }

  // Reads a tile of one element, for any thread.
  TEGULA_DEVICE T load_scalar(T padding) const {
    return is_inside(0, 0) ? arch::load_global(origin(), place_.policy) : padding;
  }

  template <Layout L>
  TEGULA_DEVICE tile<T, Shape, L> load(T padding) const {
    if constexpr (!L.follows_rows(dims)) {
      // The blocks of a cluster cannot trade, so each may have to read all rows.
      constexpr bool is_divided = can_exchange(blocked_layout(dims, sizeof(T)), L);
      constexpr int rows = is_divided ? rows_per_block(dims) : dims.rows();
      return load<blocked_layout(dims, sizeof(T), rows)>(padding).template in<L>();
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
            arch::load_global(reinterpret_cast<const Words*>(address), place_.policy);
      };
      const auto read_one = [&](int i, const T* address, bool inside) {
        packed.set(i, inside ? arch::load_global(address, place_.policy) : padding);
      };
      if (holds_tiles()) traverse<L>(read_run, read_one);
      return generate<Result>([&](int i) { return packed.get(i); });
    }
  }

  template <Tile Source>
  TEGULA_DEVICE void store(const Source& source, Addresses tensor) const {
    constexpr Layout layout =
        Source::layout.follows_rows(dims) ? Source::layout : blocked_layout(dims, sizeof(T));
    constexpr int count = layout.registers.count();
    const auto values = source.template in<layout>();
    Packed<T, count, run_of<T>(layout, dims.columns())> packed(values.registers);
    using Words = typename decltype(packed)::Words;
    const auto write_run = [&](int first, T* address, bool inside) {
      if (!inside) return;
      arch::store_global(reinterpret_cast<Words*>(address), packed.run_from(first), place_.policy);
    };
    const auto write_one = [&](int i, T* address, bool inside) {
      if (inside) arch::store_global(address, packed.get(i), place_.policy);
    };
    store_in_order(tensor, is_first_holder<layout>(),
                   [&]() TEGULA_INLINE_LAMBDA { traverse<layout>(write_run, write_one); });
  }

 private:
  // In the tensor, from one element of the tile to another.
  TEGULA_DEVICE int64_t distance(int from, int to, int64_t column_stride) const {
    return (coordinate<dims, 0>(to) - coordinate<dims, 0>(from)) * place_.strides[0] +
           (coordinate<dims, 1>(to) - coordinate<dims, 1>(from)) * place_.strides[1] +
           (coordinate<dims, 2>(to) - coordinate<dims, 2>(from)) * place_.strides[2] +
           (coordinate<dims, 3>(to) - coordinate<dims, 3>(from)) * place_.strides[3] +
           (coordinate<dims, 4>(to) - coordinate<dims, 4>(from)) * column_stride;
  }

  template <int Axis>
  TEGULA_DEVICE bool is_inside_along(int first, int step) const {
    if (coordinate<dims, Axis>(first | step) < place_.before[Axis]) return false;
    return coordinate<dims, Axis>(step) < place_.inside[Axis] - coordinate<dims, Axis>(first);
  }

  TEGULA_DEVICE bool is_inside(int first, int step) const {
    return !Masked || (is_inside_along<0>(first, step) & is_inside_along<1>(first, step) &
                       is_inside_along<2>(first, step) & is_inside_along<3>(first, step) &
                       is_inside_along<4>(first, step));
  }

  // Whether runs of this many elements are aligned, and never cross the tensor's edge.
  TEGULA_DEVICE bool has_runs_of(int run) const {
    constexpr int columns = dims.columns();
    const int64_t steps = gather_.stride | place_.strides[0] | place_.strides[1] |
                          place_.strides[2] | place_.strides[3] |
                          detail::min(place_.inside[column_axis], +columns) |
                          place_.before[column_axis];
    return place_.strides[column_axis] == 1 && (steps & (run - 1)) == 0 &&
           reinterpret_cast<uint64_t>(origin()) % (run * sizeof(T)) == 0;
  }

  // Visits this thread's elements as (first register, address, whether it is inside): in runs if
  // the tensor allows that, and else one by one.
  template <Layout L, class VisitRun, class VisitOne>
  TEGULA_DEVICE void traverse(VisitRun visit_run, VisitOne visit_one) const {
    constexpr int run = run_of<T>(L, dims.columns());
    if constexpr (run > 1) {
      if (has_runs_of(run)) return for_each<L, run>(1, visit_run);
    }
    for_each<L, 1>(place_.strides[column_axis], visit_one);
  }

  template <Layout L, int Run, class Visit>
  TEGULA_DEVICE void for_each(int64_t column_stride, Visit visit) const {
    constexpr int count = L.registers.count();
    const int first = first_element<L>();
    // One address that walks takes fewer registers than an offset for each element.
    T* address = origin() + distance(0, first, column_stride);
    TEGULA_UNROLL
    for (int i = 0; i < count; i += Run) {
      const int step = spread<L.registers>(i);
      if constexpr (is_same<Gather, NoGather>) {
        visit(i, address, is_inside(first, step));
      } else {
        const int64_t index = gather_.index_of(i, first | step);
        visit(i, address + index * gather_.stride,
              is_inside(first, step) & (index >= 0) & (index < gather_.extent));
      }
      address += distance(step, spread<L.registers>(i + Run), column_stride);
    }
  }

  TEGULA_DEVICE T* origin() const { return static_cast<T*>(place_.origin); }

  Place place_;
  Gather gather_;
};

}  // namespace tegula::tile::detail
