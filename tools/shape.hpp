// A product on contiguous operands, as shape files and the command's flags state it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tegula/gemm.hpp>

#include "plan/device_description.hpp"

namespace tegula::tools {

enum class Layout { row, col };

// What an epilogue does next. The first four are activations.
enum class Stage { relu, gelu, gelu_tanh, silu, bias, row_bias, residual, save };

enum class Scales {
  none,
  tensor,  // one for A, and one for B
  row,     // one for each row of A, and each column of B
  block,   // one for each 1 x 128 of A, and each 128 x 128 of B
};

struct Shape {
  std::string family = {};
  std::string name = {};
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;  // of D, so that B and a gate have this many columns each
  int64_t k = 0;
  DataType input = DataType::bf16;
  DataType output = DataType::bf16;
  Precision precision = Precision::full;
  Layout a = Layout::row;
  Layout b = Layout::col;
  // The activation of the gate, if there is one.
  std::optional<Stage> gate = {};
  // With a gate, the biases and saves that it starts with apply to both halves.
  std::vector<Stage> epilogue = {};
  Scales scales = Scales::none;
  int64_t groups = 0;  // for none
  Groups::Axis group_axis = Groups::Axis::m;
  bool fast_accumulation = false;
  bool batch_invariant = false;
  int max_sms = 0;
  // Of B, where it is not `input`.
  std::optional<DataType> b_type = {};
  WeightFormat weights = WeightFormat::none;
  std::optional<int> group_size = {};
  bool has_zeros = false;
  // The text of a configuration to use, or "" for the library's choice.
  std::string config = {};

  bool operator==(const Shape&) const = default;
};

inline bool is_empty(const Shape& shape) { return shape.batch * shape.m == 0 || shape.n == 0; }

// Whether they differ at most in family, name and configuration.
bool is_same_product(Shape first, const Shape& second);

// Of the biases and the residual: the output's, unless that has 8 bits.
DataType addend_type(const Shape& shape);

// The call with null pointers, which is enough to plan it.
GemmArgs model_of(const Shape& shape);

// The larger of operations over the datasheet's rate and bytes over its bandwidth, or 0 if the
// device has no such figures.
double floor_seconds(const Shape& shape, const plan::DeviceDescription& device);

}  // namespace tegula::tools
