#include <fmt/core.h>

#include "base/files.hpp"
#include "output.hpp"
#include "tune/kernel_set.hpp"

namespace tegula::cli {

int run_cache(const CacheFlags& flags) {
  constexpr double kib = 1024;
  const std::filesystem::path folder = tuning::folder_or_default(flags.folder);
  const runtime::DiskCache cache(folder);
  if (flags.action == "clear") {
    say(fmt::format("Removed {} from {}.", counted(cache.clear(), "kernel"), folder.string()));
    return exit_fine;
  }
  if (std::filesystem::exists(folder)) require_trusted_folder(folder);
  const std::vector<runtime::CacheEntry> entries = cache.entries();
  double total = 0;
  for (const runtime::CacheEntry& entry : entries) {
    const double size = static_cast<double>(entry.bytes) / kib;
    total += size;
    if (flags.action != "list") continue;
    say(!entry.defect.empty()
            ? fmt::format("{:>7.0f} KiB  unusable: {}", size, entry.defect)
            : fmt::format("{:>7.0f} KiB  {:<30} {:<8} {}", size, entry.entry,
                          entry.target.substr(0, entry.target.find(' ')), entry.compiler));
  }
  say(fmt::format("{}, {:.1f} MiB, in {}.", counted(entries.size(), "kernel"), total / kib,
                  folder.string()));
  return exit_fine;
}

}  // namespace tegula::cli
