// One step's operands in the portable kernel's shared memory.
#pragma once

#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/kernels/gemm/portable/shape.hpp>

namespace tegula::kernels {

template <PortableShape Shape>
struct PortableStage {
  static constexpr GemmTile staged = Shape.staged(arch::is_amd);

  fragment::SharedOperand<staged.a()> a;
  fragment::SharedOperand<staged.b_part()> b;
  fragment::SharedOperand<staged.b_part()> gate;

  // From the first stage.
  TEGULA_DEVICE static uint32_t offset_of(uint32_t step) {
    constexpr int stage_bytes = staged.stage_bytes();
    return step % Shape.stages * stage_bytes;
  }

  TEGULA_DEVICE explicit PortableStage(uint32_t step) {
    constexpr int a_bytes = staged.a().bytes();
    constexpr int gate_offset = staged.gate_offset();
    a.start = arch::shared_memory() + offset_of(step);
    b.start = a.start + a_bytes;
    gate.start = b.start + gate_offset;
  }
};

}  // namespace tegula::kernels
