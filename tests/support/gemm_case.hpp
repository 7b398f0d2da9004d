// The description of one product to test.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tegula/gemm.hpp>

#include "support/placement.hpp"

namespace tegula::test {

struct Scales {
  enum Lines { all, each, blocks };

  Lines lines = all;  // which of A's rows, or of B's columns, share a scale
  bool k_blocks = false;
  Placement placement = {.pitch_multiple = 1};
};

struct GemmCase {
  int m = 0;
  int n = 0;
  int k = 0;
  int batch = 1;
  DataType input = DataType::bf16;
  DataType output = DataType::bf16;
  Placement a = {};
  Placement b = {.column_major = true};
  Placement d = {};
  Placement c = {};
  bool in_place = false;  // C is D
  double alpha = 1;
  double beta = 0;
  int max_sms = 0;
  // A configuration to force. By default the product goes through tegula::gemm.
  std::string config = {};
  // Small integers must give the exactly rounded result. Normal values must keep the error bound.
  bool integers = true;
  Precision precision = Precision::full;
  bool fast_accumulation = false;
  bool batch_invariant = false;

  // Of B and the gate, if it is not `input`.
  std::optional<DataType> b_type = {};
  Packing packing = {};

  std::optional<Placement> gate = {};
  bool halves = false;  // the gate and B are the halves of one matrix, which lies as `b` says
  std::optional<Scales> scale_a = {};
  std::optional<Scales> scale_b = {};  // and the gate's

  // In place of the batch. What no group takes of A and B is NaN.
  std::optional<Groups::Axis> axis = {};
  std::vector<int32_t> offsets = {};
  int nan_group = -1;  // and so is what this group takes

  // See formula.hpp.
  std::string epilogue = {};
  Placement tensors = {};
  Placement saved = {};

  bool own_workspace = false;
  // With a configuration, a lower limit that makes a small product run in pieces.
  int64_t repack_bytes = 0;
  unsigned seed = 0;
};

std::string to_string(const GemmCase& x);

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

// What one group, or one matrix of the batch, multiplies.
struct Part {
  Range rows;
  Range depth;
};

std::vector<Part> parts_of(const GemmCase& x);

// The matrices of a case, in one block of memory.
struct GemmMatrices {
  GemmMatrices(const GemmCase& x, const void* start);

  Matrix a;
  Matrix b;
  Matrix d;
  Matrix c;
  Matrix gate;
  Matrix scale_a;
  Matrix scale_b;
  Matrix scale_gate;
  Matrix offsets;
  // The bytes of packed weights. `b` and `gate` then hold their values, for the reference alone.
  Matrix packed_b;
  Matrix packed_gate;
  std::vector<Matrix> tensors;  // the epilogue's, with those it saves, in order
  std::vector<void*> unused_pages;
  size_t bytes = 0;
};

// With a null `start`, the result serves for planning.
GemmArgs args_of(const GemmCase& x, const void* start = nullptr);

}  // namespace tegula::test
