#include "dlpack.hpp"

#include <map>
#include <utility>

#include "fail.hpp"

namespace tegula::python {
namespace {

namespace nb = nanobind;
namespace device = nanobind::device;

constexpr uint32_t major_version = 1;

struct Version {
  uint32_t major;
  uint32_t minor;
};

// DLManagedTensorVersioned. nanobind reads neither its version nor all of its flags.
struct ManagedTensor {
  static constexpr uint64_t read_only = 1;
  static constexpr uint64_t is_copied = 2;

  Version version;
  void* context;
  void (*deleter)(ManagedTensor*);  // may be null
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

template <class T>
const T* content_of(nb::handle capsule, const char* name) {
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  return static_cast<const T*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

void release(void* pointer) noexcept {
  auto* managed = static_cast<ManagedTensor*>(pointer);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

void check_version(const ManagedTensor& managed) {
  if (managed.version.major == major_version) return;
  fail(ErrorCode::unsupported, "an array came in DLPack version {}; Tegula reads version {}.",
       managed.version.major, major_version);
}

bool is_writable(const ManagedTensor& managed) {
  return (managed.flags & (ManagedTensor::read_only | ManagedTensor::is_copied)) == 0;
}

// Throws for a GPU that this build cannot use, whose memory would otherwise pass for the host's.
std::optional<Device> gpu_of(const Array::Memory& memory) {
  const int kind = memory.device_type();
  switch (kind) {
    case device::cpu::value:
    case device::cuda_host::value:
    case device::rocm_host::value:
      return std::nullopt;
    case device::cuda_managed::value:
      // Its device_id is 0 on every GPU.
      if (const Device owner = Device::of(memory.data()); owner != Device::for_host_data())
        return owner;
      break;
    case device::cuda::value:
    case device::rocm::value:
      break;
    default:
      fail(ErrorCode::invalid_argument,
           "an array, {}, is on DLPack device type {}; it must be in host, CUDA or ROCm memory.",
           to_string(Shape(memory.shape_ptr(), memory.shape_ptr() + memory.ndim())), kind);
  }
  // The GIL guards it.
  static std::map<std::pair<int, int>, Device> found;
  const std::pair key(kind, memory.device_id());
  if (const auto known = found.find(key); known != found.end()) return known->second;
  const Device gpu(fmt::format("{}:{}", kind == device::rocm::value ? "hip" : "cuda", key.second));
  return found.emplace(key, gpu).first->second;
}

}  // namespace

// DLPackExchangeAPI.
struct ExchangeTable {
  Version version;
  const ExchangeTable* older;
  void* allocate;
  int (*export_managed)(void* array, void** managed_tensor);
  void* import_managed;
  void* lend;  // what it gives lasts only until Python runs again
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

Array from_capsule(const nb::capsule& capsule, std::optional<DataType> type, bool on_host,
                   bool is_new) {
  // One from before version 1 has another name, and no flags.
  const auto* managed = content_of<ManagedTensor>(capsule, "dltensor_versioned");
  if (managed != nullptr) check_version(*managed);
  Array::Memory memory;
  if (!nb::try_cast(capsule, memory)) {
    fail(ErrorCode::unsupported, "an array came as {}, which is no unused DLPack capsule.",
         nb::repr(capsule).c_str());
  }
  const std::optional<Device> gpu = on_host && memory.device_type() == device::cuda_managed::value
                                        ? std::nullopt
                                        : gpu_of(memory);
  const bool is_copy = managed != nullptr && (managed->flags & ManagedTensor::is_copied) != 0;
  return {std::move(memory), gpu,
          managed == nullptr || is_writable(*managed) || (is_new && !is_copy), type};
}

std::optional<Exchange> Exchange::find(nb::handle capsule) {
  const auto* table = content_of<ExchangeTable>(capsule, "dlpack_exchange_api");
  while (table != nullptr && table->version.major != major_version) table = table->older;
  if (table == nullptr) return std::nullopt;
  return Exchange(*table);
}

Array Exchange::view(nb::handle array) const {
  constexpr int max_rank = 128;  // nanobind aborts above it
  void* pointer = nullptr;
  if (table_->export_managed(array.ptr(), &pointer) != 0) throw nb::python_error();
  const nb::capsule owner(pointer, release);
  const auto& managed = *static_cast<const ManagedTensor*>(pointer);
  check_version(managed);
  const nb::dlpack::dltensor& tensor = managed.tensor;
  if (tensor.ndim > max_rank) {
    fail(ErrorCode::invalid_argument, "an array has {} dimensions; it may have {}.", tensor.ndim,
         max_rank);
  }
  Array::Memory memory(static_cast<const std::byte*>(tensor.data) + tensor.byte_offset, tensor.ndim,
                       reinterpret_cast<const size_t*>(tensor.shape), owner, tensor.strides,
                       tensor.dtype, tensor.device.device_type, tensor.device.device_id);
  const std::optional<Device> gpu = gpu_of(memory);
  return {std::move(memory), gpu, is_writable(managed)};
}

Stream Exchange::current_stream(const Array& array) const {
  if (!array.gpu()) return nullptr;
  const auto [type, id] = array.place();
  void* stream = nullptr;
  if (table_->current_stream(type, id, &stream) != 0) throw nb::python_error();
  return static_cast<Stream>(stream);
}

}  // namespace tegula::python
