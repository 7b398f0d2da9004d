// The GEMM for a matrix and a few vectors. No element of the matrix is used by two threads, so each
// goes straight from global memory to a register. The first barrier comes after the last load.
#pragma once

#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/kernels/gemm/direct/shape.hpp>
#include <tegula/device/kernels/gemm/epilogue.hpp>
#include <tegula/device/kernels/gemm/head_start.hpp>

namespace tegula::kernels {

template <DirectShape Shape, class Epilogue>
class DirectGemm {
 public:
  static constexpr int threads = DirectShape::threads;
  static constexpr int blocks_per_sm = arch::is_amd ? 1 : Shape.blocks_per_sm();

  TEGULA_DEVICE DirectGemm(const DirectParams& params, const FusedParams* fused)
      : params_(params), epilogue_{params.output, fused} {}

  TEGULA_DEVICE void run() const {
    take_head_start_in_first_warp(params_.head_start);
    Scheduler scheduler(params_.schedule, ClusterPosition({}, 0));
    arch::allow_next_kernel();
    for (Work work; scheduler.next(work);) {
      const TileIndex index = params_.schedule.walk[work.tile];
      const TileIndex origin = {index.batch, index.row * tile_m, index.column * tile_n};
      leave(multiply(origin, work));
      arch::sync_block();
      if (scheduler.is_streamed(work)) {
        Sum* const partial = scheduler.partial_tile<Sum>(work, tile_m * tile_n);
        for_each_total(origin, [&](Coordinate at, Sum total) {
          arch::store_global(partial + at.row * tile_n + at.column, total);
        });
      } else {
        for_each_total(origin, [&](Coordinate at, Sum total) {
          epilogue_.store_one(total, origin.batch,
                              {origin.row + at.row, origin.column + at.column});
        });
      }
      arch::sync_block();
    }
  }

 private:
  using Input = Element<Shape.tile.input()>;
  using Sum = typename Epilogue::Part;
  using Load = Vector<Input, Shape.width>;

  static constexpr int tile_m = Shape.tile.m;
  static constexpr int tile_n = Shape.tile.n;
  static constexpr int tile_k = Shape.tile.k;
  static constexpr bool matrix_is_a = Shape.matrix_is_a;
  static constexpr bool is_k_major = Shape.is_k_major();
  static constexpr int lines = Shape.lines();
  static constexpr int vectors = Shape.vectors;
  static constexpr int slices = Shape.slices;
  static constexpr int across = Shape.across();
  static constexpr int strips = Shape.strips();
  static constexpr int turns = Shape.turns();
  static constexpr int load_lines = Shape.load_lines();
  static constexpr int load_depth = Shape.load_depth();
  static constexpr int sum_bytes = sizeof(Sum);

  struct Sums {
    Sum of[strips * load_lines][vectors] = {};
  };

  // A thread's first elements of the present step.
  struct Cursor {
    const Input* matrix[strips];
    const Input* vector[vectors];
  };

  TEGULA_DEVICE static int own_slice() {
    const uint32_t thread = arch::thread_index();
    return static_cast<int>(is_k_major ? thread % slices : thread / across);
  }

  // Within the tile.
  TEGULA_DEVICE static int first_line_of(int strip) {
    const uint32_t thread = arch::thread_index();
    return (strip * across + static_cast<int>(is_k_major ? thread / slices : thread % across)) *
           load_lines;
  }

  // Lines past the end repeat the last ones, and nobody stores their sums.
  TEGULA_DEVICE static const Input* start_of(const GlobalMatrix<const void>& operand, int batch,
                                             int first, int line, int span, int64_t k) {
    return static_cast<const Input*>(operand.data) + batch * operand.batch_stride +
           (first + detail::min(line, operand.rows - first - span)) * operand.row_stride +
           k * operand.column_stride;
  }

  TEGULA_DEVICE Sums multiply(const TileIndex& origin, const Work& work) const {
    const int own_k = own_slice() * load_depth;
    const int64_t first_k = int64_t{work.first_step} * tile_k + own_k;
    Cursor at;
    TEGULA_UNROLL
    for (int strip = 0; strip < strips; ++strip) {
      at.matrix[strip] =
          start_of(params_.matrix, origin.batch, matrix_is_a ? origin.row : origin.column,
                   first_line_of(strip), load_lines, first_k);
    }
    TEGULA_UNROLL
    for (int j = 0; j < vectors; ++j) {
      at.vector[j] = start_of(params_.vectors, origin.batch,
                              matrix_is_a ? origin.column : origin.row, j, 1, first_k);
    }
    Sums sums;
    const auto depth = static_cast<int>(detail::min<int64_t>(params_.matrix.columns - first_k,
                                                             int64_t{work.steps} * tile_k - own_k));
    // As late as it can be, so that the addresses are worked out while that kernel still runs.
    arch::wait_for_prior_kernel();
    TEGULA_NO_UNROLL
    for (int left = depth; left > 0; left -= tile_k) add_step(sums, at, left);
    return sums;
  }

