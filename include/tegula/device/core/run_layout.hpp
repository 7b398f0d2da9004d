// How a box of matrices, of any size and alignment, lies in shared memory. The host reads this too.
//
// Each contiguous run of the box keeps its place within 16 bytes, so whole vectors move it:
//
//   global   |....aaaa|aaaaaaaa|aabbbbbb|bbbbbbbb|b.......|     two rows, a and b
//   shared   |....aaaa|aaaaaaaa|aa......|..bbbbbb|bbbbbbbb|b.......|
#pragma once

#include <tegula/device/core/divisor.hpp>
#include <tegula/device/core/global_matrix.hpp>

namespace tegula {

struct MatrixBox {
  int matrices;
  int rows;
  int columns;
};

// What is contiguous in both memories. Elements move one by one.
enum class RunKind { element, row, matrix, box };

struct RunLayout {
  RunKind run;
  // In shared memory, where the elements of a row are neighbours. All sizes are in bytes.
  int row_pitch;
  int matrix_pitch;
  int bytes;
  // A piece is a vector, or for RunKind::element an element.
  detail::Divisor pieces_per_run;
  detail::Divisor runs_per_matrix;
};

// A batch of matrices in global memory, and how a block's threads copy its boxes.
struct RunSource {
  GlobalMatrix<const void> matrix;
  // The batch's own bytes. A vector may hold bytes beside a run, but none from outside these.
  uint64_t begin;
  uint64_t end;
  RunLayout layout;
  // A box that starts in this range stays inside them, and its runs are evenly spaced. It is empty
  // if they are not.
  uint64_t plain_begin;
  uint64_t plain_end;
  int64_t run_stride;  // in global memory
  int run_pitch;       // in shared memory
  detail::Divisor threads_per_run;
  int runs_per_pass;
};

}  // namespace tegula
