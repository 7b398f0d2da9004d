// Tuning results in the cache folder, one file for each model of device. A process reads each file
// once. Any thread may call these.
#pragma once

#include <filesystem>
#include <memory>

#include "plan/tuned_table.hpp"

namespace tegula::ops {

std::filesystem::path tuning_file(const std::filesystem::path& folder,
                                  const plan::DeviceDescription& device);

// What the device's file holds now; nothing if there is none. Throws ErrorCode::io if it is
// damaged, untrusted or of another version.
plan::TunedTable read_tuned(const std::filesystem::path& folder,
                            const plan::DeviceDescription& device);

// From the cache folder. A file that is damaged, untrusted or of another version counts as empty.
std::shared_ptr<const plan::TunedTable> tuned_table(const plan::DeviceDescription& device);

// The table's configuration if it has one, or else the planner's first.
plan::Config choose_config(const plan::TunedTable& tuned, const plan::Problem& problem,
                           const plan::DeviceDescription& device);

// The device's file, which may not exist yet. Throws if store_tuned() would refuse it.
std::filesystem::path writable_tuning_file(const plan::DeviceDescription& device);

// Adds the result to those in the file. Throws ErrorCode::io, and leaves the file alone, if they
// cannot be read.
void store_tuned(const plan::Problem& problem, const plan::DeviceDescription& device,
                 const plan::Config& config);

// For `explain`: whether the tuning file chose the kernel, or why it could not. Often "".
std::string note_on_tuning(const plan::Problem& problem, const plan::DeviceDescription& device);

}  // namespace tegula::ops
