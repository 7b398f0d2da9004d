// The tags and types that kernels written for nvcuda::wmma or rocWMMA expect.
#pragma once

#include <tegula/device/arch/vendor_types.hpp>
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

#ifdef TEGULA_STANDS_IN_FOR_VENDOR
#ifndef __HIPCC_RTC__  // which has its own
using half = __half;
#endif
using nv_bfloat16 = __nv_bfloat16;
#endif
