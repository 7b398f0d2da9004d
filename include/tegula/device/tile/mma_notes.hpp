// What each mma leaves in the binary for the host.
#pragma once

#include <tegula/device/core/mma_way.hpp>
#include <tegula/device/tile/deferred.hpp>

namespace tegula::tile::detail {

template <int SharedBytes>
TEGULA_KEPT_IN_BINARY const FeedNeed kept_need = {.shared_bytes = SharedBytes};

// Says that the kernel has an mma that goes through its feed.
template <int SharedBytes>
TEGULA_DEVICE void need_feed() {
#ifdef TEGULA_FREESTANDING
  static_cast<void>(&kept_need<SharedBytes>);
#elif defined(__CUDACC__)
  // nvcc's binary holds many kernels, so there the sign is static shared memory, in the form of
  // the kernel that has no feed. That form is then never launched.
  if (!is_fed()) {
    __shared__ volatile int sign;
    sign = 1;
    __trap();
  }
#endif
}

template <class Source>
TEGULA_DEVICE int origin_of(const Source& source) {
  if constexpr (Deferred<Source>) {
    const Patch& patch = source.matrix.patch();
    if (!source.matrix.is_load()) return MmaWay::computed;
    return patch.is_of_parameter ? MmaWay::parameter : MmaWay::other_load;
  }
  return MmaWay::computed;
}

// A comment in the PTX, which src/runtime/mma_notes.cpp reads. It survives only if the mma does.
template <MmaWay Way, class A, class B>
TEGULA_DEVICE void note_mma([[maybe_unused]] const A& a, [[maybe_unused]] const B& b,
                            [[maybe_unused]] int line) {
#ifdef __CUDACC_RTC__
  constexpr MmaWay way = Way;
  constexpr int rows = A::shape_type::dims.rows();
  constexpr int depth = A::shape_type::dims.columns();
  constexpr int columns = B::shape_type::dims.columns();
  if (!holds_tiles()) return;
  asm volatile("// tegula-mma %0 %1 %2 %3 %4 %5 %6 %7 %8 %9 %10 %11" ::"r"(line), "n"(rows),
               "n"(columns), "n"(depth), "n"(int{way.instruction}), "n"(int{way.feed}),
               "n"(int{way.takes_registers}), "n"(int{way.turns_a}), "n"(int{way.turns_b}),
               "r"(origin_of(a)), "r"(origin_of(b)),
               "n"(int{is_tensor_core_type<typename A::element_type>}));
#endif
}

}  // namespace tegula::tile::detail
