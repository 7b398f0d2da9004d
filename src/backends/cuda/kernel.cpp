#include "backends/cuda/kernel.hpp"

#include <array>
#include <atomic>

#include "backends/cuda/cuda.hpp"
#include "backends/cuda/signals.hpp"
#include "base/fail.hpp"

namespace tegula::backends::cuda {
namespace {

// A launch in the driver's form.
class LaunchConfig {
 public:
  LaunchConfig(const Gpu& gpu, const runtime::Launch& launch, bool is_dependent = false)
      : config_{launch.grid.x,
                launch.grid.y,
                launch.grid.z,
                launch.block.x,
                launch.block.y,
                launch.block.z,
                static_cast<unsigned>(launch.shared_bytes),
                static_cast<CUstream>(launch.stream),
                attributes_.data(),
                0} {
    if (launch.cluster > 1) {
      if (!gpu.has_clusters()) {
        fail(ErrorCode::unsupported, "cluster: {} blocks need sm_90 or later, and {} is {}.",
             launch.cluster, gpu.name(), gpu.description().arch);
      }
      add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {
          static_cast<unsigned>(launch.cluster), 1, 1};
    }
    if (is_dependent) {
      add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
          .programmaticStreamSerializationAllowed = 1;
    }
  }

  LaunchConfig(const LaunchConfig&) = delete;
  LaunchConfig& operator=(const LaunchConfig&) = delete;

  const CUlaunchConfig* get() const { return &config_; }

 private:
  CUlaunchAttributeValue& add(CUlaunchAttributeID id) {
    CUlaunchAttribute& attribute = attributes_[config_.numAttrs++];
    attribute.id = id;
    return attribute.value;
  }

  std::array<CUlaunchAttribute, 2> attributes_ = {};
  CUlaunchConfig config_;
};

void check_accepted(CUresult result, const Gpu& gpu, const runtime::Binary& binary) {
  if (result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
      result == CUDA_ERROR_INVALID_SOURCE || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
      result == CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER) {
    fail(ErrorCode::unavailable,
         "the driver of {}, which supports CUDA {}, refuses a kernel made by {}: {}.\n"
         "  Update the driver, or set TEGULA_NVRTC to an NVRTC of the driver's major version.",
         gpu.name(), driver_version(), binary.compiler, describe(result));
  }
  check(result, "load a kernel");
}

struct UnloadLibrary {
  void operator()(CUlibrary library) const {
    const RelaxedCapture relaxed;
    driver().cuLibraryUnload(library);
  }
};

class CudaKernel final : public runtime::Kernel {
 public:
  CudaKernel(const Gpu& gpu, const runtime::Binary& binary) : gpu_(gpu) {
    const ContextScope scope(gpu_);
    const RelaxedCapture relaxed;
    CUlibrary library = nullptr;
    check_accepted(driver().cuLibraryLoadData(&library, binary.image.data(), nullptr, nullptr, 0,
                                              nullptr, nullptr, 0),
                   gpu_, binary);
    library_.reset(library);
    check_accepted(driver().cuLibraryGetKernel(&kernel_, library, binary.symbol.c_str()), gpu_,
                   binary);
    // Loading is lazy. This brings it, and a refusal, forward from the first launch.
    CUfunction function = nullptr;
    check_accepted(driver().cuKernelGetFunction(&function, kernel_), gpu_, binary);
    allow_every_launch();
  }

  CudaKernel(const Gpu& gpu, CUkernel kernel) : gpu_(gpu), kernel_(kernel) {
    const ContextScope scope(gpu_);
    const RelaxedCapture relaxed;
    allow_every_launch();
  }

  CudaKernel(const CudaKernel&) = delete;
  CudaKernel& operator=(const CudaKernel&) = delete;

  ~CudaKernel() override {
    // A graph holds no reference to its kernels' code, and may be replayed at any time.
    if (captured_) static_cast<void>(library_.release());
  }

