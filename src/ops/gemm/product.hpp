#pragma once

#include <array>

#include <tegula/device/kernels/gemm/repack_params.hpp>
#include <tegula/gemm.hpp>

#include "plan/problem.hpp"

namespace tegula::ops {

// A call in the few forms that kernels know. A column-major D makes it the transposed product, and
// a batch that shares B and whose rows lie end to end becomes one tall matrix.
struct Product {
  plan::Problem problem;
  // Oriented as in memory: a K-major operand has a row for each line.
  GlobalMatrix<const void> a;
  GlobalMatrix<const void> b;
  GlobalMatrix<const void> gate;
  kernels::OutputParams output;
  kernels::EpilogueParams epilogue;
  std::array<DataType, kernels::EpilogueParams::max_tensors> tensor_types;  // of the epilogue
  kernels::ScaleParams scales;
  kernels::GroupParams groups;  // without their table of tiles
  kernels::GatheredRows a_rows;
  Coordinate origin;  // of this piece, in D
  // The caller's A is this product's B.
  bool transposed;
};

// `args` must have passed check_description().
Product normalize(const GemmArgs& args);

// The block of D that starts at `origin`, with the extents of `piece` as far as D reaches.
Product slice(Product product, const TileIndex& origin, const plan::Problem& piece);

}  // namespace tegula::ops
