#include "ops/weights/checks.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/overlap.hpp"

namespace tegula::ops {
namespace {

using enum WeightFormat;
using detail::is_float;

constexpr ErrorCode invalid = ErrorCode::invalid_argument;
constexpr ErrorCode unsupported = ErrorCode::unsupported;
constexpr std::array group_sizes = {128, 64, 32, 16};

// Or 0 if the format takes any.
int fixed_group_size(WeightFormat format) {
  return format == mxfp4 ? 32 : format == nvfp4 ? 16 : 0;
}

int64_t group_count(int64_t k, int size) { return size > 0 ? detail::ceil_div(k, size) : 1; }

DataType scale_type_of(WeightFormat format, DataType given) {
  if (format == mxfp4) return DataType::u8;
  if (format == nvfp4) return DataType::e4m3;
  return given == DataType::f64 ? DataType::f32 : given;
}

void check_packing(const char* caller, const Packing& packing) {
  const auto [format, size, scale_type, has_zeros, has_modest_scales] = packing;
  if (format < int4 || format > nvfp4) {
    fail(invalid, "{}: the format is {}; it must be int4, int8, e4m3, mxfp4 or nvfp4.", caller,
         to_string(format));
  }
  if (const int fixed = fixed_group_size(format); fixed != 0 && size != fixed)
    fail(invalid, "{}: the group size is {}; for {} it is {}.", caller, size, to_string(format),
         fixed);
  if (size != 0 && std::ranges::count(group_sizes, size) == 0) {
    fail(invalid, "{}: the group size is {}; it must be 16, 32, 64, 128, or all of K.", caller,
         size);
  }
  if (has_zeros && !detail::RecordLayout{packing}.is_integer())
    fail(invalid, "{}: {} has no zero points; int4 and int8 do.", caller, to_string(format));
  if (scale_type != scale_type_of(format, is_float(scale_type) ? scale_type : DataType::f32)) {
    fail(unsupported, "{}: the scales are {}, which {} cannot have.", caller, to_string(scale_type),
         to_string(format));
  }
}

void check_shape(const char* caller, const char* name, const ConstMatrix& part, int64_t rows,
                 const ConstMatrix& whole, bool may_repeat) {
  if (part.rows == rows && part.columns == whole.columns &&
      (part.batch == whole.batch || (may_repeat && part.batch == 1)))
    return;
  fail(invalid, "{}: {} is {}, but the weights are {}.\n  It must be {}.", caller, name,
       shape_of(part), shape_of(whole),
       shape_of({.rows = rows, .columns = whole.columns, .batch = whole.batch}));
}

void check_target(const char* caller, const char* name, const ConstMatrix& target,
                  const ConstMatrix& weights) {
  if (is_empty(target)) return;
  if (overlaps_itself(target)) fail(invalid, "{}: {} overlaps itself.", caller, name);
  if (overlap(target, weights)) fail(invalid, "{}: {} overlaps the weights.", caller, name);
}

int group_size_of(const WeightParts& parts, WeightFormat format) {
  if (const int fixed = fixed_group_size(format)) return fixed;
  if (parts.scales.rows == 1) return 0;
  std::string counts = "1";
  for (const int size : group_sizes) {
    if (parts.scales.rows == group_count(parts.codes.rows, size)) return size;
    counts += fmt::format(", {} for {}", group_count(parts.codes.rows, size), size);
  }
  fail(invalid, "pack: scales is {}, but codes is {}.\n  Its rows count the groups along K: {}.",
       shape_of(parts.scales), shape_of(parts.codes), counts);
}

}  // namespace

std::string name_of(const Packing& packing) {
  if (!packing) return "not packed";
  if (fixed_group_size(packing.format) != 0) return std::string(to_string(packing.format));
  return fmt::format(
      "{} {}, with {} scales{}", to_string(packing.format),
      packing.group_size > 0 ? fmt::format("in groups of {}", packing.group_size) : "by column",
      to_string(packing.scale_type), packing.has_zeros ? " and zero points" : "");
}

void check_packed_view(const char* caller, const char* name, const ConstMatrix& weights) {
  constexpr int alignment = 16;
  if (!weights.packing) fail(invalid, "{}: {} is not packed.", caller, name);
  check_packing(caller, weights.packing);
  check_plain_view(caller, name,
                   {nullptr, DataType::u8, weights.rows, weights.columns, 0, 0, weights.batch,
                    weights.batch_stride});
  const ConstMatrix whole =
      packed_matrix(weights.data, weights.packing, weights.rows, weights.columns);
  if (weights.batched(1, whole.batch_stride) != whole) {
    fail(unsupported,
         "{}: {} is packed, and has been transposed or cut.\n  Packed weights are K x N, as they "
         "were made. Dequantize them, or pack the other view.",
         caller, name);
  }
  if (reinterpret_cast<uintptr_t>(weights.data) % alignment != 0 ||
      (weights.batch > 1 && whole.batch_stride > 0 &&
       (weights.batch_stride < 0 || weights.batch_stride % alignment != 0))) {
    fail(invalid,
         "{}: {} is packed, at {} with a batch stride of {}; both must be multiples of 16, and not "
         "negative.",
         caller, name, weights.data, weights.batch_stride);
  }
}

Packing packing_of(const WeightParts& parts, WeightFormat format) {
  const auto& [codes, scales, zeros, global_scale] = parts;
  check_typed_view("pack", "codes", codes,
                   codes.type == DataType::u8 || (format == e4m3 && codes.type == DataType::e4m3),
                   "u8, with one unsigned code in each byte");
  const bool takes_bits = fixed_group_size(format) != 0;
  check_typed_view(
      "pack", "scales", scales,
      is_float(scales.type) || (takes_bits && scales.type == DataType::u8) ||
          (format == nvfp4 && scales.type == DataType::e4m3),
      takes_bits ? "u8, with their bits, or hold their values" : "f16, bf16, f32 or f64");
  const Packing packing = {format, group_size_of(parts, format), scale_type_of(format, scales.type),
                           !is_absent(zeros)};
  check_packing("pack", packing);
  const int64_t groups = group_count(codes.rows, packing.group_size);
  check_shape("pack", "scales", scales, groups, codes, true);
  if (packing.has_zeros) {
    check_typed_view("pack", "zeros", zeros, zeros.type == DataType::u8, "u8, like the codes");
    check_shape("pack", "zeros", zeros, groups, codes, true);
  }
  if (!is_absent(global_scale)) {
    if (format != nvfp4) fail(invalid, "pack: there is a global_scale, which only nvfp4 has.");
    check_typed_view("pack", "global_scale", global_scale, is_float(global_scale.type), "f32");
    ConstMatrix columns = codes;
    if (global_scale.columns == 1) columns.columns = 1;
    check_shape("pack", "global_scale", global_scale, 1, columns, true);
  }
  return packing;
}

Packing packing_of(const ConstMatrix& values, const Quantization& how) {
  check_typed_view("quantize", "b", values, is_float(values.type), "f16, bf16, f32 or f64");
  const int fixed = fixed_group_size(how.format);
  const Packing packing = {how.format, how.group_size.value_or(fixed != 0 ? fixed : 128),
                           scale_type_of(how.format, values.type), how.has_zeros};
  check_packing("quantize", packing);
  return packing;
}

void check_dequantized(const ConstMatrix& weights, const Matrix& out, int64_t first_row) {
  check_packed_view("dequantize", "weights", weights);
  check_typed_view("dequantize", "out", out, is_float(out.type), "f16, bf16, f32 or f64");
  if (first_row < 0 || first_row > weights.rows || first_row % detail::RecordLayout::depth != 0) {
    fail(invalid, "dequantize: first_row is {}; it must be a multiple of 64, from 0 to {}.",
         first_row, weights.rows);
  }
  check_shape("dequantize", "out", out, std::min(out.rows, weights.rows - first_row), weights,
              false);
  check_target("dequantize", "out", out, weights);
}

void check_unpacked(const ConstMatrix& weights, const BasicWeightParts<void>& parts) {
  check_packed_view("unpack", "weights", weights);
  const auto check = [&](const char* name, const ConstMatrix& part, DataType type, int64_t rows) {
    check_typed_view("unpack", name, part, part.type == type, to_string(type));
    check_shape("unpack", name, part, rows, weights, false);
    check_target("unpack", name, part, weights);
  };
  const Packing& packing = weights.packing;
  const int64_t groups = group_count(weights.rows, packing.group_size);
  check("codes", parts.codes, DataType::u8, weights.rows);
  // Frameworks that lack e4m3 take its bits.
  const bool takes_bits = packing.format == nvfp4 && parts.scales.type == DataType::u8;
  check("scales", parts.scales, takes_bits ? DataType::u8 : packing.scale_type, groups);
  if (packing.has_zeros) check("zeros", parts.zeros, DataType::u8, groups);
  if (packing.format == nvfp4) check("global_scale", parts.global_scale, DataType::f32, 1);
}

void refuse(const kernels::Flaw& flaw, const ConstMatrix& weights) {
  using kernels::Flaw;
  const WeightFormat format = weights.packing.format;
  const std::string place =
      fmt::format("at row {} and column {}{}", flaw.index, flaw.line,
                  weights.batch > 1 ? fmt::format(" of matrix {}", flaw.entry) : "");
  if (flaw.kind == Flaw::value) fail(invalid, "quantize: b is not finite {}.", place);
  if (flaw.kind == Flaw::global_scale) fail(invalid, "pack: global_scale is not finite.");
  if (flaw.kind == Flaw::scale) {
    fail(invalid, "pack: the scale {} is not {}.", place,
         format == mxfp4   ? "a power of two from 2^-127 to 2^127"
         : format == nvfp4 ? "a finite e4m3 without a sign"
                           : "finite");
  }
  if (format == e4m3) fail(invalid, "pack: the code {} is NaN.", place);
  fail(invalid, "pack: the {} {} is above 15.\n  Each byte holds one, in its low four bits.",
       flaw.kind == Flaw::code ? "code" : "zero point", place);
}

}  // namespace tegula::ops
