#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/core/tile_order.hpp>

namespace tegula::pipeline {

// The blocks of a cluster that need the same tile. Each loads a slice of it for all of them.
struct Sharers {
  int count = 1;       // a power of two
  int index = 0;       // of this block among them
  uint16_t ranks = 0;  // a bit for each
};

// A block's place in its cluster.
struct ClusterPosition {
  ClusterShape shape;
  int m;
  int n;
  int k;

  TEGULA_DEVICE ClusterPosition(ClusterShape shape, uint32_t rank)
      : shape(shape),
        m(rank & (shape.m - 1)),
        n(detail::divide_by_power_of_two(rank, shape.m) & (shape.n - 1)),
        k(detail::divide_by_power_of_two(rank, shape.sharing_operands())) {}

  TEGULA_DEVICE int rank_at(int at_m, int at_n, int at_k) const {
    return at_m + shape.m * (at_n + shape.n * at_k);
  }

  TEGULA_DEVICE int rank() const { return rank_at(m, n, k); }

  TEGULA_DEVICE Sharers sharers_of_a() const {
    uint16_t ranks = 0;
    TEGULA_NO_UNROLL
    for (int i = 0; i < shape.n; ++i) ranks |= 1 << rank_at(m, i, k);
    return {shape.n, n, ranks};
  }

  TEGULA_DEVICE Sharers sharers_of_b() const {
    return {shape.m, m, static_cast<uint16_t>(((1 << shape.m) - 1) << rank_at(0, n, k))};
  }
};

}  // namespace tegula::pipeline
