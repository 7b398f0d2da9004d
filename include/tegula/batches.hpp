// A product with any number of batch dimensions, as calls of gemm(), which takes one.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <tegula/gemm.hpp>

namespace tegula {

// Its extent, and each tensor's stride along it in elements. A stride of 0 broadcasts.
struct BatchDimension {
  int64_t extent = 1;
  int64_t a = 0;
  int64_t b = 0;
  int64_t d = 0;
  int64_t c = 0;
  int64_t gate = 0;
  int64_t scale_a = 0;
  int64_t scale_b = 0;
  int64_t scale_gate = 0;
  // Of the epilogue's tensors, from left to right as it is written.
  std::array<int64_t, 12> epilogue = {};
};

// Dimensions merge with each other, or with the rows, wherever their strides allow.
class GemmCalls {
 public:
  // `first` is the product of the first matrices. If there are dimensions, innermost first, it has
  // neither a batch nor groups.
  GemmCalls(GemmArgs first, std::span<const BatchDimension> dimensions);

  int64_t size() const;
  GemmArgs operator[](int64_t index) const;

 private:
  GemmArgs first_;
  std::vector<BatchDimension> looped_;
};

}  // namespace tegula
