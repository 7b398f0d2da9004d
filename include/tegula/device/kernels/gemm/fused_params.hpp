// The second parameter of those GEMM kernels that do more than alpha * A * B + beta * C.
#pragma once

#include <tegula/device/core/tensor_map.hpp>
#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

struct EpilogueParams {
  static constexpr int max_scalars = 16;
  static constexpr int max_tensors = 8;
  static constexpr int max_saves = 2;

  // For outputs of f64 and i32, whose factors a float cannot hold.
  double alpha;
  double beta;
  // Each scalar twice, so that no kernel converts one.
  double wide_scalars[max_scalars];
  float scalars[max_scalars];
  GlobalMatrix<const void> tensors[max_tensors];
  GlobalMatrix<void> saved[max_saves];
};

// Strides count floats.
struct ScaleTensor {
  const float* data;
  int64_t line_stride;
  int64_t block_stride;  // along K
  int64_t batch_stride;
  int last_line;

  // Of the scale for the first block of K. Lines past the operand's end get the last one's.
  template <ScaleSpan Span>
  TEGULA_HOST_DEVICE const float* address(int batch, int line) const {
    const uint32_t inside = Span == ScaleSpan::all ? 0 : detail::min(line, last_line);
    return data + batch * batch_stride +
           inside / (Span == ScaleSpan::block ? scale_block : 1) * line_stride;
  }
};

struct ScaleParams {
  ScaleTensor a;
  ScaleTensor b;
  ScaleTensor gate;
};

// The rows of one group that one cluster's tile starts with.
struct alignas(16) RowTile {
  int group;
  int row;
  int end_row;  // of the group
};

struct RowTileTable {
  int* count;
  RowTile* tiles;
};

struct GroupParams {
  const int32_t* offsets;
  int count;
  int extent;     // M or K
  int first_row;  // of this piece of the product, where the offsets count from the whole one's
  // For groups along M. list_row_tiles() fills it in before the GEMM starts.
  RowTileTable row_tiles;
};

struct SpareRowsParams {
  static constexpr int threads = 512;

  RowTileTable row_tiles;
  GlobalMatrix<void> outputs[1 + EpilogueParams::max_saves];  // those that are absent have no rows
};

struct FusedParams {
  // For kernels that use TMA, the maps of the gate and of epilogue.saved.
  EncodedTensorMap gate_map;
  EncodedTensorMap saved_maps[EpilogueParams::max_saves];
  GlobalMatrix<const void> gate;  // oriented as B is
  ScaleParams scales;
  GroupParams groups;
  EpilogueParams epilogue;
};

}  // namespace tegula::kernels
