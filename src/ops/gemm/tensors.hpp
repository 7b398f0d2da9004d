// Walks over the tensors of a product.
#pragma once

#include "ops/epilogue/expression.hpp"
#include "ops/gemm/checks.hpp"

namespace tegula::ops {

// Calls visit(name, matrix) for each that the product reads.
template <class Visit>
void for_each_input(const GemmArgs& args, Visit visit) {
  // One that is absent has no rows.
  const auto visit_optional = [&](const char* name, const ConstMatrix& matrix) {
    if (matrix.rows != 0) visit(name, matrix);
  };
  if (reads_operands(args)) {
    if (args.a_rows) visit("a_rows", row_major(args.a_rows->data(), rows_of(args), 1));
    if (args.a.rows != 0 || !args.a_rows) visit("a", args.a);
    visit("b", args.b);
    visit_optional("gate", args.gate);
    visit_optional("scale_a", args.scale_a);
    visit_optional("scale_b", args.scale_b);
    visit_optional("scale_gate", args.scale_gate);
  }
  if (reads_c(args)) visit("c", args.c);
  if (args.groups) {
    visit_optional("groups.offsets", row_major(args.groups->offsets, args.groups->count, 1));
  }
  for (const Step& step : args.epilogue.steps()) {
    if (reads_tensor(step.term)) visit(facts_of(step.term).name, step.tensor);
  }
}

template <class Visit>
void for_each_save(const GemmArgs& args, Visit visit) {
  for (const Step& step : args.epilogue.steps()) {
    if (writes_tensor(step.term)) visit(facts_of(step.term).name, step.tensor);
  }
}

// Calls visit(matrix) for each output whose rows past the last group must become zero.
template <class Visit>
void for_each_zeroed(const GemmArgs& args, Visit visit) {
  if (!zeroes_spare_rows(args)) return;
  if (args.groups->zeroes_rest_of_d) visit(args.d);
  if (args.groups->zeroes_rest_of_saves)
    for_each_save(args,
                  [&](const char* /*name*/, const ConstMatrix& saved) { visit(writable(saved)); });
}

enum class Role { values, scales, output };

// Calls visit(matrix, role) for each that the call has, and lets it change them. They come in the
// order a, b, gate, c, scale_a, scale_b, scale_gate, the epilogue's, d.
template <class Visit>
void for_each_tensor(GemmArgs& args, Visit visit) {
  for (ConstMatrix* input : {&args.a, &args.b, &args.gate, &args.c}) {
    if (!is_absent(*input)) visit(*input, Role::values);
  }
  for (ConstMatrix* scales : {&args.scale_a, &args.scale_b, &args.scale_gate}) {
    if (!is_absent(*scales)) visit(*scales, Role::scales);
  }
  for (Step& step : args.epilogue.steps()) {
    if (has_tensor(step))
      visit(step.tensor, writes_tensor(step.term) ? Role::output : Role::values);
  }
  ConstMatrix d = args.d;
  visit(d, Role::output);
  args.d = writable(d);
}

}  // namespace tegula::ops
