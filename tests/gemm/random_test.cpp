// Products drawn at random. TEGULA_TEST_SEED and TEGULA_TEST_COUNT choose which, and how many.
#include <atomic>
#include <cmath>
#include <mutex>
#include <set>

#include <fmt/core.h>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/parallel.hpp"
#include "support/random_cases.hpp"
#include "support/seeds.hpp"

namespace tegula::test {
namespace {

class RandomProducts : public OnDevice {
 protected:
  int usual_count() const {
    if (device().backend().description().is_amd()) return 8;
    return device().name().starts_with("emulated") ? 40 : 2000;
  }

  // Runs a family's products from `first` up to `end`.
  void run_family(int number, int first, int end) {
    constexpr int enough_failures = 20;
    constexpr size_t spare_bytes = size_t{16} << 20;
    if (failures_ >= enough_failures) return;
    const Buffer<std::byte> spare(device(), spare_bytes);
    CaseFamily family(device(), seed_, number);
    for (int i = 0; i < end; ++i) {
      const GemmCase x = family.next();
      if (i < first) continue;
      const std::string wrong = verdict_on(device(), x, {spare.data(), spare.size()});
      count(x);
      if (wrong.empty()) continue;
      ++failures_;
      ADD_FAILURE() << fmt::format(
          "{}\n{}\nTo repeat it alone: TEGULA_TEST_SEED={} TEGULA_TEST_FAMILY={} "
          "TEGULA_TEST_PRODUCT={} test_gemm --gtest_filter='RandomProducts.*/{}'",
          to_string(x), wrong, seed_, number, i, device_test_name({GetParam(), 0}));
      // The rest of the family would tell the same.
      return;
    }
  }

  void print_counts() const {
    fmt::print("{} products ran on {} with seed {}, and used {} distinct kernels. {} failed.\n",
               products_.load(), device().name(), seed_, kernels_.size(), failures_.load());
  }

 private:
  void count(const GemmCase& x) {
    ++products_;
    if (device().name() == "cpu") return;
    const plan::Problem problem = ops::problem_of(args_of(x));
    const auto sources = ops::kernel_sources(
        problem, x.config.empty() ? ops::choose_config(problem, device().backend().description())
                                  : plan::parse_config(x.config).value());
    const std::lock_guard lock(mutex_);
    for (const runtime::KernelSource& source : sources) kernels_.insert(source.text);
  }

  const int seed_ = chosen_seed();
  std::atomic<int> products_ = 0;
  std::atomic<int> failures_ = 0;
  std::mutex mutex_;
  std::set<std::string> kernels_;
};

TEGULA_TEST_ON(RandomProducts, "cpu", "emulated:sm_80", "emulated:sm_90a", "cuda:0",
               TEGULA_EMULATED_AMD);

TEST_P(RandomProducts, MatchTheReference) {
  if (const int family = number_from("TEGULA_TEST_FAMILY", -1); family >= 0) {
    const int product = number_from("TEGULA_TEST_PRODUCT", 0);
    run_family(family, product, product + 1);
  } else {
    // A longer run has both more kernels and more products for each.
    const int count = chosen_count(usual_count());
    // Past this many families, compiling takes longer than checking.
    constexpr int most_families = 320;
    const int size =
        device().name() == "cpu"
            ? 2
            : std::max(3 + static_cast<int>(0.6 * std::sqrt(count)), count / most_families);
    in_parallel(detail::ceil_div(count, size), [&](size_t i) {
      const int number = static_cast<int>(i);
      run_family(number, 0, std::min(size, count - number * size));
    });
  }
  print_counts();
}

}  // namespace
}  // namespace tegula::test
