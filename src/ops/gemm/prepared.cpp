#include "ops/gemm/prepared.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "ops/gemm/workspace.hpp"
#include "runtime/kernel_cache.hpp"

namespace tegula::ops {
namespace {

// An operand that this kernel finds strided is read or repacked with K along its columns.
void turn_to_suit(Product& product, const plan::Operands& found) {
  if (found.a.order != product.problem.a.order) product.a = product.a.transposed();
  if (found.b.order != product.problem.b.order) {
    product.b = product.b.transposed();
    product.gate = product.gate.transposed();
  }
}

}  // namespace

plan::Problem problem_of(const GemmArgs& args) {
  check_description(args);
  return normalize(args).problem;
}

plan::Config choose_config(const plan::Problem& problem, const plan::DeviceDescription& device) {
  return choose_config(*tuned_table(device), problem, device);
}

plan::Problem without(runtime::Refusal::Of refused, const plan::Config& config,
                      plan::Problem problem) {
  using enum runtime::Refusal::Of;
  plan::Limits& limits = problem.limits;
  if (refused == workspace) limits.has_workspace = false;
  if (refused == tensor_map) limits.has_tensor_maps = false;
  if (refused == cluster) {
    limits.cluster_size = std::max(config.cluster.size() - 1, 1);
    while (problem.fixed_split > limits.cluster_size) problem.fixed_split /= 2;
  }
  return problem;
}

PreparedGemm::PreparedGemm(runtime::Backend& backend, const plan::Problem& problem,
                           const plan::Config& config)
    : backend_(&backend), problem_(problem), config_(config) {
  const plan::DeviceDescription& device = backend.description();
  if (const std::string rule = plan::why_not(config, problem, device); !rule.empty()) {
    fail(ErrorCode::invalid_argument, "gemm: \"{}\" cannot run {}: {}.", to_string(config),
         to_string(problem), rule);
  }
  for (const Launcher* launcher : launchers_of(problem, config))
    launches_.push_back(
        {launcher, runtime::load_cached(backend, launcher->source(problem, config))});

  const int cluster = config.cluster.size();
  const plan::Resources resources = resources_of(config, problem, device);
  main_ = {.grid = {static_cast<uint32_t>(cluster)},
           .block = {static_cast<uint32_t>(resources.threads)},
           .cluster = cluster,
           .shared_bytes = resources.shared_bytes};
  worker_limit_ = worker_limit(config, problem, device);
  const auto main = std::ranges::find(launches_, &main_launcher(config), &Loaded::launcher);
  if (resources.prefers_cache) main->kernel->prefer_cache();
  is_persistent_ = is_persistent(config, problem, device);
  if (cluster > 2) {
    const int resident = main->kernel->resident_blocks(main_) / cluster;
    if (resident == 0) {
      throw runtime::Refusal(runtime::Refusal::Of::cluster, ErrorCode::unsupported,
                             fmt::format("{} has no clusters of {}.", backend.name(), cluster));
    }
    // The workers fix the order of a streamed tile's sums, so the driver has no say in them.
    if (config.stream == 1) worker_limit_ = std::min(worker_limit_, resident);
  }
  const plan::Problem piece = piece_of(config, problem);
  if (piece != problem) piece_ = piece;
  schedule_ = schedule_of(config, piece, worker_limit_);
  workspace_ = workspace_of(config, problem, worker_limit_);
}

void PreparedGemm::run(const Product& product, const GemmArgs& args) const {
  if (workspace_.bytes() == 0) return enqueue_pieces(product, args, nullptr);
  const auto use = [&](std::byte* memory) { enqueue_pieces(product, args, memory); };
  with_workspace(*backend_, args, workspace_.bytes(), std::cref(use));
}

void PreparedGemm::enqueue_pieces(const Product& product, const GemmArgs& args,
                                  std::byte* workspace) const {
  if (!piece_)
    return enqueue({*backend_, config_, args, product, schedule_, main_, workspace_, workspace});
  const bool is_a_whole = piece_->m == problem_.m;
  const bool is_b_whole = piece_->n == problem_.n;
  for (int64_t batch = 0; batch < problem_.batch; batch += piece_->batch) {
    for (int64_t row = 0; row < problem_.m; row += piece_->m) {
      for (int64_t column = 0; column < problem_.d_columns(); column += piece_->d_columns()) {
        const Product part = slice(
            product, {static_cast<int>(batch), static_cast<int>(row), static_cast<int>(column)},
            *piece_);
        const bool keeps_a = column > 0 || (batch > 0 && is_a_whole && problem_.a.broadcast);
        const bool keeps_b = is_b_whole && (row > 0 || (batch > 0 && problem_.b.broadcast));
        enqueue({*backend_, config_, args, part, schedule_of(config_, part.problem, worker_limit_),
                 main_, workspace_, workspace, keeps_a, keeps_b});
      }
    }
  }
}

void PreparedGemm::enqueue(Call call) const {
  turn_to_suit(call.product, operands_of(config_, problem_));
  call.schedule.partials = call.workspace + workspace_.scratch_offset();
  if (!is_persistent_) call.schedule.workers = call.schedule.whole_tiles;
  call.main.grid.x = call.schedule.workers * call.main.cluster;
  call.main.dependent = call.args.options.dependent_launch;
  call.main.may_be_plain = true;
  call.main.stream = call.args.stream;
  for (const auto& [launcher, kernel] : launches_) launcher->enqueue(*kernel, call);
}

}  // namespace tegula::ops
