// Brings a matrix that is read beside the sums, such as C, into a staging buffer. It is thus read
// in whole rows, whatever the sums' layout.
#pragma once

#include <tegula/device/pipeline/sinks.hpp>

namespace tegula::pipeline {

// It has D's type. A stride of 0 repeats a row or a column.
struct StagedInput {
  const GlobalMatrix<const void>& matrix;
  bool is_aligned;  // its rows are contiguous, and start at multiples of 16 bytes
  int columns;      // of D

  // Has the warpgroup bring so much of it into L2, long before it is fetched.
  template <class T>
  TEGULA_DEVICE void prefetch(const TileOrigin& origin, Coordinate size) const {
    constexpr int per_line = swizzle_bytes / sizeof(T);
    const uint32_t lines_per_row = detail::ceil_div(size.column, per_line);
    if (matrix.column_stride != 1) return;
    TEGULA_NO_UNROLL
    for (uint32_t i = thread_in_warpgroup(); i < size.row * lines_per_row; i += warpgroup_threads) {
      const int row = origin.row + static_cast<int>(i / lines_per_row);
      const int column = origin.column + static_cast<int>(i % lines_per_row) * per_line;
      if (row < origin.end_row && column < columns)
        arch::prefetch_global(matrix.address<const T>(origin.batch, row, column), false);
    }
    arch::sync_warp();
  }
};

// One chunk of an input, in two halves, so that its loads are in flight while the chunk before it
// is worked out.
template <class T, StagingLayout Layout>
class ChunkFetch {
  using Chunk = StagedChunk<Layout>;

 public:
  TEGULA_DEVICE void start(const Chunk& chunk, const StagedInput& input) {
    const GlobalMatrix<const void>& matrix = input.matrix;
    const T* first = matrix.address<const T>(chunk.origin.batch, chunk.origin.row, 0);
    TEGULA_UNROLL
    for (int i = 0; i < count_in(chunk); ++i) {
      const Coordinate at = place_of(chunk, i);
      const int column = chunk.origin.column + at.column;
      const auto* source =
          reinterpret_cast<const Run*>(first + at.row * matrix.row_stride + column);
      const bool is_whole = at.row < chunk.rows && input.columns - column >= width;
      runs_[i] = input.is_aligned && is_whole ? arch::load_global(source) : Run{};
    }
  }

  // What lies outside D becomes zeros.
  TEGULA_DEVICE void finish(const Chunk& chunk, const StagedInput& input) const {
    TEGULA_UNROLL
    for (int i = 0; i < count_in(chunk); ++i) {
      const Coordinate at = place_of(chunk, i);
      if (at.row < chunk.size.row) arch::store_shared(chunk.address(at), runs_[i]);
    }
    const int left = input.columns - chunk.origin.column;
    if (input.is_aligned && (left >= chunk.size.column || left % width == 0)) return;
    TEGULA_NO_UNROLL
    for (int i = 0; i < count_in(chunk); ++i) {
      const Coordinate at = place_of(chunk, i);
      if (at.row < chunk.rows) copy_elements(chunk, input, at, left - at.column);
    }
  }

 private:
  using Run = Vector<uint32_t, vector_bytes / sizeof(uint32_t)>;
  static constexpr int width = vector_bytes / sizeof(T);

  // Of each thread's runs.
  TEGULA_DEVICE static int count_in(const Chunk& chunk) {
    return detail::ceil_div(chunk.size.row * chunk.size.column / width, +warpgroup_threads);
  }

  TEGULA_DEVICE static Coordinate place_of(const Chunk& chunk, int index) {
    const uint32_t number = index * warpgroup_threads + thread_in_warpgroup();
    const uint32_t per_row = chunk.size.column / width;
    return {static_cast<int>(number / per_row), static_cast<int>(number % per_row) * width};
  }

  TEGULA_DEVICE static void copy_elements(const Chunk& chunk, const StagedInput& input,
                                          Coordinate at, int left) {
    const GlobalMatrix<const void>& matrix = input.matrix;
    const T* source = matrix.address<const T>(chunk.origin.batch, chunk.origin.row + at.row,
                                              chunk.origin.column + at.column);
    Vector<T, width> run;
    TEGULA_UNROLL
    for (int i = 0; i < width; ++i)
      run[i] = i < left ? arch::load_global(source + i * matrix.column_stride) : T{};
    arch::store_shared(chunk.address(at), detail::bit_cast<Run>(run));
  }

  Run runs_[detail::ceil_div(Layout.chunk_bytes(), (vector_bytes * warpgroup_threads))];
};

}  // namespace tegula::pipeline
