// How the Blackwell kernel's producer fills its block's stages.
#pragma once

#include <tegula/device/kernels/gemm/blackwell/shape.hpp>
#include <tegula/device/kernels/gemm/jobs.hpp>
#include <tegula/device/pipeline/ring.hpp>
#include <tegula/device/pipeline/tma_loader.hpp>

namespace tegula::kernels {

template <BlackwellShape Shape>
class BlackwellLoad {
 public:
  // `rank` is the block's in its pair, or 0.
  TEGULA_DEVICE BlackwellLoad(const BlackwellParams& params, const FusedParams* fused,
                              pipeline::Ring ring, arch::SharedAddress first_stage, int rank)
      : params_(params),
        ring_(ring),
        writer_(ring),
        first_stage_(first_stage),
        rank_(rank),
        a_(params.a_map, params.a.policy),
        b_(Shape.tile.gated && rank == 1 ? fused->gate_map : params.b_map, params.b.policy),
        gate_(staged.gated ? fused->gate_map : params.b_map, params.b.policy) {}

  // Waits for a free stage, and starts to load the step at `k` into it.
  TEGULA_DEVICE void load(const TileOrigin& tile, int k) {
    // The first block multiplies for the pair, so its barrier counts the bytes of both.
    const int stage =
        rank_ == 0 ? writer_.acquire(Shape.blocks * stage_bytes) : writer_.wait_until_free();
    const auto full = in_first_block(ring_.full(stage));
    const arch::SharedAddress a = first_stage_ + stage * stage_bytes;
    const int b_batch = tile.batch * params_.b.batch_step;
    const int column = tile.column + (Shape.tile.gated ? 0 : rank_ * staged.n);
    a_.load(a, full, tile.batch * params_.a.batch_step, tile.row, k);
    b_.load(a + a_bytes, full, b_batch, column, k);
    if constexpr (staged.gated) gate_.load(a + a_bytes + gate_offset, full, b_batch, column, k);
  }

  // The block must outlive the commits that free its stages.
  TEGULA_DEVICE void finish() { writer_.drain(); }

 private:
  static constexpr GemmTile staged = Shape.staged();
  static constexpr int stage_bytes = staged.stage_bytes();
  static constexpr int a_bytes = staged.a().bytes();
  static constexpr int gate_offset = staged.gate_offset();

  TEGULA_DEVICE static auto in_first_block(arch::SharedAddress barrier) {
    if constexpr (Shape.blocks > 1) {
      return arch::in_block(barrier, 0);
    } else {
      return barrier;
    }
  }

  const BlackwellParams& params_;
  pipeline::Ring ring_;
  pipeline::RingWriter writer_;
  arch::SharedAddress first_stage_;
  int rank_;
  pipeline::TmaLoader<staged.a()> a_;
  pipeline::TmaLoader<staged.b_part()> b_;
  pipeline::TmaLoader<staged.b_part()> gate_;
};

}  // namespace tegula::kernels
