#include "torch_shortcut.hpp"

#include <array>

namespace tegula::python {

namespace nb = nanobind;

TorchShortcut::TorchShortcut(nb::handle torch, nb::handle framework, Exchange exchange)
    : framework_(nb::borrow(framework)),
      exchange_(exchange),
      tensor_class_(torch.attr("Tensor")),
      parameter_class_(torch.attr("nn").attr("Parameter")),
      is_grad_enabled_(torch.attr("is_grad_enabled")),
      requires_grad_(nb::str("requires_grad")),
      is_neg_(tensor_class_.attr("is_neg")),
      new_empty_(tensor_class_.attr("new_empty")),
      storage_of_(tensor_class_.attr("untyped_storage")),
      storage_start_(torch.attr("UntypedStorage").attr("data_ptr")),
      storage_bytes_(torch.attr("UntypedStorage").attr("nbytes")),
      is_tracing_(torch.attr("_C").attr("_is_tracing")),
      count_modes_(torch.attr("_C").attr("_len_torch_dispatch_stack")),
      forward_mode_(torch.attr("autograd").attr("forward_ad").attr("__dict__")),
      current_level_(nb::str("_current_level")) {}

nb::object TorchShortcut::multiply(nb::handle a, nb::handle b, nb::handle bias,
                                   const GemmOptions& options, bool waits,
                                   const std::optional<WeightKind>& kind) const {
  if (is_watched()) return nb::none();
  const std::optional<Array> left = view(a);
  // The result of 8-bit operands has another type.
  if (!left || left->element_bytes() < 2) return nb::none();
  std::optional<Array> right = view(b);
  if (!right) return nb::none();
  if (kind) right = right->packed(*kind);
  std::optional<Array> added;
  Steps steps;
  if (!bias.is_none()) {
    added = view(bias);
    if (!added) return nb::none();
    static const std::array terms = {term_number("acc"), term_number("matrix"), term_number("add")};
    steps = {{terms[0], {}}, {terms[1], &*added}, {terms[2], {}}};
  }
  return run(a, *left, *right, nullptr, steps, options, waits);
}

nb::object TorchShortcut::multiply_gated(nb::handle a, nb::handle gate, nb::handle up,
                                         const std::string& activation, const GemmOptions& options,
                                         bool waits) const {
  if (is_watched()) return nb::none();
  const std::optional<Array> left = view(a);
  const std::optional<Array> of_gate = view(gate);
  const std::optional<Array> of_up = view(up);
  if (!left || !of_gate || !of_up || left->element_bytes() < 2) return nb::none();
  static const std::array terms = {term_number("gate_acc"), term_number("acc"),
                                   term_number("multiply")};
  const Steps steps = {
      {terms[0], {}}, {term_number(activation), {}}, {terms[1], {}}, {terms[2], {}}};
  return run(a, *left, *of_up, &*of_gate, steps, options, waits);
}

nb::object TorchShortcut::run(nb::handle like, const Array& a, const Array& b, const Array* gate,
                              const Steps& steps, const GemmOptions& options, bool waits) const {
  nb::object result = new_empty(like, result_shape(a, b, nullptr));
  // A mode or a transform may make a tensor of its own.
  const std::optional<Array> out = exported(result);
  if (!out) return nb::none();
  const Product product(a, b, *out, nullptr, gate, nullptr, nullptr, nullptr, nullptr, steps, 1, 0,
                        options);
  if (!product.run(exchange_.current_stream(*out), framework_, result, waits)) return nb::none();
  return result;
}

std::optional<Array> TorchShortcut::view(nb::handle tensor) const {
  const auto is_true = [](const nb::object& value) { return value.ptr() == Py_True; };
  std::optional<Array> array = exported(tensor);
  if (!array) return std::nullopt;
  if (is_true(nb::getattr(tensor, requires_grad_)) && is_true(is_grad_enabled_())) {
    return std::nullopt;
  }
  if (is_true(is_neg_(tensor))) return std::nullopt;
  // A storage may have been resized under its tensors, or have no memory at all.
  const nb::object storage = storage_of_(tensor);
  const auto start = nb::cast<uintptr_t>(storage_start_(storage));
  const auto address = reinterpret_cast<uintptr_t>(array->data());
  const bool is_inside =
      address + array->reach() <= start + nb::cast<size_t>(storage_bytes_(storage));
  if (start == 0 || !is_inside || address % std::max(array->element_bytes(), 1) != 0)
    return std::nullopt;
  return array;
}

bool TorchShortcut::is_watched() const {
  return is_tracing_().ptr() == Py_True || nb::cast<int>(count_modes_()) > 0 ||
         nb::cast<int>(forward_mode_[current_level_]) >= 0;
}

std::optional<Array> TorchShortcut::exported(nb::handle tensor) const {
  if (!tensor.type().is(tensor_class_) && !tensor.type().is(parameter_class_)) return std::nullopt;
  try {
    Array array = exchange_.view(tensor);
    return array.has_memory() ? std::optional(std::move(array)) : std::nullopt;
  } catch (const nb::python_error&) {
    return std::nullopt;  // it has no strided memory
  }
}

nb::object TorchShortcut::new_empty(nb::handle like, const Shape& shape) const {
  // PyTorch parses separate extents faster than a sequence.
  if (shape.size() == 2) return new_empty_(like, shape[0], shape[1]);
  if (shape.size() == 3) return new_empty_(like, shape[0], shape[1], shape[2]);
  nb::list extents;
  for (const int64_t extent : shape) extents.append(extent);
  return new_empty_(like, extents);
}

}  // namespace tegula::python
