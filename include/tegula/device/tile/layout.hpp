// Which thread holds each element of a tile, and in which register.
//
// Extents are powers of two, so each bit of a thread's or a register's number stands for one bit
// of an element's number. Reshaping, transposing and broadcasting then only rename bits.
#pragma once

#include <tegula/device/fragment/warp_accumulator.hpp>
#include <tegula/device/tile/block.hpp>

namespace tegula::tile::detail {

// What each bit of one number adds to another. Bits of weight 0 choose among copies.
struct BitMap {
  int size = 0;
  int weights[20] = {};

  TEGULA_HOST_DEVICE constexpr void add(int weight) { weights[size++] = weight; }

  // Adds `first`, twice that, and so on below `end`.
  TEGULA_HOST_DEVICE constexpr void add_range(int first, int end) {
    for (int weight = first; weight < end; weight *= 2) add(weight);
  }

  // How many numbers it maps.
  TEGULA_HOST_DEVICE constexpr int count() const { return 1 << size; }

  // The bits whose weights are in the mask.
  TEGULA_HOST_DEVICE constexpr int bits_for(int weight_mask) const {
    int bits = 0;
    for (int i = 0; i < size; ++i) bits |= (weights[i] & weight_mask) != 0 ? 1 << i : 0;
    return bits;
  }

  TEGULA_HOST_DEVICE constexpr int weights_together() const {
    int mask = 0;
    for (const int weight : weights) mask |= weight;
    return mask;
  }

  TEGULA_HOST_DEVICE constexpr int copy_bits() const { return (count() - 1) & ~bits_for(~0); }

  // How many bits from `first` on double the weight each time.
  TEGULA_HOST_DEVICE constexpr int run(int first) const {
    int end = first + 1;
    while (end < size && weights[end] == 2 * weights[end - 1]) ++end;
    return end - first;
  }

  // How many numbers from 0 on map to themselves.
  TEGULA_HOST_DEVICE constexpr int contiguous() const { return weights[0] == 1 ? 1 << run(0) : 1; }

  TEGULA_HOST_DEVICE constexpr bool operator==(const BitMap& other) const {
    for (int i = 0; i < size; ++i) {
      if (weights[i] != other.weights[i]) return false;
    }
    return size == other.size;
  }
};

// Applies a map, with one mask and one shift for each run of bits.
template <BitMap Map, int First = 0>
TEGULA_DEVICE constexpr int spread(int number) {
  if constexpr (First == Map.size) {
    return 0;
  } else {
    constexpr int length = Map.run(First);
    constexpr int weight = Map.weights[First];
    return (number >> First & ((1 << length) - 1)) * weight | spread<Map, First + length>(number);
  }
}

// Maps a register of `wanted` to the register of `held` that has its element.
TEGULA_HOST_DEVICE constexpr BitMap source_registers(BitMap wanted, BitMap held) {
  for (int& weight : wanted.weights) weight = held.bits_for(weight);
  return wanted;
}

// The map of the bits that are set in `mask`, taken together as one number.
TEGULA_HOST_DEVICE constexpr BitMap bits_of(int mask) {
  BitMap map;
  for (int bit = 1; bit <= mask; bit *= 2) {
    if ((mask & bit) != 0) map.add(bit);
  }
  return map;
}

// The matrix instructions that can sum into a layout.
enum class Summer { none, warps, warpgroups };

// Whether a tile may be a load that has not happened yet, and how it then lies in memory.
enum class Deferral { none, as_stored, transposed };

struct Layout {
  BitMap registers;
  BitMap threads;  // of holder_index(), so the last bits choose a block of the cluster
  Summer summer = Summer::none;
  Deferral deferral = Deferral::none;

  // Whether neighbours in a row lie together, as accesses to global memory want.
  TEGULA_HOST_DEVICE constexpr bool follows_rows(Dims dims) const {
    return dims.columns() == 1 || registers.weights[0] == 1 || threads.weights[0] == 1;
  }

