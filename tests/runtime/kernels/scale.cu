#include <tegula/device/arch/arch.hpp>

// Users define this where a compiler has no standard headers. It must not clash with Tegula's.
typedef unsigned int uint32_t;

template <class T, int Factor>
TEGULA_KERNEL(32, 1)
scale(T* values, uint32_t count) {
  const uint32_t i = tegula::arch::block_index() * 32 + tegula::arch::thread_index();
  if (i < count) values[i] = values[i] * Factor + OFFSET;
}
