// Tensor maps, which tell Hopper's tensor memory accelerator (TMA) how to cut a tensor into boxes.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <tegula/device/core/tensor_map.hpp>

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

}  // namespace tegula
