#include "support/random_cases.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "ops/gemm/prepared.hpp"
#include "support/packed_data.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;
using Axis = Groups::Axis;

// The thin kernel's tile is a run-time value, and the direct kernel's many would crowd out the
// rest.
auto kernel_of(plan::Config x) {
  if (std::holds_alternative<plan::thin::Options>(x.options) ||
      std::holds_alternative<plan::direct::Options>(x.options))
    x.tile_m = x.tile_n = x.tile_k = 0;
  const auto* own = std::get_if<plan::hopper::Options>(&x.options);
  const plan::hopper::Options hopper = own != nullptr ? *own : plan::hopper::Options{};
  return std::tuple(x.options.index(), x.tile_m, x.tile_n, x.tile_k, hopper.consumers,
                    hopper.ping_pong, hopper.swapped);
}

// About the nanoseconds that filling and checking it take.
double cost_of(const GemmCase& x, double groups) {
  const double m = x.m;
  const double n = x.n * (x.gate ? 2 : 1);
  const double k = x.k;
  const double operands = m * k + k * n * (x.axis == Axis::m ? groups : 1);
  const double outputs = m * n * (x.axis == Axis::k ? groups : 1);
  return x.batch * (m * n * k / 3 + 20 * operands + 60 * outputs);
}

}  // namespace

CaseFamily::CaseFamily(Device device, unsigned seed, unsigned number) : device_(device) {
  std::seed_seq seeds = {seed, number};
  random_.seed(seeds);
  draw_types();
  draw_features();
}

void CaseFamily::draw_types() {
  GemmCase& x = common_;
  x.input = one_of({bf16, bf16, bf16, f16, f16, e4m3, e4m3, e4m3, e5m2, i8, i8, f32, f32, f64});
  do {
    x.output = one_of({bf16, bf16, bf16, f16, f16, f32, f32, f64, e4m3, e5m2, i32});
  } while (!detail::is_product(x.input, x.output));
  x.precision = one_of({Precision::full, Precision::tf32, Precision::tf32x3});
  x.fast_accumulation = chance(4);
  x.batch_invariant = chance(6);
  if (detail::is_fp8(x.input) && chance(3)) x.b_type = x.input == e4m3 ? e5m2 : e4m3;
  if (size_of(x.input) == 2 && chance(3))
    x.packing = every_packing()[below(every_packing().size())];
}

void CaseFamily::draw_features() {
  GemmCase& x = common_;
  const auto placement = [&](int one_in_by_columns) -> Placement {
    return {.column_major = chance(one_in_by_columns), .pitch_multiple = chance(6) ? 1 : 16};
  };
  x.a = placement(3);
  x.b = placement(2);
  x.c = placement(4);
  x.d = placement(5);
  x.tensors = placement(3);
  x.tensors.step = one_of({1, 1, 1, 2, -1});
  x.saved = chance(2) ? x.d : placement(3);
  x.beta = chance(3) ? 1 : 0;
  has_whole_vectors_ = !chance(3);
  multiplies_ = !chance(30);
  if (chance(2)) x.axis = chance(3) && !x.packing ? Axis::k : Axis::m;
  if (x.output == i32) return;

  if (chance(3)) x.gate = chance(4) ? placement(2) : x.b;
  if (size_of(x.input) == 1) {
    const bool k_blocks = chance(2);
    for (std::optional<Scales>* scales : {&x.scale_a, &x.scale_b}) {
      if (chance(4)) continue;
      *scales = {one_of({Scales::all, Scales::each, Scales::each, Scales::blocks}),
                 k_blocks && !chance(6)};
      (*scales)->placement.column_major = chance(2);
    }
  }
  if (chance(2)) x.epilogue = draw_epilogue(x.output);
}

std::string CaseFamily::draw_epilogue(DataType output) {
  const auto activation = [&] { return one_of({"relu", "gelu", "gelu_tanh", "silu", "negate"}); };
  const auto operation = [&] { return one_of({"+", "-", "*"}); };
  std::string text = "acc";
  int saves = 0;
  const auto perhaps_save = [&] {
    if (chance(4) && saves++ < 2) text += " save";
  };
  perhaps_save();
  if (common_.gate) {
    text += " gate_acc";
    perhaps_save();
    text += fmt::format(" {} ", activation());
    text += operation();
  }
  for (int steps = 1 + below(3); steps > 0; --steps) {
    if (chance(2)) {
      text += one_of({" per_tensor:", " per_row:", " per_column:", " matrix:"});
      text += to_string(
          one_of({output, output, output, f32, f32, bf16, f16, f64, e4m3, e5m2, i8, i32}));
      if (chance(4)) text += fmt::format(" {}", one_of({"negate", "relu"}));
      text += fmt::format(" {}", operation());
    } else {
      text +=
          fmt::format(" {}", chance(3) ? one_of({"0.5 *", "3 /", "0.3 +", "acc +"}) : activation());
    }
    perhaps_save();
  }
  return text;
}

// Favours the small, and those on either side of a tile's edge.
int CaseFamily::draw_size(int largest) {
  const int value = 1 + below(chance(4) ? 40 : largest);
  if (chance(3)) return detail::round_up(value, 8);
  return chance(3) ? detail::round_up(value, 64) + below(3) - 1 : value;
}

