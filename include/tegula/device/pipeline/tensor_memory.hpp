#pragma once

#include <tegula/device/arch/arch.hpp>

namespace tegula::pipeline {

// A block's columns of tensor memory, from the start of its work to the end. Every thread of the
// block, and of the other if two `Blocks` form a pair, makes one and calls free().
template <int Blocks, int Columns>
class TensorMemory {
 public:
  // The address passes through four bytes of shared memory at `slot`. In a pair, a cluster barrier
  // must come first, to show that the other block has started.
  TEGULA_DEVICE explicit TensorMemory(arch::SharedAddress slot) {
    if (arch::warp_index() == 0) {
      arch::allocate_tensor_memory<Blocks>(slot, Columns);
      arch::finish_allocating<Blocks>();
    }
    synchronize();
    start_ = arch::load_shared<arch::TensorAddress>(slot);
  }

  TEGULA_DEVICE arch::TensorAddress start() const { return start_; }

  TEGULA_DEVICE void free() const {
    synchronize();
    if (arch::warp_index() == 0) arch::free_tensor_memory<Blocks>(start_, Columns);
  }

 private:
  TEGULA_DEVICE static void synchronize() {
    arch::sync_warp();
    arch::tcgen05_fence_before_sync();
    if constexpr (Blocks > 1) {
      arch::arrive_cluster();
      arch::wait_cluster();
    } else {
      arch::sync_block();
    }
    arch::tcgen05_fence_after_sync();
  }

  arch::TensorAddress start_;
};

}  // namespace tegula::pipeline
