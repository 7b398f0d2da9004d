#pragma once

#include <string>
#include <vector>

#include "runtime/compiler.hpp"

namespace tegula::backends::emulator {

// The words of TEGULA_EMULATOR_FLAGS.
std::vector<std::string> user_flags();

// Compiles a kernel to a shared library with TEGULA_CXX, or else c++.
class HostCompiler : public runtime::Compiler {
 public:
  explicit HostCompiler(int sm) : sm_(sm) {}

  std::string target() const override;
  std::string version() const override;
  runtime::Binary compile(const runtime::KernelSource& source) const override;

 private:
  std::vector<std::string> flags() const;

  int sm_;
};

}  // namespace tegula::backends::emulator
