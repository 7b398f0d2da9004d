#pragma once

#include "runtime/backend.hpp"

namespace tegula::runtime {

// What the CPU and the emulator share: the host's memory, and work that is done when a call
// returns.
class HostBackend : public Backend {
 public:
  bool uses_host_memory() const override { return true; }

  std::shared_ptr<void> allocate(size_t bytes) override;
  void copy(void* destination, const void* source, size_t bytes) override;

  void synchronize(Stream /*stream*/) override {}

  void with_workspace(Stream stream, size_t bytes,
                      const std::function<void(std::byte*)>& enqueue) override;
};

}  // namespace tegula::runtime
