#include "ops/prepared_gemm.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "ops/gemm_checks.hpp"
#include "ops/hopper_params.hpp"
#include "ops/overlap.hpp"
#include "ops/tuned_configs.hpp"
#include "ops/workspace.hpp"
#include "runtime/kernel_cache.hpp"

namespace tegula::ops {
namespace {

// A kernel reads only as many arguments as it has parameters.
template <class... Params>
void launch(const runtime::Kernel& kernel, const runtime::Launch& how, const Params&... params) {
  std::array<void*, sizeof...(Params)> arguments = {const_cast<Params*>(&params)...};
  kernel.launch(how, arguments.data());
}

// An operand that this kernel finds strided is read or repacked with K along its columns.
void turn_to_suit(Product& product, const plan::Operands& found) {
  const auto turn = [](GlobalMatrix<const void>& matrix) {
    std::swap(matrix.rows, matrix.columns);
    std::swap(matrix.row_stride, matrix.column_stride);
  };
  if (found.a.order != product.problem.a.order) turn(product.a);
  if (found.b.order != product.problem.b.order) {
    turn(product.b);
    turn(product.gate);
  }
}

// Also points `matrix` at the copy.
kernels::RepackJob repack_job(GlobalMatrix<const void>& matrix, const plan::Operand& operand,
                              const plan::Repacked& copy, const plan::Problem& problem, int parts,
                              std::byte* destination) {
  if (copy.bytes == 0) return {};
  const auto [begin, end] =
      byte_span({matrix.data, problem.input, matrix.rows, matrix.columns, matrix.row_stride,
                 matrix.column_stride, problem.batch, matrix.batch_stride});
  const auto start = reinterpret_cast<uint64_t>(matrix.data);
  kernels::RepackJob job = {.source = matrix,
                            .source_begin = start + begin,
                            .source_end = start + end,
                            .destination = destination,
                            .is_k_major = major_of(operand) == Major::k,
                            .transposes = matrix.row_stride == 1 && matrix.column_stride != 1,
                            .vectors_per_row = static_cast<uint32_t>(
                                copy.pitch * size_of(problem.input) / vector_bytes / parts),
                            .vectors = static_cast<uint32_t>(copy.bytes / vector_bytes / parts),
                            .pieces = 0};
  const Coordinate each = job.transposed_pieces();
  job.pieces = job.transposes
                   ? job.vectors / job.vectors_per_row / matrix.rows * each.row * each.column
                   : detail::ceil_div(job.vectors, uint32_t{kernels::repack_threads *
                                                            kernels::repack_vectors_per_thread});
  matrix = {destination, matrix.rows, static_cast<int>(copy.columns),
            copy.pitch,  1,           copy.batch_stride};
  return job;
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
  gemm_ = runtime::load_cached(backend, gemm_source(problem, config));
  if (config.repack) repack_ = runtime::load_cached(backend, repack_source(problem, config));
  if (problem.grouping == kernels::Grouping::m)
    row_tiles_ = runtime::load_cached(backend, row_tiles_source());
  if (config.stream > 1) fix_up_ = runtime::load_cached(backend, fix_up_source(problem));

  const int cluster = config.cluster.size();
  launch_ = {.grid = {static_cast<uint32_t>(cluster)},
             .block = {static_cast<uint32_t>(threads_per_block(config, problem, device))},
             .cluster = cluster,
             .shared_bytes = shared_bytes(config, problem)};
  worker_limit_ = worker_limit(config, problem, device);
  if (cluster > 2) {
    const int resident = gemm_->resident_blocks(launch_) / cluster;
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
  if (!piece_) return enqueue(product, schedule_, {}, args, workspace);
  const bool is_a_whole = piece_->m == problem_.m;
  const bool is_b_whole = piece_->n == problem_.n;
  for (int64_t batch = 0; batch < problem_.batch; batch += piece_->batch) {
    for (int64_t row = 0; row < problem_.m; row += piece_->m) {
      for (int64_t column = 0; column < problem_.d_columns(); column += piece_->d_columns()) {
        const Product part = slice(
            product, {static_cast<int>(batch), static_cast<int>(row), static_cast<int>(column)},
            *piece_);
        const Kept kept = {.a = column > 0 || (batch > 0 && is_a_whole && problem_.a.broadcast),
                           .b = is_b_whole && (row > 0 || (batch > 0 && problem_.b.broadcast))};
        enqueue(part, schedule_of(config_, part.problem, worker_limit_), kept, args, workspace);
      }
    }
  }
}

void PreparedGemm::enqueue(Product product, Schedule schedule, Kept kept, const GemmArgs& args,
                           std::byte* workspace) const {
  std::byte* const scratch = workspace + workspace_.scratch_offset();
  kernels::GroupParams& groups = product.groups;
  if (row_tiles_) {
    groups.row_tiles = {reinterpret_cast<int*>(scratch),
                        reinterpret_cast<kernels::RowTile*>(scratch) + 1};
  }
  turn_to_suit(product, operands_of(config_, problem_));
  if (repack_) repack(product, kept, args, workspace);
  if (row_tiles_) {
    const int height = config_.tile_m * config_.cluster.m;
    launch(*row_tiles_, helper_launch(1, backend_->description().warp_size, args), groups, height,
           row_grain(config_, problem_));
  }

  kernels::FusedParams fused;
  if (takes_fused_params(problem_)) {
    fused = {.gate_map = {},
             .saved_maps = {},
             .gate = product.gate,
             .scales = product.scales,
             .groups = groups,
             .epilogue = product.epilogue};
  }
  schedule.partials = reinterpret_cast<float*>(scratch);
  runtime::Launch how = launch_;
  how.grid.x = schedule.workers * how.cluster;
  how.dependent = args.options.dependent_launch;
  how.stream = args.stream;
  if (config_.family == plan::Family::hopper) {
    launch(*gemm_, how, hopper_params(*backend_, product, config_, schedule, args.options, fused),
           fused);
  } else {
    launch(*gemm_, how, kernels::PortableParams{product.a, product.b, product.output, schedule},
           fused);
  }

  if (schedule.streamed_steps > 0) {
    const Coordinate tile = {config_.tile_m, tile_of(config_, problem_).d_columns()};
    // Past this many blocks they would run in several waves, each waiting for a few loads.
    const uint32_t resident_blocks = 4 * backend_->description().sm_count;
    kernels::FixUpParams params = {product.output, schedule, tile, 1};
    if (params.pieces > resident_blocks)
      params = {product.output, schedule, tile, kernels::FixUpParams::most_together};
    launch(*fix_up_, helper_launch(params.pieces, kernels::fix_up_threads, args), params, fused);
  }
}

void PreparedGemm::repack(Product& product, Kept kept, const GemmArgs& args,
                          std::byte* workspace) const {
  const plan::Problem& problem = product.problem;
  const int parts = splits_floats(config_, problem) ? 2 : 1;
  const auto [a, b] = operands_of(config_, problem);
  const plan::Workspace copies = copies_of(config_, problem);
  kernels::RepackParams params = {
      .jobs = {repack_job(product.a, a, copies.a, problem, parts, workspace),
               repack_job(product.b, b, copies.b, problem, parts,
                          workspace + workspace_.b_offset()),
               repack_job(product.gate, b, copies.gate, problem, parts,
                          workspace + workspace_.gate_offset())},
      .groups = product.groups,
      .keeps_blocks = problem.scales_change_along_k};
  if (kept.a) params.jobs[0] = {};
  if (kept.b) params.jobs[1] = params.jobs[2] = {};
  int64_t pieces = 0;
  for (const kernels::RepackJob& job : params.jobs) pieces += job.pieces;
  if (pieces > 0) launch(*repack_, helper_launch(pieces, kernels::repack_threads, args), params);
}

runtime::Launch PreparedGemm::helper_launch(int64_t pieces, int threads,
                                            const GemmArgs& args) const {
  const bool is_limited = plan::is_limited(problem_, backend_->description());
  return {.grid = {static_cast<uint32_t>(is_limited ? std::min<int64_t>(pieces, problem_.max_sms)
                                                    : pieces)},
          .block = {static_cast<uint32_t>(threads)},
          .dependent = args.options.dependent_launch,
          .stream = args.stream};
}

}  // namespace tegula::ops
