// Compiles each kernel once: a memory cache in front of a disk cache in front of the compiler.
#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace tegula::runtime {

// From the disk cache, or compiled and stored there.
Binary compile_cached(const Compiler& compiler, const KernelSource& source);

// Threads that ask for the same kernel at once share one compile.
std::shared_ptr<const Kernel> load_cached(Backend& backend, const KernelSource& source);

}  // namespace tegula::runtime
