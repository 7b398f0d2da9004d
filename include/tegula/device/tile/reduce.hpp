// Reductions along an axis. The order is fixed, so results repeat bit for bit.
#pragma once

#include <tegula/device/tile/elementwise.hpp>

namespace tegula::tile {
namespace detail {

template <class T>
TEGULA_DEVICE T from_lane(T value, int lane) {
  auto words = bit_cast<Vector<uint32_t, sizeof(T) / 4>>(value);
  TEGULA_UNROLL
  for (uint32_t& word : words.values) word = arch::shuffle(word, lane);
  return bit_cast<T>(words);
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

TEGULA_HOST_DEVICE constexpr Dims collapsed(Dims dims, int axis) {
  dims.extents[axis] = 1;
  return dims;
}

template <int Axis, class Result, Tile Source, class Combine>
TEGULA_DEVICE auto reduce(const Source& source, Combine combine) {
  constexpr Dims dims = Source::shape_type::dims;
  static_assert(Axis >= -dims.rank && Axis < dims.rank, "The tile has no such axis.");
  constexpr int axis = axes + (Axis < 0 ? Axis : Axis - dims.rank);
  constexpr int along = (dims.extents[axis] - 1) * dims.stride(axis);
  static_assert((Source::layout.block_weights() & along) == 0,
                "The blocks of a cluster hold different rows of this tile, and cannot combine "
                "them. Use TEGULA_TILE_CLUSTER=1, or fewer than 64 rows for each block.");

  constexpr Layout merged = relabelled(Source::layout, dims, collapsed(dims, axis));
  constexpr Layout layout = without_repeats(merged);
  constexpr int register_bits = Source::layout.registers.bits_for(along);
  constexpr int thread_bits = Source::layout.threads.bits_for(along);
  constexpr int warp_bits = thread_bits & -arch::warp_size;
  using Reduced = tile<Result, typename ShapeFrom<collapsed(dims, axis)>::type, layout>;

  const auto values = held(source);
  Total<ElementOf<Source>> totals[Reduced::count];
  if (holds_tiles()) {
    TEGULA_UNROLL
    for (int i = 0; i < values.count; ++i) {
      const Total<ElementOf<Source>> value = values.registers[i];
      auto& total = totals[spread<source_registers(merged.registers, layout.registers)>(i)];
      total = (i & register_bits) == 0 ? value : combine(total, value);
    }
    reduce_lanes<thread_bits>(totals, combine);
    if constexpr (warp_bits != 0) reduce_warps<warp_bits, thread_bits - warp_bits>(totals, combine);
  }
  return generate<Reduced>([&](int i) { return static_cast<Result>(totals[i]); });
}

}  // namespace detail

// Each leaves the axis with extent 1, so that its result broadcasts. Axis -1 is the last.

// Narrow integers and bools give ints.
template <int Axis, detail::Tile Source>
TEGULA_DEVICE auto sum(const Source& source) {
  using T = typename Source::element_type;
  using Result = detail::conditional<detail::is_floating<T>, T, detail::Total<T>>;
  return detail::reduce<Axis, Result>(source, [](auto a, auto b) { return a + b; });
}

template <int Axis, detail::Tile Source>
TEGULA_DEVICE auto max(const Source& source) {
  return detail::reduce<Axis, typename Source::element_type>(source, detail::Larger{});
}

template <int Axis, detail::Tile Source>
TEGULA_DEVICE auto min(const Source& source) {
  return detail::reduce<Axis, typename Source::element_type>(source, detail::Smaller{});
}

}  // namespace tegula::tile
