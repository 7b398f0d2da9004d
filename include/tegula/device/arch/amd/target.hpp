// Which AMD architecture is being compiled for, or emulated, and what it has.
//
// TEGULA_AMD is defined on all of them. TEGULA_CDNA is 2, 3 or 4, or else TEGULA_RDNA is 3 or 4.
#pragma once

#include <tegula/device/core/fnuz.hpp>

#if defined(__gfx90a__)
#define TEGULA_CDNA 2
#elif defined(__gfx942__)
#define TEGULA_CDNA 3
#elif defined(__gfx950__)
#define TEGULA_CDNA 4
#elif defined(__GFX11__)
#define TEGULA_RDNA 3
#elif defined(__gfx1200__) || defined(__gfx1201__)
#define TEGULA_RDNA 4
#elif defined(__HIP_DEVICE_COMPILE__)
#error "Tegula supports gfx90a, gfx942, gfx950, gfx11 and gfx12."
#elif defined(__HIP__)
#define TEGULA_CDNA 3  // the host pass only parses device code
#endif

#if defined(TEGULA_CDNA) || defined(TEGULA_RDNA)
#define TEGULA_AMD 1
#ifndef TEGULA_CDNA
#define TEGULA_CDNA 0
#else
#define TEGULA_RDNA 0
#endif

namespace tegula::arch {

inline constexpr bool is_amd = true;
inline constexpr int warp_size = TEGULA_CDNA != 0 ? 64 : 32;

// The K of the 16 x 16 matrix instruction for inputs of T, or 0 if there is none. On CDNA, all but
// double also have one of 32 x 32 with half that K.
template <class T>
inline constexpr int wave_mma_depth = 0;

#define TEGULA_DEPTH(T, depth) \
  template <>                  \
  inline constexpr int wave_mma_depth<T> = (depth);
TEGULA_DEPTH(half_t, 16)
TEGULA_DEPTH(bfloat16_t, 16)
TEGULA_DEPTH(tf32, TEGULA_CDNA == 3 ? 8 : 0)
TEGULA_DEPTH(float, TEGULA_CDNA != 0 ? 4 : 0)
TEGULA_DEPTH(double, TEGULA_CDNA != 0 ? 4 : 0)
TEGULA_DEPTH(int8_t, TEGULA_CDNA >= 3 ? 32 : 16)
TEGULA_DEPTH(uint8_t, TEGULA_RDNA != 0 ? 16 : 0)
TEGULA_DEPTH(float8_e4m3_t, TEGULA_CDNA == 4 ? 32 : TEGULA_RDNA == 4 ? 16 : 0)
TEGULA_DEPTH(float8_e5m2_t, wave_mma_depth<float8_e4m3_t>)
TEGULA_DEPTH(float8_e4m3_fnuz_t, TEGULA_CDNA == 3 ? 32 : 0)
TEGULA_DEPTH(float8_e5m2_fnuz_t, wave_mma_depth<float8_e4m3_fnuz_t>)
#undef TEGULA_DEPTH

}  // namespace tegula::arch

#else

namespace tegula::arch {
inline constexpr bool is_amd = false;
}

#endif
