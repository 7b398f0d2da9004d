// Tensor maps, which tell Hopper's tensor memory accelerator (TMA) how to cut a tensor into boxes.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include <tegula/device.hpp>
#include <tegula/device/core/tensor_map.hpp>
#include <tegula/matrix.hpp>

namespace tegula {

// The arguments of cuTensorMapEncodeTiled; the enumerators have the driver's values.
// Every list has the innermost dimension first.
struct TensorMapArgs {
  static constexpr int max_rank = 5;

  enum class Type { u8, u16, u32, i32, u64, i64, f16, f32, f64, bf16, f32_ftz, tf32, tf32_ftz };
  enum class Interleave { none, bytes16, bytes32 };
  enum class Swizzle { none, bytes32, bytes64, bytes128 };
  enum class L2Promotion { none, bytes64, bytes128, bytes256 };
  enum class OobFill { zero, nan };

  Type type = Type::u8;
  int rank = 0;
  const void* address = nullptr;
  std::array<uint64_t, max_rank> dims = {};
  // In bytes, and without the innermost dimension.
  std::array<uint64_t, max_rank - 1> strides = {};
  std::array<uint32_t, max_rank> box = {};
  std::array<uint32_t, max_rank> element_strides = {1, 1, 1, 1, 1};
  Interleave interleave = Interleave::none;
  Swizzle swizzle = Swizzle::none;
  L2Promotion l2_promotion = L2Promotion::none;
  OobFill oob_fill = OobFill::zero;

  bool operator==(const TensorMapArgs&) const = default;
};

// What the driver would say to some arguments, if it gave its reasons.
struct TensorMapVerdict {
  struct Finding {
    std::string problem;  // the argument, its value and the rule
    std::string fix;
  };

  std::vector<Finding> errors;
  // The driver accepts these, against its own documentation.
  std::vector<Finding> warnings;
  // The nearest arguments that break no rule.
  TensorMapArgs corrected;

  bool accepted() const { return errors.empty(); }
};

// Lists every broken rule. Needs no GPU.
TensorMapVerdict check(const TensorMapArgs& args);

// A typed view of a tensor of rank 1 to 5. Its lists have the outermost dimension first, as a C
// array's do, and count elements.
class TensorView {
 public:
  // With no strides, the tensor is packed. The last stride must be 1.
  template <class T>
  TensorView(const T* data, std::vector<int64_t> extents, std::vector<int64_t> strides = {})
      : TensorView(data, type_for<T>(), std::move(extents), std::move(strides)) {}

  // Of rank 3: the batch, the rows and the columns. Transpose a column-major matrix first.
  TensorView(const ConstMatrix& matrix);

  TensorView(const Matrix& matrix) : TensorView(ConstMatrix(matrix)) {}

 private:
  friend class TensorMap;
  using Type = TensorMapArgs::Type;

  TensorView(const void* data, Type type, std::vector<int64_t> extents,
             std::vector<int64_t> strides);

  static Type type_for(DataType type);

  template <class T>
  static Type type_for() {
    if constexpr (ElementType<T>) {
      return type_for(data_type_of<T>);
    } else {
      static_assert(sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4 || sizeof(T) == 8,
                    "TMA moves elements of 1, 2, 4 or 8 bytes.");
      if (sizeof(T) == 8) return std::is_signed_v<T> ? Type::i64 : Type::u64;
      return sizeof(T) == 4 ? Type::u32 : sizeof(T) == 2 ? Type::u16 : Type::u8;
    }
  }

  const void* data_;
  Type type_;
  std::vector<int64_t> extents_;
  std::vector<int64_t> strides_;
};

struct TensorMapOptions {
  TensorMapArgs::Swizzle swizzle = TensorMapArgs::Swizzle::none;
  TensorMapArgs::L2Promotion l2_promotion = TensorMapArgs::L2Promotion::none;
  TensorMapArgs::OobFill oob_fill = TensorMapArgs::OobFill::zero;
};

// Arguments that the driver accepts. Making one needs no GPU, and throws
// ErrorCode::invalid_argument with every broken rule and its fix.
class TensorMap {
 public:
  // `box` counts elements, outermost first. Outer extents that it leaves out are 1.
  TensorMap(const TensorView& view, const std::vector<int64_t>& box, TensorMapOptions options = {});

  explicit TensorMap(const TensorMapArgs& args);

  const TensorMapArgs& args() const { return args_; }

  // The bytes that one copy moves, which its barrier must expect. Not for interleaved layouts.
  int box_bytes() const;

  // What a kernel takes, as `const TEGULA_GRID_CONSTANT EncodedTensorMap`. It is a CUtensorMap.
  EncodedTensorMap encode(Device device) const;

 private:
  TensorMapArgs args_;
};

}  // namespace tegula
