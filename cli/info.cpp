#include <fmt/core.h>

#include <tegula/device.hpp>

#include "backends/cuda/cuda.hpp"
#include "commands.hpp"
#include "runtime/disk_cache.hpp"

namespace tegula::cli {
namespace {

std::string summary_of(runtime::Backend& backend) {
  const plan::DeviceDescription& device = backend.description();
  if (device.arch == "cpu") return device.model;
  const std::string version = backend.compiler().version();
  const std::string compiler = version.empty() ? "no compiler installed" : version;
  if (backend.uses_host_memory()) return fmt::format("{}; {}", device.model, compiler);
  return fmt::format("{}: {}, {} SMs, {} MiB of L2, {:.0f} GB/s, {:.0f} TFLOP/s in 16 bits; {}",
                     device.model, device.arch, device.sm_count, device.l2_bytes >> 20,
                     device.memory_bandwidth / 1e9, 2 * plan::peak_multiply_adds(device) / 1e12,
                     compiler);
}

}  // namespace

int run_info() {
  const auto folder = runtime::cache_folder();
  fmt::print("Tegula {}\n", TEGULA_VERSION);
  fmt::print("CUDA:    {}\n", backends::cuda::status());
  fmt::print("Cache:   {}\n", folder ? folder->string() : "none; set TEGULA_CACHE_DIR");
  fmt::print("Default: {}\nDevices:\n", Device::preferred().name());
  for (const Device& device : Device::all()) {
    fmt::print("  {:<16} {}\n", device.name(), summary_of(device.backend()));
  }
  return exit_fine;
}

}  // namespace tegula::cli
