// The checks for null pointers and overlaps.
#include "base/fail.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/gemm/placement.hpp"
#include "ops/gemm/tensors.hpp"
#include "ops/overlap.hpp"

namespace tegula::ops {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

// Strides of extent 1 do not matter.
bool is_same_view(const ConstMatrix& c, const ConstMatrix& d) {
  return c.data == d.data && c.batch == d.batch && (d.rows == 1 || c.row_stride == d.row_stride) &&
         (d.columns == 1 || c.column_stride == d.column_stride) &&
         (d.batch == 1 || c.batch_stride == d.batch_stride);
}

void check_usable(const char* name, const ConstMatrix& matrix, const GemmArgs& args) {
  if (reinterpret_cast<uintptr_t>(matrix.data) < first_real_address) {
    const bool is_view = std::string_view(name) != "groups.offsets";
    fail(invalid, "gemm: {}{} is null, though it is {} and the product uses it.", name,
         is_view ? ".data" : "", shape_of(matrix));
  }
  const auto bytes = static_cast<int64_t>(args.workspace.size());
  const auto* start = reinterpret_cast<const int8_t*>(args.workspace.data());
  if (bytes > 0 && overlap(matrix, row_major(start, 1, bytes))) {
    fail(invalid, "gemm: workspace overlaps {}.\n  Give it memory of its own.", name);
  }
}

void check_save_is_apart(const char* own_name, const ConstMatrix& saved, const GemmArgs& args) {
  const auto check = [&](const char* name, const ConstMatrix& other) {
    if (&other != &saved && overlap(saved, other)) {
      fail(invalid, "gemm: {} (at {}) overlaps {} (at {}).\n  Give it memory of its own.", own_name,
           saved.data, name, other.data);
    }
  };
  check("d", args.d);
  for_each_input(args, check);
  for_each_save(args, check);
}

}  // namespace

void check_pointers(const GemmArgs& args) {
  if (writes_nothing(args)) return;
  check_usable("d", args.d, args);
  for_each_input(args, [&](const char* name, const ConstMatrix& matrix) {
    check_usable(name, matrix, args);
    if (&matrix == &args.c && is_same_view(args.c, args.d)) return;
    if (overlap(args.d, matrix)) {
      fail(invalid,
           "gemm: d (at {}) overlaps {} (at {}).\n  Give d memory of its own; it may only be "
           "exactly c.",
           args.d.data, name, matrix.data);
    }
  });
  for_each_save(args, [&](const char* name, const ConstMatrix& saved) {
    check_usable(name, saved, args);
    check_save_is_apart(name, saved, args);
  });
}

}  // namespace tegula::ops
