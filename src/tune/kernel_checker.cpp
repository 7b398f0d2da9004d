#include <algorithm>
#include <array>
#include <vector>

#include <fmt/core.h>

#include "base/parallel.hpp"
#include "runtime/kernel_cache.hpp"
#include "tune/checker.hpp"

namespace tegula::tuning {
namespace {

using checking::block_threads;
using checking::Tally;
using detail::ceil_div;

class KernelChecker final : public Checker {
 public:
  explicit KernelChecker(runtime::Backend& backend)
      : backend_(backend),
        most_blocks_(backend.description().sm_count * blocks_per_sm),
        block_tallies_(backend.allocate(most_blocks_ * sizeof(Tally))) {
    parallel_for(std::ssize(kernels_), [&](int64_t step) {
      kernels_[step] = runtime::load_cached(
          backend, {.text = "#include <tegula/device/kernels/check/kernels.hpp>\n",
                    .entry = fmt::format("{0}kernel<{0}{1}Params>",
                                         "tegula::detail::checking::", step_names[step])});
    });
  }

  void fill(const checking::FillParams& params) override {
    launch(fill_step, params, ceil_div(params.count, block_threads));
  }

  void poison(const checking::PoisonParams& params) override {
    launch(poison_step, params, ceil_div(params.count, block_threads));
  }

  void compute_reference(const checking::ReferenceParams& params) override {
    launch(reference_step, params, params.tiles(), 2 * checking::reference_slice_bytes);
  }

  Tally compare(const checking::CompareParams& params) override {
    checking::CompareParams with_output = params;
    with_output.block_tallies = static_cast<Tally*>(block_tallies_.get());
    std::vector<Tally> tallies(launch(compare_step, with_output,
                                      ceil_div(params.batch * params.m * params.n, block_threads),
                                      block_threads * sizeof(Tally)));
    backend_.copy(tallies.data(), block_tallies_.get(), tallies.size() * sizeof(Tally));
    Tally total;
    for (const Tally& tally : tallies) total.add(tally);
    return total;
  }

 private:
  enum Step { fill_step, poison_step, reference_step, compare_step };

  static constexpr std::array step_names = {"Fill", "Poison", "Reference", "Compare"};
  static constexpr int64_t blocks_per_sm = 8;

  // Returns the number of blocks launched.
  template <class Params>
  int64_t launch(Step step, Params params, int64_t useful_blocks, int shared_bytes = 0) {
    const int64_t blocks = std::clamp<int64_t>(useful_blocks, 1, most_blocks_);
    void* argument = &params;
    kernels_[step]->launch({.grid = {static_cast<uint32_t>(blocks)},
                            .block = {block_threads},
                            .shared_bytes = shared_bytes},
                           &argument);
    return blocks;
  }

  runtime::Backend& backend_;
  int64_t most_blocks_;
  std::shared_ptr<void> block_tallies_;
  std::array<std::shared_ptr<const runtime::Kernel>, step_names.size()> kernels_;
};

}  // namespace

std::unique_ptr<Checker> make_kernel_checker(runtime::Backend& backend) {
  return std::make_unique<KernelChecker>(backend);
}

}  // namespace tegula::tuning
