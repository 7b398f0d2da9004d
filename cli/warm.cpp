#include "backends/registry.hpp"
#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "inputs.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "output.hpp"
#include "runtime/verification.hpp"
#include "tune/kernel_set.hpp"

namespace tegula::cli {
namespace {

constexpr int64_t longest_range = int64_t{1} << 17;

std::vector<Shape> shapes_in_range(const WarmFlags& flags) {
  if (flags.m_range.empty()) {
    fail(ErrorCode::invalid_argument, "warm: name a shape file, or give --n, --k and --m.");
  }
  const std::string_view range = flags.m_range;
  const size_t colon = range.find(':');
  const int64_t first = tools::parse_count("--m", range.substr(0, colon), 0);
  const int64_t last = colon == std::string_view::npos
                           ? first
                           : tools::parse_count("the end of --m", range.substr(colon + 1), 0);
  if (last < first || last - first >= longest_range) {
    fail(ErrorCode::invalid_argument, "--m is {}:{}; give the lower first, and at most {} values.",
         first, last, longest_range);
  }
  std::vector<Shape> shapes;
  ProductFlags product = flags.product;
  for (product.m = first; product.m <= last; ++product.m) shapes.push_back(shape_of(product));
  return shapes;
}

// As a process will choose them when `folder` is its cache folder.
std::vector<plan::Config> configs_of(const std::vector<Shape>& shapes,
                                     const plan::DeviceDescription& device,
                                     const std::filesystem::path& folder) {
  const plan::TunedTable tuned = ops::read_tuned(folder, device);
  if (const auto usual = runtime::cache_folder(); usual && tuned.empty() && *usual != folder) {
    const std::filesystem::path left_behind = ops::tuning_file(*usual, device);
    if (std::error_code ignored; std::filesystem::exists(left_behind, ignored)) {
      note(fmt::format("{} has no tuning results. To use yours, copy {} there and warm it again.",
                       folder.string(), left_behind.string()));
    }
  }
  std::vector<plan::Config> configs(shapes.size());
  parallel_for(std::ssize(shapes), [&](int64_t i) {
    configs[i] = shapes[i].config.empty() ? ops::choose_config(tuned, problem_of(shapes[i]), device)
                                          : config_of(shapes[i], device);
  });
  return configs;
}

}  // namespace

int run_warm(const WarmFlags& flags) {
  std::vector<Shape> shapes = flags.suite.file.empty()
                                  ? shapes_in_range(flags)
                                  : supported_shapes(flags.suite, Device("cpu"));
  std::erase_if(shapes, tools::is_empty);
  plan::DeviceDescription device = description_of(flags.arch, flags.product.device);
  const std::filesystem::path folder = tuning::folder_or_default(flags.folder);
  // The card will run with this folder, and so with its record.
  if (!flags.arch.empty()) device = runtime::with_verification(device, folder);
  const std::vector<plan::Config> configs = configs_of(shapes, device, folder);
  tuning::KernelSet kernels;
  for (size_t i = 0; i < shapes.size(); ++i) kernels.add(problem_of(shapes[i]), configs[i]);

  say(fmt::format("{:>7}  {:<30} first used by", "shapes", "kernel"));
  for (const tuning::KernelSet::Member& member : kernels.members()) {
    say(fmt::format("{:>7}  {:<30} {}", member.uses, member.source.entry, member.first_config));
  }
  const size_t needed = kernels.members().size();
  say(fmt::format("{} for {} on {}.", counted(needed, "kernel"), counted(shapes.size(), "shape"),
                  device.model));
  if (flags.list) return exit_fine;

  const runtime::Compiler& compiler = flags.arch.empty()
                                          ? device_named(flags.product.device).backend().compiler()
                                          : backends::compiler_for(device.arch);
  const size_t added =
      kernels.compile_into(runtime::DiskCache(folder), compiler, show_compile_progress);
  say(fmt::format("Added {} to {}, which had the other {}.", added, folder.string(),
                  needed - added));
  return exit_fine;
}

}  // namespace tegula::cli
