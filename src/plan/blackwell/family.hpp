// What the planner knows of the Blackwell kernel: TMA loads, tcgen05.mma and tensor memory.
#pragma once

#include <tegula/device/kernels/gemm/blackwell/shape.hpp>

#include "plan/geometry.hpp"

namespace tegula::plan::blackwell {

class BlackwellFamily final : public Family {
 public:
  std::string_view name() const override { return "blackwell"; }

  const char* untried_code(const DeviceDescription& device) const override {
    return device.has_tcgen05() ? "the blackwell kernel" : nullptr;
  }

  bool is_untried(const Config& /*config*/) const override { return true; }

  void propose(Menu& menu) const override;
  const char* objection(const Problem& problem, const DeviceDescription& device) const override;
  const char* objection(const Config& config, const Problem& problem,
                        const DeviceDescription& device) const override;
  Operands operands(const Config& config, const Problem& problem) const override;
  Resources resources(const Config& config, const Problem& problem,
                      const DeviceDescription& device) const override;
  Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device,
                    const Calibration& fitted) const override;
  std::string pipeline(const Config& config, const Problem& problem,
                       const DeviceDescription& device) const override;
};

kernels::BlackwellShape shape_of(const Config& config, const Problem& problem);

}  // namespace tegula::plan::blackwell
