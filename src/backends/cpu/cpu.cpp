#include "backends/cpu/cpu.hpp"

#include <thread>

#include "base/fail.hpp"
#include "runtime/host_backend.hpp"

namespace tegula::backends::cpu {
namespace {

[[noreturn]] void refuse_kernels() {
  fail(ErrorCode::unsupported,
       "device: \"cpu\" runs ready-made products, and no kernels.\n"
       "  Use a GPU, or an emulated device such as \"emulated:sm_90a\".");
}

class CpuBackend final : public runtime::HostBackend {
 public:
  const std::string& name() const override { return description_.arch; }

  const plan::DeviceDescription& description() const override { return description_; }

  const runtime::Compiler& compiler() override { refuse_kernels(); }

  std::unique_ptr<runtime::Kernel> load(const runtime::Binary& /*binary*/) override {
    refuse_kernels();
  }

  EncodedTensorMap encode(const TensorMapArgs& /*args*/) override { refuse_kernels(); }

 private:
  plan::DeviceDescription description_ = {
      .model = "host processor",
      .arch = "cpu",
      .sm_count = static_cast<int>(std::thread::hardware_concurrency())};
};

}  // namespace

runtime::Backend& backend() {
  static auto* const instance = new CpuBackend;
  return *instance;
}

}  // namespace tegula::backends::cpu
