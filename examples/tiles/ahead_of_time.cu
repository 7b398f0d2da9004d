// Runs the batched GEMM with no run-time compilation, on CUDA's own types and memory:
//
//   nvcc -std=c++20 -gencode=arch=compute_90a,code=sm_90a ahead_of_time.cu -ltegula
#include <cuda_fp16.h>

#include <cstdio>

#define TEGULA_TILE_CLUSTER 2
#include "batched_gemm.cu"

// Returns how many elements of a batch of n x n x k products are wrong.
int count_errors(const Kernel& gemm, int batch, int n, int k) {
  __half* a = nullptr;
  if (cudaMallocManaged(&a, batch * n * (2 * k + n) * sizeof(__half)) != cudaSuccess) return -1;
  __half* b = a + batch * n * k;
  __half* c = b + batch * n * k;
  for (int i = 0; a + i < c; ++i) a[i] = i % 7 - 3;

  gemm.launch({.grid = {gemm.resident_blocks()}}, tensor_span(a, extents{batch, n, k}),
              tensor_span(b, extents{batch, k, n}), tensor_span(c, extents{batch, n, n}));
  if (cudaDeviceSynchronize() != cudaSuccess) return -1;

  int errors = 0;
  for (int i = 0; i < batch * n * n; ++i) {
    float sum = 0;
    for (int l = 0; l < k; ++l) {
      sum += float(a[i / n * k + l]) * float(b[(i / (n * n) * k + l) * n + i % n]);
    }
    errors += float(c[i]) != sum;
  }
  cudaFree(a);
  return errors;
}

int main() try {
  const Kernel gemm = Kernel::ahead_of_time<batched_gemm<__half, 1, 256, 256, 64>>();
  // TMA cannot describe rows of 77 elements, so the second call takes the kernel's other form.
  const bool is_right = count_errors(gemm, 4, 256, 128) == 0 && count_errors(gemm, 2, 300, 77) == 0;
  std::puts(is_right ? "The products are right." : "A product is wrong.");
  return is_right ? 0 : 1;

} catch (const tegula::Error& error) {
  std::puts(error.what());
  return 1;
}
