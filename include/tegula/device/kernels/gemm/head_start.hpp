// Memory would idle while a kernel sets itself up and waits for the one before it. So its first
// blocks begin by bringing some of the operands into L2, whichever block will need that.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

// One whole warp of each block calls this. It changes no result.
TEGULA_DEVICE void take_head_start([[maybe_unused]] const HeadStart& head) {
#if TEGULA_SM >= 90
  const uint32_t block = arch::block_index();
  if (block >= head.blocks || !arch::elect_one()) return;
  TEGULA_UNROLL
  for (const HeadStart::Runs& runs : head.of_operands) {
    const uint64_t offset = uint64_t{runs.stride} * block;
    if (runs.bytes > 0) arch::bulk_prefetch(runs.start + offset, runs.bytes, runs.policy);
  }
#endif
}

// For a kernel that has no idle warp. After a test of the thread's index, ptxas would no longer
// keep what a warp shares in uniform registers.
TEGULA_DEVICE void take_head_start_in_first_warp([[maybe_unused]] const HeadStart& head) {
#if TEGULA_SM >= 90
  if (arch::warp_index() == 0) take_head_start(head);
#endif
}

}  // namespace tegula::kernels
