#include "ops/gemm/tensor_maps.hpp"

#include <algorithm>

namespace tegula::ops {
namespace {

template <class Void>
TensorMapArgs tensor_map_of(const GlobalMatrix<Void>& matrix, int batch, DataType type,
                            Coordinate box) {
  using Swizzle = TensorMapArgs::Swizzle;
  const uint64_t bytes = size_of(type);
  const uint64_t row_bytes = matrix.row_stride * bytes;
  const uint64_t box_bytes = box.column * bytes;
  const bool is_batched = matrix.batch_stride != 0;
  // It is never used, but cuda.h wants each stride to span the dimension before it.
  const uint64_t lone_stride =
      std::min(row_bytes * matrix.rows, (uint64_t{1} << 40) - vector_bytes);
  return {.type = bytes == 1   ? TensorMapArgs::Type::u8
                  : bytes == 2 ? TensorMapArgs::Type::u16
                               : TensorMapArgs::Type::u32,
          .rank = 3,
          .address = matrix.data,
          .dims = {static_cast<uint64_t>(matrix.columns), static_cast<uint64_t>(matrix.rows),
                   static_cast<uint64_t>(is_batched ? batch : 1)},
          .strides = {row_bytes, is_batched ? matrix.batch_stride * bytes : lone_stride},
          .box = {static_cast<uint32_t>(box.column), static_cast<uint32_t>(box.row), 1},
          .swizzle = box_bytes == 128  ? Swizzle::bytes128
                     : box_bytes == 64 ? Swizzle::bytes64
                     : box_bytes == 32 ? Swizzle::bytes32
                                       : Swizzle::none,
          // At 256 bytes, about half as much again crosses between the halves of L2.
          .l2_promotion = TensorMapArgs::L2Promotion::bytes128};
}

// Turns the map of one matrix into what pipeline::ragged_box() expects.
TensorMapArgs ragged(TensorMapArgs map) {
  constexpr uint64_t rows = ragged_rows;
  constexpr uint64_t period = UINT64_MAX / rows + 1;
  const uint64_t pitch = map.strides[0];
  map.rank = 4;
  map.dims = {map.dims[0], rows, map.dims[1] + 1, rows + 1};
  map.strides = {pitch, pitch, period - pitch % period};
  map.box[3] = 1;
  return map;
}

}  // namespace

EncodedTensorMap operand_map(const Call& call, const GlobalMatrix<const void>& matrix,
                             const OperandLayout& layout, int sharers) {
  const plan::Problem& problem = call.product.problem;
  TensorMapArgs map = tensor_map_of(matrix, problem.batch, problem.input(),
                                    {layout.panel_rows() / sharers, layout.panel_columns()});
  // TMA then rounds to nearest as it loads. The tensor cores would cut the low bits off.
  if (problem.a_format.multiplied == kernels::Multiplied::tf32)
    map.type = TensorMapArgs::Type::tf32;
  const bool is_ragged = problem.grouping == kernels::Grouping::k && layout.major == Major::mn;
  return call.backend.encode(is_ragged ? ragged(map) : map);
}

EncodedTensorMap records_map(const Call& call, const GlobalMatrix<const void>& matrix,
                             const kernels::GemmTile& tile) {
  const detail::RecordLayout layout = tile.records();
  const auto wide = [](int64_t count) { return static_cast<uint64_t>(count); };
  // A box has at most 256 elements each way, so they are the widest that there are.
  const uint32_t words = layout.bytes() / sizeof(uint64_t);
  const uint64_t strips = detail::ceil_div(matrix.rows, layout.lines);
  const uint64_t strip_bytes = matrix.row_stride * layout.lines;
  const bool is_batched = matrix.batch_stride != 0;
  return call.backend.encode(
      {.type = TensorMapArgs::Type::u64,
       .rank = 4,
       .address = matrix.data,
       .dims = {words, wide(detail::ceil_div(matrix.columns, layout.depth)), strips,
                wide(is_batched ? call.product.problem.batch : 1)},
       .strides = {wide(layout.bytes()), strip_bytes,
                   is_batched ? wide(matrix.batch_stride) : strips * strip_bytes},
       .box = {words, static_cast<uint32_t>(tile.k / layout.depth),
               static_cast<uint32_t>(tile.d_columns() / layout.lines), 1},
       .l2_promotion = TensorMapArgs::L2Promotion::bytes128});
}

EncodedTensorMap output_map(const Call& call, const GlobalMatrix<void>& matrix, Coordinate box) {
  const plan::Problem& problem = call.product.problem;
  if (!problem.d.aligned) return {};
  const TensorMapArgs map = tensor_map_of(matrix, problem.batch, problem.output, box);
  return call.backend.encode(problem.grouping == kernels::Grouping::m ? ragged(map) : map);
}

}  // namespace tegula::ops
