// The tile language: kernels written on whole tiles, with no thread indices and no barriers.
// A kernel's source sees the language here, and host code sees tile::Kernel, which launches one.
#pragma once

#include <tegula/device/core/tensor_span.hpp>

#if defined(TEGULA_GPU_COMPILER) || defined(TEGULA_EMULATED)
#include <tegula/device/tile/assume.hpp>
#include <tegula/device/tile/atomic.hpp>
#include <tegula/device/tile/cuda_names.hpp>
#include <tegula/device/tile/entry.hpp>
#include <tegula/device/tile/gather_view.hpp>
#include <tegula/device/tile/mma.hpp>
#include <tegula/device/tile/print.hpp>
#include <tegula/device/tile/ranges.hpp>
#include <tegula/device/tile/rearrange.hpp>
#include <tegula/device/tile/scan.hpp>
#include <tegula/device/tile/strided_view.hpp>
#endif

#ifndef TEGULA_FREESTANDING
#include <tegula/tile_kernel.hpp>
#endif