void CaseFamily::draw_sizes(GemmCase& x) {
  const double budget = chance(20) ? 3e7 : 4e6;
  do {
    x.m = draw_size(700);
    x.n = draw_size(600);
    x.k = draw_size(chance(3) ? 3000 : 600);
    const bool is_thin = chance(4);
    if (is_thin) (chance(2) ? x.m : x.n) = 1 + below(chance(2) ? 4 : 64);
    const bool is_tiny = is_thin && chance(2);
    if (is_tiny) std::tie(x.m, x.n, x.k) = std::tuple{1 + x.m % 40, 1 + x.n % 40, 1 + x.k % 40};
    if (has_whole_vectors_) {
      int& length = x.d.column_major ? x.m : x.n;
      length = detail::round_up(length, 16 / size_of(x.output));
    }
    x.batch = !x.axis && (is_tiny || chance(4)) ? 2 + below(is_tiny ? 200 : 4) : 1;
    if (x.axis) x.offsets.resize(1 + below(chance(8) ? 150 : 8));
  } while (cost_of(x, static_cast<double>(x.offsets.size())) > budget);
}

void CaseFamily::draw_offsets(GemmCase& x) {
  const int extent = x.axis == Axis::m ? x.m : x.k;
  const int multiple = one_of({1, 1, 16, 128});
  for (int32_t& offset : x.offsets) offset = below(extent + 1) / multiple * multiple;
  std::ranges::sort(x.offsets);
  for (size_t i = 1; i < x.offsets.size(); ++i) {
    if (chance(6)) x.offsets[i] = x.offsets[i - 1];
  }
  if (!chance(3)) x.offsets.back() = extent;
  if (chance(8)) {
    const int32_t bad = one_of({-1, 0, extent / 2, extent + 1, INT32_MIN, INT32_MAX});
    x.offsets[below(x.offsets.size())] = bad;
  }
  if (chance(4)) x.nan_group = below(x.offsets.size());
}

void CaseFamily::vary(Placement& placement, bool is_input) {
  const bool is_ragged = placement.pitch_multiple == 1 || chance(30);
  placement.padding = is_ragged ? below(8) : 16 * below(3);
  placement.offset = is_ragged ? below(16) : 0;
  if (is_ragged && placement.step == 1 && chance(8)) placement.step = one_of({2, -1, -3});
  placement.broadcast = is_input && chance(8);
  placement.single = is_input && chance(8);
  placement.end_to_end = chance(2);
  if (is_ragged && chance(2)) placement.padding = 0;
}

GemmCase CaseFamily::draw() {
  GemmCase x = common_;
  draw_sizes(x);
  const double small = x.output == i32 ? 3 : 0.0625;
  x.alpha = one_of({1.0, -2.0, small, small});
  if (!multiplies_ && chance(2)) {
    x.alpha = 0;
  } else if (!multiplies_) {
    x.k = 0;
  }
  x.beta *= one_of({1, 2, -1});
  if (x.axis) draw_offsets(x);
  for (Placement* input : {&x.a, &x.b, &x.c, &x.tensors}) vary(*input, true);
  for (Placement* output : {&x.d, &x.saved}) vary(*output, false);
  if (x.gate) vary(*x.gate, true);
  if (x.scale_a) vary(x.scale_a->placement, true);
  if (x.scale_b) vary(x.scale_b->placement, true);
  x.halves = x.gate && chance(3);
  if (x.packing) {
    x.b.broadcast = false;
    if (x.gate) x.gate->broadcast = false;
  }
  x.in_place = chance(2);
  x.max_sms = chance(2) ? 1 + below(12) : 0;
  x.integers = !chance(4);
  x.own_workspace = chance(8);
  return x;
}

bool CaseFamily::configure(GemmCase& x) {
  const plan::DeviceDescription& device = device_.backend().description();
  const plan::Problem problem = ops::problem_of(args_of(x));
  const auto is_ours = [&](const plan::Config& config) {
    return kernel_of(config) == kernel_of(kernel_) &&
           ops::gemm_source(problem, config).text == source_;
  };
  std::vector<plan::Candidate> ranked = plan::rank(problem, device);
  if (source_.empty()) {
    std::map<decltype(kernel_of(kernel_)), plan::Config> kernels;
    for (const auto& [config, seconds] : ranked) kernels.emplace(kernel_of(config), config);
    kernel_ = chance(3) ? ranked.front().config
                        : std::next(kernels.begin(), below(kernels.size()))->second;
    source_ = ops::gemm_source(problem, kernel_).text;
  }
  // Through tegula::gemm.
  if (chance(2) && is_ours(ranked.front().config)) return true;

  std::erase_if(ranked, [&](const plan::Candidate& other) { return !is_ours(other.config); });
  if (ranked.empty()) return false;
  const plan::Config offered = ranked[below(ranked.size())].config;
  plan::Config varied = offered;
  if (const auto others = schedules_of(offered, problem, device); !others.empty()) {
    varied = others[below(others.size())];
  }
  varied.band = 1 + below(9);
  varied.column_bands = chance(2);
  if (std::holds_alternative<plan::hopper::Options>(varied.options) ||
      std::holds_alternative<plan::blackwell::Options>(varied.options))
    varied.stages = 2 + below(varied.stages - 1);
  const bool is_varied =
      chance(2) && plan::why_not(varied, problem, device).empty() && is_ours(varied);
  x.config = to_string(is_varied ? varied : offered);
  return true;
}

GemmCase CaseFamily::next() {
  // If none suits the kernel, the last one runs again on other values.
  constexpr int attempts = 20;
  for (int i = 0; i < attempts; ++i) {
    GemmCase x = draw();
    if (device_.name() != "cpu" && !configure(x)) continue;
    last_ = x;
    break;
  }
  last_.seed = below(1'000'000);
  return last_;
}

}  // namespace tegula::test
