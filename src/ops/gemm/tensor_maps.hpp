// The tensor maps of the kernels that load and store by TMA.
#pragma once

#include "ops/gemm/launches.hpp"

namespace tegula::ops {

// For pipeline::TmaLoader. `sharers` blocks each load a slice of a tile. The matrix is aligned.
EncodedTensorMap operand_map(const Call& call, const GlobalMatrix<const void>& matrix,
                             const OperandLayout& layout, int sharers = 1);

// For pipeline::TmaSink, of D or a saved output. It is empty if those are not aligned.
EncodedTensorMap output_map(const Call& call, const GlobalMatrix<void>& matrix, Coordinate box);

// For packed weights: see pipeline::RecordLoader.
EncodedTensorMap records_map(const Call& call, const GlobalMatrix<const void>& matrix,
                             const kernels::GemmTile& tile);

}  // namespace tegula::ops
