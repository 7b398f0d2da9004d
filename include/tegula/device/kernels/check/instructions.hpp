// One step of a product by each kind of matrix instruction, with no TMA, ring or epilogue around
// it. If `tegula verify` finds a GEMM wrong, these tell whether the instruction's operands are.
//
// A block has one warpgroup, and 128 lines of each operand with 128 bytes of K. The operands are
// packed lines, and the sums are row-major.
#pragma once

#include <tegula/device/fragment/tensor_accumulator.hpp>
#include <tegula/device/fragment/warp_accumulator.hpp>
#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/kernels/gemm/partial_sums.hpp>
#include <tegula/device/pipeline/roles.hpp>
#include <tegula/device/pipeline/tensor_memory.hpp>

namespace tegula::kernels {

// An `Input` of f32 is tf32.
template <DataType Input, Major Order>
class InstructionProbe {
 public:
  using Stored = Element<Input>;
  using Sum = Element<detail::sum_type(Input)>;

  TEGULA_DEVICE InstructionProbe(const Stored* a, const Stored* b) {
    const int first = arch::block_index() * lines * depth;
    for (int i = arch::thread_index(); i < lines * depth; i += warpgroup_threads) {
      constexpr OperandLayout own = layout;
      const Coordinate at = own.in_memory(i / depth, i % depth);
      arch::store_shared(a_.address(at), arch::load_global(a + first + i));
      arch::store_shared(b_.address(at), arch::load_global(b + first + i));
    }
  }

  TEGULA_DEVICE void by_mma_sync(Sum* sums) const {
    arch::sync_block();
    fragment::WarpAccumulator<Multiplied, arch::warp_size, lines> accumulator = {};
    accumulator.origin = {arch::warp_index() * arch::warp_size, 0};
    accumulator.multiply(a_, b_);
    store_partial<lines>(accumulator, sums, lines);
  }

  TEGULA_DEVICE void by_wgmma(Sum* sums) const {
    arch::fence_async_proxy();
    arch::sync_block();
    fragment::WarpgroupAccumulator<Multiplied, lines, lines> accumulator(0);
    accumulator.multiply(a_, b_, false);
    accumulator.finish();
    store_partial<lines>(accumulator, sums, lines);
  }

  template <int Blocks>
  TEGULA_DEVICE void by_tcgen05(Sum* sums) const {
    constexpr int columns = Blocks * lines;
    const arch::SharedAddress barrier = b_.start + operand_bytes;
    if (arch::thread_index() == 0) arch::init_barrier(barrier, 1);
    arch::fence_async_proxy();
    pipeline::publish_barriers(Blocks);
    const pipeline::TensorMemory<Blocks, columns> memory(barrier + pipeline::barrier_bytes);
    const fragment::TensorAccumulator<Input, Blocks> accumulator = {memory.start()};
    if (arch::block_index() == 0 && arch::thread_index() == 0) {
      accumulator.multiply(a_, b_, false);
      arch::tcgen05_commit<Blocks>(barrier);
    }
    pipeline::wait_for_phase(barrier, 0);
    arch::sync_warp();
    arch::tcgen05_fence_after_sync();
    Sum* const row = sums + (arch::block_index() * lines + arch::thread_index()) * columns;
    for (int column = 0; column < columns; column += arch::tensor_load_columns) {
      const auto loaded = accumulator.load(column);
      TEGULA_UNROLL
      for (int i = 0; i < arch::tensor_load_columns; ++i)
        arch::store_global(row + column + i, loaded[i]);
    }
    memory.free();
  }

 private:
  using Multiplied = detail::conditional<Input == DataType::f32, tf32, Stored>;
  static constexpr int lines = tensor_memory_lanes;
  static constexpr int depth = swizzle_bytes / size_of(Input);
  static constexpr OperandLayout layout = {lines, depth, size_of(Input), Order};
  static constexpr int operand_bytes = layout.bytes();

  fragment::SharedOperand<layout> a_ = {arch::shared_memory()};
  fragment::SharedOperand<layout> b_ = {arch::shared_memory() + operand_bytes};
};

}  // namespace tegula::kernels
