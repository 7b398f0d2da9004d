// The facts about tensor maps that the backends and the command share.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <tegula/tensor_map.hpp>

namespace tegula::runtime {

struct TensorMapType {
  std::string_view name;
  uint32_t bytes;
  bool is_float;
};

// In the order of TensorMapArgs::Type.
inline constexpr std::array<TensorMapType, 13> tensor_map_types = {{
    {"u8", 1, false},
    {"u16", 2, false},
    {"u32", 4, false},
    {"i32", 4, false},
    {"u64", 8, false},
    {"i64", 8, false},
    {"f16", 2, true},
    {"f32", 4, true},
    {"f64", 8, true},
    {"bf16", 2, true},
    {"f32_ftz", 4, true},
    {"tf32", 4, true},
    {"tf32_ftz", 4, true},
}};

inline const TensorMapType& type_of(const TensorMapArgs& args) {
  return tensor_map_types.at(static_cast<size_t>(args.type));
}

// How many elements a copy moves along a dimension, after its element stride.
uint32_t copied_extent(const TensorMapArgs& args, int dimension);

// How many bytes a copy moves. With an interleave, this is only what the driver counts.
uint64_t box_bytes(const TensorMapArgs& args);

// The width of the swizzle pattern, or 0 if there is none.
uint32_t swizzle_bytes(const TensorMapArgs& args);

// Throws ErrorCode::invalid_argument with every broken rule and its fix, if there is any.
void require_valid(const TensorMapArgs& args);

// A bit of the map lets Blackwell's TMA fetch up to 128 KiB past the start of a tensor. Drivers up
// to CUDA 13.1 set it for small tensors with gaps too, where that can reach memory that is not
// mapped.
void mend_for_blackwell(EncodedTensorMap& map, const TensorMapArgs& args, int driver_version);

}  // namespace tegula::runtime
