#include "support/gemm_case.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "ops/weights/checks.hpp"
#include "support/formula.hpp"

namespace tegula::test {
namespace {

using Axis = Groups::Axis;

std::string describe_scales(const char* name, const std::optional<Scales>& scales) {
  if (!scales) return "";
  constexpr std::array lines = {"all", "each", "blocks"};
  return fmt::format(" {}={{{}, {}, {}}}", name, lines.at(scales->lines), scales->k_blocks,
                     to_string(scales->placement));
}

// With a row for each of A's rows, or of B's columns.
Matrix add_scales(Placer& placer, const Scales& scales, int64_t batch, int lines, int k) {
  const std::array counts = {1, lines, detail::ceil_div(lines, 128)};
  return placer.add(DataType::f32, batch, counts.at(scales.lines),
                    scales.k_blocks ? detail::ceil_div(k, 128) : 1, scales.placement);
}

Matrix add_tensor(Placer& placer, const Word& word, int64_t batch, const GemmCase& x) {
  if (word.kind == Word::matrix) return placer.add(word.type, batch, x.m, x.n, x.tensors);
  Placement line = x.tensors;
  line.column_major = false;
  const int length = word.kind == Word::per_row ? x.m : word.kind == Word::per_column ? x.n : 1;
  return placer.add(word.type, batch, 1, length, line);
}

}  // namespace

std::string to_string(const GemmCase& x) {
  std::string text = fmt::format(
      "{}x{}x{} batch {} {} -> {} a={} b={} d={} c={} alpha={} beta={} max_sms={} seed={} \"{}\"",
      x.m, x.n, x.k, x.batch, tegula::to_string(x.input), tegula::to_string(x.output),
      to_string(x.a), to_string(x.b), to_string(x.d), x.in_place ? "d" : to_string(x.c), x.alpha,
      x.beta, x.max_sms, x.seed, x.config);
  if (x.b_type) text += fmt::format(" b_type={}", tegula::to_string(*x.b_type));
  if (x.packing)
    text += " weights=" + ops::name_of(x.packing) + (x.packing.has_modest_scales ? ", modest" : "");
  if (!x.integers) text += " normal";
  if (x.precision != Precision::full) text += x.precision == Precision::tf32 ? " tf32" : " tf32x3";
  if (x.fast_accumulation) text += " fast_accumulation";
  if (x.batch_invariant) text += " batch_invariant";
  if (x.own_workspace) text += " own_workspace";
  if (x.gate) text += " gate=" + (x.halves ? "halves" : to_string(*x.gate));
  text += describe_scales("scale_a", x.scale_a) + describe_scales("scale_b", x.scale_b);
  if (x.axis) {
    const auto shown = x.offsets.begin() + std::min<int64_t>(std::ssize(x.offsets), 200);
    text +=
        fmt::format(" groups along {} end at {{{}}} nan_group={}", x.axis == Axis::m ? 'm' : 'k',
                    fmt::join(x.offsets.begin(), shown, ", "), x.nan_group);
  }
  if (!x.epilogue.empty()) {
    text += fmt::format(" epilogue=\"{}\" tensors={} saved={}", x.epilogue, to_string(x.tensors),
                        to_string(x.saved));
  }
  return text;
}

std::vector<Part> parts_of(const GemmCase& x) {
  const Part whole = {{0, x.m}, {0, x.k}};
  std::vector<Part> parts(x.axis ? x.offsets.size() : x.batch, whole);
  for (size_t i = 0; x.axis && i < parts.size(); ++i) {
    if (x.axis == Axis::m) {
      const int64_t begin = i == 0 ? 0 : parts[i - 1].rows.end;
      parts[i].rows = {begin, std::clamp<int64_t>(x.offsets[i], begin, x.m)};
    } else {
      const int32_t begin = i == 0 ? 0 : std::clamp(x.offsets[i - 1], 0, x.k);
      parts[i].depth = {begin, std::clamp(x.offsets[i], begin, x.k)};
    }
  }
  return parts;
}

GemmMatrices::GemmMatrices(const GemmCase& x, const void* start) {
  const int64_t entries = x.axis ? std::ssize(x.offsets) : x.batch;
  const int64_t b_batch = x.axis == Axis::k ? 1 : entries;
  const int64_t d_batch = x.axis == Axis::m ? 1 : entries;
  Placer placer(start);
  a = placer.add(x.input, x.axis ? 1 : entries, x.m, x.k, x.a);
  const DataType b_type = x.packing ? DataType::f32 : x.b_type.value_or(x.input);
  b = placer.add(b_type, b_batch, x.k, x.halves ? 2 * x.n : x.n, x.b);
  if (x.halves) {
    b.columns = x.n;
    gate = b;
    b.data = address_of(gate, {.column = x.n});
  } else if (x.gate) {
    Placement placement = *x.gate;
    placement.single = x.b.single;
    gate = placer.add(b_type, b_batch, x.k, x.n, placement);
  }
  if (x.packing) {
    const int64_t each = packed_matrix(nullptr, x.packing, x.k, x.n).batch_stride;
    packed_b = placer.add(DataType::u8, 1, 1, b.batch * each, {});
    if (x.gate) packed_gate = placer.add(DataType::u8, 1, 1, b.batch * each, {});
  }
  d = placer.add(x.output, d_batch, x.m, x.n, x.d);
  c = x.in_place ? d : placer.add(x.output, d_batch, x.m, x.n, x.c);
  if (x.scale_a) scale_a = add_scales(placer, *x.scale_a, entries, x.m, x.k);
  if (x.scale_b) scale_b = add_scales(placer, *x.scale_b, entries, x.n, x.k).transposed();
  if (x.scale_b && x.gate) {
    // Its strides are its own.
    Scales scales = *x.scale_b;
    scales.placement.padding += x.gate->padding;
    scale_gate = add_scales(placer, scales, entries, x.n, x.k).transposed();
  }
  if (x.axis) offsets = placer.add(DataType::i32, 1, 1, entries, {.offset = 1});
  for (const Word& word : parse_formula(x.epilogue)) {
    if (!word.has_tensor()) continue;
    tensors.push_back(word.kind == Word::save ? placer.add(x.output, d_batch, x.m, x.n, x.saved)
                                              : add_tensor(placer, word, entries, x));
  }
  unused_pages = placer.unused_pages();
  bytes = placer.bytes();
}

GemmArgs args_of(const GemmCase& x, const void* start) {
  const GemmMatrices views(x, start);
  GemmArgs args = {.a = views.a,
                   .b = views.b,
                   .d = views.d,
                   .c = views.c,
                   .alpha = x.alpha,
                   .beta = x.beta,
                   .options = {.max_sms = x.max_sms,
                               .precision = x.precision,
                               .fast_accumulation = x.fast_accumulation,
                               .batch_invariant = x.batch_invariant},
                   .epilogue = expression_of(parse_formula(x.epilogue), views.tensors),
                   .gate = views.gate,
                   .scale_a = views.scale_a,
                   .scale_b = views.scale_b,
                   .scale_gate = views.scale_gate};
  if (x.packing) {
    args.b = packed_matrix(views.packed_b.data, x.packing, x.k, x.n, views.b.batch);
    if (x.gate)
      args.gate = packed_matrix(views.packed_gate.data, x.packing, x.k, x.n, views.b.batch);
  }
  if (x.axis) {
    args.groups = {static_cast<const int32_t*>(views.offsets.data), views.offsets.columns, *x.axis};
  }
  return args;
}

}  // namespace tegula::test
