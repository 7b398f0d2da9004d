#pragma once

#include <tegula/device/arch/types.hpp>

#include "kernel_test.hpp"

namespace tegula::test {

// Skips a GPU that is not a Hopper.
class OnHopper : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (!IsSkipped() && !device().backend().description().has_wgmma()) {
      GTEST_SKIP() << device().name() << " is not an sm_90a device.";
    }
  }

  static runtime::KernelSource kernel(const std::string& entry) {
    return kernel_in("sm90.cu", entry);
  }
};

// The manual's Swizzle<bits, 4, 3>: so many bits from bit 7 of an address flip those from bit 4.
inline int swizzle_address(int address, int bits) {
  return address ^ (address / 128 % (1 << bits) * 16);
}

}  // namespace tegula::test
