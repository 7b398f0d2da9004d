#include "ops/tuned_configs.hpp"

#include <dirent.h>
#include <sys/file.h>

#include <cctype>
#include <cerrno>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "ops/plan_cache.hpp"
#include "plan/tuned_table.hpp"
#include "runtime/disk_cache.hpp"

namespace tegula::ops {
namespace {

namespace fs = std::filesystem;

constexpr size_t largest_file = size_t{64} << 20;

struct Tables {
  std::mutex mutex;
  std::map<fs::path, plan::TunedTable> by_file;
};

Tables& tables() {
  // Never destroyed, since other threads may still be planning at exit.
  static auto* const instance = new Tables;
  return *instance;
}

fs::path file_in(const fs::path& folder, const plan::DeviceDescription& device) {
  std::string name = "tuned-";
  for (const unsigned char c : device.model) {
    name += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '-';
  }
  return folder / (name + ".json");
}

plan::TunedTable read_table(const fs::path& file, const plan::DeviceDescription& device) {
  std::error_code ignored;
  if (!fs::exists(file, ignored)) return {};
  try {
    require_trusted_folder(file.parent_path());
    return plan::parse_tuned_table(read_trusted_file(file, largest_file), device.model);
  } catch (const Error& error) {
    fail(ErrorCode::io,
         "cannot use the tuning file {}: {}\n  Move it away, or set TEGULA_CACHE_DIR.",
         file.string(), error.what());
  }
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

fs::path create_folder_for(const plan::DeviceDescription& device) {
  const std::optional<fs::path> folder = runtime::cache_folder();
  if (!folder) {
    fail(ErrorCode::io, "there is no cache folder for tuning results.\n  Set TEGULA_CACHE_DIR.");
  }
  create_private_folder(*folder);
  return file_in(*folder, device);
}

}  // namespace

std::optional<plan::Config> tuned_config(const plan::Problem& problem,
                                         const plan::DeviceDescription& device) {
  const std::optional<fs::path> folder = runtime::cache_folder();
  if (!folder) return std::nullopt;
  const std::lock_guard lock(tables().mutex);
  const auto [entry, is_new] = tables().by_file.try_emplace(file_in(*folder, device));
  try {
    if (is_new) entry->second = read_table(entry->first, device);
  } catch (const Error& error) {
    log("{}", error.what());
  }
  return plan::find_tuned(entry->second, problem, device);
}

fs::path writable_tuning_file(const plan::DeviceDescription& device) {
  fs::path file = create_folder_for(device);
  read_table(file, device);
  return file;
}

void store_tuned(const plan::Problem& problem, const plan::DeviceDescription& device,
                 const plan::Config& config) {
  const fs::path file = create_folder_for(device);
  const std::shared_ptr<DIR> folder_lock = lock_folder(file.parent_path());
  plan::TunedTable table = read_table(file, device);
  table[to_string(problem)] = to_string(config);
  write_file_atomically(file, plan::to_json(table, device.model));

  const std::lock_guard lock(tables().mutex);
  tables().by_file[file] = std::move(table);
  forget_plans();
}

}  // namespace tegula::ops
