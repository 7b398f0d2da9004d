// Copies operands that TMA and cp.async cannot read to rows that they can.
#pragma once

#include <tegula/device/pipeline/copy_loader.hpp>

namespace tegula::kernels {

using Bytes16 = Vector<uint64_t, 2>;

// The 16 bytes that start `offset` (0 to 15) bytes into low and high, laid end to end.
TEGULA_DEVICE Bytes16 shifted(const Bytes16& low, const Bytes16& high, uint32_t offset) {
  const bool skips_word = offset >= 8;
  const uint64_t words[3] = {skips_word ? low[1] : low[0], skips_word ? high[0] : low[1],
                             skips_word ? high[1] : high[0]};
  const uint32_t bits = offset % 8 * 8;
  // Two shifts, because one of 64 bits is undefined.
  return {words[0] >> bits | words[1] << 1 << (63 - bits),
          words[1] >> bits | words[2] << 1 << (63 - bits)};
}

// The vector that takes this turn. Where the copy transposes, which 16-bit types never need,
// neighbouring threads go down the rows, and two of them fill a sector.
template <class T>
TEGULA_DEVICE uint32_t vector_at(const RepackJob& job, uint32_t turn) {
  if (sizeof(T) == 2 || job.source.row_stride != 1 || job.vectors_per_row % 2 != 0) return turn;
  const uint32_t lines = job.vectors / job.vectors_per_row;
  return turn / 2 % lines * job.vectors_per_row + turn / 2 / lines * 2 + turn % 2;
}

template <class T>
TEGULA_DEVICE void repack_piece(const RepackJob& job, uint32_t piece) {
  constexpr int width = vector_bytes / sizeof(T);
  const GlobalMatrix<const void>& source = job.source;
  const uint32_t first = piece * repack_vectors_per_thread * repack_threads + arch::thread_index();

  // All loads come before the first use, to keep many bytes in flight.
  Bytes16 low[repack_vectors_per_thread] = {};
  Bytes16 high[repack_vectors_per_thread] = {};
  uint32_t offset[repack_vectors_per_thread] = {};
  TEGULA_UNROLL
  for (int i = 0; i < repack_vectors_per_thread; ++i) {
    const uint32_t turn = first + i * repack_threads;
    if (turn >= job.vectors) break;
    const uint32_t vector = vector_at<T>(job, turn);
    const uint32_t line = vector / job.vectors_per_row;
    const int batch = line / source.rows;
    const Coordinate at = {static_cast<int>(line - batch * source.rows),
                           static_cast<int>(vector - line * job.vectors_per_row) * width};
    const auto address =
        reinterpret_cast<uint64_t>(source.address<const T>(batch, at.row, at.column));
    if (at.column >= source.columns) continue;
    // What a wide load brings from past the row's end lands in padding, which nothing reads.
    const uint64_t aligned = address / vector_bytes * vector_bytes;
    if (source.column_stride == 1 && aligned >= job.source_begin &&
        aligned + 2 * vector_bytes <= job.source_end) {
      offset[i] = address - aligned;
      low[i] = arch::load_global(reinterpret_cast<const Bytes16*>(aligned));
      // With no element of the row in it, it might lie in a page that is not mapped.
      if (offset[i] + (source.columns - at.column) * sizeof(T) > vector_bytes) {
        high[i] = arch::load_global(reinterpret_cast<const Bytes16*>(aligned) + 1);
      }
    } else {
      low[i] = detail::bit_cast<Bytes16>(pipeline::gather_vector<T>(source, batch, at));
    }
  }
  TEGULA_UNROLL
  for (int i = 0; i < repack_vectors_per_thread; ++i) {
    const uint32_t turn = first + i * repack_threads;
    if (turn >= job.vectors) break;
    const uint32_t vector = vector_at<T>(job, turn);
    arch::store_global(static_cast<Bytes16*>(job.destination) + vector,
                       shifted(low[i], high[i], offset[i]));
  }
}

// T is an unsigned integer of the elements' size.
template <class T>
TEGULA_DEVICE void repack(const RepackParams& params) {
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  const uint32_t a_pieces = params.a.pieces();
  for (uint32_t piece = arch::block_index(); piece < a_pieces + params.b.pieces();
       piece += arch::block_count()) {
    const bool is_a = piece < a_pieces;
    repack_piece<T>(is_a ? params.a : params.b, is_a ? piece : piece - a_pieces);
  }
}

}  // namespace tegula::kernels
