// What the planner knows of the thin kernel, for products that memory bounds.
#pragma once

#include <tegula/device/kernels/gemm/thin/shape.hpp>

#include "plan/geometry.hpp"

namespace tegula::plan::thin {

class ThinFamily final : public Family {
 public:
  std::string_view name() const override { return "thin"; }

  std::vector<Word> words(Config& config) const override;
  void propose(Menu& menu) const override;
  const char* objection(const Problem& problem, const DeviceDescription& device) const override;
  const char* objection(const Config& config, const Problem& problem,
                        const DeviceDescription& device) const override;

  int bundle(const Config& config) const override {
    return std::get<Options>(config.options).bundle;
  }

  Resources resources(const Config& config, const Problem& problem,
                      const DeviceDescription& device) const override;
  Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device,
                    const Calibration& fitted) const override;
  std::string pipeline(const Config& config, const Problem& problem,
                       const DeviceDescription& device) const override;
};

kernels::ThinShape shape_of(const Problem& problem);

// An operand's part of a stage. Its strides and address decide the layout, within `bytes`.
struct Staged {
  bool is_k_major;
  MatrixBox box;
  RunLayout layout;  // if the matrices lie end to end
  int bytes;

  int line_pitch(const RunLayout& x, int element) const {
    return is_k_major ? x.row_pitch : element;
  }

  int k_pitch(const RunLayout& x, int element) const { return is_k_major ? element : x.row_pitch; }
};

// How a block lays out its threads and shared memory.
struct Block {
  Block(const Config& config, const Problem& problem);

  MatrixBox tile;  // no larger than the product
  int depth;
  kernels::ThinThreads threads;
  Staged a;
  Staged b;
  int slice_bytes;
  int shared_bytes;
};

// The layout with the longest runs that these strides allow, if it fits in `bytes`. Otherwise, and
// if no row is contiguous, elements move one by one.
RunLayout layout_of(const GlobalMatrix<const void>& matrix, MatrixBox box, int element_bytes,
                    int bytes = INT32_MAX);

}  // namespace tegula::plan::thin
