// A product of arrays of any rank.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tegula/batches.hpp>
#include <tegula/error.hpp>

#include "operand.hpp"

namespace tegula::python {

// An epilogue in postfix order, by the numbers of its terms. A `scalar` comes with a float, and a
// `save` or a reduction with an Array. So does a `matrix`, which stands for every array that it
// reads.
using Steps = std::vector<std::pair<uint8_t, std::variant<std::monostate, double, const Array*>>>;

inline uint8_t term_number(const std::string& name) {
  return static_cast<uint8_t>(detail::term_named(name));
}

// The cheapest term that reads these values.
epilogue::Expression term_of(ConstMatrix values);

class Product {
 public:
  // The pointers may be null. `c` and the epilogue's arrays broadcast to the shape of `out`.
  // The two flags are those of Groups.
  Product(const Array& a, const Array& b, const Array& out, const Array* c, const Array* gate,
          const Array* offsets, const Array* scale_a, const Array* scale_b, const Array* scale_gate,
          const Steps& epilogue, double alpha, double beta, const GemmOptions& options,
          bool zeroes_d = false, bool zeroes_saves = false, const Array* a_rows = nullptr);

  const GemmCalls& calls() const { return *calls_; }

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

  // The workspace comes from the Framework, on the device of `beside`. Unless it `waits` for the
  // compiler, it returns false where a kernel is missing, and `out` is then unfinished.
  bool run(Stream stream, nanobind::handle framework, nanobind::handle beside, bool waits) const;

 private:
  const Operand& out() const { return operands_[static_cast<size_t>(Role::out)]; }

  // "a is (3, 4) of float16 in host memory, b is ...", for errors.
  std::string operands() const;
  Error with_operands(const Error& error) const;

  void check(const Operand& operand, const Shape& shape) const;
  void check_indices(const char* name, const Array& indices) const;
  GemmArgs first_call(const Steps& epilogue) const;
  BatchDimension batch_dimension(int index) const;

  // In the order of Role, but that the epilogue's are in its own.
  std::vector<Operand> operands_;
  std::optional<Array> offsets_;
  std::optional<Array> a_rows_;
  int batch_rank_;
  std::optional<Device> gpu_;
  std::optional<GemmCalls> calls_;
};

}  // namespace tegula::python
