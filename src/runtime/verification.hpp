// What `tegula verify` has found, kept in the cache folder with one file for each model of card. A
// record holds only for the version of Tegula, and the very kernels, that made it.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "plan/device_description.hpp"

namespace tegula::runtime {

using FamilyNames = std::set<std::string, std::less<>>;

std::filesystem::path verification_file(const std::filesystem::path& folder,
                                        std::string_view model);

// The kernel families that passed. A file that is absent, damaged, untrusted or out of date has
// none.
FamilyNames verified_families(const std::filesystem::path& folder, std::string_view model);

// Replaces the record. Throws ErrorCode::io.
void store_verified_families(const std::filesystem::path& folder, std::string_view model,
                             const FamilyNames& families);

// Allows the device its untried code if every family that has any has passed.
plan::DeviceDescription with_verification(plan::DeviceDescription device,
                                          const std::optional<std::filesystem::path>& folder);

}  // namespace tegula::runtime