  // Zeros take the place of what lies `left` or more along K.
  TEGULA_DEVICE void add_step(Sums& sums, Cursor& at, int left) const {
    const int64_t matrix_stride = load_depth > 1 ? 1 : params_.matrix.column_stride;
    const int64_t vector_stride = Shape.has_wide_vectors ? 1 : params_.vectors.column_stride;
    Load elements[turns][strips];
    Vector<Input, load_depth> factors[turns][vectors];
    TEGULA_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const int k = turn * slices * load_depth;
      TEGULA_UNROLL
      for (int strip = 0; strip < strips; ++strip)
        elements[turn][strip] = load<Load>(at.matrix[strip] + k * matrix_stride, k < left);
      TEGULA_UNROLL
      for (int j = 0; j < vectors; ++j)
        factors[turn][j] = load_factors(at.vector[j] + k * vector_stride, vector_stride, k < left);
    }
    TEGULA_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      TEGULA_UNROLL
      for (int i = 0; i < strips * Shape.width; ++i) {
        const int strip = i % strips;
        const int within = i / strips;
        const Sum element = widened(elements[turn][strip][within]);
        TEGULA_UNROLL
        for (int j = 0; j < vectors; ++j) {
          add_product(sums.of[strip * load_lines + within % load_lines][j], element,
                      widened(factors[turn][j][within % load_depth]));
        }
      }
    }
    TEGULA_UNROLL
    for (const Input*& line : at.matrix) line += tile_k * matrix_stride;
    TEGULA_UNROLL
    for (const Input*& line : at.vector) line += tile_k * vector_stride;
  }

  template <class T>
  TEGULA_DEVICE static T load(const Input* source, bool is_inside) {
    using Bits = fragment::Bits<sizeof(T)>;
    return detail::bit_cast<T>(is_inside ? arch::load_global(reinterpret_cast<const Bits*>(source))
                                         : Bits{});
  }

  TEGULA_DEVICE static Vector<Input, load_depth> load_factors(const Input* source, int64_t stride,
                                                              bool is_inside) {
    if constexpr (Shape.has_wide_vectors) {
      return load<Load>(source, is_inside);
    } else {
      Vector<Input, load_depth> factors;
      TEGULA_UNROLL
      for (int i = 0; i < load_depth; ++i) factors[i] = load<Input>(source + i * stride, is_inside);
      return factors;
    }
  }

  TEGULA_DEVICE static Sum widened(Input element) {
    const auto value = static_cast<typename Epilogue::Sum>(element);
    if constexpr (Shape.tile.is_tf32()) return arch::round_to_tf32(value);
    return value;
  }

  TEGULA_DEVICE static void add_product(Sum& sum, Sum x, Sum y) {
    if constexpr (detail::is_same<Sum, uint32_t>) {
      sum += x * y;
    } else {
      sum = arch::fma(x, y, sum);
    }
  }

  // The sums lie in the order of D.
  TEGULA_DEVICE static arch::SharedAddress place_of(int part, int index) {
    return arch::shared_memory() + (part * lines * vectors + index) * sum_bytes;
  }

  // Adds up the slices of a warp, and leaves each warp's part in shared memory.
  TEGULA_DEVICE static void leave(const Sums& sums) {
    constexpr int shuffled = Shape.shuffled_slices();
    constexpr int distance = Shape.slice_distance();
    const int slice = own_slice();
    TEGULA_UNROLL
    for (int i = 0; i < strips * load_lines * vectors; ++i) {
      const int own = i / vectors;
      const int j = i % vectors;
      Sum sum = sums.of[own][j];
      TEGULA_UNROLL
      for (int apart = 1; apart < shuffled; apart *= 2)
        sum += fragment::shuffled(sum, arch::lane_index() ^ apart * distance);
      const int line = first_line_of(own / load_lines) + own % load_lines;
      if (slice % shuffled == 0) {
        arch::store_shared(
            place_of(slice / shuffled, matrix_is_a ? line * vectors + j : j * lines + line), sum);
      }
    }
  }

  // Calls visit(coordinate, total) for the tile's elements inside D.
  template <class Visit>
  TEGULA_DEVICE void for_each_total(const TileIndex& origin, Visit visit) const {
    constexpr uint32_t columns = matrix_is_a ? vectors : lines;
    constexpr int parts = Shape.parts();
    const GlobalMatrix<void>& d = params_.output.d;
    TEGULA_NO_UNROLL
    for (uint32_t index = arch::thread_index(); index < lines * vectors; index += threads) {
      const Coordinate at = {static_cast<int>(index / columns), static_cast<int>(index % columns)};
      if (at.row >= d.rows - origin.row || at.column >= d.columns - origin.column) continue;
      auto total = arch::load_shared<Sum>(place_of(0, static_cast<int>(index)));
      TEGULA_UNROLL
      for (int part = 1; part < parts; ++part)
        total += arch::load_shared<Sum>(place_of(part, static_cast<int>(index)));
      visit(at, total);
    }
  }

  const DirectParams& params_;
  Epilogue epilogue_;
};

}  // namespace tegula::kernels
