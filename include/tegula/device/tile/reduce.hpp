// Reductions along an axis. The order is fixed, so results repeat bit for bit.
#pragma once

#include <tegula/device/tile/arithmetic.hpp>

namespace tegula::tile {
namespace detail {

// Combines the values whose index differs only in `Bits`, into the first of them.
template <int Bits, int Done = 0, class T, int Count, class Combine>
TEGULA_DEVICE void reduce_registers(T (&values)[Count], Combine combine) {
  if constexpr (Bits != 0) {
    constexpr int bit = Bits & -Bits;
    constexpr BitMap firsts = bits_of((Count - 1) & ~(Done | bit));
    constexpr int count = firsts.count();
    TEGULA_UNROLL
    for (int n = 0; n < count; ++n) {
      const int i = spread<firsts>(n);
      values[i] = combine(values[i], values[i | bit]);
    }
    reduce_registers<Bits - bit, Done | bit>(values, combine);
  }
}

// Combines each value with those of the threads whose index differs only in `Bits`.

template <int Bits, class T, int Count, class Combine>
TEGULA_DEVICE void reduce_lanes(T (&values)[Count], Combine combine) {
  TEGULA_UNROLL
  for (int bit = 1; bit < arch::warp_size; bit *= 2) {
    if ((Bits & bit) == 0) continue;
    TEGULA_UNROLL
    for (T& value : values) value = combine(value, from_lane(value, arch::lane_index() ^ bit));
  }
}

// The lanes that differ in `LaneBits` agree already, so the first speaks for them.
template <int Bits, int LaneBits, class T, int Count, class Combine>
TEGULA_DEVICE void reduce_warps(T (&values)[Count], Combine combine) {
  // The values travel in runs, each of which takes a row of scratch memory.
  constexpr int run = detail::min<int>(Count, vector_bytes / sizeof(T));
  using Run = Vector<T, run>;
  constexpr int bytes = sizeof(Run);
  constexpr int row_bytes = tile_threads * bytes;
  constexpr int rows = detail::min(Count / run, Scratch::bytes / row_bytes);
  constexpr int partners = bits_of(Bits).count();
  const int thread = arch::thread_index();
  TEGULA_UNROLL
  for (int first = 0; first < Count; first += rows * run) {
    Scratch::trade(
        [&](arch::SharedAddress start) {
          if ((thread & LaneBits) != 0) return;
          TEGULA_UNROLL
          for (int row = 0; row < rows; ++row) {
            Run own;
            TEGULA_UNROLL
            for (int i = 0; i < run; ++i) own[i] = values[first + row * run + i];
            arch::store_shared(start + thread * bytes + row * row_bytes, own);
          }
        },
        [&](arch::SharedAddress start) {
          TEGULA_UNROLL
          for (int n = 0; n < rows * partners; ++n) {
            const int row = n / partners;
            const int offset = spread<bits_of(Bits)>(n % partners) * bytes + row * row_bytes;
            const Run theirs =
                arch::load_shared<Run>(start + (thread & ~(Bits | LaneBits)) * bytes + offset);
            TEGULA_UNROLL
            for (int i = 0; i < run; ++i) {
              T& value = values[first + row * run + i];
              value = n % partners == 0 ? theirs[i] : combine(value, theirs[i]);
            }
          }
        });
  }
}

// The lanes that differ in `Bits` divide the values among them, so that each has fewer to take
// further. A lane's share ends up at the front.
template <int Bits, int Count, class T, class Combine>
TEGULA_DEVICE void divide_among_lanes(T* values, Combine combine) {
  if constexpr (Bits != 0) {
    constexpr int bit = Bits & -Bits;
    const int lane = arch::lane_index();
    const bool is_odd = (lane & bit) != 0;
    TEGULA_UNROLL
    for (int i = 0; i < Count / 2; ++i) {
      const T even = values[2 * i];
      const T odd = values[2 * i + 1];
      values[i] = combine(is_odd ? odd : even, from_lane(is_odd ? even : odd, lane ^ bit));
    }
    divide_among_lanes<Bits - bit, Count / 2>(values, combine);
  }
}

// Dividing costs a last shuffle, so it pays only while more than two bits are left.
TEGULA_HOST_DEVICE constexpr int dividing_bits(int bits, int count) {
  const int bit = bits & -bits & (arch::warp_size - 1);
  return count > 1 && bit != 0 && bits_of(bits).size > 2
             ? bit | dividing_bits(bits - bit, count / 2)
             : 0;
}

template <int Bits, class T, int Count, class Combine>
TEGULA_DEVICE void reduce_threads(T (&values)[Count], Combine combine) {
  constexpr int all_lane_bits = Bits & (arch::warp_size - 1);
  constexpr int dividing = dividing_bits(Bits, Count);
  constexpr int lane_bits = all_lane_bits - dividing;
  constexpr int sharers = bits_of(dividing).count();
  divide_among_lanes<dividing, Count>(values, combine);
  T own[Count / sharers];
  TEGULA_UNROLL
  for (int i = 0; i < Count / sharers; ++i) own[i] = values[i];
  reduce_lanes<lane_bits>(own, combine);
  if constexpr (Bits != all_lane_bits) reduce_warps<Bits - all_lane_bits, lane_bits>(own, combine);
  const int first = arch::lane_index() & (arch::warp_size - 1 - all_lane_bits);
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) {
    values[i] = own[i / sharers];
    if constexpr (sharers > 1)
      values[i] = from_lane(values[i], first | spread<bits_of(dividing)>(i % sharers));
  }
}

template <int Axis, class Result, Tile Source, class Combine>
TEGULA_DEVICE auto reduce(const Source& source, Combine combine) {
  constexpr Dims dims = Source::shape_type::dims;
  constexpr int axis = inner_axis<typename Source::shape_type, Axis>();
  constexpr Dims collapsed = with_extent(dims, axis, 1);
  constexpr int along = (dims.extents[axis] - 1) * dims.stride(axis);
  static_assert((Source::layout.block_weights() & along) == 0,
                "The blocks of a cluster hold different rows of this tile, and cannot combine "
                "them. Use TEGULA_TILE_CLUSTER=1, or fewer than 64 rows for each block.");

  constexpr Layout merged = relabelled(Source::layout, dims, collapsed);
  constexpr Layout layout = without_repeats(merged);
  constexpr int register_bits = Source::layout.registers.bits_for(along);
  constexpr int thread_bits = Source::layout.threads.bits_for(along);
  using Reduced = tile<Result, typename ShapeFrom<collapsed>::type, layout>;

  const auto values = held(source);
  Total<ElementOf<Source>> totals[Reduced::count];
  if (holds_tiles()) {
    // In pairs, since a single chain would wait for each result before the next.
    Total<ElementOf<Source>> own[Source::layout.registers.count()];
    TEGULA_UNROLL
    for (int i = 0; i < values.count; ++i) own[i] = values.registers[i];
    reduce_registers<register_bits>(own, combine);
    TEGULA_UNROLL
    for (int i = 0; i < Reduced::count; ++i)
      totals[i] = own[spread<source_registers(layout.registers, merged.registers)>(i)];
    reduce_threads<thread_bits>(totals, combine);
  }
  return generate<Reduced>([&](int i) { return static_cast<Result>(totals[i]); });
}

// Narrow integers and bools give ints.
template <Tile Source, class T = ElementOf<Source>>
using SumOf = conditional<is_floating<T>, T, Total<T>>;

}  // namespace detail

