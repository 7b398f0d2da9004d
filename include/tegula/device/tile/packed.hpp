#pragma once

#include <tegula/device/tile/layout.hpp>

namespace tegula::tile::detail {

// How many of a thread's elements can move as one, to or from rows of that length.
template <class T>
TEGULA_HOST_DEVICE constexpr int run_of(Layout layout, int columns) {
  const int widest = detail::min<int>(vector_bytes / sizeof(T), columns);
  return detail::min(layout.registers.contiguous(), widest);
}

template <class T>
TEGULA_DEVICE bool has_only_zero_bits(T value) {
  using Narrow = conditional<sizeof(T) == 1, uint8_t, uint16_t>;
  using Wide = conditional<sizeof(T) == 4, uint32_t, uint64_t>;
  return bit_cast<conditional<sizeof(T) <= 2, Narrow, Wide>>(value) == 0;
}

// A thread's elements on their way to or from memory, which takes them in runs. Narrow ones share a
// register. The compiler would else unpack each run as it arrives, and so wait for it.
template <class T, int Count, int Run>
class Packed {
  static constexpr int per_word = detail::max<int>(1, detail::min<int>(Run, 4 / sizeof(T)));
  static constexpr int bits = 8 * sizeof(T);
  using Bits = conditional<sizeof(T) == 1, uint8_t, uint16_t>;
  using Word =
      conditional<per_word == 1, T, conditional<per_word * bits == 16, uint16_t, uint32_t>>;

 public:
  using Words = Vector<Word, Run / per_word>;

  Packed() = default;

  TEGULA_DEVICE explicit Packed(const T (&values)[Count]) {
    TEGULA_UNROLL
    for (int i = 0; i < Count; ++i) set(i, values[i]);
  }

  TEGULA_DEVICE Words& run_from(int i) { return runs_[i / Run]; }

  TEGULA_DEVICE T get(int i) const {
    const Word word = runs_[i / Run][i % Run / per_word];
    if constexpr (per_word == 1) {
      return word;
    } else {
      return bit_cast<T>(static_cast<Bits>(word >> i % per_word * bits));
    }
  }

  // In the order of i.
  TEGULA_DEVICE void set(int i, T value) {
    Word& word = runs_[i / Run][i % Run / per_word];
    if constexpr (per_word == 1) {
      word = value;
    } else {
      const Word own = Word{bit_cast<Bits>(value)} << i % per_word * bits;
      word = i % per_word == 0 ? own : word | own;
    }
  }

 private:
  Words runs_[Count / Run];
};

}  // namespace tegula::tile::detail
