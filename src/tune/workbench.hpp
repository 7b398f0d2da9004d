// Random operands for a product, and the check of its result.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <tegula/gemm.hpp>

#include "tune/checker.hpp"

namespace tegula::tuning {

// One way to compute a product: it puts the work on args.stream.
using Contender = std::function<void(const GemmArgs&)>;

// Holds one product at a time, and keeps its memory for the next.
class Workbench {
 public:
  // Checks on the host where the device's memory is the host's, and by kernels elsewhere.
  explicit Workbench(Device device);
  Workbench(Device device, std::unique_ptr<Checker> checker);

  // Makes operands with the types, extents, strides and alignment of `model`, whose memory it never
  // touches, and computes their product. Alpha becomes 1, and so does a beta that is not 0.
  void load(const GemmArgs& model);

  Device device() const { return device_; }

  // On a GPU the operands have copies enough to overflow the L2, so that calls find them cold.
  int copies() const { return copies_; }

  int64_t copy_bytes() const { return copy_bytes_; }

  // The loaded product, on the copy whose turn it is at that call.
  GemmArgs args(int call = 0) const;

  // Fills D with NaN, runs the contender and compares every element with the reference. Returns
  // what is wrong, or "". See error_bound() for `extra_roundoff`.
  std::string check(const Contender& contender, double extra_roundoff = 0);

 private:
  struct Memory {
    std::shared_ptr<void> data;
    size_t bytes = 0;
  };

  std::byte* reserve(Memory& memory, size_t bytes);

  Device device_;
  std::unique_ptr<Checker> checker_;
  Memory operands_;
  Memory expected_;
  GemmArgs first_copy_ = {};
  checking::PoisonParams output_ = {};
  int copies_ = 1;
  int64_t copy_bytes_ = 0;
};

}  // namespace tegula::tuning
