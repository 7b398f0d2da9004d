#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tegula {

// A 128-bit hash as 32 hexadecimal digits, the same on every machine.
std::string hash_of(std::string_view bytes);

// The boundaries count: {"ab", "c"} and {"a", "bc"} differ.
std::string hash_of_parts(std::span<const std::string_view> parts);

}  // namespace tegula
