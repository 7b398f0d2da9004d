#include "backends/hip/hip.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <map>

#include "backends/hip/architectures.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"

namespace tegula::backends::hip {
namespace {

constexpr double kilohertz = 1e3;
constexpr double transfers_per_memory_cycle = 2;
// hipMemoryType since HIP 6. Older headers have other values, and give the field another name.
constexpr int pinned_memory = 1;
constexpr int device_memory = 2;

// Makes a GPU this thread's current one, and afterwards restores the caller's.
class DeviceScope {
 public:
  explicit DeviceScope(int ordinal) : ordinal_(ordinal) {
    check(api().hipGetDevice(&callers_), "read the current GPU");
    if (callers_ != ordinal_) check(api().hipSetDevice(ordinal_), "make a GPU current");
  }

  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  ~DeviceScope() {
    if (callers_ != ordinal_) ignore(api().hipSetDevice(callers_));
  }

 private:
  int ordinal_;
  int callers_ = 0;
};

// Lets this thread load code and allocate memory without breaking a graph capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { exchange(); }

  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

  ~RelaxedCapture() { exchange(); }

 private:
  void exchange() { ignore(api().hipThreadExchangeStreamCaptureMode(&other_mode_)); }

  hipStreamCaptureMode other_mode_ = hipStreamCaptureModeRelaxed;
};

// One GPU's modules. None is ever unloaded, since a graph or a stream may run its kernel at any
// time. So an image is loaded once, however often the kernel cache drops it and asks again.
class Modules {
 public:
  hipFunction_t function_of(const runtime::Binary& binary) {
    const RelaxedCapture relaxed;
    const std::scoped_lock lock(mutex_);
    // The runtime may read the image again for as long as the module lives.
    auto& [image, module] = *by_image_.try_emplace(binary.image).first;
    if (module == nullptr) {
      hipModule_t loaded = nullptr;
      check(api().hipModuleLoadData(&loaded, image.data()),
            "load a kernel made by " + binary.compiler);
      module = loaded;
    }
    hipFunction_t function = nullptr;
    check(api().hipModuleGetFunction(&function, module, binary.symbol.c_str()), "find a kernel");
    return function;
  }

 private:
  Mutex mutex_;
  std::map<std::string, hipModule_t> by_image_;
};

class HipKernel final : public runtime::Kernel {
 public:
  HipKernel(int ordinal, int sm_count, hipFunction_t function)
      : ordinal_(ordinal), sm_count_(sm_count), function_(function) {}

  // Kernels never overlap here, so a dependent launch is an ordinary one.
  void launch(const runtime::Launch& launch, void** arguments) const override {
    require_no_cluster(launch);
    const auto [grid, block] = std::pair(launch.grid, launch.block);
    if (std::max({uint64_t{grid.x} * block.x, uint64_t{grid.y} * block.y,
                  uint64_t{grid.z} * block.z}) > UINT32_MAX) {
      fail(ErrorCode::invalid_argument,
           "grid: {} x {} x {} blocks of {} x {} x {} threads are too many.\n"
           "  HIP allows fewer than 2^32 threads along each dimension.",
           grid.x, grid.y, grid.z, block.x, block.y, block.z);
    }
    const DeviceScope scope(ordinal_);
    check(api().hipModuleLaunchKernel(function_, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                      launch.shared_bytes, static_cast<hipStream_t>(launch.stream),
                                      arguments, nullptr),
          "launch a kernel");
  }

  int resident_blocks(const runtime::Launch& launch) const override {
    require_no_cluster(launch);
    const DeviceScope scope(ordinal_);
    const auto threads = static_cast<int>(launch.block.x * launch.block.y * launch.block.z);
    int count = 0;
    check(api().hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&count, function_, threads,
                                                                   launch.shared_bytes),
          "count the blocks that fit");
    return count * sm_count_;
  }

