// The kinds of packed weights, and the private order in which they lie in memory.
#pragma once

#include <tegula/device/core/data_type.hpp>

namespace tegula {

enum class WeightFormat {
  none,   // an ordinary matrix
  int4,   // (code - zero) * scale
  int8,   // the same
  e4m3,   // code * scale
  mxfp4,  // an e2m1 code, times a power of two for each 32 of K
  nvfp4,  // an e2m1 code, times an e4m3 for each 16 of K, times an f32 for each column
};

struct Packing {
  WeightFormat format = WeightFormat::none;
  // How much of K shares a scale: 16, 32, 64, 128, or 0 for all of it.
  int group_size = 0;
  // f16, bf16 or f32. For nvfp4 it is e4m3, and for mxfp4 u8, whose bits are those of an e8m0.
  DataType scale_type = DataType::f32;
  // Without zero points, the middle code is 0.
  bool has_zeros = false;
  // pack() and quantize() set this where it allows a faster kernel: see RecordLayout::modest_shift.
  bool has_modest_scales = false;

  TEGULA_HOST_DEVICE constexpr explicit operator bool() const {
    return format != WeightFormat::none;
  }

  bool operator==(const Packing&) const = default;
};

namespace detail {

// A packed matrix is cut into strips of 16 lines, and a strip into records of 64 of K. A strip's
// records lie end to end, and each has all that it takes to decode it:
//
//   | codes: 512 or 1024 bytes | scales: [8][groups][2] | zero points: [8][groups][2] |
//
// The codes are in the order of a matrix instruction's registers, so a lane reads its own 16 bytes
// at a time. Lane 4r + c has lines r and r + 8, and of each 16 of K the pairs at 2c and 2c + 8. The
// two codes of a pair are in the two halves of a word, where one instruction picks out both.
struct RecordLayout {
  static constexpr int lines = 16;
  static constexpr int depth = 64;
  static constexpr int lanes = 32;
  static constexpr int block_depth = 16;  // of one matrix instruction

  // A bf16 whose only bits are a code is subnormal, and 2^126 to 2^133 times too small. If no scale
  // lies outside these bounds, that factor can join the scale, less a shift that the epilogue
  // undoes.
  static constexpr int modest_shift = 16;
  static constexpr float least_modest = 0x1p-80F;
  static constexpr float beyond_modest = 0x1p10F;

  Packing packing;

  TEGULA_HOST_DEVICE constexpr bool gains_by_modest_scales() const {
    return is_fp4() || (is_integer() && packing.scale_type == DataType::bf16);
  }

  TEGULA_HOST_DEVICE constexpr bool is_integer() const {
    return packing.format == WeightFormat::int4 || packing.format == WeightFormat::int8;
  }

  TEGULA_HOST_DEVICE constexpr bool is_fp4() const {
    return packing.format == WeightFormat::mxfp4 || packing.format == WeightFormat::nvfp4;
  }

  TEGULA_HOST_DEVICE constexpr int bits() const {
    return is_fp4() || packing.format == WeightFormat::int4 ? 4 : 8;
  }

  // A larger group's scale is repeated in each of its records.
  TEGULA_HOST_DEVICE constexpr int group_depth() const {
    return packing.group_size > 0 && packing.group_size < depth ? packing.group_size : depth;
  }

  TEGULA_HOST_DEVICE constexpr int groups() const { return depth / group_depth(); }

  TEGULA_HOST_DEVICE constexpr int code_bytes() const { return lines * depth * bits() / 8; }

  TEGULA_HOST_DEVICE constexpr int scale_offset(int line, int group) const {
    return code_bytes() + index_of(line, group) * size_of(packing.scale_type);
  }

  TEGULA_HOST_DEVICE constexpr int zero_offset(int line, int group) const {
    return code_bytes() + lines * groups() * size_of(packing.scale_type) + index_of(line, group);
  }

