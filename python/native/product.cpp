#include "product.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace tegula::python {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

ConstMatrix matrix_of(const Array& array, Dimension rows, Dimension columns) {
  return {array.data(), array.type(), rows.extent, columns.extent, rows.stride, columns.stride};
}

template <class Void>
void advance(BasicMatrix<Void>& matrix, int64_t elements) {
  const auto address = reinterpret_cast<intptr_t>(matrix.data) + elements * size_of(matrix.type);
  matrix.data = reinterpret_cast<Void*>(address);
}

int batch_rank(const Array& a, const Array& b) { return std::max({a.rank(), b.rank(), 2}) - 2; }

}  // namespace

Shape result_shape(const Array& a, const Array& b) {
  const auto refuse = [&](const std::string& rule) {
    fail(invalid, "matmul: a is {} and b is {}; {}.", to_string(a.shape()), to_string(b.shape()),
         rule);
  };
  if (a.rank() == 0 || b.rank() == 0) refuse("each needs at least one dimension");
  const int64_t a_depth = a.from_end(0).extent;
  const int64_t b_depth = b.from_end(b.rank() > 1 ? 1 : 0).extent;
  if (a_depth != b_depth)
    refuse(fmt::format("a has {} columns but b has {} rows", a_depth, b_depth));

  Shape shape;
  shape.reserve(batch_rank(a, b) + 2);
  for (int i = batch_rank(a, b) + 1; i >= 2; --i) {
    const int64_t left = a.from_end(i).extent;
    const int64_t right = b.from_end(i).extent;
    if (left != right && left != 1 && right != 1) {
      refuse(fmt::format("batch extents {} and {} do not broadcast", left, right));
    }
    shape.push_back(left == 1 ? right : left);
  }
  if (a.rank() > 1) shape.push_back(a.from_end(1).extent);
  if (b.rank() > 1) shape.push_back(b.from_end(0).extent);
  return shape;
}

Product::Product(const Array& a, const Array& b, const Array& out, const Array* c, double alpha,
                 double beta, int max_sms)
    : a_(a), b_(b), out_(out), c_(c != nullptr ? *c : out), has_c_(c != nullptr) {
  check_operands();
  if (beta != 0 && !has_c_) {
    fail(invalid, "matmul: beta is {}, but there is no c.\n  To add to out, pass it as c too.",
         beta);
  }
  // A vector a is one row and a vector b one column, which the result then lacks.
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  const auto result_of = [&](const Array& array) {
    return matrix_of(array, has_rows ? array.from_end(has_columns ? 1 : 0) : Dimension{},
                     has_columns ? array.from_end(0) : Dimension{});
  };
  const ConstMatrix d = result_of(out);
  first_ = {
      .a = matrix_of(a, a.from_end(1), a.from_end(0)),
      .b = has_columns ? matrix_of(b, b.from_end(1), b.from_end(0))
                       : matrix_of(b, b.from_end(0), {}),
      .d = {const_cast<void*>(d.data), d.type, d.rows, d.columns, d.row_stride, d.column_stride},
      .c = result_of(c_),
      .alpha = alpha,
      .beta = beta,
      .options = {.max_sms = max_sms}};
  first_.c.rows = d.rows;
  first_.c.columns = d.columns;
  merge_batch_dimensions();
  // gemm() sees only one call's part of each array.
  if (!looped_.empty()) check_overlap();
}

void Product::check_operands() const {
  if (const Shape shape = result_shape(a_, b_); out_.shape() != shape) {
    fail(invalid, "matmul: out must be {}, but {}.", to_string(shape), operands());
  }
  for (int i = 0; i < c_.rank(); ++i) {
    const int64_t extent = c_.from_end(i).extent;
    if (i >= out_.rank() || (extent != 1 && extent != out_.from_end(i).extent)) {
      fail(invalid, "matmul: c must broadcast to the result's shape, but {}.", operands());
    }
  }
  if (b_.gpu() != a_.gpu() || out_.gpu() != a_.gpu() || c_.gpu() != a_.gpu()) {
    fail(invalid, "matmul: the arrays must be on one device, but {}.", operands());
  }
}

void Product::merge_batch_dimensions() {
  const int matrix_rank = out_.rank() - batch_rank(a_, b_);
  bool is_empty = first_.d.rows == 0 || first_.d.columns == 0;
  for (int i = 0; i < batch_rank(a_, b_); ++i) {
    const Dimension d = out_.from_end(matrix_rank + i);
    const BatchDimension next = {d.extent, a_.from_end(2 + i).stride, b_.from_end(2 + i).stride,
                                 c_.from_end(matrix_rank + i).stride, d.stride};
    const auto continues = [&](const BatchDimension& inner) {
      return next.a == inner.a * inner.extent && next.b == inner.b * inner.extent &&
             next.c == inner.c * inner.extent && next.d == inner.d * inner.extent;
    };
    is_empty |= next.extent == 0;
    if (next.extent == 1) continue;
    if (!looped_.empty() && continues(looped_.back())) {
      looped_.back().extent *= next.extent;
    } else {
      looped_.push_back(next);
    }
  }
  if (is_empty) looped_ = {{.extent = 0}};
  if (looped_.empty()) return;

  // The longest goes to the kernel, which leaves the fewest launches.
  const auto longest = std::max_element(looped_.begin(), looped_.end(),
                                        [](auto& x, auto& y) { return x.extent < y.extent; });
  first_.a = first_.a.batched(longest->extent, longest->a);
  first_.b = first_.b.batched(longest->extent, longest->b);
  first_.c = first_.c.batched(longest->extent, longest->c);
  first_.d = first_.d.batched(longest->extent, longest->d);
  looped_.erase(longest);
}

void Product::check_overlap() const {
  if (out_.may_overlap_itself() || out_.may_overlap(a_) || out_.may_overlap(b_) ||
      (out_.may_overlap(c_) && !out_.is_same_view(c_))) {
    fail(invalid,
         "matmul: out overlaps itself or an input, where {}.\n  Give it memory of its own; it may "
         "only be exactly c.",
         operands());
  }
}

int64_t Product::call_count() const {
  int64_t count = 1;
  for (const BatchDimension& dimension : looped_) count *= dimension.extent;
  return count;
}

GemmArgs Product::call(int64_t index) const {
  GemmArgs args = first_;
  for (const BatchDimension& dimension : looped_) {
    const int64_t place = index % dimension.extent;
    index /= dimension.extent;
    advance(args.a, place * dimension.a);
    advance(args.b, place * dimension.b);
    advance(args.c, place * dimension.c);
    advance(args.d, place * dimension.d);
  }
  return args;
}

std::string Product::operands() const {
  return fmt::format("a is {}, b is {}, {}and out is {}", to_string(a_), to_string(b_),
                     has_c_ ? fmt::format("c is {}, ", to_string(c_)) : "", to_string(out_));
}

}  // namespace tegula::python
