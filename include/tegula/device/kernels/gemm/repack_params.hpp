// The parameters of the kernel that copies operands to rows that TMA and cp.async can read.
#pragma once

#include <tegula/device/kernels/gemm/fused_params.hpp>

namespace tegula::kernels {

enum class RepackMode {
  copy,
  split,   // each float becomes two: see Multiplied::tf32_pair
  spread,  // groups along K move apart: see GroupDepth
};

inline constexpr int repack_threads = 256;
inline constexpr int repack_vectors_per_thread = 4;
// A block takes a piece at a time: a run of vectors, or a rectangle where it transposes.
inline constexpr int transposed_piece_rows = 64;
inline constexpr int transposed_piece_vectors = 16;

// Row i of the copy is row indices[i] of `count`, or zeros if there is no such row.
struct GatheredRows {
  const int32_t* indices;  // null where the rows are taken as they lie
  int count;
};

// Copies a batch of matrices to aligned rows, which lie end to end, 16 bytes to a vector.
struct RepackJob {
  GlobalMatrix<const void> source;
  // The addresses of its first byte and past its last. Nothing outside them is read.
  uint64_t source_begin;
  uint64_t source_end;
  void* destination;
  bool is_k_major;
  bool transposes;           // the source's columns are contiguous
  uint32_t vectors_per_row;  // before they are split
  uint32_t vectors;          // in all; 0 for no job
  uint32_t pieces;
  GatheredRows gathered;

  // Of one matrix.
  TEGULA_HOST_DEVICE constexpr Coordinate transposed_pieces() const {
    return {detail::ceil_div(source.rows, +transposed_piece_rows),
            detail::ceil_div(static_cast<int>(vectors_per_row), +transposed_piece_vectors)};
  }
};

struct RepackParams {
  RepackJob jobs[3];  // A, B and the gate
  GroupParams groups;
  bool keeps_blocks;  // of scales
  HeadStart head_start;
};

}  // namespace tegula::kernels
