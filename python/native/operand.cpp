#include "operand.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include <tegula/weights.hpp>

#include "fail.hpp"

namespace tegula::python {
namespace {

[[noreturn]] void refuse(const Array& a, const Array& b, const std::string& rule) {
  fail(ErrorCode::invalid_argument, "a is {} and b is {}; {}.", to_string(a.shape()),
       to_string(b.shape()), rule);
}

Shape grouped_shape(const Array& a, const Array& b, const Array& offsets) {
  if (offsets.type() != DataType::i32) {
    fail(ErrorCode::unsupported, "offsets is {}; it must be of int32.", to_string(offsets));
  }
  if (offsets.rank() != 1) {
    refuse(a, b, fmt::format("offsets is {}, and must be a vector", to_string(offsets.shape())));
  }
  if (a.rank() != 2 || (b.rank() != 2 && b.rank() != 3)) {
    refuse(a, b, "with offsets, a must be (M, K), and b must be (groups, K, N) or (K, N)");
  }
  const int64_t groups = offsets.from_end(0).extent;
  const int64_t m = a.from_end(1).extent;
  const int64_t n = b.from_end(0).extent;
  if (b.rank() == 2) return {groups, m, n};
  if (b.from_end(2).extent != groups) {
    refuse(a, b, fmt::format("offsets is ({},), and needs one end for each matrix of b", groups));
  }
  return {m, n};
}

}  // namespace

Shape result_shape(const Array& a, const Array& b, const Array* offsets, const Array* a_rows) {
  if (a_rows != nullptr) {
    if (a_rows->type() != DataType::i32)
      fail(ErrorCode::unsupported, "a_rows is {}; it must be of int32.", to_string(*a_rows));
    if (a_rows->rank() != 1 || a.rank() < 2)
      refuse(a, b,
             fmt::format("a_rows is {}, and must be a vector of a's rows",
                         to_string(a_rows->shape())));
    Shape shape = result_shape(a, b, offsets);
    shape[shape.size() - (b.rank() > 1 ? 2 : 1)] = a_rows->from_end(0).extent;
    return shape;
  }
  if (a.rank() == 0 || b.rank() == 0) refuse(a, b, "each needs at least one dimension");
  const int64_t a_depth = a.from_end(0).extent;
  const int64_t b_depth = b.from_end(b.rank() > 1 ? 1 : 0).extent;
  if (a_depth != b_depth) {
    refuse(a, b, fmt::format("a has {} columns but b has {} rows", a_depth, b_depth));
  }
  if (offsets != nullptr) return grouped_shape(a, b, *offsets);

  const int rank = std::max(a.rank(), b.rank());
  Shape shape;
  shape.reserve(rank);
  for (int i = rank - 1; i >= 2; --i) {
    const int64_t left = a.from_end(i).extent;
    const int64_t right = b.from_end(i).extent;
    if (left != right && left != 1 && right != 1) {
      refuse(a, b, fmt::format("batch extents {} and {} do not broadcast", left, right));
    }
    shape.push_back(left == 1 ? right : left);
  }
  if (a.rank() > 1) shape.push_back(a.from_end(1).extent);
  if (b.rank() > 1) shape.push_back(b.from_end(0).extent);
  return shape;
}

ConstMatrix matrix_of(const Array& array, DataType type, Dimension rows, Dimension columns) {
  if (array.packing())
    return packed_matrix(array.data(), array.packing(), rows.extent, columns.extent);
  return {array.data(), type, rows.extent, columns.extent, rows.stride, columns.stride};
}

ConstMatrix stack_of(const Array& array, DataType type) {
  const Dimension batch = array.from_end(2);
  return matrix_of(array, type, array.from_end(1), array.from_end(0))
      .batched(batch.extent, batch.stride);
}

Matrix writable(const ConstMatrix& matrix) { return std::bit_cast<Matrix>(matrix); }

Operand::Operand(Role role, const Array& array, const Array& a, const Array& b)
    : role(role), array(array) {
  const std::optional<DataType> type = array.type();
  if (!type) {
    fail(ErrorCode::unsupported, "{} is {}, which is not one of Tegula's element types.", name(),
         to_string(array));
  }
  bool has_rows = true;
  bool has_columns = true;
  if (is_like_result()) {
    has_rows = a.rank() > 1;
    has_columns = b.rank() > 1;
  } else if (array.rank() == 1) {
    // A vector runs along K, but a matrix's vector of scales runs along M or N.
    const bool is_left = role == Role::a || role == Role::scale_a;
    has_rows = is_left ? a.rank() > 1 : b.rank() == 1;
    has_columns = !has_rows;
  }
  matrix_rank = int{has_rows} + int{has_columns};
  const Dimension rows = has_rows ? array.from_end(matrix_rank - 1) : Dimension{};
  const Dimension columns = has_columns ? array.from_end(0) : Dimension{};
  matrix = matrix_of(array, *type, rows, columns);
}

const char* Operand::name() const {
  // In the order of Role.
  constexpr std::array names = {"a",
                                "b",
                                "out",
                                "c",
                                "gate",
                                "scale_a",
                                "scale_b",
                                "scale_gate",
                                "a bias or an array of the epilogue",
                                "a saved array",
                                "an array of totals"};
  return names.at(static_cast<size_t>(role));
}

}  // namespace tegula::python
