// A right use of the builder, which each test breaks by defining one macro.
#include <tegula/builder.hpp>

#ifndef A_TYPE
#define A_TYPE tegula::half_t
#endif
#ifndef ACCUMULATOR
#define ACCUMULATOR float
#endif
#ifndef LAYOUT
#define LAYOUT tegula::RowMajor
#endif
#ifndef C_POINTEE
#define C_POINTEE float
#endif

struct Layouts {
  using ALayout = LAYOUT;
  using BLayout = LAYOUT;
  using CLayout = LAYOUT;
};

struct Types {
  using ADataType = A_TYPE;
  using BDataType = __half;
  using CDataType = float;
  using AccDataType = ACCUMULATOR;
};

void multiply(const A_TYPE* a, const tegula::half_t* b, C_POINTEE* c) {
  const tegula::GemmBuilder<Types, Layouts>::value gemm;
  gemm.run({.m = 1, .n = 1, .k = 1, .a = a, .b = b, .c = c});
}
