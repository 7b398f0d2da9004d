// A stand-in for libamdhip64, compiled against HIP's real header. It has three GPUs, whose memory
// is the host's, and runs no kernel.
#include "stand_in.hpp"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <utility>

#include <fmt/core.h>
#include <hip/hip_runtime_api.h>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct ihipModule_t {
  int device;
};

struct ihipModuleSymbol_t {
  int device;
  std::string name;
};

tegula::test::StandIn& tegula::test::stand_in() {
  static auto* const instance = new StandIn;
  return *instance;
}

namespace {

constexpr const char* architectures[] = {"gfx1030", "gfx942:sramecc+:xnack-", "gfx1100"};
constexpr size_t memory_bytes = size_t{1} << 30;

struct Allocation {
  size_t bytes;
  int device;
  bool is_stream_ordered;
};

tegula::test::StandIn& state = tegula::test::stand_in();
std::map<const char*, Allocation> allocations;
std::deque<ihipModule_t> modules;
std::deque<ihipModuleSymbol_t> functions;
hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

hipError_t failure(int error) { return static_cast<hipError_t>(state.last_error = error); }

// Lists a call, and returns its result.
hipError_t call(const char* name, const std::string& arguments, bool is_legal = true) {
  state.calls.push_back(fmt::format("{}{}({})", is_legal ? "" : "WRONG ", name, arguments));
  if (!is_legal) return failure(hipErrorInvalidValue);
  if (state.failing != name) return hipSuccess;
  state.failing.clear();
  return failure(state.error);
}

bool may_disturb_capture() {
  return !state.is_capturing || capture_mode == hipStreamCaptureModeRelaxed;
}

hipError_t allocate(hipError_t result, void** pointer, size_t bytes, bool is_stream_ordered) {
  if (result != hipSuccess) return result;
  if (bytes > memory_bytes) return failure(hipErrorOutOfMemory);
  *pointer = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  allocations[static_cast<char*>(*pointer)] = {bytes, state.current_device, is_stream_ordered};
  return hipSuccess;
}

bool release(void* pointer, bool is_stream_ordered) {
  const auto node = allocations.extract(static_cast<char*>(pointer));
  if (node) std::free(pointer);
  return node && node.mapped().is_stream_ordered == is_stream_ordered;
}

std::string on(hipStream_t stream) {
  return fmt::format("device {}, stream {}", state.current_device,
                     reinterpret_cast<size_t>(stream));
}

}  // namespace

hipError_t hipRuntimeGetVersion(int* version) {
  *version = 60342134;
  return hipSuccess;
}

const char* hipGetErrorName(hipError_t error) {
  return error == hipErrorIllegalAddress ? "hipErrorIllegalAddress" : "hipErrorOther";
}

hipError_t hipGetLastError() { return static_cast<hipError_t>(std::exchange(state.last_error, 0)); }

hipError_t hipGetDeviceCount(int* count) {
  *count = state.failing == __func__ ? 0 : std::size(architectures);
  return call(__func__, "");
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* gpu, int device) {
  *gpu = {};
  std::strcpy(gpu->name, "Stand-in");
  std::strcpy(gpu->gcnArchName, architectures[device]);
  gpu->multiProcessorCount = 10;
  gpu->warpSize = device == 1 ? 64 : 32;
  gpu->sharedMemPerBlock = 65536;
  gpu->l2CacheSize = 1 << 22;
  gpu->clockRate = 2'000'000;
  gpu->memoryClockRate = 1'000'000;
  gpu->memoryBusWidth = 4096;
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = state.current_device;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  state.current_device = device;
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return hipSuccess;
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  const std::string arguments = fmt::format("{} on device {}", bytes, state.current_device);
  return allocate(call(__func__, arguments, may_disturb_capture()), pointer, bytes, false);
}

hipError_t hipFree(void* pointer) {
  return call(__func__, "", release(pointer, false) && may_disturb_capture());
}

hipError_t hipMallocAsync(void** pointer, size_t bytes, hipStream_t stream) {
  return allocate(call(__func__, on(stream)), pointer, bytes, true);
}

hipError_t hipFreeAsync(void* pointer, hipStream_t stream) {
  return call(__func__, on(stream), release(pointer, true));
}

hipError_t hipMemcpy(void* destination, const void* source, size_t bytes, hipMemcpyKind kind) {
  std::memcpy(destination, source, bytes);
  return call(__func__, std::to_string(bytes), kind == hipMemcpyDefault);
}

hipError_t hipStreamIsCapturing(hipStream_t /*stream*/, hipStreamCaptureStatus* status) {
  *status = hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return call(__func__, on(stream), !state.is_capturing);
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  const auto* const address = static_cast<const char*>(pointer);
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin() || address >= (--found)->first + found->second.bytes) {
    return failure(hipErrorInvalidValue);
  }
  // In HIP 6, the first field is 2 for device memory.
  constexpr int device_memory = 2;
  *attributes = {};
  std::memcpy(static_cast<void*>(attributes), &device_memory, sizeof(device_memory));
  attributes->device = found->second.device;
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  *module = &modules.emplace_back(ihipModule_t{state.current_device});
  return call(__func__, fmt::format("device {}", state.current_device),
              std::memcmp(image, "\177ELF", 4) == 0 && may_disturb_capture());
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  *function = &functions.emplace_back(ihipModuleSymbol_t{module->device, name});
  return call(__func__, "", module->device == state.current_device);
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* count, hipFunction_t function,
                                                              int threads, size_t shared_bytes) {
  *count = 3;
  return call("occupancy", fmt::format("{}, {}", threads, shared_bytes),
              function->device == state.current_device);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** parameters, void** extra) {
  const auto fits = [](uint64_t blocks, uint64_t threads) {
    return blocks * threads > 0 && blocks * threads <= UINT32_MAX;
  };
  const bool is_legal = function->device == state.current_device && extra == nullptr &&
                        block_x * block_y * block_z <= 1024 && shared_bytes <= 65536 &&
                        fits(grid_x, block_x) && fits(grid_y, block_y) && fits(grid_z, block_z);
  std::memcpy(&state.first_argument, parameters[0], sizeof(state.first_argument));
  return call(__func__,
              fmt::format("{}, {}x{}x{}, {}x{}x{}, {} bytes, {}", function->name, grid_x, grid_y,
                          grid_z, block_x, block_y, block_z, shared_bytes, on(stream)),
              is_legal);
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
