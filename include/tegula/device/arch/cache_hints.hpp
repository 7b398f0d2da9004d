// Accesses to global memory that carry an L2 policy. T has 1, 2, 4, 8 or 16 bytes, and its address
// is a multiple of its size.
#pragma once

#include <tegula/device/arch/types.hpp>

namespace tegula::arch {

// A single byte travels in a 16-bit register.
template <class T>
TEGULA_DEVICE T load_global(const T* address, CachePolicy policy) {
#define TEGULA_LOAD(type, constraint)                            \
  asm volatile("ld.global.L2::cache_hint." type " %0, [%1], %2;" \
               : constraint(x)                                   \
               : "l"(address), "l"(policy)                       \
               : "memory")
  if constexpr (sizeof(T) == 1) {
    uint16_t x;
    TEGULA_LOAD("u8", "=h");
    return detail::bit_cast<T>(static_cast<uint8_t>(x));
  } else if constexpr (sizeof(T) == 2) {
    uint16_t x;
    TEGULA_LOAD("b16", "=h");
    return detail::bit_cast<T>(x);
  } else if constexpr (sizeof(T) == 4) {
    uint32_t x;
    TEGULA_LOAD("b32", "=r");
    return detail::bit_cast<T>(x);
  } else if constexpr (sizeof(T) == 8) {
    uint64_t x;
    TEGULA_LOAD("b64", "=l");
    return detail::bit_cast<T>(x);
  } else {
    Vector<uint32_t, 4> x;
    asm volatile("ld.global.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "l"(address), "l"(policy)
                 : "memory");
    return detail::bit_cast<T>(x);
  }
#undef TEGULA_LOAD
}

template <class T>
TEGULA_DEVICE void store_global(T* address, const T& value, CachePolicy policy) {
#define TEGULA_STORE(type, operand)                                                       \
  asm volatile("st.global.L2::cache_hint." type " [%0], %1, %2;" ::"l"(address), operand, \
               "l"(policy)                                                                \
               : "memory")
  if constexpr (sizeof(T) == 1) {
    TEGULA_STORE("u8", "h"(static_cast<uint16_t>(detail::bit_cast<uint8_t>(value))));
  } else if constexpr (sizeof(T) == 2) {
    TEGULA_STORE("b16", "h"(detail::bit_cast<uint16_t>(value)));
  } else if constexpr (sizeof(T) == 4) {
    TEGULA_STORE("b32", "r"(detail::bit_cast<uint32_t>(value)));
  } else if constexpr (sizeof(T) == 8) {
    TEGULA_STORE("b64", "l"(detail::bit_cast<uint64_t>(value)));
  } else {
    const auto x = detail::bit_cast<Vector<uint32_t, 4>>(value);
    asm volatile("st.global.L2::cache_hint.v4.b32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(address),
                 "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "l"(policy)
                 : "memory");
  }
#undef TEGULA_STORE
}

// Brings the line that holds `address` into L2, to be evicted last if it is `persisting`.
TEGULA_DEVICE void prefetch_global(const void* address, bool persisting) {
  if (persisting) {
    asm volatile("prefetch.global.L2::evict_last [%0];" ::"l"(address));
  } else {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
  }
}

}  // namespace tegula::arch
