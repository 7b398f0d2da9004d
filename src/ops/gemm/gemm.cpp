#include <tegula/gemm.hpp>

#include <fmt/core.h>

#include "ops/gemm/checks.hpp"
#include "ops/gemm/cpu.hpp"
#include "ops/gemm/plan_cache.hpp"
#include "ops/gemm/tensors.hpp"
#include "ops/gemm/tuned_configs.hpp"
#include "ops/gemm/workspace.hpp"

namespace tegula {
namespace {

void run_or_replace(const ops::PreparedGemm& prepared, runtime::Backend& backend,
                    const ops::Product& product, const GemmArgs& args) {
  try {
    prepared.run(product, args);
  } catch (const runtime::Refusal& refusal) {
    run_or_replace(*ops::prepare_instead(backend, prepared.problem(), prepared.config(), refusal),
                   backend, product, args);
  }
}

// `likely` spares a planned call the search of the cache. Returns false if it gave up.
bool run(const GemmArgs& args, const ops::PreparedGemm* likely,
         ops::IfMissing if_missing = ops::IfMissing::compile) {
  ops::check_description(args);
  if (ops::writes_nothing(args)) {
    // A product with no K fills an output.
    bool has_run = true;
    const auto fill = [&](const Matrix& output, const epilogue::Expression& value = {}) {
      const DataType other = output.type == DataType::f64 ? output.type : DataType::i8;
      const DataType input = detail::is_product(args.a.type, output.type) ? args.a.type : other;
      has_run = has_run && run({.a = {nullptr, input, output.rows, 0},
                                .b = {nullptr, input, 0, output.columns},
                                .d = output,
                                .stream = args.stream,
                                .options = args.options,
                                .epilogue = value},
                               nullptr, if_missing);
    };
    for (const ops::Step& step : args.epilogue.steps()) {
      if (is_total(step.term) && ops::is_empty(args.d))
        fill(ops::writable(step.tensor), kernels::start_of_total<double>(takes_maximum(step.term)));
    }
    // With no groups at all, every row is spare.
    if (!ops::is_empty(args.d)) ops::for_each_zeroed(args, fill);
    return has_run;
  }
  ops::check_pointers(args);
  runtime::Backend& backend = ops::device_of(args);
  if (backend.uses_host_memory()) ops::wait_for_stream(args);
  if (!ops::runs_kernels(backend.description())) {
    ops::cpu_gemm(args);
    return true;
  }

  const ops::Product product = ops::normalize(args);
  if (likely != nullptr && likely->serves(backend, product.problem)) {
    run_or_replace(*likely, backend, product, args);
    return true;
  }
  const auto prepared = ops::prepare(backend, product.problem, if_missing);
  if (prepared) run_or_replace(*prepared, backend, product, args);
  return prepared != nullptr;
}

}  // namespace

void gemm(const GemmArgs& args) { run(args, nullptr); }

bool try_gemm(const GemmArgs& args) { return run(args, nullptr, ops::IfMissing::give_up); }

size_t workspace_size(const GemmArgs& args) {
  const plan::Problem problem = ops::problem_of(args);
  const runtime::Backend& backend = ops::device_of(args);
  if (ops::writes_nothing(args) || !ops::runs_kernels(backend.description())) return 0;
  const plan::DeviceDescription& device = backend.description();
  const plan::Config config = ops::choose_config(problem, device);
  return ops::workspace_size(
      workspace_of(config, problem, worker_limit(config, problem, device)).bytes());
}

std::string describe(const GemmArgs& args) {
  const plan::Problem problem = ops::problem_of(args);
  const runtime::Backend& backend = ops::device_of(args);
  if (ops::writes_nothing(args) || !ops::runs_kernels(backend.description())) {
    return fmt::format(
        "problem:   {}\ndevice:    {}\nkernel:    {}\n", to_string(problem), backend.name(),
        ops::writes_nothing(args) ? "none, since D is empty"
                                  : fmt::format("the CPU's, summing in {}",
                                                to_string(detail::sum_type(problem.input()))));
  }
  const plan::DeviceDescription& device = backend.description();
  std::string text = plan::explain(ops::choose_config(problem, device), problem, device);
  text += ops::note_on_tuning(problem, device);
  if (ops::normalize(args).transposed) {
    text +=
        "note:      D is column-major, so this is the transposed product, with A and B exchanged\n";
  }
  return text;
}

struct Plan::State {
  GemmArgs args;
  std::shared_ptr<const ops::PreparedGemm> prepared;
  // Kept, since tuning may change what later plans choose.
  size_t workspace_size;
  std::string description;
};

Plan::Plan(const GemmArgs& args) {
  State state = {args, nullptr, tegula::workspace_size(args), tegula::describe(args)};
  runtime::Backend& backend = ops::device_of(args);
  if (!ops::writes_nothing(args) && ops::runs_kernels(backend.description())) {
    state.prepared = ops::prepare(backend, ops::problem_of(args));
  }
  if (args.c == ConstMatrix{}) state.args.c = args.d;
  state_ = std::make_shared<const State>(std::move(state));
}

void Plan::run(const PlanArgs& args) const {
  GemmArgs call = state_->args;
  call.a.data = args.a;
  call.b.data = args.b;
  call.c.data = args.c;
  call.d.data = args.d;
  call.alpha = args.alpha;
  call.beta = args.beta;
  call.stream = args.stream;
  call.workspace = args.workspace;
  if (args.epilogue) call.epilogue = *args.epilogue;
  if (args.gate != nullptr) call.gate.data = args.gate;
  if (args.scale_a != nullptr) call.scale_a.data = args.scale_a;
  if (args.scale_b != nullptr) call.scale_b.data = args.scale_b;
  if (args.scale_gate != nullptr) call.scale_gate.data = args.scale_gate;
  if (args.offsets != nullptr && call.groups) call.groups->offsets = args.offsets;
  if (args.a_rows != nullptr && call.a_rows) call.a_rows = {args.a_rows, call.a_rows->size()};
  tegula::run(call, state_->prepared.get());
}

size_t Plan::workspace_size() const { return state_->workspace_size; }

std::string Plan::describe() const { return state_->description; }

}  // namespace tegula
