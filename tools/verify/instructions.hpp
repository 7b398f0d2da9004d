// Checks of NVIDIA's matrix instructions alone, on numbers whose sums are exact.
#pragma once

#include <tegula/device.hpp>
#include <tegula/types.hpp>

#include "plan/device_description.hpp"
#include "runtime/compiler.hpp"
#include "tools/verify/check.hpp"

namespace tegula::tools {

// One form of an instruction: see kernels::InstructionProbe.
struct Probe {
  std::string family;
  std::string name;
  DataType input;
  int blocks;
  // The sums need 21 bits, which the FP8 tensor cores of Hopper would not keep.
  bool has_wide_sums;
  runtime::KernelSource source;
};

// Those that the device has.
std::vector<Probe> probes_for(const plan::DeviceDescription& device);

Check check_of(Device device, const Probe& probe);

}  // namespace tegula::tools
