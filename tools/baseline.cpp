#include "tools/baseline.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/fail.hpp"
#include "tools/console.hpp"
#include "tune/error_bound.hpp"
#include "tune/timing.hpp"

namespace tegula::tools {

using tuning::Contender;
using tuning::Workbench;

namespace {

// With the launch and the wait, so it is only a rough figure.
double seconds_of_call(const Workbench& workbench, const Contender& contender) {
  const auto start = std::chrono::steady_clock::now();
  contender(workbench.args());
  workbench.device().synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

bool baseline_fuses(std::span<const Stage> epilogue) {
  using enum Stage;
  if (!epilogue.empty() && epilogue.front() == bias) epilogue = epilogue.subspan(1);
  return epilogue.empty() ||
         (epilogue.size() == 1 && (epilogue.front() == relu || epilogue.front() == gelu_tanh));
}

double baseline_roundoff(const Shape& shape) {
  return 4 * tuning::unit_roundoff(addend_type(shape));
}

std::unique_ptr<Baseline> find_baseline(Device device) {
  std::string reason = device.name() + " is not an NVIDIA GPU";
  if (device.name().starts_with("cuda:")) {
#ifdef TEGULA_HAS_CUBLASLT
    try {
      return load_cublaslt(device);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unavailable) throw;
      reason = error.what();
    }
#else
    reason = "this build did not find cublasLt.h";
#endif
  }
  note("Timing without cuBLASLt: " + reason);
  return nullptr;
}

std::optional<Contender> fastest_algorithm(const Workbench& workbench,
                                           const std::vector<Contender>& algorithms,
                                           double round_seconds) {
  constexpr size_t finalist_count = 3;
  constexpr double hopeless_factor = 3;
  std::vector<Contender> working;
  std::vector<double> seconds;
  double quickest_call = INFINITY;
  for (const Contender& algorithm : algorithms) {
    try {
      // The first call may load code or allocate, which a capture does not allow.
      algorithm(workbench.args());
    } catch (const Error& error) {
      note(fmt::format("passing over an algorithm: {}", error.what()));
      continue;
    }
    workbench.device().synchronize();
    // Some algorithms take a hundred times as long as the best, and a graph of them whole seconds.
    const double call =
        std::min(seconds_of_call(workbench, algorithm), seconds_of_call(workbench, algorithm));
    quickest_call = std::min(quickest_call, call);
    if (call > hopeless_factor * quickest_call) continue;
    working.push_back(algorithm);
    seconds.push_back(time_briefly(workbench, algorithm, round_seconds / 16));
  }
  if (working.empty()) return std::nullopt;
  std::vector<Contender> finalists;
  for (const size_t i : tuning::fastest(seconds, finalist_count)) finalists.push_back(working[i]);
  if (finalists.size() == 1) return finalists[0];
  return finalists[tuning::fastest(race(workbench, finalists, {3, round_seconds / 8}), 1)[0]];
}

}  // namespace tegula::tools
