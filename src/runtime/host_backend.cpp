#include "runtime/host_backend.hpp"

#include <cstring>
#include <new>

#include "base/fail.hpp"

namespace tegula::runtime {

std::shared_ptr<void> HostBackend::allocate(size_t bytes) {
  static constexpr std::align_val_t alignment{256};
  void* memory = operator new(bytes, alignment, std::nothrow);
  if (memory == nullptr) {
    fail(ErrorCode::out_of_memory, "{}: out of memory for {} bytes.", name(), bytes);
  }
  return {memory, [](void* pointer) { operator delete(pointer, alignment); }};
}

void HostBackend::copy(void* destination, const void* source, size_t bytes) {
  if (bytes != 0) std::memmove(destination, source, bytes);
}

void HostBackend::with_workspace(Stream /*stream*/, size_t bytes,
                                 const std::function<void(std::byte*)>& enqueue) {
  const std::shared_ptr<void> memory = allocate(bytes);
  enqueue(static_cast<std::byte*>(memory.get()));
}

}  // namespace tegula::runtime
