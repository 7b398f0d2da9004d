// D = alpha * A * B + beta * C on fragments, with bf16 inputs and float sums. A, C and D are
// row-major, and B is column-major. M and N are multiples of 32, and K is a multiple of 16.
#include <tegula/wmma.hpp>

namespace wmma = tegula::wmma;
using wmma::bfloat16_t;
using wmma::size_t;

constexpr int side = 32;  // of the part of D that one warp computes
constexpr int step = 16;

// One warp for each part of D, in blocks of any whole number of warps.
extern "C" __global__ void gemm(int m, int n, int k, float alpha, const bfloat16_t* a,
                                const bfloat16_t* b, float beta, const float* c, float* d) {
  const size_t warp = (size_t{blockIdx.x} * blockDim.x + threadIdx.x) / wmma::warp_size;
  const size_t row = warp / (n / side) * side;
  const size_t column = warp % (n / side) * side;
  if (row >= m) return;

  wmma::fragment<wmma::matrix_a, side, side, step, bfloat16_t, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, side, side, step, bfloat16_t, wmma::col_major> b_part;
  wmma::fragment<wmma::accumulator, side, side, step, float> sums, result;

  wmma::fill_fragment(sums, 0.0F);
  for (int i = 0; i < k; i += step) {
    wmma::load_matrix_sync(a_part, a + row * k + i, k);
    wmma::load_matrix_sync(b_part, b + column * k + i, k);
    wmma::mma_sync(sums, a_part, b_part, sums);
  }

  wmma::load_matrix_sync(result, c + row * n + column, n, wmma::mem_row_major);
  for (int i = 0; i < result.num_elements; ++i) {
    result.x[i] = alpha * sums.x[i] + beta * result.x[i];
  }
  wmma::store_matrix_sync(d + row * n + column, result, n, wmma::mem_row_major);
}
