// The emulated twin of arch/amd/wave_mma.hpp.
#pragma once

#include <tegula/device/arch/emulated/mma_sync.hpp>

namespace tegula::arch {
namespace emulated {

// As on the card, one instruction serves both FP8 encodings, and the architecture says which it is.
template <>
struct MatrixInput<float8_e4m3_fnuz_t> : MatrixInput<float8_e4m3_t> {};

template <>
struct MatrixInput<float8_e5m2_fnuz_t> : MatrixInput<float8_e5m2_t> {};

template <>
struct MatrixInput<float> : MatrixInput<tf32> {};

}  // namespace emulated

template <int Side, class T, class U, class Sum, int Count, class A, class B>
void wave_mma(Vector<Sum, Count>& d, const A& a, const B& b) {
  emulated::machine->wave_mma({Side, detail::is_same<T, tf32>, sizeof(A), sizeof(d), &d,
                               emulated::mma_operand<T>(&a), emulated::mma_operand<U>(&b)});
}

}  // namespace tegula::arch
