// Compiles each kernel once: a memory cache in front of a disk cache in front of the compiler.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <tegula/device/arch/parameter_facts.hpp>

#include "runtime/backend.hpp"
#include "runtime/disk_cache.hpp"

namespace tegula::runtime {

// The memory cache keeps this many. An evicted kernel stays loaded while anything holds it.
inline constexpr size_t max_kernels_in_memory = 1024;

// From the disk cache, or compiled and stored there. A cache that cannot be written is no error.
Binary compile_cached(const Compiler& compiler, const KernelSource& source);

// Makes sure that `cache` holds the kernel, or throws. Returns whether it had to be added.
bool compile_into(const DiskCache& cache, const Compiler& compiler, const KernelSource& source);

// Whether loading the kernel needs no compile. Never waits for another thread's.
bool is_compiled(Backend& backend, const KernelSource& source);

struct LoadedKernel {
  std::unique_ptr<Kernel> kernel;
  std::vector<int> parameter_sizes;
  detail::ParameterFacts parameter_facts;
};

// Threads that ask for the same kernel at once share one compile.
std::shared_ptr<const LoadedKernel> load_with_parameters(Backend& backend,
                                                         const KernelSource& source);

// The same, for callers that know the parameters.
std::shared_ptr<const Kernel> load_cached(Backend& backend, const KernelSource& source);

}  // namespace tegula::runtime
