#include <algorithm>

#include "ops/gemm/product.hpp"

namespace tegula::ops {
namespace {

// `at` and `size` are as the matrix lies.
template <class Void>
void narrow(GlobalMatrix<Void>& matrix, DataType type, const TileIndex& at, Coordinate size) {
  if (matrix.data == nullptr) return;
  const int64_t offset = at.batch * matrix.batch_stride + at.row * matrix.row_stride +
                         at.column * matrix.column_stride;
  matrix.data =
      reinterpret_cast<Void*>(reinterpret_cast<intptr_t>(matrix.data) + offset * size_of(type));
  matrix.rows = size.row;
  matrix.columns = size.column;
}

void narrow(kernels::ScaleTensor& scales, kernels::ScaleSpan span, int batch, int line, int lines) {
  if (scales.data == nullptr) return;
  scales.data +=
      batch * scales.batch_stride +
      line / (span == kernels::ScaleSpan::block ? kernels::scale_block : 1) * scales.line_stride;
  scales.last_line = lines - 1;
}

}  // namespace

Product slice(Product product, const TileIndex& origin, const plan::Problem& piece) {
  plan::Problem& problem = product.problem;
  const Coordinate size = {std::min(piece.m, problem.m - origin.row),
                           std::min(piece.d_columns(), problem.d_columns() - origin.column)};
  problem.batch = std::min(piece.batch, problem.batch - origin.batch);
  problem.m = size.row;
  problem.n = problem.gated ? 2 * size.column : size.column;

  const auto narrow_operand = [&](GlobalMatrix<const void>& matrix, const plan::Operand& operand,
                                  const kernels::OperandFormat& format, int line, int lines) {
    const DataType type = format.packing ? DataType::u8 : format.stored;
    if (operand.order == plan::Order::mn_major)
      return narrow(matrix, type, {origin.batch, 0, line}, {problem.k, lines});
    narrow(matrix, type, {origin.batch, line, 0}, {lines, problem.k});
  };
  narrow_operand(product.a, problem.a, problem.a_format, problem.gathers_a ? 0 : origin.row,
                 size.row);
  if (problem.gathers_a) product.a_rows.indices += origin.row;
  narrow_operand(product.b, problem.b, problem.b_format, origin.column, size.column);
  narrow_operand(product.gate, problem.b, problem.b_format, origin.column, size.column);

  narrow(product.output.d, problem.output, origin, size);
  narrow(product.output.c, problem.output, origin, size);
  for (GlobalMatrix<void>& saved : product.epilogue.saved)
    narrow(saved, problem.output, origin, size);
  GlobalMatrix<void>* side = product.epilogue.side;
  for (const plan::FormulaStep& step : problem.sides()) {
    const Coordinate own = {std::min(side->rows, size.row), std::min(side->columns, size.column)};
    narrow(*side++, step.type, origin, own);
  }
  product.origin = {origin.row, origin.column};
  for (size_t i = 0; i < product.tensor_types.size(); ++i)
    narrow(product.epilogue.tensors[i], product.tensor_types[i], origin, size);

  narrow(product.scales.a, problem.scaling().a, origin.batch, origin.row, size.row);
  narrow(product.scales.b, problem.scaling().b, origin.batch, origin.column, size.column);
  narrow(product.scales.gate, problem.scaling().b, origin.batch, origin.column, size.column);
  if (problem.grouping == kernels::Grouping::m) {
    product.groups.first_row = origin.row;
    product.groups.extent = size.row;
  }
  return product;
}

}  // namespace tegula::ops
