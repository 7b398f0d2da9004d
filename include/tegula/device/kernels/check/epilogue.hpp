// An epilogue worked out in f64, with a bound on how far a right kernel's value may lie from it.
#pragma once

#include <tegula/device/kernels/check/data.hpp>
#include <tegula/device/kernels/gemm/operations.hpp>

namespace tegula::detail::checking {

TEGULA_DEVICE double magnitude(double x) { return max(x, -x); }

TEGULA_DEVICE double unbounded() { return bit_cast<float>(0x7f800000); }

struct Bounded {
  double value;
  // Infinite or NaN where any value may be right, as after a division by what may be 0.
  double error;
};

// One step of an epilogue in postfix order.
struct Step {
  kernels::Term term;
  double scalar;
  View tensor;
};

// What the errors of its operands do to an operation's value.
TEGULA_DEVICE Bounded propagated(kernels::Term term, Bounded x, Bounded y) {
  const double value = kernels::apply(term, x.value, y.value);
  if (term == kernels::Term::divide && magnitude(y.value) <= y.error) return {value, unbounded()};
  // Over so small a range, every operation is furthest off at a corner.
  double error = 0;
  for (int corner = 0; corner < 4; ++corner) {
    const double off = kernels::apply(term, x.value + (corner % 2 == 0 ? x.error : -x.error),
                                      y.value + (corner / 2 == 0 ? y.error : -y.error));
    if (!(magnitude(off - value) <= error) && error == error) error = magnitude(off - value);
  }
  return {value, error};
}

struct Formula {
  const Step* steps;
  int count;
  // The relative error of one step in a kernel's arithmetic.
  double roundoff;
  // Beyond this, that arithmetic may overflow.
  double largest;

  // The value of the last step, so that the steps up to a save give what it stores.
  TEGULA_DEVICE Bounded evaluate(Bounded acc, Bounded gate_acc, int64_t entry, int64_t row,
                                 int64_t column) const {
    using kernels::Term;
    if (count == 0) return acc;
    return kernels::fold<Bounded>(steps, count, [&](const Step& step, Bounded x, Bounded y) {
      Bounded result = step.term == Term::acc        ? acc
                       : step.term == Term::gate_acc ? gate_acc
                       : step.term == Term::scalar   ? Bounded{step.scalar, 0}
                       : kernels::reads_tensor(step.term)
                           ? Bounded{step.tensor.at(entry, row, column), 0}
                           : propagated(step.term, x, y);
      // A function of several instructions rounds several times.
      constexpr double roundings = 8;
      const kernels::TermFacts facts = kernels::facts_of(step.term);
      if (facts.arity == 1 && facts.instructions > 1)
        result.error += roundings * roundoff * max(magnitude(x.value), magnitude(result.value));
      result.error += roundoff * magnitude(result.value);
      if (magnitude(result.value) + result.error > largest) result.error = unbounded();
      return result;
    });
  }
};

}  // namespace tegula::detail::checking
