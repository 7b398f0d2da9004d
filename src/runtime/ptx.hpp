// Reads what NVIDIA's compiler writes, which needs neither a GPU nor its driver.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <tegula/program.hpp>

namespace tegula::runtime {

// The bytes of each parameter, or nothing if the PTX has no such kernel.
std::optional<std::vector<int>> parameter_sizes(std::string_view ptx, std::string_view symbol);

// The first instruction by which the kernel, or a function that it calls, writes to global memory
// outside inline assembly or by an atomic. "" if there is none.
std::string find_plain_write(std::string_view ptx, std::string_view symbol);

// Whether they read global memory other than through the tile language.
bool has_plain_read(std::string_view ptx, std::string_view symbol);

// Every kernel that `ptxas -v` reports in a compiler's log.
std::vector<KernelResources> kernel_resources(std::string_view log);

}  // namespace tegula::runtime
