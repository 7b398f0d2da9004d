#pragma once

#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/pipeline/cluster.hpp>
#include <tegula/device/pipeline/ragged.hpp>

namespace tegula::pipeline {

// Loads an operand's tiles by TMA. The map's box is one panel wide, and each sharer loads one box
// of every panel. The swizzle follows the address, so a box may start at any row.
template <OperandLayout Layout>
class TmaLoader {
 public:
  static constexpr Major major = Layout.major;

  TEGULA_DEVICE TmaLoader(const EncodedTensorMap& map, arch::CachePolicy policy,
                          Sharers sharers = {}, int box_rows = 0)
      : map_(map),
        policy_(policy),
        ranks_(sharers.count > 1 ? sharers.ranks : 0),
        first_row_(box_rows * sharers.index) {}

  // Starts to load the tile whose first element is at (line, k) in matrix `batch`. For a
  // block of a Blackwell pair, the barrier may be a ClusterAddress in the other block.
  template <class Barrier>
  TEGULA_DEVICE void load(arch::SharedAddress tile, Barrier barrier, int batch, int line,
                          int k) const {
    load_from(tile, barrier, origin_of(batch, line, k));
  }

  // The same through a ragged map, which gives zeros from the row `end_row` in memory on.
  TEGULA_DEVICE void load_until(arch::SharedAddress tile, arch::SharedAddress barrier, int line,
                                int k, int end_row) const {
    constexpr OperandLayout layout = Layout;
    load_from(tile, barrier, ragged_box(layout.in_memory(line, k), end_row));
  }

  // Brings a tile into L2.
  TEGULA_DEVICE void prefetch(int batch, int line, int k) const {
    TEGULA_UNROLL
    for (int panel = 0; panel < panels; ++panel) {
      arch::tma_prefetch(map_, box(origin_of(batch, line, k), panel), policy_);
    }
  }

 private:
  static constexpr int panels = Layout.panels();
  static constexpr int panel_bytes = Layout.panel_bytes();
  static constexpr int panel_columns = Layout.panel_columns();

  TEGULA_DEVICE static arch::Origin<3> origin_of(int batch, int line, int k) {
    constexpr OperandLayout layout = Layout;
    const Coordinate at = layout.in_memory(line, k);
    return {at.column, at.row, batch};
  }

  template <int Rank>
  TEGULA_DEVICE arch::Origin<Rank> box(arch::Origin<Rank> origin, int panel) const {
    origin.coordinates[0] += panel * panel_columns;
    origin.coordinates[1] += first_row_;
    return origin;
  }

  template <class Barrier, int Rank>
  TEGULA_DEVICE void load_from(arch::SharedAddress tile, Barrier barrier,
                               arch::Origin<Rank> origin) const {
    TEGULA_UNROLL
    for (int panel = 0; panel < panels; ++panel) {
      const arch::SharedAddress slice = tile + panel * panel_bytes + first_row_ * swizzle_bytes;
      if constexpr (detail::is_same<Barrier, arch::ClusterAddress>) {
        arch::tma_load(slice, map_, box(origin, panel), barrier, policy_);
      } else if (ranks_ != 0) {
        arch::tma_multicast(slice, map_, box(origin, panel), barrier, ranks_, policy_);
      } else {
        arch::tma_load(slice, map_, box(origin, panel), barrier, policy_);
      }
    }
  }

  const EncodedTensorMap& map_;
  arch::CachePolicy policy_;
  uint16_t ranks_;
  int first_row_;
};

}  // namespace tegula::pipeline
