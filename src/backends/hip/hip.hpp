// AMD GPUs, as the registry sees them. A build without HIP's headers has these functions too.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend.hpp"

namespace tegula::backends::hip {

// The GPUs of a supported architecture. Empty if there is no runtime or no such GPU.
const std::vector<runtime::Backend*>& backends();

// The runtime's version and the number of GPUs, or the reason why there are none.
std::string status();

runtime::Backend* owner_of(const void* pointer);

const runtime::Compiler& compiler_for(std::string_view arch);

}  // namespace tegula::backends::hip
