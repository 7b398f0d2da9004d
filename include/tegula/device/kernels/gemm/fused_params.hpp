// The second parameter of those GEMM kernels that do more than alpha * A * B + beta * C.
#pragma once

#include <tegula/device/core/tensor_map.hpp>
#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

struct EpilogueParams {
  static constexpr int max_scalars = 16;
  static constexpr int max_tensors = 8;
  static constexpr int max_saves = 2;
  static constexpr int max_totals = 2;
  static constexpr int max_sides = max_saves + max_totals;
  // C and matrices of D's type, which the kernels that stage D bring in the same way.
  static constexpr int max_inputs = 2;

  // For outputs of f64 and i32, whose factors a float cannot hold.
  double alpha;
  double beta;
  // Each scalar twice, so that no kernel converts one.
  double wide_scalars[max_scalars];
  float scalars[max_scalars];
  GlobalMatrix<const void> tensors[max_tensors];
  GlobalMatrix<void> saved[max_saves];
  // For a total, a kernel is given its parts, each of which covers this much of a row or a column.
  GlobalMatrix<void> side[max_sides];
  Coordinate part_size;
  bool tensor_is_aligned[max_tensors];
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
  GlobalMatrix<void> sides[EpilogueParams::max_sides];
  int side_bytes[EpilogueParams::max_sides];  // of an element
};

struct TotalsParams {
  static constexpr int threads = 256;
  static constexpr int lines_together = 8;

  // Both matrices have a row for each line. A job that is absent has none.
  struct Job {
    GlobalMatrix<void> parts;
    GlobalMatrix<void> totals;
    bool is_maximum;
    bool continues;  // what an earlier piece of the product has stored
  };

  Job jobs[EpilogueParams::max_totals];
  int batch;
  RowTileTable row_tiles;  // with groups along M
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
