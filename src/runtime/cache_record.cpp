#include "runtime/cache_record.hpp"

#include <nlohmann/json.hpp>

#include "base/hash.hpp"

namespace tegula::runtime {
namespace {

constexpr std::string_view format_line = "tegula kernel 1\n";
constexpr size_t checksum_bytes = 32;

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Binary, image, symbol, log, parameter_sizes, compiler)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CacheRecord, key, entry, target, binary)

std::string serialize(const CacheRecord& record) {
  std::string payload;
  nlohmann::json::to_cbor(record, payload);
  return std::string(format_line) + hash_of(payload) + payload;
}

std::optional<CacheRecord> parse_cache_record(std::string_view bytes) {
  if (!bytes.starts_with(format_line) || bytes.size() < format_line.size() + checksum_bytes) {
    return std::nullopt;
  }
  const std::string_view payload = bytes.substr(format_line.size() + checksum_bytes);
  if (bytes.substr(format_line.size(), checksum_bytes) != hash_of(payload)) return std::nullopt;
  try {
    return nlohmann::json::from_cbor(payload).get<CacheRecord>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace tegula::runtime
