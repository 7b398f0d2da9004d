#include "base/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

namespace tegula {

std::string hash_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string hash_of_parts(std::span<const std::string_view> parts) {
  std::string hashes;
  for (const std::string_view part : parts) hashes += hash_of(part);
  return hash_of(hashes);
}

}  // namespace tegula
