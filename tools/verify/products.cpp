#include "tools/verify/products.hpp"

#include <set>

#include "base/fail.hpp"
#include "ops/gemm/prepared.hpp"
#include "tools/shape_text.hpp"
#include "tune/timing.hpp"
#include "tune/tuner.hpp"

namespace tegula::tools {
namespace {

using enum DataType;

// On its few SMs a block has several tiles. They are ragged, and have more steps than a ring has
// stages.
const Shape plain = {.m = 656, .n = 592, .k = 1168, .max_sms = 4};

std::vector<Shape> varied_shapes() {
  std::vector<Shape> shapes;
  const auto add = [&](DataType input, DataType output) -> Shape& {
    Shape& shape = shapes.emplace_back(plain);
    shape.input = input;
    shape.output = output;
    return shape;
  };
  const auto transposed = [](Shape& shape) {
    shape.a = Layout::col;
    shape.b = Layout::row;
  };
  transposed(add(f16, f32));
  transposed(add(e5m2, e4m3));
  add(e4m3, bf16).scales = Scales::row;
  add(e4m3, bf16).scales = Scales::block;
  add(i8, i32);
  add(f32, f32).precision = Precision::tf32;
  add(f32, f32);
  add(f64, f64);
  add(bf16, bf16).epilogue = {Stage::bias, Stage::save, Stage::gelu, Stage::residual};
  add(bf16, bf16).gate = Stage::silu;
  add(bf16, bf16).groups = 5;
  add(bf16, bf16).weights = WeightFormat::int4;
  add(f16, f16).weights = WeightFormat::nvfp4;
  // Unaligned, then a batch, then tiny matrices.
  shapes.push_back({.m = 301, .n = 203, .k = 405});
  shapes.push_back({.batch = 3, .m = 200, .n = 136, .k = 328});
  shapes.push_back({.batch = 500, .m = 7, .n = 9, .k = 11});
  // A matrix and a few vectors, either way round, and a dot product that is streamed.
  shapes.push_back({.m = 2056, .n = 1, .k = 2312, .input = f32, .output = f32});
  shapes.push_back({.m = 3, .n = 2056, .k = 2312, .b = Layout::row});
  shapes.push_back({.m = 1, .n = 1, .k = 300'001, .input = f64, .output = f64});
  return shapes;
}

std::vector<Shape> raced_shapes() {
  return {{.m = 4096, .n = 4096, .k = 4096},
          {.m = 4096, .n = 4096, .k = 4096, .input = e4m3},
          {.m = 16, .n = 4096, .k = 4096}};
}

// Of the configurations with the same key, only the planner's favourite is tried.
using Key = std::string (*)(const plan::Config&);

std::string by_family(const plan::Config& config) {
  return fmt::format("{} {}", config.family().name(), config.family().is_untried(config));
}

std::string by_untried_cluster(const plan::Config& config) {
  const bool is_untried = config.family().is_untried(config);
  return fmt::format("{} {}", by_family(config), is_untried ? config.cluster.size() : 0);
}

std::string by_schedule_and_untried_tile(const plan::Config& config) {
  const bool is_untried = config.family().is_untried(config);
  return fmt::format("{} {} {} {} {}x{}", by_family(config), config.cluster.sharing_operands() > 1,
                     config.cluster.k > 1, config.stream > 1, is_untried ? config.tile_m : 0,
                     is_untried ? config.tile_n : 0);
}

std::string race_of(const ProductTrial& trial, const tuning::Workbench& workbench,
                    const tuning::Contender& ours, Baseline* baseline) {
  constexpr tuning::Rounds rounds = {.count = 3, .seconds = 0.02};
  std::vector<tuning::Contender> contenders = {ours};
  if (baseline != nullptr) {
    const auto algorithms = baseline->algorithms(trial.shape, workbench);
    if (const auto best = fastest_algorithm(workbench, algorithms, rounds.seconds))
      contenders.push_back(*best);
  }
  const std::vector<double> seconds = race(workbench, contenders, rounds);
  std::string text = fmt::format("{:.1f} us", 1e6 * seconds[0]);
  if (seconds.size() > 1) text += fmt::format("; {} {:.1f} us", baseline->name(), 1e6 * seconds[1]);
  return text;
}

}  // namespace

std::vector<ProductTrial> product_trials(plan::DeviceDescription device, bool with_races) {
  device.allows_untried_code = true;
  std::vector<ProductTrial> trials;
  const auto add = [&](const Shape& shape, Key key_of, bool is_raced) {
    std::set<std::string> seen;
    for (const auto& [config, seconds] : plan::rank(ops::problem_of(model_of(shape)), device)) {
      if (seen.insert(key_of(config)).second) trials.push_back({shape, config, is_raced});
    }
  };
  add(plain, by_schedule_and_untried_tile, false);
  // So few tiles and so long a K are split, or streamed.
  add({.m = 272, .n = 272, .k = 4112}, by_schedule_and_untried_tile, false);
  for (const Shape& shape : varied_shapes()) add(shape, by_untried_cluster, false);
  if (with_races) {
    for (const Shape& shape : raced_shapes()) add(shape, by_family, true);
  }
  return trials;
}

Check check_of(const ProductTrial& trial, const std::shared_ptr<tuning::Workbench>& workbench,
               const std::shared_ptr<Baseline>& baseline) {
  const auto run = [=]() -> std::string {
    workbench->load(model_of(trial.shape));
    const tuning::Contender ours = tuning::contender_for(
        workbench->device(), ops::problem_of(workbench->args()), trial.config);
    if (const std::string wrong = workbench->check(ours).wrong; !wrong.empty())
      fail(ErrorCode::device_fault, "{}", wrong);
    return trial.is_raced ? race_of(trial, *workbench, ours, baseline.get()) : "";
  };
  return {std::string(trial.config.family().name()),
          fmt::format("{}: {}", to_string(trial.shape), to_string(trial.config)), run};
}

}  // namespace tegula::tools
