#include "ops/epilogue/expression.hpp"

#include <algorithm>
#include <atomic>

#include "base/fail.hpp"
#include "ops/gemm/checks.hpp"

namespace tegula {
namespace {

using epilogue::Expression;
using ops::Step;
using ops::Term;
using Params = kernels::EpilogueParams;

void check_count(int64_t count, int most, const char* what) {
  if (count > most) {
    fail(ErrorCode::unsupported,
         "epilogue: it has {} {}, and may have {}.\n  Each use of a part counts.", count, what,
         most);
  }
}

// A value that is used twice is stored once. Such a step gives its operand, so it can be left out.
bool stores_again(const Step& step, const std::vector<Step>& earlier) {
  return kernels::writes_tensor(step.term) && step.identity != 0 &&
         std::ranges::count(earlier, step.identity, &Step::identity) > 0;
}

std::vector<Step> applied(const Step& operation,
                          std::initializer_list<const Expression*> operands) {
  std::vector<Step> steps;
  for (const Expression* operand : operands) {
    if (operand->steps().empty()) steps.push_back({Term::acc});
    for (const Step& step : operand->steps()) {
      if (!stores_again(step, steps)) steps.push_back(step);
    }
  }
  steps.push_back(operation);
  return steps;
}

Step new_step(Term term, const ConstMatrix& tensor) {
  static std::atomic<uint64_t> count = 0;
  return {.term = term, .tensor = tensor, .identity = ++count};
}

Expression reading(Term term, const ConstMatrix& tensor) {
  return Expression(applied(new_step(term, tensor), {}));
}

Expression totalling(Term term, const Expression& x, const Matrix& totals) {
  const bool is_turned = (is_of_rows(term) ? totals.columns : totals.rows) != 1 &&
                         (is_of_rows(term) ? totals.rows : totals.columns) == 1;
  return Expression(applied(new_step(term, is_turned ? totals.transposed() : totals), {&x}));
}

}  // namespace

Term detail::term_named(std::string_view name) {
  for (int number = 0; number < static_cast<int>(Term::count); ++number) {
    if (facts_of(static_cast<Term>(number)).name == name) return static_cast<Term>(number);
  }
  fail(ErrorCode::invalid_argument, "epilogue: \"{:.40}\" is not one of its terms.", name);
}

namespace epilogue {

Expression::Expression(double scalar) : steps_{{Term::scalar, scalar}} {}

Expression::Expression(std::vector<Step> steps) : steps_(std::move(steps)) {
  check_count(std::ssize(steps_), kernels::max_terms, "terms and operations");
  check_count(std::ranges::count(steps_, Term::scalar, &Step::term), Params::max_scalars,
              "scalars");
  check_count(std::ranges::count_if(steps_, kernels::reads_tensor, &Step::term),
              Params::max_tensors, "tensors");
  check_count(std::ranges::count(steps_, Term::save, &Step::term), Params::max_saves, "saves");
  check_count(std::ranges::count_if(steps_, kernels::is_total, &Step::term), Params::max_totals,
              "reductions");
  if (std::ranges::count(steps_, Term::save_as, &Step::term) > 0)
    fail(ErrorCode::invalid_argument, "epilogue: save_as is the planner's own term; use save.");
  int values = 0;
  for (const Step& step : steps_) {
    values += 1 - facts_of(step.term).arity;
    if (values < 1 || values > kernels::max_terms / 2) break;
  }
  if (values != (steps_.empty() ? 0 : 1))
    fail(ErrorCode::invalid_argument, "epilogue: its steps do not form one expression.");
}

Expression::Expression(std::string_view operation, const Expression& x)
    : Expression(applied({detail::term_named(operation)}, {&x})) {}

Expression::Expression(std::string_view operation, const Expression& x, const Expression& y)
    : Expression(applied({detail::term_named(operation)}, {&x, &y})) {}

Expression per_tensor(const ConstMatrix& value) { return reading(Term::per_tensor, value); }

Expression per_row(const ConstMatrix& values) {
  return reading(Term::per_row, values.rows == 1 ? values.transposed() : values);
}

Expression per_column(const ConstMatrix& values) {
  return reading(Term::per_column, values.columns == 1 ? values.transposed() : values);
}

Expression matrix(const ConstMatrix& values) { return reading(Term::matrix, values); }

Expression save(const Expression& x, const Matrix& output) {
  return Expression(applied(new_step(Term::save, output), {&x}));
}

Expression row_sum(const Expression& x, const Matrix& totals) {
  return totalling(Term::row_sum, x, totals);
}

Expression row_max(const Expression& x, const Matrix& totals) {
  return totalling(Term::row_max, x, totals);
}

Expression column_sum(const Expression& x, const Matrix& totals) {
  return totalling(Term::column_sum, x, totals);
}

Expression column_max(const Expression& x, const Matrix& totals) {
  return totalling(Term::column_max, x, totals);
}

}  // namespace epilogue

namespace ops {

const Expression& epilogue_of(const GemmArgs& args) {
  static const Expression swiglu = silu(epilogue::gate_acc) * epilogue::acc;
  return is_gated(args) && args.epilogue.steps().empty() ? swiglu : args.epilogue;
}

}  // namespace ops
}  // namespace tegula
