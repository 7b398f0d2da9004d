// Element types: half_t, bfloat16_t, the FP8 types, and DataType, which names them at run time.
#pragma once

#include <string_view>
#include <type_traits>

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/core/packing.hpp>

// The vendors' types have the same bits as ours, and are accepted without their headers.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __hip_bfloat16;
struct hip_bfloat16;

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tegula {
namespace detail {

template <class T, class... Choices>
inline constexpr bool is_one_of = (std::is_same_v<std::remove_cv_t<T>, Choices> || ...);

template <class T>
constexpr auto find_data_type() {
  if constexpr (is_one_of<T, half_t, __half>) return DataType::f16;
  if constexpr (is_one_of<T, bfloat16_t, __nv_bfloat16, __hip_bfloat16, hip_bfloat16>) {
    return DataType::bf16;
  }
  if constexpr (is_one_of<T, float>) return DataType::f32;
  if constexpr (is_one_of<T, double>) return DataType::f64;
  if constexpr (is_one_of<T, float8_e4m3_t>) return DataType::e4m3;
  if constexpr (is_one_of<T, float8_e5m2_t>) return DataType::e5m2;
  if constexpr (is_one_of<T, int8_t>) return DataType::i8;
  if constexpr (is_one_of<T, int32_t>) return DataType::i32;
  if constexpr (is_one_of<T, uint8_t>) return DataType::u8;
}

}  // namespace detail

template <class T>
concept ElementType = std::is_same_v<decltype(detail::find_data_type<T>()), DataType>;

template <ElementType T>
inline constexpr DataType data_type_of = detail::find_data_type<T>();

// "f16", "bf16", "f32", "f64", "e4m3", "e5m2", "i8", "i32" or "u8".
std::string_view to_string(DataType type);

// "int4", "int8", "e4m3", "mxfp4" or "nvfp4".
std::string_view to_string(WeightFormat format);

}  // namespace tegula
