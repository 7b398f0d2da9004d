#include "backends/emulator/shared_matrix.hpp"

#include <algorithm>

#include "backends/emulator/instructions.hpp"

namespace tegula::backends::emulator {
namespace {

// Operands are made of core matrices, each 8 rows of one chunk.
constexpr int core_rows = 8;

// K runs along the rows: the offset of chunk `k_chunk` (0 or 1) of row `mn`.
uint32_t k_major_offset(const SharedMatrix& matrix, uint32_t mn, uint32_t k_chunk) {
  const uint32_t k_step = matrix.row_bytes != unswizzled ? chunk_bytes : matrix.leading_bytes;
  return mn / core_rows * matrix.stride_bytes + mn % core_rows * matrix.row_bytes +
         k_chunk * k_step;
}

// M or N runs along the rows: the offset of chunk `mn_chunk` of row `k`.
uint32_t mn_major_offset(const SharedMatrix& matrix, uint32_t mn_chunk, uint32_t k) {
  const bool is_swizzled = matrix.row_bytes != unswizzled;
  const uint32_t chunks_per_row = matrix.row_bytes / chunk_bytes;
  const uint32_t mn_step = is_swizzled ? matrix.leading_bytes : matrix.stride_bytes;
  const uint32_t k_step = is_swizzled ? matrix.stride_bytes : matrix.leading_bytes;
  return mn_chunk / chunks_per_row * mn_step + mn_chunk % chunks_per_row * chunk_bytes +
         k / core_rows * k_step + k % core_rows * matrix.row_bytes;
}

}  // namespace

std::vector<float> begin_reading(const SharedMatrix& matrix, SharedMemory& shared,
                                 AsyncReader reader, int thread,
                                 std::vector<SharedAddress>& chunks) {
  const int extent = matrix.extent;
  const int per_chunk = static_cast<int>(chunk_bytes) / size_of(matrix.type);
  const int k = k_bytes / size_of(matrix.type);
  const auto read_chunk = [&](uint32_t offset, float* values) {
    const SharedAddress address = swizzled(matrix.start + offset, matrix.row_bytes);
    chunks.push_back(address);
    const void* chunk = shared.begin_read(address, reader, thread);
    if (matrix.type == DataType::i8) {
      // A float holds one instruction's sum of these exactly.
      std::copy_n(static_cast<const int8_t*>(chunk), per_chunk, values);
    } else {
      decode_elements(matrix.type, chunk, per_chunk, values);
    }
    shared.check_swizzle(address, matrix.row_bytes);
  };

  std::vector<float> values(static_cast<size_t>(k) * extent);
  if (matrix.transposed) {
    for (int row = 0; row < k; ++row) {
      for (int mn = 0; mn < extent; mn += per_chunk) {
        read_chunk(mn_major_offset(matrix, mn / per_chunk, row), &values[row * extent + mn]);
      }
    }
    return values;
  }
  for (int mn = 0; mn < extent; ++mn) {
    std::array<float, k_bytes> column;
    read_chunk(k_major_offset(matrix, mn, 0), column.data());
    read_chunk(k_major_offset(matrix, mn, 1), column.data() + per_chunk);
    for (int row = 0; row < k; ++row) values[row * extent + mn] = column[row];
  }
  return values;
}

}  // namespace tegula::backends::emulator
