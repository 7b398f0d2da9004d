// a @ b + bias on plain PyTorch tensors, in one call from Python. Taking the same steps in Python
// costs more host time than the launch.
#pragma once

#include <nanobind/nanobind.h>

#include <tegula/gemm.hpp>

#include "dlpack.hpp"

namespace tegula::python {

class TorchShortcut {
 public:
  TorchShortcut(nanobind::handle torch, nanobind::handle framework, Exchange exchange);

  // `bias` may be None. Returns None, having done nothing, for arguments that need more care.
  // Unless it `waits` for the compiler, so it does where a kernel is missing. With a `kind`, `b` is
  // the bytes of packed weights.
  nanobind::object multiply(nanobind::handle a, nanobind::handle b, nanobind::handle bias,
                            const GemmOptions& options, bool waits,
                            const std::optional<WeightKind>& kind) const;

 private:
  bool is_watched() const;
  std::optional<Array> exported(nanobind::handle tensor) const;
  std::optional<Array> view(nanobind::handle tensor) const;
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
