// Random operands for a product, and the check of its result.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tegula/gemm.hpp>

#include "tune/reference.hpp"
#include "tune/spacer.hpp"

namespace tegula::tuning {

// One way to compute a product: it puts the work on args.stream.
using Contender = std::function<void(const GemmArgs&)>;

// The ends of `count` groups that share `extent` as unevenly as a router's experts share tokens.
// They are the same in every run.
std::vector<int32_t> uneven_offsets(int64_t count, int64_t extent);

// Holds one product at a time, and keeps its memory for the next.
class Workbench {
 public:
  // Checks on the host where the device's memory is the host's, and by kernels elsewhere.
  // On a GPU, timed calls are spaced unless they go `back_to_back`.
  explicit Workbench(Device device, bool back_to_back = false);
  Workbench(Device device, std::shared_ptr<Checker> checker);

  // Makes tensors with the types, extents, strides and alignment of those in `model`, whose memory
  // it never touches, and computes their product. Alpha becomes 1, and so does a beta that is not
  // 0.
  void load(const GemmArgs& model);

  Device device() const { return device_; }

  // On a GPU the operands have copies enough to overflow the L2, so that calls find them cold.
  int copies() const { return copies_; }

  int64_t copy_bytes() const { return copy_bytes_; }

  // The loaded product, on the copy whose turn it is at that call.
  GemmArgs args(int call = 0) const;

  // What follows each timed call.
  void space(Stream stream) const {
    if (spacer_) spacer_->launch(stream);
  }

  // Fills the outputs with NaN, runs the contender and compares every element with the reference.
  // See sum_error() for `extra_roundoff`.
  Verdict check(const Contender& contender, double extra_roundoff = 0);

 private:
  // Fills all copies of packed weights, and returns their values.
  ConstMatrix fill_packed(const ConstMatrix& weights, Scratch& memory, uint64_t seed);

  Device device_;
  std::shared_ptr<Checker> checker_;
  std::optional<Spacer> spacer_;
  Reference reference_;
  Scratch tensors_;
  Scratch offsets_;
  Scratch a_rows_;
  Scratch workspace_;
  // The values of packed weights, for the reference.
  Scratch plain_b_;
  Scratch plain_gate_;
  GemmArgs first_copy_ = {};
  std::vector<checking::PoisonParams> outputs_;
  int copies_ = 1;
  int64_t copy_bytes_ = 0;
};

}  // namespace tegula::tuning
