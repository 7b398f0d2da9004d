// Atomics, through a tile of pointers or a plain pointer. Each element's happens once, and the
// result is the tile of the values that were found: 0 where the mask is false.
#pragma once

#include <tegula/device/arch/atomics.hpp>
#include <tegula/device/tile/gather.hpp>

namespace tegula::tile {
namespace detail {

// The result where the blocks of a cluster repeat the tile, since only the first one finds values.
struct NoResultInACluster {};

// Calls access(each operand's element) in the first holder of each element.
template <class T, memory_order Order, thread_scope Scope, class Access, class Mask,
          class... Operands>
TEGULA_DEVICE auto atomically(Access access, const Mask& mask, const Operands&... operands) {
  static_assert(is_floating<T> ? sizeof(T) >= 2 : number_of<T> != Number::other && sizeof(T) >= 4,
                "Atomics take integers of 32 or 64 bits, and floats of 16, 32 or 64.");
  static_assert(Order == memory_order::relaxed || cluster_blocks == 1,
                "The blocks of a cluster have no order among themselves. Use "
                "memory_order::relaxed, or TEGULA_TILE_CLUSTER=1.");
  constexpr bool releases = Order == memory_order::release || Order == memory_order::acq_rel;
  constexpr bool acquires = Order == memory_order::acquire || Order == memory_order::acq_rel;

  const auto run = [&](auto empty, const auto& wanted, const auto&... elements) {
    using Result = decltype(empty);
    constexpr int copy_bits = Result::layout.threads.copy_bits();
    Result found = zeros<Result>();
    // With these barriers, one thread's fence orders the accesses of the whole block.
    store_in_order(Addresses::all(), is_first_holder<Result::layout>(), [&]() TEGULA_INLINE_LAMBDA {
      if (releases) arch::fence_memory<static_cast<arch::Scope>(Scope)>();
      TEGULA_UNROLL
      for (int i = 0; i < Result::count; ++i) {
        if (wanted[i]) found.registers[i] = access(elements[i]...);
      }
      if (acquires) arch::fence_memory<static_cast<arch::Scope>(Scope)>();
    });
    if constexpr (copy_bits >= tile_threads) {
      return NoResultInACluster{};
    } else if constexpr (copy_bits == 0) {
      return found;
    } else {
      Result shared;
      if (holds_tiles()) {
        send<Result::shape_type::dims, Result::layout, Result::layout, copy_bits>(
            found.registers, shared.registers, [](int) { return true; });
      }
      return shared;
    }
  };
  return with_broadcast<T>(run, mask, operands...);
}

template <arch::Update U, memory_order Order, thread_scope Scope, class Pointers, class Values,
          class Mask>
TEGULA_DEVICE auto update(const Pointers& pointers, const Values& values, const Mask& mask) {
  using T = PointeeOf<Pointers>;
  check_scatter<Pointers, Values>();
  static_assert(!is_floating<T> || (U != arch::Update::bit_and && U != arch::Update::bit_or &&
                                    U != arch::Update::bit_xor),
                "atomic_and, atomic_or and atomic_xor take integers.");
  const auto access = [](auto value, T* pointer) {
    return arch::atomic_update<U, static_cast<arch::Scope>(Scope)>(pointer, static_cast<T>(value));
  };
  return atomically<T, Order, Scope>(access, mask, values, pointers);
}

// For atomic_sub. A scalar is converted first, since it may be unsigned and narrower than T.
template <class T, class Values>
TEGULA_DEVICE auto negated(const Values& values) {
  if constexpr (Tile<Values>) {
    return -values;
  } else {
    return static_cast<T>(-static_cast<Widened<T>>(values));
  }
}

}  // namespace detail

// Each takes an order and a scope, as its first template arguments or as tags after its operands.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEGULA_MODES \
  memory_order Order = memory_order::relaxed, thread_scope Scope = thread_scope::system
#define TEGULA_TAGS memory_order_constant<Order> = {}, thread_scope_constant<Scope> = {}

#define TEGULA_UPDATE(name, kind, operand)                                               \
  template <TEGULA_MODES, detail::PointerLike Pointers, class Values, class Mask>        \
  TEGULA_DEVICE auto name##_masked(const Pointers& pointers, const Values& values,       \
                                   const Mask& mask, TEGULA_TAGS) {                      \
    return detail::update<arch::Update::kind, Order, Scope>(pointers, operand, mask);    \
  }                                                                                      \
  template <TEGULA_MODES, detail::PointerLike Pointers, class Values>                    \
  TEGULA_DEVICE auto name(const Pointers& pointers, const Values& values, TEGULA_TAGS) { \
    return name##_masked<Order, Scope>(pointers, values, true);                          \
  }
TEGULA_UPDATE(atomic_add, add, values)
TEGULA_UPDATE(atomic_sub, add, detail::negated<detail::PointeeOf<Pointers>>(values))
TEGULA_UPDATE(atomic_min, min, values)
TEGULA_UPDATE(atomic_max, max, values)
TEGULA_UPDATE(atomic_and, bit_and, values)
TEGULA_UPDATE(atomic_or, bit_or, values)
TEGULA_UPDATE(atomic_xor, bit_xor, values)
TEGULA_UPDATE(atomic_xchg, exchange, values)
TEGULA_UPDATE(atomic_store, exchange, values)
#undef TEGULA_UPDATE

// Writes `desired` where it finds the bits of `expected`.
template <TEGULA_MODES, detail::PointerLike Pointers, class Expected, class Desired, class Mask>
TEGULA_DEVICE auto atomic_compare_exchange_masked(const Pointers& pointers,
                                                  const Expected& expected, const Desired& desired,
                                                  const Mask& mask, TEGULA_TAGS) {
  using T = detail::PointeeOf<Pointers>;
  detail::check_scatter<Pointers, Expected>();
  detail::check_scatter<Pointers, Desired>();
  const auto access = [](T* pointer, auto old, auto next) {
    return arch::atomic_swap_if_equal<static_cast<arch::Scope>(Scope)>(pointer, static_cast<T>(old),
                                                                       static_cast<T>(next));
  };
  return detail::atomically<T, Order, Scope>(access, mask, pointers, expected, desired);
}

template <TEGULA_MODES, detail::PointerLike Pointers, class Expected, class Desired>
TEGULA_DEVICE auto atomic_compare_exchange(const Pointers& pointers, const Expected& expected,
                                           const Desired& desired, TEGULA_TAGS) {
  return atomic_compare_exchange_masked<Order, Scope>(pointers, expected, desired, true);
}

template <TEGULA_MODES, detail::PointerLike Pointers, class Mask>
TEGULA_DEVICE auto atomic_load_masked(const Pointers& pointers, const Mask& mask, TEGULA_TAGS) {
  using T = detail::PointeeOf<Pointers>;
  const auto access = [](const T* pointer) {
    return arch::atomic_read<static_cast<arch::Scope>(Scope)>(pointer);
  };
  return detail::atomically<T, Order, Scope>(access, mask, pointers);
}

template <TEGULA_MODES, detail::PointerLike Pointers>
TEGULA_DEVICE auto atomic_load(const Pointers& pointers, TEGULA_TAGS) {
  return atomic_load_masked<Order, Scope>(pointers, true);
}

#undef TEGULA_TAGS
#undef TEGULA_MODES
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tegula::tile
