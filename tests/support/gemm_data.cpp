#include "support/gemm_data.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "ops/gemm/prepared.hpp"
#include "support/fences.hpp"
#include "support/formula.hpp"
#include "support/gemm_reference.hpp"
#include "support/guarded_matrix.hpp"
#include "support/packed_data.hpp"
#include "support/parallel.hpp"

namespace tegula::test {
namespace {

class Values {
 public:
  explicit Values(const GemmCase& x)
      : integers_(x.integers), random_(x.m * 31 + x.n * 7 + x.k + x.seed) {}

  void fill_operand(const Matrix& x) {
    if (integers_) return fill(x, [&] { return below(7) - 3; });
    if (x.type == DataType::i8) return fill(x, [&] { return below(256) - 128; });
    fill(x, [&] { return normal_(random_); });
  }

  // Few enough bits that scaled sums of small integers stay exact.
  void fill_scales(const Matrix& x) {
    if (integers_) return fill(x, [&] { return std::ldexp(2 + below(2), below(4) - 3); });
    fill(x, [&] { return std::exp2(normal_(random_) - 3); });
  }

  // Every type holds these.
  void fill_tensor(const Matrix& x) {
    const bool is_integer = x.type == DataType::i8 || x.type == DataType::i32;
    fill(x, [&] { return (below(15) - 7) / (is_integer ? 1.0 : 4.0); });
  }

 private:
  int below(int limit) { return static_cast<int>(uint64_t{random_()} * limit >> 32); }

  bool integers_;
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
};

void erase_row(Matrix x, int64_t row) {
  x.data = address_of(x, {.row = row});
  x.rows = std::min<int64_t>(x.rows, 1);
  erase(x);
}

void erase_what_no_group_takes(const GemmCase& x, const GemmMatrices& views) {
  const bool along_m = x.axis == Groups::Axis::m;
  std::vector<bool> is_taken(along_m ? x.m : x.k);
  int group = 0;
  for (const Part& part : parts_of(x)) {
    const Range range = along_m ? part.rows : part.depth;
    if (group++ == x.nan_group) continue;
    std::fill(is_taken.begin() + range.begin, is_taken.begin() + range.end, true);
  }
  for (int64_t i = 0; i < std::ssize(is_taken); ++i) {
    if (is_taken[i]) continue;
    erase_row(along_m ? views.a : views.a.transposed(), i);
    if (along_m) continue;
    erase_row(views.b, i);
    if (x.gate) erase_row(views.gate, i);
  }
}

void run(Device device, const GemmCase& x, const GemmData& data, const GemmArgs& args) {
  std::optional<Fences> fences;
  if (device.backend().uses_host_memory()) {
    fences.emplace(GemmMatrices(x, data.memory().data()).unused_pages, to_string(x));
  }
  if (x.config.empty()) return gemm(args);
  const plan::Config config = plan::parse_config(x.config).value();
  plan::Problem problem = ops::problem_of(args);
  if (x.repack_bytes > 0) problem.limits.repack_bytes = x.repack_bytes;
  ops::PreparedGemm(device.backend(), problem, config).run(args);
}

}  // namespace

GemmData::GemmData(Device device, const GemmCase& x, std::span<std::byte> spare)
    : device_(device), case_(x), before_(GemmMatrices(x, nullptr).bytes) {
  const size_t bytes = before_.size() + page_bytes();
  memory_ = spare.size() >= bytes ? spare.data() : own_.emplace(device, bytes).data();
  memory_ += -reinterpret_cast<uintptr_t>(memory_) % page_bytes();
  fill_and_upload();
}

void GemmData::fill_and_upload() {
  const GemmCase& x = case_;
  std::ranges::fill(before_, guard_byte);
  const GemmMatrices views(x, before_.data());
  Values values(x);
  if (x.alpha != 0) {
    for (const Matrix& operand : {views.a, views.b, views.gate}) values.fill_operand(operand);
    if (x.packing) fill_packed(x, views.b, views.packed_b, 0);
    if (x.packing && x.gate) fill_packed(x, views.gate, views.packed_gate, 1);
    for (const Matrix& s : {views.scale_a, views.scale_b, views.scale_gate}) values.fill_scales(s);
  }
  if (x.beta != 0) values.fill_operand(views.c);
  auto tensor = views.tensors.begin();
  for (const Word& word : parse_formula(x.epilogue)) {
    if (!word.has_tensor()) continue;
    if (word.kind != Word::save) values.fill_tensor(*tensor);
    ++tensor;
  }
  if (x.axis) {
    fill(views.offsets, [offset = x.offsets.begin()]() mutable { return *offset++; });
    erase_what_no_group_takes(x, views);
  }
  detail::copy(device_, memory_, before_.data(), before_.size());
}

GemmArgs GemmData::args() const {
  GemmArgs args = args_of(case_, memory_);
  args.options.device = device_;
  return args;
}

void GemmData::reset(const std::vector<int32_t>& offsets) {
  ASSERT_EQ(offsets.size(), case_.offsets.size());
  case_.offsets = offsets;
  fill_and_upload();
}

std::vector<std::byte> GemmData::download() const {
  std::vector<std::byte> after(before_.size());
  detail::copy(device_, after.data(), memory_, after.size());
  return after;
}

std::vector<double> GemmData::result(int batch) const {
  const std::vector<std::byte> after = download();
  return values_of(GemmMatrices(case_, after.data()).d, batch);
}

std::string GemmData::verdict() const {
  std::vector<std::byte> after = download();
  return judge(case_, before_, after);
}

std::string verdict_on(Device device, const GemmCase& x, std::span<std::byte> spare) {
  try {
    const GemmData data(device, x, spare);
    GemmArgs args = data.args();
    std::optional<GuardedMatrix> workspace;
    if (const size_t bytes = x.own_workspace && x.config.empty() ? workspace_size(args) : 0;
        bytes > 0) {
      workspace.emplace(device, DataType::i8, 1, 1, bytes, Placement{.offset = 1});
      args.workspace = {static_cast<std::byte*>(workspace->view().data), bytes};
    }
    run(device, x, data, args);
    std::string verdict = data.verdict();
    if (workspace) {
      workspace->download();
      if (!workspace->guards_are_intact()) verdict = "memory outside the workspace was written";
    }
    return verdict.empty() || !x.config.empty() ? verdict : verdict + "\n" + describe(args);
  } catch (const std::exception& error) {
    return error.what();
  }
}

void expect_right(Device device, std::vector<GemmCase> cases) {
  constexpr int enough_failures = 12;
  // Neighbours often share a kernel, and would all wait for one thread to compile it.
  std::ranges::shuffle(cases, std::mt19937());
  std::atomic<int> failures = 0;
  in_parallel(cases.size(), [&](size_t i) {
    if (failures >= enough_failures) return;
    const std::string wrong = verdict_on(device, cases[i]);
    if (wrong.empty()) return;
    ++failures;
    ADD_FAILURE() << to_string(cases[i]) << "\n" << wrong;
  });
}

}  // namespace tegula::test
