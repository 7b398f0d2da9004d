// The emulated twin of arch/wgmma.hpp.
#pragma once

#include <tegula/device/arch/emulated/sm80.hpp>

namespace tegula::arch {

template <int Registers>
void shrink_registers() {
  emulated::machine->set_registers(Registers);
}

template <int Registers>
void grow_registers() {
  emulated::machine->set_registers(Registers);
}

inline void wgmma_fence() { emulated::machine->wgmma_fence(); }

inline void wgmma_commit() { emulated::machine->wgmma_commit(); }

template <int Pending>
void wgmma_wait() {
  emulated::machine->wgmma_wait(Pending);
}

template <int Count>
void wgmma_collect(float (&d)[Count]) {
  emulated::machine->wgmma_collect(d, Count);
}

// Any integer may look like a withheld value, so only the first, which is one, is looked at.
template <int Count>
void wgmma_collect(int32_t (&d)[Count]) {
  emulated::machine->wgmma_collect(reinterpret_cast<float*>(d), 1);
}

template <class T, bool TransposeA, bool TransposeB, class Sum, int Count>
void wgmma(Sum (&d)[Count], MatrixDescriptor a, MatrixDescriptor b, bool accumulate) {
  static_assert(Count % 4 == 0 && Count <= 128, "wgmma's width is a multiple of 8, up to 256.");
  emulated::machine->wgmma({emulated::MatrixInput<detail::LeftOf<T>>::type,
                            emulated::MatrixInput<detail::RightOf<T>>::type, 2 * Count, TransposeA,
                            TransposeB, a, b, accumulate, reinterpret_cast<float*>(d)});
}

template <class T, bool TransposeA, bool TransposeB, class Sum, int Count, int Steps>
void wgmmas(Sum (&d)[Count], const MatrixDescriptor (&a)[Steps], const MatrixDescriptor (&b)[Steps],
            bool accumulate) {
  static_assert(Steps == 1 || Steps == 4);
  for (int i = 0; i < Steps; ++i)
    wgmma<T, TransposeA, TransposeB>(d, a[i], b[i], accumulate || i > 0);
}

template <class T = tf32, bool TransposeB = false, int Count>
void wgmma_from_registers(float (&d)[Count], const Vector<uint32_t, 4>& a, MatrixDescriptor b,
                          bool accumulate) {
  static_assert(Count % 4 == 0 && Count <= 128, "wgmma's width is a multiple of 8, up to 256.");
  constexpr DataType type = emulated::MatrixInput<T>::type;
  emulated::machine->wgmma({type, type, 2 * Count, false, TransposeB, {}, b, accumulate, d, &a});
}

template <class T, bool TransposeB, int Count, int Steps>
void wgmmas_from_registers(float (&d)[Count], const Vector<uint32_t, 4> (&a)[Steps],
                           const MatrixDescriptor (&b)[Steps]) {
  for (int i = 0; i < Steps; ++i) wgmma_from_registers<T, TransposeB>(d, a[i], b[i], true);
}

}  // namespace tegula::arch
