#include "backends/cuda/memory.hpp"

#include <algorithm>
#include <array>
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

std::optional<int> ordinal_of(const void* pointer) {
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = 0;
  std::array<void*, attributes.size()> values = {&type, &managed, &ordinal};
  // This form needs no current context, and succeeds on memory that the driver does not know.
  const CUresult result = driver().cuPointerGetAttributes(attributes.size(), attributes.data(),
                                                          values.data(), address_of(pointer));
  // After a fork or at exit the GPU is gone, but host data can still be multiplied.
  if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED) return {};
  check(result, "find which device holds a pointer");
  if (type != CU_MEMORYTYPE_DEVICE && managed == 0) return {};
  return std::max(ordinal, 0);
}

DeviceMemory::DeviceMemory(const Gpu& gpu, size_t bytes) : size_(bytes) {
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
  if (!is_usable_in(context_) || driver().cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
  driver().cuMemFree(address_of(data_));
  driver().cuCtxPopCurrent(&context_);
}

bool DeviceMemory::is_usable_in(CUcontext context) const {
  const RelaxedCapture relaxed;
  return context == context_ && allocation_id(data_) == id_;
}

}  // namespace tegula::backends::cuda
