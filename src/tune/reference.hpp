// What a product of the test data must give, worked out plainly in f64.
#pragma once

#include <memory>
#include <span>
#include <string>

#include <tegula/gemm.hpp>

#include "tune/checker.hpp"
#include "tune/scratch.hpp"

namespace tegula::tuning {

struct Verdict {
  std::string wrong;  // what is wrong, or ""
  double error = 0;   // the norm of D's errors over that of the reference
};

class Reference {
 public:
  Reference(Device device, std::shared_ptr<Checker> checker);

  // Alpha is 1, and beta 0 or 1. `offsets` is a copy on the host; its groups leave nothing over.
  void compute(const GemmArgs& args, std::span<const int32_t> offsets);

  // What D and the saved outputs hold now. See sum_error() for `extra_roundoff`.
  Verdict compare(double extra_roundoff) const;

 private:
  const double* multiply(const ConstMatrix& b, const ConstMatrix& scale_b, const ConstMatrix& c,
                         std::span<const int32_t> offsets, Scratch& memory) const;
  Verdict compare(const ConstMatrix& output, int steps, double extra_roundoff) const;

  std::shared_ptr<Checker> checker_;
  Scratch sums_;
  Scratch gate_sums_;
  Scratch groups_of_rows_;
  Scratch steps_;
  GemmArgs args_ = {};
  checking::CompareParams expected_ = {};
};

}  // namespace tegula::tuning
