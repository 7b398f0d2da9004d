#include <tegula/device/arch/arch.hpp>

// Slow, so that a missing order between kernels shows.
__global__ void set(int* cell, int value) {
  tegula::arch::wait_for_prior_kernel();
  __nanosleep(20000);
  *cell = value;
}

__global__ void add(int* sum, const int* cell) {
  tegula::arch::wait_for_prior_kernel();
  *sum += *cell;
}

__global__ void record_rank(int* ranks) {
#if TEGULA_SM >= 90
  ranks[blockIdx.x] = tegula::arch::rank_in_cluster();
#endif
}

__global__ void fault() { __trap(); }

// Holds a value in the cell for a while, and counts it if another kernel has changed that.
__global__ void occupy(volatile int* cell, int value, int* clashes) {
  *cell = value;
  for (const long start = clock64(); clock64() - start < 200000 + 50000 * value;) {
  }
  if (*cell != value) atomicAdd(clashes, 1);
}
