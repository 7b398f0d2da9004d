// The few words of HIP that the test kernels use, for clang without HIP's device headers.
#pragma once

#include <stdlib.h>  // for clang's own <new>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct Index {
  unsigned x;
};

#define threadIdx (Index{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x()})
#define blockDim (Index{__builtin_amdgcn_workgroup_size_x()})

// These are in ROCm's math library, which the test links.
#define UNARY(name)                                            \
  __device__ float name##f(float) asm("__ocml_" #name "_f32"); \
  __device__ double name(double) asm("__ocml_" #name "_f64");
#define BINARY(name)                                                  \
  __device__ float name##f(float, float) asm("__ocml_" #name "_f32"); \
  __device__ double name(double, double) asm("__ocml_" #name "_f64");
UNARY(floor)
UNARY(ceil)
UNARY(sqrt)
UNARY(exp)
UNARY(exp2)
UNARY(log)
UNARY(log2)
UNARY(sin)
UNARY(cos)
UNARY(tan)
UNARY(sinh)
UNARY(cosh)
UNARY(tanh)
UNARY(erf)
BINARY(pow)
BINARY(atan2)
BINARY(fmod)
BINARY(fmin)
BINARY(fmax)
#undef BINARY
#undef UNARY

__device__ inline float rsqrtf(float x) { return __builtin_amdgcn_rsqf(x); }
