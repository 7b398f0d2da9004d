// Turns a block's share of the schedule into places in the matrices, which groups move.
#pragma once

#include <tegula/device/core/gemm_shape.hpp>
#include <tegula/device/pipeline/group_depth.hpp>
#include <tegula/device/pipeline/scheduler.hpp>

namespace tegula::pipeline {

// A run of steps along K in one tile of D.
struct Job {
  Work work;
  TileOrigin tile;
  int first_k;  // step s starts at first_k + s * Tile.k
  int steps;
  GroupDepth group;  // for groups along K, of which even an empty one has a step
};

// With groups it reads global memory, so the prior kernel must have ended.
template <kernels::GemmTile Tile>
class Jobs : public Scheduler {
 public:
  // D has `rows` rows, and a tile `tile_rows`. `fused` may be null if there are no groups.
  TEGULA_DEVICE Jobs(const Schedule& schedule, const ClusterPosition& place, int rows,
                     const kernels::FusedParams* fused, int tile_rows = Tile.m)
      : Scheduler(schedule, place),
        schedule_(schedule),
        place_(place),
        rows_(rows),
        tile_rows_(tile_rows),
        fused_(fused) {}

  // Returns false when nothing is left.
  TEGULA_DEVICE bool next(Job& job) {
    if (!Scheduler::next(job.work)) return false;
    job.first_k = job.work.first_step * Tile.k;
    job.steps = job.work.steps;
    if constexpr (Tile.grouping == kernels::Grouping::m) return find_rows(job);
    job.tile = origin_of(schedule_.walk[job.work.tile], place_, size(), rows_);
    job.tile.end_row = job.tile.row + detail::min(tile_rows_, rows_ - job.tile.row);
    if constexpr (Tile.grouping == kernels::Grouping::k) find_depth(job);
    return true;
  }

 private:
  TEGULA_DEVICE Coordinate size() const {
    constexpr int columns = Tile.d_columns();
    return {tile_rows_, columns};
  }

  // The schedule has room for as many rows of tiles as any offsets could make.
  TEGULA_DEVICE bool find_rows(Job& job) const {
    const kernels::RowTileTable& table = fused_->groups.row_tiles;
    TileOrder order = schedule_.order;
    order.rows = arch::load_global(table.count);
    if (job.work.tile >= order.count()) return false;
    const TileIndex index = order[job.work.tile];
    const kernels::RowTile rows = arch::load_global(table.tiles + index.row);
    job.tile = origin_of({rows.group, 0, index.column}, place_, size(), rows.end_row);
    job.tile.row += rows.row;
    return true;
  }

  TEGULA_DEVICE void find_depth(Job& job) const {
    job.group = depth_of(fused_->groups, job.tile.batch, Tile.k, Tile.scaling.any());
    job.first_k = job.group.first_k;
    job.steps = detail::max(1, detail::ceil_div(job.group.end - job.first_k, Tile.k));
  }

  const Schedule& schedule_;
  const ClusterPosition& place_;
  int rows_;
  int tile_rows_;
  const kernels::FusedParams* fused_;
};

}  // namespace tegula::pipeline
