#include <fmt/core.h>

#include "output.hpp"
#include "tune/kernel_set.hpp"

namespace tegula::cli {

int run_cache(const CacheFlags& flags) {
  constexpr double kib = 1024;
  const std::filesystem::path folder = tuning::folder_or_default(flags.folder);
  const runtime::DiskCache cache(folder);
  if (flags.action == "clear") {
    say(fmt::format("Removed {} kernels from {}.", cache.clear(), folder.string()));
    return exit_fine;
  }
  const std::vector<runtime::CacheEntry> entries = cache.entries();
  double total = 0;
  for (const runtime::CacheEntry& entry : entries) {
    const double size = static_cast<double>(entry.bytes) / kib;
    total += size;
    if (flags.action != "list") continue;
    say(entry.entry.empty()
            ? fmt::format("{:>7.0f} KiB  damaged, or of another version: {}", size,
                          entry.path.filename().string())
            : fmt::format("{:>7.0f} KiB  {:<30} {:<8} {}", size, entry.entry,
                          entry.target.substr(0, entry.target.find(' ')), entry.compiler));
  }
  say(fmt::format("{} kernels take {:.1f} MiB in {}.", entries.size(), total / kib,
                  folder.string()));
  return exit_fine;
}

}  // namespace tegula::cli
