// An epilogue on the CPU. Each step takes a run of one row, so that interpreting it costs little.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "ops/gemm/cpu_totals.hpp"
#include "ops/gemm/cpu_views.hpp"

namespace tegula::ops {

inline constexpr int64_t longest_run = 256;

template <class Value>
using RunValues = std::array<Value, longest_run>;

template <class Value>
class CpuEpilogue {
 public:
  CpuEpilogue(const epilogue::Expression& expression, BlockTotals& totals)
      : steps_(expression.steps()), totals_(totals), values_(steps_.size()) {}

  // Also stores what it saves, and adds to the totals. The values last until the next call.
  const Value* evaluate(const Run& run, const Value* acc, const Value* gate_acc) {
    if (steps_.empty()) return acc;
    const auto values_of = [&](const Step& step, const Value* x, const Value* y) -> const Value* {
      if (step.term == Term::acc) return acc;
      if (step.term == Term::gate_acc) return gate_acc;
      if (writes_tensor(step.term)) {
        write(step, run, x);
        return x;
      }
      Value* const own = values_[&step - steps_.data()].data();
      if (step.term == Term::scalar) {
        std::fill_n(own, run.size, static_cast<Value>(step.scalar));
      } else if (reads_tensor(step.term)) {
        load_run(step.tensor, run, own);
      } else {
        apply(step.term, run.size, x, y, own);
      }
      return own;
    };
    return kernels::fold<const Value*>(steps_.data(), static_cast<int>(steps_.size()), values_of);
  }

 private:
  void write(const Step& step, const Run& run, const Value* values) {
    if (!is_total(step.term)) return store_run(writable(step.tensor), run, values);
    for (int64_t i = 0; i < run.size; ++i)
      totals_.add(step, {run.first.entry, run.first.row, run.first.column + i}, values[i]);
  }

  // A loop for each operation, so that none has a choice in it.
  static void apply(Term term, int64_t size, const Value* x, const Value* y, Value* result) {
#define TEGULA_LOOP(name, symbol, arity, instructions)     \
  for (int64_t i = 0; term == Term::name && i < size; ++i) \
    result[i] = kernels::apply<Value>(Term::name, x[i], (arity) > 1 ? y[i] : 0);
    TEGULA_OPERATIONS(TEGULA_LOOP)
#undef TEGULA_LOOP
  }

  const std::vector<Step>& steps_;
  BlockTotals& totals_;
  std::vector<RunValues<Value>> values_;  // of each step
};

}  // namespace tegula::ops