 private:
  static void require_no_cluster(const runtime::Launch& launch) {
    if (launch.cluster == 1) return;
    fail(ErrorCode::unsupported, "cluster: it is {} blocks, and AMD GPUs have no clusters.",
         launch.cluster);
  }

  int ordinal_;
  int sm_count_;
  hipFunction_t function_;
};

class HipBackend final : public runtime::Backend {
 public:
  HipBackend(int ordinal, plan::DeviceDescription description)
      : ordinal_(ordinal),
        name_(fmt::format("hip:{}", ordinal)),
        description_(std::move(description)) {}

  const std::string& name() const override { return name_; }

  const plan::DeviceDescription& description() const override { return description_; }

  bool uses_host_memory() const override { return false; }

  std::shared_ptr<void> allocate(size_t bytes) override {
    const DeviceScope scope(ordinal_);
    const RelaxedCapture relaxed;
    void* memory = nullptr;
    check(api().hipMalloc(&memory, std::max<size_t>(bytes, 1)),
          fmt::format("allocate {} bytes on {}", bytes, name_));
    // hipFree first waits for the device, so a kernel may still be using the memory.
    return {memory, [](void* pointer) {
              const RelaxedCapture relaxed;
              ignore(api().hipFree(pointer));
            }};
  }

  void copy(void* destination, const void* source, size_t bytes) override {
    if (bytes == 0) return;
    const DeviceScope scope(ordinal_);
    check(api().hipMemcpy(destination, source, bytes, hipMemcpyDefault), "copy memory");
    // A copy to the device may return before it has arrived.
    check(api().hipStreamSynchronize(nullptr), "copy memory");
  }

  void synchronize(Stream stream) override {
    const DeviceScope scope(ordinal_);
    check(api().hipStreamSynchronize(static_cast<hipStream_t>(stream)), "finish the stream's work");
  }

  // The memory comes and goes in the stream's order, and under capture becomes part of the graph.
  void with_workspace(Stream stream, size_t bytes,
                      const std::function<void(std::byte*)>& enqueue) override {
    const DeviceScope scope(ordinal_);
    const auto on = static_cast<hipStream_t>(stream);
    void* memory = nullptr;
    check(api().hipMallocAsync(&memory, bytes, on), "allocate a workspace");
    const std::shared_ptr<void> owner(
        memory, [on](void* pointer) { ignore(api().hipFreeAsync(pointer, on)); });
    enqueue(static_cast<std::byte*>(memory));
  }

  const runtime::Compiler& compiler() override { return compiler_for(description_.arch); }

  std::unique_ptr<runtime::Kernel> load(const runtime::Binary& binary) override {
    const DeviceScope scope(ordinal_);
    return std::make_unique<HipKernel>(ordinal_, description_.sm_count,
                                       modules_.function_of(binary));
  }

  EncodedTensorMap encode(const TensorMapArgs& /*args*/) override {
    fail(ErrorCode::unsupported, "tensor map: {} has no TMA.", name_);
  }

 private:
  int ordinal_;
  std::string name_;
  plan::DeviceDescription description_;
  Modules modules_;
};

plan::DeviceDescription describe(const hipDeviceProp_t& gpu, const Architecture& arch) {
  const auto shared_bytes = static_cast<int>(gpu.sharedMemPerBlock);
  return {.model = gpu.name,
          .arch = std::string(arch.name),
          .sm_count = gpu.multiProcessorCount,
          .warp_size = gpu.warpSize,
          .shared_bytes_per_block = shared_bytes,
          .shared_bytes_per_sm = shared_bytes,
          .l2_bytes = gpu.l2CacheSize,
          .memory_bandwidth =
              gpu.memoryClockRate * kilohertz * transfers_per_memory_cycle * gpu.memoryBusWidth / 8,
          .clock_rate = gpu.clockRate * kilohertz};
}

struct Machine {
  std::vector<runtime::Backend*> backends;
  std::string status;
};

