#include "ops/gemm/product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <utility>

#include <tegula/device/core/shared_layout.hpp>

#include "ops/epilogue/expression.hpp"
#include "ops/epilogue/formula.hpp"
#include "ops/gemm/checks.hpp"
#include "ops/weights/conversions.hpp"

namespace tegula::ops {
namespace {

using kernels::Grouping;
using kernels::Multiplied;
using plan::Order;

constexpr int64_t max_tma_stride_bytes = int64_t{1} << 40;

// Of a view whose columns run along K. A dimension of one element is contiguous at any stride.
Order order_of(const ConstMatrix& view) {
  if (view.column_stride == 1 && view.columns > 1) return Order::k_major;
  if (view.row_stride == 1 && view.rows > 1) return Order::mn_major;
  if (view.columns <= 1) return Order::k_major;
  return view.rows <= 1 ? Order::mn_major : Order::strided;
}

// Gives the strides that no element uses the values that suit TMA.
template <class Void>
GlobalMatrix<Void> tidied(const BasicMatrix<Void>& view) {
  return {
      .data = view.data,
      .rows = static_cast<int>(view.rows),
      .columns = static_cast<int>(view.columns),
      .row_stride = view.rows > 1 ? view.row_stride : detail::round_up(view.columns, vector_bytes),
      .column_stride = view.columns > 1 ? view.column_stride : 1,
      .batch_stride = view.batch > 1 ? view.batch_stride : 0};
}

template <class Void>
bool is_aligned(const GlobalMatrix<Void>& matrix, DataType type) {
  const auto suits = [&](int64_t stride) {
    const int64_t bytes = stride * size_of(type);
    return bytes >= 0 && bytes % vector_bytes == 0 && bytes < max_tma_stride_bytes;
  };
  return reinterpret_cast<uintptr_t>(matrix.data) % vector_bytes == 0 &&
         matrix.column_stride == 1 && matrix.row_stride >= matrix.columns &&
         suits(matrix.row_stride) && suits(matrix.batch_stride);
}

// TMA never reads C, so its rows may all be one, as those of a bias are.
bool is_aligned_addend(GlobalMatrix<const void> c, DataType type) {
  if (c.row_stride == 0) c.row_stride = detail::round_up(int64_t{c.columns}, vector_bytes);
  return is_aligned(c, type);
}

template <class Void>
int pitch_alignment(const GlobalMatrix<Void>& matrix, DataType type) {
  return static_cast<int>(std::gcd(matrix.row_stride * size_of(type), swizzle_bytes));
}

GlobalMatrix<const void> as_in_memory(const ConstMatrix& lines_by_k, Order order) {
  return tidied(order == Order::mn_major ? lines_by_k.transposed() : lines_by_k);
}

plan::Operand operand_of(const GlobalMatrix<const void>& matrix, Order order,
                         const plan::Problem& problem) {
  // A group may start anywhere in a row.
  const bool is_cut = problem.grouping == Grouping::k && order != Order::mn_major;
  plan::Operand operand = {.order = order,
                           .aligned = is_aligned(matrix, problem.input()) && !is_cut,
                           .broadcast = problem.batch > 1 && matrix.batch_stride == 0};
  if (operand.aligned && matrix.rows > 1)
    operand.pitch_alignment = pitch_alignment(matrix, problem.input());
  return operand;
}

// The views' columns run along K. One kernel reads B and the gate, so they count as one operand.
void set_operands(Product& product, const ConstMatrix& a, const ConstMatrix& b,
                  const ConstMatrix& gate) {
  plan::Problem& problem = product.problem;
  problem.k = static_cast<int>(a.columns);
  Order order = order_of(a);
  // A group of rows may start anywhere in a column, and a wide load cannot.
  if ((problem.grouping == Grouping::m || problem.gathers_a) && order == Order::mn_major)
    order = Order::strided;
  product.a = as_in_memory(a, order);
  problem.a = operand_of(product.a, order, problem);
  if (problem.gathers_a) {
    product.a.rows = problem.m;
    problem.a = {.order = a.column_stride == 1 ? Order::k_major : Order::strided,
                 .aligned = false,
                 .broadcast = problem.a.broadcast};
  }

  if (b.packing) return;
  order = order_of(b);
  if (problem.gated && order_of(gate) != order) order = Order::strided;
  product.b = as_in_memory(b, order);
  problem.b = operand_of(product.b, order, problem);
  if (!problem.gated) return;
  product.gate = as_in_memory(gate, order);
  const plan::Operand other = operand_of(product.gate, order, problem);
  if (!other.aligned || other.broadcast != problem.b.broadcast) {
    problem.b = {
        .order = order, .aligned = false, .broadcast = other.broadcast && problem.b.broadcast};
  }
}

// `scale` has the operand's lines for its rows.
kernels::ScaleSpan set_scale(kernels::ScaleTensor& tensor, const ConstMatrix& scale, int64_t lines,
                             plan::Problem& problem) {
  if (scale.rows == 0 || scale.columns == 0) return kernels::ScaleSpan::none;
  tensor = {.data = static_cast<const float*>(scale.data),
            .line_stride = scale.rows > 1 ? scale.row_stride : 0,
            .block_stride = scale.columns > 1 ? scale.column_stride : 0,
            .batch_stride = scale.batch > 1 ? scale.batch_stride : 0,
            .last_line = static_cast<int>(lines - 1)};
  // A kernel applies both operands' scales at the same place.
  if (scale.columns > 1)
    problem.a_format.scale_depth = problem.b_format.scale_depth = kernels::scale_block;
  // A single line's scale counts as per line, so that M = 1 shares the kernel of a larger M.
  if (scale.rows == lines) return kernels::ScaleSpan::line;
  return scale.rows == 1 ? kernels::ScaleSpan::all : kernels::ScaleSpan::block;
}

void set_scales(Product& product, const GemmArgs& args) {
  plan::Problem& problem = product.problem;
  kernels::ScaleParams& scales = product.scales;
  problem.a_format.scales = set_scale(scales.a, args.scale_a, rows_of(args), problem);
  problem.b_format.scales = set_scale(scales.b, args.scale_b.transposed(), args.b.columns, problem);
  set_scale(scales.gate, args.scale_gate.transposed(), args.b.columns, problem);
  if (product.transposed) {
    std::swap(scales.a, scales.b);
    std::swap(problem.a_format.scales, problem.b_format.scales);
  }
}

// Kernels take a row for each line, and apply nvfp4's factors as they do other scales of B.
void set_weights(Product& product, const GemmArgs& args) {
  plan::Problem& problem = product.problem;
  const detail::RecordLayout layout = {args.b.packing};
  const auto set = [&](GlobalMatrix<const void>& matrix, kernels::ScaleTensor& factors,
                       const ConstMatrix& weights) {
    const kernels::PackedMatrix packed = packed_of(weights);
    matrix = std::bit_cast<GlobalMatrix<const void>>(packed.view);
    if (!layout.has_factors()) return;
    const auto address = reinterpret_cast<uintptr_t>(weights.data) + packed.factors_offset;
    factors = {reinterpret_cast<const float*>(address), 1, 0,
               matrix.batch_stride / int{sizeof(float)}, matrix.rows - 1};
    problem.b_format.scales = kernels::ScaleSpan::line;
  };
  set(product.b, product.scales.b, args.b);
  if (problem.gated) set(product.gate, product.scales.gate, args.gate);
  problem.b.broadcast = problem.batch > 1 && product.b.batch_stride == 0;
  problem.b_format.packing = args.b.packing;
  // Larger groups lie as those of one record do, and so share their kernels.
  problem.b_format.packing.group_size = layout.group_depth();
  constexpr float factor = 1 << detail::RecordLayout::modest_shift;
  bool& is_modest = problem.b_format.packing.has_modest_scales;
  is_modest = is_modest && (!problem.gated || args.gate.packing.has_modest_scales) &&
              layout.gains_by_modest_scales() && problem.input() == DataType::bf16 &&
              std::isfinite(product.output.alpha * factor);
  if (is_modest) product.output.alpha *= factor;
}

void set_outputs(Product& product, const Matrix& d, const ConstMatrix& c, const GemmArgs& args) {
  plan::Problem& problem = product.problem;
  kernels::OutputParams& output = product.output;
  output = {.d = tidied(d),
            .c = tidied(c),
            .alpha = reads_operands(args) ? static_cast<float>(args.alpha) : 0,
            .beta = static_cast<float>(args.beta),
            .d_is_aligned = is_aligned(tidied(d), d.type),
            .c_is_aligned = is_aligned_addend(tidied(c), d.type)};
  product.epilogue = epilogue_params(args, product.transposed);
  size_t tensors = 0;
  int saves = 0;
  for (const Step& step : args.epilogue.steps()) {
    if (reads_tensor(step.term)) {
      product.epilogue.tensor_is_aligned[tensors] =
          is_aligned_addend(product.epilogue.tensors[tensors], step.tensor.type);
      product.tensor_types.at(tensors++) = step.tensor.type;
    }
    if (step.term != Term::save || step.tensor.type != d.type) continue;
    const Matrix view = writable(step.tensor);
    GlobalMatrix<void>& saved = product.epilogue.saved[saves++];
    saved = tidied(product.transposed ? view.transposed() : view);
    output.d_is_aligned &= is_aligned(saved, view.type);
  }
  // A TMA store would write past the end of any other row.
  problem.d = {.order = order_of(d),
               .aligned = output.d_is_aligned && d.columns * size_of(d.type) % vector_bytes == 0};
  if (problem.d.aligned && d.rows > 1)
    problem.d.pitch_alignment = pitch_alignment(output.d, d.type);
}

// It may depend on N and K, but not on M. Few rows of a narrow, deep product fill the device only
// if K is split, and long parts keep that cheap for many rows.
int fixed_split_of(const GemmArgs& args) {
  constexpr int64_t enough_lines = 2048;
  constexpr int64_t shortest_part = 1792;
  if (!args.options.batch_invariant) return 0;
  if (args.options.max_sms != 0 || args.groups) return 1;
  for (const int split : {8, 4, 2}) {
    if (args.b.columns * split <= enough_lines && args.a.columns >= split * shortest_part)
      return split;
  }
  return 1;
}

Multiplied multiplied_of(const GemmArgs& args) {
  if (args.a.type != DataType::f32) return Multiplied::as_stored;
  if (args.options.precision == Precision::tf32) return Multiplied::tf32;
  // Whether floats are split depends on the sizes, and their runs would straddle groups along K.
  const bool may_split = !args.options.batch_invariant && !is_grouped(args, Groups::Axis::k);
  return args.options.precision == Precision::tf32x3 && may_split ? Multiplied::tf32_pair
                                                                  : Multiplied::as_stored;
}

template <class Void>
bool stacks(const BasicMatrix<Void>& view, int64_t batch) {
  return view.batch == batch &&
         (view.rows == 1 || view.batch_stride == view.rows * view.row_stride);
}

template <class Void>
void stack(BasicMatrix<Void>& view) {
  if (view.rows == 1) view.row_stride = view.batch_stride;
  view.rows *= std::exchange(view.batch, 1);
}

// Whether all but A, C and D is the same for every row of every matrix.
bool is_the_rest_shared(const GemmArgs& args) {
  const auto for_batch = [](const ConstMatrix& view) {
    return view.batch == 1 || view.batch_stride == 0;
  };
  const auto for_step = [&](const Step& step) {
    const bool suits_any_row = step.term == Term::per_tensor || step.term == Term::per_column;
    return is_absent(step.tensor) || (suits_any_row && for_batch(step.tensor));
  };
  return for_batch(args.b) && for_batch(args.gate) && for_batch(args.scale_b) &&
         for_batch(args.scale_gate) && is_absent(args.scale_a) && !args.groups && !args.a_rows &&
         std::ranges::all_of(args.epilogue.steps(), for_step);
}

}  // namespace

Product normalize(const GemmArgs& args) {
  ConstMatrix a = args.a;
  ConstMatrix b = args.b.transposed();
  ConstMatrix c = reads_c(args) ? args.c : ConstMatrix(args.d);
  Matrix d = args.d;

  if (d.batch > 1 && d.batch * d.rows <= max_extent && stacks(a, d.batch) && stacks(c, d.batch) &&
      stacks(d, d.batch) && a.column_stride == 1 && is_the_rest_shared(args)) {
    stack(a);
    stack(c);
    stack(d);
  }
  const bool cuts_rows = is_grouped(args, Groups::Axis::m);
  const bool transposed =
      order_of(d) == Order::mn_major && !is_gated(args) && !cuts_rows && !b.packing && !args.a_rows;
  if (transposed) {
    std::swap(a, b);
    c = c.transposed();
    d = d.transposed();
  }

  Product product = {};
  product.transposed = transposed;
  const TileShape tile = args.options.tile;
  const bool cuts_depth = is_grouped(args, Groups::Axis::k) && reads_operands(args);
  product.problem = {.batch = static_cast<int>(cuts_rows ? args.groups->count : d.batch),
                     .m = static_cast<int>(d.rows),
                     .n = static_cast<int>(is_gated(args) ? 2 * d.columns : d.columns),
                     .a_format = {a.type, multiplied_of(args)},
                     .b_format = {b.packing ? a.type : b.type, multiplied_of(args)},
                     .output = d.type,
                     .reads_c = reads_c(args),
                     .max_sms = args.options.max_sms,
                     .tile = !reads_operands(args) ? TileShape{}
                             : transposed          ? TileShape{tile.n, tile.m}
                                                   : tile,
                     .fast_accumulation = detail::is_fp8(a.type) && args.options.fast_accumulation,
                     .epilogue = formula_of(args, transposed),
                     .gated = is_gated(args),
                     .grouping = cuts_rows    ? Grouping::m
                                 : cuts_depth ? Grouping::k
                                              : Grouping::none,
                     .zeroes_spare_rows = zeroes_spare_rows(args),
                     .gathers_a = args.a_rows && reads_operands(args),
                     .fixed_split = fixed_split_of(args)};
  set_outputs(product, d, c, args);
  if (args.groups) {
    product.groups = {.offsets = args.groups->offsets,
                      .count = product.problem.batch,
                      .extent = static_cast<int>(cuts_rows ? d.rows : a.columns),
                      .first_row = 0,
                      .row_tiles = {}};
  }
  if (product.problem.gathers_a) product.a_rows = {args.a_rows->data(), static_cast<int>(a.rows)};
  if (reads_operands(args)) {
    set_operands(product, a, b, args.gate.transposed());
    set_scales(product, args);
    if (b.packing) set_weights(product, args);
  }
  return product;
}

}  // namespace tegula::ops
