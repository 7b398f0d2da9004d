#include "ops/gemm/cpu.hpp"

#include <cstdlib>
#include <vector>

#include <tegula/device/kernels/gemm/operations.hpp>

#include "backends/cpu/workers.hpp"
#include "ops/gemm/cpu_epilogue.hpp"
#include "ops/gemm/cpu_plain.hpp"
#include "ops/gemm/cpu_views.hpp"
#include "ops/gemm/tensors.hpp"
#include "ops/weights/conversions.hpp"

namespace tegula::ops {
namespace {

using backends::cpu::Dense;

float scale_of(const ConstMatrix& matrix, const ConstMatrix& scales, Position at) {
  if (scales.rows != matrix.rows) at.row /= kernels::scale_block;
  if (scales.columns != matrix.columns) at.column /= kernels::scale_block;
  return element<const float>(scales, at);
}

// An element of D is worked out as a Value before it is rounded.
template <class Sum, class Value>
class Multiplier {
 public:
  Multiplier(const GemmArgs& args, BlockTotals& totals)
      : args_(args), epilogue_(epilogue_of(args), totals) {}

  void run(const Part& part, const Range& depth) {
    const bool has_terms = args_.alpha != 0 && depth.size() > 0;
    const bool has_gate = is_gated(args_);
    const Dense<Sum> sums = zeros_in(sums_, part);
    const Dense<Sum> gate_sums = has_gate ? zeros_in(gate_sums_, part) : Dense<Sum>{};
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
    store(part, static_cast<Value>(has_terms ? args_.alpha : 0));
  }

 private:
  static constexpr int64_t most_widened = int64_t{1} << 20;

  static Dense<Sum> held_in(std::vector<Sum>& memory, const Part& part, bool is_row_major) {
    const int64_t rows = part.rows.size();
    const int64_t columns = part.columns.size();
    memory.resize(rows * columns);
    return {memory.data(), rows, columns, is_row_major && rows > 1 ? columns : 1,
            !is_row_major && columns > 1 ? rows : 1};
  }

  static Dense<Sum> zeros_in(std::vector<Sum>& memory, const Part& part) {
    memory.clear();
    return held_in(memory, part, true);
  }

  static Dense<const Sum> readable(const Dense<Sum>& x) {
    return {x.data, x.rows, x.columns, x.row_stride, x.column_stride};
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
    for (int64_t line = 0; line < (by_rows ? widened.rows : widened.columns); ++line) {
      if (by_rows) {
        load_run(matrix, {part.at(line, 0), widened.columns}, &widened(line, 0));
      } else {
        const Position first = {part.entry, part.columns.begin + line, part.rows.begin};
        load_run(matrix.transposed(), {first, widened.rows}, &widened(0, line));
      }
    }
    if (has_scales) apply_scales(widened, matrix, scales, part);
    return readable(widened);
  }

  // `values` are that part of `matrix`.
  static void apply_scales(const Dense<Sum>& values, const ConstMatrix& matrix,
                           const ConstMatrix& scales, const Part& part) {
    for (int64_t row = 0; row < values.rows; ++row) {
      for (int64_t column = 0; column < values.columns; ++column)
        values(row, column) *= scale_of(matrix, scales, part.at(row, column));
    }
  }

  Dense<const Sum> gathered(const Part& part) {
    const Dense<Sum> rows = zeros_in(a_, part);
    const ConstMatrix as_gathered = {.rows = args_.d.rows, .columns = args_.a.columns};
    for (int64_t row = 0; row < rows.rows; ++row) {
      const int64_t at = part.rows.begin + row;
      const int64_t source = (*args_.a_rows)[at];
      if (source < 0 || source >= args_.a.rows) continue;
      load_run(args_.a, {{part.entry, source, part.columns.begin}, rows.columns}, &rows(row, 0));
      if (is_absent(args_.scale_a)) continue;
      apply_scales(rows.part(row, 0, 1, rows.columns), as_gathered, args_.scale_a,
                   {part.entry, {at, at + 1}, part.columns});
    }
    return readable(rows);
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
    return readable(values);
  }

  void add_product(const Dense<const Sum>& a, const Dense<const Sum>& b,
                   const Dense<Sum>& sums) const {
    if (!args_.options.batch_invariant) return backends::cpu::multiply<Sum>({a, b, sums});
    // The order of a sum follows the number of rows and the strides, so each row goes alone.
    for (int64_t row = 0; row < a.rows; ++row) {
      backends::cpu::multiply<Sum>(
          {{&a(row, 0), 1, a.columns, 1, 1}, b, {&sums(row, 0), 1, sums.columns, 1, 1}});
    }
  }

  void store(const Part& part, Value alpha) {
    const auto beta = static_cast<Value>(args_.beta);
    const bool has_c = reads_c(args_);
    // Sums of integers wrap around, as on a GPU.
    const bool wraps = args_.a.type == DataType::i8 && !is_scaled(args_);
    const auto narrowed = [&](Sum sum) {
      return wraps ? static_cast<Value>(static_cast<int32_t>(static_cast<int64_t>(sum)))
                   : static_cast<Value>(sum);
    };
    RunValues<Value> acc;
    RunValues<Value> gate;
    const int64_t columns = part.columns.size();
    for (int64_t row = 0; row < part.rows.size(); ++row) {
      Range{0, columns}.for_each_part(longest_run, [&](const Range& some) {
        const Run run = {part.at(row, some.begin), some.size()};
        const int64_t first = row * columns + some.begin;
        if (has_c) load_run(args_.c, run, acc.data());
        for (int64_t i = 0; i < run.size; ++i) {
          const Value sum = narrowed(sums_[first + i]);
          acc[i] = has_c ? kernels::scale<true, Value>(alpha, sum, beta, acc[i])
                         : kernels::scale<false, Value>(alpha, sum, 0, 0);
        }
        const Value* values = acc.data();
        if constexpr (std::is_floating_point_v<Value>) {
          for (int64_t i = 0; i < run.size && !gate_sums_.empty(); ++i)
            gate[i] = alpha * narrowed(gate_sums_[first + i]);
          values = epilogue_.evaluate(run, values, gate.data());
        }
        store_run(args_.d, run, values);
      });
    }
  }

  const GemmArgs& args_;
  CpuEpilogue<Value> epilogue_;
  std::vector<Sum> a_;
  std::vector<Sum> b_;
  std::vector<Sum> sums_;
  std::vector<Sum> gate_sums_;
};

template <class Sum, class Value>
void multiply(const GemmArgs& args) {
  const CpuBlocks work = cpu_blocks_of(args);
  std::vector<BlockTotals> totals;
  totals.reserve(work.blocks.size());
  for (const CpuBlock& block : work.blocks) totals.emplace_back(epilogue_of(args), block);
  backends::cpu::share_out(std::ssize(work.blocks), work.threads, [&](int64_t index) {
    const CpuBlock& block = work.blocks[index];
    Multiplier<Sum, Value> multiplier(args, totals[index]);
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
  if (try_plain_cpu_gemm(args)) return;
  // A double holds any sum of 8-bit integers exactly, and any element times its scale.
  if (args.d.type == DataType::i32) return multiply<double, int32_t>(args);
  if (args.d.type == DataType::f64) return multiply<double, double>(args);
  if (detail::sum_type(args.a.type) != DataType::f32 || is_scaled(args))
    return multiply<double, float>(args);
  multiply<float, float>(args);
}

}  // namespace tegula::ops
