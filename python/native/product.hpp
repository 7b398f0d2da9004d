// `a @ b` on arrays of any rank, as calls of gemm(), which takes one batch dimension.
#pragma once

#include <string>
#include <vector>

#include <tegula/gemm.hpp>

#include "array.hpp"

namespace tegula::python {

// The shape of a @ b. Throws if there is none.
Shape result_shape(const Array& a, const Array& b);

class Product {
 public:
  // `c` may be null, and broadcasts to the shape of `out`.
  Product(const Array& a, const Array& b, const Array& out, const Array* c, double alpha,
          double beta, int max_sms);

  // More than one if the batch dimensions do not merge into one stride.
  int64_t call_count() const;
  GemmArgs call(int64_t index) const;

  // "a is (3, 4) of f16 in host memory, b is ...", for errors.
  std::string operands() const;

 private:
  struct BatchDimension {
    int64_t extent = 1;
    int64_t a = 0, b = 0, c = 0, d = 0;  // strides
  };

  void check_operands() const;
  void merge_batch_dimensions();
  void check_overlap() const;

  // The copies keep the memory alive.
  Array a_, b_, out_, c_;
  bool has_c_;
  GemmArgs first_;
  std::vector<BatchDimension> looped_;
};

}  // namespace tegula::python
