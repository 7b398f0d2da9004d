// What the planner knows of the portable kernel, which runs on every GPU and takes any strides.
#pragma once

#include <tegula/device/kernels/gemm/portable/shape.hpp>

#include "plan/geometry.hpp"

namespace tegula::plan::portable {

class PortableFamily final : public Family {
 public:
  std::string_view name() const override { return "portable"; }

  const char* objection(const Problem& /*problem*/,
                        const DeviceDescription& /*device*/) const override {
    return nullptr;
  }

  const char* untried_code(const DeviceDescription& device) const override {
    return device.has_block_scaled_mma_sync() ? "the block-scaled FP8 instruction" : nullptr;
  }

  bool is_untried(const Config& config) const override {
    return std::get<Options>(config.options).block_scaled;
  }

  std::vector<Word> words(Config& config) const override;
  void propose(Menu& menu) const override;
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

kernels::PortableShape shape_of(const Config& config, const Problem& problem);

// The tiles worth trying, each with its stages and blocks for each SM.
std::vector<Config> kernels_for(const Problem& problem, const DeviceDescription& device);

}  // namespace tegula::plan::portable
