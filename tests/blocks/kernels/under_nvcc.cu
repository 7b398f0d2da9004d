// Compiled by nvcc, with the CUDA headers before Tegula's or after them.
#ifdef CUDA_HEADERS_FIRST
#include "cuda_headers.hpp"
#endif

#include <tegula/access_property.hpp>
#include <tegula/tensor_map.hpp>
#include <tegula/wmma.hpp>

#include "all_device_headers.hpp"
#include "cuda_headers.hpp"

using tegula::access_property;

static_assert(sizeof(tegula::EncodedTensorMap) == sizeof(CUtensorMap));

template <class Tag>
constexpr cudaAccessProperty converted = Tag();
static_assert(converted<access_property::normal> == cudaAccessPropertyNormal);
static_assert(converted<access_property::streaming> == cudaAccessPropertyStreaming);
static_assert(converted<access_property::persisting> == cudaAccessPropertyPersisting);

__global__ void convert(cudaAccessProperty* property) { *property = access_property::persisting(); }

// One text for both libraries.
#define PORTED_KERNEL                                                                \
  template <class T>                                                                 \
  __global__ void product(const T* a, const T* b, float* d) {                        \
    wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> a_part;           \
    wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::row_major> b_part;           \
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;                       \
    wmma::fill_fragment(sums, 0);                                                    \
    wmma::load_matrix_sync(a_part, a, 16);                                           \
    wmma::load_matrix_sync(b_part, b, 16);                                           \
    for (int i = 0; i < a_part.num_elements; ++i) a_part.x[i] = __hneg(a_part.x[i]); \
    wmma::mma_sync(sums, a_part, b_part, sums);                                      \
    wmma::store_matrix_sync(d, sums, 16, wmma::mem_row_major);                       \
  }                                                                                  \
  template __global__ void product(const half*, const half*, float*);                \
  template __global__ void product(const __nv_bfloat16*, const __nv_bfloat16*, float*);

namespace theirs {
namespace wmma = nvcuda::wmma;
PORTED_KERNEL
}  // namespace theirs

namespace ours {
namespace wmma = tegula::wmma;
PORTED_KERNEL
}  // namespace ours

#include "../../../examples/fragments/gemm.cu"
#include "annotated.cu"
