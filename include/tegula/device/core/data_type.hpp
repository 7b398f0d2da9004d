// Element types as run-time values, and the way between those and C++ types.
#pragma once

#include <tegula/device/core/numbers.hpp>

namespace tegula {

enum class DataType { f16, bf16, f32, f64, e4m3, e5m2, i8, i32, u8 };

namespace detail {

template <DataType Type>
TEGULA_HOST_DEVICE auto element_of() {
  if constexpr (Type == DataType::f16) return half_t{};
  if constexpr (Type == DataType::bf16) return bfloat16_t{};
  if constexpr (Type == DataType::f32) return float{};
  if constexpr (Type == DataType::f64) return double{};
  if constexpr (Type == DataType::e4m3) return float8_e4m3_t{};
  if constexpr (Type == DataType::e5m2) return float8_e5m2_t{};
  if constexpr (Type == DataType::i8) return int8_t{};
  if constexpr (Type == DataType::i32) return int32_t{};
  if constexpr (Type == DataType::u8) return uint8_t{};
}

}  // namespace detail

template <DataType Type>
using Element = decltype(detail::element_of<Type>());

TEGULA_HOST_DEVICE constexpr int size_of(DataType type) {
  switch (type) {
    case DataType::e4m3:
    case DataType::e5m2:
    case DataType::i8:
    case DataType::u8:
      return 1;
    case DataType::f16:
    case DataType::bf16:
      return 2;
    case DataType::f32:
    case DataType::i32:
      return 4;
    case DataType::f64:
      return 8;
  }
  return 0;
}

namespace detail {

TEGULA_HOST_DEVICE constexpr bool is_fp8(DataType type) {
  return type == DataType::e4m3 || type == DataType::e5m2;
}

TEGULA_HOST_DEVICE constexpr bool is_float(DataType type) {
  return type <= DataType::f64 && size_of(type) > 0;
}

// The type that products of `input` are summed in.
TEGULA_HOST_DEVICE constexpr DataType sum_type(DataType input) {
  if (input == DataType::i8) return DataType::i32;
  return input == DataType::f64 ? input : DataType::f32;
}

// Whether a product of `input` can be stored as `output`.
TEGULA_HOST_DEVICE constexpr bool is_product(DataType input, DataType output) {
  if (size_of(input) == 0 || input == DataType::i32 || input == DataType::u8) return false;
  if (output == sum_type(input)) return true;
  if (is_fp8(output)) return size_of(input) <= 2;
  return size_of(input) == 1 ? size_of(output) == 2 || output == DataType::f32 : output == input;
}

// Calls `function` with a value of the C++ type that `type` names.
template <class Function>
TEGULA_HOST_DEVICE auto with_element(DataType type, Function function) {
  if (type == DataType::f16) return function(half_t{});
  if (type == DataType::bf16) return function(bfloat16_t{});
  if (type == DataType::f32) return function(float{});
  if (type == DataType::f64) return function(double{});
  if (type == DataType::e4m3) return function(float8_e4m3_t{});
  if (type == DataType::e5m2) return function(float8_e5m2_t{});
  if (type == DataType::i8) return function(int8_t{});
  if (type == DataType::u8) return function(uint8_t{});
  return function(int32_t{});
}

// The same where `type` is f16, bf16, f32 or f64.
template <class Function>
TEGULA_HOST_DEVICE auto with_float(DataType type, Function function) {
  if (type == DataType::f16) return function(half_t{});
  if (type == DataType::bf16) return function(bfloat16_t{});
  if (type == DataType::f32) return function(float{});
  return function(double{});
}

}  // namespace detail

}  // namespace tegula
