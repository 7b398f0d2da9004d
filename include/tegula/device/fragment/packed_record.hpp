// Decodes packed weights in registers, two at a time, into the operands of matrix instructions.
// With few rows the decoding competes with memory, so every instruction here counts.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/arch/pairs.hpp>
#include <tegula/device/core/packing.hpp>

namespace tegula::fragment {

// One lane's share of a record: see RecordLayout. Each weight is rounded once, to T. With modest
// scales, which are for bf16 alone, it comes out smaller by RecordLayout::modest_shift bits.
template <class T, Packing Kind>
class PackedRecord {
  static constexpr detail::RecordLayout layout = {Kind};

 public:
  static constexpr int blocks = layout.depth / layout.block_depth;

  PackedRecord() = default;

  // The record lies `past` bytes after `first`, in shared or in global memory. Records that differ
  // only in a constant `past` share their address registers.
  template <class Address>
  TEGULA_DEVICE PackedRecord(Address first, uint32_t lane, int past = 0) {
    constexpr detail::RecordLayout own = layout;
    const Address of_lane = first + lane * 16;
    TEGULA_UNROLL
    for (int i = 0; i < bits / 4; ++i) load(codes_[i], of_lane + (past + i * own.lanes * 16));
    const Address of_line = first + lane / 4 * 2 * groups * scale_bytes;
    TEGULA_UNROLL
    for (int i = 0; i < scale_loads; ++i)
      load(scales_[i], of_line + (past + own.code_bytes() + i * 16));
    if constexpr (Kind.has_zeros)
      load(zeros_, first + lane / 4 * 2 * groups + (past + own.zero_offset(0, 0)));
  }

  // 16 lines by the block's 16 of K, as mma.sync and wgmma take their A.
  TEGULA_DEVICE Vector<uint32_t, 4> decode(int block) const {
    Vector<uint32_t, 4> pairs;
    TEGULA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int word = bits == 4 ? block : 2 * block + i / 2;
      const int slot = bits == 4 ? i : i % 2;
      const uint32_t codes = is_fp4 ? e2m1_bits(block, slot) : codes_[word / 4][word % 4];
      const int group = block * groups / blocks;
      if constexpr (Kind.has_modest_scales) {
        pairs[i] = from_subnormals(codes, slot, group);
      } else {
        pairs[i] = scaled(unscaled(codes, slot, group), group, slot % 2);
      }
    }
    return pairs;
  }

 private:
  static constexpr int bits = layout.bits();
  static constexpr int groups = layout.groups();
  static constexpr int scale_bytes = size_of(Kind.scale_type);
  static constexpr int scale_loads = detail::ceil_div(2 * groups * scale_bytes, 16);
  static constexpr bool is_integer = layout.is_integer();
  static constexpr bool is_fp4 = layout.is_fp4();
  static constexpr uint32_t middle = layout.middle();
  static constexpr uint32_t twice = 0x10001;
  static constexpr uint32_t signs = 0x8000 * twice;

  // The type in which a code first becomes a number.
  using Carrier = detail::conditional<is_fp4, bfloat16_t, T>;
  static constexpr bool is_bf16 = detail::is_same<Carrier, bfloat16_t>;
  static constexpr int mantissa_bits = is_bf16 ? 7 : 10;
  static constexpr int bias = is_bf16 ? 127 : 15;
  // Whether a pair can be scaled as it is. Otherwise that takes two floats.
  static constexpr bool scales_pairs =
      detail::is_same<Carrier, T> && (is_fp4 || detail::is_same<Element<Kind.scale_type>, T>);
  using TwoScales =
      detail::conditional<scale_bytes == 1, uint16_t,
                          detail::conditional<scale_bytes == 2, uint32_t, Vector<float, 2>>>;

  template <class Value>
  TEGULA_DEVICE static void load(Value& value, arch::SharedAddress address) {
    value = arch::load_shared<Value>(address);
  }

  template <class Value>
  TEGULA_DEVICE static void load(Value& value, const uint8_t* address) {
    value = arch::load_global(reinterpret_cast<const Value*>(address));
  }

  TEGULA_DEVICE static constexpr uint32_t power_of_two(int exponent) {
    return ((bias + exponent) << mantissa_bits) * twice;
  }

  TEGULA_DEVICE static uint32_t add(uint32_t x, uint32_t y) {
    return arch::fma_pairs<Carrier>(x, power_of_two(0), y);
  }

  TEGULA_DEVICE static uint32_t multiply(uint32_t x, uint32_t y) {
    return arch::fma_pairs<Carrier>(x, y, signs);
  }

