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
