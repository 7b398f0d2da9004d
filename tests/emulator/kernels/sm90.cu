// One small kernel for each instruction of arch/sm90.hpp and arch/wgmma.hpp.
#include <tegula/device/arch/arch.hpp>

using namespace tegula;
using namespace tegula::arch;

using Chunk = Vector<uint32_t, 4>;

constexpr CachePolicy evict_normal = 0x1000000000000000;

TEGULA_DEVICE void sync_cluster() {
  arrive_cluster();
  wait_cluster();
}

// Ends with a barrier, after which TMA and wgmma may use the memory.
TEGULA_DEVICE void fill_shared(const Chunk* in, int bytes, int threads) {
  for (int i = thread_index(); i < bytes / 16; i += threads) {
    store_shared(shared_memory() + i * 16, in[i]);
  }
  fence_async_proxy();
  sync_block();
}

TEGULA_DEVICE void dump_shared(Chunk* out, int bytes) {
  for (int i = lane_index(); i < bytes / 16; i += 32) {
    out[i] = load_shared<Chunk>(shared_memory() + i * 16);
  }
}

// Lane l points at row 7l mod 32 of the output, which starts as zeros.
template <bool Transposed, int Count>
TEGULA_KERNEL(32, 1)
stmatrix(const Vector<uint32_t, Count>* in, Chunk* out) {
  fill_shared(out, 512, 32);
  store_matrices<Transposed>(shared_memory() + lane_index() * 7 % 32 * 16, in[lane_index()]);
  sync_warp();
  dump_shared(out, 512);
}

TEGULA_KERNEL(64, 1) election(int* out) {
  const bool first = elect_one();
  out[thread_index()] = first + elect_one();
}

// Each lane reads what the same lane of the next block wrote. The second warp exits at once.
TEGULA_KERNEL(64, 1) cluster_exchange(Vector<float, 4>* out, int blocks) {
  if (warp_index() == 1) return;
  const SharedAddress slot = shared_memory() + lane_index() * 16;
  const float rank = rank_in_cluster();
  store_shared(slot, Vector<float, 4>{{rank, 1.0F * block_index(), 1.0F * lane_index(), -1}});
  sync_cluster();
  out[block_index() * 32 + lane_index()] =
      load_cluster(in_block(slot, (rank_in_cluster() + 1) % blocks));
  arrive_cluster_relaxed();
  wait_cluster();
}

// Warp 0 hands five rounds of values to warp 1 through one buffer. It is refilled once the readers
// of both blocks have released it.
TEGULA_KERNEL(64, 1) mbarrier_phases(int* out) {
  const SharedAddress full = shared_memory();
  const SharedAddress empty = full + 8;
  const SharedAddress slot = full + 16 + lane_index() * 4;
  if (thread_index() == 0) {
    init_barrier(full, 32);
    init_barrier(empty, 2);
    fence_barrier_init();
  }
  const bool produces = warp_index() == 0;
  sync_cluster();
  for (int round = 0; round < 5; ++round) {
    const int index = (block_index() * 5 + round) * 32 + lane_index();
    if (produces) {
      wait_barrier(empty, (round + 1) % 2);
      store_shared(slot, index);
      arrive(full);
    } else {
      wait_barrier(full, round % 2);
      out[index] = load_shared<int>(slot);
      sync_warp();
      arrive_if(lane_index() < 2, in_block(empty, lane_index() % 2));
    }
  }
  sync_cluster();
}

// In these, `image` is the first `image_bytes` of shared memory, and the box lies at `offset`.

TEGULA_KERNEL(32, 1)

load_box(const TEGULA_GRID_CONSTANT EncodedTensorMap map, Origin<3> at, int offset, int box_bytes,
         Chunk* image, int image_bytes) {
  const SharedAddress barrier = shared_memory() + image_bytes;
  if (thread_index() == 0) {
    init_barrier(barrier, 1);
    fence_barrier_init();
  }
  fill_shared(image, image_bytes, 32);
  if (thread_index() == 0) {
    prefetch_tensor_map(map);
    tma_prefetch(map, at, evict_normal);
    arrive_expecting(barrier, box_bytes);
    tma_load(shared_memory() + offset, map, at, barrier, evict_normal);
  }
  wait_barrier(barrier, 0);
  dump_shared(image, image_bytes);
}

