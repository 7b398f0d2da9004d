// What a compiled tile kernel tells the host: how to launch it, and what its parameters are.
#pragma once

#include <tegula/device/core/numbers.hpp>
#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/core/tensor_map.hpp>
#include <tegula/device/core/tensor_span.hpp>

// The vendor's types have the same bits as ours, and are accepted without their headers.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
struct __half;
struct __nv_bfloat16;

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tegula::tile::detail {

// Every tensor map has one box, whatever the tile: this many rows of one swizzled panel.
inline constexpr int box_rows = 64;
inline constexpr int box_bytes = box_rows * swizzle_bytes;

// TMA's coordinates are ints, and a tile may lie past its tensor's end.
inline constexpr int max_mapped_extent = 0x7fff0000;

// A span as it is passed to a kernel with a ring.
template <class Span>
struct MappedSpan {
  EncodedTensorMap map;
  uint64_t is_valid;  // 0 if TMA cannot describe the tensor
  Span span;
};

enum class Number { other, signed_integer, unsigned_integer, floating, bfloat, e4m3, e5m2, tf32 };

template <class T, class... Choices>
inline constexpr bool is_any = (is_same<T, Choices> || ...);

template <class T>
inline constexpr Number number_of =
    is_any<T, int8_t, int16_t, int32_t, int64_t, long long> ? Number::signed_integer
    : is_any<T, bool, uint8_t, uint16_t, uint32_t, uint64_t, unsigned long long>
        ? Number::unsigned_integer
    : is_any<T, half_t, __half, float, double> ? Number::floating
    : is_any<T, bfloat16_t, __nv_bfloat16>     ? Number::bfloat
    : is_same<T, float8_e4m3_t>                ? Number::e4m3
    : is_same<T, float8_e5m2_t>                ? Number::e5m2
    : is_same<T, tfloat32_t>                   ? Number::tf32
                                               : Number::other;

template <class T>
inline constexpr bool is_floating = number_of<T> >= Number::floating;

// Enough of a C++ type for the host to check an argument against it.
struct ParameterType {
  enum class Kind { value, pointer, span };

  Kind kind;
  Number number;  // of the value, or of the elements
  int bytes;      // likewise; 0 for void
  int alignment;
  int rank;
  bool is_writable;

  template <class T>
  TEGULA_HOST_DEVICE static constexpr ParameterType of(Kind kind, int rank = 0) {
    using Plain = remove_const<T>;
    const bool is_writable = kind != Kind::value && is_same<T, Plain>;
    if constexpr (is_same<Plain, void>) {
      return {kind, Number::other, 0, 1, rank, is_writable};
    } else {
      return {kind, number_of<Plain>, sizeof(T), alignof(T), rank, is_writable};
    }
  }
};

template <class T>
inline constexpr ParameterType type_of = ParameterType::of<T>(ParameterType::Kind::value);
template <class T>
inline constexpr ParameterType type_of<T*> = ParameterType::of<T>(ParameterType::Kind::pointer);
template <class T, int Rank>
inline constexpr ParameterType type_of<tensor_span<T, Rank>> =
    ParameterType::of<T>(ParameterType::Kind::span, Rank);

TEGULA_HOST_DEVICE constexpr bool moves_by_tma(ParameterType type) {
  return type.kind == ParameterType::Kind::span && type.rank >= 2 && type.number != Number::other;
}

struct Parameter {
  ParameterType type;
  int offset;      // within the kernel's one real parameter
  bool is_mapped;  // it is passed as a MappedSpan
};

inline constexpr int max_parameters = 32;

// The host finds this in the binary by its tag, which ends in the format's version.
struct Signature {
  char tag[24] = "tegula tile signature 3";
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;
  bool has_ring = false;
  // Const spans are read where their tiles are used, so no written one may overlap them.
  bool reads_late = false;
  bool needs_maps = false;  // a valid one for each mapped span
  int argument_bytes = 0;   // the last says whether the kernel may read through plain pointers
  int parameter_count = 0;
  Parameter parameters[max_parameters] = {};
};

}  // namespace tegula::tile::detail
