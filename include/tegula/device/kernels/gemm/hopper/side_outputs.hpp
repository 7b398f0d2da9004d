// An epilogue's side outputs, straight from a consumer's registers. A total is first folded over
// all that the warp has of its line.
#pragma once

#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/kernels/gemm/epilogue.hpp>

namespace tegula::kernels {

template <class Epilogue, bool Swapped, int Slabs, int Index = 0>
class SideOutputs {
 public:
  // `origin` is that of the consumer's part of the tile.
  TEGULA_DEVICE SideOutputs(const Epilogue& epilogue, const TileOrigin& origin)
      : epilogue_(epilogue), origin_(origin), rest_(epilogue, origin) {
    TEGULA_UNROLL
    for (auto& slab : running_) slab[0] = slab[1] = start_of_total<float>(is_maximum);
  }

  // The whole warp calls it for each sum of a slab, a pair after another.
  TEGULA_DEVICE void take(const typename Epilogue::Values& values, int slab, int i, Coordinate at) {
    const float value = values.side[Index];
    if constexpr (!is_total(side.term)) {
      if (is_inside(at)) epilogue_.template store_side<Index>(value, origin_.batch, at);
    } else if constexpr (is_along_accumulator) {
      // The total of a line outside D is not stored.
      const bool counts =
          Swapped ? at.row < origin_.end_row : at.column < epilogue_.params.d.columns;
      float& total = running_[slab][i / 2 % 2];
      if (counts) total = joined(is_maximum, total, value);
    } else {
      const float counted = is_inside(at) ? value : start_of_total<float>(is_maximum);
      if (i / 2 % 2 == 0) {
        running_[0][i % 2] = counted;
      } else {
        const float total = over_lanes<4, 32>(joined(is_maximum, running_[0][i % 2], counted));
        const Coordinate up = fragment::oriented<Swapped>(8, 0);
        if (arch::lane_index() < 4) store_part(total, {at.row - up.row, at.column - up.column});
      }
    }
    rest_.take(values, slab, i, at);
  }

  TEGULA_DEVICE void finish() {
    if constexpr (is_total(side.term) && is_along_accumulator) {
      TEGULA_UNROLL
      for (int half = 0; half < 2 * Slabs; ++half) {
        const float total = over_lanes<1, 4>(running_[half / 2][half % 2]);
        const int lane = arch::lane_index();
        const Coordinate own = fragment::oriented<Swapped>(
            half / 2 * wgmma_rows + fragment::warp_row() + half % 2 * 8 + lane / 4, 0);
        if (lane % 4 == 0) store_part(total, {origin_.row + own.row, origin_.column + own.column});
      }
    }
    rest_.finish();
  }

 private:
  static constexpr TypedTerm side = Epilogue::shape.side[Index];
  static constexpr bool is_maximum = takes_maximum(side.term);
  static constexpr bool is_along_accumulator = is_of_rows(side.term) != Swapped;

  TEGULA_DEVICE bool is_inside(Coordinate at) const {
    return at.row < origin_.end_row && at.column < epilogue_.params.d.columns;
  }

  template <int Nearest, int Beyond>
  TEGULA_DEVICE static float over_lanes(float total) {
    TEGULA_UNROLL
    for (int distance = Nearest; distance < Beyond; distance *= 2)
      total = joined(is_maximum, total, fragment::shuffled(total, arch::lane_index() ^ distance));
    return total;
  }

  // `first` is the first element that the part covers.
  TEGULA_DEVICE void store_part(float total, Coordinate first) const {
    if (!is_inside(first)) return;
    uint32_t span = wgmma_warp_rows;
    if constexpr (is_along_accumulator) {
      const Coordinate spans = epilogue_.fused->epilogue.part_size;
      span = Swapped ? spans.row : spans.column;
    }
    int& along = is_of_rows(side.term) ? first.column : first.row;
    along = static_cast<int>(static_cast<uint32_t>(along) / span);
    epilogue_.template store_side<Index>(total, origin_.batch, first);
  }

  const Epilogue& epilogue_;
  TileOrigin origin_;
  float running_[Slabs][2];
  SideOutputs<Epilogue, Swapped, Slabs, Index + 1> rest_;
};

template <class Epilogue, bool Swapped, int Slabs, int Index>

requires(Index == Epilogue::shape.sides) class SideOutputs<Epilogue, Swapped, Slabs, Index> {
 public:
  TEGULA_DEVICE SideOutputs(const Epilogue& /*epilogue*/, const TileOrigin& /*origin*/) {}

  TEGULA_DEVICE void take(const typename Epilogue::Values& /*values*/, int /*slab*/, int /*i*/,
                          Coordinate /*at*/) {}

  TEGULA_DEVICE void finish() {}
};

}  // namespace tegula::kernels
