#pragma once

#include <tegula/device/pipeline/cluster.hpp>

namespace tegula::pipeline {

// A run of steps along K in one tile.
struct Work {
  int tile;  // its number in the schedule's order
  int first_step;
  int steps;
};

// Where a block's tile starts in D.
struct TileOrigin {
  int batch;
  int row;
  int column;
  int end_row = 0;  // no row from this one on is stored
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
    const int tile = static_cast<uint32_t>(streamed_) / schedule_.steps;
    const int first_step = streamed_ - tile * schedule_.steps;
    work = {schedule_.whole_tiles + tile, first_step,
            detail::min(schedule_.steps - first_step, run_end - streamed_)};
    streamed_ += work.steps;
    return work.tile < schedule_.order.count();
  }

  TEGULA_DEVICE bool is_streamed(const Work& work) const {
    return work.tile >= schedule_.whole_tiles;
  }

  // Where the sums of streamed work go.
  TEGULA_DEVICE float* partial_tile(const Work& work, int floats) const {
    const int slot = schedule_.partial_slot(worker_, work.tile - schedule_.whole_tiles, rank_);
    return schedule_.partials + static_cast<int64_t>(slot) * floats;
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

}  // namespace tegula::pipeline
