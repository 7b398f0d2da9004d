// Packed weights. The operands are swapped, so the weights are wgmma's rows, which it takes from
// registers. Each warp decodes its own strip's next blocks while those before them are multiplied.
#pragma once

#include <tegula/device/fragment/packed_record.hpp>
#include <tegula/device/kernels/gemm/hopper/steps.hpp>

namespace tegula::kernels {

template <HopperShape Shape>
struct Steps<Shape, StepKind::decoding> : Steps<Shape, StepKind::direct> {
  using Direct = Steps<Shape, StepKind::direct>;
  using Direct::accumulator, Direct::reader, Direct::Direct;

  template <int Width, class A, class B>
  TEGULA_DEVICE void multiply(A a, B b, bool is_first) {
    const uint32_t strip = (accumulator.first_row + fragment::warp_row()) / uint32_t{strip_lines};
    const arch::SharedAddress own = b.start + strip * strip_bytes;
    const arch::MatrixDescriptor columns = a.descriptor(0);
    Record records[depth][slabs];
    load(records[0], own, 0);
    TEGULA_UNROLL
    for (int turn = 0; turn < depth * turns_per_record; ++turn) {
      const int slab = turn % slabs;
      const int record = turn / turns_per_record;
      const int first = turn % turns_per_record / slabs * run;
      if (turn % turns_per_record == 0 && record + 1 < depth)
        load(records[record + 1], own, record + 1);
      Vector<uint32_t, 4> blocks[run];
      TEGULA_UNROLL
      for (int i = 0; i < run; ++i) blocks[i] = records[record][slab].decode(first + i);
      arch::wgmma_fence();
      TEGULA_UNROLL
      for (int i = 0; i < run; ++i) {
        const int k = (record * Record::blocks + first + i) * Layout::block_depth;
        arch::wgmma_from_registers<T, A::is_transposed>(
            reinterpret_cast<float(&)[Width / 2]>(accumulator.sums[slab]), blocks[i],
            columns + A::offset(0, k), !is_first || k > 0);
      }
      arch::wgmma_commit();
      // The turn before this one has ended, so the next may take its registers.
      arch::wgmma_wait<1>();
      if (turn == 0) reader.release_previous();
    }
  }

 private:
  using T = InputOf<Shape.tile>;
  using Layout = detail::RecordLayout;
  using Record = fragment::PackedRecord<T, Shape.tile.b_format.packing>;
  static constexpr int slabs = AccumulatorOf<Shape>::slabs;
  static constexpr int depth = Shape.tile.k / Layout::depth;  // in records
  static constexpr int run = Shape.blocks_per_turn();
  static constexpr int turns_per_record = Record::blocks / run * slabs;
  static constexpr int strip_lines = Layout::lines;
  static constexpr int record_bytes = Shape.tile.records().bytes();
  static constexpr int strip_bytes = depth * record_bytes;

  TEGULA_DEVICE static void load(Record (&records)[slabs], arch::SharedAddress strip, int record) {
    constexpr int of_b = Shape.tile.gated ? slabs / 2 : slabs;
    constexpr int gate_offset = Shape.tile.gate_offset();
    TEGULA_UNROLL
    for (int slab = 0; slab < slabs; ++slab) {
      const int strips = slab % of_b * (wgmma_rows / strip_lines);
      records[slab] =
          Record(strip, arch::lane_index(),
                 slab / of_b * gate_offset + strips * strip_bytes + record * record_bytes);
    }
  }
};

}  // namespace tegula::kernels
