// What the planner knows of the Hopper kernel: TMA loads, wgmma and clusters.
#pragma once

#include <tegula/device/kernels/gemm/hopper/shape.hpp>

#include "plan/geometry.hpp"

namespace tegula::plan::hopper {

class HopperFamily final : public Family {
 public:
  std::string_view name() const override { return "hopper"; }

  std::vector<Word> words(Config& config) const override;
  void propose(Menu& menu) const override;
  void add_hints(Config& config, const Problem& problem,
                 const DeviceDescription& device) const override;
  const char* objection(const Problem& problem, const DeviceDescription& device) const override;
  const char* objection(const Config& config, const Problem& problem,
                        const DeviceDescription& device) const override;
  Operands operands(const Config& config, const Problem& problem) const override;
  Coordinate part_size(const Config& config, const Problem& problem) const override;
  Resources resources(const Config& config, const Problem& problem,
                      const DeviceDescription& device) const override;
  Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device,
                    const Calibration& fitted) const override;
  double handicap(const Config& config, const Problem& problem,
                  const DeviceDescription& device) const override;
  std::string pipeline(const Config& config, const Problem& problem,
                       const DeviceDescription& device) const override;
};

// Of operands that memory sends in a few times the latency of a launch.
inline constexpr double short_read_bytes = 25e6;

inline Options& options_of(Config& config) { return std::get<Options>(config.options); }

inline const Options& options_of(const Config& config) { return std::get<Options>(config.options); }

kernels::HopperShape shape_of(const Config& config, const Problem& problem);

// What each stage receives. TMA is slow to fill in rows that lie outside a matrix, so an operand
// with fewer lines than the tile loads only those. The rest keep stale values, whose sums nobody
// stores.
kernels::GemmTile loaded_tile(const Config& config, const Problem& problem);

// Of the TMA boxes that store D, none of which may reach into the next tile.
int stored_box_rows(const Config& config, const Problem& problem);

// A thread has few of its accumulator's rows and many of its columns, so these loads of an epilogue
// are the ones that cost time and registers.
int loads_along_accumulator(const Config& config, const Problem& problem);

// Whether flexible kernels take the problem.
bool can_flex(const Problem& problem);

// Whether transposing kernels do.
bool can_transpose(const Problem& problem);

// Whether a step may be as deep as the configuration's, if that is more than 128 bytes of K.
bool takes_deep_steps(const Config& config, const Problem& problem);

}  // namespace tegula::plan::hopper
