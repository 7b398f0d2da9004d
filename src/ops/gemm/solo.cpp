// The solo kernel's source and arguments.
#include <fmt/core.h>

#include "ops/gemm/head_start.hpp"
#include "ops/gemm/launches.hpp"
#include "ops/gemm/source.hpp"
#include "plan/solo/family.hpp"

namespace tegula::ops {
namespace {

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& config) {
  const kernels::SoloShape shape = plan::solo::shape_of(config, problem);
  return gemm_source(
      "Solo", shape.tile,
      fmt::format(".slices = {}, .a_is_wide = {}, .b_is_wide = {}, .d_is_aligned = {}",
                  shape.slices, shape.a_is_wide, shape.b_is_wide, shape.d_is_aligned),
      problem);
}

void enqueue(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  const auto& own = std::get<plan::solo::Options>(call.config.options);
  const kernels::SoloParams params = {.a = lines_of(product.a, product.problem.a),
                                      .b = lines_of(product.b, product.problem.b),
                                      .schedule = call.schedule,
                                      .warps_n = static_cast<uint32_t>(own.warps_n),
                                      .warps_m = static_cast<uint32_t>(own.warps_m),
                                      .bundle = own.bundle,
                                      .batch = product.problem.batch,
                                      .output = product.output,
                                      .head_start = head_start(call)};
  launch(kernel, call.main, params, call.fused());
}

constexpr Launcher solo_launcher = {source, enqueue};

}  // namespace
}  // namespace tegula::ops

const tegula::ops::Launcher& tegula::plan::solo::Options::launcher() { return ops::solo_launcher; }
