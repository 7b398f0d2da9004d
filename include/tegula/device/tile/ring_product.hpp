// mma through the RingFeed. Each step has a slot in the ring, and each operand takes one of three
// ways to the tensor cores:
//
//   fetched     the producers load it into the slot
//   written     the holders store their registers to the slot
//   registers   wgmma takes A from where it is, if that is where the sums' rows are
#pragma once

#include <tegula/device/tile/step_operand.hpp>
#include <tegula/device/tile/summers.hpp>

namespace tegula::tile::detail {

// For a tile whose rows run along N or M, and which must be written with K running along them. A
// thread has 4 bytes of each of the rows that make 16 bytes of K.
TEGULA_HOST_DEVICE constexpr Layout turning_layout(Dims dims, int element_bytes) {
  const int along_row = 4 / element_bytes;
  const int down = vector_bytes / element_bytes * dims.columns();
  Layout layout;
  for (int weight = 1; weight < dims.size(); weight *= 2) {
    const bool is_own = weight < along_row || (weight >= dims.columns() && weight < down);
    (is_own || layout.threads.count() == tile_threads ? layout.registers : layout.threads)
        .add(weight);
  }
  add_blocks(layout.threads, dims, dims.rows());
  return layout;
}

// The layout with the registers of the lowest weights first, so that they form runs.
TEGULA_HOST_DEVICE constexpr Layout with_runs(Layout layout) {
  return {bits_of(layout.registers.weights_together()), layout.threads};
}

// An operand that is fetched or written.
template <class Operand, class Source, bool IsB>
class SlotOperand {
  using T = typename Operand::T;
  static constexpr Dims dims = Operand::dims;
  // Whether the tile's rows are the rows in shared memory.
  static constexpr bool is_upright = (Operand::major == Major::k) != IsB;
  static constexpr Dims in_memory = is_upright ? dims : transposed(dims);

  // The layout from which the holders write it. Every block needs all of B, and its own rows of A.
  TEGULA_HOST_DEVICE static constexpr Layout source_layout() {
    if (Operand::is_turned && Deferred<Source> && cluster_blocks == 1) {
      return IsB ? turning_layout(dims, sizeof(T))
                 : relabelled(turning_layout(transposed(dims), sizeof(T)), transposed(dims), dims,
                              true);
    }
    const Layout blocked = blocked_layout(dims, sizeof(T), IsB ? dims.rows() : Operand::lines);
    return Source::layout.block_weights() == blocked.block_weights() ? Source::layout : blocked;
  }

  static constexpr bool may_be_written = !(is_hopeful && Operand::may_be_fetched);
  static constexpr Layout held = source_layout();
  static constexpr Layout upright = is_upright ? held : relabelled(held, dims, in_memory, true);
  static constexpr Layout written = with_runs(upright);
  using Steps = Slices<T, in_memory, written, Operand::size().row, Operand::size().column>;

 public:
  static constexpr int bytes = Operand::bytes;
  static constexpr bool stays = false;

  TEGULA_DEVICE explicit SlotOperand(const Source& source) : source_(source) {
    if constexpr (Operand::may_be_fetched) is_fetched_ = source.matrix.can_be_fetched();
    if (is_fetched_) return;
    if constexpr (may_be_written) {
      using Shape = typename ShapeFrom<in_memory>::type;
      values_ = typename Steps::Values(
          renamed<Shape, upright>(source.template in<held>()).template in<written>().registers);
    } else {
      give_up_hope();
    }
  }

  TEGULA_DEVICE void load(RingFeed::Delivery& delivery, int offset, int matrix, int step) const {
    if constexpr (Operand::may_be_fetched) {
      if (!is_fetched_) return;
      delivery.load<T, Operand::layout, IsB>(offset, source_.matrix.patch(), matrix,
                                             Operand::start_of(step), Operand::size());
    }
  }

  TEGULA_DEVICE bool is_written() const { return may_be_written && !is_fetched_; }

