// A kernel with a feed has code for cases that few kernels meet, such as a store between a load and
// its use. The compiler drops it in the end, but only after it has doubled the compile time.
//
// So tile::Kernel first compiles with each such case replaced by give_up_hope(). If one of those is
// still in the binary, it compiles the whole code.
#pragma once

#include <tegula/device/core/mma_way.hpp>
#include <tegula/device/tile/block.hpp>

namespace tegula::tile::detail {

#if defined(TEGULA_KERNEL_HOPEFUL) && defined(__CUDACC_RTC__)
inline constexpr bool is_hopeful = true;

[[noreturn]] TEGULA_DEVICE void give_up_hope() {
  asm volatile("nanosleep.u32 %0; trap;" ::"n"(unsigned{lost_hope_mark}));
  __builtin_unreachable();
}
#else
inline constexpr bool is_hopeful = false;

[[noreturn]] TEGULA_DEVICE void give_up_hope() { __builtin_unreachable(); }
#endif

}  // namespace tegula::tile::detail
