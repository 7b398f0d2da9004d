// Whether views share memory. Blocks of one matrix that merely interleave do not. Where strides are
// so irregular that a short search cannot tell, the answer is yes.
#pragma once

#include <span>

#include <tegula/matrix.hpp>

namespace tegula::ops {

// From a view's lowest byte to past its highest, counted from its data pointer.
struct ByteSpan {
  int64_t begin = 0;
  int64_t end = 0;
};

// Packed weights as a row of bytes, and any other matrix as it is.
ConstMatrix storage_of(const ConstMatrix& matrix);

// The view may not be empty.
ByteSpan byte_span(const ConstMatrix& matrix);

// An array of any rank. Strides count elements.
struct Region {
  struct Axis {
    int64_t extent;
    int64_t stride;

    bool operator==(const Axis&) const = default;
  };

  const void* data;
  int element_bytes;
  std::span<const Axis> axes;
};

// None may be empty.

bool overlap(const Region& first, const Region& second);
bool overlap(const ConstMatrix& first, const ConstMatrix& second);

bool overlaps_itself(const Region& region);
bool overlaps_itself(const ConstMatrix& matrix);

}  // namespace tegula::ops
