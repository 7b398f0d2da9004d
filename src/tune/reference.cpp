#include "tune/reference.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "ops/epilogue/expression.hpp"
#include "ops/gemm/checks.hpp"
#include "tune/error_bound.hpp"

namespace tegula::tuning {
namespace {

// An extent of 1 serves every index.
checking::View view_of(const ConstMatrix& matrix) {
  return {const_cast<void*>(matrix.data), matrix.type, matrix.batch == 1 ? 0 : matrix.batch_stride,
          matrix.rows == 1 ? 0 : matrix.row_stride, matrix.columns == 1 ? 0 : matrix.column_stride};
}

checking::Operand operand_of(const ConstMatrix& lines_by_k, const ConstMatrix& scales) {
  return {view_of(lines_by_k), view_of(scales), scales.rows == lines_by_k.rows};
}

checking::Step checked_step(const ops::Step& step) {
  return {step.term, step.scalar, view_of(step.tensor)};
}

std::vector<int32_t> groups_of_rows(std::span<const int32_t> offsets) {
  std::vector<int32_t> groups;
  for (int32_t group = 0; group < std::ssize(offsets); ++group)
    groups.resize(offsets[group], group);
  return groups;
}

}  // namespace

Reference::Reference(Device device, std::shared_ptr<Checker> checker)
    : checker_(std::move(checker)),
      sums_(device),
      gate_sums_(device),
      groups_of_rows_(device),
      steps_(device) {}

const double* Reference::multiply(const ConstMatrix& b, const ConstMatrix& scale_b,
                                  const ConstMatrix& c, std::span<const int32_t> offsets,
                                  Scratch& memory) const {
  const Matrix& d = args_.d;
  auto* const sums = memory.reserve<double>(d.batch * d.rows * d.columns);
  checking::ReferenceParams params = {
      .a = operand_of(args_.a, args_.scale_a),
      .b = operand_of(b.transposed(), scale_b.transposed()),
      .c = view_of(c),
      .sums = view_of(row_major(sums, d.rows, d.columns).batched(d.batch, d.rows * d.columns)),
      .entries = {0, d.batch},
      .rows = {0, d.rows},
      .columns = {0, d.columns},
      .depth = {0, b.rows}};
  if (!args_.groups) checker_->compute_reference(params);
  checking::Range& cut = ops::is_grouped(args_, Groups::Axis::m) ? params.rows : params.depth;
  for (int64_t group = 0; group < std::ssize(offsets); ++group) {
    params.entries = {group, group + 1};
    cut = {group == 0 ? 0 : offsets[group - 1], offsets[group]};
    checker_->compute_reference(params);
  }
  return sums;
}

void Reference::compute(const GemmArgs& args, std::span<const int32_t> offsets) {
  args_ = args;
  args_.epilogue = ops::epilogue_of(args);
  std::vector<checking::Step> steps(args_.epilogue.steps().size());
  std::ranges::transform(args_.epilogue.steps(), steps.begin(), checked_step);
  expected_ = {};
  expected_.batch = args.d.batch;
  expected_.m = args.d.rows;
  expected_.n = args.d.columns;
  expected_.formula = {steps_.hold(steps), 0, step_roundoff(args.d.type),
                       largest_step(args.d.type)};
  if (ops::is_grouped(args, Groups::Axis::m)) {
    expected_.groups_of_rows = groups_of_rows_.hold(groups_of_rows(offsets));
  }
  expected_.sums = multiply(args.b, args.scale_b, args.c, offsets, sums_);
  if (ops::is_gated(args)) {
    expected_.gate_sums = multiply(args.gate, args.scale_gate, {}, offsets, gate_sums_);
  }
}

Verdict Reference::compare(const ConstMatrix& output, int steps, double extra_roundoff) const {
  checking::CompareParams params = expected_;
  params.output = view_of(output);
  params.rounding = rounding_to(output.type);
  params.sum_error = sum_error(args_, extra_roundoff);
  params.formula.count = steps;
  const checking::Tally tally = checker_->compare(params);

  const int64_t elements = params.batch * params.m * params.n;
  if (tally.checked != elements) {
    fail(ErrorCode::device_fault, "the check saw {} of {} elements.", tally.checked, elements);
  }
  const double error =
      tally.squared_expected > 0 ? std::sqrt(tally.squared_error / tally.squared_expected) : 0;
  if (tally.wrong == 0) return {"", error};
  const checking::Mismatch& first = tally.first;
  const int64_t line = first.index / params.n;
  return {fmt::format("{} of {} elements are wrong; the first, at batch {} row {} column {}, is "
                      "{:.7g} and should be {:.7g} within {:.2g}",
                      tally.wrong, elements, line / params.m, line % params.m,
                      first.index % params.n, first.value, first.expected, first.bound),
          error};
}

Verdict Reference::compare(double extra_roundoff) const {
  int steps = 0;
  for (const ops::Step& step : args_.epilogue.steps()) {
    ++steps;
    if (step.term != ops::Term::save) continue;
    const Verdict saved = compare(step.tensor, steps, extra_roundoff);
    if (!saved.wrong.empty()) return {"in a saved output, " + saved.wrong};
  }
  return compare(args_.d, steps, extra_roundoff);
}

}  // namespace tegula::tuning
