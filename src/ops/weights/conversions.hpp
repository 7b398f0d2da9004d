// Runs the conversions of device/kernels/weights, by a kernel or on the CPU.
#pragma once

#include <tegula/device/kernels/weights/params.hpp>
#include <tegula/weights.hpp>

#include "runtime/backend.hpp"

namespace tegula::ops {

kernels::PackedMatrix packed_of(const ConstMatrix& weights);

// `type` is the conversion's, as C++ spells it.
runtime::KernelSource conversion_source(const Packing& packing, std::string_view type);

std::shared_ptr<void> allocate(runtime::Backend& backend, const WeightOptions& options,
                               size_t bytes);

// The arguments have passed their checks. The first two wait, and throw if they find a flaw. They
// say whether the scales are modest.

Packing quantize_into(runtime::Backend& backend, const WeightOptions& options,
                      const ConstMatrix& values, const ConstMatrix& weights);
Packing pack_into(runtime::Backend& backend, const WeightOptions& options, const WeightParts& parts,
                  const ConstMatrix& weights);
void dequantize_into(runtime::Backend& backend, Stream stream, const ConstMatrix& weights,
                     const Matrix& out, int64_t first_row = 0);
void unpack_into(runtime::Backend& backend, Stream stream, const ConstMatrix& weights,
                 const WeightParts& parts);

}  // namespace tegula::ops
