#include "ops/gemm/cpu.hpp"

#include <algorithm>

#include <Eigen/Core>

#include <tegula/device/kernels/gemm/operations.hpp>

#include "ops/gemm/tensors.hpp"

namespace tegula::ops {
namespace {

// Operands are widened a block at a time, which bounds the memory that takes.
constexpr int64_t block_size = 768;

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

template <class Visit>
void for_each_block(const Range& range, Visit visit) {
  for (int64_t begin = range.begin; begin < range.end; begin += block_size) {
    visit(Range{begin, std::min(begin + block_size, range.end)});
  }
}

// A part of one group, or of one matrix of a batch.
struct Block {
  int64_t entry;
  Range rows;
  Range columns;

  Position at(int64_t row, int64_t column) const {
    return {entry, rows.begin + row, columns.begin + column};
  }
};

template <class T, class Void>
T& element(const BasicMatrix<Void>& matrix, const Position& at) {
  return static_cast<T*>(matrix.data)[index_of(matrix, at)];
}

float scale_of(const ConstMatrix& matrix, const ConstMatrix& scales, Position at) {
  if (scales.rows != matrix.rows) at.row /= kernels::scale_block;
  if (scales.columns != matrix.columns) at.column /= kernels::scale_block;
  return element<const float>(scales, at);
}

template <class Sum>
class Multiplier {
 public:
  explicit Multiplier(const GemmArgs& args) : args_(args) {}

  void run(int64_t entry, const Range& all_rows, const Range& depth) {
    for_each_block(all_rows, [&](const Range& rows) {
      for_each_block({0, args_.d.columns}, [&](const Range& columns) {
        run({entry, rows, columns}, depth);
      });
    });
  }

 private:
  using Values = Eigen::MatrixX<Sum>;

  void run(const Block& block, const Range& depth) {
    const bool has_gate = is_gated(args_);
    sums_.setZero(block.rows.size(), block.columns.size());
    if (has_gate) gate_sums_.setZero(block.rows.size(), block.columns.size());
    const bool has_terms = args_.alpha != 0 && depth.size() > 0;
    for_each_block(has_terms ? depth : Range{}, [&](const Range& k) {
      widen(args_.a, args_.scale_a, {block.entry, block.rows, k}, a_);
      widen(args_.b, args_.scale_b, {block.entry, k, block.columns}, b_);
      add_product(sums_);
      if (!has_gate) return;
      widen(args_.gate, args_.scale_gate, {block.entry, k, block.columns}, b_);
      add_product(gate_sums_);
    });
    detail::with_element(args_.d.type, [&]<class T>(T) {
      if constexpr (!std::is_same_v<T, int8_t>) store<T>(block, has_terms ? args_.alpha : 0);
    });
  }

  static void widen(const ConstMatrix& matrix, const ConstMatrix& scales, const Block& block,
                    Values& values) {
    values.resize(block.rows.size(), block.columns.size());
    const bool has_scales = !is_absent(scales);
    detail::with_element(matrix.type, [&]<class T>(T) {
      for (int64_t column = 0; column < values.cols(); ++column) {
        for (int64_t row = 0; row < values.rows(); ++row) {
          const Position at = block.at(row, column);
          const auto value = static_cast<Sum>(element<const T>(matrix, at));
          values(row, column) = has_scales ? value * scale_of(matrix, scales, at) : value;
        }
      }
    });
  }

  void add_product(Values& sums) {
    if (!args_.options.batch_invariant) {
      sums.noalias() += a_ * b_;
      return;
    }
    // Eigen orders a sum by the number of rows and a row's place, so give it one at a time.
    for (int64_t row = 0; row < a_.rows(); ++row) {
      a_row_ = a_.row(row);
      row_sums_.noalias() = a_row_ * b_;
      sums.row(row) += row_sums_;
    }
  }

  template <class T>
  void store(const Block& block, double factor) const {
    using Value = kernels::Scaled<T>;
    const auto alpha = static_cast<Value>(factor);
    const auto beta = static_cast<Value>(args_.beta);
    const epilogue::Expression& expression = epilogue_of(args_);
    const bool has_gate = is_gated(args_);
    // Sums of integers wrap around, as on a GPU.
    const bool wraps = args_.a.type == DataType::i8 && !is_scaled(args_);
    const auto narrowed = [&](Sum sum) {
      return wraps ? static_cast<Value>(static_cast<int32_t>(static_cast<int64_t>(sum)))
                   : static_cast<Value>(sum);
    };
    for (int64_t row = 0; row < sums_.rows(); ++row) {
      for (int64_t column = 0; column < sums_.cols(); ++column) {
        const Position at = block.at(row, column);
        const Value sum = narrowed(sums_(row, column));
        Value value = reads_c(args_) ? kernels::scale<true, Value>(alpha, sum, beta,
                                                                   element<const T>(args_.c, at))
                                     : kernels::scale<false, Value>(alpha, sum, 0, 0);
        if constexpr (std::is_floating_point_v<Value>) {
          const Value gate = has_gate ? alpha * narrowed(gate_sums_(row, column)) : 0;
          value = evaluate(expression, value, gate, at);
        }
        element<T>(args_.d, at) = static_cast<T>(value);
      }
    }
  }

  const GemmArgs& args_;
  Values a_;
  Values b_;
  Values sums_;
  Values gate_sums_;
  Eigen::RowVectorX<Sum> a_row_;
  Eigen::RowVectorX<Sum> row_sums_;
};

template <class Sum>
void multiply(const GemmArgs& args) {
  Multiplier<Sum> multiplier(args);
  const int64_t m = args.a.rows;
  const int64_t k = args.a.columns;
  Range rows = {0, is_grouped(args, Groups::Axis::m) ? 0 : m};
  Range depth = {0, k};
  for (int64_t entry = 0; entry < entries_of(args); ++entry) {
    const auto offset = [&](int64_t group, int64_t least, int64_t most) {
      return std::clamp<int64_t>(group < 0 ? 0 : args.groups->offsets[group], least, most);
    };
    if (is_grouped(args, Groups::Axis::m)) {
      rows = {rows.end, offset(entry, rows.end, m)};
    } else if (is_grouped(args, Groups::Axis::k)) {
      depth.begin = offset(entry - 1, 0, k);
      depth.end = offset(entry, depth.begin, k);
    }
    multiplier.run(entry, rows, depth);
  }
  for_each_zeroed(args, [&](const Matrix& output) {
    detail::with_element(output.type, [&]<class T>(T) {
      for (int64_t row = rows.end; row < m; ++row) {
        for (int64_t column = 0; column < output.columns; ++column)
          element<T>(output, {0, row, column}) = T{};
      }
    });
  });
}

}  // namespace

void cpu_gemm(const GemmArgs& args) {
  // A double holds any sum of 8-bit integers exactly, and any element times its scale.
  if (detail::sum_type(args.a.type) != DataType::f32 || is_scaled(args)) {
    return multiply<double>(args);
  }
  multiply<float>(args);
}

}  // namespace tegula::ops
