// Takes a warpgroup's sums to global memory by way of shared memory, a chunk at a time.
#pragma once

#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/pipeline/scheduler.hpp>

namespace tegula::pipeline {

TEGULA_DEVICE int thread_in_warpgroup() { return arch::thread_index() & (warpgroup_threads - 1); }

// Sends chunks off by TMA, through a map with the layout's box. The warpgroup does not wait.
template <StagingLayout Layout>
struct TmaSink {
  const EncodedTensorMap& map;
  arch::CachePolicy policy;

  // Before the barrier that ends a chunk's writing: the other buffer must be free after it.
  TEGULA_DEVICE void prepare() const {
    arch::fence_async_proxy();
    finish();
  }

  TEGULA_DEVICE void send(arch::SharedAddress chunk, TileOrigin at, Coordinate size) const {
    constexpr StagingLayout layout = Layout;
    if (thread_in_warpgroup() != 0) return;
    TEGULA_UNROLL
    for (int row = 0; row < size.row; row += layout.box_rows()) {
      TEGULA_UNROLL
      for (int column = 0; column < size.column; column += layout.box_columns()) {
        arch::tma_store(map, {at.column + column, at.row + row, at.batch},
                        chunk + layout.offset({row, column}), policy);
      }
    }
    arch::commit_tma_stores();
  }

  // Before the block exits.
  TEGULA_DEVICE void finish() const {
    if (thread_in_warpgroup() == 0) arch::wait_for_tma_stores<0>();
  }
};

// Writes chunks with ordinary stores, a row to a warp, so that D may have any alignment and
// strides.
template <class T, StagingLayout Layout>
struct PlainSink {
  const GlobalMatrix<void>& d;

  TEGULA_DEVICE void prepare() const {}

  TEGULA_DEVICE void send(arch::SharedAddress chunk, TileOrigin at, Coordinate size) const {
    constexpr StagingLayout layout = Layout;
    constexpr int threads_per_row = Layout.transposed ? wgmma_rows : swizzle_bytes / sizeof(T);
    constexpr int rows_per_pass = warpgroup_threads / threads_per_row;
    const int first_row = thread_in_warpgroup() / threads_per_row;
    const int column = thread_in_warpgroup() % threads_per_row;
    if (column >= size.column || at.column + column >= d.columns) return;

    const int rows = detail::min(size.row, d.rows - at.row);
    T* target = d.address<T>(at.batch, at.row + first_row, at.column + column);
    TEGULA_NO_UNROLL
    for (int group = 0; group < rows; group += swizzle_rows) {
      TEGULA_UNROLL
      for (int row = first_row; row < first_row + swizzle_rows; row += rows_per_pass) {
        const T value =
            arch::load_shared<T>(chunk + group * layout.row_bytes() + layout.offset({row, column}));
        if (group + row < rows) arch::store_global(target, value);
        target += rows_per_pass * d.row_stride;
      }
    }
  }

  TEGULA_DEVICE void finish() const {}
};

template <class T, StagingLayout Layout, class Sink>
class StagedStore {
 public:
  // `staging` has Layout.bytes(), and `barrier` is a named barrier of this warpgroup's own.
  TEGULA_DEVICE StagedStore(Sink sink, arch::SharedAddress staging, int barrier)
      : sink_(sink), staging_(staging), barrier_(barrier) {}

  // Stores finish(sum, batch, row, column) for each of the sums, whose tile starts at `tile`.
  template <class Accumulator, class Finish>
  TEGULA_DEVICE void store(const Accumulator& accumulator, TileOrigin tile, const Finish& finish) {
    TEGULA_UNROLL
    for (int band = 0; band < Accumulator::bands; ++band) {
      TEGULA_UNROLL
      for (int first = 0; first < columns; first += chunk_columns) {
        const int width = detail::min(columns - first, +chunk_columns);
        const arch::SharedAddress chunk = staging_ + buffer_ * chunk_bytes;
        buffer_ ^= 1;

        write<Accumulator>(chunk, width, [&](int index) {
          const Coordinate at = accumulator.coordinate(band, first / 2 + index);
          return finish(accumulator.sums[band][first / 2 + index], tile.batch, tile.row + at.row,
                        tile.column + at.column);
        });
        sink_.prepare();
        arch::sync_named(barrier_, warpgroup_threads);

        const Coordinate at =
            Accumulator::oriented(accumulator.first_row + band * wgmma_rows, first);
        sink_.send(chunk, {tile.batch, tile.row + at.row, tile.column + at.column},
                   Accumulator::oriented(wgmma_rows, width));
      }
    }
  }

  // Before the block exits.
  TEGULA_DEVICE void finish() const { sink_.finish(); }

 private:
  static constexpr int columns = Layout.accumulator_columns;
  static constexpr int chunk_columns = Layout.chunk_columns();
  static constexpr int chunk_bytes = Layout.chunk_bytes();

  // value(i) is this thread's i-th element of the chunk.
  template <class Accumulator, class Value>
  TEGULA_DEVICE static void write(arch::SharedAddress chunk, int width, Value value) {
    constexpr StagingLayout layout = Layout;
    const int lane = arch::lane_index();
    if constexpr (sizeof(T) == 2) {
      const auto pair = [&](int index) { return arch::pack<T>(value(index), value(index + 1)); };
      TEGULA_UNROLL
      for (int column = 0; column < width; column += 16) {
        // Eight lanes give the rows of each 8x8 matrix.
        Coordinate at =
            Accumulator::oriented(Accumulator::warp_row() + (lane & 8), column + (lane >> 4) * 8);
        at.row += lane & 7;
        const int i = column / 2;
        if (column + 16 <= width) {
          arch::store_matrices<Layout.transposed>(
              chunk + layout.offset(at),
              Vector<uint32_t, 4>{pair(i), pair(i + 2), pair(i + 4), pair(i + 6)});
        } else {
          arch::store_matrices<Layout.transposed>(chunk + layout.offset(at),
                                                  Vector<uint32_t, 2>{pair(i), pair(i + 2)});
        }
      }
    } else {
      constexpr int run = Layout.transposed ? 1 : 2;
      TEGULA_UNROLL
      for (int index = 0; index < width / 2; index += run) {
        const Coordinate own = fragment::accumulator_coordinate(lane, index);
        Vector<T, run> values;
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) values[i] = T(value(index + i));
        const Coordinate at = Accumulator::oriented(Accumulator::warp_row() + own.row, own.column);
        arch::store_shared(chunk + layout.offset(at), values);
      }
    }
  }

  Sink sink_;
  arch::SharedAddress staging_;
  int barrier_;
  int buffer_ = 0;
};

}  // namespace tegula::pipeline
