// Runs products on a GPU whose memory a framework manages.
#pragma once

#include <optional>
#include <span>

#include <nanobind/nanobind.h>

#include <tegula/gemm.hpp>

namespace tegula::python {

class FrameworkMemory {
 public:
  // A Framework of _frameworks.py, and one of its arrays on that GPU. Both must outlive this.
  FrameworkMemory(nanobind::handle framework, nanobind::handle beside)
      : framework_(framework), beside_(beside) {}

  // Memory that serves any workspace which fits, and so spares a call into Python.
  void lend(std::span<std::byte> spare) { spare_ = spare; }

  // Without the GIL. A lack of memory becomes the framework's own exception. Unless it `waits`
  // for the compiler, it is try_gemm().
  bool gemm(GemmArgs& args, bool waits);

 private:
  std::shared_ptr<void> allocate(size_t bytes);

  nanobind::handle framework_;
  nanobind::handle beside_;
  std::span<std::byte> spare_;
  std::optional<nanobind::python_error> failure_;
};

}  // namespace tegula::python
