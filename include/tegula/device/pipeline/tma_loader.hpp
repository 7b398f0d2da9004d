#pragma once

#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/pipeline/cluster.hpp>

namespace tegula::pipeline {

// Loads an operand's tiles by TMA. The map's box is one panel wide, and as high as a panel's rows
// divided by the number of sharers.
template <OperandLayout Layout>
class TmaLoader {
 public:
  TEGULA_DEVICE TmaLoader(const EncodedTensorMap& map, arch::CachePolicy policy,
                          Sharers sharers = {})
      : map_(map), policy_(policy), ranks_(sharers.count > 1 ? sharers.ranks : 0) {
    constexpr int panel_rows = Layout.panel_rows();
    first_row_ = detail::divide_by_power_of_two(panel_rows, sharers.count) * sharers.index;
  }

  // Starts to load the tile whose first element is at (line, k) in matrix `batch`.
  TEGULA_DEVICE void load(arch::SharedAddress tile, arch::SharedAddress barrier, int batch,
                          int line, int k) const {
    TEGULA_UNROLL
    for (int panel = 0; panel < panels; ++panel) {
      const arch::SharedAddress slice = tile + panel * panel_bytes + first_row_ * swizzle_bytes;
      if (ranks_ != 0) {
        arch::tma_multicast(slice, map_, box(panel, batch, line, k), barrier, ranks_, policy_);
      } else {
        arch::tma_load(slice, map_, box(panel, batch, line, k), barrier, policy_);
      }
    }
  }

  // Brings that tile into L2.
  TEGULA_DEVICE void prefetch(int batch, int line, int k) const {
    TEGULA_UNROLL
    for (int panel = 0; panel < panels; ++panel) {
      arch::tma_prefetch(map_, box(panel, batch, line, k), policy_);
    }
  }

 private:
  static constexpr int panels = Layout.panels();
  static constexpr int panel_bytes = Layout.panel_bytes();

  TEGULA_DEVICE arch::BoxOrigin box(int panel, int batch, int line, int k) const {
    constexpr OperandLayout layout = Layout;
    const Coordinate at = layout.in_memory(line, k);
    return {at.column + panel * layout.panel_columns(), at.row + first_row_, batch};
  }

  const EncodedTensorMap& map_;
  arch::CachePolicy policy_;
  uint16_t ranks_;
  int first_row_;
};

}  // namespace tegula::pipeline
