// Cuts groups of rows into tiles, so that the GEMM after it need not search the offsets.
#pragma once

#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/kernels/gemm/fused_params.hpp>

namespace tegula::kernels {

// Joins the values of all the lanes before this one. The first lane gets 0.
template <class Join>
TEGULA_DEVICE int scan_lanes(int value, Join join) {
  const int lane = arch::lane_index();
  TEGULA_UNROLL
  for (int distance = 1; distance < arch::warp_size; distance *= 2) {
    const int earlier = fragment::shuffled(value, detail::max(lane - distance, 0));
    if (lane >= distance) value = join(value, earlier);
  }
  const int before = fragment::shuffled(value, detail::max(lane - 1, 0));
  return lane == 0 ? 0 : before;
}

// Where the last group ends, with any offset that is out of order clamped.
TEGULA_DEVICE int end_of_groups(const RowTileTable& table) {
  const int tiles = arch::load_global(table.count);
  return tiles > 0 ? arch::load_global(table.tiles + tiles - 1).end_row : 0;
}

// One warp runs it, and each lane takes a run of groups. An offset that is out of order or range is
// clamped, so the tiles never overlap or leave the matrix. A group's tiles are as even as multiples
// of `grain` allow, so that they stay in step and share B in L2.
TEGULA_DEVICE void list_row_tiles(const GroupParams& groups, int height, int grain) {
  arch::allow_next_kernel();
  const int share = detail::ceil_div(groups.count, +arch::warp_size);
  const int first = arch::lane_index() * share;
  const int last = detail::min(first + share, groups.count);
  // Calls visit(group, its first row, its end), and returns the last end.
  const auto walk = [&](int begin, auto visit) {
    for (int group = first; group < last; ++group) {
      const int offset = detail::max(arch::load_global(groups.offsets + group), groups.first_row);
      const int end = detail::clamp(offset - groups.first_row, begin, groups.extent);
      visit(group, begin, end);
      begin = end;
    }
    return begin;
  };
  arch::wait_for_prior_kernel();

  const int begin =
      scan_lanes(walk(0, [](int, int, int) {}), [](int x, int y) { return detail::max(x, y); });
  int own = 0;
  walk(begin, [&](int, int row, int end) { own += detail::ceil_div(end - row, height); });
  int slot = scan_lanes(own, [](int x, int y) { return x + y; });
  walk(begin, [&](int group, int row, int end) {
    for (int left = detail::ceil_div(end - row, height); left > 0; --left) {
      const int even = detail::round_up(detail::ceil_div(end - row, left), grain);
      const int rows = detail::min(detail::min(even, height), end - row);
      arch::store_global(groups.row_tiles.tiles + slot++, RowTile{group, row, row + rows});
      row += rows;
    }
  });
  if (arch::lane_index() == arch::warp_size - 1) arch::store_global(groups.row_tiles.count, slot);
}

}  // namespace tegula::kernels
