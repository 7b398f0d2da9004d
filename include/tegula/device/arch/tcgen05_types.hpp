// The operands of the tcgen05 instructions of sm_100a and sm_103a, and how they are encoded. The
// emulator decodes them with code of its own, so that a mistake here is not repeated there.
#pragma once

#include <tegula/device/arch/types.hpp>
#include <tegula/device/core/data_type.hpp>

namespace tegula::arch {

// A place in an SM's tensor memory (TMEM), which has 128 lanes by 512 columns of 32 bits.
struct TensorAddress {
  uint32_t value;

  TEGULA_HOST_DEVICE constexpr TensorAddress moved(int lanes, int columns) const {
    return {value + (lanes << 16) + columns};
  }
};

// One load gives each thread so many columns of its own lane.
inline constexpr int tensor_load_columns = 32;
using TensorRow = Vector<uint32_t, tensor_load_columns>;

// tcgen05.mma has an opcode for each kind of input. Its descriptor names the type within the kind.
enum class MmaKind { f16, tf32, f8f6f4, i8 };

// Here and below, f32 stands for tf32.
TEGULA_HOST_DEVICE constexpr MmaKind kind_of(DataType input) {
  if (input == DataType::f32) return MmaKind::tf32;
  if (input == DataType::i8) return MmaKind::i8;
  return detail::is_fp8(input) ? MmaKind::f8f6f4 : MmaKind::f16;
}

// Tells tcgen05.mma its types and its shape.
struct InstructionDescriptor {
  uint32_t bits;

  // For a pair of blocks, `m` and `n` count both. An operand is transposed when its M or N runs
  // along the rows of shared memory, and not its K.
  TEGULA_HOST_DEVICE static constexpr InstructionDescriptor make(DataType input, int m, int n,
                                                                 bool transpose_a,
                                                                 bool transpose_b) {
    const int sum = input == DataType::i8 ? 2 : 1;
    const int type = input == DataType::f32                              ? 2
                     : input == DataType::f16 || input == DataType::e4m3 ? 0
                                                                         : 1;
    return {static_cast<uint32_t>(sum << 4 | type << 7 | type << 10 | transpose_a << 15 |
                                  transpose_b << 16 | n / 8 << 17 | m / 16 << 24)};
  }
};

// Tells tcgen05.mma where an operand lies in shared memory. It is wgmma's descriptor, whose codes
// for the swizzles fall on the same bits, with a version number added.
struct SharedDescriptor {
  uint64_t bits;

  TEGULA_DEVICE static SharedDescriptor from(MatrixDescriptor descriptor) {
    return {descriptor.bits | uint64_t{1} << 46};
  }
};

}  // namespace tegula::arch
