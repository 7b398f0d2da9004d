#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/pipeline/sinks.hpp>

namespace tegula::pipeline {

// A matrix that is read beside the sums, such as C. A warpgroup brings it into a staging buffer, so
// it is read in whole rows whatever the sums' layout. A stride of 0 repeats a row or a column.
template <class T, StagingLayout Layout>
struct StagedInput {
  using Chunk = StagedChunk<Layout>;
  static constexpr int width = vector_bytes / sizeof(T);

  const GlobalMatrix<const void>& matrix;
  bool is_aligned;  // its rows are contiguous, and start at multiples of 16 bytes
  int columns;      // of D

  // Into L2, long before it is fetched.
  TEGULA_DEVICE void prefetch(const TileOrigin& origin, Coordinate size) const {
    constexpr int per_request = 64 / sizeof(T);
    const uint32_t per_row = detail::ceil_div(size.column, per_request);
    if (matrix.column_stride != 1) return;
    TEGULA_NO_UNROLL
    for (uint32_t i = own_thread(); i < size.row * per_row; i += warpgroup_threads) {
      const int row = origin.row + static_cast<int>(i / per_row);
      const int column = origin.column + static_cast<int>(i % per_row) * per_request;
      if (row < origin.end_row && column < columns)
        arch::prefetch_global(matrix.address<const T>(origin.batch, row, column), false);
    }
    arch::sync_warp();
  }

  // By cp.async, if it takes vectors. What lies outside D becomes zeros.
  TEGULA_DEVICE void start_fetch(const Chunk& chunk) const {
    if (!takes_vectors(chunk)) return;
    const uint32_t thread = own_thread();
    const Coordinate own = place_of(chunk, thread, 0);
    const T* first = matrix.address<const T>(chunk.origin.batch, chunk.origin.row + own.row, 0) +
                     (chunk.origin.column + own.column);
    TEGULA_UNROLL
    for (int i = 0; i < runs_in(chunk); ++i) {
      const Coordinate at = place_of(chunk, thread, i);
      const T* source = first + (at.row - own.row) * matrix.row_stride + (at.column - own.column);
      const bool reads = at.row < chunk.rows && at.column < columns - chunk.origin.column;
      if (is_in(chunk, i, at)) arch::copy_async<vector_bytes>(chunk.address(at), source, reads);
    }
  }

  // The same for one that does not, by ordinary loads.
  TEGULA_DEVICE void fetch_elements(const Chunk& chunk) const {
    if (takes_vectors(chunk)) return;
    const uint32_t thread = own_thread();
    TEGULA_NO_UNROLL
    for (int i = 0; i < runs_in(chunk); ++i) {
      const Coordinate at = place_of(chunk, thread, i);
      const int column = chunk.origin.column + at.column;
      const int valid = at.row < chunk.rows ? columns - column : 0;
      const T* source =
          matrix.address<const T>(chunk.origin.batch, chunk.origin.row + at.row, column);
      Vector<T, width> run;
      TEGULA_UNROLL
      for (int j = 0; j < width; ++j, source += matrix.column_stride)
        run[j] = j < valid ? arch::load_global(source) : T{};
      if (at.row < chunk.size.row) arch::store_shared(chunk.address(at), run);
    }
  }

 private:
  // Otherwise addresses are worked out once for all tiles, and take registers that the sums need.
  TEGULA_DEVICE static uint32_t own_thread() {
    return arch::pinned(arch::thread_index()) % warpgroup_threads;
  }

  TEGULA_DEVICE bool takes_vectors(const Chunk& chunk) const {
    return is_aligned &&
           (columns % width == 0 || columns - chunk.origin.column >= chunk.size.column);
  }

  // Of 16 bytes, for each thread.
  TEGULA_DEVICE static int runs_in(const Chunk& chunk) {
    return detail::ceil_div(chunk.size.row * chunk.size.column / width, +warpgroup_threads);
  }

  TEGULA_DEVICE static Coordinate place_of(const Chunk& chunk, uint32_t own, int index) {
    const uint32_t per_row = chunk.size.column / width;
    // Spelt so, a thread's runs share their column and differ by constants.
    if (warpgroup_threads % per_row == 0) {
      return {static_cast<int>(own / per_row + index * (warpgroup_threads / per_row)),
              static_cast<int>(own % per_row) * width};
    }
    const uint32_t number = index * warpgroup_threads + own;
    return {static_cast<int>(number / per_row), static_cast<int>(number % per_row) * width};
  }

  TEGULA_DEVICE static bool is_in(const Chunk& chunk, int index, Coordinate at) {
    return (index + 1) * warpgroup_threads * width <= chunk.size.row * chunk.size.column ||
           at.row < chunk.size.row;
  }
};

}  // namespace tegula::pipeline
