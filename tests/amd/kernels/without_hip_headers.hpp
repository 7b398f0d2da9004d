// The few words of HIP that the test kernels use, for clang with no ROCm installed.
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

#define UNARY(name)                                                           \
  __device__ inline float name##f(float x) { return __builtin_##name##f(x); } \
  __device__ inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                                      \
  __device__ inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  __device__ inline double name(double x, double y) { return __builtin_##name(x, y); }
UNARY(floor)
UNARY(ceil)
UNARY(sqrt)
UNARY(exp)
UNARY(exp2)
UNARY(log)
UNARY(log2)
UNARY(sin)
UNARY(cos)
UNARY(tanh)
UNARY(erf)
BINARY(pow)
BINARY(fmin)
BINARY(fmax)
#undef BINARY
#undef UNARY

__device__ inline float rsqrtf(float x) { return __builtin_amdgcn_rsqf(x); }
