// The instructions of an emulated device. They mirror the real ones, which hold the comments, and
// do little but call into the library. The emulator's compiler defines TEGULA_EMULATED as 80, 90
// or 100, or as 0 along with the macro by which clang names an AMD architecture.
#pragma once

#define TEGULA_SM TEGULA_EMULATED
#if TEGULA_SM == 90
#define TEGULA_HAS_WGMMA 1
#endif

#include <tegula/device/arch/emulated/cache_hints.hpp>
#include <tegula/device/arch/emulated/mma_sync.hpp>
#include <tegula/device/arch/emulated/sm80.hpp>
#include <tegula/device/arch/emulated/sm90.hpp>
#include <tegula/device/arch/emulated/tcgen05.hpp>
#include <tegula/device/arch/emulated/wave_mma.hpp>
#include <tegula/device/arch/emulated/wgmma.hpp>
