#include "ops/program/tile_arguments.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string>

#include "base/fail.hpp"
#include "ops/overlap.hpp"
#include "runtime/refusal.hpp"

namespace tegula::ops {
namespace {

using tile::detail::Number;
using tile::detail::Parameter;
using tile::detail::ParameterType;
using Kind = ParameterType::Kind;

// Spans of every type and rank are laid out alike.
using AnySpan = tile::tensor_span<const void, tile::detail::passed_axes>;
using AnyMappedSpan = tile::detail::MappedSpan<AnySpan>;
using tile::detail::column_axis;
using tile::detail::max_mapped_extent;

std::string name_of(ParameterType type) {
  constexpr std::array<std::string_view, 5> prefixes = {"", "i", "u", "f", "bf"};
  std::string name =
      type.number == Number::e4m3   ? "e4m3"
      : type.number == Number::e5m2 ? "e5m2"
      : type.number == Number::tf32 ? "tf32"
      : type.number == Number::other
          ? fmt::format("an object of {} bytes", type.bytes)
          : fmt::format("{}{}", prefixes.at(static_cast<size_t>(type.number)), 8 * type.bytes);
  if (type.kind == Kind::value) return name;
  if (!type.is_writable) name = "const " + name;
  return type.kind == Kind::pointer ? "a pointer to " + name
                                    : fmt::format("a tensor_span<{}, {}>", name, type.rank);
}

bool converts(ParameterType from, ParameterType to) {
  const bool is_to_void = to.kind == Kind::pointer && to.bytes == 0;
  return from.kind == to.kind && from.rank == to.rank && (from.is_writable || !to.is_writable) &&
         (is_to_void || (from.number == to.number && from.bytes == to.bytes));
}

size_t bytes_of(ParameterType type) {
  if (type.kind == Kind::value) return type.bytes;
  return type.kind == Kind::pointer ? sizeof(void*) : sizeof(AnySpan);
}

AnySpan span_at(const void* bytes) {
  AnySpan span(nullptr, tile::shape<1, 1, 1, 1>{});
  std::memcpy(&span, bytes, sizeof(span));
  return span;
}

bool is_empty(const AnySpan& span) {
  return std::ranges::count(span.mapping().sizes.values, 0) > 0;
}

// What is wrong with a pointer or a span, or "".

std::string flaw_of(const void* data, ParameterType type) {
  if (reinterpret_cast<uintptr_t>(data) % type.alignment == 0) return "";
  return fmt::format("its data, at {}, is not on a multiple of {} bytes.", data, type.alignment);
}

std::string flaw_of(const AnySpan& span, const Parameter& parameter) {
  for (const int64_t extent : span.mapping().sizes.values) {
    if (extent < 0) return fmt::format("it has an extent of {}.", extent);
  }
  if (span.data() == nullptr && !is_empty(span)) return "its data is null, and it is not empty.";
  return flaw_of(span.data(), parameter.type);
}

// What an argument is known to cover. Of a pointer, that is one element.
struct Footprint {
  const void* data = nullptr;  // null for nothing
  int element_bytes = 0;
  std::array<Region::Axis, tile::detail::passed_axes> axes = {};

  Footprint(ParameterType type, const void* value) : element_bytes(std::max(type.bytes, 1)) {
    if (type.kind == Kind::pointer) data = *static_cast<const void* const*>(value);
    if (type.kind != Kind::span || is_empty(span_at(value))) return;
    const AnySpan span = span_at(value);
    data = span.data();
    for (int axis = 0; axis < tile::detail::passed_axes; ++axis)
      axes.at(axis) = {span.extent(axis), span.stride(axis)};
  }

