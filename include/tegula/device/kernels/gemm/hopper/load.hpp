// How the Hopper kernel's producer fills a stage.
#pragma once

#include <tegula/device/kernels/gemm/hopper/shape.hpp>
#include <tegula/device/kernels/gemm/jobs.hpp>
#include <tegula/device/pipeline/record_loader.hpp>
#include <tegula/device/pipeline/tma_loader.hpp>

namespace tegula::kernels {

template <GemmTile Tile>
class HopperLoad {
 public:
  TEGULA_DEVICE HopperLoad(const HopperParams& params, const FusedParams* fused,
                           const pipeline::ClusterPosition& place)
      : params_(params),
        a_(params.a_map, params.a.policy, place.sharers_of_a(), params.a.box_rows),
        b_(params.b_map, params.b.policy, place.sharers_of_b(), params.b.box_rows),
        gate_(Tile.gated ? fused->gate_map : params.b_map, params.b.policy, place.sharers_of_b(),
              params.b.box_rows) {}

  TEGULA_DEVICE void load(arch::SharedAddress stage, arch::SharedAddress barrier, const Job& job,
                          int k) const {
    const auto load = [&]<class Loader>(const Loader& loader, const TmaOperandParams& operand,
                                        int offset, int line) {
      if constexpr (Tile.grouping != Grouping::k) {
        loader.load(stage + offset, barrier, job.tile.batch * operand.batch_step, line, k);
      } else if constexpr (Loader::major == Major::k) {
        loader.load(stage + offset, barrier, 0, line, job.group.spread_k + (k - job.first_k));
      } else {
        loader.load_until(stage + offset, barrier, line, k, job.group.end);
      }
    };
    load(a_, params_.a, 0, job.tile.row);
    load(b_, params_.b, a_bytes, job.tile.column);
    if constexpr (Tile.gated) load(gate_, params_.b, a_bytes + gate_offset, job.tile.column);
  }

  // Brings a job's first steps into L2. The clusters that need the same ones take turns.
  TEGULA_DEVICE void prefetch(const Job& job) const {
    const auto fetch = [&](const auto& loader, const TmaOperandParams& operand, int line,
                           uint32_t turn) {
      const int steps = detail::min(job.steps, operand.prefetch_steps);
      const detail::Divisor& turns = operand.prefetch_turns;
      TEGULA_NO_UNROLL
      for (int step = turn - turns.divide(turn) * turns; step < steps; step += turns) {
        loader.prefetch(job.tile.batch * operand.batch_step, line, job.first_k + step * Tile.k);
      }
    };
    const TileIndex index = params_.schedule.walk[job.work.tile];
    fetch(a_, params_.a, job.tile.row, index.column);
    fetch(b_, params_.b, job.tile.column, index.row);
    if constexpr (Tile.gated) fetch(gate_, params_.b, job.tile.column, index.row);
  }

 private:
  using LoaderOfB = detail::conditional<Tile.is_packed(), pipeline::RecordLoader,
                                        pipeline::TmaLoader<Tile.b_part()>>;
  static constexpr int a_bytes = Tile.a().bytes();
  static constexpr int gate_offset = Tile.gate_offset();

  const HopperParams& params_;
  pipeline::TmaLoader<Tile.a()> a_;
  LoaderOfB b_;
  LoaderOfB gate_;
};

}  // namespace tegula::kernels
