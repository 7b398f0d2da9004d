// A step of mma's pipeline: 64 of K, for one matrix of the batch.
#pragma once

#include <tegula/device/core/global_matrix.hpp>
#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/tile/block.hpp>

namespace tegula::tile::detail {

inline constexpr int step_depth = box_rows;

// The most that a step loads: 128 rows of A and 256 columns of B, or the reverse.
inline constexpr int max_step_bytes = 6 * box_bytes;

// An operand takes whole boxes, however few of their lines it uses.
TEGULA_HOST_DEVICE constexpr OperandLayout step_layout(int lines, Major major) {
  return {round_up(lines, box_rows), step_depth, 2, major};
}

// Where one operand of a step comes from.
struct Fetch {
  int tensor;  // the number of its parameter
  const EncodedTensorMap* map;
  GlobalMatrix<const void> matrix;  // with no rows, if the batch ends before this one
  arch::CachePolicy policy;
  int batch;
  int line;
  int k;
};

struct Step {
  Fetch a;
  Fetch b;
};

}  // namespace tegula::tile::detail
