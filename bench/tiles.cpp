// Times the kernels of examples/tiles on a GPU: the batched GEMM against cuBLASLt, and the others
// against a copy. Each result is checked first. Run it from the root of the repository.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>

#include <tegula/tile.hpp>

#include "backends/cuda/timing.hpp"
#include "backends/emulator/process.hpp"
#include "base/fail.hpp"
#include "output.hpp"
#include "tools/baseline.hpp"
#include "tools/shape_text.hpp"
#include "tune/timing.hpp"

namespace tegula::bench {
namespace {

using cli::say;
using tile::extents;
using tile::tensor_span;

constexpr tuning::Rounds rounds = {5, 0.025};
constexpr int64_t tensor_bytes = 1 << 30;

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// An instance of one of the examples.
struct Example {
  std::string file;
  std::string function;
  std::vector<std::string> defines = {};
  bool takes_pointers = false;

  std::string name() const { return defines.empty() ? function : function + " " + defines[0]; }

  tile::Kernel compile(Device device) const {
    return {device, Program::from_file("examples/tiles/" + file + ".cu", defines), function};
  }
};

template <class T, class Void>
tensor_span<T, 3> span_of(const BasicMatrix<Void>& m) {
  return {static_cast<T*>(m.data),
          {extents{m.batch, m.rows, m.columns},
           extents{m.batch_stride, m.row_stride, m.column_stride}}};
}

tuning::Contender contender_of(const tile::Kernel& gemm, bool takes_pointers) {
  return [=, blocks = gemm.resident_blocks()](const GemmArgs& args) {
    const tile::LaunchArgs launch = {.grid = {blocks}, .stream = args.stream};
    const auto a = span_of<const half_t>(args.a);
    const auto b = span_of<const half_t>(args.b);
    const auto d = span_of<half_t>(args.d);
    if (!takes_pointers) return gemm.launch(launch, a, b, d);
    gemm.launch(launch, a.data(), b.data(), d.data(), d.extent(0), d.extent(1), d.extent(2),
                a.extent(2));
  };
}

void time_products(Device device, const std::vector<Example>& examples) {
  std::vector<tuning::Contender> ours;
  for (const Example& example : examples) {
    const double seconds = seconds_of(
        [&] { ours.push_back(contender_of(example.compile(device), example.takes_pointers)); });
    say(fmt::format("tile {}: {} compiles cold in {:.2f} s", ours.size(), example.name(), seconds));
  }
  const std::unique_ptr<tools::Baseline> baseline = tools::find_baseline(device);
  if (!baseline) fail(ErrorCode::unavailable, "the products need cuBLASLt to race against.");

  say(fmt::format("\n{:<32} {:>16}  each tile's us, and the ratio", "", baseline->name() + " us"));
  tuning::Workbench workbench(device);
  std::vector<std::vector<double>> ratios(ours.size());
  for (const auto& [batch, size, k] :
       {std::tuple(1, 4096, 4096), {1, 8192, 8192}, {8, 2048, 2048}, {16, 2048, 512}}) {
    tools::Shape shape = {.batch = batch, .m = size, .n = size, .k = k, .b = tools::Layout::row};
    shape.input = shape.output = DataType::f16;
    workbench.load(model_of(shape));
    std::vector<tuning::Contender> all = ours;
    all.push_back(
        tools::fastest_algorithm(workbench, baseline->algorithms(shape, workbench), rounds.seconds)
            .value());
    for (size_t i = 0; i < all.size(); ++i) {
      const double extra = i < ours.size() ? 0 : tools::baseline_roundoff(shape);
      const std::string wrong = workbench.check(all[i], extra).wrong;
      if (!wrong.empty()) fail(ErrorCode::device_fault, "contender {}: {}", i + 1, wrong);
    }
    const std::vector<double> seconds = race(workbench, all, rounds);
    std::string line = fmt::format("{:<32} {:>16.1f}", to_string(shape), seconds.back() * 1e6);
    for (size_t i = 0; i < ours.size(); ++i) {
      ratios[i].push_back(seconds.back() / seconds[i]);
      line += fmt::format("  {:>7.1f} {:.3f}", seconds[i] * 1e6, ratios[i].back());
    }
    say(line);
  }
  std::string line = fmt::format("{:<49}", "geometric mean");
  for (const auto& of_one : ratios)
    line += fmt::format("{:>15.3f}", tuning::geometric_mean(of_one));
  say(line);
}

// The median seconds a call, by the products' method.
double time_calls(Device device, const std::function<void(Stream)>& call) {
  constexpr int calls = 8;
  backends::cuda::GraphTimer timer(device);
  timer.capture([&](Stream stream) {
    for (int i = 0; i < calls; ++i) call(stream);
  });
  const int replays = std::max(1, static_cast<int>(rounds.seconds / timer.replay()));
  timer.replay(replays);
  std::vector<double> seconds(rounds.count);
  for (double& each : seconds) each = timer.replay(replays) / replays / calls;
  return tuning::median(seconds);
}

// Bytes read and written a second, by the faster of the driver's copy and a plain kernel.
double copy_bandwidth(Device device) {
  const Buffer<char> from(device, tensor_bytes);
  const Buffer<char> to(device, tensor_bytes);
  const auto time_copy = [&](size_t bytes) {
    std::vector<double> seconds(51);
    for (double& each : seconds) {
      each = seconds_of([&] { detail::copy(device, to.data(), from.data(), bytes); });
    }
    return tuning::median(seconds);
  };
  // A copy of one byte is all overhead.
  const double by_driver = 2.0 * tensor_bytes / (time_copy(tensor_bytes) - time_copy(1));

  constexpr uint32_t threads = 256;
  const Kernel copy = Program(R"(
      __global__ void copy(const float4* from, float4* to) {
        const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        to[i] = from[i];
      })")
                          .kernel(device, "copy");
  const double by_kernel =
      2.0 * tensor_bytes / time_calls(device, [&](Stream stream) {
        copy.launch(
            {.grid = {tensor_bytes / vector_bytes / threads}, .block = {threads}, .stream = stream},
            from.data(), to.data());
      });
  say(fmt::format("\ncopy of 1 GiB: {:.0f} GB/s by the driver, {:.0f} GB/s by a plain kernel",
                  by_driver / 1e9, by_kernel / 1e9));
  return std::max(by_driver, by_kernel);
}

// The kernels that are bound by memory, each on tensors of 1 GiB.
template <class T>
class Streams {
 public:
  Streams(Device device, double bandwidth) : device_(device), bandwidth_(bandwidth) {
    std::mt19937 random;
    std::normal_distribution<float> normal;
    for (T& value : pool_) value = normal(random);
    for (int64_t at = 0; at < 2 * count; at += pool_size) {
      detail::copy(device, in_.data() + at, pool_.data(),
                   std::min(pool_size, 2 * count - at) * sizeof(T));
    }
  }

