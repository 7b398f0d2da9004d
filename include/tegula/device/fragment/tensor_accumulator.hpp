#pragma once

#include <tegula/device/fragment/shared_operand.hpp>

namespace tegula::fragment {

// A block's sums in tensor memory: a lane for each of 128 rows, and a column for each column. With
// two `Blocks`, the other block of the pair has the next 128 rows. An `Input` of f32 is tf32.
template <DataType Input, int Blocks>
struct TensorAccumulator {
  using Sum = Element<detail::sum_type(Input)>;
  using Row = Vector<Sum, arch::tensor_load_columns>;

  arch::TensorAddress start;

  // One thread starts sums = a * b + (accumulate ? sums : 0). The operands are its own block's, so
  // in a pair B has half of the columns.
  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b, bool accumulate) const {
    static_assert(A.lines == tensor_memory_lanes);
    constexpr int instruction_depth = 32 / size_of(Input);
    constexpr auto instruction = arch::InstructionDescriptor::make(
        Input, Blocks * A.lines, Blocks * B.lines, A.major == Major::mn, B.major == Major::mn);
    TEGULA_UNROLL
    for (int k = 0; k < A.depth; k += instruction_depth) {
      arch::tcgen05_mma<arch::kind_of(Input), Blocks>(
          start, arch::SharedDescriptor::from(a.descriptor(0) + a.offset(0, k)),
          arch::SharedDescriptor::from(b.descriptor(0) + b.offset(0, k)), instruction,
          accumulate || k > 0);
    }
  }

  // A warpgroup calls it. Its n-th thread gets row n, from that column on.
  TEGULA_DEVICE Row load(int column) const {
    const int first_lane = arch::warp_index() * arch::warp_size % tensor_memory_lanes;
    return detail::bit_cast<Row>(arch::load_tensor_memory(start.moved(first_lane, column)));
  }
};

}  // namespace tegula::fragment
