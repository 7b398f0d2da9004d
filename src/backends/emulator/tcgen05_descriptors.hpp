// Reads the descriptors of tcgen05.mma by the tables of the PTX manual, and reports what those rule
// out. It shares no code with the kernels' encoders.
#pragma once

#include <tegula/device/arch/emulated/machine.hpp>

#include "backends/emulator/shared_matrix.hpp"

namespace tegula::backends::emulator {

// One block's share of the instruction. The addresses are those of rank 0.
struct Tcgen05Operands {
  SharedMatrix a;
  SharedMatrix b;
  bool negates;  // the product
};

Tcgen05Operands decode(const arch::emulated::Tcgen05Mma& mma);

}  // namespace tegula::backends::emulator
