#include <tegula/weights.hpp>

#include "ops/gemm/placement.hpp"
#include "ops/weights/checks.hpp"
#include "ops/weights/conversions.hpp"

namespace tegula {
namespace {

runtime::Backend& device_of(const char* caller, const std::vector<ops::NamedMatrix>& matrices,
                            const WeightOptions& options) {
  return ops::ready_device(caller, matrices, options.device, options.stream);
}

std::vector<ops::NamedMatrix> named(const WeightParts& parts) {
  return {{"codes", parts.codes},
          {"scales", parts.scales},
          {"zeros", parts.zeros},
          {"global_scale", parts.global_scale}};
}

PackedWeights allocated(const char* caller, runtime::Backend& backend, const Packing& packing,
                        const ConstMatrix& like, const WeightOptions& options) {
  PackedWeights weights = {packed_matrix(nullptr, packing, like.rows, like.columns, like.batch),
                           {}};
  weights.memory = ops::allocate(backend, options, std::max<size_t>(weights.bytes(), 1));
  weights.view.data = weights.memory.get();
  ops::check_packed_view(caller, "the allocator's memory", weights.view);
  return weights;
}

}  // namespace

PackedWeights pack(const WeightParts& parts, WeightFormat format, const WeightOptions& options) {
  const Packing packing = ops::packing_of(parts, format);
  runtime::Backend& backend = device_of("pack", named(parts), options);
  PackedWeights weights = allocated("pack", backend, packing, parts.codes, options);
  weights.view.packing = ops::pack_into(backend, options, parts, weights);
  return weights;
}

PackedWeights quantize(const ConstMatrix& b, const Quantization& how,
                       const WeightOptions& options) {
  const Packing packing = ops::packing_of(b, how);
  runtime::Backend& backend = device_of("quantize", {{"b", b}}, options);
  PackedWeights weights = allocated("quantize", backend, packing, b, options);
  weights.view.packing = ops::quantize_into(backend, options, b, weights);
  return weights;
}

void dequantize(const ConstMatrix& weights, const Matrix& out, const WeightOptions& options,
                int64_t first_row) {
  ops::check_dequantized(weights, out, first_row);
  ops::dequantize_into(device_of("dequantize", {{"weights", weights}, {"out", out}}, options),
                       options.stream, weights, out, first_row);
}

void unpack(const ConstMatrix& weights, const BasicWeightParts<void>& parts,
            const WeightOptions& options) {
  ops::check_unpacked(weights, parts);
  const WeightParts targets = {parts.codes, parts.scales, parts.zeros, parts.global_scale};
  std::vector<ops::NamedMatrix> all = named(targets);
  all.push_back({"weights", weights});
  ops::unpack_into(device_of("unpack", all, options), options.stream, weights, targets);
}

}  // namespace tegula
