// Output from one thread of a kernel.
#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::arch {

template <class... Values>
TEGULA_DEVICE void print(const char* format, Values... values) {
#ifdef TEGULA_EMULATED
  __builtin_printf(format, values...);
#else
  printf(format, values...);
#endif
}

// Ends the kernel with an error. A GPU may lose the report.
TEGULA_DEVICE void stop([[maybe_unused]] const char* report) {
#if defined(TEGULA_EMULATED)
  emulated::machine->report(report);
#elif defined(__CUDACC__)
  print("%s\n", report);
  __trap();
#else
  __builtin_trap();
#endif
}

}  // namespace tegula::arch
