#pragma once

#include <cstddef>

#include "backends/cuda/gpu.hpp"

namespace tegula::backends::cuda {

// One allocation, in the context that ContextScope picks. It may be made under graph capture.
class DeviceMemory {
 public:
  DeviceMemory(const Gpu& gpu, size_t bytes);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  // Drivers first wait for the context's work, though their manual says only that they may. Waiting
  // here instead would break a graph capture on any other stream.
  ~DeviceMemory();

  std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  CUcontext context_ = nullptr;
  unsigned long long id_ = 0;  // unlike the address, never reused
};

}  // namespace tegula::backends::cuda