  void launch(const runtime::Launch& launch, void** arguments) const override {
    const ContextScope scope(gpu_);
    auto* const stream = static_cast<CUstream>(launch.stream);
    const bool is_captured = note_stream(stream);
    const bool signals = launch.dependent && gpu_.has_clusters();
    const bool is_plain =
        !signals || (is_captured && launch.may_be_plain && ends_with_ordinary_kernel(stream));
    const LaunchConfig config(gpu_, launch, !is_plain);
    // Given a CUkernel, the driver picks the function of the stream's context.
    const CUresult result = driver().cuLaunchKernelEx(
        config.get(), reinterpret_cast<CUfunction>(kernel_), arguments, nullptr);
    if (result != CUDA_SUCCESS) [[unlikely]] {
      fail_to(fmt::format("launch {}x{}x{} blocks of {}x{}x{} threads, in clusters of {}, with {} "
                          "bytes of shared memory",
                          launch.grid.x, launch.grid.y, launch.grid.z, launch.block.x,
                          launch.block.y, launch.block.z, launch.cluster, launch.shared_bytes),
              result);
    }
    if (signals && is_captured) note_signalling_kernel(stream);
  }

  int resident_blocks(const runtime::Launch& launch) const override {
    const ContextScope scope(gpu_);
    const RelaxedCapture relaxed;
    CUfunction function = nullptr;
    check(driver().cuKernelGetFunction(&function, kernel_), "load a kernel");
    int count = 0;
    if (launch.cluster > 1) {
      const LaunchConfig one_cluster(gpu_, {.grid = {static_cast<uint32_t>(launch.cluster)},
                                            .block = launch.block,
                                            .cluster = launch.cluster,
                                            .shared_bytes = launch.shared_bytes});
      check(driver().cuOccupancyMaxActiveClusters(&count, function, one_cluster.get()),
            "count the clusters that fit");
      return count * launch.cluster;
    }
    const auto threads = static_cast<int>(launch.block.x * launch.block.y * launch.block.z);
    check(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, function, threads,
                                                               launch.shared_bytes),
          "count the blocks that fit");
    return count * gpu_.description().sm_count;
  }

  void prefer_cache() const override {
    const ContextScope scope(gpu_);
    const RelaxedCapture relaxed;
    set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_DEFAULT);
  }

 private:
  void set(CUfunction_attribute attribute, int value) const {
    check(driver().cuKernelSetAttribute(attribute, value, kernel_, gpu_.device()),
          "set a kernel's attributes");
  }

  void allow_every_launch() const {
    int static_bytes = 0;
    check(driver().cuKernelGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel_,
                                        gpu_.device()),
          "read a kernel's attributes");
    set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        gpu_.description().shared_bytes_per_block - static_bytes);
    // Kernels share a multiprocessor only if they agree on its split between L1 and shared memory.
    set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    if (gpu_.has_clusters()) set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  }

  // Remembers a capture, and returns whether there is one. Refuses a stream that would take the
  // kernel to another GPU.
  bool note_stream(CUstream stream) const {
    if (stream == nullptr) return false;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    check(driver().cuStreamIsCapturing(stream, &status), "launch on the stream");
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
      captured_ = true;
    } else if (has_peers_) {
      const ContextScope streams_context(gpu_, stream);
    }
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  const Gpu& gpu_;
  bool has_peers_ = backends().size() > 1;
  std::unique_ptr<CUlib_st, UnloadLibrary> library_;
  CUkernel kernel_ = nullptr;
  mutable std::atomic<bool> captured_ = false;
};

}  // namespace

std::unique_ptr<runtime::Kernel> load_kernel(const Gpu& gpu, const runtime::Binary& binary) {
  return std::make_unique<CudaKernel>(gpu, binary);
}

std::unique_ptr<runtime::Kernel> adopt(const runtime::Backend& backend, void* handle) {
  return std::make_unique<CudaKernel>(gpu_of(backend), static_cast<CUkernel>(handle));
}

}  // namespace tegula::backends::cuda
