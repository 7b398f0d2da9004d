// Zeroes the rows past the last group, which the GEMM leaves alone. Only the device knows where
// they start.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/device/kernels/gemm/row_tiles.hpp>

namespace tegula::kernels {

// For elements of that many bytes. A block takes a row at a time.
template <int Bytes>
TEGULA_DEVICE void zero_spare_rows(const SpareRowsParams& params) {
  using T = Vector<uint8_t, Bytes>;
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  const int first = end_of_groups(params.row_tiles);
  for (const GlobalMatrix<void>& matrix : params.outputs) {
    for (int64_t row = int64_t{first} + arch::block_index(); row < matrix.rows;
         row += arch::block_count()) {
      for (int column = arch::thread_index(); column < matrix.columns; column += params.threads)
        arch::store_global(matrix.address<T>(0, static_cast<int>(row), column), T{});
    }
  }
  for (int slot = 0; slot < EpilogueParams::max_sides; ++slot) {
    const GlobalMatrix<void>& matrix = params.sides[slot];
    const int bytes = params.side_bytes[slot];
    for (int64_t row = int64_t{first} + arch::block_index(); row < matrix.rows;
         row += arch::block_count()) {
      for (int column = arch::thread_index(); column < matrix.columns; column += params.threads) {
        auto* const element = static_cast<uint8_t*>(matrix.data) +
                              (row * matrix.row_stride + column * matrix.column_stride) * bytes;
        for (int byte = 0; byte < bytes; ++byte) arch::store_global(element + byte, uint8_t{0});
      }
    }
  }
}

}  // namespace tegula::kernels
