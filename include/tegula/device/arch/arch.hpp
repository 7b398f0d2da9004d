// The instructions of the architecture being compiled for. Kernels include this and nothing else
// from arch/.
//
// TEGULA_SM is the NVIDIA architecture, such as 80 or 90. TEGULA_HAS_WGMMA is defined for sm_90a.
// On AMD GPUs TEGULA_SM is 0, and amd/target.hpp tells them apart.
#pragma once

#include <tegula/device/arch/amd/target.hpp>
#include <tegula/device/arch/convert.hpp>
#include <tegula/device/arch/types.hpp>

#if defined(TEGULA_EMULATED)
#include <tegula/device/arch/emulated.hpp>
#elif defined(__CUDACC__)
#include <tegula/device/arch/cache_hints.hpp>
#include <tegula/device/arch/mma_sync.hpp>
#include <tegula/device/arch/sm80.hpp>
#include <tegula/device/arch/sm90.hpp>
#include <tegula/device/arch/tcgen05.hpp>
#include <tegula/device/arch/wgmma.hpp>
#elif defined(__HIP__)
#include <tegula/device/arch/amd/absent.hpp>
#include <tegula/device/arch/amd/common.hpp>
#include <tegula/device/arch/amd/wave_mma.hpp>
#else
#error "Device code needs a GPU compiler, or tegula::Program to run it on the emulator."
#endif
