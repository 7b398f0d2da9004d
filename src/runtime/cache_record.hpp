// The contents of a disk cache's file: a line with the format's version, a checksum, and CBOR.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/compiler.hpp"

namespace tegula::runtime {

struct CacheRecord {
  std::string key;
  std::string entry;
  std::string target;
  Binary binary;
};

std::string serialize(const CacheRecord& record);

// Nothing if the bytes are damaged or of another format version.
std::optional<CacheRecord> parse_cache_record(std::string_view bytes);

}  // namespace tegula::runtime
