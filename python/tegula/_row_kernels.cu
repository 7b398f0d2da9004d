// _row_kernels.py puts this before each of its sources. A block of THREADS threads takes one row of
// a contiguous matrix, which is `runs` times RUN elements wide.
#include <tegula/wmma.hpp>

using tegula::int64_t;

// Adjacent elements, which move as one.
template <class T>
struct alignas(RUN > 1 ? 16 : sizeof(T)) Run {
  T values[RUN];
};
