#include "ops/weights/conversions.hpp"

#include <fmt/core.h>

#include <tegula/device/kernels/weights/unpack.hpp>

#include "backends/cpu/workers.hpp"
#include "base/fail.hpp"
#include "ops/gemm/cpu_blocks.hpp"
#include "ops/gemm/launches.hpp"
#include "ops/gemm/source.hpp"
#include "ops/weights/checks.hpp"
#include "runtime/kernel_cache.hpp"

namespace tegula::ops {
namespace {

using kernels::RecordLayout;
using kernels::Survey;

// With a row for each line.
kernels::TypedMatrix typed(const ConstMatrix& matrix) {
  return {{const_cast<void*>(matrix.data), static_cast<int>(matrix.columns),
           static_cast<int>(matrix.rows), matrix.columns > 1 ? matrix.column_stride : 0,
           matrix.row_stride, matrix.batch > 1 ? matrix.batch_stride : 0},
          matrix.type};
}

kernels::TypedParts typed(const WeightParts& parts) {
  return {typed(parts.codes), typed(parts.scales), typed(parts.zeros), typed(parts.global_scale)};
}

// The host does the emulator's work too, since the items need nothing of a GPU.
template <class Conversion>
void run(runtime::Backend& backend, Stream stream, const Packing& packing, std::string_view type,
         const Conversion& conversion) {
  const int64_t items = conversion.items();
  if (items == 0) return;
  if (backend.uses_host_memory()) {
    constexpr int64_t share = 512;
    backends::cpu::share_out(detail::ceil_div(items, share), most_cpu_threads(), [&](int64_t part) {
      for (int64_t item = part * share; item < std::min(items, (part + 1) * share); ++item)
        conversion({packing}, item);
    });
    return;
  }
  constexpr int64_t blocks_per_sm = 64;
  const int64_t blocks = std::min(detail::ceil_div(items, kernels::conversion_threads),
                                  blocks_per_sm * backend.description().sm_count);
  launch(*runtime::load_cached(backend, conversion_source(packing, type)),
         {.grid = {static_cast<uint32_t>(blocks)},
          .block = {kernels::conversion_threads},
          .stream = stream},
         conversion);
}

template <class Source>
Packing write(runtime::Backend& backend, const WeightOptions& options, std::string_view type,
              Source source, const ConstMatrix& weights, bool spans_lines) {
  const int size = spans_lines ? 0 : weights.packing.group_size;
  const int64_t span = std::max<int64_t>(size > 0 ? size : weights.rows, 1);
  const std::shared_ptr<void> memory = allocate(backend, options, sizeof(Survey));
  auto* const found = static_cast<Survey*>(memory.get());
  const Stream stream = options.stream;
  Survey survey = {};
  // The stream may still use that memory, and the copy is not in its order.
  backend.synchronize(stream);
  backend.copy(found, &survey, sizeof(survey));
  source.flaw = &found->flaw;
  run(backend, stream, weights.packing, type,
      kernels::Pack<Source>{source, packed_of(weights),
                            static_cast<int>(detail::round_up(span, RecordLayout::depth)),
                            &found->has_extreme_scales});
  backend.synchronize(stream);
  backend.copy(&survey, found, sizeof(survey));
  if (survey.flaw.kind != kernels::Flaw::none) refuse(survey.flaw, weights);
  Packing packing = weights.packing;
  packing.has_modest_scales =
      !survey.has_extreme_scales && RecordLayout{packing}.gains_by_modest_scales();
  return packing;
}

}  // namespace

runtime::KernelSource conversion_source(const Packing& packing, std::string_view type) {
  return kernel_source("convert_weights", "weights/kernel",
                       fmt::format("TEGULA_KERNEL(conversion_threads, 1)\n"
                                   "convert_weights(const TEGULA_GRID_CONSTANT {} conversion) {{\n"
                                   "  convert<Packing{}>(conversion);\n}}\n",
                                   type, initializer(packing)));
}

std::shared_ptr<void> allocate(runtime::Backend& backend, const WeightOptions& options,
                               size_t bytes) {
  std::shared_ptr<void> memory =
      options.allocator ? options.allocator(bytes) : backend.allocate(bytes);
  if (!memory)
    fail(ErrorCode::out_of_memory, "the allocator has no {} bytes for packed weights.", bytes);
  return memory;
}

kernels::PackedMatrix packed_of(const ConstMatrix& weights) {
  return {{const_cast<void*>(weights.data), static_cast<int>(weights.columns),
           static_cast<int>(weights.rows), weights.column_stride, 1,
           weights.batch > 1 ? weights.batch_stride : 0},
          RecordLayout{weights.packing}.factors_offset(weights.rows, weights.columns),
          static_cast<int>(weights.batch)};
}

Packing quantize_into(runtime::Backend& backend, const WeightOptions& options,
                      const ConstMatrix& values, const ConstMatrix& weights) {
  return write(backend, options, "Pack<FromFloats>", kernels::FromFloats{typed(values), nullptr},
               weights, RecordLayout{weights.packing}.has_factors());
}

Packing pack_into(runtime::Backend& backend, const WeightOptions& options, const WeightParts& parts,
                  const ConstMatrix& weights) {
  return write(backend, options, "Pack<FromParts>", kernels::FromParts{typed(parts), nullptr},
               weights, false);
}

void dequantize_into(runtime::Backend& backend, Stream stream, const ConstMatrix& weights,
                     const Matrix& out, int64_t first_row) {
  detail::with_float(out.type, [&]<class T>(T) {
    run(backend, stream, weights.packing,
        fmt::format("Dequantize<Element<DataType::{}>>", to_string(out.type)),
        kernels::Dequantize<T>{packed_of(weights), typed(out).view, static_cast<int>(first_row)});
  });
}

void unpack_into(runtime::Backend& backend, Stream stream, const ConstMatrix& weights,
                 const WeightParts& parts) {
  run(backend, stream, weights.packing, "Unpack",
      kernels::Unpack{packed_of(weights), typed(parts)});
}

}  // namespace tegula::ops
