#include "ops/gemm/cpu.hpp"

#include <cstdlib>
#include <optional>
#include <vector>

#include <tegula/device/kernels/gemm/operations.hpp>

#include "backends/cpu/dense.hpp"
#include "backends/cpu/workers.hpp"
#include "ops/gemm/cpu_totals.hpp"
#include "ops/gemm/tensors.hpp"
#include "ops/weights/conversions.hpp"

namespace tegula::ops {
namespace {

using backends::cpu::Dense;

// A rectangle of one matrix of a batch.
struct Part {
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

// The part where it lies, if its elements are T's and adjacent one way.
template <class T, class Void>
std::optional<Dense<T>> in_place(const BasicMatrix<Void>& matrix, const Part& part) {
  if (matrix.type != data_type_of<std::remove_const_t<T>>) return std::nullopt;
  const int64_t rows = part.rows.size();
  const int64_t columns = part.columns.size();
  T* const first = &element<T>(matrix, part.at(0, 0));
  if (matrix.column_stride == 1 && columns > 1 && matrix.row_stride >= columns)
    return Dense<T>{first, rows, columns, matrix.row_stride, true};
  if (matrix.row_stride == 1 && (columns == 1 || matrix.column_stride >= rows))
    return Dense<T>{first, rows, columns, std::max(matrix.column_stride, rows), false};
  if (rows == 1 && (matrix.column_stride == 1 || columns == 1))
    return Dense<T>{first, rows, columns, columns, true};
  return std::nullopt;
}

template <class Sum>
class Multiplier {
 public:
  Multiplier(const GemmArgs& args, BlockTotals& totals) : args_(args), totals_(totals) {}

  void run(const Part& part, const Range& depth) {
    const bool has_terms = args_.alpha != 0 && depth.size() > 0;
    const bool has_gate = is_gated(args_);
    const bool sums_are_d = args_.alpha == 1 && !reads_c(args_) && !has_gate &&
                            epilogue_of(args_).steps().empty() && !args_.options.batch_invariant;
    const auto d = sums_are_d ? in_place<Sum>(args_.d, part) : std::nullopt;
    const Dense<Sum> sums = zeroed(d ? *d : held_in(sums_, part, true));
    const Dense<Sum> gate_sums = has_gate ? zeroed(held_in(gate_sums_, part, true)) : Dense<Sum>{};
    // K is taken in parts, which bounds the memory for widened operands.
    const int64_t widest = std::max({part.rows.size(), part.columns.size(), int64_t{64}});
    const int64_t step =
        args_.options.batch_invariant ? most_widened / 1024 : most_widened / widest;
    (has_terms ? depth : Range{}).for_each_part(step, [&](const Range& k) {
      const Part of_a = {part.entry, part.rows, k};
      const auto a = args_.a_rows ? gathered(of_a) : operand(args_.a, args_.scale_a, of_a, a_);
      const Part of_b = {part.entry, k, part.columns};
      add_product(a, operand(args_.b, args_.scale_b, of_b, b_), sums);
      if (has_gate) add_product(a, operand(args_.gate, args_.scale_gate, of_b, b_), gate_sums);
    });
    if (d) return;
    detail::with_element(args_.d.type, [&]<class T>(T) {
      if constexpr (!std::is_same_v<T, int8_t> && !std::is_same_v<T, uint8_t>)
        store<T>(part, has_terms ? args_.alpha : 0);
    });
  }

 private:
  static constexpr int64_t most_widened = int64_t{1} << 20;

  static Dense<Sum> held_in(std::vector<Sum>& memory, const Part& part, bool is_row_major) {
    const int64_t rows = part.rows.size();
    const int64_t columns = part.columns.size();
    memory.resize(rows * columns);
    return {memory.data(), rows, columns, is_row_major ? columns : rows, is_row_major};
  }

  static Dense<Sum> zeroed(const Dense<Sum>& matrix) {
    const Dense<Sum> lines = matrix.is_row_major ? matrix : matrix.transposed();
    const int64_t together = lines.leading == lines.columns ? lines.rows : 1;
    for (int64_t line = 0; line < lines.rows; line += together)
      std::fill_n(lines.data + line * lines.leading, together * lines.columns, Sum{0});
    return matrix;
  }

  Dense<const Sum> operand(const ConstMatrix& matrix, const ConstMatrix& scales, const Part& part,
                           std::vector<Sum>& memory) const {
    if (matrix.packing) return decoded(matrix, part, memory);
    // The order of a sum follows the layout, so batch-invariant products all get the same one.
    const bool is_invariant = args_.options.batch_invariant;
    const bool has_scales = !is_absent(scales);
    if (const auto as_is = in_place<const Sum>(matrix, part); as_is && !has_scales && !is_invariant)
      return *as_is;
    const bool by_rows =
        is_invariant || std::abs(matrix.column_stride) <= std::abs(matrix.row_stride);
    const Dense<Sum> widened = held_in(memory, part, by_rows);
    detail::with_element(matrix.type, [&]<class T>(T) {
      Sum* next = widened.data;
      for (int64_t line = 0; line < (by_rows ? widened.rows : widened.columns); ++line) {
        for (int64_t i = 0; i < widened.leading; ++i) {
          const Position at = by_rows ? part.at(line, i) : part.at(i, line);
          const auto value = static_cast<Sum>(element<const T>(matrix, at));
          *next++ = has_scales ? value * scale_of(matrix, scales, at) : value;
        }
      }
    });
    return {widened.data, widened.rows, widened.columns, widened.leading, by_rows};
  }

