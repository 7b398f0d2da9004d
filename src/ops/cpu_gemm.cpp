#include "ops/cpu_gemm.hpp"

#include <algorithm>
#include <cmath>

#include <Eigen/Core>

#include "ops/gemm_checks.hpp"

namespace tegula::ops {
namespace {

// Operands are widened to float a block at a time, which bounds the memory that takes.
constexpr int64_t block_size = 768;

struct Block {
  int64_t batch;
  int64_t row;
  int64_t column;
};

template <class T, class Void>
T& element(const BasicMatrix<Void>& matrix, const Block& block, int64_t row, int64_t column) {
  const int64_t entry = matrix.batch > 1 ? block.batch * matrix.batch_stride : 0;
  return static_cast<T*>(matrix.data)[entry + (block.row + row) * matrix.row_stride +
                                      (block.column + column) * matrix.column_stride];
}

void resize_to_block(Eigen::MatrixXf& values, const ConstMatrix& matrix, const Block& block) {
  values.resize(std::min(block_size, matrix.rows - block.row),
                std::min(block_size, matrix.columns - block.column));
}

template <class T>
void widen(const ConstMatrix& matrix, const Block& block, Eigen::MatrixXf& values) {
  resize_to_block(values, matrix, block);
  for (int64_t column = 0; column < values.cols(); ++column) {
    for (int64_t row = 0; row < values.rows(); ++row) {
      values(row, column) = element<const T>(matrix, block, row, column);
    }
  }
}

// The same arithmetic as the kernels' epilogue.
template <class T>
void store(const Eigen::MatrixXf& sums, const Block& block, const GemmArgs& args) {
  const float alpha = reads_operands(args) ? static_cast<float>(args.alpha) : 0;
  const auto beta = static_cast<float>(args.beta);
  for (int64_t row = 0; row < sums.rows(); ++row) {
    for (int64_t column = 0; column < sums.cols(); ++column) {
      const float sum = sums(row, column);
      element<T>(args.d, block, row, column) =
          reads_c(args) ? std::fma(alpha, sum, beta * element<const T>(args.c, block, row, column))
                        : alpha * sum;
    }
  }
}

}  // namespace

void cpu_gemm(const GemmArgs& args) {
  const auto widen_input = args.a.type == DataType::f16 ? widen<half_t> : widen<bfloat16_t>;
  const auto store_output = args.d.type == DataType::f32   ? store<float>
                            : args.d.type == DataType::f16 ? store<half_t>
                                                           : store<bfloat16_t>;
  const int64_t depth = reads_operands(args) ? args.a.columns : 0;
  Eigen::MatrixXf a;
  Eigen::MatrixXf b;
  Eigen::MatrixXf sums;
  for (int64_t batch = 0; batch < args.d.batch; ++batch) {
    for (int64_t row = 0; row < args.d.rows; row += block_size) {
      for (int64_t column = 0; column < args.d.columns; column += block_size) {
        resize_to_block(sums, args.d, {batch, row, column});
        sums.setZero();
        for (int64_t k = 0; k < depth; k += block_size) {
          widen_input(args.a, {batch, row, k}, a);
          widen_input(args.b, {batch, k, column}, b);
          sums.noalias() += a * b;
        }
        store_output(sums, {batch, row, column}, args);
      }
    }
  }
}

}  // namespace tegula::ops
