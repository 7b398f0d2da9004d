// Relaxed atomics on 2, 4 or 8 bytes of global memory, and the fence that orders them.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/arch/scalar_math.hpp>

namespace tegula::arch {

// The threads for which an operation is atomic. On AMD GPUs it is always the whole system.
enum class Scope { block, device, system };

enum class Update { add, min, max, bit_and, bit_or, bit_xor, exchange };

template <class T>
using BitsOf = detail::conditional<sizeof(T) == 2, uint16_t,
                                   detail::conditional<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class T>
concept Integer = requires(T x) {
  x % x;
};

#ifdef __CUDACC__

// The parts of an instruction's name.
template <auto Part>
struct PtxWord;

enum class PtxNumber { b32, b64, u32, u64, s32, s64, f32, f64 };

#define TEGULA_PTX_WORD(part, text)      \
  template <>                            \
  struct PtxWord<part> {                 \
    static constexpr char name[] = text; \
  };
TEGULA_PTX_WORD(Scope::block, "cta")
TEGULA_PTX_WORD(Scope::device, "gpu")
TEGULA_PTX_WORD(Scope::system, "sys")
TEGULA_PTX_WORD(Update::add, "add")
TEGULA_PTX_WORD(Update::min, "min")
TEGULA_PTX_WORD(Update::max, "max")
TEGULA_PTX_WORD(Update::bit_and, "and")
TEGULA_PTX_WORD(Update::bit_or, "or")
TEGULA_PTX_WORD(Update::bit_xor, "xor")
TEGULA_PTX_WORD(Update::exchange, "exch")
TEGULA_PTX_WORD(PtxNumber::b32, "b32")
TEGULA_PTX_WORD(PtxNumber::b64, "b64")
TEGULA_PTX_WORD(PtxNumber::u32, "u32")
TEGULA_PTX_WORD(PtxNumber::u64, "u64")
TEGULA_PTX_WORD(PtxNumber::s32, "s32")
TEGULA_PTX_WORD(PtxNumber::s64, "s64")
TEGULA_PTX_WORD(PtxNumber::f32, "f32")
TEGULA_PTX_WORD(PtxNumber::f64, "f64")
#undef TEGULA_PTX_WORD

template <Update U, class T>
inline constexpr bool has_instruction = sizeof(T) >= 4 &&
                                        (Integer<T> || U == Update::add || U == Update::exchange);

template <Update U, class T>
TEGULA_HOST_DEVICE constexpr PtxNumber ptx_number() {
  constexpr bool is_wide = sizeof(T) == 8;
  if (U != Update::add && U != Update::min && U != Update::max)
    return is_wide ? PtxNumber::b64 : PtxNumber::b32;
  if (!Integer<T>) return is_wide ? PtxNumber::f64 : PtxNumber::f32;
  if (U != Update::add && static_cast<T>(-1) < T{1})
    return is_wide ? PtxNumber::s64 : PtxNumber::s32;
  return is_wide ? PtxNumber::u64 : PtxNumber::u32;
}

// The library refuses a tile kernel with an atomic that lacks the mark /*once*/.

template <Update U, Scope S, class T>
TEGULA_DEVICE T update_by_instruction(T* address, T value) {
  constexpr PtxNumber number = ptx_number<U, T>();
  BitsOf<T> old;
#define TEGULA_ATOM(constraint)                                                           \
  asm volatile("/*once*/ atom.relaxed.%3.global.%4.%5 %0, [%1], %2;"                      \
               : "=" constraint(old)                                                      \
               : "l"(address), constraint(detail::bit_cast<BitsOf<T>>(value)),            \
                 "C"(PtxWord<S>::name), "C"(PtxWord<U>::name), "C"(PtxWord<number>::name) \
               : "memory")
  if constexpr (sizeof(T) == 4) TEGULA_ATOM("r");
  if constexpr (sizeof(T) == 8) TEGULA_ATOM("l");
#undef TEGULA_ATOM
  return detail::bit_cast<T>(old);
}

template <Scope S, class Bits>
TEGULA_DEVICE Bits swap_if_equal(Bits* address, Bits expected, Bits desired) {
  Bits old;
#define TEGULA_CAS(type, constraint)                                                            \
  asm volatile("/*once*/ atom.relaxed.%4.global.cas." type " %0, [%1], %2, %3;"                 \
               : "=" constraint(old)                                                            \
               : "l"(address), constraint(expected), constraint(desired), "C"(PtxWord<S>::name) \
               : "memory")
  if constexpr (sizeof(Bits) == 2) TEGULA_CAS("b16", "h");
  if constexpr (sizeof(Bits) == 4) TEGULA_CAS("b32", "r");
  if constexpr (sizeof(Bits) == 8) TEGULA_CAS("b64", "l");
#undef TEGULA_CAS
  return old;
}

template <Scope S, class Bits>
TEGULA_DEVICE Bits read_bits(const Bits* address) {
  Bits bits;
#define TEGULA_READ(type, constraint)                    \
  asm volatile("ld.relaxed.%2.global." type " %0, [%1];" \
               : "=" constraint(bits)                    \
               : "l"(address), "C"(PtxWord<S>::name)     \
               : "memory")
  if constexpr (sizeof(Bits) == 2) TEGULA_READ("b16", "h");
  if constexpr (sizeof(Bits) == 4) TEGULA_READ("b32", "r");
  if constexpr (sizeof(Bits) == 8) TEGULA_READ("b64", "l");
#undef TEGULA_READ
  return bits;
}

template <Scope S>
TEGULA_DEVICE void fence_memory() {
  asm volatile("fence.acq_rel.%0;" ::"C"(PtxWord<S>::name) : "memory");
}

#else  // AMD GPUs and the emulator have the compiler's own atomics.

template <Update U, class T>
inline constexpr bool has_instruction =
#ifdef TEGULA_EMULATED
    false;
#else
    Integer<T>&& U == Update::add;
#endif

template <Update U, Scope S, class T>
TEGULA_DEVICE T update_by_instruction(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <Scope S, class Bits>
#ifdef TEGULA_WATCHES_STORES
__attribute__((no_sanitize("kernel-address"), noinline))
#else
TEGULA_DEVICE
#endif
Bits swap_if_equal(Bits* address, Bits expected, Bits desired) {
#ifdef TEGULA_EMULATED
  emulated::machine->check_global(address, sizeof(Bits));
#endif
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  return expected;
}

template <Scope S, class Bits>
TEGULA_DEVICE Bits read_bits(const Bits* address) {
#ifdef TEGULA_EMULATED
  emulated::machine->check_global(address, sizeof(Bits));
#endif
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

template <Scope S>
TEGULA_DEVICE void fence_memory() {
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

#endif

template <Update U, class T>
TEGULA_DEVICE T updated(T old, T value) {
  if constexpr (U == Update::exchange) {
    return value;
  } else if constexpr (Integer<T>) {
    if (U == Update::add) return static_cast<T>(static_cast<BitsOf<T>>(old) + value);
    if (U == Update::min) return detail::min(old, value);
    if (U == Update::max) return detail::max(old, value);
    return U == Update::bit_and ? old & value : U == Update::bit_or ? old | value : old ^ value;
  } else {
    using Wide = detail::conditional<sizeof(T) == 8, double, float>;
    const Wide x = old;
    const Wide y = value;
    return static_cast<T>(U == Update::add ? x + y : U == Update::min ? fmin(x, y) : fmax(x, y));
  }
}

// These three give the value that they found.

template <Scope S, class T>
TEGULA_DEVICE T atomic_read(const T* address) {
  return detail::bit_cast<T>(read_bits<S>(reinterpret_cast<const BitsOf<T>*>(address)));
}

// It compares bits, so a NaN equals itself.
template <Scope S, class T>
TEGULA_DEVICE T atomic_swap_if_equal(T* address, T expected, T desired) {
  using Bits = BitsOf<T>;
  return detail::bit_cast<T>(swap_if_equal<S>(reinterpret_cast<Bits*>(address),
                                              detail::bit_cast<Bits>(expected),
                                              detail::bit_cast<Bits>(desired)));
}

template <Update U, Scope S, class T>
TEGULA_DEVICE T atomic_update(T* address, T value) {
  if constexpr (has_instruction<U, T>) {
    return update_by_instruction<U, S>(address, value);
  } else {
    for (T guess = atomic_read<S>(address);;) {
      const T found = atomic_swap_if_equal<S>(address, guess, updated<U>(guess, value));
      if (detail::bit_cast<BitsOf<T>>(found) == detail::bit_cast<BitsOf<T>>(guess)) return found;
      guess = found;
    }
  }
}

}  // namespace tegula::arch
