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
  // `amd_macro` is the one by which clang names an AMD architecture, whose `sm` is 0.
  explicit HostCompiler(int sm, const char* amd_macro = nullptr) : sm_(sm), amd_macro_(amd_macro) {}

  std::string target() const override;
  std::string version() const override;
  runtime::Binary compile(const runtime::KernelSource& source) const override;

 private:
  std::vector<std::string> flags() const;

  int sm_;
  const char* amd_macro_;
};

}  // namespace tegula::backends::emulator
