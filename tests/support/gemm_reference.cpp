#include "support/gemm_reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include <fmt/core.h>

#include "support/formula.hpp"

namespace tegula::test {
namespace {

// A right value lies within `error` of `value`.
struct Estimate {
  double value = 0;
  double error = 0;
};

double last_place(DataType type) { return type == DataType::f64 ? 0x1p-52 : 0x1p-23; }

// The bounds that docs/types.md states, as a share of the sum of the terms' magnitudes.
double error_share(const GemmCase& x, int64_t depth) {
  if (x.integers || x.output == DataType::i32) return 0;
  const auto k = static_cast<double>(depth);
  double share = (k + 4) * last_place(x.input);
  if (x.input == DataType::f32 && x.precision == Precision::tf32) share += 0x1p-10;
  if (x.input == DataType::f32 && x.precision == Precision::tf32x3) share += 0x1p-20;
  if (detail::is_fp8(x.input)) share += (x.fast_accumulation ? k : std::min(k, 128.0)) * 0x1p-12;
  if (x.scale_a || x.scale_b || x.packing.format == WeightFormat::nvfp4) share += 0x1p-21;
  return share;
}

// Offsets that decrease along K promise only that nothing outside the outputs is touched.
bool promises_values(const GemmCase& x) {
  const auto clamped = [&](int32_t offset) { return std::clamp(offset, 0, x.k); };
  return x.axis != Groups::Axis::k || std::ranges::is_sorted(x.offsets, {}, clamped);
}

double activation(Word::Kind kind, double x) {
  if (kind == Word::gelu) return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  if (kind == Word::silu) return x / (1 + std::exp(-x));
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

Estimate joined(Word::Kind kind, const Estimate& x, const Estimate& y) {
  if (kind == Word::add) return {x.value + y.value, x.error + y.error};
  if (kind == Word::subtract) return {x.value - y.value, x.error + y.error};
  if (kind == Word::multiply) {
    return {x.value * y.value,
            x.error * (std::abs(y.value) + y.error) + y.error * std::abs(x.value)};
  }
  const double quotient = x.value / y.value;
  return {quotient, (x.error + std::abs(quotient) * y.error) / (std::abs(y.value) - y.error)};
}

// `line` is a row of A or a column of B, and `scales` has rows for those.
double scale_at(const std::optional<Scales>& kind, const Matrix& scales, int64_t entry,
                int64_t line, int64_t k) {
  if (!kind) return 1;
  const int64_t row = kind->lines == Scales::each     ? line
                      : kind->lines == Scales::blocks ? line / 128
                                                      : 0;
  return read(scales, {entry, row, kind->k_blocks ? k / 128 : 0});
}

// Rows of A times one B, or one gate.
class Sums {
 public:
  Sums(const GemmCase& x, const Matrix& b, const Matrix& scales, int64_t entry, Range depth)
      : needs_magnitudes_(!x.integers), values_(x.n), magnitudes_(x.n) {
    const Matrix by_line = scales.transposed();
    b_.reserve((depth.end - depth.begin) * x.n);
    for (int64_t k = depth.begin; k < depth.end; ++k) {
      for (int64_t column = 0; column < x.n; ++column) {
        b_.push_back(read(b, {entry, k, column}) * scale_at(x.scale_b, by_line, entry, column, k));
      }
    }
  }

  void multiply(const std::vector<double>& row) {
    std::ranges::fill(values_, 0);
    std::ranges::fill(magnitudes_, 0);
    const size_t n = values_.size();
    for (size_t k = 0; k < row.size(); ++k) {
      const double factor = row[k];
      const double* const b = &b_[k * n];
      for (size_t j = 0; j < n; ++j) values_[j] += factor * b[j];
      if (!needs_magnitudes_) continue;
      for (size_t j = 0; j < n; ++j) magnitudes_[j] += std::abs(factor * b[j]);
    }
  }

  Estimate at(int64_t column, double added, double share) const {
    return {values_[column] + added, share * (magnitudes_[column] + std::abs(added))};
  }

 private:
  bool needs_magnitudes_;
  std::vector<double> b_;
  std::vector<double> values_;
  std::vector<double> magnitudes_;
};

class Judge {
 public:
  Judge(const GemmCase& x, const std::byte* before, std::byte* after)
      : x_(x),
        before_(x, before),
        after_(x, after),
        words_(parse_formula(!x.epilogue.empty() ? x.epilogue
                             : x.gate            ? "gate_acc silu acc *"
                                                 : "acc")) {}

  // Also undoes the writes that it has checked.
  std::string outputs() {
    const std::vector<Part> parts = parts_of(x_);
    for (size_t entry = 0; entry < parts.size() && wrong_.empty(); ++entry) {
      if (parts[entry].rows.begin < parts[entry].rows.end) check_part(entry, parts[entry]);
    }
    return wrong_;
  }

 private:
  void check_part(int64_t entry, const Part& part) {
    const Range depth = x_.alpha != 0 ? part.depth : Range{};
    const double share = error_share(x_, depth.end - depth.begin);
    Sums sums(x_, before_.b, before_.scale_b, entry, depth);
    std::optional<Sums> gate_sums;
    if (x_.gate) gate_sums.emplace(x_, before_.gate, before_.scale_gate, entry, depth);
    std::vector<double> a(depth.end - depth.begin);
    for (int64_t row = part.rows.begin; row < part.rows.end && wrong_.empty(); ++row) {
      for (int64_t k = depth.begin; k < depth.end; ++k) {
        a[k - depth.begin] = x_.alpha * read(before_.a, {entry, row, k}) *
                             scale_at(x_.scale_a, before_.scale_a, entry, row, k);
      }
      sums.multiply(a);
      if (gate_sums) gate_sums->multiply(a);
      for (int64_t column = 0; column < x_.n; ++column) {
        const Index at = {entry, row, column};
        const double added = x_.beta != 0 ? x_.beta * read(before_.c, at) : 0;
        const Estimate gate = gate_sums ? gate_sums->at(column, 0, share) : Estimate{};
        check("D", before_.d, after_.d, at, finish(sums.at(column, added, share), gate, at));
      }
    }
  }

  Estimate finish(const Estimate& acc, const Estimate& gate, const Index& at) {
    stack_.clear();
    size_t tensor = 0;
    for (const Word& word : words_) {
      if (word.kind == Word::acc || word.kind == Word::gate_acc) {
        stack_.push_back(word.kind == Word::acc ? acc : gate);
      } else if (word.kind == Word::number) {
        stack_.push_back(after_rounding({word.value}));
      } else if (word.kind == Word::save) {
        check("a saved output", before_.tensors[tensor], after_.tensors[tensor], at, stack_.back());
        ++tensor;
      } else if (word.has_tensor()) {
        stack_.push_back({read(before_.tensors[tensor++], index_in(word.kind, at))});
      } else if (word.kind < Word::add) {
        stack_.back() = changed(word.kind, stack_.back());
      } else {
        const Estimate right = stack_.back();
        stack_.pop_back();
        stack_.back() = after_rounding(joined(word.kind, stack_.back(), right));
      }
    }
    return stack_.back();
  }

  static Index index_in(Word::Kind kind, const Index& at) {
    if (kind == Word::matrix) return at;
    return {at.batch, 0, kind == Word::per_row ? at.row : kind == Word::per_column ? at.column : 0};
  }

  Estimate changed(Word::Kind kind, const Estimate& x) const {
    if (kind == Word::negate) return {-x.value, x.error};
    if (kind == Word::relu) return {x.value < 0 ? 0 : x.value, x.error};
    constexpr double steepest = 1.13;
    return {activation(kind, x.value),
            steepest * x.error + 8 * last_place(x_.output) * (std::abs(x.value) + x.error)};
  }

  // An exact operation whose result a float holds stays exact.
  Estimate after_rounding(const Estimate& x) const {
    if (x.error == 0 && static_cast<float>(x.value) == x.value) return x;
    return {x.value, x.error + last_place(x_.output) * (std::abs(x.value) + x.error)};
  }

  // Rounding keeps order, so this also holds for saturation and overflow.
  void check(const char* name, const Matrix& before, const Matrix& after, const Index& at,
             const Estimate& wanted) {
    const double found = read(after, at);
    const bool is_right = std::isnan(wanted.value)
                              ? std::isnan(found)
                              : found >= rounded(wanted.value - wanted.error, after.type) &&
                                    found <= rounded(wanted.value + wanted.error, after.type);
    if (!is_right && promises_values_ && wrong_.empty()) {
      wrong_ = fmt::format("{} at [{}][{}][{}] is {}, not {} +- {:.2}", name, at.batch, at.row,
                           at.column, found, wanted.value, wanted.error);
    }
    std::memcpy(address_of(after, at), address_of(before, at), size_of(after.type));
  }

  const GemmCase& x_;
  bool promises_values_ = promises_values(x_);
  GemmMatrices before_;
  GemmMatrices after_;
  std::vector<Word> words_;
  std::vector<Estimate> stack_;
  std::string wrong_;
};

}  // namespace

std::string judge(const GemmCase& x, std::span<const std::byte> before,
                  std::span<std::byte> after) {
  std::string wrong = Judge(x, before.data(), after.data()).outputs();
  if (!wrong.empty() || std::memcmp(before.data(), after.data(), before.size()) == 0) return wrong;
  const std::byte* const changed = &*std::ranges::mismatch(before, after).in1;
  const Matrix d = GemmMatrices(x, before.data()).d;
  return fmt::format("memory outside the outputs was written, {} elements from the first of D",
                     (changed - static_cast<const std::byte*>(d.data)) / size_of(d.type));
}

}  // namespace tegula::test