  // As a bf16: see RecordLayout::placed() and trade().
  TEGULA_DEVICE uint32_t e2m1_bits(int block, int slot) const {
    constexpr uint32_t mask = 0x81c0 * twice;
    if (slot < 3) return codes_[0][block] << 3 * slot & mask;
    const uint32_t even = codes_[0][block & ~1];
    const uint32_t odd = codes_[0][block | 1];
    const uint32_t signs_and_mantissas = arch::select_bits(0x9000 * twice, even << 1, even >> 7);
    const uint32_t both = arch::select_bits(0x01b0 * twice, odd >> 6, signs_and_mantissas);
    return both << 3 * (block % 2) & mask;
  }

  // A code in the high four bits of a byte stays there, which saves a shift. It belongs to the
  // lane's second line.
  TEGULA_DEVICE static constexpr int place_of(int slot) { return slot * bits % 8; }

  TEGULA_DEVICE static uint32_t integer_bits(uint32_t word, int slot, uint32_t flips) {
    return arch::mask_and_flip(word >> slot * bits / 8 * 8,
                               ((1 << bits) - 1) * twice << place_of(slot), flips);
  }

  // A power of two for each line, the second less by its codes' place.
  TEGULA_DEVICE static constexpr uint32_t powers_for_places(int exponent) {
    return (power_of_two(exponent) & 0xffff) | power_of_two(exponent - place_of(1)) << 16;
  }

  // Both lines' zero points, where their codes are.
  TEGULA_DEVICE uint32_t zeros_of(int group) const {
    const uint32_t zeros = Kind.has_zeros ? arch::spread_bytes(zeros_[group]) : middle * twice;
    return (zeros & 0xffff) | (zeros & 0xffff0000) << place_of(1);
  }

  // In this and the next, an FP4 format's `word` has been through e2m1_bits().

  // The low byte of a bf16 counts in steps of 2^-133, and an e2m1's bits are 2^-126 of its value.
  TEGULA_DEVICE uint32_t from_subnormals(uint32_t word, int slot, int group) const {
    constexpr int shift = layout.modest_shift;
    const auto own = [&](uint32_t both) { return arch::half_twice(both, slot % 2); };
    if constexpr (Kind.format == WeightFormat::mxfp4) {
      const uint32_t exponents = arch::spread_bytes(stored_scales(group)) + (126 - shift) * twice;
      return multiply(word, own(exponents << mantissa_bits));
    } else if constexpr (is_fp4 && TEGULA_SM >= 89) {
      // As a half, every scale is normal and ends in zeros, so a shift and an addition make it a
      // bf16. A scale of 0 does not stay 0, but then all of its codes are.
      constexpr uint32_t rebias = ((bias - 15 + 126 - shift) << mantissa_bits) * twice;
      const uint32_t scales = (arch::halves_of_e4m3s(stored_scales(group)) >> 3) + rebias;
      return multiply(word, own(scales));
    } else if constexpr (is_fp4) {
      return multiply(word, own(multiply(scales_of(group), power_of_two(126 - shift))));
    } else {
      const uint32_t codes = integer_bits(word, slot, 0);
      const uint32_t scales = own(multiply(scales_of(group), powers_for_places(133 - shift)));
      if constexpr (Kind.has_zeros)
        return multiply(add(codes, own(zeros_of(group) | signs)), scales);
      // The middle code is a power of two, so its product with a scale is exact.
      const uint32_t offsets = multiply(scales_of(group), power_of_two(bits - 1 - shift) | signs);
      return arch::fma_pairs<T>(codes, scales, own(offsets));
    }
  }

  TEGULA_DEVICE uint32_t unscaled(uint32_t word, int slot, int group) const {
    if constexpr (is_integer) {
      return integers(word, slot, group);
    } else if constexpr (is_fp4) {
      // Below the carrier's exponent, small floats are too small by a power of two.
      return multiply(word, power_of_two(bias - 1));
    } else {
      const uint32_t high = slot == 0 ? word << 8 : word;
      constexpr int shift = 11 - mantissa_bits;
      const uint32_t tiny =
          arch::mask_and_flip(high >> shift, 0x7f00 * twice >> shift, high & signs);
      return multiply(tiny, power_of_two(bias - 7));
    }
  }

