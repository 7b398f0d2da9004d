// a @ b on plain NumPy arrays of float32 or float64, in one call from Python. Taking the same steps
// in Python, and through DLPack, costs more than a small product.
#pragma once

#include <nanobind/nanobind.h>

#include <tegula/gemm.hpp>

#include "array.hpp"

namespace tegula::python {

class NumPyShortcut {
 public:
  NumPyShortcut(nanobind::handle numpy, nanobind::handle framework);

  // Takes the arguments of TorchShortcut::multiply, and declines as it does.
  nanobind::object multiply(nanobind::handle a, nanobind::handle b, nanobind::handle bias,
                            const GemmOptions& options, bool waits, nanobind::handle kind) const;

 private:
  nanobind::object framework_;
  nanobind::object array_class_;
  nanobind::object empty_;
  nanobind::object float32_;
  nanobind::object float64_;
};

}  // namespace tegula::python
