// What cache policies gain where a kernel gathers from a hot table while much more data streams by.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

#include <fmt/core.h>

#include <tegula/access_property.hpp>
#include <tegula/program.hpp>

#include "backends/cuda/timing.hpp"
#include "base/fail.hpp"
#include "runtime/backend.hpp"
#include "tune/timing.hpp"

namespace tegula {
namespace {

// Eight threads add a row of the table to a row of the input, whose first word names the row.
constexpr const char* source = R"(
#include <tegula/access_property.hpp>
using tegula::access_property;
using tegula::annotated_ptr;

template <class T> using Plain = T*;
template <class T> using Streaming = annotated_ptr<T, access_property::streaming>;
template <class T> using Persisting = annotated_ptr<T, access_property::persisting>;

template <template <class> class Hot, template <class> class Cold>
__global__ void gather(Hot<const uint4> table, unsigned rows, Cold<const uint4> in, Cold<uint4> out) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const uint4 x = in[i];
  const uint4 y = table[__shfl_sync(~0U, x.x, 0, 8) % rows * 8 + i % 8];
  out[i] = make_uint4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
})";

constexpr size_t mebibyte = size_t{1} << 20;
constexpr size_t stream_words = 512 * mebibyte / sizeof(uint32_t);
constexpr size_t row_words = 32;
constexpr uint32_t block_threads = 256;
constexpr uint32_t words_per_thread = 4;
constexpr int rounds = 5;
constexpr int launches_per_round = 20;

struct Variant {
  const char* name;
  const char* entry;
  bool reserves;
};

constexpr Variant variants[] = {{"no policy", "gather<Plain, Plain>", false},
                                {"streaming", "gather<Plain, Streaming>", false},
                                {"+ persisting", "gather<Persisting, Streaming>", false},
                                {"+ reservation", "gather<Persisting, Streaming>", true}};

std::vector<uint32_t> noise(size_t count) {
  std::vector<uint32_t> words(count);
  uint64_t state = count;
  for (uint32_t& word : words) word = (state = state * 6364136223846793005 + 1) >> 32;
  return words;
}

class Experiment {
 public:
  explicit Experiment(Device device) : device_(device), timer_(device) {}

  // The median seconds of a launch, for each variant.
  std::vector<double> measure(size_t table_bytes) {
    const std::vector<uint32_t> words = noise(table_bytes / sizeof(uint32_t));
    const Buffer table(device_, words);
    std::vector<std::vector<double>> times(std::size(variants));
    for (int round = 0; round < rounds; ++round) {
      for (size_t turn = 0; turn < times.size(); ++turn) {
        const size_t i = (turn + round) % times.size();
        times[i].push_back(time(variants[i], table));
        if (round == 0) check(variants[i], words);
      }
    }
    std::vector<double> medians(times.size());
    std::ranges::transform(times, medians.begin(), tuning::median);
    return medians;
  }

 private:
  double time(const Variant& variant, const Buffer<uint32_t>& table) {
    // The end of a reservation demotes the lines that an earlier variant left persisting.
    static_cast<void>(L2Reservation(device_, mebibyte));
    const L2Reservation reservation(device_,
                                    variant.reserves ? table.size() * sizeof(uint32_t) : 0);
    detail::copy(device_, out_.data(), in_.data(), checked_words * sizeof(uint32_t));
    const Kernel kernel = Program(source).kernel(device_, variant.entry);
    timer_.capture([&](Stream stream) {
      kernel.launch({.grid = {stream_words / words_per_thread / block_threads},
                     .block = {block_threads},
                     .stream = stream},
                    table.data(), static_cast<uint32_t>(table.size() / row_words), in_.data(),
                    out_.data());
    });
    timer_.replay(launches_per_round);
    return timer_.replay(launches_per_round) / launches_per_round;
  }

  void check(const Variant& variant, const std::vector<uint32_t>& table) const {
    std::vector<uint32_t> out(checked_words);
    detail::copy(device_, out.data(), out_.data(), checked_words * sizeof(uint32_t));
    for (size_t i = 0; i < checked_words; ++i) {
      const size_t row = input_[i - i % row_words] % (table.size() / row_words);
      if (out[i] != input_[i] + table[row * row_words + i % row_words]) {
        fail(ErrorCode::device_fault, "{}: word {} is wrong.", variant.name, i);
      }
    }
  }

  static constexpr size_t checked_words = mebibyte;

  Device device_;
  backends::cuda::GraphTimer timer_;
  std::vector<uint32_t> input_ = noise(stream_words);
  Buffer<uint32_t> in_{device_, input_};
  Buffer<uint32_t> out_{device_, stream_words};
};

void run() {
  const Device device = Device::preferred();
  Experiment experiment(device);
  const plan::DeviceDescription& card = device.backend().description();
  fmt::print("{}: {} MiB of L2, of which {:.1f} can be reserved.\n", card.model,
             card.l2_bytes >> 20,
             static_cast<double>(L2Reservation(device, SIZE_MAX).bytes()) / mebibyte);
  fmt::print("Microseconds to read 512 MiB, gather as much and write as much, and the speed-up:\n");
  fmt::print("table MiB");
  for (const Variant& variant : variants) fmt::print("{:>16}", variant.name);
  for (const size_t table : {4, 8, 16, 24, 32, 48}) {
    const std::vector<double> seconds = experiment.measure(table * mebibyte);
    fmt::print("\n{:>9}", table);
    for (const double own : seconds) fmt::print("{:>10.1f} {:.2f}x", own * 1e6, seconds[0] / own);
  }
  fmt::print("\n");
}

}  // namespace
}  // namespace tegula

int main() try { tegula::run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "hot_table: %s\n", error.what());
  return 1;
}
