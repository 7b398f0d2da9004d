// Finds backends, which live until the process ends. Nothing is loaded before it is asked for.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/place.hpp"

namespace tegula::backends {

// Throws an Error that lists the valid names.
runtime::Backend& by_name(std::string_view name);

// The GPUs, then the CPU, then the emulated devices.
std::vector<runtime::Backend*> all();

// The device that TEGULA_DEVICE names, or else the first GPU, or else the CPU.
runtime::Backend& preferred();

// These four ask every driver that is running, and start none: see cuda.hpp.
bool has_running_driver();
runtime::Place place_of(const void* pointer);
runtime::Backend* capturing_gpu(Stream stream);
void wait_for(Stream stream, runtime::Backend* gpu);

// Where host data runs: the emulated device that TEGULA_DEVICE names, or else the CPU.
runtime::Backend& for_host_data();

// The GPU compiler for an architecture such as "sm_90a", with or without such a card.
const runtime::Compiler& compiler_for(std::string_view arch);

}  // namespace tegula::backends
