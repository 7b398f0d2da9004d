#include "ops/gemm/tuned_configs.hpp"

#include <dirent.h>
#include <sys/file.h>

#include <cerrno>
#include <map>
#include <memory>
#include <system_error>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/fork.hpp"
#include "base/log.hpp"
#include "ops/gemm/plan_cache.hpp"
#include "runtime/disk_cache.hpp"

namespace tegula::ops {
namespace {

namespace fs = std::filesystem;

constexpr size_t largest_file = size_t{64} << 20;

struct Tables {
  Mutex mutex;
  std::map<fs::path, std::shared_ptr<const plan::TunedTable>> by_file;
};

Tables& tables() {
  // Never destroyed, since other threads may still be planning at exit.
  static auto* const instance = new Tables;
  return *instance;
}

// Keeps out other writers, of any process, until it is destroyed.
std::shared_ptr<DIR> lock_folder(const fs::path& folder) {
  if (DIR* const handle = opendir(folder.c_str())) {
    std::shared_ptr<DIR> lock(handle, closedir);
    do {
      if (flock(dirfd(handle), LOCK_EX) == 0) return lock;
    } while (errno == EINTR);
  }
  fail(ErrorCode::io, "cannot lock {}: {}.", folder.string(),
       std::generic_category().message(errno));
}

fs::path create_cache_folder() {
  const std::optional<fs::path> folder = runtime::cache_folder();
  if (!folder) {
    fail(ErrorCode::io, "there is no cache folder for tuning results.\n  Set TEGULA_CACHE_DIR.");
  }
  create_private_folder(*folder);
  return *folder;
}

struct Contents {
  plan::TunedTable table;
  std::string text = "{}";
};

Contents contents_of(const fs::path& folder, const plan::DeviceDescription& device) {
  const fs::path file = tuning_file(folder, device);
  // Only a file that is surely absent counts as empty, since a writer will replace it.
  std::error_code ignored;
  if (fs::symlink_status(file, ignored).type() == fs::file_type::not_found) return {};
  try {
    require_trusted_folder(folder);
    const std::string text = read_trusted_file(file, largest_file);
    return {plan::parse_tuned_table(text, device.model), text};
  } catch (const Error& error) {
    fail(ErrorCode::io, "cannot use the tuning file {}: {}", file.string(), error.what());
  }
}

}  // namespace

fs::path tuning_file(const fs::path& folder, const plan::DeviceDescription& device) {
  return folder / ("tuned-" + plan::as_file_name(device.model) + ".json");
}

plan::TunedTable read_tuned(const fs::path& folder, const plan::DeviceDescription& device) {
  return contents_of(folder, device).table;
}

std::shared_ptr<const plan::TunedTable> tuned_table(const plan::DeviceDescription& device) {
  const std::optional<fs::path> folder = runtime::cache_folder();
  const auto empty = std::make_shared<const plan::TunedTable>();
  if (!folder) return empty;
  const std::lock_guard lock(tables().mutex);
  const auto [entry, is_new] = tables().by_file.try_emplace(tuning_file(*folder, device), empty);
  try {
    if (is_new) entry->second = std::make_shared<plan::TunedTable>(read_tuned(*folder, device));
  } catch (const Error& error) {
    log("{}", error.what());
  }
  return entry->second;
}

std::string note_on_tuning(const plan::Problem& problem, const plan::DeviceDescription& device) {
  const std::shared_ptr<const plan::TunedTable> table = tuned_table(device);
  try {
    // A file that cannot be used counts as empty, and only reading it again says why.
    if (const auto folder = runtime::cache_folder(); folder && table->empty())
      read_tuned(*folder, device);
  } catch (const Error& error) {
    return fmt::format("note:      {}\n", error.what());
  }
  return plan::note_on_tuning(*table, problem, device);
}

plan::Config choose_config(const plan::TunedTable& tuned, const plan::Problem& problem,
                           const plan::DeviceDescription& device) {
  const std::optional<plan::Config> found = plan::find_tuned(tuned, problem, device);
  return found ? *found : plan::rank(problem, device).front().config;
}

fs::path writable_tuning_file(const plan::DeviceDescription& device) {
  const fs::path folder = create_cache_folder();
  read_tuned(folder, device);
  return tuning_file(folder, device);
}

void store_tuned(const plan::Problem& problem, const plan::DeviceDescription& device,
                 const plan::Config& config) {
  const ForkDelay delay;  // a child would keep the folder locked
  const fs::path folder = create_cache_folder();
  const fs::path file = tuning_file(folder, device);
  const std::shared_ptr<DIR> folder_lock = lock_folder(folder);
  auto [table, earlier] = contents_of(folder, device);
  table[to_string(problem)] = to_string(config);
  write_file_atomically(fs::weakly_canonical(file), plan::to_json(table, device.model, earlier));

  const std::lock_guard lock(tables().mutex);
  tables().by_file[file] = std::make_shared<plan::TunedTable>(std::move(table));
  forget_plans();
}

}  // namespace tegula::ops
