// Hands a block its share of the schedule, as places in the matrices.
#pragma once

#include <tegula/device/kernels/gemm/group_depth.hpp>
#include <tegula/device/pipeline/cluster.hpp>

namespace tegula::kernels {

using pipeline::ClusterPosition;

// A run of steps along K in one tile.
struct Work {
  int tile;  // its number in the schedule's order
  int first_step;
  int steps;
};

// `size` is that of a tile in D, which has `rows` rows.
TEGULA_DEVICE TileOrigin origin_of(TileIndex index, const ClusterPosition& place, Coordinate size,
                                   int rows) {
  return {index.batch, (index.row * place.shape.m + place.m) * size.row,
          (index.column * place.shape.n + place.n) * size.column, rows};
}

// Hands one block its share of a Schedule. Every role in the block walks the same sequence.
class Scheduler {
 public:
  TEGULA_DEVICE Scheduler(const Schedule& schedule, const ClusterPosition& place)
      : schedule_(schedule),
        worker_(schedule.cluster_size.divide(arch::block_index())),
        rank_(place.rank()),
        tile_(worker_),
        first_step_(schedule.cluster_k.divide(place.k * schedule.steps)),
        end_step_(schedule.cluster_k.divide((place.k + 1) * schedule.steps)),
        streamed_(worker_ * schedule.streamed_steps) {}

  // Returns false when nothing is left.
  TEGULA_DEVICE bool next(Work& work) {
    if (tile_ < schedule_.whole_tiles) {
      work = {tile_, first_step_, end_step_ - first_step_};
      tile_ += schedule_.workers;
      return true;
    }
    const int run_end = (worker_ + 1) * schedule_.streamed_steps;
    if (streamed_ == run_end) return false;
    const int pitch = schedule_.streamed_pitch;
    const int tile = schedule_.streamed_pitch.divide(streamed_);
    const int first_step = streamed_ - tile * pitch;
    const int passed = detail::min(pitch - first_step, run_end - streamed_);
    work = {schedule_.whole_tiles + tile, first_step,
            detail::min(schedule_.steps - first_step, passed)};
    streamed_ += passed;
    return work.tile < schedule_.order.count();
  }

  TEGULA_DEVICE bool is_streamed(const Work& work) const {
    return work.tile >= schedule_.whole_tiles;
  }

  // Where the sums of streamed work go.
  template <class Sum>
  TEGULA_DEVICE Sum* partial_tile(const Work& work, int sums) const {
    const int slot = schedule_.partial_slot(worker_, work.tile - schedule_.whole_tiles, rank_);
    return static_cast<Sum*>(schedule_.partials) + static_cast<int64_t>(slot) * sums;
  }

 private:
  const Schedule& schedule_;
  int worker_;
  int rank_;
  int tile_;
  int first_step_;
  int end_step_;
  int streamed_;  // the next step of this worker's run, counted over all streamed tiles
};

// That work, where the groups put it.
struct Job {
  Work work;
  TileOrigin tile;
  int first_k;  // step s starts at first_k + s * Tile.k
  int steps;
  GroupDepth group;  // for groups along K, of which even an empty one has a step
};

// With groups it reads global memory, so the prior kernel must have ended.
template <GemmTile Tile>
class Jobs : public Scheduler {
 public:
  // D has `rows` rows, and a tile `tile_rows`. `fused` may be null if there are no groups.
  TEGULA_DEVICE Jobs(const Schedule& schedule, const ClusterPosition& place, int rows,
                     const FusedParams* fused, int tile_rows = Tile.m)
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
    if constexpr (Tile.grouping == Grouping::m) return find_rows(job);
    job.tile = origin_of(schedule_.walk[job.work.tile], place_, size(), rows_);
    job.tile.end_row = job.tile.row + detail::min(tile_rows_, rows_ - job.tile.row);
    if constexpr (Tile.grouping == Grouping::k) find_depth(job);
    return true;
  }

 private:
  TEGULA_DEVICE Coordinate size() const {
    constexpr int columns = Tile.d_columns();
    return {tile_rows_, columns};
  }

  // The schedule has room for as many rows of tiles as any offsets could make.
  TEGULA_DEVICE bool find_rows(Job& job) const {
    const RowTileTable& table = fused_->groups.row_tiles;
    TileOrder order = schedule_.order;
    order.rows = arch::load_global(table.count);
    if (job.work.tile >= order.count()) return false;
    const TileIndex index = order[job.work.tile];
    const RowTile rows = arch::load_global(table.tiles + index.row);
    job.tile = origin_of({rows.group, 0, index.column}, place_, size(), rows.end_row);
    job.tile.row += rows.row;
    return true;
  }

  TEGULA_DEVICE void find_depth(Job& job) const {
    job.group = depth_of(fused_->groups, job.tile.batch, Tile.k, Tile.scaling().any());
    job.first_k = job.group.first_k;
    job.steps = detail::max(1, detail::ceil_div(job.group.end - job.first_k, Tile.k));
  }

  const Schedule& schedule_;
  const ClusterPosition& place_;
  int rows_;
  int tile_rows_;
  const FusedParams* fused_;
};

}  // namespace tegula::kernels
