// Where a product's data lives, and so where it runs.
#pragma once

#include <tegula/gemm.hpp>

#include "runtime/backend.hpp"

namespace tegula::ops {

// An address below this is nowhere. It stands for memory with the same alignment.
inline constexpr uintptr_t first_real_address = 256;

// The device that owns all the pointers. Those that are nowhere do not count.
runtime::Backend& device_of(const GemmArgs& args);

// For a product on the host: waits until a GPU's stream is done with its data.
void wait_for_stream(const GemmArgs& args);

struct NamedMatrix {
  const char* name;
  ConstMatrix matrix;
};

// The device of a call that is no product.
runtime::Backend& device_of(const char* caller, std::span<const NamedMatrix> matrices,
                            const std::optional<Device>& device);

// The same for a call that is about to run, with the wait. Only an empty matrix may be null.
runtime::Backend& ready_device(const char* caller, std::span<const NamedMatrix> matrices,
                               const std::optional<Device>& device, Stream stream);

}  // namespace tegula::ops
