#include "backends/cuda/cuda.hpp"

#include <bit>

#include "backends/cuda/kernel.hpp"
#include "backends/cuda/l2_reservation.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/workspaces.hpp"
#include "base/fail.hpp"
#include "runtime/refusal.hpp"
#include "runtime/tensor_map_rules.hpp"

namespace tegula::backends::cuda {
namespace {

class CudaBackend final : public runtime::Backend {
 public:
  explicit CudaBackend(int ordinal) : gpu_(ordinal), workspaces_(gpu_) {}

  const Gpu& gpu() const { return gpu_; }

  const std::string& name() const override { return gpu_.name(); }

  const plan::DeviceDescription& description() const override { return gpu_.description(); }

  bool uses_host_memory() const override { return false; }

  std::shared_ptr<void> allocate(size_t bytes) override {
    std::shared_ptr<DeviceMemory> memory;
    try {
      memory = std::make_shared<DeviceMemory>(gpu_, bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      workspaces_.make_room();
      memory = std::make_shared<DeviceMemory>(gpu_, bytes);
    }
    return {memory, memory->data()};
  }

  void copy(void* destination, const void* source, size_t bytes) override {
    if (bytes == 0) return;
    const ContextScope scope(gpu_);
    check(driver().cuMemcpy(address_of(destination), address_of(source), bytes), "copy memory");
    // A copy to the device may return before it has arrived.
    check(driver().cuStreamSynchronize(nullptr), "copy memory");
  }

  void synchronize(Stream stream) override {
    const ContextScope scope(gpu_);
    check(driver().cuStreamSynchronize(static_cast<CUstream>(stream)), "finish the stream's work");
  }

  void with_workspace(Stream stream, size_t bytes, const Enqueue& enqueue) override {
    workspaces_.use(static_cast<CUstream>(stream), bytes, enqueue);
  }

  std::shared_ptr<const size_t> reserve_l2(size_t bytes) override {
    return cuda::reserve_l2(gpu_, bytes);
  }

  const runtime::Compiler& compiler() override { return compiler_for(description().arch); }

  std::unique_ptr<runtime::Kernel> load(const runtime::Binary& binary) override {
    return load_kernel(gpu_, binary);
  }

  EncodedTensorMap encode(const TensorMapArgs& args) override {
    const ContextScope scope(gpu_);
    CUtensorMap map;
    const CUresult result = driver().cuTensorMapEncodeTiled(
        &map, static_cast<CUtensorMapDataType>(args.type), args.rank,
        const_cast<void*>(args.address), args.dims.data(), args.strides.data(), args.box.data(),
        args.element_strides.data(), static_cast<CUtensorMapInterleave>(args.interleave),
        static_cast<CUtensorMapSwizzle>(args.swizzle),
        static_cast<CUtensorMapL2promotion>(args.l2_promotion),
        static_cast<CUtensorMapFloatOOBfill>(args.oob_fill));
    // The driver gives no reason for a refusal.
    if (result == CUDA_ERROR_INVALID_VALUE) {
      runtime::require_valid(args);
      throw runtime::Refusal(runtime::Refusal::Of::tensor_map, ErrorCode::unsupported,
                             "tensor map: this driver refuses it. It may want each stride to span "
                             "the dimension before it, as cuda.h says.");
    }
    check(result, "encode a tensor map");
    auto encoded = std::bit_cast<EncodedTensorMap>(map);
    if (gpu_.major() >= 10) runtime::mend_for_blackwell(encoded, args, driver_version_number());
    return encoded;
  }

 private:
  Gpu gpu_;
  Workspaces workspaces_;
};

struct Machine {
  std::vector<runtime::Backend*> backends;
  std::string status;
};

Machine discover() {
  try {
    check(driver().cuInit(0), "initialise it");
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
    Machine found;
    for (int i = 0; i < count; ++i) found.backends.push_back(new CudaBackend(i));
    found.status = fmt::format("the driver supports CUDA {} and sees {} GPU{}", driver_version(),
                               count, count == 1 ? "" : "s");
    return found;
  } catch (const Error& error) {
    std::string_view reason = error.what();
    if (reason.ends_with('.')) reason.remove_suffix(1);
    return {{}, fmt::format("no NVIDIA driver for CUDA 12 or later is working ({})", reason)};
  }
}

const Machine& machine() {
  static const auto* const instance = new Machine(discover());
  return *instance;
}

}  // namespace

const std::vector<runtime::Backend*>& backends() { return machine().backends; }

std::string status() { return machine().status; }

const Gpu& gpu_of(const runtime::Backend& backend) {
  const auto* ours = dynamic_cast<const CudaBackend*>(&backend);
  if (ours == nullptr) {
    fail(ErrorCode::unsupported, "device: \"{}\" is not a CUDA device.", backend.name());
  }
  return ours->gpu();
}

}  // namespace tegula::backends::cuda
