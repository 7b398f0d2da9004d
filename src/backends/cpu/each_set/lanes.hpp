// The compiler's vector types, in any width up to a register's.
#pragma once

#include <utility>

namespace tegula::backends::cpu::TEGULA_INSTRUCTION_SET {

template <class T>
constexpr int widest = TEGULA_REGISTER_BYTES / sizeof(T);

template <class T, int Width>
class Lanes {
 public:
  using Vector [[gnu::vector_size(Width * sizeof(T))]] = T;

  static Vector load(const T* first) {
    Vector vector = *reinterpret_cast<const Unaligned*>(first);
#ifdef __x86_64__
    // GCC would load it again for each use.
    if constexpr (sizeof(Vector) >= 16) asm("" : "+v"(vector));
#endif
    return vector;
  }

  // With zeros in all but the last `count` lanes.
  static Vector load_last(const T* first, int count) {
    const Vector lane = numbers(std::make_integer_sequence<int, Width>{});
    return lane >= static_cast<T>(Width - count) ? load(first) : Vector{};
  }

  static void store(T* first, Vector vector) { *reinterpret_cast<Unaligned*>(first) = vector; }

  static T sum(Vector x) {
    if constexpr (Width == 2) {
      return x[0] + x[1];
    } else {
      return Lanes<T, Width / 2>::sum(folded(x, std::make_integer_sequence<int, Width / 2>{}));
    }
  }

 private:
  using Unaligned [[gnu::vector_size(Width * sizeof(T)), gnu::aligned(1), gnu::may_alias]] = T;

  template <int... Lane>
  static Vector numbers(std::integer_sequence<int, Lane...>) {
    return Vector{Lane...};
  }

  template <int... Lane>
  static auto folded(Vector x, std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(x, x, Lane...) +
           __builtin_shufflevector(x, x, (Lane + Width / 2)...);
  }
};

template <class T>
class Lanes<T, 1> {
 public:
  using Vector = T;

  static T load(const T* first) { return *first; }

  static void store(T* first, T value) { *first = value; }

  static T sum(T value) { return value; }
};

}  // namespace tegula::backends::cpu::TEGULA_INSTRUCTION_SET
