// Kernels in plain CUDA C++, with no header.

__device__ __forceinline__ unsigned flatten(uint3 place, dim3 extent) {
  return (place.z * extent.y + place.y) * extent.x + place.x;
}

// Writes each thread's number, and that of the first thread of its warp.
extern "C" __global__ void __launch_bounds__(64) places(uint2* __restrict__ out) {
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  const unsigned own = flatten(blockIdx, gridDim) * threads + flatten(threadIdx, blockDim);
  out[own] = make_uint2(own, __shfl_sync(~0U, own, 0));
}

__global__ void shuffles(double* out) {
  const int lane = threadIdx.x;
  double* own = out + lane * 6;
  own[0] = __shfl_sync(~0U, lane + 0.5, 11, 8);
  own[1] = __shfl_up_sync(~0U, lane, 3, 16);
  own[2] = __shfl_down_sync(~0U, 1.0F * lane, 3, 16);
  own[3] = __shfl_xor_sync(~0U, lane, 9, 8);
  own[4] = __ballot_sync(~0U, lane % 3 == 0);
  if (lane < 8) {
    own[5] = __shfl_xor_sync(0xff, lane, 1);
  } else {
    own[5] = __shfl_xor_sync(~0xffU, lane, 2);
  }
  __syncwarp();
}

__global__ void totals(float* sums) {
  const float4 terms = make_float4(min(threadIdx.x, 2U), sqrtf(4), fmaxf(-1, -2), expf(0));
  atomicAdd(sums, terms.x);
  atomicAdd(sums + 1, fmaf(terms.y, terms.z, terms.w));
}

// Reverses each block's values in static shared memory, then rotates them in dynamic.
template <class T>
__global__ void reverse_and_rotate(T* values) {
  __shared__ T reversed[64];
  extern __shared__ __align__(16) unsigned char bytes[];
  T* rotated = reinterpret_cast<T*>(bytes);
  T& own = values[blockIdx.x * 64 + threadIdx.x];
  reversed[63 - threadIdx.x] = own;
  __syncthreads();
  rotated[(threadIdx.x + 1) % 64] = reversed[threadIdx.x];
  __syncthreads();
  own = rotated[threadIdx.x];
}
