// The two ways in which a warpgroup sends a staged chunk of results to global memory.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/pipeline/ragged.hpp>

namespace tegula::pipeline {

TEGULA_DEVICE int thread_in_warpgroup() { return arch::thread_index() & (warpgroup_threads - 1); }

template <StagingLayout Layout>
struct StagedChunk {
  arch::SharedAddress start;
  TileOrigin origin;  // in D
  Coordinate size;
  int rows = size.row;  // that are stored

  TEGULA_DEVICE arch::SharedAddress address(Coordinate at) const {
    constexpr StagingLayout layout = Layout;
    return start + layout.offset(at);
  }
};

// By TMA, through a map with the layout's box or a lower one. The warpgroup does not wait for it.
template <StagingLayout Layout, bool Ragged = false>
struct TmaSink {
  const EncodedTensorMap& map;
  arch::CachePolicy policy;
  int box_rows = Layout.box_rows();

  // Before the barrier that starts a chunk's writing: all but the last few must have left.
  template <int Pending>
  TEGULA_DEVICE void make_room() const {
    arch::wait_for_tma_stores<Pending>();
  }

  // Before the barrier that ends it.
  TEGULA_DEVICE void prepare() const { arch::fence_async_proxy(); }

  TEGULA_DEVICE void send(const StagedChunk<Layout>& chunk) const {
    constexpr int box_columns = Layout.box_columns();
    const TileOrigin& at = chunk.origin;
    // The whole warp walks the boxes, which keeps their coordinates in uniform registers.
    if (arch::warp_index() % 4 == 0) {
      TEGULA_NO_UNROLL
      for (int row = 0; row < chunk.rows; row += box_rows) {
        TEGULA_UNROLL
        for (int column = 0; column < chunk.size.column; column += box_columns) {
          const Coordinate start = {at.row + row, at.column + column};
          const arch::SharedAddress source = chunk.address({row, column});
          if (!arch::elect_one()) continue;
          if constexpr (Ragged) {
            arch::tma_store(map, ragged_box(start, at.end_row), source, policy);
          } else {
            arch::tma_store(map, {start.column, start.row, at.batch}, source, policy);
          }
        }
      }
      if (arch::elect_one()) arch::commit_tma_stores();
    }
    arch::sync_warp();
  }

  // Before the block exits. Threads that have sent nothing pass at once.
  TEGULA_DEVICE void finish() const { arch::wait_for_tma_stores<0>(); }
};

// By ordinary stores, so that D may have any alignment and strides.
template <class T, StagingLayout Layout>
struct PlainSink {
  const GlobalMatrix<void>& d;

  template <int Pending>
  TEGULA_DEVICE void make_room() const {}

  TEGULA_DEVICE void prepare() const {}

  TEGULA_DEVICE void send(const StagedChunk<Layout>& chunk) const {
    constexpr int row_bytes = Layout.row_bytes();
    constexpr int threads_per_row =
        Layout.transposed ? Layout.chunk_rows : Layout.span_bytes / sizeof(T);
    constexpr int rows_per_pass = warpgroup_threads / threads_per_row;
    const TileOrigin& at = chunk.origin;
    const int first_row = thread_in_warpgroup() / threads_per_row;
    const int column = thread_in_warpgroup() % threads_per_row;
    const bool inside = column < chunk.size.column && at.column + column < d.columns;
    const int rows = inside ? chunk.rows : 0;

    T* target = d.address<T>(at.batch, at.row + first_row, at.column + column);
    TEGULA_NO_UNROLL
    for (int group = 0; group < rows; group += swizzle_rows) {
      TEGULA_UNROLL
      for (int pass = 0; pass < swizzle_rows; pass += rows_per_pass) {
        const int row = first_row + pass;
        const T value = arch::load_shared<T>(chunk.address({row, column}) + group * row_bytes);
        if (group + row < rows) arch::store_global(target, value);
        target += rows_per_pass * d.row_stride;
      }
    }
    arch::sync_warp();
  }

  TEGULA_DEVICE void finish() const {}
};

}  // namespace tegula::pipeline
