#include "tune/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

#include "backends/cuda/timing.hpp"
#include "ops/gemm/checks.hpp"

namespace tegula::tuning {
namespace {

// A graph holds whole turns of the operands' copies, and lasts long enough to hide the gap of a few
// microseconds between two replays.
struct GraphLength {
  double least_calls;
  double most_calls;  // before rounding up to whole turns
  double seconds;
};

constexpr GraphLength race_graph = {8, 64, 1e-3};
// Each call adds to the cost of building the graph, which a sweep pays thousands of times.
constexpr GraphLength brief_graph = {2, 32, 0.3e-3};

int calls_in_graph(const Workbench& workbench, const GraphLength& length) {
  const plan::DeviceDescription& device = workbench.device().backend().description();
  const double least_seconds =
      std::max(multiply_adds(workbench.args()) / plan::peak_multiply_adds(device),
               static_cast<double>(workbench.copy_bytes()) / device.memory_bandwidth);
  const double calls =
      std::clamp(length.seconds / least_seconds, length.least_calls, length.most_calls);
  return detail::round_up(static_cast<int>(calls), workbench.copies());
}

// Repeats one contender: on an NVIDIA GPU by replaying a graph, and elsewhere by calling it.
class Repeater {
 public:
  Repeater(const Workbench& workbench, const Contender& contender, const GraphLength& length) {
    if (const Device device = workbench.device(); !device.name().starts_with("cuda:")) {
      replay_ = [&workbench, &contender, device, args = workbench.args()](int count) {
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < count; ++i) {
          contender(args);
          workbench.space(args.stream);
        }
        device.synchronize();
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      };
    } else {
      calls_ = calls_in_graph(workbench, length);
      const auto timer = std::make_shared<backends::cuda::GraphTimer>(workbench.device());
      timer->capture([&](Stream stream) {
        for (int call = 0; call < calls_; ++call) {
          GemmArgs args = workbench.args(call);
          args.stream = stream;
          contender(args);
          workbench.space(stream);
        }
      });
      replay_ = [timer](int count) { return timer->replay(count); };
    }
    replay_seconds_ = replay_(1);
  }

  // Runs for about this long, and returns the seconds a call.
  double run_for(double seconds) {
    constexpr double most_replays = 1e6;
    const double count = std::clamp(std::round(seconds / replay_seconds_), 1.0, most_replays);
    replay_seconds_ = replay_(static_cast<int>(count)) / count;
    return replay_seconds_ / calls_;
  }

 private:
  std::function<double(int)> replay_;
  int calls_ = 1;
  double replay_seconds_ = 0;
};

}  // namespace

double time_briefly(const Workbench& workbench, const Contender& contender, double round_seconds) {
  return Repeater(workbench, contender, brief_graph).run_for(round_seconds);
}

std::vector<double> race(const Workbench& workbench, std::span<const Contender> contenders,
                         Rounds rounds) {
  std::vector<Entrant> entrants;
  for (const Contender& contender : contenders) entrants.push_back({&workbench, contender});
  return race(entrants, rounds);
}

std::vector<double> race(std::span<const Entrant> entrants, Rounds rounds) {
  std::vector<Repeater> repeaters;
  for (const auto& [workbench, contender] : entrants) {
    // The first replay includes the graph's upload, so one more sizes the first lead-in.
    repeaters.emplace_back(*workbench, contender, race_graph).run_for(rounds.seconds / 100);
  }
  std::vector<size_t> order(entrants.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(std::random_device{}());
  std::vector<std::vector<double>> times(entrants.size());
  for (int round = 0; round < rounds.count; ++round) {
    std::ranges::shuffle(order, random);
    for (const size_t i : order) {
      repeaters[i].run_for(rounds.seconds);
      times[i].push_back(repeaters[i].run_for(rounds.seconds));
    }
  }
  std::vector<double> medians(times.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

std::vector<size_t> fastest(std::span<const double> seconds, size_t count) {
  std::vector<size_t> order(seconds.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return seconds[i]; });
  order.resize(std::min(count, order.size()));
  return order;
}

double geometric_mean(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return std::exp(sum / static_cast<double>(values.size()));
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double multiply_adds(const GemmArgs& args) {
  const int64_t products = (args.groups ? 1 : args.d.batch) * (ops::is_gated(args) ? 2 : 1);
  return static_cast<double>(products * args.d.rows * args.d.columns) *
         static_cast<double>(args.a.columns);
}

}  // namespace tegula::tuning
