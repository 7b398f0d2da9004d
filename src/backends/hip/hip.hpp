// AMD GPUs, as the registry sees them. A build without HIP's headers has these functions too.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/place.hpp"

namespace tegula::backends::hip {

// The GPUs of a supported architecture. Empty if there is no runtime or no such GPU.
const std::vector<runtime::Backend*>& backends();

// The runtime's version and the number of GPUs, or the reason why there are none.
std::string status();

// None of these four starts the driver. Until something has, no memory or stream is a GPU's.

bool is_running();

runtime::Place place_of(const void* pointer);

// The GPU whose work the stream is capturing into a graph, or null.
runtime::Backend* capturing_gpu(Stream stream);

// Waits for the stream. `gpu` says whose default stream a null one is; with none, it is no one's.
void wait_for(Stream stream, runtime::Backend* gpu);

const runtime::Compiler& compiler_for(std::string_view arch);

}  // namespace tegula::backends::hip
