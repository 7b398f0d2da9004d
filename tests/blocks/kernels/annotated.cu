#include <tegula/access_property.hpp>

using tegula::access_property;
using tegula::annotated_ptr;

// The host's sizes. Otherwise a launch would pass the wrong bytes.
static_assert(sizeof(annotated_ptr<int, access_property::streaming>) == 8);
static_assert(sizeof(annotated_ptr<int>) == 16);

struct Entry {
  int key;
  int value;
};

// out[i] is the value of the table's entry number indices[i].
__global__ void look_up(annotated_ptr<const Entry> table, int entries,
                        annotated_ptr<const int, access_property::streaming> indices,
                        annotated_ptr<int, access_property::streaming> out) {
  __shared__ int staged[64];
  const annotated_ptr<int, access_property::shared> own(staged + threadIdx.x);
  if (threadIdx.x == 0) table.prefetch(entries);
  *own = indices[threadIdx.x];
  out[threadIdx.x] = (table + *own)->value;
}

__global__ void make_words(const void* start, float fraction, tegula::uint64_t* words) {
  constexpr access_property::persisting persisting;
  constexpr access_property::streaming streaming;
  words[0] = tegula::uint64_t(access_property(persisting, fraction, streaming));
  words[1] = tegula::uint64_t(access_property(start, 1 << 20, 3 << 20, persisting, streaming));
}
