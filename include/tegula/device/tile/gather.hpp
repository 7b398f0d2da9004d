// Gather and scatter, through a tile of pointers such as `table + indices`. A plain pointer
// stands for a tile of one.
#pragma once

#include <tegula/device/tile/elementwise.hpp>
#include <tegula/device/tile/packed.hpp>

namespace tegula::tile {
namespace detail {

template <class Pointer>
struct Pointee {};

template <class T>
struct Pointee<T*> {
  using type = remove_const<T>;
  static constexpr bool is_writable = is_same<T, type>;
};

template <class T>
concept PointerLike = requires {
  Pointee<ElementOf<T>>::is_writable;
};

template <PointerLike Pointers>
using PointeeOf = typename Pointee<ElementOf<Pointers>>::type;

template <class Pointers, class Values>
TEGULA_DEVICE void check_scatter() {
  static_assert(Pointee<ElementOf<Pointers>>::is_writable, "These pointers' elements are const.");
  static_assert(!Tile<Values> || is_same<ElementOf<Values>, PointeeOf<Pointers>>,
                "The values and the pointers have different element types: use element_cast.");
}

// Whether each run of this thread's elements is one aligned access, which is wanted whole or not at
// all. For a row plus an iota, the compiler sees most of that.
template <int Run, int Count, class Pointers, class Mask>
TEGULA_DEVICE bool has_runs(const Pointers& pointers, const Mask& wanted) {
  bool has_them = Run > 1;
  TEGULA_UNROLL
  for (int i = 0; i < Count; ++i) {
    const int first = i - i % Run;
    has_them &= i == first
                    ? reinterpret_cast<uint64_t>(pointers[i]) % (Run * sizeof(*pointers[i])) == 0
                    : (pointers[i] == pointers[first] + i % Run) &
                          (static_cast<bool>(wanted[i]) == static_cast<bool>(wanted[first]));
  }
  return has_them;
}

// No feed can follow a tile of pointers. But a loop along K will next want what follows each row.
template <class Result, class Pointers>
TEGULA_DEVICE void prefetch_next_rows(const Pointers& pointers) {
  constexpr int columns = Result::shape_type::dims.columns();
  constexpr int along_row = Result::layout.registers.bits_for(columns - 1);
  TEGULA_UNROLL
  for (int i = 0; i < Result::count; ++i) {
    if ((i & along_row) == 0) arch::prefetch_nearby(pointers[i] + columns);
  }
}

template <class Result, class Pointers, class Mask, class Padding>
TEGULA_DEVICE Result gather(const Pointers& pointers, const Mask& wanted, const Padding& padding) {
  using T = typename Result::element_type;
  constexpr Dims dims = Result::shape_type::dims;
  constexpr int run = run_of<T>(Result::layout, dims.columns());
  Packed<T, Result::count, run> values;
  using Words = typename decltype(values)::Words;
  close_store();
  if (holds_tiles()) {
    if (has_runs<run, Result::count>(pointers, wanted)) {
      TEGULA_UNROLL
      for (int i = 0; i < Result::count; ++i) {
        values.set(i, static_cast<T>(padding[i]));
        if (i % run < run - 1 || !wanted[i]) continue;
        values.run_from(i) = arch::load_global(
            reinterpret_cast<const Words*>(pointers[i - i % run]), usual_policy());
      }
    } else {
      TEGULA_UNROLL
      for (int i = 0; i < Result::count; ++i) {
        values.set(i, wanted[i] ? arch::load_global<T>(pointers[i], usual_policy())
                                : static_cast<T>(padding[i]));
      }
    }
    if constexpr (feed != Feed::none && is_tensor_core_type<T> && is_matrix(dims))
      prefetch_next_rows<Result>(pointers);
  }
  return generate<Result>([&](int i) { return values.get(i); });
}

template <class Result, class Pointers, class Values, class Mask>
TEGULA_DEVICE void scatter(const Pointers& pointers, const Values& values, const Mask& wanted) {
  using T = typename Result::element_type;
  constexpr int run = run_of<T>(Result::layout, Result::shape_type::dims.columns());
  if (has_runs<run, Result::count>(pointers, wanted)) {
    Packed<T, Result::count, run> packed;
    using Words = typename decltype(packed)::Words;
    TEGULA_UNROLL
    for (int i = 0; i < Result::count; ++i) {
      packed.set(i, static_cast<T>(values[i]));
      if (i % run < run - 1 || !wanted[i]) continue;
      arch::store_global(reinterpret_cast<Words*>(pointers[i - i % run]), packed.run_from(i),
                         usual_policy());
    }
  } else {
    TEGULA_UNROLL
    for (int i = 0; i < Result::count; ++i) {
      if (wanted[i]) arch::store_global(pointers[i], static_cast<T>(values[i]), usual_policy());
    }
  }
}

}  // namespace detail

// Reads where the mask is true, and gives `padding` elsewhere.
template <detail::PointerLike Pointers, class Mask, class Padding = detail::PointeeOf<Pointers>>
TEGULA_DEVICE auto load_masked(const Pointers& pointers, const Mask& mask,
                               const Padding& padding = {}) {
  using T = detail::PointeeOf<Pointers>;
  if constexpr (detail::Pointee<detail::ElementOf<Pointers>>::is_writable) {
    static_assert(detail::cluster_blocks == 1 || sizeof(T) == 0,
                  "Each block of a cluster may read these elements, while another writes them. "
                  "Gather through pointers to const, or use TEGULA_TILE_CLUSTER=1.");
  }
  if constexpr (detail::Tile<Pointers> || detail::Tile<Mask> || detail::Tile<Padding>) {
    const auto read = [](auto empty, const auto&... operands) TEGULA_INLINE_LAMBDA {
      return detail::gather<decltype(empty)>(operands...);
    };
    return detail::with_broadcast<T>(read, pointers, mask, padding);
  } else {
    // A plain load, since the producers read it too: see MeetsAtStores.
    return mask ? arch::load_global<T>(pointers) : static_cast<T>(padding);
  }
}

template <detail::PointerLike Pointers>
TEGULA_DEVICE auto load(const Pointers& pointers) {
  return load_masked(pointers, true);
}

// Writes where the mask is true. Of several writes to one place, any may be the last.
template <detail::PointerLike Pointers, class Values, class Mask>
TEGULA_DEVICE void store_masked(const Pointers& pointers, const Values& values, const Mask& mask) {
  using T = detail::PointeeOf<Pointers>;
  detail::check_scatter<Pointers, Values>();
  const auto write = [](auto empty, const auto& value, const auto& pointer, const auto& wanted) {
    using Result = decltype(empty);
    detail::store_in_order(
        detail::Addresses::all(), detail::is_first_holder<Result::layout>(),
        [&]() TEGULA_INLINE_LAMBDA { detail::scatter<Result>(pointer, value, wanted); });
  };
  detail::with_broadcast<T>(write, values, pointers, mask);
}

template <detail::PointerLike Pointers, class Values>
TEGULA_DEVICE void store(const Pointers& pointers, const Values& values) {
  store_masked(pointers, values, true);
}

}  // namespace tegula::tile
