// Joins the sums of the blocks that split one tile's K. Each puts its own in shared memory, then
// adds up and stores a slice of the tile. Parts are added in the order of K, so results repeat bit
// for bit.
#pragma once

#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/kernels/gemm/epilogue.hpp>

namespace tegula::kernels {

// `Threads` threads of each block take part, on a quad of sums at a time.
template <PartialLayout Layout, int Threads, class Epilogue>
class ClusterSums {
 public:
  TEGULA_DEVICE ClusterSums(arch::SharedAddress scratch, const pipeline::ClusterPosition& place,
                            const TileOrigin& tile, const Epilogue& epilogue)
      : scratch_(scratch),
        place_(place),
        tile_(tile),
        epilogue_(epilogue),
        quads_(detail::min(+Layout.rows, tile.end_row - tile.row) * int{quads_per_row}) {}

  template <class Accumulator>
  TEGULA_DEVICE void add_and_store(const Accumulator& accumulator) const {
    accumulator.for_each_run(
        [&](Coordinate at, const auto& sums) { arch::store_shared(scratch_ + offset(at), sums); });
    arch::fence_shared_for_cluster();
    meet();

    // Loads from another block are slow to return, so a thread starts several at once: those of
    // several quads if it has that many, and otherwise those of several blocks.
    constexpr int most_quads = Layout.rows * Layout.columns / 4 / (2 * Threads);
    if (most_quads > 1 && quads_ > stride()) {
      add_slice<(most_quads > 2 ? 4 : 2) / halves, 2>();
    } else if (most_quads <= 4 && place_.shape.k <= 4) {
      add_slice<1, 4>();
    } else {
      add_slice<1, 8 / halves>();
    }

    // No block may exit while another still reads its sums.
    arch::sync_warp();
    meet();
  }

 private:
  using FourSums = Vector<typename Epilogue::Part, 4>;
  // With a gate, a row of sums has B's and then the gate's.
  static constexpr int halves = Epilogue::gated ? 2 : 1;
  static constexpr int d_columns = Layout.columns / halves;
  static constexpr uint32_t quads_per_row = d_columns / 4;

  template <int Quads, int Parts>
  TEGULA_DEVICE void add_slice() const {
    TEGULA_NO_UNROLL
    for (int first = place_.k * Threads + arch::thread_index(); first < quads_;
         first += Quads * stride()) {
      FourSums sums[Quads * halves] = {};
      int k = 0;
      TEGULA_NO_UNROLL
      do {
        add_parts<Parts>(sums, first, k);
      } while ((k += Parts) < place_.shape.k);
      TEGULA_UNROLL
      for (int i = 0; i < Quads; ++i) {
        const int quad = first + i * stride();
        if (quad < quads_)
          epilogue_.store(sums[i * halves], sums[i * halves + halves - 1], tile_, position(quad));
      }
    }
  }

  // A branch around a load would hold up the next one. So a load that is not needed still reads,
  // from this block's own memory, which is quick.
  template <int Parts, int Count>
  TEGULA_DEVICE void add_parts(FourSums (&sums)[Count], int first_quad, int first_k) const {
    const uint32_t here = scratch_of(place_.k);
    FourSums loaded[Parts][Count];
    TEGULA_UNROLL
    for (int part = 0; part < Parts; ++part) {
      const uint32_t there =
          scratch_of(first_k + part < place_.shape.k ? first_k + part : place_.k);
      TEGULA_UNROLL
      for (int i = 0; i < Count; ++i) {
        const int quad = first_quad + i / halves * stride();
        Coordinate at = position(quad);
        at.column += i % halves * d_columns;
        loaded[part][i] = detail::bit_cast<FourSums>(
            arch::load_cluster({(quad < quads_ ? there : here) + offset(at)}));
      }
    }
    TEGULA_UNROLL
    for (int i = 0; i < Parts * Count * 4; ++i) {
      const int part = i / (Count * 4);
      if (part == 0 || first_k + part < place_.shape.k)
        sums[i / 4 % Count][i % 4] += loaded[part][i / 4 % Count][i % 4];
    }
  }

  // Between one thread's quads.
  TEGULA_DEVICE int stride() const { return place_.shape.k * Threads; }

  TEGULA_DEVICE Coordinate position(int quad) const {
    const uint32_t inside = detail::min(quad, quads_ - 1);
    return {static_cast<int>(inside / quads_per_row), static_cast<int>(inside % quads_per_row * 4)};
  }

  TEGULA_DEVICE static uint32_t offset(Coordinate at) {
    return (at.row * Layout.pitch + at.column) * sizeof(float);
  }

  // In the block that has that part of K.
  TEGULA_DEVICE uint32_t scratch_of(int k) const {
    return arch::in_block(scratch_, place_.rank_at(place_.m, place_.n, k)).value;
  }

  TEGULA_DEVICE static void meet() {
    arch::arrive_cluster_relaxed();
    arch::wait_cluster();
  }

  arch::SharedAddress scratch_;
  const pipeline::ClusterPosition& place_;
  const TileOrigin& tile_;
  const Epilogue& epilogue_;
  int quads_;  // of the tile's rows that are stored
};

}  // namespace tegula::kernels
