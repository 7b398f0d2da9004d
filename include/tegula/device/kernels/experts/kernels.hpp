// Routes tokens to experts, and adds up their results. Neither kernel has an atomic, so the order
// of rows and of sums repeats.
#pragma once

#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/kernels/experts/params.hpp>

namespace tegula::kernels {

// The sum over this lane and those before it.
TEGULA_DEVICE int running_sum(int value) {
  const int lane = arch::lane_index();
  TEGULA_UNROLL
  for (int distance = 1; distance < arch::warp_size; distance *= 2) {
    const int earlier = fragment::shuffled(value, detail::max(lane - distance, 0));
    if (lane >= distance) value += earlier;
  }
  return value;
}

// A block is one expert's, and reads all the choices twice. First each warp counts, in its share of
// them, those that come before the expert's and those that are its own. Then it places its own.
TEGULA_DEVICE void route(const RouteParams& params) {
  constexpr int warps = RouteParams::threads / arch::warp_size;
  constexpr int last_lane = arch::warp_size - 1;
  // Each lane takes so many adjacent choices at a time.
  constexpr int run = 8;
  constexpr int pass = run * arch::warp_size;
  const int expert = arch::block_index();
  const int warp = arch::warp_index();
  const int share = detail::round_up(detail::ceil_div(params.count, warps), pass);
  const int end = detail::min(params.count, (warp + 1) * share);
  const auto expert_of = [&](int choice) {
    return choice < end ? params.expert_of(choice) : params.experts + 1;
  };
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();

  Vector<int, 2> counts = {};  // before the expert, and its own
  TEGULA_NO_UNROLL
  for (int first = warp * share; first < end; first += pass) {
    TEGULA_UNROLL
    for (int i = 0; i < run; ++i) {
      const int other = expert_of(first + i * arch::warp_size + arch::lane_index());
      counts[0] += int{other < expert};
      counts[1] += int{other == expert};
    }
  }
  counts = {running_sum(counts[0]), running_sum(counts[1])};
  const arch::SharedAddress table = arch::shared_memory();
  if (arch::lane_index() == last_lane) arch::store_shared(table + warp * sizeof(counts), counts);
  arch::sync_block();
  int row = 0;
  TEGULA_UNROLL
  for (int other = 0; other < warps; ++other) {
    counts = arch::load_shared<Vector<int, 2>>(table + other * sizeof(counts));
    row += counts[0] + (other < warp ? counts[1] : 0);
  }

  TEGULA_NO_UNROLL
  for (int first = warp * share; first < end; first += pass) {
    const int own = first + arch::lane_index() * run;
    uint32_t matches = 0;
    int count = 0;
    TEGULA_UNROLL
    for (int i = 0; i < run; ++i) {
      const bool is_own = expert_of(own + i) == expert;
      matches |= uint32_t{is_own} << i;
      count += int{is_own};
    }
    const int through = running_sum(count);
    TEGULA_NO_UNROLL
    for (int i = 0, next = row + through - count; matches != 0; ++i, matches >>= 1) {
      if ((matches & 1) != 0) params.place(own + i, expert, next++);
    }
    row += fragment::shuffled(through, last_lane);
  }
  if (arch::thread_index() == RouteParams::threads - 1 && expert < params.experts)
    params.offsets[expert] = row;
}

template <class T, class Weight, int Width>
TEGULA_DEVICE void sum_rows(const SumRowsParams& params) {
  const int runs = params.d.columns / Width;
  const int64_t item = int64_t{arch::block_index()} * SumRowsParams::threads + arch::thread_index();
  const int64_t row = item / runs;
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  if (row < params.d.rows)
    params.sum<T, Weight, Width>(static_cast<int>(row),
                                 static_cast<int>(item - row * runs) * Width);
}

}  // namespace tegula::kernels
