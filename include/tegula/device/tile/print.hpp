// Prints a tile, for debugging.
#pragma once

#include <tegula/device/tile/elementwise.hpp>

namespace tegula::tile {
namespace detail {

// Floats get the digits that tell them from their neighbours.
template <class T>
TEGULA_DEVICE void print_element(T x, const char* after) {
  if constexpr (is_floating<T>) {
    const char* format = sizeof(T) == 8 ? "%.17g%s" : sizeof(T) == 4 ? "%.9g%s" : "%.5g%s";
    arch::print(format, static_cast<double>(static_cast<Widened<T>>(x)), after);
  } else if constexpr (!Scalar<T>) {
    arch::print("%p%s", static_cast<const void*>(x), after);
  } else if constexpr (number_of<T> == Number::unsigned_integer) {
    arch::print("%llu%s", static_cast<unsigned long long>(x), after);
  } else {
    arch::print("%lld%s", static_cast<long long>(x), after);
  }
}

}  // namespace detail

// A line for each row, and an empty line between matrices. One thread prints them all, in order.
template <detail::Tile Source>
TEGULA_DEVICE void print(const Source& source) {
  using T = typename Source::element_type;
  constexpr detail::Dims dims = Source::shape_type::dims;
  constexpr int size = dims.size();
  constexpr int columns = dims.columns();
  constexpr int matrix_size = dims.stride(detail::batch_axis);
  constexpr int per_pass = detail::min<int>(size, detail::Scratch::bytes / sizeof(T));
  static_assert(Source::layout.block_weights() == 0,
                "The blocks of a cluster hold different rows of this tile, and cannot print them "
                "in order. Use TEGULA_TILE_CLUSTER=1, or fewer than 64 rows for each block.");
  const auto values = detail::held(source);
  if (!detail::holds_tiles()) return;
  for (int first = 0; first < size; first += per_pass) {
    detail::Scratch::trade(
        [&](arch::SharedAddress start) {
          if (!detail::is_first_holder<Source::layout>()) return;
          detail::for_each_in_pass<T, Source::layout>(first / per_pass, [&](int i, uint32_t at) {
            arch::store_shared(start + at, values.registers[i]);
          });
        },
        [&](arch::SharedAddress start) {
          if (detail::holder_index() != 0) return;
          TEGULA_NO_UNROLL
          for (int count = first + 1; count <= first + per_pass; ++count) {
            const bool ends_matrix = count % matrix_size == 0 && count < size;
            detail::print_element(arch::load_shared<T>(start + detail::place<T>(count - 1)),
                                  ends_matrix            ? "\n\n"
                                  : count % columns == 0 ? "\n"
                                                         : " ");
          }
        });
  }
}

}  // namespace tegula::tile
