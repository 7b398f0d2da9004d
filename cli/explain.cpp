#include <fmt/core.h>

#include "inputs.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "output.hpp"

namespace tegula::cli {

int run_explain(const ExplainFlags& flags) {
  const Shape shape = shape_of(flags.product);
  if (flags.arch.empty() && shape.config.empty() && !flags.all) {
    fmt::print("{}", describe(model_on(device_named(flags.product.device), shape)));
    return exit_fine;
  }
  const plan::DeviceDescription device = description_of(flags.arch, flags.product.device);
  const plan::Problem problem = problem_of(shape);
  fmt::print("{}", plan::explain(config_of(shape, device), problem, device));
  if (shape.config.empty()) fmt::print("{}", ops::note_on_tuning(problem, device));
  if (flags.all) {
    say("\npredicted us  configuration");
    for (const auto& [config, seconds] : plan::rank(problem, device)) {
      say(fmt::format("{:>12}  {}", microseconds(seconds), to_string(config)));
    }
  }
  return exit_fine;
}

}  // namespace tegula::cli
