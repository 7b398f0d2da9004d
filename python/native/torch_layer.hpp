// What the shortcuts of whole layers share.
#pragma once

#include <tegula/experts.hpp>
#include <tegula/gemm.hpp>

#include "dlpack.hpp"
#include "framework_memory.hpp"
#include "operand.hpp"

namespace tegula::python {

// Launches a layer's kernels beside one of its tensors, on the stream that is current there.
class LayerLaunches {
 public:
  // `array` is the view of `tensor`. Unless it `waits`, a missing kernel makes a launch fail.
  LayerLaunches(nanobind::handle framework, const Exchange& exchange, nanobind::handle tensor,
                const Array& array, const GemmOptions& options, bool waits)
      : memory_(framework, tensor),
        stream_(exchange.current_stream(array)),
        options_(options),
        waits_(waits) {
    options_.device = array.device();
  }

  Stream stream() const { return stream_; }

  void lend(std::span<std::byte> spare) { memory_.lend(spare); }

  // These are called without the GIL, and return whether it ran.
  bool multiply(GemmArgs args) {
    args.stream = stream_;
    args.options = options_;
    return memory_.gemm(args, waits_);
  }

  bool route(const RouteArgs& args) const { return run(args, tegula::route, try_route); }

  bool sum(const SumRowsArgs& args) const { return run(args, sum_rows, try_sum_rows); }

 private:
  template <class Args>
  bool run(Args args, void (*waiting)(const Args&), bool (*trying)(const Args&)) const {
    args.stream = stream_;
    args.device = options_.device;
    if (waits_) waiting(args);
    return waits_ || trying(args);
  }

  FrameworkMemory memory_;
  Stream stream_;
  GemmOptions options_;
  bool waits_;
};

inline bool holds_choices(const Array& array) {
  return array.element() == nanobind::dtype<int32_t>() ||
         array.element() == nanobind::dtype<int64_t>();
}

// The low halves of int64 serve as they lie.
inline ConstMatrix choices_of(const Array& array) {
  ConstMatrix choices = stack_of(array, DataType::i32);
  const int words = array.element_bytes() / size_of(DataType::i32);
  choices.row_stride *= words;
  choices.column_stride *= words;
  return choices;
}

// The first half of the columns, or the second.
inline ConstMatrix half_of(ConstMatrix matrix, int which) {
  matrix.columns /= 2;
  matrix.data = static_cast<const std::byte*>(matrix.data) +
                which * matrix.columns * matrix.column_stride * size_of(matrix.type);
  return matrix;
}

}  // namespace tegula::python
