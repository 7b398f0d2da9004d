// The epilogues with which a gated MLP, or a mixture of them, trains. They are those of
// _torch_mlp.py and _mlp_gradients.py step for step, or else they would need other kernels.
#pragma once

#include <tegula/epilogue.hpp>

#include "product.hpp"
#include "torch_layer.hpp"

namespace tegula::python {

// Gives the hidden values. Unless `sums` has no rows, it stores the two sums there, side by side.
inline epilogue::Expression gating(const std::string& activation, const Matrix& sums) {
  const auto kept = [&](const epilogue::Expression& sum, int half) {
    return sums.rows > 0 ? save(sum, writable(half_of(sums, half))) : sum;
  };
  return epilogue::Expression(activation, kept(epilogue::gate_acc, 0)) * kept(epilogue::acc, 1);
}

// What the gradient of the hidden values is multiplied by.
struct GateDerivatives {
  GateDerivatives(const std::string& activation, const ConstMatrix& sums)
      : gate(term_of(half_of(sums, 0))),
        up(term_of(half_of(sums, 1))),
        active(activation, gate),
        slope(activation + "_derivative", gate) {}

  // Gives the gradient of the gate's sum, and stores the other in the second half of `of_sums`.
  epilogue::Expression of_both(const epilogue::Expression& of_hidden, const Matrix& of_sums) const {
    return then(save(of_hidden * active, writable(half_of(of_sums, 1))), of_hidden * up * slope);
  }

  epilogue::Expression gate;
  epilogue::Expression up;
  epilogue::Expression active;
  epilogue::Expression slope;
};

}  // namespace tegula::python
