// Two products into one accumulator, by one block or a pair. It is right unless it is told to make
// one mistake. That is a run-time value, so that all the tests share one compile.
#include <tegula/device/arch/arch.hpp>

using namespace tegula;
using namespace tegula::arch;

constexpr bool same(const char* x, const char* y) {
  return *x == *y && (*x == 0 || same(x + 1, y + 1));
}

// Every element of A and B is 1, so each sum is 16. `sums` gets one for each thread.
template <int Blocks>
TEGULA_KERNEL(128, 1)
products(const char* mistake, float* sums) {
  const auto makes = [&](const char* name) { return same(mistake, name); };
  const SharedAddress operand = shared_memory();
  const SharedAddress barrier = operand + 4096;
  const SharedAddress slot = barrier + 8;
  const int thread = thread_index();
  const int warp = warp_index();
  const auto hand_over = [&](bool fences_before, bool fences_after) {
    if (fences_before) tcgen05_fence_before_sync();
    arrive_cluster();
    wait_cluster();
    if (fences_after) tcgen05_fence_after_sync();
  };

  for (int i = thread; i < 2048; i += 128) store_shared(operand + 2 * i, half_t(1.0F));
  if (!makes("NoProxyFence")) fence_async_proxy();
  if (thread == 0) init_barrier(barrier, 1);
  hand_over(true, true);
  if (warp == 0 && !(makes("OnlyOneBlockAllocates") && rank_in_cluster() == 1)) {
    if (makes("AllocationAfterTheLast")) finish_allocating<Blocks>();
    allocate_tensor_memory<Blocks>(slot, makes("OddAllocation") ? 48 : 32);
    if (makes("TooMuchAllocated")) {
      for (int i = 0; i < 16; ++i) allocate_tensor_memory<Blocks>(slot, 32);
    }
  }
  hand_over(true, true);
  const auto memory = load_shared<TensorAddress>(slot);

  const auto matrix = MatrixDescriptor::make(operand, 128, 256, Swizzle::none);
  const SharedDescriptor descriptor =
      makes("DescriptorOfWgmma") ? SharedDescriptor{matrix.bits} : SharedDescriptor::from(matrix);
  const auto instruction = InstructionDescriptor::make(
      makes("TypeOfAnotherKind") ? DataType::f32 : DataType::f16,
      makes("WrongHeight") ? 96 : 128 * Blocks, makes("WrongWidth") ? 24 : 32, false, false);
  for (int turn = 0; turn < 2; ++turn) {
    if (thread == 0 && rank_in_cluster() == 0) {
      tcgen05_mma<MmaKind::f16, Blocks>(makes("AddressTakenForZero") ? TensorAddress{} : memory,
                                        descriptor, descriptor, instruction, false);
      if (makes("OperandOverwritten")) store_shared(operand, half_t(2.0F));
      if (makes("CommitOfOneBlock")) tcgen05_commit<1>(barrier);
      if (!makes("NoCommit")) tcgen05_commit<Blocks>(barrier);
    }
    if (makes("NoWaitForTheCommit")) {
      hand_over(true, true);
    } else {
      wait_barrier(barrier, turn);
    }
    if (!makes("NoFenceBeforeTheLoad")) tcgen05_fence_after_sync();
    const int lane = makes("LanesOfAnotherWarp") ? 0 : 32 * warp;
    const TensorRow row = load_tensor_memory(memory.moved(lane, makes("LoadPastTheEnd") ? 8 : 0));
    sums[128 * block_index() + thread] = detail::bit_cast<float>(row[thread % 32]);
    hand_over(!makes("NoFenceAfterTheLoad"), !makes("NoFenceBeforeTheNextProduct"));
  }
  if (makes("LastCommitIgnored") && thread == 0) tcgen05_commit<Blocks>(barrier);
  if (warp == 0 && !makes("NeverFreed"))
    free_tensor_memory<Blocks>(memory, makes("WrongSizeFreed") ? 64 : 32);
}
