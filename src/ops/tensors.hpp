// Walks over the tensors of a product.
#pragma once

#include "ops/epilogue.hpp"
#include "ops/gemm_checks.hpp"

namespace tegula::ops {

// Calls visit(name, matrix) for each that the product reads.
template <class Visit>
void for_each_input(const GemmArgs& args, Visit visit) {
  // One that is absent has no rows.
  const auto visit_optional = [&](const char* name, const ConstMatrix& matrix) {
    if (matrix.rows != 0) visit(name, matrix);
  };
  if (reads_operands(args)) {
    visit("a", args.a);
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
    if (reads_tensor(step)) visit(name_of(step.kind), step.tensor);
  }
}

template <class Visit>
void for_each_save(const GemmArgs& args, Visit visit) {
  for (const Step& step : args.epilogue.steps()) {
    if (step.kind == Step::Kind::save) visit("save", step.tensor);
  }
}

}  // namespace tegula::ops
