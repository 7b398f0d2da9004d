// What the emulator keeps in an EncodedTensorMap, and how it cuts out a box.
#pragma once

#include <tegula/device/arch/emulated/machine.hpp>
#include <tegula/tensor_map.hpp>

#include "backends/emulator/async_work.hpp"

namespace tegula::backends::emulator {

using arch::emulated::Box;

// Throws for arguments that the driver would refuse.
EncodedTensorMap encode_tensor_map(const TensorMapArgs& args);

// These report what the card would fault on.

void check_tensor_map(const EncodedTensorMap& encoded);

const void* tensor_address(const EncodedTensorMap& encoded);

void check_box(const EncodedTensorMap& encoded, Box at);

// Pairs each chunk of the box in shared memory with its place in the tensor.
TmaCopy start_copy(const EncodedTensorMap& encoded, Box at, SharedAddress start);

}  // namespace tegula::backends::emulator
