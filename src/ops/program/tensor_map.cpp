#include <algorithm>
#include <limits>

#include <fmt/format.h>

#include <tegula/tensor_map.hpp>

#include "base/fail.hpp"
#include "runtime/backend.hpp"
#include "runtime/tensor_map_rules.hpp"

namespace tegula {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

// Past any limit of TMA's, and yet far from overflowing when it is turned into bytes.
constexpr int64_t huge = int64_t{1} << 56;

void require_not_negative(std::string_view name, const std::vector<int64_t>& list) {
  if (std::ranges::any_of(list, [](int64_t value) { return value < 0; })) {
    fail(invalid, "tensor map: the {} are {{{}}}; TMA takes no negative ones.", name,
         fmt::join(list, ", "));
  }
}

std::vector<int64_t> packed_strides(const std::vector<int64_t>& extents) {
  std::vector<int64_t> strides(extents.size(), 1);
  for (size_t i = extents.size() - 1; i > 0; --i) {
    strides[i - 1] = extents[i] > huge / std::max(strides[i], 1L) ? huge : strides[i] * extents[i];
  }
  return strides;
}

}  // namespace

TensorView::TensorView(const void* data, Type type, std::vector<int64_t> extents,
                       std::vector<int64_t> strides)
    : data_(data), type_(type), extents_(std::move(extents)), strides_(std::move(strides)) {
  if (extents_.empty() || extents_.size() > TensorMapArgs::max_rank) {
    fail(invalid, "tensor map: the view has {} extents; TMA needs 1 to {}.", extents_.size(),
         TensorMapArgs::max_rank);
  }
  require_not_negative("extents", extents_);
  if (strides_.empty()) strides_ = packed_strides(extents_);
  if (strides_.size() != extents_.size()) {
    fail(invalid, "tensor map: the view has {} extents and {} strides.\n  Give one for each.",
         extents_.size(), strides_.size());
  }
  // A dimension of one element takes no step, so any stride will do.
  for (size_t i = 0; i < extents_.size(); ++i) {
    if (extents_[i] == 1) strides_[i] = i + 1 == extents_.size() ? 1 : 0;
  }
  require_not_negative("strides", strides_);
  if (strides_.back() != 1) {
    fail(invalid,
         "tensor map: the last stride is {} elements; TMA needs 1.\n"
         "  Name the contiguous dimension last: for a column-major matrix, pass its transposed().",
         strides_.back());
  }
}

TensorView::TensorView(const ConstMatrix& matrix)
    : TensorView(matrix.data, type_for(matrix.type), {matrix.batch, matrix.rows, matrix.columns},
                 {matrix.batch_stride, matrix.row_stride, matrix.column_stride}) {
  if (matrix.packing)
    fail(ErrorCode::unsupported, "TensorView: the matrix is packed, in an order that is private.");
}

TensorMapArgs::Type TensorView::type_for(DataType type) {
  switch (type) {
    case DataType::f16:
      return Type::f16;
    case DataType::bf16:
      return Type::bf16;
    case DataType::f32:
      return Type::f32;
    case DataType::f64:
      return Type::f64;
    case DataType::i32:
      return Type::i32;
    default:
      return Type::u8;
  }
}

TensorMap::TensorMap(const TensorView& view, const std::vector<int64_t>& box,
                     TensorMapOptions options)
    : args_{.type = view.type_,
            .rank = static_cast<int>(view.extents_.size()),
            .address = view.data_,
            .swizzle = options.swizzle,
            .l2_promotion = options.l2_promotion,
            .oob_fill = options.oob_fill} {
  if (box.empty() || std::ssize(box) > args_.rank) {
    fail(invalid, "tensor map: the box has {} extents, and the view has {}.", box.size(),
         args_.rank);
  }
  require_not_negative("box's extents", box);
  constexpr int64_t most_in_box = std::numeric_limits<uint32_t>::max();
  for (int i = 0; i < args_.rank; ++i) {
    args_.dims[i] = view.extents_.rbegin()[i];
    args_.box[i] = i < std::ssize(box) ? std::min(box.rbegin()[i], most_in_box) : 1;
    if (i == 0) continue;
    args_.strides[i - 1] =
        std::min(view.strides_.rbegin()[i], huge) * runtime::type_of(args_).bytes;
  }
  try {
    runtime::require_valid(args_);
  } catch (const Error& error) {
    fail(invalid,
         "{}\nThese lists are the driver's: the innermost dimension is first, and strides are in "
         "bytes.",
         error.what());
  }
}

TensorMap::TensorMap(const TensorMapArgs& args) : args_(args) { runtime::require_valid(args_); }

int TensorMap::box_bytes() const {
  if (args_.interleave != TensorMapArgs::Interleave::none) {
    fail(ErrorCode::unsupported, "tensor map: the bytes of an interleaved box are not known.");
  }
  return static_cast<int>(runtime::box_bytes(args_));
}

EncodedTensorMap TensorMap::encode(Device device) const { return device.backend().encode(args_); }

}  // namespace tegula
