#include <array>

#include <fmt/core.h>

#include "inputs.hpp"
#include "output.hpp"
#include "tune/timing.hpp"

namespace tegula::cli {

int run_gemm(const ProductFlags& flags) {
  constexpr tuning::Rounds rounds = {.count = 3, .seconds = 0.05};
  const Shape shape = shape_of(flags);
  const Device device = device_named(flags.device);
  const plan::DeviceDescription& description = device.backend().description();
  fmt::print("{}", shape.config.empty() ? describe(model_on(device, shape))
                                        : plan::explain(config_of(shape, description),
                                                        problem_of(shape), description));
  const std::array contender = {tegula_for(shape, device)};

  tuning::Workbench workbench(device);
  workbench.load(model_of(shape));
  if (const std::string wrong = workbench.check(contender[0]).wrong; !wrong.empty()) {
    say(fmt::format("check:     FAILED: {}", wrong));
    return exit_failed;
  }
  const GemmArgs args = workbench.args();
  const int64_t elements = args.d.batch * args.d.rows * args.d.columns;
  say(fmt::format("check:     passed; all {} elements agree with an f64 reference", elements));
  if (elements == 0) return exit_fine;

  const double seconds = race(workbench, contender, rounds)[0];
  const double operations = 2 * tuning::multiply_adds(args);
  const double floor = device.backend().uses_host_memory() ? 0 : floor_seconds(shape, description);
  say(fmt::format("time:      {} us on {}{}, {:.4g} TFLOP/s{}", microseconds(seconds),
                  device.name(),
                  device.backend().uses_host_memory() ? "" : " with a small kernel after it",
                  operations / seconds / 1e12,
                  floor > 0 ? "; the datasheet's floor is " + microseconds(floor) + " us" : ""));
  return exit_fine;
}

}  // namespace tegula::cli