  void vector_add(int size) {
    const auto launch = [&](const tile::Kernel& kernel, Stream stream) {
      kernel.launch({{static_cast<uint32_t>(count / size)}, stream}, input(0, count),
                    input(count, count), output(count));
    };
    report({"vector_add", fmt::format("vector_add<{}, {}>", type, size)}, 3, launch,
           [&](int64_t i) { return value(i) + value(count + i); });
  }

  void transpose(int rows, int columns) {
    constexpr int64_t height = 16384;
    constexpr int64_t width = count / height;
    const auto launch = [&](const tile::Kernel& kernel, Stream stream) {
      const Dim3 grid = {static_cast<uint32_t>(width / columns),
                         static_cast<uint32_t>(height / rows)};
      kernel.launch({grid, stream}, input(0, height, width), output(width, height));
    };
    report({"transpose", fmt::format("transpose_matrix<{}, {}, {}>", type, rows, columns)}, 2,
           launch, [&](int64_t i) { return value(i % height * width + i / height); });
  }

  void layer_norm(int rows, int width) {
    constexpr float epsilon = 1e-5F;
    const auto launch = [&](const tile::Kernel& kernel, Stream stream) {
      kernel.launch({{static_cast<uint32_t>(count / width / rows)}, stream},
                    input(0, count / width, width), input(count, width),
                    input(count + width, width), output(count / width, width), epsilon);
    };
    const auto expected = [&](int64_t i) {
      const double mean = row_sum(i, width, [](double x) { return x; }) / width;
      const double squares = row_sum(i, width, [&](double x) { return std::pow(x - mean, 2); });
      return (value(i) - mean) / std::sqrt(squares / width + epsilon) * value(count + i % width) +
             value(count + width + i % width);
    };
    report({"layer_norm", fmt::format("layer_norm<{}, {}, {}>", type, rows, width)}, 2, launch,
           expected, 1);
  }

  void softmax(int rows, int width) {
    const auto launch = [&](const tile::Kernel& kernel, Stream stream) {
      kernel.launch({{static_cast<uint32_t>(count / width / rows)}, stream},
                    input(0, count / width, width), output(count / width, width));
    };
    const auto expected = [&](int64_t i) {
      return std::exp(value(i)) / row_sum(i, width, [](double x) { return std::exp(x); });
    };
    report({"softmax", fmt::format("softmax<{}, {}, {}>", type, rows, width)}, 2, launch, expected);
  }

