// TMA clips a box only at a tensor's end, while a group ends anywhere. A ragged map has two more
// dimensions than its matrix, which slide that end onto any row: one moves down by a row at a time,
// and the other moves back up by all `ragged_rows`. Strides are unsigned, so it does that by
// wrapping around 2^64. The map's own address stays that of the matrix, since a load touches it for
// the rows that it clips.
#pragma once

#include <tegula/device/arch/types.hpp>
#include <tegula/device/core/global_matrix.hpp>

namespace tegula::pipeline {

// The box that starts at `at`, and has only the rows before `end_row`.
TEGULA_DEVICE arch::Origin<4> ragged_box(Coordinate at, int end_row) {
  constexpr int all = ragged_rows;
  const int rows = detail::clamp(end_row - at.row, 0, all);
  return {at.column, all - rows, at.row + rows, all};
}

}  // namespace tegula::pipeline
