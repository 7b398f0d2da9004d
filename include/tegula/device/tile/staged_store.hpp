// Stores a tile that lies as wgmma leaves it, with only two neighbours of a row in each thread.
// Each warpgroup writes a box at a time to shared memory. From there TMA takes it to the tensor in
// the background, or else the threads do, in whole rows.
#pragma once

#include <tegula/device/pipeline/chunk_writer.hpp>
#include <tegula/device/tile/ring_feed.hpp>

namespace tegula::tile::detail {

// Whether the tile has whole boxes in each warpgroup.
template <class T>
TEGULA_HOST_DEVICE constexpr bool is_worth_staging(Dims dims, Layout layout) {
  if (feed != Feed::ring || !is_matrix(dims) || (sizeof(T) != 2 && sizeof(T) != 4)) return false;
  const Part part = part_of(squeezed(dims));
  const Layout of_sums = accumulator_layout(squeezed(dims));
  return part.summer == Summer::warpgroups && part.columns * sizeof(T) >= swizzle_bytes &&
         layout.threads == of_sums.threads && layout.registers == of_sums.registers;
}

template <class T>
class StagedStore {
  static constexpr int box_columns = swizzle_bytes / sizeof(T);
  static constexpr int per_thread = box_bytes / warpgroup_threads / sizeof(T);
  static constexpr StagingLayout staging = {box_columns, sizeof(T), false};
  using Box = pipeline::StagedChunk<staging>;

 public:
  template <class Shape, Layout L>
  TEGULA_DEVICE static void store(const tile<T, Shape, L>& values, const Patch& patch,
                                  Addresses tensor, bool continues) {
    // TMA stores nothing at a negative coordinate.
    const int* const start = patch.start.coordinates;
    const bool by_tma = patch.suits_tma && (start[0] | start[1] | start[2] | start[3]) >= 0;
    const bool is_first = begin_store(continues);
    if (holds_tiles() && is_first_holder<L>()) store_boxes(values, patch, by_tma, is_first);
    end_store(tensor, true);
  }

 private:
  template <class Shape, Layout L>
  TEGULA_DEVICE static void store_boxes(const tile<T, Shape, L>& values, const Patch& patch,
                                        bool by_tma, bool is_first) {
    constexpr Dims dims = squeezed(Shape::dims);
    const int group = RingFeed::warp() / warps_per_group;
    const int barrier = first_warpgroup_barrier + group;
    const int of_group = spread<L.threads>(block_rank() * tile_threads + group * warpgroup_threads);
    if (by_tma && is_first) arch::fence_async_proxy_global();
    // One thread has waited for the buffers that TMA was still reading.
    if (by_tma && !is_first) arch::sync_named(barrier, warpgroup_threads);
    TEGULA_UNROLL
    for (int first = 0; first < values.count; first += per_thread) {
      const int element = of_group | spread<L.registers>(first);
      const int matrix = coordinate<dims, batch_axis>(element);
      const Coordinate at = {coordinate<dims, row_axis>(element),
                             coordinate<dims, column_axis>(element)};
      // Each warpgroup has two buffers. The wait below has freed this one.
      const Box box = {arch::shared_memory() + (2 * group + first / per_thread % 2) * box_bytes,
                       {},
                       {box_rows, box_columns}};
      write(box, values.registers + first);
      if (by_tma) {
        arch::fence_async_proxy();
        arch::wait_for_tma_stores<0>();
        arch::sync_named(barrier, warpgroup_threads);
        if (RingFeed::warp() % warps_per_group == 0 && arch::elect_one()) {
          arch::tma_store(*patch.map, patch.box_at(matrix, at), box.start, patch.place.policy);
          arch::commit_tma_stores();
        }
      } else {
        arch::sync_warp();
        copy_own_rows(box, patch.rectangle<T>(matrix, at, box.size), patch.place.policy);
      }
      arch::sync_warp();
    }
  }

  TEGULA_DEVICE static void write(const Box& box, const T* values) {
    using Writer = pipeline::ChunkWriter<T, staging>;
    if constexpr (sizeof(T) == 2) {
      Writer::write_pairs(box, [&](int i) {
        return bit_cast<uint16_t>(values[i]) | uint32_t{bit_cast<uint16_t>(values[i + 1])} << 16;
      });
    } else {
      Writer::write(box, [&](int i) { return values[i]; });
    }
  }

  // A warp takes the 16 rows that it has written itself.
  TEGULA_DEVICE static void copy_own_rows(const Box& box, const Rectangle<T>& target,
                                          arch::CachePolicy policy) {
    constexpr int width = vector_bytes / sizeof(T);
    constexpr int lanes_per_row = box_columns / width;
    constexpr int rows_per_pass = arch::warp_size / lanes_per_row;
    const int lane = arch::lane_index();
    if (target.has_runs_of(vector_bytes) && target.inside.column % width == 0) {
      const int column = lane % lanes_per_row * width;
      TEGULA_UNROLL
      for (int pass = 0; pass < wgmma_warp_rows; pass += rows_per_pass) {
        const int row = fragment::warp_row() + pass + lane / lanes_per_row;
        const auto words = arch::load_shared<Vector<uint32_t, 4>>(box.address({row, column}));
        T* const address = target.origin + row * target.row_stride + column;
        if (target.has_row(row) && target.has_column(column))
          arch::store_global(reinterpret_cast<Vector<uint32_t, 4>*>(address), words, policy);
      }
    } else {
      TEGULA_NO_UNROLL
      for (int i = lane; i < wgmma_warp_rows * box_columns; i += arch::warp_size) {
        const Coordinate at = {fragment::warp_row() + i / box_columns, i % box_columns};
        T* const address =
            target.origin + at.row * target.row_stride + at.column * target.column_stride;
        if (target.has_row(at.row) && target.has_column(at.column))
          arch::store_global(address, arch::load_shared<T>(box.address(at)), policy);
      }
    }
  }
};

}  // namespace tegula::tile::detail
