#include <fmt/format.h>

#include <tegula/device.hpp>
#include <tegula/error.hpp>

#include "backends/cuda/cuda.hpp"
#include "backends/hip/hip.hpp"
#include "base/files.hpp"
#include "ops/gemm/cpu.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "output.hpp"
#include "plan/untried.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/verification.hpp"

namespace tegula::cli {
namespace {

namespace fs = std::filesystem;

// The library passes over an unusable folder or file in silence, so this is where people learn of
// it. The same goes for a GPU that is too old.
template <class Describe>
std::string text_or_reason(Describe describe) {
  try {
    return describe();
  } catch (const Error& error) {
    return fmt::format("not usable: {}", error.what());
  }
}

std::string summary_of(const fs::path& folder) {
  if (std::error_code ignored; fs::exists(folder, ignored)) require_trusted_folder(folder);
  return folder.string();
}

std::string summary_of(runtime::Backend& backend) {
  const plan::DeviceDescription& device = backend.description();
  if (!ops::runs_kernels(device)) return device.model;
  const std::string version = backend.compiler().version();
  const std::string compiler = version.empty() ? "no compiler installed" : version;
  if (backend.uses_host_memory()) return fmt::format("{}; {}", device.model, compiler);
  return fmt::format("{}: {}, {} SMs, {} MiB of L2, {:.0f} GB/s, {:.0f} TFLOP/s in 16 bits; {}",
                     device.model, device.arch, device.sm_count, device.l2_bytes >> 20,
                     device.memory_bandwidth / 1e9, 2 * plan::peak_multiply_adds(device) / 1e12,
                     compiler);
}

std::string tuning_of(const fs::path& folder, const plan::DeviceDescription& device) {
  const plan::TunedTable table = ops::read_tuned(folder, device);
  if (table.empty()) return "";
  const std::vector<std::string> flaws = plan::unreadable_entries(table);
  std::string text = fmt::format("{} in {}", counted(table.size() - flaws.size(), "tuned shape"),
                                 ops::tuning_file(folder, device).filename().string());
  for (const std::string& flaw : flaws) text += fmt::format("\n  {:<16} {}", "", flaw);
  return text;
}

std::vector<std::string> verification_of(const std::optional<fs::path>& folder,
                                         const plan::DeviceDescription& device) {
  std::vector<std::string> lines;
  const auto passed =
      folder ? runtime::verified_families(*folder, device.model) : runtime::FamilyNames();
  if (!passed.empty())
    lines.push_back(fmt::format("`tegula verify` has passed for {}", fmt::join(passed, ", ")));
  for (const plan::Family* family : plan::untried_families(device)) {
    lines.push_back(fmt::format(
        "{} is {}", family->untried_code(device),
        device.allows_untried_code ? "in use" : "left out until `tegula verify` has passed"));
  }
  return lines;
}

}  // namespace

int run_info() {
  const std::optional<fs::path> folder = runtime::cache_folder();
  say("Tegula " TEGULA_VERSION);
  say("CUDA:    " + backends::cuda::status());
  say("HIP:     " + backends::hip::status());
  say("Cache:   " + (folder ? text_or_reason([&] { return summary_of(*folder); })
                            : "none; set TEGULA_CACHE_DIR"));
  say("Default: " + text_or_reason([] { return Device::preferred().name(); }));
  say("Devices:");
  for (const Device& device : Device::all()) {
    runtime::Backend& backend = device.backend();
    say(fmt::format("  {:<16} {}", device.name(),
                    text_or_reason([&] { return summary_of(backend); })));
    const std::string tuning =
        text_or_reason([&] { return folder ? tuning_of(*folder, backend.description()) : ""; });
    if (!tuning.empty()) say(fmt::format("  {:<16} {}", "", tuning));
    if (backend.uses_host_memory()) continue;
    for (const std::string& line : verification_of(folder, backend.description()))
      say(fmt::format("  {:<16} {}", "", line));
  }
  return exit_fine;
}

}  // namespace tegula::cli