// Each leaves the axis with extent 1, so that its result broadcasts. Axis -1 is the last. It is a
// template argument, as in sum<1>(x), or a constant, as in sum(x, 1_ic).

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEGULA_REDUCTION(name, Result, ...)                                                  \
  template <auto Axis, detail::Tile Source>                                                  \
  TEGULA_DEVICE auto name(const Source& source, integral_constant<Axis> = {}) {              \
    return detail::reduce<Axis, Result>(source, [](auto a, auto b) { return __VA_ARGS__; }); \
  }
TEGULA_REDUCTION(sum, detail::SumOf<Source>, a + b)
TEGULA_REDUCTION(prod, detail::SumOf<Source>, a* b)
TEGULA_REDUCTION(reduce_bitand, detail::ElementOf<Source>, a& b)
TEGULA_REDUCTION(reduce_bitor, detail::ElementOf<Source>, a | b)
TEGULA_REDUCTION(reduce_bitxor, detail::ElementOf<Source>, a ^ b)
#undef TEGULA_REDUCTION

// NOLINTEND(bugprone-macro-parentheses)

template <auto Axis, detail::Tile Source>
TEGULA_DEVICE auto all_of(const Source& source, integral_constant<Axis> = {}) {
  return reduce_bitand<Axis>(element_cast<bool>(source));
}

template <auto Axis, detail::Tile Source>
TEGULA_DEVICE auto any_of(const Source& source, integral_constant<Axis> = {}) {
  return reduce_bitor<Axis>(element_cast<bool>(source));
}

template <auto Axis, nan_propagation_mode Nans = nan_propagation_mode::suppress_nan,
          detail::Tile Source>
TEGULA_DEVICE auto reduce_max(const Source& source, integral_constant<Axis> = {},
                              nan_propagation_mode_constant<Nans> = {}) {
  return detail::reduce<Axis, detail::ElementOf<Source>>(source,
                                                         detail::Choice<detail::Larger, Nans>{});
}

template <auto Axis, nan_propagation_mode Nans = nan_propagation_mode::suppress_nan,
          detail::Tile Source>
TEGULA_DEVICE auto reduce_min(const Source& source, integral_constant<Axis> = {},
                              nan_propagation_mode_constant<Nans> = {}) {
  return detail::reduce<Axis, detail::ElementOf<Source>>(source,
                                                         detail::Choice<detail::Smaller, Nans>{});
}

template <int Axis, detail::Tile Source>
TEGULA_DEVICE auto max(const Source& source) {
  return reduce_max<Axis>(source);
}

template <int Axis, detail::Tile Source>
TEGULA_DEVICE auto min(const Source& source) {
  return reduce_min<Axis>(source);
}

}  // namespace tegula::tile
