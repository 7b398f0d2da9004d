// What the planner knows of the direct kernel, for a matrix and a few vectors.
#pragma once

#include <tegula/device/kernels/gemm/direct/shape.hpp>

#include "plan/geometry.hpp"

namespace tegula::plan::direct {

class DirectFamily final : public Family {
 public:
  std::string_view name() const override { return "direct"; }

  std::vector<Word> words(Config& config) const override;
  void propose(Menu& menu) const override;
  const char* objection(const Problem& problem, const DeviceDescription& device) const override;
  const char* objection(const Config& config, const Problem& problem,
                        const DeviceDescription& device) const override;
  Resources resources(const Config& config, const Problem& problem,
                      const DeviceDescription& device) const override;
  Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device,
                    const Calibration& fitted) const override;
  std::string pipeline(const Config& config, const Problem& problem,
                       const DeviceDescription& device) const override;
};

// The problem in the kernel's terms.
struct Sides {
  explicit Sides(const Problem& problem);

  bool matrix_is_a;
  Operand matrix;
  Operand vectors;
  int lines;  // of the matrix
  int vector_count;
};

kernels::DirectShape shape_of(const Config& config, const Problem& problem);

}  // namespace tegula::plan::direct
