#include "backends/cuda/memory.hpp"

#include <algorithm>
#include <bit>

#include "base/fail.hpp"

namespace tegula::backends::cuda {
namespace {

// 0 if nothing is allocated there.
unsigned long long allocation_id(const void* pointer) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  unsigned long long id = 0;
  void* value = &id;
  driver().cuPointerGetAttributes(1, &attribute, &value, address_of(pointer));
  return id;
}

}  // namespace

DeviceMemory::DeviceMemory(const Gpu& gpu, size_t bytes) {
  const ContextScope scope(gpu);
  const RelaxedCapture relaxed;
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, std::max<size_t>(bytes, 1));
  if (result != CUDA_SUCCESS) {
    fail_to(fmt::format("allocate {} bytes on {}", bytes, gpu.name()), result);
  }
  data_ = std::bit_cast<std::byte*>(address);
  context_ = scope.context();
  id_ = allocation_id(data_);
}

DeviceMemory::~DeviceMemory() {
  const RelaxedCapture relaxed;
  // If its context has been destroyed or reset, that has freed it.
  if (allocation_id(data_) != id_ || driver().cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
  driver().cuMemFree(address_of(data_));
  driver().cuCtxPopCurrent(&context_);
}

}  // namespace tegula::backends::cuda