Machine discover() {
  try {
    int count = 0;
    if (const hipError_t result = api().hipGetDeviceCount(&count); result == hipErrorNoDevice) {
      ignore(result);
    } else {
      check(result, "count the GPUs");
    }
    Machine found = {{},
                     fmt::format("HIP {} sees {} GPU{}", to_string(api().version()), count,
                                 count == 1 ? "" : "s")};
    for (int i = 0; i < count; ++i) {
      hipDeviceProp_t gpu = {};
      check(api().hipGetDeviceProperties(&gpu, i), "read a GPU's properties");
      if (const Architecture* arch = find_architecture(gpu.gcnArchName)) {
        found.backends.push_back(new HipBackend(i, describe(gpu, *arch)));
      } else {
        found.status +=
            fmt::format("; number {} is {}, which is not supported", i, gpu.gcnArchName);
      }
    }
    return found;
  } catch (const Error& error) {
    return {{}, fmt::format("no runtime of HIP 6 or 7 is working ({})", error.what())};
  }
}

std::atomic<bool> is_started = false;

const Machine& machine() {
  static const auto* const instance = new Machine(discover());
  is_started = true;
  return *instance;
}

runtime::Backend* gpu_numbered(int ordinal) {
  const std::vector<runtime::Backend*>& gpus = machine().backends;
  const std::string name = fmt::format("hip:{}", std::max(ordinal, 0));
  const auto found = std::ranges::find(gpus, name, &runtime::Backend::name);
  return found != gpus.end() ? *found : nullptr;
}

}  // namespace

const std::vector<runtime::Backend*>& backends() { return machine().backends; }

std::string status() { return machine().status; }

// Any call would start HIP, so this asks the system whether its kernel driver is open.
bool is_running() {
  if (is_started) return !machine().backends.empty();
  static AwaitedLibrary library("libamdhip64");
  if (!library.is_loaded()) return false;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const std::filesystem::path target = read_symlink(file.path(), error);
    if (target == "/dev/kfd" || target == "/dev/dxg") return !machine().backends.empty();
  }
  return false;
}

runtime::Place place_of(const void* pointer) {
  if (pointer == nullptr || !is_running()) return {};
  hipPointerAttribute_t attributes = {};
  const hipError_t result = api().hipPointerGetAttributes(&attributes, pointer);
  // Some releases answer so for host memory that they do not know.
  if (result == hipErrorInvalidValue) {
    ignore(result);
    return {};
  }
  check(result, "find which device holds a pointer");
  int type = 0;
  std::memcpy(&type, &attributes, sizeof(type));
  using enum runtime::Place::Kind;
  const auto kind = attributes.isManaged != 0 ? managed
                    : type == device_memory   ? device
                    : type == pinned_memory   ? pinned
                                              : unknown;
  runtime::Backend* const gpu = kind != unknown ? gpu_numbered(attributes.device) : nullptr;
  if (kind >= managed && gpu == nullptr)
    fail(ErrorCode::unsupported, "the data is on hip:{}: {}.", attributes.device, status());
  return {kind, gpu};
}

runtime::Backend* capturing_gpu(Stream stream) {
  if (stream == nullptr || !is_running()) return nullptr;
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  ignore(api().hipStreamIsCapturing(static_cast<hipStream_t>(stream), &status));
  if (status == hipStreamCaptureStatusNone) return nullptr;
  int current = 0;
  check(api().hipGetDevice(&current), "read the current GPU");
  return gpu_numbered(current);
}

void wait_for(Stream stream, runtime::Backend* gpu) {
  if (gpu != nullptr && gpu->name().starts_with("hip:")) return gpu->synchronize(stream);
  if (stream == nullptr || stream == hipStreamPerThread || !is_running()) return;
  check(api().hipStreamSynchronize(static_cast<hipStream_t>(stream)), "finish the stream's work");
}

}  // namespace tegula::backends::hip
