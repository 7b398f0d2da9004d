// mma on two loads, which the CopyFeed takes from global to shared memory.
#pragma once

#include <tegula/device/tile/copy_feed.hpp>
#include <tegula/device/tile/multiply.hpp>
#include <tegula/device/tile/step_operand.hpp>

namespace tegula::tile::detail {

template <class A, class B, class Sums>
class CopiedProduct {
  using T = typename A::element_type;
  // AMD's TileCopy transposes only 16-bit types.
  static constexpr bool needs_k_major = arch::is_amd && sizeof(T) != 2;
  using Left = StepOperand<A, false, needs_k_major>;
  using Right = StepOperand<B, true, needs_k_major>;

 public:
  static constexpr bool is_possible =
      Left::may_be_fetched && Right::may_be_fetched && fits_in_a_step<Left, Right>;
  static constexpr int shared_bytes = CopyFeed::bytes_for(Left::bytes + Right::bytes);

  TEGULA_DEVICE static void multiply(const A& a, const B& b, Sums& sums) {
    constexpr int steps = Sums::shape_type::dims.matrices() * Left::steps;
    const int warp = arch::warp_index();
    TEGULA_UNROLL
    for (int number = 0; number < steps; ++number) {
      CopyFeed::step<Left::layout, Right::layout>(
          rectangle<Left>(a, number), rectangle<Right>(b, number), rectangle<Left>(a, number + 1),
          rectangle<Right>(b, number + 1),
          [&](arch::SharedAddress left, arch::SharedAddress right) TEGULA_INLINE_LAMBDA {
            multiply_by_warps<T>(sums, number / Left::steps, warp, typename Left::Shared{left},
                                 typename Right::Shared{right});
          });
    }
  }

 private:
  // Past the last step come those of the next tile along K.
  template <class Operand, class Source>
  TEGULA_DEVICE static auto rectangle(const Source& source, int number) {
    constexpr int steps = Operand::dims.matrices() * Operand::steps;
    const int step = number / steps * Operand::steps + number % Operand::steps;
    return source.matrix.patch().template rectangle<const fragment::Stored<InputOf<T>>>(
        number % steps / Operand::steps, Operand::start_of(step), Operand::size());
  }
};

}  // namespace tegula::tile::detail
