// State that any inlined function of a kernel can reach, without having been given a pointer to it.
// All lanes of a warp must keep the same values.
#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::arch {

#if defined(TEGULA_EMULATED)
inline void declare_kept_words() {}

template <int Number>
uint32_t kept_word() {
  return emulated::machine->kept_word(Number);
}

template <int Number>
void keep_word(uint32_t value) {
  emulated::machine->keep_word(Number, value);
}
#elif defined(TEGULA_AMD)
// Here they lie in shared memory, which costs a block 1 KiB.
TEGULA_DEVICE uint32_t* words_of_warp() {
  constexpr int most_warps = 8;
  static __attribute__((shared)) uint32_t words[most_warps][kept_words];
  return words[thread_index() / warp_size];
}

TEGULA_DEVICE void declare_kept_words() {}

template <int Number>
TEGULA_DEVICE uint32_t kept_word() {
  return words_of_warp()[Number];
}

template <int Number>
TEGULA_DEVICE void keep_word(uint32_t value) {
  words_of_warp()[Number] = value;
}
#else
// Here they are named PTX registers, which ptxas optimises like any others. The kernel starts by
// declaring them. ptxas refuses a function that uses them and was not inlined.
TEGULA_DEVICE void declare_kept_words() {
  asm volatile(".reg .b32 tegula_kept_word<%0>;" ::"n"(kept_words));
}

template <int Number>
TEGULA_DEVICE uint32_t kept_word() {
  uint32_t value;
  asm volatile("mov.b32 %0, tegula_kept_word%1;" : "=r"(value) : "n"(Number));
  return value;
}

template <int Number>
TEGULA_DEVICE void keep_word(uint32_t value) {
  asm volatile("mov.b32 tegula_kept_word%1, %0;" ::"r"(value), "n"(Number));
}
#endif

// A T in the words from `First` on. It starts undefined.
template <class T, int First = 0>
class Kept {
  static constexpr int count = sizeof(T) / sizeof(uint32_t);
  using Words = uint32_t[count];

  struct Bits {
    Words words;
  };

 public:
  static constexpr int end = First + count;
  static_assert(end <= kept_words);

  TEGULA_DEVICE static T get() {
    Bits bits;
    read(bits.words);
    return detail::bit_cast<T>(bits);
  }

  TEGULA_DEVICE static void set(const T& value) { write(detail::bit_cast<Bits>(value).words); }

 private:
  template <int I = 0>
  TEGULA_DEVICE static void read(Words& words) {
    words[I] = kept_word<First + I>();
    if constexpr (I + 1 < count) read<I + 1>(words);
  }

  template <int I = 0>
  TEGULA_DEVICE static void write(const Words& words) {
    keep_word<First + I>(words[I]);
    if constexpr (I + 1 < count) write<I + 1>(words);
  }
};

}  // namespace tegula::arch
