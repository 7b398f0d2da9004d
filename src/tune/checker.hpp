// The steps of checking a product, on the host or by kernels.
#pragma once

#include <memory>

#include <tegula/device/kernels/check/params.hpp>

#include "runtime/backend.hpp"

namespace tegula::tuning {

namespace checking = detail::checking;

// Works on the default stream.
class Checker {
 public:
  virtual ~Checker() = default;

  virtual void fill(const checking::FillParams& params) = 0;
  virtual void poison(const checking::PoisonParams& params) = 0;
  virtual void compute_reference(const checking::ReferenceParams& params) = 0;
  virtual checking::Tally compare(const checking::CompareParams& params) = 0;
};

// For host memory.
std::unique_ptr<Checker> make_host_checker();

// For a backend that runs kernels.
std::unique_ptr<Checker> make_kernel_checker(runtime::Backend& backend);

}  // namespace tegula::tuning