// Rank 1 loads for the blocks in `ranks`, which expect the bytes only after the copy has started.
TEGULA_KERNEL(32, 1)

multicast_box(const TEGULA_GRID_CONSTANT EncodedTensorMap map, Origin<3> at, int ranks,
              Chunk* images, int image_bytes) {
  const SharedAddress barrier = shared_memory() + image_bytes;
  Chunk* image = images + block_index() * image_bytes / 16;
  if (thread_index() == 0) {
    init_barrier(barrier, 1);
    fence_barrier_init();
  }
  fill_shared(image, image_bytes, 32);
  sync_cluster();
  if (thread_index() == 0 && rank_in_cluster() == 1) {
    tma_multicast(shared_memory(), map, at, barrier, ranks, evict_normal);
  }
  sync_warp();
  sync_cluster();
  if ((ranks >> rank_in_cluster() & 1) != 0) {
    if (thread_index() == 0) arrive_expecting(barrier, image_bytes);
    wait_barrier(barrier, 0);
  }
  dump_shared(image, image_bytes);
  sync_warp();
  sync_cluster();
}

TEGULA_KERNEL(32, 1)

store_box(const TEGULA_GRID_CONSTANT EncodedTensorMap map, Origin<3> at, int offset,
          const Chunk* image, int image_bytes) {
  fill_shared(image, image_bytes, 32);
  if (thread_index() == 0) {
    tma_store(map, at, shared_memory() + offset, evict_normal);
    commit_tma_stores();
    wait_for_tma_stores<0>();
  }
}

struct Operand {
  uint32_t offset;
  uint32_t leading_bytes;
  uint32_t stride_bytes;
  Swizzle swizzle;

  TEGULA_DEVICE MatrixDescriptor descriptor() const {
    return MatrixDescriptor::make(shared_memory() + offset, leading_bytes, stride_bytes, swizzle);
  }
};

// d = a * b + a * b + (accumulate ? d : 0), in two groups.
template <class T, bool TransposeA, bool TransposeB, int N>
TEGULA_KERNEL(128, 1)
warpgroup_mma(const Chunk* image, int image_bytes, Operand a, Operand b, int accumulate, float* d) {
  fill_shared(image, image_bytes, 128);
  float* own = d + thread_index() * N / 2;
  float sums[N / 2];
  TEGULA_UNROLL
  for (int i = 0; i < N / 2; ++i) sums[i] = own[i];
  wgmma_collect(sums);
  wgmma_fence();
  wgmma<T, TransposeA, TransposeB>(sums, a.descriptor(), b.descriptor(), accumulate != 0);
  wgmma_commit();
  wgmma<T, TransposeA, TransposeB>(sums, a.descriptor(), b.descriptor(), true);
  wgmma_commit();
  wgmma_wait<0>();
  wgmma_collect(sums);
  TEGULA_UNROLL
  for (int i = 0; i < N / 2; ++i) own[i] = sums[i];
}

// d = a * b in tf32, where each thread has four of A's floats, and B is K-major with no swizzle.
template <int N>
TEGULA_KERNEL(128, 1)
warpgroup_mma_from_registers(const Vector<uint32_t, 4>* a, const Chunk* b, float* d) {
  fill_shared(b, N * 32, 128);
  const Vector<uint32_t, 4> own = a[thread_index()];
  float sums[N / 2];
  wgmma_fence();
  wgmma_from_registers(sums, own, Operand{0, 128, 256, Swizzle::none}.descriptor(), false);
  wgmma_commit();
  wgmma_wait<0>();
  wgmma_collect(sums);
  TEGULA_UNROLL
  for (int i = 0; i < N / 2; ++i) d[thread_index() * N / 2 + i] = sums[i];
}