  // A multiple of 16.
  TEGULA_HOST_DEVICE constexpr int bytes() const {
    return zero_offset(0, 0) + (packing.has_zeros ? lines * groups() : 0);
  }

  // Of the 16 bits that hold the code.
  TEGULA_HOST_DEVICE constexpr int code_offset(int line, int k) const {
    const int lane = line % 8 * 4 + k % 8 / 2;
    const int word = k / (block_depth * 4 / bits());
    return (word / 4 * lanes + lane) * 16 + word % 4 * 4 + k % 2 * 2;
  }

  // Which of the codes in those bits it is.
  TEGULA_HOST_DEVICE constexpr int code_slot(int line, int k) const {
    return line / 8 + (bits() == 4 ? k / 8 % 2 * 2 : 0);
  }

  // The bits of an e2m1 lie so that a shift and a mask make it a bf16, whose sign is bit 15 and
  // whose lowest exponent bits are 8 and 7. The last slot takes the bits that are left.
  //
  //   bit   15 14 13 12 11 10  9  8  7  6  5  4  3  2  1  0
  //   slot   0  3  3  1  3  3  2  0  0  0  1  1  1  2  2  2
  //   part   s  s  m  s  e  e  s  e  e  m  e  e  m  e  e  m
  TEGULA_HOST_DEVICE constexpr uint32_t placed(uint32_t code, int slot) const {
    if (!is_fp4()) return code << slot * bits();
    if (slot < 3) return ((code & 8) << 12 | (code & 7) << 6) >> slot * 3;
    return (code & 8) << 11 | (code & 6) << 9 | (code & 1) << 13;
  }

  TEGULA_HOST_DEVICE constexpr uint32_t code_in(uint32_t half_word, int slot) const {
    if (!is_fp4()) return half_word >> slot * bits() & ((1U << bits()) - 1);
    if (slot < 3) return (half_word << slot * 3 >> 12 & 8) | (half_word << slot * 3 >> 6 & 7);
    return (half_word >> 11 & 8) | (half_word >> 9 & 6) | (half_word >> 13 & 1);
  }

  // That last slot takes three shifts to collect. So two neighbouring words trade some of its bits,
  // and the same three shifts then serve both. Trading again undoes it.
  //
  //   bit          14 13 11 10
  //   even word     s  m  S  M      (capitals are the odd word's code)
  //   odd word      e  e  E  E
  TEGULA_HOST_DEVICE constexpr void trade(uint16_t& even, uint16_t& odd) const {
    const uint32_t difference = is_fp4() ? (even ^ odd >> 3) & 0x0c00 : 0;
    even ^= difference;
    odd ^= difference << 3;
  }

  // The code of 0, where there are no zero points.
  TEGULA_HOST_DEVICE constexpr uint32_t middle() const {
    return is_integer() ? 1U << (bits() - 1) : 0;
  }

  // The bytes from one strip to the next, over its 16 lines.
  TEGULA_HOST_DEVICE constexpr int64_t line_stride(int64_t k) const {
    return ceil_div(k, depth) * (bytes() / lines);
  }

  // For nvfp4, a float for each line follows the strips.
  TEGULA_HOST_DEVICE constexpr int64_t factors_offset(int64_t k, int64_t n) const {
    return round_up(n, lines) * line_stride(k);
  }

  TEGULA_HOST_DEVICE constexpr bool has_factors() const {
    return packing.format == WeightFormat::nvfp4;
  }

  TEGULA_HOST_DEVICE constexpr int64_t matrix_bytes(int64_t k, int64_t n) const {
    return factors_offset(k, n) + (has_factors() ? round_up(n, lines) * int{sizeof(float)} : 0);
  }

  TEGULA_HOST_DEVICE constexpr int index_of(int line, int group) const {
    return (line % 8 * groups() + group) * 2 + line / 8;
  }
};

}  // namespace detail

}  // namespace tegula
