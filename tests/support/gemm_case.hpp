// One product to run and to compare with a reference in double precision.
#pragma once

#include <string>
#include <vector>

#include <tegula/gemm.hpp>

#include "support/guarded_matrix.hpp"

namespace tegula::test {

struct GemmCase {
  int m = 0;
  int n = 0;
  int k = 0;
  int batch = 1;
  DataType input = DataType::bf16;
  DataType output = DataType::bf16;
  Placement a = {};
  Placement b = {.column_major = true};
  Placement d = {};
  Placement c = {};
  bool in_place = false;  // C is D
  double alpha = 1;
  double beta = 0;
  int max_sms = 0;
  // A configuration to force. By default the product goes through tegula::gemm.
  std::string config = {};
  // Small integers must give the exactly rounded result. Normal values must keep the error bound.
  bool integers = true;
  Precision precision = Precision::full;
  bool fast_accumulation = false;
};

std::string to_string(const GemmCase& x);

// The matrices of a case. C holds NaN unless it is read.
class GemmData {
 public:
  GemmData(Device device, const GemmCase& x);

  GemmArgs args() const;

  // D's values in one matrix of the batch, row by row.
  std::vector<double> result(int batch) {
    d_.download();
    return d_.values(batch);
  }

  // What is wrong with D, or "".
  std::string verdict();

 private:
  std::string verdict_on(int batch) const;

  Device device_;
  GemmCase case_;
  GuardedMatrix a_;
  GuardedMatrix b_;
  GuardedMatrix d_;
  GuardedMatrix c_;
  std::vector<std::vector<double>> c_values_;
};

// Runs the cases on all cores, since most of their time goes into compiling, and reports failures.
void expect_right(Device device, const std::vector<GemmCase>& cases);

}  // namespace tegula::test
