// A small Hopper GEMM that can be given one bug. Each block multiplies its own 128 rows of A by the
// same 64 rows of B, of which it fetches half for both blocks of its cluster.
#include <tegula/device/arch/arch.hpp>

using namespace tegula;
using namespace tegula::arch;

enum class Bug {
  none,
  missing_wait,
  wrong_phase,
  too_many_bytes,
  too_few_bytes,
  early_release,
  wrong_swizzle,
  early_exit,
};

constexpr int stages = 2;
constexpr int row_bytes = 128;
constexpr int a_bytes = 128 * row_bytes;
constexpr int b_bytes = 64 * row_bytes;
constexpr int stage_bytes = a_bytes + b_bytes;
constexpr CachePolicy evict_normal = 0x1000000000000000;

TEGULA_DEVICE SharedAddress stage(int step) {
  return shared_memory() + step % stages * stage_bytes;
}

TEGULA_DEVICE SharedAddress full(int step) {
  return shared_memory() + stages * stage_bytes + step % stages * 16;
}

TEGULA_DEVICE SharedAddress empty(int step) { return full(step) + 8; }

template <Bug bug>
TEGULA_DEVICE void produce(const EncodedTensorMap& a, const EncodedTensorMap& b, int steps) {
  constexpr int expected = bug == Bug::too_many_bytes  ? stage_bytes + 16
                           : bug == Bug::too_few_bytes ? a_bytes
                                                       : stage_bytes;
  const int rank = rank_in_cluster();
  for (int step = 0; step < steps; ++step) {
    wait_barrier(empty(step), (step / stages + 1) % 2);
    arrive_expecting(full(step), expected);
    tma_load(stage(step), a, {step * 64, block_index() * 128, 0}, full(step), evict_normal);
    tma_multicast(stage(step) + a_bytes + rank * b_bytes / 2, b, {step * 64, rank * 32, 0},
                  full(step), 0b11, evict_normal);
  }
}

TEGULA_DEVICE void release(int step) {
  arrive_if(thread_index() % 128 < 2, in_block(empty(step), thread_index() % 2));
}

template <Bug bug>
TEGULA_DEVICE void consume(float* d, int steps, int group) {
  constexpr Swizzle swizzle = bug == Bug::wrong_swizzle ? Swizzle::bytes64 : Swizzle::bytes128;
  float sums[32] = {};
  for (int step = 0; step < steps; ++step) {
    const int parity = bug == Bug::wrong_phase ? 0 : step / stages % 2;
    if (bug != Bug::missing_wait) wait_barrier(full(step), parity);
    const auto a = MatrixDescriptor::make(stage(step) + group * a_bytes / 2, 16, 1024, swizzle);
    const auto b = MatrixDescriptor::make(stage(step) + a_bytes, 16, 1024, swizzle);
    wgmma_fence();
    TEGULA_UNROLL
    for (int k = 0; k < row_bytes; k += 32) wgmma<half_t, false, false>(sums, a + k, b + k, true);
    wgmma_commit();
    if (bug == Bug::early_release) release(step);
    wgmma_wait<0>();
    if (bug != Bug::early_release) release(step);
  }
  wgmma_collect(sums);
  const int first_row = block_index() * 128 + thread_index() / 32 * 16 + lane_index() / 4;
  TEGULA_UNROLL
  for (int i = 0; i < 32; ++i) {
    const int column = i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
    store_global(d + (first_row + i / 2 % 2 * 8) * 64 + column, sums[i]);
  }
}

template <Bug bug>
TEGULA_KERNEL(384, 1)
gemm(const TEGULA_GRID_CONSTANT EncodedTensorMap a, const TEGULA_GRID_CONSTANT EncodedTensorMap b,
     float* d, int steps) {
  if (thread_index() < stages) {
    init_barrier(full(thread_index()), 1);
    init_barrier(empty(thread_index()), 4);
    fence_barrier_init();
  }
  const int group = warp_index() / 4;
  arrive_cluster();
  wait_cluster();
  allow_next_kernel();
  wait_for_prior_kernel();
  if (group == 2) {
    shrink_registers<40>();
    if (thread_index() == 256) produce<bug>(a, b, steps);
    sync_warp();
    return;
  }
  grow_registers<232>();
  consume<bug>(d, steps, group);
  if (bug != Bug::early_exit) {
    arrive_cluster();
    wait_cluster();
  }
}
