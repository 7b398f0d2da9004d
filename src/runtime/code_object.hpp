// Reads the metadata in an AMD code object, which needs neither a GPU nor HIP.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <tegula/program.hpp>

namespace tegula::runtime::code_object {

// Whether the image is an ELF file for an AMD GPU.
bool is_one(std::string_view image);

// The bytes of each parameter, or nothing if there is no such kernel.
std::optional<std::vector<int>> parameter_sizes(std::string_view image, std::string_view symbol);

std::vector<KernelResources> kernel_resources(std::string_view image);

}  // namespace tegula::runtime::code_object
