// A product on packed operands, as shape files and the command's flags state it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <tegula/gemm.hpp>

#include "plan/config.hpp"
#include "plan/device_description.hpp"

namespace tegula::tuning {

enum class Layout { row, col };

struct Shape {
  std::string family = {};
  std::string name = {};
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  DataType input = DataType::bf16;
  DataType output = DataType::bf16;
  bool tf32 = false;  // f32 data, multiplied at TF32 precision
  Layout a = Layout::row;
  Layout b = Layout::col;
  int max_sms = 0;
  // The text of a configuration to use, or "" for the library's choice.
  std::string config = {};

  bool operator==(const Shape&) const = default;
};

inline constexpr int64_t largest_extent = INT32_MAX;
inline constexpr int64_t most_operand_elements = int64_t{1} << 40;

// These take the usual spellings in any case, and throw an Error that starts with `what`.
int64_t parse_count(std::string_view what, std::string_view text, int64_t least);
Layout parse_layout(std::string_view what, std::string_view text);
DataType parse_type(std::string_view what, std::string_view text);
plan::Config parse_config(std::string_view what, std::string_view text);
// Sets the input type, and the output type that goes with it.
void set_input_type(Shape& shape, std::string_view what, std::string_view text);

inline bool is_empty(const Shape& shape) { return shape.batch * shape.m == 0 || shape.n == 0; }

// Whether they differ at most in family, name and configuration.
bool is_same_product(Shape first, const Shape& second);

// The relative error that the shape allows in a product of two inputs, beyond their type's.
inline double input_roundoff(const Shape& shape) { return shape.tf32 ? 0x1p-9 : 0; }

// Throws if an operand has more than most_operand_elements.
void check_size(const Shape& shape);

std::string_view to_string(Layout layout);
std::string_view input_name(const Shape& shape);

// "8x16x4096x4096 bf16 row col", with no batch of 1.
std::string to_string(const Shape& shape);

// The call with null pointers, which is enough to plan it.
GemmArgs model_of(const Shape& shape);

// The larger of operations over the datasheet's rate and bytes over its bandwidth, or 0 if the
// device has no such figures.
double floor_seconds(const Shape& shape, const plan::DeviceDescription& device);

// Lower case, without spaces or punctuation: "Row-Major" is "rowmajor".
std::string simplified(std::string_view text);

}  // namespace tegula::tuning