  bool overlaps(const Footprint& other) const {
    return data != nullptr && other.data != nullptr &&
           overlap(Region{data, element_bytes, axes},
                   Region{other.data, other.element_bytes, other.axes});
  }
};

TensorMapArgs map_arguments(const AnySpan& span, int element_bytes) {
  using enum TensorMapArgs::Type;
  // An axis of extent 1 may have any stride, which TMA would still check.
  const auto stride = [&](int axis) -> uint64_t {
    return span.extent(axis) == 1 ? vector_bytes : span.stride(axis) * element_bytes;
  };
  const auto extent = [&](int axis) -> uint64_t { return span.extent(axis); };
  return {
      .type = element_bytes == 1   ? u8
              : element_bytes == 2 ? u16
              : element_bytes == 4 ? u32
                                   : u64,
      .rank = tile::detail::passed_axes,
      .address = span.data(),
      .dims = {extent(3), extent(2), extent(1), extent(0)},
      .strides = {stride(2), stride(1), stride(0)},
      .box = {static_cast<uint32_t>(swizzle_bytes / element_bytes), tile::detail::box_rows, 1, 1},
      .swizzle = TensorMapArgs::Swizzle::bytes128,
      .l2_promotion = TensorMapArgs::L2Promotion::bytes128};
}

// Nothing if TMA cannot describe the tensor.
std::optional<EncodedTensorMap> map_of(const AnySpan& span, ParameterType type,
                                       runtime::Backend& backend) try {
  const auto& [sizes, strides] = span.mapping();
  // A TMA store would write past the end of a row that is no multiple of 16 bytes.
  const bool overruns = type.is_writable && sizes[column_axis] * type.bytes % vector_bytes != 0;
  if (strides[column_axis] != 1 || overruns || std::ranges::max(sizes.values) > max_mapped_extent)
    return std::nullopt;
  const TensorMapArgs args = map_arguments(span, type.bytes);
  if (!check(args).accepted()) return std::nullopt;
  return backend.encode(args);

} catch (const runtime::Refusal&) {
  return std::nullopt;
}

}  // namespace

TileArguments::TileArguments(const tile::detail::Signature& signature, std::string_view function,
                             std::span<const tile::detail::Argument> arguments)
    : parameters_(signature.parameters, signature.parameter_count),
      bytes_(signature.argument_bytes) {
  if (arguments.size() != parameters_.size()) {
    fail(ErrorCode::invalid_argument, "arguments: {} takes {}, and was given {}.", function,
         parameters_.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto& [type, value] = arguments[i];
    const Parameter& parameter = parameters_[i];
    std::string flaw;
    if (!converts(type, parameter.type)) {
      flaw = fmt::format("it is {}, and the parameter is {}.\n  Arguments are not converted.",
                         name_of(type), name_of(parameter.type));
    } else if (type.kind == Kind::span) {
      flaw = flaw_of(span_at(value), parameter);
    } else if (type.kind == Kind::pointer) {
      flaw = flaw_of(*static_cast<const void* const*>(value), parameter.type);
    }
    if (!flaw.empty()) {
      fail(ErrorCode::invalid_argument, "argument {} of {}: {}", i + 1, function, flaw);
    }
    const size_t offset =
        parameter.offset + (parameter.is_mapped ? offsetof(AnyMappedSpan, span) : 0);
    std::memcpy(&bytes_[offset], value, bytes_of(type));
  }
  find_overlaps(arguments);
}

void TileArguments::find_overlaps(std::span<const tile::detail::Argument> arguments) {
  for (size_t out = 0; out < parameters_.size(); ++out) {
    if (!parameters_[out].type.is_writable) continue;
    const Footprint written(parameters_[out].type, arguments[out].value);
    for (size_t in = 0; in < parameters_.size(); ++in) {
      const ParameterType type = parameters_[in].type;
      overlap_matters_ |= !type.is_writable && written.overlaps({type, arguments[in].value});
    }
  }
}

bool TileArguments::encode_maps(runtime::Backend& backend) {
  bool has_all = true;
  for (const Parameter& parameter : parameters_) {
    if (!parameter.is_mapped) continue;
    std::byte* const mapped = &bytes_[parameter.offset];
    const auto map =
        map_of(span_at(mapped + offsetof(AnyMappedSpan, span)), parameter.type, backend);
    has_all &= map.has_value();
    if (!map) continue;
    std::memcpy(mapped, &*map, sizeof(*map));
    mapped[offsetof(AnyMappedSpan, is_valid)] = std::byte{1};
  }
  return has_all;
}

}  // namespace tegula::ops