  void running_sum(int rows, int width) {
    const auto launch = [&](const tile::Kernel& kernel, Stream stream) {
      kernel.launch({{static_cast<uint32_t>(count / width / rows)}, stream},
                    input(0, count / width, width), output(count / width, width));
    };
    const auto expected = [&](int64_t i) {
      double sum = 0;
      for (int64_t j = i - i % width; j <= i; ++j) sum += value(j);
      return sum;
    };
    report({"running_sum", fmt::format("running_sum<{}, {}, {}>", type, rows, width)}, 2, launch,
           expected, std::sqrt(width));
  }

 private:
  static constexpr const char* type = sizeof(T) == 2 ? "half_t" : "float";
  static constexpr int64_t count = tensor_bytes / sizeof(T);
  // The inputs repeat this many values. It is prime, so no two rows are alike.
  static constexpr int64_t pool_size = 4'194'301;

  double value(int64_t i) const { return pool_[i % pool_size]; }

  // Over the row that holds element i.
  double row_sum(int64_t i, int width, const std::function<double(double)>& term) const {
    double sum = 0;
    for (int j = 0; j < width; ++j) sum += term(value(i - i % width + j));
    return sum;
  }

  auto input(int64_t start, auto... sizes) const {
    return tensor_span(in_.data() + start, extents{sizes...});
  }

  auto output(auto... sizes) const { return tensor_span(out_.data(), extents{sizes...}); }

  // The kernel moves `tensors` of them. An error is relative to the value, or to `scale` if larger.
  void report(const Example& example, int tensors,
              const std::function<void(const tile::Kernel&, Stream)>& launch,
              const std::function<double(int64_t)>& expected, double scale = 0x1p-14) {
    constexpr double tolerance = sizeof(T) == 2 ? 0x1p-10 : 1e-5;
    std::vector<int64_t> samples = {0, count - 1};
    for (std::mt19937 random; samples.size() < 256;) samples.push_back(random() % count);
    T got = NAN;
    for (const int64_t i : samples) detail::copy(device_, out_.data() + i, &got, sizeof(T));
    const tile::Kernel kernel = example.compile(device_);
    launch(kernel, nullptr);
    for (const int64_t i : samples) {
      detail::copy(device_, &got, out_.data() + i, sizeof(T));
      const double wanted = expected(i);
      if (std::abs(got - wanted) <= tolerance * std::max(std::abs(wanted), scale)) continue;
      fail(ErrorCode::device_fault, "{}: element {} is {}, not {}.", example.name(), i, +got,
           wanted);
    }
    const double seconds = time_calls(device_, [&](Stream stream) { launch(kernel, stream); });
    const double rate = tensors * static_cast<double>(tensor_bytes) / seconds;
    say(fmt::format("{:<60} {:>7.1f} us {:>5.0f} GB/s {:>5.1f}% of the copy", example.name(),
                    seconds * 1e6, rate / 1e9, 100 * rate / bandwidth_));
  }

  Device device_;
  double bandwidth_;
  std::vector<T> pool_ = std::vector<T>(pool_size);
  Buffer<T> in_{device_, 2 * count};
  Buffer<T> out_{device_, count};
};

template <class T>
void time_streams(Device device, double bandwidth) {
  Streams<T> streams(device, bandwidth);
  streams.vector_add(2048);
  streams.transpose(128, 64);
  for (const int width : {1024, 4096}) {
    const int rows = 16384 / sizeof(T) / width;
    streams.layer_norm(rows, width);
    streams.softmax(rows, width);
    streams.running_sum(rows, width);
  }
}

void run() {
  const backends::emulator::TemporaryDirectory empty_cache;
  setenv("TEGULA_CACHE_DIR", empty_cache.path().c_str(), 1);
  const Device device("cuda:0");
  say(device.backend().description().model);
  time_products(
      device, {{"batched_gemm", "batched_gemm<half_t, 1, 128, 256, 64>"},
               {"batched_gemm", "batched_gemm<half_t, 1, 256, 256, 64>", {"TEGULA_TILE_CLUSTER=2"}},
               {"batched_gemm", "dense_batched_gemm<half_t, 1, 128, 256, 64>", {}, true}});
  const double bandwidth = copy_bandwidth(device);
  time_streams<float>(device, bandwidth);
  time_streams<half_t>(device, bandwidth);
}

}  // namespace
}  // namespace tegula::bench

int main() try { tegula::bench::run(); } catch (const std::exception& error) {
  tegula::cli::note(error.what());
  return 1;
}
