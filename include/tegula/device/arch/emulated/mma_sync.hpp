// The emulated twin of arch/mma_sync.hpp.
#pragma once

#include <tegula/device/arch/emulated/sm80.hpp>

namespace tegula::arch {
namespace emulated {

template <class T>
MmaOperand mma_operand(const void* registers) {
  return {MatrixInput<T>::type, detail::is_same<T, uint8_t>, registers};
}

}  // namespace emulated

template <class T, class U = T, class Sum>
void mma_sync(Vector<Sum, 4>& d, const Vector<uint32_t, 4>& a, const Vector<uint32_t, 2>& b) {
  emulated::machine->mma_sync({16, &d, emulated::mma_operand<T>(&a), emulated::mma_operand<U>(&b)});
}

inline void mma_sync(Vector<double, 2>& d, double a, double b) {
  emulated::machine->mma_sync(
      {8, &d, emulated::mma_operand<double>(&a), emulated::mma_operand<double>(&b)});
}

inline void mma_sync(Vector<double, 4>& d, const Vector<double, 4>& a, const Vector<double, 2>& b) {
  emulated::machine->mma_sync(
      {16, &d, emulated::mma_operand<double>(&a), emulated::mma_operand<double>(&b)});
}

}  // namespace tegula::arch
