#include "ops/cpu_gemm.hpp"

#include <algorithm>

#include <Eigen/Core>

#include <tegula/device/kernels/epilogue_math.hpp>

#include "ops/epilogue.hpp"
#include "ops/gemm_checks.hpp"

namespace tegula::ops {
namespace {

// Operands are widened a block at a time, which bounds the memory that takes.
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

template <class Sum>
void resize_to_block(Eigen::MatrixX<Sum>& values, const ConstMatrix& matrix, const Block& block) {
  values.resize(std::min(block_size, matrix.rows - block.row),
                std::min(block_size, matrix.columns - block.column));
}

template <class Sum>
void widen(const ConstMatrix& matrix, const Block& block, Eigen::MatrixX<Sum>& values) {
  resize_to_block(values, matrix, block);
  detail::with_element(matrix.type, [&]<class T>(T) {
    for (int64_t column = 0; column < values.cols(); ++column) {
      for (int64_t row = 0; row < values.rows(); ++row) {
        values(row, column) = static_cast<Sum>(element<const T>(matrix, block, row, column));
      }
    }
  });
}

template <class T, class Sum>
void store(const Eigen::MatrixX<Sum>& sums, const Block& block, const GemmArgs& args) {
  using Value = kernels::Scaled<T>;
  const auto alpha = static_cast<Value>(reads_operands(args) ? args.alpha : 0);
  const auto beta = static_cast<Value>(args.beta);
  for (int64_t row = 0; row < sums.rows(); ++row) {
    for (int64_t column = 0; column < sums.cols(); ++column) {
      // Sums of integers wrap around, as on a GPU.
      const Value sum =
          args.a.type == DataType::i8
              ? static_cast<Value>(static_cast<int32_t>(static_cast<int64_t>(sums(row, column))))
              : static_cast<Value>(sums(row, column));
      Value value = reads_c(args)
                        ? kernels::scale<true, Value>(alpha, sum, beta,
                                                      element<const T>(args.c, block, row, column))
                        : kernels::scale<false, Value>(alpha, sum, 0, 0);
      if constexpr (std::is_floating_point_v<Value>) {
        value = evaluate(args.epilogue, value, block.batch, block.row + row, block.column + column);
      }
      element<T>(args.d, block, row, column) = static_cast<T>(value);
    }
  }
}

template <class Sum>
void multiply(const GemmArgs& args) {
  const int64_t depth = reads_operands(args) ? args.a.columns : 0;
  Eigen::MatrixX<Sum> a;
  Eigen::MatrixX<Sum> b;
  Eigen::MatrixX<Sum> sums;
  for (int64_t batch = 0; batch < args.d.batch; ++batch) {
    for (int64_t row = 0; row < args.d.rows; row += block_size) {
      for (int64_t column = 0; column < args.d.columns; column += block_size) {
        resize_to_block(sums, args.d, {batch, row, column});
        sums.setZero();
        for (int64_t k = 0; k < depth; k += block_size) {
          widen(args.a, {batch, row, k}, a);
          widen(args.b, {batch, k, column}, b);
          sums.noalias() += a * b;
        }
        detail::with_element(args.d.type, [&]<class T>(T) {
          if constexpr (sizeof(T) > 1) store<T>(sums, {batch, row, column}, args);
        });
      }
    }
  }
}

}  // namespace

void cpu_gemm(const GemmArgs& args) {
  // A double holds any sum of 8-bit integers exactly.
  if (detail::sum_type(args.a.type) != DataType::f32) return multiply<double>(args);
  multiply<float>(args);
}

}  // namespace tegula::ops
