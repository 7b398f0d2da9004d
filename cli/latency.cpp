#include <chrono>
#include <cstdlib>

#include "backends/cuda/timing.hpp"
#include "base/fail.hpp"
#include "inputs.hpp"
#include "ops/gemm/launches.hpp"
#include "output.hpp"
#include "peer.hpp"
#include "runtime/kernel_cache.hpp"
#include "tools/baseline.hpp"
#include "tune/kernel_set.hpp"
#include "tune/timing.hpp"

namespace tegula::cli {
namespace {

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void time_kernel(runtime::Backend& backend, const runtime::KernelSource& source) {
  const runtime::Compiler& compiler = backend.compiler();
  const runtime::DiskCache cache(tuning::folder_or_default(""));
  const double compile = seconds_of([&] { compiler.compile(source); });
  runtime::compile_into(cache, compiler, source);
  std::unique_ptr<runtime::Kernel> kernel;
  const double load =
      seconds_of([&] { kernel = backend.load(runtime::compile_cached(compiler, source)); });
  say(fmt::format("{}: compiles in {:.0f} ms, loads from the disk cache in {:.2f} ms", source.entry,
                  compile * 1e3, load * 1e3));
}

void time_calls(const Shape& shape, Device device) {
  // A burst is far shorter than the driver's queue, so no call waits for the GPU.
  constexpr int burst_calls = 100;
  constexpr int bursts = 31;
  tuning::Workbench workbench(device);
  workbench.load(model_of(shape));
  const backends::cuda::GraphTimer stream_owner(device);
  const Plan plan(workbench.args());
  const auto planned = [&](const GemmArgs& args) {
    plan.run({.a = args.a.data, .b = args.b.data, .d = args.d.data, .stream = args.stream});
  };
  std::vector<std::pair<std::string, tuning::Contender>> callers = {{"Plan::run", planned},
                                                                    {"tegula::gemm", gemm}};
  const std::unique_ptr<tools::Baseline> baseline = tools::find_baseline(device);
  std::vector<tuning::Contender> algorithms;
  if (baseline && !shape.gate && is_same_product(peer_of(shape).shape, shape)) {
    algorithms = baseline->algorithms(shape, workbench);
  }
  if (!algorithms.empty()) callers.emplace_back("cublasLtMatmul", algorithms.front());

  std::vector<GemmArgs> calls;
  for (int i = 0; i < burst_calls; ++i) {
    calls.emplace_back(workbench.args(i)).stream = stream_owner.stream();
  }
  std::vector<std::vector<double>> times(callers.size());
  for (int burst = 0; burst < bursts; ++burst) {
    for (size_t i = 0; i < callers.size(); ++i) {
      times[i].push_back(seconds_of([&] {
        for (const GemmArgs& args : calls) callers[i].second(args);
      }));
      device.synchronize(stream_owner.stream());
    }
  }
  for (size_t i = 0; i < callers.size(); ++i) {
    const double seconds = tuning::median(times[i]);
    const std::string share =
        algorithms.empty()
            ? ""
            : fmt::format(", {:.2f} of cuBLASLt's", seconds / tuning::median(times.back()));
    say(fmt::format("{:<15} {} us of host time a call{}", callers[i].first,
                    microseconds(seconds / burst_calls), share));
  }
}

}  // namespace

int run_latency(const ProductFlags& flags) {
  // The driver and NVRTC have a cache of their own, which would hide the cost of a cold compile.
  setenv("CUDA_CACHE_DISABLE", "1", 1);  // NOLINT(concurrency-mt-unsafe)
  const Shape shape = shape_of(flags);
  const Device device = device_named(flags.device);
  runtime::Backend& backend = device.backend();
  const plan::Config config = config_of(shape, backend.description());
  say(fmt::format("{} on {}: {}", shape.name, device.name(), to_string(config)));
  // Starts the device, which is no part of a kernel's load.
  device.synchronize();
  for (const runtime::KernelSource& source : ops::kernel_sources(problem_of(shape), config)) {
    time_kernel(backend, source);
  }
  if (device.name().starts_with("cuda:")) time_calls(shape, device);
  return exit_fine;
}

}  // namespace tegula::cli
