// A warp's sums on their way through shared memory, which they leave in the order of D. A store
// straight from the registers fills whole sectors only if D is aligned, and its type wide.
#pragma once

#include <tegula/device/kernels/gemm/epilogue.hpp>

namespace tegula::kernels {

// `Slices` neighbouring warps each put their part of the same sums, and then take the totals
// together. The caller synchronises them in between.
template <class Epilogue, StagedSumsLayout Layout, int Slices = 1>
class StagedSums {
  using Sum = typename Epilogue::Part;
  static constexpr int sum_bytes = sizeof(Sum);
  static constexpr int pitch = Layout.pitch();
  static constexpr int slice_bytes = Layout.sums() * sum_bytes;
  static constexpr uint32_t team_threads = Slices * StagedSumsLayout::lanes;
  static constexpr int widest = vector_bytes / sum_bytes;

 public:
  TEGULA_DEVICE static uint32_t own_team() { return arch::thread_index() / team_threads; }

  TEGULA_DEVICE static int own_slice() {
    return static_cast<int>(arch::thread_index() % team_threads / StagedSumsLayout::lanes);
  }

  template <class Run>
  TEGULA_DEVICE static void put(Coordinate at, const Run& sums) {
    arch::store_shared(place_of(own_slice(), at), sums);
  }

  // For fix_up(). Only what lies within `room` is written, here and below.
  TEGULA_DEVICE static void leave_at(Sum* partial, int partial_pitch, Coordinate room) {
    using Run = Vector<Sum, widest>;
    for_each_total<widest, 2>(room, partial, partial_pitch, 1,
                              [](Coordinate /*at*/, const Run& totals, Sum* target) {
                                arch::store_global(reinterpret_cast<Run*>(target), totals);
                              });
  }

  template <bool Aligned>
  TEGULA_DEVICE static void store(const Epilogue& epilogue, const TileOrigin& origin,
                                  Coordinate room) {
    using Output = typename Epilogue::Output;
    constexpr int width = Aligned ? widest : 1;
    constexpr int together = !Epilogue::is_plain ? 1 : width > 1 ? 4 : 8;
    const GlobalMatrix<void>& d = epilogue.params.d;
    for_each_total<width, together>(
        room, d.address<Output>(origin.batch, origin.row, origin.column), d.row_stride,
        Aligned ? 1 : d.column_stride,
        [&](Coordinate at, const Vector<Sum, width>& totals, Output* target) {
          if constexpr (Epilogue::is_plain) {
            epilogue.template store_plain<true>(
                detail::bit_cast<Vector<typename Epilogue::Sum, width>>(totals), target);
          } else {
            epilogue.store(totals, totals, origin, at);
          }
        });
  }

 private:
  TEGULA_DEVICE static arch::SharedAddress place_of(int slice, Coordinate at) {
    return arch::shared_memory() + (own_team() * Slices + slice) * slice_bytes +
           (at.row * pitch + at.column) * sum_bytes;
  }

  // Calls visit(coordinate, `Width` totals of a row, their place in `matrix`) for what lies within
  // `room`. A thread keeps its columns, so that going down a row takes one addition.
  template <int Width, int Together, class T, class Visit>
  TEGULA_DEVICE static void for_each_total(Coordinate room, T* matrix, int64_t row_stride,
                                           int64_t column_stride, Visit visit) {
    using Totals = Vector<Sum, Width>;
    constexpr int across = Layout.lanes_across(Width);
    constexpr int turns = detail::ceil_div(Layout.columns, across * Width);
    constexpr int down = team_threads / across;
    // They stay within 16 rows, and so within the warp's part.
    constexpr int passes = detail::max(1, detail::min(Together / turns, 16 / down));
    const uint32_t thread = arch::thread_index() % team_threads;
    const Coordinate own = {static_cast<int>(thread / across),
                            static_cast<int>(thread % across * Width)};
    const int columns = detail::min(room.column, +Layout.columns) - own.column;
    const int rows = columns > 0 ? detail::min(room.row, +Layout.rows) : 0;
    const auto offset = [](int i) {
      return Coordinate{i / turns * down, i % turns * across * Width};
    };
    arch::SharedAddress source = place_of(0, own);
    T* target = matrix + own.row * row_stride + own.column * column_stride;
    TEGULA_NO_UNROLL
    for (int row = own.row; row < rows; row += passes * down) {
      Totals totals[passes * turns] = {};
      TEGULA_UNROLL
      for (int i = 0; i < passes * turns; ++i) {
        const auto [below, along] = offset(i);
        if (along == 0 || along < columns)
          totals[i] = totals_at<Width>(source + (below * pitch + along) * sum_bytes);
      }
      TEGULA_UNROLL
      for (int i = 0; i < passes * turns; ++i) {
        const auto [below, along] = offset(i);
        if (below < rows - row && (along == 0 || along < columns))
          visit(Coordinate{row + below, own.column + along}, totals[i],
                target + along * column_stride);
        if (i % turns == turns - 1) target += down * row_stride;
      }
      source += passes * down * pitch * sum_bytes;
    }
  }

  template <int Width>
  TEGULA_DEVICE static Vector<Sum, Width> totals_at(arch::SharedAddress first) {
    auto totals = arch::load_shared<Vector<Sum, Width>>(first);
    TEGULA_UNROLL
    for (int slice = 1; slice < Slices; ++slice) {
      const auto part = arch::load_shared<Vector<Sum, Width>>(first + slice * slice_bytes);
      TEGULA_UNROLL
      for (int i = 0; i < Width; ++i) totals[i] += part[i];
    }
    return totals;
  }
};

}  // namespace tegula::kernels
