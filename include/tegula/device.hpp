// Where work runs, and memory there.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tegula {

namespace runtime {
class Backend;
}

// A cudaStream_t or hipStream_t. Null is the default stream. Other devices finish before returning.
using Stream = void*;

// A Stream as an argument. Null means what it means to CUDA and HIP in the caller's own source
// file, which may have been compiled with a default stream for each thread.
class StreamArgument {
 public:
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) || defined(HIP_API_PER_THREAD_DEFAULT_STREAM)
  // The tag keeps the linker from taking one file's constructor for another's.
  [[gnu::abi_tag("per_thread")]] StreamArgument(Stream stream = nullptr)
      : stream_(stream != nullptr ? stream : reinterpret_cast<Stream>(0x2)) {}
#else
  StreamArgument(Stream stream = nullptr) : stream_(stream) {}
#endif

  operator Stream() const { return stream_; }

  template <class VendorStream>
  explicit operator VendorStream*() const {
    return static_cast<VendorStream*>(stream_);
  }

 private:
  Stream stream_;
};

// A cheap handle on "cuda:0", "cpu", "emulated:sm_90a" and the like.
class Device {
 public:
  // Throws an Error that lists the valid names if there is no such device.
  explicit Device(std::string_view name);

  // The GPUs of this machine, then the CPU, then the emulated devices.
  static std::vector<Device> all();

  // The device that TEGULA_DEVICE names, or else the first GPU, or else the CPU.
  static Device preferred();

  // Where data in host memory runs: the emulated device that TEGULA_DEVICE names, or else the CPU.
  static Device for_host_data();

  // The GPU that holds the memory, or else for_host_data().
  static Device of(const void* pointer);

  const std::string& name() const;

  // Waits for the stream's work, and throws if any of it failed.
  void synchronize(StreamArgument stream = nullptr) const;

  bool operator==(const Device&) const = default;

  // For the library's own use.
  explicit Device(runtime::Backend& backend) : backend_(&backend) {}

  runtime::Backend& backend() const { return *backend_; }

 private:
  runtime::Backend* backend_;
};

namespace detail {

std::shared_ptr<void> allocate(Device device, size_t count, size_t element_bytes);
void copy(Device device, void* destination, const void* source, size_t bytes);

}  // namespace detail

// An array in a device's memory, aligned to 256 bytes. Any other allocator's memory works as well.
template <class T>
class Buffer {
 public:
  // The elements are not initialised.
  Buffer(Device device, size_t size)
      : device_(device), memory_(detail::allocate(device, size, sizeof(T))), size_(size) {}

  Buffer(Device device, std::span<const T> values) : Buffer(device, values.size()) {
    detail::copy(device_, data(), values.data(), values.size_bytes());
  }

  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;

  T* data() const { return static_cast<T*>(memory_.get()); }

  size_t size() const { return memory_ ? size_ : 0; }

  // Copies the elements to the host, after the default stream's work.
  std::vector<T> read() const {
    std::vector<T> values(size());
    detail::copy(device_, values.data(), data(), size() * sizeof(T));
    return values;
  }

 private:
  Device device_;
  std::shared_ptr<void> memory_;
  size_t size_;
};

template <class T>
Buffer(Device, const std::vector<T>&) -> Buffer<T>;

}  // namespace tegula
