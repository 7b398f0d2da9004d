// The configurations that measured fastest on one model of device, and their form in a file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "plan/planner.hpp"

namespace tegula::plan {

// From the text of a problem to the text of its configuration.
using TunedTable = std::map<std::string, std::string>;

// Keeps the keys that a user has added to `earlier`, a text that parse_tuned_table accepts.
std::string to_json(const TunedTable& table, std::string_view model,
                    std::string_view earlier = "{}");

// The entries of a file of version 1, whose keys spelled an epilogue in C++.
TunedTable from_version_1(const TunedTable& table);

// Throws ErrorCode::io with the reason if the text is damaged, or of an unknown version or another
// model.
TunedTable parse_tuned_table(std::string_view json, std::string_view model);

// The table's entry for the problem, if it has one that can run.
std::optional<Config> find_tuned(const TunedTable& table, const Problem& problem,
                                 const DeviceDescription& device);

// A line for explain() if the problem has an entry that cannot run, or else "".
std::string note_on_tuning(const TunedTable& table, const Problem& problem,
                           const DeviceDescription& device);

// A line for each entry whose configuration cannot be read.
std::vector<std::string> unreadable_entries(const TunedTable& table);

}  // namespace tegula::plan
