#pragma once

#include "runtime/kernel_cache.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {

// It plans as a real card, and its kernels compile at once and do nothing. That leaves the host's
// side. The caches know a backend by its address, so make it static.
class IdleBackend : public runtime::HostBackend {
 public:
  explicit IdleBackend(std::string_view card = "a100")
      : description_(plan::describe_architecture(card)) {}

  const std::string& name() const override { return description_.model; }

  const plan::DeviceDescription& description() const override { return description_; }

  const runtime::Compiler& compiler() override { return counting; }

  std::unique_ptr<runtime::Kernel> load(const runtime::Binary& /*binary*/) override {
    require_memory();
    return std::make_unique<Idle>(*this);
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    require_memory();
    return HostBackend::allocate(bytes);
  }

  EncodedTensorMap encode(const TensorMapArgs& args) override {
    on_encode(args);
    return {};
  }

  CountingCompiler counting;
  bool is_full = false;
  int largest_cluster = 8;
  std::function<void(const TensorMapArgs&)> on_encode = [](const TensorMapArgs&) {};
  std::function<void(const runtime::Launch&)> on_launch = [](const runtime::Launch&) {};

 private:
  struct Idle : runtime::Kernel {
    explicit Idle(const IdleBackend& owner) : backend(owner) {}

    void launch(const runtime::Launch& launch, void** /*arguments*/) const override {
      backend.on_launch(launch);
    }

    int resident_blocks(const runtime::Launch& launch) const override {
      return launch.cluster <= backend.largest_cluster ? 7 * launch.cluster : 0;
    }

    const IdleBackend& backend;
  };

  void require_memory() const {
    if (is_full) throw Error(ErrorCode::out_of_memory, "the device is full");
  }

  plan::DeviceDescription description_;
};

// Pushes every kernel out of the memory cache.
inline void evict_all_kernels() {
  const ScopedVariable no_disk("TEGULA_CACHE_DIR", "/dev/null");
  static IdleBackend backend;
  for (size_t i = 0; i < runtime::max_kernels_in_memory; ++i) {
    runtime::load_cached(backend, {std::to_string(i), "filler"});
  }
}

}  // namespace tegula::test
