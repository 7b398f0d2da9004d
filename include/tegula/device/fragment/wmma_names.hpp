// The tags and types that kernels written for nvcuda::wmma or rocWMMA expect.
#pragma once

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/core/fnuz.hpp>

namespace tegula::wmma {

struct matrix_a {};

struct matrix_b {};

struct accumulator {};

struct row_major {};

struct col_major {};

enum layout_t { mem_row_major, mem_col_major };

namespace precision {
using tegula::tf32;
}

using tegula::bfloat16_t;
using tegula::float8_e4m3_t;
using tegula::float8_e5m2_t;
using tegula::half_t;
using float16_t = half_t;
using hfloat16_t = half_t;
using float32_t = float;
using float64_t = double;
using float8_t = float8_e4m3_t;
using bfloat8_t = float8_e5m2_t;
using float8_fnuz_t = float8_e4m3_fnuz_t;
using bfloat8_fnuz_t = float8_e5m2_fnuz_t;

using tegula::int16_t;
using tegula::int32_t;
using tegula::int64_t;
using tegula::int8_t;
using tegula::size_t;
using tegula::uint16_t;
using tegula::uint32_t;
using tegula::uint64_t;
using tegula::uint8_t;

using detail::ceil_div;

}  // namespace tegula::wmma

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __hip_bfloat16;

#if defined(TEGULA_FREESTANDING) && !defined(__CUDA_FP16_H__)

// With no vendor's header in reach, these stand in for the 16-bit types that it would bring.

#ifndef __HIPCC_RTC__  // which has its own
struct __half : tegula::half_t {
  using tegula::half_t::half_t;
};

using half = __half;

TEGULA_DEVICE __half __float2half(float value) { return value; }

TEGULA_DEVICE float __half2float(__half value) { return value; }
#endif

struct __nv_bfloat16 : tegula::bfloat16_t {
  using tegula::bfloat16_t::bfloat16_t;
};

using nv_bfloat16 = __nv_bfloat16;

TEGULA_DEVICE __nv_bfloat16 __float2bfloat16(float value) { return value; }

TEGULA_DEVICE float __bfloat162float(__nv_bfloat16 value) { return value; }

// The 64-bit names are left out, since a kernel's own typedef may well say long long.
using tegula::int16_t;
using tegula::int32_t;
using tegula::int8_t;
using tegula::uint16_t;
using tegula::uint32_t;
using tegula::uint8_t;

#endif
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
