#include "runtime/verification.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "base/log.hpp"
#include "plan/untried.hpp"
#include "runtime/disk_cache.hpp"

namespace tegula::runtime {
namespace {

namespace fs = std::filesystem;

constexpr size_t largest_file = 1 << 16;

nlohmann::json subject_of(std::string_view model) {
  return {{"device", model},
          {"tegula", TEGULA_VERSION},
          {"kernels", hash_of_headers(embedded_headers())}};
}

}  // namespace

fs::path verification_file(const fs::path& folder, std::string_view model) {
  return folder / ("verified-" + plan::as_file_name(model) + ".json");
}

FamilyNames verified_families(const fs::path& folder, std::string_view model) {
  const fs::path file = verification_file(folder, model);
  if (std::error_code ignored; !fs::exists(file, ignored)) return {};
  try {
    require_trusted_folder(folder);
    const auto record = nlohmann::json::parse(read_trusted_file(file, largest_file));
    if (record.at("subject") == subject_of(model)) return record.at("passed").get<FamilyNames>();
    log("{} is for another card or another Tegula", file.string());
  } catch (const std::exception& error) {
    log("cannot use {}: {}", file.string(), error.what());
  }
  return {};
}

void store_verified_families(const fs::path& folder, std::string_view model,
                             const FamilyNames& families) {
  create_private_folder(folder);
  const nlohmann::json record = {{"subject", subject_of(model)}, {"passed", families}};
  write_file_atomically(verification_file(folder, model), record.dump(2) + "\n");
}

plan::DeviceDescription with_verification(plan::DeviceDescription device,
                                          const std::optional<fs::path>& folder) {
  const std::vector<const plan::Family*> untried = plan::untried_families(device);
  if (untried.empty() || !folder) return device;
  const FamilyNames passed = verified_families(*folder, device.model);
  device.allows_untried_code = std::ranges::all_of(
      untried, [&](const plan::Family* family) { return passed.contains(family->name()); });
  return device;
}

}  // namespace tegula::runtime