  TEGULA_DEVICE bool comes_by_tma() const {
    if constexpr (Operand::may_be_fetched)
      return is_fetched_ && RingFeed::goes_by_tma<Operand::layout>(source_.matrix.patch());
    return false;
  }

  // Completes the step at that address, but for a fence and a barrier.
  TEGULA_DEVICE void complete(arch::SharedAddress start, int matrix, int step) const {
    const typename Operand::Shared shared = {start};
    if constexpr (may_be_written) {
      if (!is_fetched_) Steps::write(shared, matrix, Operand::start_of(step, 0), values_);
    }
  }

  TEGULA_DEVICE typename Operand::Shared at(arch::SharedAddress start, int, int) const {
    return {start};
  }

 private:
  const Source& source_;
  bool is_fetched_ = false;
  typename Steps::Values values_ = {};
};

// An A that is fetched, and that stays in registers for the next mma that takes it.
template <class Operand, class Source>
struct StayingOperand {
  static constexpr int bytes = Operand::bytes;
  static constexpr bool stays = Source::Held::count <= 64;

  const Source& source;

  TEGULA_DEVICE void load(RingFeed::Delivery& delivery, int offset, int matrix, int step) const {
    delivery.load<typename Operand::T, Operand::layout>(offset, source.matrix.patch(), matrix,
                                                        Operand::start_of(step), Operand::size());
  }

  TEGULA_DEVICE bool is_written() const { return false; }

  TEGULA_DEVICE bool comes_by_tma() const {
    return RingFeed::goes_by_tma<Operand::layout>(source.matrix.patch());
  }

  TEGULA_DEVICE void complete(arch::SharedAddress start, int matrix, int step) const {
    const typename Operand::Shared shared = {start};
    if constexpr (stays)
      source.matrix.template keep<Operand::depth>(shared, matrix, step * Operand::depth);
  }

  TEGULA_DEVICE typename Operand::Shared at(arch::SharedAddress start, int, int) const {
    return {start};
  }
};

// An A in registers.
template <class Operand, class Held>
struct HeldOperand {
  static constexpr int bytes = 0;
  static constexpr bool stays = false;

  Held values;

  TEGULA_DEVICE void load(RingFeed::Delivery&, int, int, int) const {}

  TEGULA_DEVICE bool is_written() const { return false; }

  TEGULA_DEVICE bool comes_by_tma() const { return true; }

  TEGULA_DEVICE void complete(arch::SharedAddress, int, int) const {}

  TEGULA_DEVICE auto at(arch::SharedAddress, int matrix, int step) const {
    constexpr int per_matrix = Held::count / Operand::dims.matrices();
    return RegisterOperand<typename Operand::T, Operand::depth, Operand::whole_depth / 2>{
        values.registers + matrix * per_matrix + step * Operand::depth / 2};
  }
};

template <class A, class B, class Sums>
class RingProduct {
  using T = typename A::element_type;
  static constexpr Dims dims = Sums::shape_type::dims;
  static constexpr int matrices = dims.matrices();
  static constexpr bool needs_k_major = uses_wgmma<T, Sums> && sizeof(T) != 2;
  static constexpr Layout of_registers = accumulator_layout(A::shape_type::dims);

 public:
  using Left = StepOperand<A, false, needs_k_major>;
  using Right = StepOperand<B, true, needs_k_major>;

  static constexpr bool is_possible = fits_in_a_step<Left, Right>;
  static constexpr bool takes_registers =
      uses_wgmma<T, Sums> && sizeof(T) == 2 && part_of(dims).columns == dims.columns() &&
      lies_along_rows<A>() && A::layout.threads == of_registers.threads;

