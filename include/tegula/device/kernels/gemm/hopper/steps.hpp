// The ways in which a consumer multiplies one stage after another into its sums. Each has:
//   begin_step()                       before it waits for a stage
//   multiply<Width>(a, b, is_first)    and frees the stages that are no longer read
//   finish()                           after which the sums may be used
#pragma once

#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/kernels/gemm/hopper/shape.hpp>
#include <tegula/device/kernels/gemm/jobs.hpp>
#include <tegula/device/pipeline/ring.hpp>

namespace tegula::kernels {

template <HopperShape Shape>
using AccumulatorOf =
    fragment::WarpgroupAccumulator<InputOf<Shape.tile, Shape.swapped>, Shape.accumulator_rows(),
                                   Shape.accumulator_columns(), Shape.swapped, SumsOf<Shape.tile>,
                                   Shape.gap()>;

template <HopperShape Shape, StepKind Kind = Shape.step()>
struct Steps;

// wgmma reads both operands from the stage, and is still running when the next step starts.
template <HopperShape Shape>
struct Steps<Shape, StepKind::direct> {
  AccumulatorOf<Shape>& accumulator;
  pipeline::RingReader& reader;

  TEGULA_DEVICE Steps(AccumulatorOf<Shape>& accumulator, pipeline::RingReader& reader,
                      const FusedParams* /*fused*/, const Job& /*job*/)
      : accumulator(accumulator), reader(reader) {}

  TEGULA_DEVICE void begin_step() {}

  template <int Width, class A, class B>
  TEGULA_DEVICE void multiply(A a, B b, bool is_first) {
    accumulator.template multiply<Width>(a, b, !is_first);
    release_previous();
  }

  TEGULA_DEVICE void finish() {
    accumulator.finish();
    reader.release_last();
  }

 protected:
  TEGULA_DEVICE void release_previous() {
    arch::wgmma_wait<1>();
    reader.release_previous();
  }
};

}  // namespace tegula::kernels
