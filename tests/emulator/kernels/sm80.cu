// One small kernel for each instruction of arch/sm80.hpp.
#include <tegula/device/arch/arch.hpp>

using namespace tegula;
using namespace tegula::arch;

using Chunk = Vector<uint32_t, 4>;

TEGULA_KERNEL(96, 1) indices(int* out) {
  int* own = out + (block_index() * 96 + thread_index()) * 4;
  store_global(own, block_count());
  store_global(own + 1, warp_index());
  store_global(own + 2, lane_index());
  store_global<int>(own + 3, shuffle(thread_index(), lane_index() * 5 + 3));
}

// A value goes to the next lane, then to the next warp. The last warp exits before the barrier.
TEGULA_KERNEL(128, 1) block_barriers(int* out) {
  const int thread = thread_index();
  if (thread >= 96) return;
  const SharedAddress first = shared_memory();
  const SharedAddress second = first + 96 * 4;
  store_shared(first + thread * 4, thread);
  sync_warp();
  store_shared(second + thread * 4, load_shared<int>(first + (thread ^ 1) * 4));
  sync_block();
  out[thread] = load_shared<int>(second + (thread + 32) % 96 * 4);
}

// Warp 0 hands three rounds of values to warp 1 through one buffer.
TEGULA_KERNEL(64, 1) named_barriers(int* out) {
  constexpr int full = 1;
  constexpr int empty = 15;
  const SharedAddress slot = shared_memory() + lane_index() * 4;
  const bool produces = warp_index() == 0;
  for (int round = 0; round < 3; ++round) {
    if (produces) {
      store_shared(slot, round * 32 + lane_index());
      arrive_named(full, 64);
      sync_named(empty, 64);
    } else {
      sync_named(full, 64);
      out[round * 32 + lane_index()] = load_shared<int>(slot);
      arrive_named(empty, 64);
    }
  }
}

// Thread t copies t bytes of one chunk in a first group, and all of another in a second.
TEGULA_KERNEL(17, 1) copies(const Chunk* in, Chunk* out) {
  const int thread = thread_index();
  const SharedAddress slot = shared_memory() + thread * 32;
  copy_async(slot, in + 2 * thread, thread);
  commit_copies();
  copy_async(slot + 16, in + 2 * thread + 1, 16);
  commit_copies();
  wait_for_copies<1>();
  store_global(out + 2 * thread, load_shared<Chunk>(slot));
  wait_for_copies<0>();
  store_global(out + 2 * thread + 1, load_shared<Chunk>(slot + 16));
}

// Lane l points at row 7l mod 32 of the input.
template <bool Transposed>
TEGULA_KERNEL(32, 1)
ldmatrix(const Chunk* in, Chunk* out) {
  const int lane = lane_index();
  store_shared(shared_memory() + lane * 16, load_global(in + lane));
  sync_warp();
  out[lane] = load_matrices<Transposed>(shared_memory() + lane * 7 % 32 * 16);
}
