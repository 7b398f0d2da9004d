// A product of arrays of any rank, as calls of gemm(), which takes one batch dimension.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tegula/error.hpp>
#include <tegula/gemm.hpp>

#include "operand.hpp"

namespace tegula::python {

using Operation = detail::EpilogueStep::Kind;

// An epilogue in postfix order. A `scalar` comes with a float, and a `save` with an Array. So does
// a `matrix`, which stands for every array that it reads.
using Steps = std::vector<std::pair<Operation, std::variant<std::monostate, double, const Array*>>>;

class Product {
 public:
  // The pointers may be null. `c` and the epilogue's arrays broadcast to the shape of `out`.
  Product(const Array& a, const Array& b, const Array& out, const Array* c, const Array* gate,
          const Array* offsets, const Array* scale_a, const Array* scale_b, const Array* scale_gate,
          const Steps& epilogue, double alpha, double beta, const GemmOptions& options);

  // More than one if the batch dimensions do not merge into one stride.
  int64_t call_count() const;
  GemmArgs call(int64_t index) const;

  // Works without the GIL, and adds the caller's own shapes to what the library refuses.
  template <class Work>
  auto without_gil(Work work) const {
    try {
      const nanobind::gil_scoped_release unlocked;
      return work();
    } catch (const Error& error) {
      throw with_operands(error);
    }
  }

  // The workspace comes from the Framework, on the device of `beside`.
  void run(Stream stream, nanobind::handle framework, nanobind::handle beside) const;

 private:
  struct BatchDimension {
    int64_t extent = 1;
    int index = 0;  // for Operand::batch(), of the innermost of those that it merges
  };

  const Operand& out() const { return operands_[static_cast<size_t>(Role::out)]; }

  // "a is (3, 4) of float16 in host memory, b is ...", for errors.
  std::string operands() const;
  Error with_operands(const Error& error) const;

  void check(const Operand& operand, const Shape& shape) const;
  void check_offsets() const;
  void check_overlap() const;
  void merge_batch_dimensions();
  bool stack_into_rows(const BatchDimension& dimension);
  ConstMatrix matrix_at(const Operand& operand, int64_t call_index) const;

  // In the order of Role, but that the epilogue's are in its own.
  std::vector<Operand> operands_;
  std::optional<Array> offsets_;
  std::vector<detail::EpilogueStep> epilogue_;  // without its tensors, which change by call
  double alpha_;
  double beta_;
  GemmOptions options_;
  Groups::Axis axis_;
  int batch_rank_;
  std::vector<BatchDimension> looped_;
  std::optional<Device> gpu_;
};

}  // namespace tegula::python
