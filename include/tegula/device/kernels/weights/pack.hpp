// Writes packed weights: from a checkpoint's codes and scales, or by quantising floats.
#pragma once

#include <tegula/device/kernels/weights/params.hpp>

namespace tegula::kernels {

// One bad element of the input. Items that find one overwrite each other's, each in one store.
struct alignas(16) Flaw {
  enum Kind { none, value, code, scale, zero, global_scale };

  Kind kind;
  int entry;
  int line;
  int index;  // along K, or among the groups
};

// What the items find, for the host to read.
struct Survey {
  Flaw flaw;
  bool has_extreme_scales;
};

struct WeightGroup {
  float scale;
  uint32_t zero;
};

TEGULA_HOST_DEVICE float magnitude(float x) { return x < 0 ? -x : x; }

TEGULA_HOST_DEVICE bool is_finite(float x) { return magnitude(x) <= 0x1.fffffep127F; }

TEGULA_HOST_DEVICE void note(Flaw* place, const Flaw& flaw) {
  *reinterpret_cast<Vector<int, 4>*>(place) = detail::bit_cast<Vector<int, 4>>(flaw);
}

// Each source has factor(), group() and code(), for one line of one matrix.
struct FromParts {
  TypedParts parts;
  Flaw* flaw;

  TEGULA_HOST_DEVICE float factor(int entry, int line) const {
    if (parts.global_scale.view.data == nullptr) return 1;
    const float factor = parts.global_scale.get(entry, line, 0);
    if (!is_finite(factor)) note(flaw, {Flaw::global_scale, entry, line, 0});
    return factor;
  }

  TEGULA_HOST_DEVICE WeightGroup group(const RecordLayout& layout, int entry, int line, int k,
                                       float /*factor*/) const {
    const int index = layout.packing.group_size > 0 ? k / layout.packing.group_size : 0;
    WeightGroup group = {parts.scales.get(entry, line, index), layout.middle()};
    if (parts.scales.type == DataType::u8) {
      const uint32_t bits = parts.scales.byte(entry, line, index);
      group.scale = layout.has_factors() ? detail::E4m3Format::decode(bits) : from_e8m0(bits);
    }
    const auto bits = detail::bit_cast<uint32_t>(group.scale);
    const bool fits = !layout.is_fp4() ? true
                      : layout.has_factors()
                          ? bits >> 31 == 0 && float8_e4m3_t(group.scale) == group.scale
                          : from_e8m0(bits >> 23 & 0xff) == group.scale;
    if (!fits || !is_finite(group.scale)) note(flaw, {Flaw::scale, entry, line, index});
    if (layout.packing.has_zeros) {
      group.zero = parts.zeros.byte(entry, line, index);
      if (group.zero >> layout.bits() != 0) note(flaw, {Flaw::zero, entry, line, index});
    }
    return group;
  }

  TEGULA_HOST_DEVICE uint32_t code(const RecordLayout& layout, int entry, int line, int k,
                                   WeightGroup /*group*/, float /*factor*/) const {
    const uint32_t code = parts.codes.byte(entry, line, k);
    const bool is_nan = layout.packing.format == WeightFormat::e4m3 && (code & 0x7f) == 0x7f;
    if (code >> layout.bits() != 0 || is_nan) note(flaw, {Flaw::code, entry, line, k});
    return code;
  }
};

// Rounds to nearest. A group's scale is the least that clips none of it, but for nvfp4, whose
// scales are so coarse that the nearest errs less.
struct FromFloats {
  TypedMatrix values;
  Flaw* flaw;

  TEGULA_HOST_DEVICE float factor(int entry, int line) const {
    return range_of(entry, line, 0, values.view.columns).largest() / (6 * 448);
  }

