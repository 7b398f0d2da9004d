#include <cstdint>

#include <tegula/device.hpp>
#include <tegula/l2_reservation.hpp>

#include "backends/registry.hpp"
#include "base/fail.hpp"

namespace tegula {

Device::Device(std::string_view name) : backend_(&backends::by_name(name)) {}

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  for (runtime::Backend* backend : backends::all()) devices.emplace_back(*backend);
  return devices;
}

Device Device::preferred() { return Device(backends::preferred()); }

Device Device::for_host_data() { return Device(backends::for_host_data()); }

Device Device::of(const void* pointer) {
  runtime::Backend* const owner = backends::place_of(pointer).owner();
  return owner != nullptr ? Device(*owner) : for_host_data();
}

const std::string& Device::name() const { return backend_->name(); }

void Device::synchronize(StreamArgument stream) const { backend_->synchronize(stream); }

L2Reservation::L2Reservation(Device device, size_t bytes)
    : granted_(device.backend().reserve_l2(bytes)) {}

namespace detail {

std::shared_ptr<void> allocate(Device device, size_t count, size_t element_bytes) {
  if (count > PTRDIFF_MAX / element_bytes) {
    fail(ErrorCode::out_of_memory, "buffer: {} elements of {} bytes exceed the address space.",
         count, element_bytes);
  }
  return device.backend().allocate(count * element_bytes);
}

void copy(Device device, void* destination, const void* source, size_t bytes) {
  if (bytes != 0) device.backend().copy(destination, source, bytes);
}

}  // namespace detail
}  // namespace tegula