  Dense<const Sum> gathered(const Part& part) {
    const Dense<Sum> rows = zeroed(held_in(a_, part, true));
    const ConstMatrix as_gathered = {.rows = args_.d.rows, .columns = args_.a.columns};
    for (int64_t row = 0; row < rows.rows; ++row) {
      const int64_t source = (*args_.a_rows)[part.rows.begin + row];
      for (int64_t k = 0; k < rows.columns && source >= 0 && source < args_.a.rows; ++k) {
        const Position at = part.at(row, k);
        rows.data[row * rows.leading + k] =
            load<Sum>(args_.a, {at.entry, source, at.column}) *
            (is_absent(args_.scale_a) ? 1 : scale_of(as_gathered, args_.scale_a, at));
      }
    }
    return {rows.data, rows.rows, rows.columns, rows.leading, true};
  }

  // Each weight is rounded as the kernels round it.
  Dense<const Sum> decoded(const ConstMatrix& weights, const Part& part,
                           std::vector<Sum>& memory) const {
    const detail::RecordLayout layout = {weights.packing};
    const kernels::PackedMatrix packed = packed_of(weights);
    const Dense<Sum> values = held_in(memory, part, false);
    const auto entry = static_cast<int>(part.entry);
    Sum* next = values.data;
    for (auto line = static_cast<int>(part.columns.begin); line < part.columns.end; ++line) {
      const float factor = layout.has_factors() ? *packed.factor(entry, line) : 1;
      for (auto k = static_cast<int>(part.rows.begin); k < part.rows.end; ++k) {
        const float weight = kernels::stored_weight(layout, packed.record(layout, entry, line, k),
                                                    line % layout.lines, k % layout.depth);
        *next++ = factor * (args_.a.type == DataType::f16 ? float{half_t(weight)}
                                                          : float{bfloat16_t(weight)});
      }
    }
    return {values.data, values.rows, values.columns, values.leading, false};
  }

  void add_product(const Dense<const Sum>& a, const Dense<const Sum>& b,
                   const Dense<Sum>& sums) const {
    if (!args_.options.batch_invariant) return backends::cpu::add_product(a, b, sums);
    // Eigen orders a sum by the number of rows and a row's place, so give it one at a time.
    for (int64_t row = 0; row < a.rows; ++row) {
      backends::cpu::add_product<Sum>(
          {a.data + row * a.leading, 1, a.columns, a.leading, true}, b,
          {sums.data + row * sums.leading, 1, sums.columns, sums.leading, true});
    }
  }

  template <class T>
  void store(const Part& part, double factor) const {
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
    const bool has_c = reads_c(args_);
    const bool has_epilogue = !expression.steps().empty();
    for (int64_t row = 0, index = 0; row < part.rows.size(); ++row) {
      for (int64_t column = 0; column < part.columns.size(); ++column, ++index) {
        const Position at = part.at(row, column);
        const Value sum = narrowed(sums_[index]);
        Value value =
            has_c ? kernels::scale<true, Value>(alpha, sum, beta, element<const T>(args_.c, at))
                  : kernels::scale<false, Value>(alpha, sum, 0, 0);
        if constexpr (std::is_floating_point_v<Value>) {
          const Value gate = has_gate ? alpha * narrowed(gate_sums_[index]) : 0;
          if (has_epilogue) value = evaluate(expression, value, gate, at, totals_);
        }
        element<T>(args_.d, at) = static_cast<T>(value);
      }
    }
  }

  const GemmArgs& args_;
  BlockTotals& totals_;
  std::vector<Sum> a_;
  std::vector<Sum> b_;
  std::vector<Sum> sums_;
  std::vector<Sum> gate_sums_;
};

template <class Sum>
void multiply(const GemmArgs& args) {
  const CpuBlocks work = cpu_blocks_of(args);
  std::vector<BlockTotals> totals;
  totals.reserve(work.blocks.size());
  for (const CpuBlock& block : work.blocks) totals.emplace_back(epilogue_of(args), block);
  backends::cpu::share_out(std::ssize(work.blocks), work.threads, [&](int64_t index) {
    const CpuBlock& block = work.blocks[index];
    Multiplier<Sum> multiplier(args, totals[index]);
    for (int64_t entry = block.entries.begin; entry < block.entries.end; ++entry)
      multiplier.run({entry, block.rows, block.columns}, block.depth);
  });
  for (const BlockTotals& own : totals) own.store();
  for_each_zeroed(args, [&](const Matrix& output) {
    detail::with_element(output.type, [&]<class T>(T) {
      for (int64_t row = work.end_row; row < args.d.rows; ++row) {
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
