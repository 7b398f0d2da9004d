#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/kernels/weights/pack.hpp>
#include <tegula/device/kernels/weights/unpack.hpp>

namespace tegula::kernels {

template <Packing Kind, class Conversion>
TEGULA_DEVICE void convert(const Conversion& conversion) {
  constexpr RecordLayout layout = {Kind};
  const int64_t items = conversion.items();
  TEGULA_NO_UNROLL
  for (int64_t item = int64_t{arch::block_index()} * conversion_threads + arch::thread_index();
       item < items; item += int64_t{arch::block_count()} * conversion_threads) {
    conversion(layout, item);
  }
}

}  // namespace tegula::kernels
