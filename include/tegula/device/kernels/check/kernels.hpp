// Makes test data, a reference product and a comparison on the device, where the host would take
// minutes. The kernels are plain on purpose, and work with any number of blocks.
#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/kernels/check/params.hpp>

namespace tegula::detail::checking {

TEGULA_DEVICE int64_t grid_thread() {
  return int64_t{arch::block_index()} * block_threads + arch::thread_index();
}

TEGULA_DEVICE int64_t grid_threads() { return int64_t{arch::block_count()} * block_threads; }

TEGULA_DEVICE arch::SharedAddress slice_element(arch::SharedAddress slice, int step, int line) {
  return slice + step * reference_row_bytes + line * static_cast<int>(sizeof(double));
}

// Copies the start of the two ranges to shared memory, with zeros past their ends.
TEGULA_DEVICE void load_slice(arch::SharedAddress slice, const Operand& operand, int64_t entry,
                              Range lines, Range depth) {
  const bool k_major = operand.values.column_stride == 1;
  TEGULA_UNROLL
  for (int pass = 0; pass < reference_tile * reference_depth / block_threads; ++pass) {
    const int i = pass * block_threads + arch::thread_index();
    const int line = k_major ? i / reference_depth : i % reference_tile;
    const int step = k_major ? i % reference_depth : i / reference_tile;
    const bool inside = line < lines.size() && step < depth.size();
    const double value = inside ? operand.at(entry, lines.begin + line, depth.begin + step) : 0;
    arch::store_shared(slice_element(slice, step, line), value);
  }
}

TEGULA_DEVICE void compute_tile(const ReferenceParams& params, int64_t entry, int64_t first_row,
                                int64_t first_column) {
  // The threads form a square, and each holds every `side`th row and column of the tile.
  constexpr int side = 16;
  constexpr int share = reference_tile / side;
  static_assert(side * side == block_threads);
  const int row = arch::thread_index() / side;
  const int column = arch::thread_index() % side;
  const arch::SharedAddress a = arch::shared_memory();
  const arch::SharedAddress b = a + reference_slice_bytes;

  double sums[share * share] = {};
  for (Range depth = params.depth; depth.size() > 0; depth.begin += reference_depth) {
    load_slice(a, params.a, entry, {first_row, params.rows.end}, depth);
    load_slice(b, params.b, entry, {first_column, params.columns.end}, depth);
    arch::sync_block();
    for (int step = 0; step < reference_depth; ++step) {
      TEGULA_UNROLL
      for (int i = 0; i < share * share; ++i) {
        sums[i] += arch::load_shared<double>(slice_element(a, step, row + i / share * side)) *
                   arch::load_shared<double>(slice_element(b, step, column + i % share * side));
      }
    }
    arch::sync_block();
  }
  TEGULA_UNROLL
  for (int i = 0; i < share * share; ++i) {
    const int64_t d_row = first_row + (row + i / share * side);
    const int64_t d_column = first_column + (column + i % share * side);
    if (d_row < params.rows.end && d_column < params.columns.end) {
      params.write(entry, d_row, d_column, sums[i]);
    }
  }
}

TEGULA_DEVICE void run(const ReferenceParams& params) {
  const int64_t down = ceil_div(params.rows.size(), reference_tile);
  const int64_t across = ceil_div(params.columns.size(), reference_tile);
  for (int64_t tile = arch::block_index(); tile < params.tiles(); tile += arch::block_count()) {
    compute_tile(params, params.entries.begin + tile / across / down,
                 params.rows.begin + tile / across % down * reference_tile,
                 params.columns.begin + tile % across * reference_tile);
  }
}

TEGULA_DEVICE void run(const CompareParams& params) {
  constexpr int words = sizeof(Tally) / sizeof(uint64_t);

  struct Words {
    uint64_t values[words];
  };

  const auto address = [](int thread, int word) {
    return arch::shared_memory() + (word * block_threads + thread) * uint32_t{sizeof(uint64_t)};
  };
  const int thread = arch::thread_index();
  Tally tally = params.compare(grid_thread(), grid_threads());
  for (int half = block_threads / 2; half > 0; half /= 2) {
    auto bits = bit_cast<Words>(tally);
    if (thread >= half && thread < 2 * half) {
      for (int i = 0; i < words; ++i) arch::store_shared(address(thread, i), bits.values[i]);
    }
    arch::sync_block();
    if (thread < half) {
      for (int i = 0; i < words; ++i) {
        bits.values[i] = arch::load_shared<uint64_t>(address(thread + half, i));
      }
      tally.add(bit_cast<Tally>(bits));
    }
  }
  if (thread == 0) params.block_tallies[arch::block_index()] = tally;
}

// FillParams and PoisonParams.
template <class Params>
TEGULA_DEVICE void run(const Params& params) {
  for (int64_t index = grid_thread(); index < params.count; index += grid_threads()) {
    params.write(index);
  }
}

template <class Params>
TEGULA_KERNEL(block_threads, 2)
kernel(const Params params) {
  run(params);
}

}  // namespace tegula::detail::checking
