#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tegula/device/arch/emulated/machine.hpp>

namespace tegula::backends::emulator {

class TemporaryDirectory;

// The calls in a kernel that led to an instruction, innermost first, as offsets into its image.
using Trace = std::vector<uintptr_t>;

// A compiled kernel, loaded into this process.
class Module {
 public:
  static constexpr const char* exported_symbol = "tegula_exports";

  explicit Module(std::string image);
  ~Module();

  const arch::emulated::Exports& exports() const { return *exports_; }

  // The kernel's __shared__ variables, as the calling host thread sees them.
  std::span<std::byte> static_shared_memory() const;

  // Only for code that the kernel has called.
  Trace trace_here() const;

  // "\n    at FILE:LINE" for each of the trace's calls in the kernel's source.
  std::string source_lines(const Trace& trace) const;

 private:
  struct Layout {
    uintptr_t base = 0;
    size_t bytes = 0;
    size_t thread_storage_id = 0;
    size_t thread_storage_bytes = 0;
  };

  static Layout find_layout(void* handle);

  std::string image_;
  std::unique_ptr<TemporaryDirectory> directory_;
  std::shared_ptr<void> handle_;
  const arch::emulated::Exports* exports_ = nullptr;
  Layout layout_;
};

}  // namespace tegula::backends::emulator
