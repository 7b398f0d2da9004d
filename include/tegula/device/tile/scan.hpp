// Inclusive scans along an axis. The order is fixed, so results repeat bit for bit.
//
// Each step joins neighbouring runs of the axis in pairs, and gives the total of the lower run to
// every element of the upper one:
//
//   runs of 1   a | b | c | d
//   runs of 2   a   a+b | c   c+d
//   runs of 4   a   a+b   (a+b)+c   (a+b)+(c+d)
//
// The other run's total is in another register, lane or warp, as the layout has it.
#pragma once

#include <tegula/device/tile/reduce.hpp>

namespace tegula::tile {
namespace detail {

// The values of the thread whose index differs in `Bit`.
template <int Bit, class T, int Count>
TEGULA_DEVICE void from_partner(const T (&own)[Count], T (&theirs)[Count]) {
  if constexpr (Bit < arch::warp_size) {
    TEGULA_UNROLL
    for (int i = 0; i < Count; ++i) theirs[i] = from_lane(own[i], arch::lane_index() ^ Bit);
  } else {
    constexpr int bytes = sizeof(T);
    constexpr int rows = detail::min(Count, Scratch::bytes / (tile_threads * bytes));
    const int thread = arch::thread_index();
    TEGULA_UNROLL
    for (int first = 0; first < Count; first += rows) {
      Scratch::trade(
          [&](arch::SharedAddress start) {
            TEGULA_UNROLL
            for (int i = 0; i < rows; ++i)
              arch::store_shared(start + (i * tile_threads + thread) * bytes, own[first + i]);
          },
          [&](arch::SharedAddress start) {
            TEGULA_UNROLL
            for (int i = 0; i < rows; ++i)
              theirs[first + i] =
                  arch::load_shared<T>(start + (i * tile_threads + (thread ^ Bit)) * bytes);
          });
    }
  }
}

TEGULA_HOST_DEVICE constexpr BitMap without_weight(BitMap map, int unwanted) {
  BitMap rest;
  for (int i = 0; i < map.size; ++i) {
    if (map.weights[i] != unwanted) rest.add(map.weights[i]);
  }
  return rest;
}

// Takes the steps for the bits of an element's number from `Weight` on, below `End`. A thread has
// one total for each run that it has a part of, and `Runs` maps them to elements.
template <Layout L, BitMap Runs, int Weight, int End, class T, int Count, int RunCount,
          class Combine>
TEGULA_DEVICE void scan_steps(T (&values)[Count], const T (&totals)[RunCount], Combine combine) {
  if constexpr (Weight < End) {
    constexpr BitMap pairs = without_weight(Runs, Weight);
    constexpr int pair_count = pairs.count();
    constexpr int register_bit = Runs.bits_for(Weight);
    constexpr int thread_bit = L.threads.bits_for(Weight);
    const bool has_upper_run = (arch::thread_index() & thread_bit) != 0;

    T lower[pair_count];
    T joined[pair_count];
    if constexpr (thread_bit != 0) from_partner<thread_bit>(totals, lower);
    TEGULA_UNROLL
    for (int i = 0; i < pair_count; ++i) {
      const int run = spread<source_registers(pairs, Runs)>(i);
      if constexpr (thread_bit == 0) lower[i] = totals[run];
      // Where this thread has the lower run the two are swapped, which changes no sum or product.
      joined[i] = combine(lower[i], totals[run | register_bit]);
    }
    TEGULA_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (has_upper_run || (spread<L.registers>(i) & Weight) != 0)
        values[i] = combine(lower[spread<source_registers(L.registers, pairs)>(i)], values[i]);
    }
    scan_steps<L, pairs, 2 * Weight, End>(values, joined, combine);
  }
}

template <int Axis, Tile Source, class Combine>
TEGULA_DEVICE auto scan(const Source& source, Combine combine) {
  constexpr Dims dims = Source::shape_type::dims;
  constexpr int axis = inner_axis<typename Source::shape_type, Axis>();
  constexpr int stride = dims.stride(axis);
  constexpr int end = dims.extents[axis] * stride;
  static_assert((Source::layout.block_weights() & (end - stride)) == 0,
                "The blocks of a cluster hold different rows of this tile, and cannot combine "
                "them. Use TEGULA_TILE_CLUSTER=1, or fewer than 64 rows for each block.");
  const auto totals = element_cast<Total<ElementOf<Source>>>(held(source));
  auto values = totals;
  if (holds_tiles()) {
    scan_steps<Source::layout, Source::layout.registers, stride, end>(values.registers,
                                                                      totals.registers, combine);
  }
  return element_cast<SumOf<Source>>(values);
}

}  // namespace detail

template <auto Axis, detail::Tile Source>
TEGULA_DEVICE auto partial_sum(const Source& source, integral_constant<Axis> = {}) {
  return detail::scan<Axis>(source, [](auto a, auto b) { return a + b; });
}

template <auto Axis, detail::Tile Source>
TEGULA_DEVICE auto partial_prod(const Source& source, integral_constant<Axis> = {}) {
  return detail::scan<Axis>(source, [](auto a, auto b) { return a * b; });
}

}  // namespace tegula::tile
