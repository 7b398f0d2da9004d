// What a compiler is given for a user's source.
#pragma once

#include "runtime/compiler.hpp"

namespace tegula::ops {

// Moves the user's macros into the text, where the headers that it includes cannot see them, and
// adds what tells the host about the entry.
runtime::KernelSource prepared(runtime::KernelSource source);

}  // namespace tegula::ops
