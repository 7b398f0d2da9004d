#include "backends/registry.hpp"
#include "base/fail.hpp"
#include "inputs.hpp"
#include "output.hpp"
#include "tune/kernel_set.hpp"

namespace tegula::cli {
namespace {

constexpr int64_t longest_range = int64_t{1} << 17;

std::vector<Shape> shapes_in_range(const WarmFlags& flags) {
  if (flags.m_range.empty()) {
    fail(ErrorCode::invalid_argument, "warm: name a shape file, or give --n, --k and --m.");
  }
  const int64_t first = flags.m_range.front();
  const int64_t last = flags.m_range.back();
  if (last < first || last - first >= longest_range) {
    fail(ErrorCode::invalid_argument, "--m is {}:{}; give the lower first, and at most {} values.",
         first, last, longest_range);
  }
  std::vector<Shape> shapes;
  ProductFlags product = flags.product;
  for (product.m = first; product.m <= last; ++product.m) shapes.push_back(shape_of(product));
  return shapes;
}

}  // namespace

int run_warm(const WarmFlags& flags) {
  const plan::DeviceDescription device = description_of(flags.arch, flags.product.device);
  const std::vector<Shape> shapes = flags.suite.file.empty()
                                        ? shapes_in_range(flags)
                                        : supported_shapes(flags.suite, Device("cpu"));
  tuning::KernelSet kernels;
  for (const Shape& shape : shapes) {
    if (!is_empty(shape)) kernels.add(problem_of(shape), config_of(shape, device));
  }
  say(fmt::format("{:>7}  {:<30} first used by", "shapes", "kernel"));
  for (const tuning::KernelSet::Member& member : kernels.members()) {
    say(fmt::format("{:>7}  {:<30} {}", member.uses, member.source.entry, member.first_config));
  }
  const size_t needed = kernels.members().size();
  say(fmt::format("{} shapes need {} kernels on {}.", shapes.size(), needed, device.model));
  if (flags.list) return exit_fine;

  const runtime::Compiler& compiler = flags.arch.empty()
                                          ? device_named(flags.product.device).backend().compiler()
                                          : backends::compiler_for(device.arch);
  const std::filesystem::path folder = tuning::folder_or_default(flags.folder);
  const size_t added =
      kernels.compile_into(runtime::DiskCache(folder), compiler, show_compile_progress);
  say(fmt::format("Added {} to {}, which had the other {}.", added, folder.string(),
                  needed - added));
  return exit_fine;
}

}  // namespace tegula::cli
