// Products and layers on plain PyTorch tensors, each in one call from Python. Taking the same steps
// in Python costs more host time than the launches.
#pragma once

#include <variant>

#include <nanobind/nanobind.h>

#include <tegula/gemm.hpp>

#include "dlpack.hpp"
#include "product.hpp"
#include "row_kernel.hpp"

namespace tegula::python {

template <size_t Count>
using Handles = std::array<nanobind::handle, Count>;

// label_logits, check_range and weigh_tokens.
using LossKernels = std::array<RowKernel, 3>;

// gpt-oss's gate: its kernel, alpha and limit, and the biases of the first and the down projection.
using ClampedGate = std::tuple<RowKernel, float, float, nanobind::handle, nanobind::handle>;

class TorchShortcut {
 public:
  TorchShortcut(nanobind::handle torch, nanobind::handle framework, Exchange exchange);

  // `bias` may be None. Returns None, having done nothing, for arguments that need more care.
  // Unless it `waits` for the compiler, so it does where a kernel is missing. With a `kind`, `b` is
  // the bytes of packed weights.
  nanobind::object multiply(nanobind::handle a, nanobind::handle b, nanobind::handle bias,
                            const GemmOptions& options, bool waits,
                            const std::optional<WeightKind>& kind) const;

  // activation(a @ gate) * (a @ up), on the same terms.
  nanobind::object multiply_gated(nanobind::handle a, nanobind::handle gate, nanobind::handle up,
                                  const std::string& activation, const GemmOptions& options,
                                  bool waits) const;

  // An expert layer with no gradient, on the same terms. `first` is (experts, K, 2N), with the gate
  // before the up projection, and `down` is (experts, N, K). With `has_output_rows`, both are
  // given transposed, as a linear layer keeps its weight. The `gate` is an activation's name, or a
  // clamped one, for which the two projections' columns come in turns.
  nanobind::object mix_experts(nanobind::handle x, nanobind::handle choices,
                               nanobind::handle weights, nanobind::handle first,
                               nanobind::handle down, bool has_output_rows,
                               const std::variant<std::string, ClampedGate>& gate,
                               bool waits) const;

  // The three operators of such a layer in training, on the same terms. _torch_mixture.py and
  // _mixture_gradients.py name their tensors. Those with `outputs` return whether they ran.
  bool train_experts(nanobind::handle x, nanobind::handle chosen, const Handles<3>& others,
                     const std::string& activation, const Handles<9>& outputs, bool waits) const;
  bool experts_through_down(nanobind::handle grad, const Handles<6>& others,
                            nanobind::handle offsets, const std::string& activation,
                            bool is_by_columns, const Handles<3>& outputs, bool waits) const;
  nanobind::object experts_through_first(nanobind::handle grad, const Handles<3>& others,
                                         nanobind::handle offsets, bool is_by_columns,
                                         bool waits) const;

  // A gated MLP on the same terms, whose weights have a row for each output. Without `up`, `first`
  // has the gate's rows and then the up projection's. Gives the result, the two sums side by side
  // if it keeps them, and the hidden values.
  nanobind::object run_mlp(nanobind::handle x, nanobind::handle first, nanobind::handle up,
                           nanobind::handle down, const std::string& activation, bool keeps_sums,
                           const GemmOptions& options, bool waits) const;

  // The gradients of that call's four tensors, on the same terms. Where `first` is None it leaves
  // out x's; where `x` is, those of the `first_count` first weights; where `hidden` is, down's.
  nanobind::object differentiate_mlp(nanobind::handle grad, nanobind::handle x,
                                     nanobind::handle first, nanobind::handle up,
                                     nanobind::handle down, nanobind::handle sums,
                                     nanobind::handle hidden, const std::string& activation,
                                     int first_count, const GemmOptions& options, bool waits) const;

  // A head and its loss, `step` tokens at a time. The `tensors` are the fields of `Tokens` and the
  // sums of the two gradients, which are empty if they are not wanted. The caller has checked them
  // all, and they are contiguous. Returns whether it ran to the end.
  bool run_loss(nanobind::handle weight, const Handles<7>& tensors, int64_t step,
                const LossKernels& kernels, bool waits) const;

  // Nothing for a tensor that needs more care.
  std::optional<Array> plain_view(nanobind::handle tensor) const {
    return is_watched() ? std::nullopt : view(tensor);
  }

  // The same, within a call that has asked is_watched(). The second is for a tensor that it made.
  std::optional<Array> view(nanobind::handle tensor) const;
  std::optional<Array> exported(nanobind::handle tensor) const;

 private:
  nanobind::object run(nanobind::handle like, const Array& a, const Array& b, const Array* gate,
                       const Steps& steps, const GemmOptions& options, bool waits) const;
  bool is_watched() const;
  nanobind::object new_empty(nanobind::handle like, const Shape& shape) const;

  nanobind::object framework_;
  Exchange exchange_;
  // PyTorch's classes, and its functions, which are slow to look up by name.
  nanobind::object tensor_class_;
  nanobind::object parameter_class_;
  nanobind::object is_grad_enabled_;
  nanobind::object requires_grad_;
  nanobind::object is_neg_;
  nanobind::object new_empty_;
  nanobind::object storage_of_;
  nanobind::object storage_start_;
  nanobind::object storage_bytes_;
  nanobind::object is_tracing_;
  nanobind::object count_modes_;
  nanobind::object forward_mode_;  // the module's dictionary
  nanobind::object current_level_;
};

}  // namespace tegula::python
