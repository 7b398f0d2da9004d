// The words outside its namespace that a kernel written for cuda::tiles expects.
#pragma once

#include <tegula/device/arch/vendor_types.hpp>
#include <tegula/device/tile/elementwise.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
// NVRTC has a meaning of its own for these, which is for NVIDIA's tile compiler. Here both mark
// plain functions, and tile::Kernel makes the kernel.
#ifdef TEGULA_FREESTANDING
#undef __tile__
#undef __tile_global__
#ifdef TEGULA_GPU_COMPILER
#define __tile__ __attribute__((device))
#else
#define __tile__
#endif
#define __tile_global__ TEGULA_DEVICE

namespace std {
using size_t = tegula::size_t;
template <bool Condition, class Then, class Else>
using conditional_t = tegula::detail::conditional<Condition, Then, Else>;
template <class A, class B>
inline constexpr bool is_same_v = tegula::detail::is_same<A, B>;
}  // namespace std
#endif

#ifdef TEGULA_STANDS_IN_FOR_VENDOR
using __nv_fp8_e4m3 = tegula::float8_e4m3_t;
using __nv_fp8_e5m2 = tegula::float8_e5m2_t;
using __nv_tf32 = tegula::tfloat32_t;

#ifndef INFINITY
#define INFINITY (+::tegula::tile::infinity)
#endif
#ifndef NAN
#define NAN (+::tegula::tile::not_a_number)
#endif
#endif
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
