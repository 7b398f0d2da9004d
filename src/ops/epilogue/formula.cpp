#include "ops/epilogue/formula.hpp"

#include <algorithm>
#include <bit>
#include <span>

#include <fmt/core.h>

#include "ops/epilogue/expression.hpp"
#include "ops/gemm/checks.hpp"

namespace tegula::ops {
namespace {

using Params = kernels::EpilogueParams;

// A kernel may work on the transposed product, and reads only contiguous vectors as such.
Term term_in_kernel(const Step& step, DataType output, bool transposed) {
  if (step.term == Term::save && step.tensor.type != output) return Term::save_as;
  if (is_total(step.term) && transposed) {
    if (takes_maximum(step.term)) return is_of_rows(step.term) ? Term::column_max : Term::row_max;
    return is_of_rows(step.term) ? Term::column_sum : Term::row_sum;
  }
  if (step.term != Term::per_row && step.term != Term::per_column) return step.term;
  const bool by_rows = step.term == Term::per_row;
  if ((by_rows ? step.tensor.row_stride : step.tensor.column_stride) != 1) return Term::matrix;
  return by_rows != transposed ? Term::per_row : Term::per_column;
}

int first_use_of(const Step& step, std::span<const Step> steps) {
  int slot = 0;
  for (const Step& earlier : steps.first(&step - steps.data())) {
    if (!reads_tensor(earlier.term)) continue;
    if (step.identity != 0 && earlier.identity == step.identity && earlier.term == step.term &&
        earlier.tensor == step.tensor)
      return slot;
    ++slot;
  }
  return -1;
}

// An extent of 1 serves every index.
GlobalMatrix<const void> broadcast(const ConstMatrix& tensor, bool transposed) {
  const ConstMatrix view = transposed ? tensor.transposed() : tensor;
  return {.data = view.data,
          .rows = static_cast<int>(view.rows),
          .columns = static_cast<int>(view.columns),
          .row_stride = view.rows > 1 ? view.row_stride : 0,
          .column_stride = view.columns > 1 ? view.column_stride : 0,
          .batch_stride = view.batch > 1 ? view.batch_stride : 0};
}

}  // namespace

plan::Formula formula_of(const GemmArgs& args, bool transposed) {
  plan::Formula formula;
  formula.reserve(epilogue_of(args).steps().size());
  for (const Step& step : epilogue_of(args).steps()) {
    if (step.term == Term::subtract && args.options.batch_invariant) {
      formula.insert(formula.end(), {{Term::negate}, {Term::add}});  // see formula_source()
    } else {
      formula.push_back({term_in_kernel(step, args.d.type, transposed)});
      if (has_tensor(step) && formula.back().term != Term::save)
        formula.back().type = step.tensor.type;
      if (reads_tensor(step.term))
        formula.back().first_use = first_use_of(step, epilogue_of(args).steps());
    }
  }
  return formula;
}

std::string formula_source(const plan::Problem& problem) {
  int scalars = 0;
  int tensors = 0;
  int saves = 0;
  int sides = 0;
  const std::vector<int> inputs = problem.input_slots();
  const auto spell = [&](const plan::FormulaStep& step, const std::string& x,
                         const std::string& y) {
    const auto [name, symbol, arity, instructions] = facts_of(step.term);
    if (step.term == Term::scalar) return fmt::format("scalar({})", scalars++);
    if (step.term == Term::save) return fmt::format("save({}, {})", x, saves++);
    if (is_side(step.term)) return fmt::format("side({}, {})", x, sides++);
    if (reads_tensor(step.term)) {
      const int own = tensors++;
      const int slot = step.first_use < 0 ? own : step.first_use;
      if (const auto input = std::ranges::find(inputs, slot); input != inputs.end())
        return fmt::format("inputs[{}]", input - inputs.begin());
      return fmt::format("{}<DataType::{}>({})", name, to_string(step.type), slot);
    }
    // A compiler may fuse a sum with the product before it in one kernel and not in another.
    if (step.term == Term::add && problem.fixed_split > 0)
      return fmt::format("arch::unfused_add({}, {})", x, y);
    if (arity == 0) return std::string(name);
    return fmt::format("operation::{}({}{})", name, x, arity == 1 ? "" : ", " + y);
  };
  return spelled(problem.epilogue, spell);
}

Params epilogue_params(const GemmArgs& args, bool transposed) {
  Params params = {};
  params.alpha = reads_operands(args) ? args.alpha : 0;
  params.beta = args.beta;
  int scalars = 0;
  int tensors = 0;
  int sides = 0;
  for (const Step& step : args.epilogue.steps()) {
    if (step.term == Term::scalar) {
      params.wide_scalars[scalars] = step.scalar;
      params.scalars[scalars++] = static_cast<float>(step.scalar);
    } else if (reads_tensor(step.term)) {
      params.tensors[tensors++] = broadcast(step.tensor, transposed);
    } else if (is_side(term_in_kernel(step, args.d.type, transposed))) {
      params.side[sides++] = std::bit_cast<GlobalMatrix<void>>(broadcast(step.tensor, transposed));
    }
  }
  return params;
}

}  // namespace tegula::ops
