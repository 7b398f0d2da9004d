// What the planner knows of the solo kernel, for small and narrow products at any alignment.
#pragma once

#include <tegula/device/kernels/gemm/solo/shape.hpp>

#include "plan/geometry.hpp"

namespace tegula::plan::solo {

class SoloFamily final : public Family {
 public:
  std::string_view name() const override { return "solo"; }

  int bundle(const Config& config) const override {
    return std::get<Options>(config.options).bundle;
  }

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

kernels::SoloShape shape_of(const Config& config, const Problem& problem);

}  // namespace tegula::plan::solo
