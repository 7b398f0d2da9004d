#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/core/run_layout.hpp>
#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/fragment/shuffle.hpp>

namespace tegula::pipeline {

// Copies boxes of a batch of matrices to shared memory. A box is known by its first byte.
template <int ElementBytes, int Threads>
struct RunCopy {
  using T = fragment::Bits<ElementBytes>;

  const RunSource& source;

  // Where the box's first element lands, in memory that starts at `target`.
  TEGULA_DEVICE arch::SharedAddress place_of(uint64_t first, arch::SharedAddress target) const {
    return target + (source.layout.run == RunKind::element ? 0 : first % vector_bytes);
  }

  // All threads call it, and then commit and wait as for cp.async.
  TEGULA_DEVICE void start(uint64_t first, MatrixBox box, arch::SharedAddress target) const {
    const RunLayout& layout = source.layout;
    if (layout.matrix_pitch == 0) box.matrices = 1;
    // From here on, the box counts runs.
    if (layout.run >= RunKind::matrix) box = {box.matrices, 1, box.rows * box.columns};
    if (layout.run == RunKind::box) box = {1, 1, box.matrices * box.columns};
    if (first >= source.plain_begin && first < source.plain_end) {
      copy_plain(first, box.matrices * box.rows, box.columns * size, target + first % vector_bytes);
    } else {
      copy_any(reinterpret_cast<const T*>(first), box, place_of(first, target));
    }
  }

 private:
  static constexpr int size = sizeof(T);

  TEGULA_DEVICE static void copy_vector(uint64_t from, arch::SharedAddress to) {
    if constexpr (arch::is_amd) {
      arch::store_shared(to, arch::load_global(reinterpret_cast<const Vector<uint32_t, 4>*>(from)));
    } else {
      arch::copy_async(to, reinterpret_cast<const T*>(from), vector_bytes);
    }
  }

  TEGULA_DEVICE void copy_plain(uint64_t from, int runs, int bytes, arch::SharedAddress to) const {
    int run = source.threads_per_run.divide(arch::thread_index());
    if (run >= source.runs_per_pass) return;
    const int own = (arch::thread_index() - run * source.threads_per_run) * vector_bytes;
    TEGULA_NO_UNROLL
    for (; run < runs; run += source.runs_per_pass) {
      const arch::SharedAddress start = to + run * source.run_pitch;
      TEGULA_NO_UNROLL
      for (int offset = own - static_cast<int>(start % vector_bytes); offset < bytes;
           offset += Threads * vector_bytes) {
        copy_vector(from + run * source.run_stride + offset, start + offset);
      }
    }
  }

  TEGULA_DEVICE void copy_any(const T* first, MatrixBox box, arch::SharedAddress target) const {
    const RunLayout& layout = source.layout;
    const GlobalMatrix<const void>& matrix = source.matrix;
    const uint32_t pieces =
        ((box.matrices - 1) * layout.runs_per_matrix + box.rows) * layout.pieces_per_run;
    TEGULA_NO_UNROLL
    for (uint32_t index = arch::thread_index(); index < pieces; index += Threads) {
      const uint32_t run = layout.pieces_per_run.divide(index);
      const auto piece = static_cast<int>(index - run * layout.pieces_per_run);
      const uint32_t entry = layout.runs_per_matrix.divide(run);
      const uint32_t row = run - entry * layout.runs_per_matrix;
      if (row >= static_cast<uint32_t>(box.rows)) continue;
      const T* const from = first + entry * matrix.batch_stride + row * matrix.row_stride;
      const arch::SharedAddress to = target + entry * layout.matrix_pitch + row * layout.row_pitch;
      if (layout.run != RunKind::element) {
        copy_guarded(from, to, piece * vector_bytes - static_cast<int>(to % vector_bytes),
                     box.columns);
      } else if (piece < box.columns) {
        arch::store_shared(to + piece * size,
                           arch::load_global(from + piece * matrix.column_stride));
      }
    }
  }

  // The vector at `offset` bytes into a run of `length` elements.
  TEGULA_DEVICE void copy_guarded(const T* from, arch::SharedAddress to, int offset,
                                  int length) const {
    if (offset >= length * size) return;
    const uint64_t address = reinterpret_cast<uint64_t>(from) + offset;
    if (address >= source.begin && address + vector_bytes <= source.end)
      return copy_vector(address, to + offset);
    TEGULA_NO_UNROLL
    for (int i = detail::max(offset, 0) / size;
         i < detail::min((offset + vector_bytes) / size, length); ++i)
      arch::store_shared(to + i * size, arch::load_global(from + i));
  }
};

}  // namespace tegula::pipeline
