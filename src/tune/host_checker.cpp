#include <numeric>
#include <vector>

#include "tune/checker.hpp"
#include "tune/parallel.hpp"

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
    const int64_t k = params.k;
    std::vector<double> b_columns(params.batch * params.n * k);
    parallel_for(params.batch * params.n, [&](int64_t line) {
      for (int64_t i = 0; i < k; ++i) {
        b_columns[line * k + i] = params.b.at(line / params.n, i, line % params.n);
      }
    });
    parallel_for(params.batch * params.m, [&](int64_t line) {
      const int64_t entry = line / params.m;
      const int64_t row = line % params.m;
      std::vector<double> a_row(k);
      for (int64_t i = 0; i < k; ++i) a_row[i] = params.a.at(entry, row, i);
      for (int64_t column = 0; column < params.n; ++column) {
        const double* b_column = b_columns.data() + (entry * params.n + column) * k;
        params.write(entry, row, column,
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