  // In the mantissa of a number whose last place is 1, a code is an integer with an offset.
  TEGULA_DEVICE uint32_t integers(uint32_t word, int slot, int group) const {
    const auto own = [&](uint32_t both) {
      return Kind.has_zeros ? arch::half_twice(both, slot % 2)
                            : (both >> slot % 2 * 16 & 0xffff) * twice;
    };
    const uint32_t zeros = Kind.has_zeros ? arch::spread_bytes(zeros_[group]) : middle * twice;
    if constexpr (!is_bf16) {
      return add(integer_bits(word, slot, power_of_two(mantissa_bits - place_of(slot))),
                 own(zeros_of(group) | powers_for_places(mantissa_bits) | signs));
    } else if constexpr (bits == 4) {
      return add(arch::mask_and_flip(word >> 4 * slot, 15 * twice, power_of_two(mantissa_bits)),
                 own(zeros | power_of_two(mantissa_bits) | signs));
    } else {
      const uint32_t centred = from_middle(word >> 8 * slot);
      return Kind.has_zeros ? add(centred, own(from_middle(zeros) ^ signs)) : centred;
    }
  }

  // A byte less 128, in bf16, whose mantissa lacks a bit. That bit chooses between two offsets.
  TEGULA_DEVICE static uint32_t from_middle(uint32_t bytes) {
    return add(arch::mask_and_flip(bytes, 0x7f * twice, power_of_two(7)),
               arch::mask_and_flip(bytes, 0x80 * twice, power_of_two(8) | signs));
  }

  TEGULA_DEVICE TwoScales stored_scales(int group) const {
    return scales_[group * scale_loads / groups][group % (groups / scale_loads)];
  }

  // Those of both lines: in bf16 for FP4, and otherwise as they are stored.
  TEGULA_DEVICE auto scales_of(int group) const {
    const TwoScales stored = stored_scales(group);
    if constexpr (Kind.format == WeightFormat::mxfp4) {
      // An exponent of 0 stands for 2^-127, which is subnormal.
      const uint32_t exponents = arch::spread_bytes(stored);
      return arch::mask_and_flip((0x100 * twice - exponents) >> 2, 0x40 * twice, exponents << 7);
    } else if constexpr (Kind.format == WeightFormat::nvfp4) {
      return multiply(arch::spread_bytes(stored) << 4, power_of_two(bias - 7));
    } else {
      return stored;
    }
  }

  TEGULA_DEVICE uint32_t scaled(uint32_t pair, int group, int half) const {
    if constexpr (scales_pairs) {
      return multiply(pair, arch::half_twice(scales_of(group), half));
    } else if constexpr (Kind.format == WeightFormat::int4 && is_bf16 &&
                         Kind.scale_type == DataType::f16) {
      // The scale is a bf16 and three more bits, whose product with a code is exact.
      const auto scales = detail::bit_cast<Vector<half_t, 2>>(scales_of(group));
      const uint32_t high = arch::pack<T>(scales[0], scales[1]);
      const auto rounded = detail::bit_cast<Vector<T, 2>>(high);
      const uint32_t low = arch::pack<T>(scales[0] - rounded[0], scales[1] - rounded[1]);
      return arch::fma_pairs<T>(pair, arch::half_twice(high, half),
                                multiply(pair, arch::half_twice(low, half)));
    } else {
      using Scale = detail::conditional<is_fp4, bfloat16_t, Element<Kind.scale_type>>;
      const float scale = detail::bit_cast<Vector<Scale, 2>>(scales_of(group))[half];
      const auto values = detail::bit_cast<Vector<Carrier, 2>>(pair);
      return arch::pack<T>(values[0] * scale, values[1] * scale);
    }
  }

  Vector<uint32_t, 4> codes_[bits / 4];
  Vector<TwoScales, groups / scale_loads> scales_[scale_loads];
  Vector<uint16_t, groups> zeros_;
};

// A warp's columns of one step, in the place of a SharedOperand for B.
template <class T, Packing Kind, int Columns>
class PackedColumns {
 public:
  // The tile has a record for each strip, and the warp's columns start at `line`.
  TEGULA_DEVICE PackedColumns(arch::SharedAddress tile, uint32_t line) {
    constexpr int record_bytes = detail::RecordLayout{Kind}.bytes();
    TEGULA_UNROLL
    for (int i = 0; i < Columns / lines; ++i)
      records_[i] = PackedRecord<T, Kind>(tile + line / lines * record_bytes, arch::lane_index(),
                                          i * record_bytes);
  }

  // The registers of an A are those of two Bs.
  template <bool IsB>
  TEGULA_DEVICE Vector<uint32_t, 4> load_block(int /*line*/, int below, int k) const {
    const Vector<uint32_t, 4> a = records_[below / lines].decode(k / 16);
    return {a[0], a[2], a[1], a[3]};
  }

 private:
  static constexpr int lines = detail::RecordLayout::lines;

  PackedRecord<T, Kind> records_[Columns / lines];
};

}  // namespace tegula::fragment
