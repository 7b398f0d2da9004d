#include <tegula/experts.hpp>

#include <bit>
#include <numeric>

#include <tegula/device/kernels/experts/params.hpp>

#include "backends/cpu/workers.hpp"
#include "base/fail.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/gemm/cpu.hpp"
#include "ops/gemm/cpu_blocks.hpp"
#include "ops/gemm/launches.hpp"
#include "ops/gemm/placement.hpp"
#include "ops/gemm/plan_cache.hpp"
#include "ops/gemm/source.hpp"
#include "ops/overlap.hpp"
#include "runtime/kernel_cache.hpp"

namespace tegula {
namespace {

using kernels::RouteParams;
using kernels::SumRowsParams;
using ops::IfMissing;

constexpr ErrorCode invalid = ErrorCode::invalid_argument;
constexpr int64_t max_choices = int64_t{1} << 30;

void check_matrix(const char* caller, const char* name, const ConstMatrix& matrix,
                  bool has_its_type, std::string_view types) {
  ops::check_typed_view(caller, name, matrix, has_its_type, types);
  if (matrix.batch != 1) fail(invalid, "{}: {} is a batch; it must be one matrix.", caller, name);
}

// The first `outputs` of them are written.
void check_apart(const char* caller, std::span<const ops::NamedMatrix> all, size_t outputs) {
  for (const auto& [name, output] : all.first(outputs)) {
    for (const auto& [other_name, other] : all) {
      if (ops::is_empty(output) || ops::is_empty(other)) continue;
      if (&other == &output ? ops::overlaps_itself(output) : ops::overlap(output, other))
        fail(invalid, "{}: {} overlaps {}.", caller, name,
             &other == &output ? "itself" : other_name);
    }
  }
}

void route_on_cpu(const RouteParams& params) {
  std::vector<int> next(params.experts + 2);
  for (int choice = 0; choice < params.count; ++choice) ++next[params.expert_of(choice) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::copy_n(next.begin() + 1, params.experts, params.offsets);
  for (int choice = 0; choice < params.count; ++choice) {
    const int expert = params.expert_of(choice);
    params.place(choice, expert, next[expert]++);
  }
}

void sum_on_cpu(const SumRowsArgs& args, const SumRowsParams& params) {
  const auto run = [&]<class T, class Weight>() {
    backends::cpu::share_out(params.d.rows, ops::most_cpu_threads(), [&](int64_t row) {
      for (int column = 0; column < params.d.columns; ++column)
        params.sum<T, Weight, 1, 1>(static_cast<int>(row), column, 0);
    });
  };
  detail::with_float(args.x.type, [&]<class T>(T) {
    if (ops::is_absent(args.weights)) return run.template operator()<T, void>();
    detail::with_float(args.weights.type, [&]<class W>(W) { run.template operator()<T, W>(); });
  });
}

template <class Void>
GlobalMatrix<Void> global(const BasicMatrix<Void>& matrix) {
  return {matrix.data,       static_cast<int>(matrix.rows), static_cast<int>(matrix.columns),
          matrix.row_stride, matrix.column_stride,          0};
}

bool has_whole_vectors(const ConstMatrix& matrix) {
  const int64_t bytes = size_of(matrix.type);
  return matrix.column_stride == 1 && (reinterpret_cast<int64_t>(matrix.data) |
                                       matrix.row_stride * bytes | matrix.columns * bytes) %
                                              vector_bytes ==
                                          0;
}

runtime::KernelSource source_of(const char* entry, const char* params, std::string_view call) {
  return ops::kernel_source(
      entry, "experts/kernels",
      fmt::format("TEGULA_KERNEL({0}::threads, 1)\n{1}(const TEGULA_GRID_CONSTANT {0} params) {{\n"
                  "  {2}(params);\n}}\n",
                  params, entry, call));
}

// Null if it gives up.
std::shared_ptr<const runtime::Kernel> load(runtime::Backend& backend,
                                            const runtime::KernelSource& source,
                                            IfMissing if_missing) {
  if (if_missing == IfMissing::give_up && !runtime::is_compiled(backend, source)) return nullptr;
  return runtime::load_cached(backend, source);
}

// The outputs come first.
std::vector<ops::NamedMatrix> checked_matrices(const RouteArgs& args) {
  const ConstMatrix& choices = args.choices;
  check_matrix("route", "choices", choices, choices.type == DataType::i32, "i32");
  const int64_t count = choices.rows * choices.columns;
  if (count > max_choices || args.experts < 0 || args.experts > ops::max_groups) {
    fail(invalid, "route: there are {} choices and {} experts; there may be 2^30 and {}.", count,
         args.experts, ops::max_groups);
  }
  return {{"offsets", row_major(args.offsets, 1, args.experts)},
          {"rows", row_major(args.rows, 1, count)},
          {"sources", row_major(args.sources, 1, count)},
          {"tokens", row_major(args.tokens, 1, count)},
          {"choices", choices}};
}

runtime::KernelSource source_of(const RouteArgs& /*args*/) {
  return source_of("route_tokens", "RouteParams", "route");
}

bool run(const RouteArgs& args, IfMissing if_missing) {
  const std::vector<ops::NamedMatrix> all = checked_matrices(args);
  runtime::Backend& backend = ops::ready_device("route", all, args.device, args.stream);
  check_apart("route", all, 4);

  const RouteParams params = {.choices = global(args.choices),
                              .count = static_cast<int>(args.choices.rows * args.choices.columns),
                              .experts = static_cast<int>(args.experts),
                              .offsets = args.offsets,
                              .rows = args.rows,
                              .sources = args.sources,
                              .tokens = args.tokens};
  if (!ops::runs_kernels(backend.description())) {
    route_on_cpu(params);
    return true;
  }
  const auto kernel = load(backend, source_of(args), if_missing);
  if (!kernel) return false;
  ops::launch(*kernel,
              {.grid = {static_cast<uint32_t>(args.experts + 1)},
               .block = {RouteParams::threads},
               .shared_bytes = 2 * sizeof(int) * RouteParams::threads / 32,
               .dependent = true,
               .stream = args.stream,
               .may_be_plain = true},
              params);
  return true;
}

std::vector<ops::NamedMatrix> checked_matrices(const SumRowsArgs& args) {
  const auto& [x, indices, d, weights, stream, device] = args;
  const bool is_weighted = !ops::is_absent(weights);
  check_matrix("sum_rows", "x", x, detail::is_float(x.type), "f16, bf16, f32 or f64");
  check_matrix("sum_rows", "indices", indices, indices.type == DataType::i32, "i32");
  check_matrix("sum_rows", "d", d, d.type == x.type, to_string(x.type));
  if (is_weighted)
    check_matrix("sum_rows", "weights", weights, detail::is_float(weights.type), "a float");
  if (d.rows != indices.rows || d.columns != x.columns ||
      (is_weighted && (weights.rows != indices.rows || weights.columns != indices.columns))) {
    fail(invalid,
         "sum_rows: x is {}, indices is {} and d is {}{}.\n  They must be R x N, M x k and M x N, "
         "and weights like indices.",
         ops::shape_of(x), ops::shape_of(indices), ops::shape_of(d),
         is_weighted ? ", and weights is " + ops::shape_of(weights) : "");
  }
  return {{"d", d}, {"x", x}, {"indices", indices}, {"weights", weights}};
}

// A thread sums `spread` runs of `width` adjacent elements.
struct Runs {
  int width;
  int spread;
};

Runs runs_of(const SumRowsArgs& args) {
  const bool is_wide = has_whole_vectors(args.x) && has_whole_vectors(args.d);
  return {is_wide ? vector_bytes / size_of(args.x.type) : 1,
          args.indices.columns == 1 ? SumRowsParams::loads : 1};
}

// Where rows are used several times, a slab of x should fit L2. Its runs must still be long.
int64_t most_sharers(const SumRowsArgs& args) {
  constexpr int64_t slab_bytes = 8 << 20;
  constexpr int64_t least_run_bytes = 1024;
  if (args.indices.rows * args.indices.columns <= args.x.rows) return args.d.columns;
  const auto [width, spread] = runs_of(args);
  const uint64_t run = std::max(slab_bytes / std::max<int64_t>(args.x.rows, 1), least_run_bytes);
  return static_cast<int64_t>(std::bit_floor(run)) / (width * spread * size_of(args.x.type));
}

runtime::KernelSource source_of(const SumRowsArgs& args) {
  const auto element = [](DataType type) {
    return fmt::format("Element<DataType::{}>", to_string(type));
  };
  const std::string weight = ops::is_absent(args.weights) ? "void" : element(args.weights.type);
  const auto [width, spread] = runs_of(args);
  return source_of(
      "sum_of_rows", "SumRowsParams",
      fmt::format("sum_rows<{}, {}, {}, {}>", element(args.x.type), weight, width, spread));
}

bool run(const SumRowsArgs& args, IfMissing if_missing) {
  const auto& [x, indices, d, weights, stream, device] = args;
  const std::vector<ops::NamedMatrix> all = checked_matrices(args);
  runtime::Backend& backend = ops::ready_device("sum_rows", all, device, stream);
  check_apart("sum_rows", all, 1);
  if (ops::is_empty(d)) return true;

  SumRowsParams params = {global(x), global(indices), global(weights), global(d)};
  if (!ops::runs_kernels(backend.description())) {
    sum_on_cpu(args, params);
    return true;
  }
  const auto kernel = load(backend, source_of(args), if_missing);
  if (!kernel) return false;
  const auto [width, spread] = runs_of(args);
  const int64_t threads_across = detail::ceil_div(d.columns / width, spread);
  params.sharers = static_cast<int>(std::min(threads_across, most_sharers(args)));
  params.blocks_per_slab =
      static_cast<uint32_t>(detail::ceil_div(d.rows * params.sharers, SumRowsParams::threads));
  const int64_t blocks = params.blocks_per_slab * detail::ceil_div(threads_across, params.sharers);
  ops::launch(*kernel,
              {.grid = {static_cast<uint32_t>(blocks)},
               .block = {SumRowsParams::threads},
               .dependent = true,
               .stream = stream,
               .may_be_plain = true},
              params);
  return true;
}

template <class Args>
void compile(const char* caller, const Args& args) {
  runtime::Backend& backend = ops::device_of(caller, checked_matrices(args), args.device);
  if (ops::runs_kernels(backend.description())) runtime::load_cached(backend, source_of(args));
}

}  // namespace

void route(const RouteArgs& args) { run(args, IfMissing::compile); }

bool try_route(const RouteArgs& args) { return run(args, IfMissing::give_up); }

void warm_route(const RouteArgs& args) { compile("route", args); }

void sum_rows(const SumRowsArgs& args) { run(args, IfMissing::compile); }

bool try_sum_rows(const SumRowsArgs& args) { return run(args, IfMissing::give_up); }

void warm_sum_rows(const SumRowsArgs& args) { compile("sum_rows", args); }

}  // namespace tegula
