// A tile of an mma_input after a cast to its own type, which generic code often has. It stays a
// load, so that mma can feed it through the pipeline, until something is assigned to it.
#pragma once

#include <tegula/device/tile/view.hpp>

namespace tegula::tile {
namespace detail {

template <class Original>
struct CastLoad {
  using element_type = typename Original::element_type;
  using shape_type = typename Original::shape_type;
  static constexpr bool is_lazy = true;
  static constexpr Layout layout = Original::layout;

  Original original;
  bool is_replaced = false;  // once the kernel's body is inlined, the compiler mostly knows
  tile<element_type, shape_type, layout> replacement = {};

  TEGULA_DEVICE explicit CastLoad(const Original& original) : original(original) {}

  CastLoad(const CastLoad&) = default;

  template <Layout L>
  TEGULA_DEVICE tile<element_type, shape_type, L> in() const {
    return is_replaced ? replacement.template in<L>() : original.template in<L>();
  }

  TEGULA_DEVICE CastLoad& operator=(const CastLoad& other) { return *this = held(other); }

  template <TileOfShape<shape_type> Other>
  TEGULA_DEVICE CastLoad& operator=(const Other& other) {
    replacement = other;
    is_replaced = true;
    return *this;
  }
};

template <class T>
inline constexpr bool is_cast_load = false;
template <class Original>
inline constexpr bool is_cast_load<CastLoad<Original>> = true;

// The load behind an operand, and whether it is still that load.

template <class Operand>
TEGULA_DEVICE const auto& original_of(const Operand& operand) {
  if constexpr (is_cast_load<Operand>) {
    return operand.original;
  } else {
    return operand;
  }
}

template <class Operand>
TEGULA_DEVICE bool is_original(const Operand& operand) {
  if constexpr (is_cast_load<Operand>) return !operand.is_replaced;
  return true;
}

}  // namespace detail

template <class T, int Rank, class Shape, bool Masked>
TEGULA_DEVICE auto element_cast(const detail::Load<mma_input<T, Rank>, Shape, Masked>& load) {
  return detail::CastLoad(load);
}

template <class T, int Rank, class Shape, bool Masked>
TEGULA_DEVICE auto element_cast(
    const detail::TransposedLoad<detail::Load<mma_input<T, Rank>, Shape, Masked>>& load) {
  return detail::CastLoad(load);
}

template <class T, int Rank, class Shape, bool Masked>
TEGULA_DEVICE auto transpose(
    const detail::CastLoad<detail::Load<mma_input<T, Rank>, Shape, Masked>>& load) {
  detail::CastLoad result(transpose(load.original));
  if (load.is_replaced) result = transpose(load.replacement);
  return result;
}

}  // namespace tegula::tile
