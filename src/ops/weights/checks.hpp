// What can be wrong with packed weights, or with what they are made from.
#pragma once

#include <tegula/device/kernels/weights/pack.hpp>
#include <tegula/weights.hpp>

namespace tegula::ops {

// "int4 in groups of 128, with bf16 scales and zero points"
std::string name_of(const Packing& packing);

// `caller` starts each message.

void check_packed_view(const char* caller, const char* name, const ConstMatrix& weights);

// Each checks its arguments, and says what they make.
Packing packing_of(const WeightParts& parts, WeightFormat format);
Packing packing_of(const ConstMatrix& values, const Quantization& how);

void check_dequantized(const ConstMatrix& weights, const Matrix& out, int64_t first_row);
void check_unpacked(const ConstMatrix& weights, const BasicWeightParts<void>& parts);

[[noreturn]] void refuse(const kernels::Flaw& flaw, const ConstMatrix& weights);

}  // namespace tegula::ops
