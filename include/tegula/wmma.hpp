// Fragments: small matrices that one warp loads, multiplies and stores, in the vocabulary of
// nvcuda::wmma and rocWMMA. Host code sees only the tags and the number types.
#pragma once

// As <mma.h> does, so that a kernel keeps its `half` and `__nv_bfloat16`.
#if defined(__CUDACC__) && __has_include(<cuda_bf16.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <tegula/device/fragment/wmma_names.hpp>

#if defined(TEGULA_GPU_COMPILER) || defined(TEGULA_EMULATED)
#include <tegula/device/fragment/wmma.hpp>
#endif
