// Gather and scatter, through a tile of pointers such as `table + indices`. A plain pointer
// stands for a tile of one.
#pragma once

#include <tegula/device/tile/elementwise.hpp>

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
  const auto read = [](const T* pointer, bool wanted, auto otherwise) {
    return wanted ? arch::load_global(pointer) : static_cast<T>(otherwise);
  };
  return detail::map<T>(read, pointers, mask, padding);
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
    const arch::CachePolicy policy = detail::usual_policy();
    detail::store_in_order(detail::Addresses::all(),
                           detail::is_first_holder<decltype(empty)::layout>(),
                           [&]() TEGULA_INLINE_LAMBDA {
                             TEGULA_UNROLL
                             for (int i = 0; i < empty.count; ++i) {
                               if (wanted[i])
                                 arch::store_global(pointer[i], static_cast<T>(value[i]), policy);
                             }
                           });
  };
  detail::with_broadcast<T>(write, values, pointers, mask);
}

template <detail::PointerLike Pointers, class Values>
TEGULA_DEVICE void store(const Pointers& pointers, const Values& values) {
  store_masked(pointers, values, true);
}

}  // namespace tegula::tile
