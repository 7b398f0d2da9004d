// mma.sync: d += a * b across a warp. fragment/mma_sync.hpp says where the elements live.
#pragma once

#include <tegula/device/arch/sm80.hpp>

namespace tegula::arch {

// m16n8k32 for FP8 on sm_120a, with scales of 1. It is the same product as the plain instruction's,
// which GeForce cards are said to run at half the rate.
template <class T, class U>
TEGULA_DEVICE void block_scaled_mma_sync(Vector<float, 4>& d, const Vector<uint32_t, 4>& a,
                                         const Vector<uint32_t, 2>& b) {
  constexpr uint32_t ones = 0x7f7f7f7f;  // in ue8m0, which is a float's exponent
  asm("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.%11.%12.f32"
      ".ue8m0 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, "
      "%10, {0, 0}, %10, {0, 0};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(ones),
        "C"(PtxType<T>::name), "C"(PtxType<U>::name));
}

// 16 x 8 with 32 bytes of K, for half_t, bfloat16_t and tf32, and from sm_89 on for FP8, whose two
// formats may be mixed. A kernel that defines TEGULA_BLOCK_SCALED_FP8 gets the instruction above.
template <class T, class U = T>
TEGULA_DEVICE void mma_sync(Vector<float, 4>& d, const Vector<uint32_t, 4>& a,
                            const Vector<uint32_t, 2>& b) {
#ifdef TEGULA_BLOCK_SCALED_FP8
  if constexpr (detail::is_same<T, float8_e4m3_t> || detail::is_same<T, float8_e5m2_t>)
    return block_scaled_mma_sync<T, U>(d, a, b);
#endif
  constexpr int k = 32 / sizeof(detail::conditional<detail::is_same<T, tf32>, float, T>);
  asm("mma.sync.aligned.m16n8k%10.row.col.f32.%11.%12.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "n"(k),
        "C"(PtxType<T>::name), "C"(PtxType<U>::name));
}

// m16n8k32 for int8_t and uint8_t. A sum that overflows wraps around.
template <class T, class U = T>
TEGULA_DEVICE void mma_sync(Vector<int32_t, 4>& d, const Vector<uint32_t, 4>& a,
                            const Vector<uint32_t, 2>& b) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.%10.%11.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "C"(PtxType<T>::name),
        "C"(PtxType<U>::name));
}

// m8n8k4 for double.
TEGULA_DEVICE void mma_sync(Vector<double, 2>& d, double a, double b) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(d[0]), "+d"(d[1])
      : "d"(a), "d"(b));
}

// m16n8k8 for double, from sm_90 on.
TEGULA_DEVICE void mma_sync(Vector<double, 4>& d, const Vector<double, 4>& a,
                            const Vector<double, 2>& b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
}

}  // namespace tegula::arch
