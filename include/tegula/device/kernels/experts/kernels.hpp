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
  // Each lane takes so many choices at a time, a warp's width apart.
  constexpr int run = 16;
  constexpr int pass = run * arch::warp_size;
  const int expert = arch::block_index();
  const int warp = arch::warp_index();
  const int share = detail::round_up(detail::ceil_div(params.count, warps), pass);
  const int end = detail::min(params.count, (warp + 1) * share);
  const auto expert_of = [&](int choice) {
    // With no branch round them, a lane's loads are all in flight at once.
    const int found = params.expert_of(detail::min(choice, end - 1));
    return choice < end ? found : params.experts + 1;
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
    const int own = first + arch::lane_index();
    // A byte for each choice, so that one running sum counts four.
    uint32_t matches[run / 4] = {};
    TEGULA_UNROLL
    for (int i = 0; i < run; ++i)
      matches[i / 4] |= uint32_t{expert_of(own + i * arch::warp_size) == expert} << i % 4 * 8;
    TEGULA_UNROLL
    for (int word = 0; word < run / 4; ++word) {
      const int through = running_sum(static_cast<int>(matches[word]));
      const int totals = fragment::shuffled(through, last_lane);
      TEGULA_UNROLL
      for (int byte = 0; byte < 4; ++byte) {
        if ((matches[word] >> byte * 8 & 1) != 0) {
          params.place(own + (word * 4 + byte) * arch::warp_size, expert,
                       row + (through >> byte * 8 & 255) - 1);
        }
        row += totals >> byte * 8 & 255;
      }
    }
  }
  if (arch::thread_index() == RouteParams::threads - 1 && expert < params.experts)
    params.offsets[expert] = row;
}

template <class T, class Weight, int Width, int Spread>
TEGULA_DEVICE void sum_rows(const SumRowsParams& params) {
  const uint32_t slab = arch::block_index() / params.blocks_per_slab;
  const int64_t block = arch::block_index() - slab * params.blocks_per_slab;
  const int64_t item = block * SumRowsParams::threads + arch::thread_index();
  const int64_t row = item / params.sharers;
  const int64_t pitch = int64_t{params.sharers} * Width;
  const int64_t column = slab * Spread * pitch + (item - row * params.sharers) * Width;
  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  if (row >= params.d.rows) return;
  params.sum<T, Weight, Width, Spread>(static_cast<int>(row), column, pitch);
}

}  // namespace tegula::kernels
