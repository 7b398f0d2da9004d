// One GPU, and the thread state that calls on it need.
#pragma once

#include <mutex>
#include <string>

#include "backends/cuda/driver.hpp"
#include "plan/device_description.hpp"
#include "runtime/backend.hpp"

namespace tegula::backends::cuda {

class Gpu {
 public:
  // Creates no context.
  explicit Gpu(int ordinal);

  CUdevice device() const { return device_; }

  const std::string& name() const { return name_; }

  const plan::DeviceDescription& description() const { return description_; }

  // Of its compute capability.
  int major() const { return major_; }

  // Clusters and dependent launch came together, with sm_90.
  bool has_clusters() const { return major_ >= 9; }

  bool has_memory_pools() const { return has_memory_pools_; }

  // The context that the CUDA runtime uses too. It is retained on first use, and for good.
  CUcontext primary_context() const;

 private:
  int attribute(CUdevice_attribute which) const;

  CUdevice device_ = 0;
  int major_ = 0;
  bool has_memory_pools_ = false;
  std::string name_;
  plan::DeviceDescription description_;
  mutable std::mutex retaining_;
  mutable CUcontext primary_context_ = nullptr;
};

// These handles stand for a stream of whichever context is current.
inline bool is_default(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

// Throws ErrorCode::unsupported unless the backend is a CUDA one.
const Gpu& gpu_of(const runtime::Backend& backend);

// Makes a context of the GPU current, and afterwards restores the caller's. It takes the stream's
// context, or else the caller's if that is on this GPU, or else the primary one.
class ContextScope {
 public:
  // Refuses a stream of another GPU. The stream must not be capturing, which forbids asking it.
  explicit ContextScope(const Gpu& gpu, CUstream stream = nullptr);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  CUcontext context() const { return context_; }

 private:
  void push(CUcontext context);
  void pop();

  CUcontext context_ = nullptr;
  bool pushed_ = false;
};

// Lets this thread load code and allocate memory without breaking a graph capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&other_mode_); }

  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&other_mode_); }

 private:
  CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace tegula::backends::cuda
