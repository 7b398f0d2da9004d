// Brings a tile of packed weights into a stage.
#pragma once

#include <tegula/device/core/global_matrix.hpp>
#include <tegula/device/fragment/packed_record.hpp>
#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/fragment/wave_tile.hpp>
#include <tegula/device/pipeline/cluster.hpp>

namespace tegula::pipeline {

// A TmaLoader for a map whose dimensions are a record's bytes, records, strips and matrices. One
// box is the whole tile. It is small beside A's, and so is never multicast.
class RecordLoader {
 public:
  TEGULA_DEVICE RecordLoader(const EncodedTensorMap& map, arch::CachePolicy policy,
                             Sharers /*sharers*/, int /*box_rows*/)
      : map_(map), policy_(policy) {}

  TEGULA_DEVICE void load(arch::SharedAddress tile, arch::SharedAddress barrier, int batch,
                          int line, int k) const {
    arch::tma_load(tile, map_, origin_of(batch, line, k), barrier, policy_);
  }

  TEGULA_DEVICE void prefetch(int batch, int line, int k) const {
    arch::tma_prefetch(map_, origin_of(batch, line, k), policy_);
  }

 private:
  TEGULA_DEVICE static arch::Origin<4> origin_of(int batch, uint32_t line, uint32_t k) {
    return {0, static_cast<int>(k / detail::RecordLayout::depth),
            static_cast<int>(line / detail::RecordLayout::lines), batch};
  }

  const EncodedTensorMap& map_;
  arch::CachePolicy policy_;
};

// A TileCopy of one record for each strip. `matrix` has a row for each line, and strides in bytes.
// On NVIDIA GPUs the stage gets the records, which each warp decodes for itself. AMD's loads pass
// through registers anyway, so there they are decoded on their way, into an ordinary tile.
template <class T, int Threads, Packing Kind, int Lines>
class RecordCopy {
 public:
  template <OperandLayout Layout>
  TEGULA_DEVICE void start(fragment::SharedOperand<Layout> tile,
                           const GlobalMatrix<const void>& matrix, int batch, int line,
                           uint32_t k) {
    const uint8_t* const first = matrix.address<const uint8_t>(batch, line, 0) +
                                 int64_t{k / detail::RecordLayout::depth} * record_bytes;
    TEGULA_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const uint32_t item = pass * Threads + arch::thread_index();
      if (item >= items) break;
      const int below = item / items_per_strip * strip_lines;
      const uint8_t* const record = first + below * matrix.row_stride;
      const bool is_inside = below < matrix.rows - line;
#ifdef TEGULA_AMD
      if (is_inside) held_[pass] = {record, item % items_per_strip};
      tile_ = tile.start;
      is_started_ = true;
#else
      arch::copy_async<vector_bytes>(tile.start + item * vector_bytes,
                                     record + item % items_per_strip * vector_bytes, is_inside);
#endif
    }
  }

  TEGULA_DEVICE void finish() const {
#ifdef TEGULA_AMD
    TEGULA_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const uint32_t item = pass * Threads + arch::thread_index();
      if (!is_started_ || item >= items) break;
      const int line = item / items_per_strip * strip_lines + item / 4 % 8;
      TEGULA_UNROLL
      for (int i = 0; i < 4 * Record::blocks; ++i) {
        const int k = i / 2 * 8 + item % 4 * 2;
        arch::store_shared(
            fragment::WaveTileCursor(tile_, line + i % 2 * 8, k * sizeof(T)).address(),
            held_[pass].decode(i / 4)[i % 4]);
      }
    }
#endif
  }

 private:
  using Record = fragment::PackedRecord<T, Kind>;
  static constexpr int strip_lines = detail::RecordLayout::lines;
  static constexpr int record_bytes = detail::RecordLayout{Kind}.bytes();
  // A thread's item is a lane's share of a record, or a vector of it.
  static constexpr uint32_t items_per_strip =
      arch::is_amd ? detail::RecordLayout::lanes : record_bytes / vector_bytes;
  static constexpr uint32_t items = Lines / strip_lines * items_per_strip;
  static constexpr int passes = detail::ceil_div(items, Threads);

#ifdef TEGULA_AMD
  bool is_started_ = false;
  arch::SharedAddress tile_ = 0;
  Record held_[passes] = {};
#endif
};

}  // namespace tegula::pipeline