  TEGULA_HOST_DEVICE constexpr int block_weights() const {
    int mask = 0;
    for (int i = 0; i < threads.size; ++i) mask |= 1 << i >= tile_threads ? threads.weights[i] : 0;
    return mask;
  }
};

// The number of the element in this thread's first register.
template <Layout L>
TEGULA_DEVICE int first_element() {
  return spread<L.threads>(holder_index());
}

// Of the threads that hold copies of the same elements, whether this is the first.
template <Layout L>
TEGULA_DEVICE bool is_first_holder(int index = holder_index()) {
  constexpr int copy_bits = L.threads.copy_bits();
  return (index & copy_bits) == 0;
}

template <Dims D, int Axis>
TEGULA_DEVICE constexpr int coordinate(int element) {
  constexpr uint32_t stride = D.stride(Axis);
  constexpr uint32_t extent = D.extents[Axis];
  return static_cast<int>(element / stride % extent);
}

// The first row and column of a warp's elements, within its block's share of a matrix.
template <Dims D, Layout L>
TEGULA_DEVICE Coordinate origin_of_warp(int warp) {
  const int element = spread<L.threads>(warp * arch::warp_size);
  return {coordinate<D, row_axis>(element), coordinate<D, column_axis>(element)};
}

// The layout after each element has moved to a tile of shape `to`, keeping its coordinates, or with
// its row and column swapped. Where `to` has extent 1, the elements along that axis become one.
TEGULA_HOST_DEVICE constexpr Layout relabelled(Layout layout, Dims from, Dims to,
                                               bool swapped = false) {
  const auto moved = [&](int weight) {
    int axis = 0;
    while (axis < column_axis && weight < from.stride(axis)) ++axis;
    const int step = weight / from.stride(axis);
    if (swapped && axis >= row_axis) axis = row_axis + column_axis - axis;
    return to.extents[axis] == 1 ? 0 : step * to.stride(axis);
  };
  for (int& weight : layout.registers.weights) weight = moved(weight);
  for (int& weight : layout.threads.weights) weight = moved(weight);
  return {layout.registers, layout.threads};
}

// The same, without the registers that only repeat others.
TEGULA_HOST_DEVICE constexpr Layout without_repeats(Layout layout) {
  BitMap distinct;
  for (const int weight : layout.registers.weights) {
    if (weight != 0) distinct.add(weight);
  }
  layout.registers = distinct;
  return layout;
}

// The rows that one block holds. A cluster divides a tall tile, and repeats any other.
TEGULA_HOST_DEVICE constexpr int rows_per_block(Dims dims) {
  return dims.rows() >= cluster_blocks * wgmma_rows ? dims.rows() / cluster_blocks : dims.rows();
}

template <Dims D>
TEGULA_DEVICE int first_row_of_block() {
  constexpr int rows = rows_per_block(D);
  constexpr int all_rows = D.rows();
  return rows == all_rows ? 0 : block_rank() * rows;
}

// Ends the map of threads: those left over hold copies, and the blocks take `rows` each.
TEGULA_HOST_DEVICE constexpr void add_blocks(BitMap& threads, Dims dims, int rows) {
  while (threads.count() < tile_threads) threads.add(0);
  threads.add_range(rows * dims.columns(), dims.stride(batch_axis));
  while (threads.count() < tile_threads * cluster_blocks) threads.add(0);
}

// For loads and stores: a thread takes four elements, the next thread the next four, and so on.
// Narrow types could take more, but would then have to move whenever they meet an int or a float.
TEGULA_HOST_DEVICE constexpr Layout blocked_layout(Dims dims, int element_bytes, int rows) {
  const int run = detail::min(vector_bytes / detail::max(element_bytes, 4), dims.columns());
  Layout layout;
  for (int weight = 1; weight < dims.size(); weight *= 2) {
    if (weight >= rows * dims.columns() && weight < dims.stride(batch_axis)) continue;
    const bool is_for_threads = weight >= run && layout.threads.count() < tile_threads;
    (is_for_threads ? layout.threads : layout.registers).add(weight);
  }
  add_blocks(layout.threads, dims, rows);
  return layout;
}

TEGULA_HOST_DEVICE constexpr Layout blocked_layout(Dims dims, int element_bytes) {
  return blocked_layout(dims, element_bytes, rows_per_block(dims));
}

// The instruction whose map of sums all accumulators follow.
using Atom = fragment::WarpAccumulator<half_t, 16, 16>::Mma;

// The least that a warp sums, in each direction.
inline constexpr int least_part = 16;

// The part of each matrix that one warp, or one warpgroup, sums.
struct Part {
  Summer summer;
  int rows;
  int columns;

  // The rows of one instruction.
  TEGULA_HOST_DEVICE constexpr int slab_rows() const {
    return summer == Summer::warpgroups ? wgmma_rows : Atom::m;
  }
};

TEGULA_HOST_DEVICE constexpr Part part_of(Dims dims) {
  int rows = rows_per_block(dims);
  int columns = dims.columns();
  if (has_tma && rows >= 2 * wgmma_rows) return {Summer::warpgroups, rows / 2, columns};
  if (has_tma && rows == wgmma_rows && columns >= 2 * box_rows) {
    return {Summer::warpgroups, rows, columns / 2};
  }
  for (int warps = 1; warps < tile_threads / arch::warp_size; warps *= 2) {
    int& longer = rows > columns ? rows : columns;
    longer = detail::max(longer / 2, +least_part);
  }
  return {Summer::warps, rows, columns};
}

// A thread's registers go through an instruction's sums, then along a slab, then down the slabs.
TEGULA_HOST_DEVICE constexpr Layout accumulator_layout(Dims dims) {
  const int row = dims.columns();
  const auto weight_of = [&](Coordinate at) { return at.row * row + at.column; };
  const Part part = part_of(dims);
  const int slab_rows = part.slab_rows();

  Layout layout{.summer = part.summer};
  for (int index = 1; index < Atom::m * Atom::n / arch::warp_size; index *= 2) {
    layout.registers.add(weight_of(Atom::d_coordinate(0, index)));
  }
  layout.registers.add_range(Atom::n, part.columns);
  layout.registers.add_range(slab_rows * row, part.rows * row);
  layout.registers.add_range(dims.stride(batch_axis), dims.size());

  for (int lane = 1; lane < arch::warp_size; lane *= 2) {
    layout.threads.add(weight_of(Atom::d_coordinate(lane, 0)));
  }
  layout.threads.add_range(Atom::m * row, slab_rows * row);
  layout.threads.add_range(part.columns, dims.columns());
  layout.threads.add_range(part.rows * row, rows_per_block(dims) * row);
  add_blocks(layout.threads, dims, rows_per_block(dims));
  return layout;
}

// What one thread may hold of one tile: half of its registers.
inline constexpr int max_bytes_per_thread = 512;

TEGULA_HOST_DEVICE constexpr bool can_be_summed_into(Dims dims, int element_bytes) {
  return dims.rows() >= least_part && dims.columns() >= least_part &&
         accumulator_layout(dims).registers.count() * element_bytes <= max_bytes_per_thread;
}

}  // namespace tegula::tile::detail
