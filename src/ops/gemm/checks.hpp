// Everything that can be wrong with a call. Each check throws an Error that names the argument.
#pragma once

#include <string>

#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/gemm.hpp>

namespace tegula::ops {

// Leaves kernels room to round an extent up to whole tiles in 32 bits.
inline constexpr int64_t max_extent = (int64_t{1} << 31) - (1 << 16);
inline constexpr int64_t max_groups = 65536;

// How many scales cover an extent, where neither one serves all nor each line has its own.
inline int64_t scale_blocks(int64_t extent) {
  return detail::ceil_div(extent, kernels::scale_block);
}

inline bool is_empty(const ConstMatrix& matrix) {
  return matrix.batch == 0 || matrix.rows == 0 || matrix.columns == 0;
}

inline bool reads_operands(const GemmArgs& args) { return args.alpha != 0 && args.a.columns != 0; }

// M.
inline int64_t rows_of(const GemmArgs& args) {
  return args.a_rows ? std::ssize(*args.a_rows) : args.a.rows;
}

inline bool reads_c(const GemmArgs& args) { return args.beta != 0; }

// An optional matrix that the caller left out.
inline bool is_absent(const ConstMatrix& matrix) { return matrix == ConstMatrix{}; }

inline bool is_gated(const GemmArgs& args) { return !is_absent(args.gate); }

inline bool is_scaled(const GemmArgs& args) {
  return !is_absent(args.scale_a) || !is_absent(args.scale_b);
}

inline bool is_grouped(const GemmArgs& args, Groups::Axis axis) {
  return args.groups && args.groups->axis == axis;
}

inline bool zeroes_spare_rows(const GemmArgs& args) {
  return is_grouped(args, Groups::Axis::m) &&
         (args.groups->zeroes_rest_of_d || args.groups->zeroes_rest_of_saves);
}

// The number of groups, or else of matrices in the batch.
inline int64_t entries_of(const GemmArgs& args) {
  return args.groups ? args.groups->count : args.d.batch;
}

inline bool writes_nothing(const GemmArgs& args) {
  return is_empty(args.d) || entries_of(args) == 0;
}

// "4 x 6", or "a batch of 3 of 4 x 6".
std::string shape_of(const ConstMatrix& matrix);

// Of a matrix that is not packed. `caller` starts the message.
void check_plain_view(const char* caller, const char* name, const ConstMatrix& matrix);

// The same, and that its type is one of `types`.
void check_typed_view(const char* caller, const char* name, const ConstMatrix& matrix,
                      bool has_its_type, std::string_view types);

// Types, extents, strides and options. Pointers may be null.
void check_description(const GemmArgs& args);

// Null pointers and overlaps.
void check_pointers(const GemmArgs& args);

}  // namespace tegula::ops
