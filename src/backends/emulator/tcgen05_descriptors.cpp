#include "backends/emulator/tcgen05_descriptors.hpp"

#include "backends/emulator/report.hpp"

namespace tegula::backends::emulator {
namespace {

using arch::MmaKind;
using arch::emulated::Tcgen05Mma;

// From `first` to `last`, as the manual counts them.
uint32_t bits(uint64_t descriptor, int first, int last) {
  return descriptor >> first & ((uint64_t{2} << (last - first)) - 1);
}

bool bit(uint64_t descriptor, int position) { return bits(descriptor, position, position) != 0; }

[[noreturn]] void report_unmodelled(std::string_view what) {
  report("unsupported instruction: the emulator does not model a tcgen05.mma with {}.", what);
}

DataType input_type(MmaKind kind, uint32_t code) {
  switch (kind) {
    case MmaKind::f16:
      if (code == 0) return DataType::f16;
      if (code == 1) return DataType::bf16;
      break;
    case MmaKind::tf32:
      if (code == 2) return DataType::f32;
      break;
    case MmaKind::f8f6f4:
      if (code == 0) return DataType::e4m3;
      if (code == 1) return DataType::e5m2;
      if (code >= 3 && code <= 5) report_unmodelled("inputs of 4 or 6 bits");
      break;
    case MmaKind::i8:
      if (code == 0) report_unmodelled("unsigned inputs");
      if (code == 1) return DataType::i8;
      break;
  }
  report("invalid descriptor: {} is no type of input for this kind of tcgen05.mma.", code);
}

void check_options(const Tcgen05Mma& mma) {
  const uint32_t word = mma.instruction;
  if (bit(word, 6) || bit(word, 23) || bit(word, 29))
    report("invalid descriptor: the instruction descriptor {:#010x} sets a reserved bit.", word);
  if (bits(word, 0, 3) != 0 || bits(word, 30, 31) != 0)
    report_unmodelled("sparsity, saturation or a shift");
  const bool is_integer = mma.kind == MmaKind::i8;
  const uint32_t sum = bits(word, 4, 5);
  if (sum == 0 && !is_integer && mma.kind != MmaKind::tf32) report_unmodelled("sums of f16");
  if (sum != (is_integer ? 2 : 1))
    report("invalid descriptor: {} is no type of sum for this kind of tcgen05.mma.", sum);
  if (is_integer && bits(word, 13, 14) != 0)
    report("invalid descriptor: tcgen05.mma cannot negate integers.");
}

void check_shape(const Tcgen05Mma& mma, int m, int n, bool transposes_bytes_of_b) {
  const bool takes_wide_steps =
      transposes_bytes_of_b || (mma.kind == MmaKind::i8 && (mma.blocks == 2 || n > 32));
  const int step = mma.blocks * (takes_wide_steps ? 16 : 8);
  if ((m != 64 * mma.blocks && m != 128 * mma.blocks) || n == 0 || n > 256 || n % step != 0) {
    report(
        "invalid descriptor: tcgen05.mma has no shape of {} x {} for {}.\n"
        "  M is {} or {}, and here N is a multiple of {}, up to 256.",
        m, n, mma.blocks == 2 ? "a pair" : "one block", 64 * mma.blocks, 128 * mma.blocks, step);
  }
  if (m == 64 * mma.blocks) report_unmodelled("64 rows in a block");
}

uint32_t swizzled_row_bytes(uint32_t mode) {
  switch (mode) {
    case 0:
      return unswizzled;
    case 1:
      report_unmodelled("the swizzle of 32-byte atoms");
    case 2:
      return 128;
    case 4:
      return 64;
    case 6:
      return 32;
    default:
      report("invalid descriptor: tcgen05.mma has no swizzle mode {}.", mode);
  }
}

SharedMatrix matrix_of(uint64_t descriptor, DataType type, int extent, bool transposed) {
  if (bits(descriptor, 46, 48) != 1 || bits(descriptor, 53, 60) != 0) {
    report(
        "invalid descriptor: {:#018x} does not describe shared memory to tcgen05.mma.\n"
        "  Unlike wgmma's, such a descriptor has 1 in bits 46-48. Bits 53-60 are 0.",
        descriptor);
  }
  if (bits(descriptor, 49, 52) != 0) report_unmodelled("a base offset or an absolute address");
  const uint32_t row_bytes = swizzled_row_bytes(bits(descriptor, 61, 63));
  if (transposed && type == DataType::f32)
    report("invalid descriptor: tcgen05.mma transposes tf32 only with 32-byte atoms of swizzle.");
  return {.type = type,
          .extent = extent,
          .transposed = transposed,
          .start = bits(descriptor, 0, 13) << 4,
          .leading_bytes = bits(descriptor, 16, 29) << 4,
          .stride_bytes = bits(descriptor, 32, 45) << 4,
          .row_bytes = row_bytes};
}

}  // namespace

Tcgen05Operands decode(const Tcgen05Mma& mma) {
  const uint32_t word = mma.instruction;
  check_options(mma);
  const DataType a_type = input_type(mma.kind, bits(word, 7, 9));
  const DataType b_type = input_type(mma.kind, bits(word, 10, 12));
  if (mma.kind == MmaKind::f16 && a_type != b_type) report_unmodelled("both f16 and bf16");
  const int n = static_cast<int>(bits(word, 17, 22) << 3);
  const int m = static_cast<int>(bits(word, 24, 28) << 4);
  check_shape(mma, m, n, bit(word, 16) && size_of(b_type) == 1);
  return {.a = matrix_of(mma.a, a_type, m / mma.blocks, bit(word, 15)),
          .b = matrix_of(mma.b, b_type, n / mma.blocks, bit(word, 16)),
          .negates = bit(word, 13) != bit(word, 14)};
}

}  // namespace tegula::backends::emulator