  TEGULA_HOST_DEVICE WeightGroup group(const RecordLayout& layout, int entry, int line, int k,
                                       float factor) const {
    const Packing& kind = layout.packing;
    const int size = kind.group_size > 0 ? kind.group_size : values.view.columns;
    const Range range = range_of(entry, line, k, size);
    if (kind.format == WeightFormat::mxfp4) {
      const auto bits = detail::bit_cast<uint32_t>(range.largest() / 6);
      return {from_e8m0((bits + 0x7fffff) >> 23), 0};
    }
    if (layout.is_fp4()) return {float8_e4m3_t(ratio(range.largest() / 6, factor)), 0};
    if (!layout.is_integer()) return {rounded_up(range.largest() / 448, 448, kind.scale_type), 0};
    const auto middle = static_cast<float>(layout.middle());
    if (!kind.has_zeros) {
      const bool is_high = range.high / (middle - 1) > -range.low / middle;
      const float steps = is_high ? middle - 1 : middle;
      return {rounded_up((is_high ? range.high : -range.low) / steps, steps, kind.scale_type),
              layout.middle()};
    }
    const float steps = 2 * middle - 1;
    const float scale =
        rounded_up((range.high / 2 - range.low / 2) / (steps / 2), 1, kind.scale_type);
    return {scale, static_cast<uint32_t>(detail::min(nearest(ratio(-range.low, scale)), steps))};
  }

  TEGULA_HOST_DEVICE uint32_t code(const RecordLayout& layout, int entry, int line, int k,
                                   WeightGroup group, float factor) const {
    const float x = ratio(values.get(entry, line, k), group.scale * factor);
    if (layout.is_fp4()) {
      // With a power of two for a scale, the next code might lie past the range of the values'
      // type.
      const float top = values.type == DataType::f16 ? 0x1.8p15F : 0x1.8p127F;
      const float size =
          layout.has_factors() ? magnitude(x) : detail::min(magnitude(x), ratio(top, group.scale));
      // Ties go to the even code.
      const int code = int{size > 0.25F} + int{size >= 0.75F} + int{size > 1.25F} +
                       int{size >= 1.75F} + int{size > 2.5F} + int{size >= 3.5F} + int{size > 5};
      return code + (x < 0 ? 8 : 0);
    }
    if (!layout.is_integer()) return float8_e4m3_t(x).bits;
    float steps = nearest(x);
    // The nearest step may lie past the range of the values' type.
    if (overflows(steps * group.scale, values.type)) steps += x < 0 ? 1 : -1;
    const float code = steps + static_cast<float>(group.zero);
    return code > 0 ? static_cast<uint32_t>(detail::min(code, 2.0F * layout.middle() - 1)) : 0;
  }

 private:
  // It includes 0.
  struct Range {
    float low = 0;
    float high = 0;

    TEGULA_HOST_DEVICE float largest() const { return detail::max(high, -low); }
  };

  TEGULA_HOST_DEVICE Range range_of(int entry, int line, int first, int count) const {
    Range range;
    for (int k = first; k - first < count && k < values.view.columns; ++k) {
      const float value = values.get(entry, line, k);
      if (is_finite(value)) {
        range = {detail::min(range.low, value), detail::max(range.high, value)};
      } else {
        note(flaw, {Flaw::value, entry, line, k});
      }
    }
    return range;
  }

  TEGULA_HOST_DEVICE static float ratio(float x, float scale) { return scale > 0 ? x / scale : 0; }

  TEGULA_HOST_DEVICE static float nearest(float x) {
    constexpr float no_fraction = 0x1.8p23F;
    return arch::unfused_add(x, no_fraction) - no_fraction;
  }

  TEGULA_HOST_DEVICE static bool overflows(float x, DataType type) {
    return detail::with_float(type,
                              [&]<class T>(T) { return !is_finite(static_cast<float>(T(x))); });
  }

  // To a scale of that type, unless so many steps of it would then be too large for the type.
  TEGULA_HOST_DEVICE static float rounded_up(float scale, float steps, DataType type) {
    const auto to = [&]<class T>(T rounded) -> float {
      if (rounded < scale) ++rounded.bits;
      if (overflows(rounded * steps, type)) --rounded.bits;
      return magnitude(rounded);
    };
    if (type == DataType::f32) return magnitude(scale);
    return type == DataType::f16 ? to(half_t(scale)) : to(bfloat16_t(scale));
  }
};

// An item is two lines, whose codes share words, over as much of K as shares anything.
template <class Source>
struct Pack {
  Source source;
  PackedMatrix target;
  int span;  // whole records
  bool* has_extreme_scales;

  TEGULA_HOST_DEVICE int64_t items() const { return target.batch * spans() * pairs(); }

