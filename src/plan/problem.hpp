#pragma once

#include <cstdint>
#include <string>

#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/gemm.hpp>

#include "plan/formula.hpp"

namespace tegula::plan {

// How the elements of one operand lie in memory. Its lines are M for A and D, and N for B.
enum class Order {
  k_major,   // K is contiguous; for D, N is
  mn_major,  // M or N is contiguous
  strided,   // neither
};

struct Operand {
  Order order = Order::k_major;
  // The address and the other strides are multiples of 16 bytes, as TMA and cp.async need. For D,
  // so is the length of a row.
  bool aligned = true;
  // One matrix serves the whole batch.
  bool broadcast = false;
  // The largest power of two, up to a cache line's 128, that divides the bytes between its rows.
  int pitch_alignment = 128;

  bool operator==(const Operand&) const = default;
};

// What an epilogue does for each element of D, with the scales that it applies.
struct EpilogueWork {
  int instructions = 0;  // roughly, without the loads
  int row_loads = 0;     // of values that change from row to row
  int column_loads = 0;
};

// What a device may turn out to lack only when a configuration is tried on it.
struct Limits {
  bool has_workspace = true;    // beyond the few bytes that list the tiles of groups
  bool has_tensor_maps = true;  // for this product's strides
  int cluster_size = 8;         // the most that every whole GPU with clusters allows
  // Less a fifth beside partial sums. Either way, a workspace stays within 256 MiB.
  int64_t repack_bytes = int64_t{240} << 20;

  bool operator==(const Limits&) const = default;
};

// A product reduced to what decides its plan. A column-major D makes it the transposed problem,
// unless a gate, packing or groups of rows tell A from B.
struct Problem {
  int batch = 1;  // or the number of groups
  int m = 0;
  int n = 0;  // of B and the gate together
  int k = 0;
  kernels::OperandFormat a_format = {};
  kernels::OperandFormat b_format = {};  // and the gate's
  DataType output = DataType::bf16;
  Operand a = {};
  Operand b = {};  // and the gate
  Operand d = {};  // and the saved outputs
  bool reads_c = false;
  int max_sms = 0;
  TileShape tile = {};
  bool fast_accumulation = false;  // only for FP8
  Formula epilogue = {};
  bool gated = false;
  kernels::Grouping grouping = kernels::Grouping::none;
  bool zeroes_spare_rows = false;  // no plan depends on this
  bool gathers_a = false;          // which the repack does
  // For batch invariance, the parts that a family with clusters must cut K into. Otherwise 0.
  int fixed_split = 0;
  Limits limits = {};

  int d_columns() const { return gated ? n / 2 : n; }

  DataType input() const { return a_format.stored; }

  // f64, or f32 that may not use tf32. A family may take tf32x3 as whole floats too.
  bool is_wide() const {
    return size_of(input()) > 2 && a_format.multiplied == kernels::Multiplied::as_stored;
  }

  const Packing& packing() const { return b_format.packing; }

  bool mixes_types() const { return a_format.stored != b_format.stored; }

  // The bytes of an element of B, over those of one of A.
  double b_share() const;

  kernels::Scaling scaling() const { return {a_format.scales, b_format.scales}; }

  bool scales_change_along_k() const { return a_format.scale_depth > 0; }

  bool has_plain_store() const { return epilogue.empty() && !reads_c; }

  int saves() const;  // of D's type
  Formula sides() const;
  // Of the tensors that the kernel reads for the epilogue, after -1 for C. See EpilogueShape.
  std::vector<int> input_slots() const;

  int input_count() const { return static_cast<int>(input_slots().size()); }

  int staged_terms() const { return input_count() - (reads_c ? 1 : 0); }

  // All that the epilogue reads and writes for one element of D, but vectors.
  int bytes_per_output() const;
  bool has_totals() const;
  EpilogueWork epilogue_work() const;

  bool operator==(const Problem&) const = default;
};

const char* to_string(kernels::ScaleSpan span);

// One line that differs for any two problems, such as "1x16x4096x4096 bf16 row col -> bf16".
std::string to_string(const Problem& problem);

}  // namespace tegula::plan
