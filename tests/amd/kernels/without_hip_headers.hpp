// The few words of HIP that the test kernels use, for clang with no ROCm installed.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct Index {
  unsigned x;
};

#define threadIdx (Index{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x()})
#define blockDim (Index{__builtin_amdgcn_workgroup_size_x()})
