#include "backends/cuda/gpu.hpp"

#include <array>

#include "base/fail.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/verification.hpp"

namespace tegula::backends::cuda {
namespace {

constexpr double kilohertz = 1e3;
constexpr double transfers_per_memory_cycle = 2;

bool current_context_is_on(const Gpu& gpu) {
  CUdevice device = 0;
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS && device == gpu.device();
}

}  // namespace

Gpu::Gpu(int ordinal) : name_(fmt::format("cuda:{}", ordinal)) {
  check(driver().cuDeviceGet(&device_, ordinal), "open a GPU");
  std::array<char, 256> model = {};
  check(driver().cuDeviceGetName(model.data(), model.size() - 1, device_), "name a GPU");
  major_ = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  has_memory_pools_ = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0;
  const int sm = major_ * 10 + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const double bus_bytes = attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8.0;
  const double memory_clock = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) * kilohertz;
  description_ = {
      .model = model.data(),
      .arch = plan::nvidia_target(sm),
      .sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .warp_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
      .shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .shared_bytes_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .memory_bandwidth = memory_clock * transfers_per_memory_cycle * bus_bytes,
      .clock_rate = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * kilohertz};
  description_ = runtime::with_verification(description_, runtime::cache_folder());
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device_), "read a GPU's attributes");
  return value;
}

CUcontext Gpu::primary_context() const {
  const std::lock_guard lock(retaining_);
  unsigned flags = 0;
  int is_active = 0;
  // cudaDeviceReset ends it, whoever has retained it.
  driver().cuDevicePrimaryCtxGetState(device_, &flags, &is_active);
  if (primary_context_ == nullptr || is_active == 0) {
    const RelaxedCapture relaxed;
    CUcontext context = nullptr;
    check(driver().cuDevicePrimaryCtxRetain(&context, device_), "create a context on the GPU");
    primary_context_ = context;
  }
  return primary_context_;
}

ContextScope::ContextScope(const Gpu& gpu, CUstream stream) {
  check(driver().cuCtxGetCurrent(&context_), "read the current context");
  if (is_default(stream)) {
    if (context_ == nullptr || !current_context_is_on(gpu)) push(gpu.primary_context());
    return;
  }
  CUcontext of_stream = nullptr;
  check(driver().cuStreamGetCtx(stream, &of_stream), "use the stream");
  if (of_stream != context_) push(of_stream);
  if (!current_context_is_on(gpu)) {
    pop();
    fail(ErrorCode::invalid_argument,
         "stream: {} belongs to another GPU than {}, where the data is.\n"
         "  Pass a stream that was created on {}.",
         static_cast<void*>(stream), gpu.name(), gpu.name());
  }
}

ContextScope::~ContextScope() { pop(); }

void ContextScope::push(CUcontext context) {
  check(driver().cuCtxPushCurrent(context), "make a context current");
  context_ = context;
  pushed_ = true;
}

void ContextScope::pop() {
  if (pushed_) driver().cuCtxPopCurrent(&context_);
}

}  // namespace tegula::backends::cuda