  TEGULA_DEVICE static void multiply(const A& a, const B& b, Sums& sums) {
    SlotOperand<Right, B, true> right(b);
    if constexpr (takes_registers && Left::may_be_fetched) {
      using Shape = typename A::Matrix::Held::shape_type;
      tile<T, Shape, of_registers> values;
      if (!a.matrix.is_pending()) {
        values = a.matrix.template in_registers<of_registers>();
      } else if (a.matrix.can_be_fetched()) {
        StayingOperand<Left, A> left = {a};
        run(left, right, sums);
        if (left.stays) a.matrix.stay();
        return;
      } else {
        values = a.matrix.template without_fetching<of_registers>();
      }
      HeldOperand<Left, decltype(values)> left = {values};
      run(left, right, sums);
    } else if constexpr (takes_registers) {
      const auto values = a.template in<of_registers>();
      HeldOperand<Left, decltype(values)> left = {values};
      run(left, right, sums);
    } else {
      SlotOperand<Left, A, false> left(a);
      run(left, right, sums);
    }
  }

 private:
  // Small steps share a slot, which saves both sides time.
  TEGULA_HOST_DEVICE static constexpr int steps_in_slot(int step_bytes) {
    int steps = Left::steps;
    while (steps * step_bytes > max_step_bytes) steps /= 2;
    return steps;
  }

  template <class OfA, class OfB>
  TEGULA_DEVICE static void run(OfA& a, OfB& b, Sums& sums) {
    if (holds_tiles()) {
      TEGULA_UNROLL
      for (int matrix = 0; matrix < matrices; ++matrix) consume(a, b, sums, matrix);
    } else {
      produce(a, b);
    }
  }

  template <class OfA, class OfB>
  TEGULA_DEVICE static void produce(const OfA& a, const OfB& b) {
    constexpr int bytes = OfA::bytes + OfB::bytes;
    constexpr int steps = steps_in_slot(bytes);
    TEGULA_NO_UNROLL
    for (uint32_t first = 0; first < matrices * Left::steps; first += steps) {
      RingFeed::Delivery delivery(steps * bytes);
      TEGULA_NO_UNROLL
      for (uint32_t i = 0; i < steps; ++i) {
        const int step = first % Left::steps + i;
        a.load(delivery, i * bytes, first / Left::steps, step);
        b.load(delivery, i * bytes + OfA::bytes, first / Left::steps, step);
      }
      delivery.send();
    }
  }

  template <class OfA, class OfB>
  TEGULA_DEVICE static void consume(OfA& a, OfB& b, Sums& sums, int matrix) {
    constexpr int bytes = OfA::bytes + OfB::bytes;
    constexpr int steps = steps_in_slot(bytes);
    SummerOf<T, Sums> summer{sums, matrix, RingFeed::warp()};
    RingFeed::Slot previous = {};
    TEGULA_UNROLL
    for (int first = 0; first < Left::steps; first += steps) {
      const RingFeed::Slot slot = RingFeed::wait(steps * bytes);
      TEGULA_UNROLL
      for (int i = 0; i < steps; ++i) {
        a.complete(slot.start() + i * bytes, matrix, first + i);
        b.complete(slot.start() + i * bytes + OfA::bytes, matrix, first + i);
      }
      // wgmma sees what threads have written, by cp.async too, only after a fence.
      if (uses_wgmma<T, Sums> && !(a.comes_by_tma() && b.comes_by_tma())) arch::fence_async_proxy();
      if (a.is_written() || b.is_written()) sync_holders();
      TEGULA_UNROLL
      for (int i = 0; i < steps; ++i) {
        const arch::SharedAddress start = slot.start() + i * bytes;
        summer.add(a.at(start, matrix, first + i), typename Right::Shared{start + OfA::bytes});
      }
      if constexpr (!uses_wgmma<T, Sums> || OfA::stays) RingFeed::finish_reading();
      if constexpr (SummerOf<T, Sums>::lags) arch::wgmma_wait<steps>();
      if (!summer.lags) RingFeed::release(slot);
      if (summer.lags && first > 0) RingFeed::release(previous);
      previous = slot;
    }
    summer.finish();
    if (summer.lags) RingFeed::release(previous);
  }
};

}  // namespace tegula::tile::detail
