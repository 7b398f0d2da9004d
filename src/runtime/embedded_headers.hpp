#pragma once

#include <span>

namespace tegula::runtime {

struct EmbeddedHeader {
  const char* name;  // as it is included: "tegula/device/arch/arch.hpp"
  const char* text;
};

// The headers that run-time compilation can see. The build generates the definition.
std::span<const EmbeddedHeader> embedded_headers();

}  // namespace tegula::runtime
