// What is fixed when the direct kernel is compiled, and its run-time parameters. The host reads
// this too.
#pragma once

#include <tegula/device/kernels/gemm/params.hpp>

namespace tegula::kernels {

// The operand with more lines is the matrix, and the other one's lines are the vectors. A block's
// threads form a grid: `across()` of them share the tile's lines, and `slices` share K.
struct DirectShape {
  GemmTile tile;
  bool matrix_is_a;
  int vectors;  // of a tile
  int slices;
  int width;              // the matrix's elements in one load
  bool has_wide_vectors;  // they are loaded so too, and not element by element

  static constexpr int threads = 256;
  static constexpr int most_vectors = 4;
  static constexpr int lanes = 32;  // that add by shuffles, in a wave of any size

  TEGULA_HOST_DEVICE constexpr bool is_k_major() const {
    return (matrix_is_a ? tile.a_major : tile.b_major) == Major::k;
  }

  TEGULA_HOST_DEVICE constexpr int lines() const { return matrix_is_a ? tile.m : tile.n; }

  TEGULA_HOST_DEVICE constexpr int across() const { return threads / slices; }

  // What one load spans.
  TEGULA_HOST_DEVICE constexpr int load_lines() const { return is_k_major() ? 1 : width; }

  TEGULA_HOST_DEVICE constexpr int load_depth() const { return is_k_major() ? width : 1; }

  // In a step, a thread has `turns()` loads along K for each of its `strips()` along the lines.
  TEGULA_HOST_DEVICE constexpr int strips() const { return lines() / (across() * load_lines()); }

  TEGULA_HOST_DEVICE constexpr int turns() const { return tile.k / (slices * load_depth()); }

  TEGULA_HOST_DEVICE constexpr int own_sums() const { return strips() * load_lines() * vectors; }

  // Neighbouring threads read neighbours in memory, so these lanes apart lie the slices.
  TEGULA_HOST_DEVICE constexpr int slice_distance() const { return is_k_major() ? 1 : across(); }

  TEGULA_HOST_DEVICE constexpr int shuffled_slices() const {
    return detail::min(slices, detail::max(lanes / slice_distance(), 1));
  }

  // Of each sum, that meet in shared memory.
  TEGULA_HOST_DEVICE constexpr int parts() const { return slices / shuffled_slices(); }

  TEGULA_HOST_DEVICE constexpr int sum_bytes() const {
    return size_of(detail::sum_type(tile.input()));
  }

  TEGULA_HOST_DEVICE constexpr int shared_bytes() const {
    return parts() * lines() * vectors * sum_bytes();
  }

  // About what a thread needs to have all of a step's loads in flight.
  TEGULA_HOST_DEVICE constexpr int registers() const {
    const int element = size_of(tile.input());
    const int of_load = detail::ceil_div(width * element, 4);
    const int of_vector = has_wide_vectors ? of_load : load_depth() * detail::ceil_div(element, 4);
    constexpr int others = 24;
    return others + own_sums() * sum_bytes() / 4 + 2 * (strips() + vectors) +
           turns() * (strips() * of_load + vectors * of_vector);
  }

  TEGULA_HOST_DEVICE constexpr int blocks_per_sm() const {
    return detail::min(65536 / (threads * detail::round_up(registers(), 8)), 4);
  }
};

struct DirectParams {
  // Each has a row for each of its lines.
  GlobalMatrix<const void> matrix;
  GlobalMatrix<const void> vectors;
  Schedule schedule;
  OutputParams output;
  HeadStart head_start;
};

}  // namespace tegula::kernels
