// Where the groups lie when they cut K.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/kernels/gemm/fused_params.hpp>

namespace tegula::kernels {

// TMA cannot start or end a row just anywhere. For it, the repack kernel spreads a K-major operand
// out: each group starts a step of its own, and zeros fill its steps up.
struct GroupDepth {
  // What lies outside this range counts as 0.
  int begin;
  int end;
  int first_k;   // of its first step
  int spread_k;  // where that step lies in a spread operand
};

// With `keeps_blocks`, no step straddles two blocks of scales.
TEGULA_DEVICE GroupDepth depth_of(const GroupParams& groups, int group, int step,
                                  bool keeps_blocks) {
  const int32_t* const offset = groups.offsets + group;
  const int begin = group == 0 ? 0 : detail::clamp(arch::load_global(offset - 1), 0, groups.extent);
  const int end = detail::clamp(arch::load_global(offset), begin, groups.extent);
  // An empty group at the very end still reads one block's scales.
  const int block = detail::max(0, detail::min(begin, groups.extent - 1)) & -step;
  return {begin, end, keeps_blocks ? block : begin, (begin & -step) + group * step};
}

// The group that a spread operand has at `spread_k`.
TEGULA_DEVICE GroupDepth group_at(const GroupParams& groups, int spread_k, int step,
                                  bool keeps_blocks) {
  int low = 0;
  for (int high = groups.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (depth_of(groups, middle, step, keeps_blocks).spread_k <= spread_k ? low : high) = middle;
  }
  return depth_of(groups, low, step, keeps_blocks);
}

}  // namespace tegula::kernels
