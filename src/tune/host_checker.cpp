#include <numeric>
#include <vector>

#include "base/parallel.hpp"
#include "tune/checker.hpp"

namespace tegula::tuning {
namespace {

class HostChecker final : public Checker {
 public:
  void fill(const checking::FillParams& params) override {
    for (int64_t index = 0; index < params.count; ++index) params.write(index);
  }

  void poison(const checking::PoisonParams& params) override {
    for (int64_t index = 0; index < params.count; ++index) params.write(index);
  }

  void compute_reference(const checking::ReferenceParams& params) override {
    const int64_t m = params.rows.size();
    const int64_t n = params.columns.size();
    if (m == 0) return;
    const auto gather = [&](const checking::Operand& operand, int64_t entry, int64_t line) {
      std::vector<double> values(params.depth.size());
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        values[i] = operand.at(params.entries.begin + entry, line, params.depth.begin + i);
      }
      return values;
    };
    std::vector<std::vector<double>> b_columns(params.entries.size() * n);
    parallel_for(std::ssize(b_columns), [&](int64_t line) {
      b_columns[line] = gather(params.b, line / n, params.columns.begin + line % n);
    });
    parallel_for(params.entries.size() * m, [&](int64_t line) {
      const int64_t entry = line / m;
      const int64_t row = params.rows.begin + line % m;
      const std::vector<double> a_row = gather(params.a, entry, row);
      for (int64_t column = 0; column < n; ++column) {
        const double* const b_column = b_columns[entry * n + column].data();
        params.write(params.entries.begin + entry, row, params.columns.begin + column,
                     std::transform_reduce(a_row.begin(), a_row.end(), b_column, 0.0));
      }
    });
  }

  checking::Tally compare(const checking::CompareParams& params) override {
    return params.compare(0, 1);
  }
};

}  // namespace

std::unique_ptr<Checker> make_host_checker() { return std::make_unique<HostChecker>(); }

}  // namespace tegula::tuning
