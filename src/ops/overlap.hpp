// Whether views share memory. Blocks of one matrix that merely interleave do not. Where strides are
// so irregular that a short search cannot tell, the answer is yes.
#pragma once

#include <tegula/matrix.hpp>

namespace tegula::ops {

// Neither view may be empty.
bool overlap(const ConstMatrix& first, const ConstMatrix& second);

bool overlaps_itself(const ConstMatrix& matrix);

}  // namespace tegula::ops
