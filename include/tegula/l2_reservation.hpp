#pragma once

#include <cstddef>
#include <memory>

#include <tegula/device.hpp>

namespace tegula {

// Sets part of a GPU's L2 aside for `persisting` accesses while it lives. Reservations add up, and
// may end in any order. When the last one ends, persisting lines become ordinary ones again, and
// the setting from before the first is restored. Keep it until the kernels that rely on it are
// done.
class L2Reservation {
 public:
  // It is a hint, so a device gives what it can, which may be nothing.
  L2Reservation(Device device, size_t bytes);

  L2Reservation(L2Reservation&&) noexcept = default;
  L2Reservation& operator=(L2Reservation&&) noexcept = default;

  // How much of the request was granted.
  size_t bytes() const { return granted_ ? *granted_ : 0; }

 private:
  std::shared_ptr<const size_t> granted_;
};

}  // namespace tegula