  TEGULA_HOST_DEVICE void operator()(const RecordLayout& layout, int64_t item) const {
    const auto entry = static_cast<int>(item / pairs() / spans());
    const auto first = static_cast<int>(item / pairs() % spans() * span);
    const auto pair = static_cast<int>(item % pairs());
    const int upper = pair / 8 * layout.lines + pair % 8;
    const int depth = target.view.columns;
    float factors[2] = {1, 1};
    for (int i = 0; i < 2 && layout.has_factors(); ++i) {
      if (upper + 8 * i < target.view.rows) factors[i] = source.factor(entry, upper + 8 * i);
      if (first == 0) *target.factor(entry, upper + 8 * i) = factors[i];
    }

    WeightGroup groups[2] = {};
    const int end = first + detail::min(span, detail::round_up(depth, +layout.depth) - first);
    for (int k = first; k < end; k += layout.block_depth) {
      uint8_t* const record = target.record(layout, entry, upper, k);
      const int size = layout.packing.group_size > 0 ? layout.packing.group_size : span;
      for (int i = 0; i < 2; ++i) {
        const int line = upper + 8 * i;
        if (k % size == 0) {
          groups[i] = k < depth && line < target.view.rows
                          ? source.group(layout, entry, line, k, factors[i])
                          : WeightGroup{0, layout.middle()};
        }
        store(layout, record, line % layout.lines, k % layout.depth / layout.group_depth(),
              groups[i]);
      }
      const int slots = 16 / layout.bits();
      for (int at = k; at < k + layout.block_depth * 2 / slots; ++at) {
        uint32_t half_word = 0;
        for (int slot = 0; slot < slots; ++slot) {
          const int i = slot % 2;
          const int own = at + slot / 2 * 8;
          // The padding is 0, since even a product with 0 would keep an infinity.
          const bool is_inside = own < depth && upper + 8 * i < target.view.rows;
          const uint32_t code =
              is_inside ? source.code(layout, entry, upper + 8 * i, own, groups[i], factors[i])
                        : groups[i].zero;
          half_word |= layout.placed(code, slot);
          if (is_extreme(layout, code, groups[i])) *has_extreme_scales = true;
        }
        const int offset = layout.code_offset(pair % 8, at % layout.depth);
        auto* const stored = reinterpret_cast<uint16_t*>(record + offset);
        *stored = half_word;
        const bool is_in_odd_word = (offset & 4) != 0;
        if (is_in_odd_word && layout.is_fp4()) layout.trade(stored[-2], *stored);
      }
    }
  }

 private:
  // Writers give a group of zeros the least scale that there is, which does no harm.
  TEGULA_HOST_DEVICE static bool is_extreme(const RecordLayout& layout, uint32_t code,
                                            WeightGroup group) {
    const float scale = magnitude(group.scale);
    const bool keeps_zero_scale = layout.packing.format != WeightFormat::nvfp4;
    const bool is_zero =
        (scale == 0 && keeps_zero_scale) || (layout.is_fp4() ? code % 8 : code) == group.zero;
    return scale >= layout.beyond_modest || (scale < layout.least_modest && !is_zero);
  }

  TEGULA_HOST_DEVICE int64_t pairs() const {
    return detail::round_up(target.view.rows, +RecordLayout::lines) / 2;
  }

  TEGULA_HOST_DEVICE int64_t spans() const {
    return detail::max<int64_t>(detail::ceil_div(int64_t{target.view.columns}, span), 1);
  }

  TEGULA_HOST_DEVICE static void store(const RecordLayout& layout, uint8_t* record, int line,
                                       int index, WeightGroup group) {
    if (layout.packing.has_zeros) record[layout.zero_offset(line, index)] = group.zero;
    const float scale =
        layout.packing.format == WeightFormat::mxfp4
            ? static_cast<float>(detail::bit_cast<uint32_t>(group.scale) >> 23 & 0xff)
            : group.scale;
    detail::with_element(layout.packing.scale_type, [&]<class T>(T) {
      *reinterpret_cast<T*>(record + layout.scale_offset(line, index)) = static_cast<T>(scale);
    });
  }
};

}  // namespace tegula::kernels
