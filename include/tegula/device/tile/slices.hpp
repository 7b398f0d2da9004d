// Moves a part of a tile between registers and an operand in shared memory.
#pragma once

#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/tile/packed.hpp>

namespace tegula::tile::detail {

// Cuts the matrices of a tile of shape D into slices of `Rows` x `Columns`, which lie in shared
// memory as they do in the tile.
template <class T, Dims D, Layout L, int Rows, int Columns>
struct Slices {
  static constexpr int count = L.registers.count();
  static constexpr int run = run_of<T>(L, Columns);
  using Values = Packed<T, count, run>;

  // Each takes the slice of that matrix that starts `at`.

  template <OperandLayout Shared>
  TEGULA_DEVICE static void read(fragment::SharedOperand<Shared> source, int matrix, Coordinate at,
                                 Values& values) {
    for_each_run(source, matrix, at, [&](int i, arch::SharedAddress address) {
      values.run_from(i) = arch::load_shared<typename Values::Words>(address);
    });
  }

  template <OperandLayout Shared>
  TEGULA_DEVICE static void write(fragment::SharedOperand<Shared> target, int matrix, Coordinate at,
                                  Values values) {
    if (!is_first_holder<L>(arch::thread_index())) return;
    for_each_run(target, matrix, at, [&](int i, arch::SharedAddress address) {
      arch::store_shared(address, values.run_from(i));
    });
  }

 private:
  template <OperandLayout Shared, class Visit>
  TEGULA_DEVICE static void for_each_run(fragment::SharedOperand<Shared> operand, int matrix,
                                         Coordinate at, Visit visit) {
    constexpr OperandLayout shared = Shared;
    constexpr int columns = D.columns();
    // The bits of an element's number that say which slice it is in. A block has its own rows.
    constexpr int slice_bits =
        (D.size() - 1) & ~((Rows - 1) * columns | (Columns - 1)) & ~L.block_weights();
    constexpr int of_registers = spread<L.registers>(count - 1);
    const int wanted = (matrix * D.rows() + at.row) * columns + at.column;
    const auto in_slice = [](int element) {
      return Coordinate{coordinate<D, row_axis>(element) % Rows,
                        coordinate<D, column_axis>(element) % Columns};
    };
    const int first = first_element<L>();
    if (((first ^ wanted) & slice_bits & ~of_registers) != 0) return;
    const arch::SharedAddress start = operand.address(in_slice(first));
    TEGULA_UNROLL
    for (int i = 0; i < count; i += run) {
      const int offset = spread<L.registers>(i);
      if (((offset ^ wanted) & slice_bits & of_registers) != 0) continue;
      const auto [line, k] = shared.in_memory(in_slice(offset).row, in_slice(offset).column);
      visit(i, operand.past(start, line, k));
    }
  }
};

}  // namespace tegula::tile::detail
