#pragma once

#include "runtime/backend.hpp"

namespace tegula::backends::cpu {

// Memory only: it runs no kernels.
runtime::Backend& backend();

}  // namespace tegula::backends::cpu
