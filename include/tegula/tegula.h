/* Tegula's matrix products for C99, and for any language that can call it. See docs/c.md.
 *
 * A product runs on the device that holds its data. Any thread may call any function. */
#ifndef TEGULA_TEGULA_H
#define TEGULA_TEGULA_H

/* NOLINTBEGIN: the checks are for C++ */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t tegula_status;

enum {
  TEGULA_OK = 0,
  TEGULA_INVALID_ARGUMENT = 1, /* the call is wrong; nothing was written */
  TEGULA_UNSUPPORTED = 2,      /* the call is well formed, but this build or device cannot do it */
  TEGULA_UNAVAILABLE = 3,      /* a driver, compiler or device is missing */
  TEGULA_COMPILE_FAILED = 4,
  TEGULA_OUT_OF_MEMORY = 5,
  TEGULA_DEVICE_FAULT = 6, /* a kernel failed, perhaps an earlier one */
  TEGULA_IO_ERROR = 7,
  TEGULA_INTERNAL_ERROR = 8
};

/* The cause and the fix of this thread's last failure, or "". It is valid until the next one. */
const char* tegula_last_error(void);

/* Such as "0.2.0". */
const char* tegula_version(void);

typedef int32_t tegula_type;

enum {
  TEGULA_F16 = 1,
  TEGULA_BF16 = 2,
  TEGULA_F32 = 3,
  TEGULA_F64 = 4,
  TEGULA_E4M3 = 5,
  TEGULA_E5M2 = 6,
  TEGULA_I8 = 7,
  TEGULA_I32 = 8,
  TEGULA_U8 = 9
};

/* C = alpha * op(A) * op(B) + beta * C, as in BLAS: the matrices are column-major, op(A) is m x k,
 * and op(B) is k x n. `trans_a` and `trans_b` are 'N', 'T' or 'C', in either case. A and B are not
 * read if alpha is 0, and C is not read if beta is 0. `input` is the type of A and B, and `output`
 * that of C. `stream` is a cudaStream_t or hipStream_t, or NULL for the default one. */
tegula_status tegula_gemm(char trans_a, char trans_b, int64_t m, int64_t n, int64_t k, double alpha,
                          const void* a, int64_t lda, const void* b, int64_t ldb, double beta,
                          void* c, int64_t ldc, tegula_type input, tegula_type output,
                          void* stream);

/* Element (i, j) of batch entry e is data[e * batch_stride + i * row_stride + j * column_stride].
 * A batch_stride of 0 repeats one matrix. An optional matrix is absent if it is left zeroed. */
typedef struct tegula_matrix {
  const void* data;
  tegula_type type;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;
} tegula_matrix;

/* K x N weights of 4 or 8 bits, or a batch of them, in memory of their own. See docs/weights.md. */
typedef struct tegula_weights tegula_weights;

enum {
  TEGULA_WEIGHTS_INT4 = 1,
  TEGULA_WEIGHTS_INT8 = 2,
  TEGULA_WEIGHTS_E4M3 = 3,
  TEGULA_WEIGHTS_MXFP4 = 4,
  TEGULA_WEIGHTS_NVFP4 = 5
};

/* These two run where their inputs are, and wait for their work. After a failure, *weights is NULL.
 *
 * `codes` is K x N of TEGULA_U8, with one in each byte. `scales` and `zeros` are ceil(K / group) x
 * N. `zeros`, and nvfp4's `global_scale` of 1 x 1 or 1 x N, may be NULL. */
tegula_status tegula_pack(int32_t format, int64_t batch, const tegula_matrix* codes,
                          const tegula_matrix* scales, const tegula_matrix* zeros,
                          const tegula_matrix* global_scale, void* stream,
                          tegula_weights** weights);

/* Rounds to nearest. A `group_size` of 0 gives each column one scale. */
tegula_status tegula_quantize(int32_t format, int64_t batch, const tegula_matrix* b,
                              int32_t group_size, int32_t has_zeros, void* stream,
                              tegula_weights** weights);

tegula_status tegula_dequantize(const tegula_weights* weights, const tegula_matrix* out,
                                void* stream);

size_t tegula_weights_size(const tegula_weights* weights);

/* `weights` may be NULL. No product that uses them may still be running. */
void tegula_weights_destroy(tegula_weights* weights);

enum {
  TEGULA_NO_ACTIVATION = 0,
  TEGULA_RELU = 1,
  TEGULA_GELU = 2, /* with erf */
  TEGULA_GELU_TANH = 3,
  TEGULA_SILU = 4
};

/* How f32 inputs are multiplied. */
enum { TEGULA_FULL = 0, TEGULA_TF32 = 1, TEGULA_TF32X3 = 2 };

/* D = activation(alpha * (scale_a * A) * (scale_b * B) + beta * C + bias), for each of a batch.
 * Start from TEGULA_PRODUCT_INIT. */
typedef struct tegula_product {
  size_t size; /* sizeof(tegula_product), so that later releases can add fields */
  int64_t batch;
  double alpha;
  double beta;
  tegula_matrix a; /* M x K */
  tegula_matrix b; /* K x N */
  tegula_matrix d; /* M x N; this one is written */

  /* The rest are optional. */
  tegula_matrix c;    /* M x N, of D's type; it may be D itself */
  tegula_matrix bias; /* 1 x N, M x 1 or M x N, of any type */
  /* Factors of f32 for 8-bit operands. Along M or N there is one for all, one for each, or one for
   * every 128. Along K there is one for all, or one for every 128. */
  tegula_matrix scale_a;
  tegula_matrix scale_b;
  int32_t activation;
  int32_t precision;
  int32_t fast_accumulation; /* not 0: leave all of an FP8 sum to the tensor cores */
  int32_t batch_invariant;   /* not 0: a row gets the same bits whatever M and the batch are */
  int32_t max_sms;           /* 0 means all */
  const char* device;        /* such as "cuda:1"; by default the one that holds the data */
  void* stream;
  void* workspace; /* by default the library has its own */
  size_t workspace_bytes;
  const tegula_weights* weights; /* in the place of b, which is then left zeroed */
} tegula_product;

#define TEGULA_PRODUCT_INIT \
  { .size = sizeof(tegula_product), .batch = 1, .alpha = 1 }

/* Plans, compiles on first use, and launches. */
tegula_status tegula_matmul(const tegula_product* product);

/* A product that is planned and compiled once, and launched many times. */
typedef struct tegula_plan tegula_plan;

/* The product's data may be NULL, which stands for well-aligned memory on its `device`, or else on
 * the first GPU. After a failure, *plan is NULL. */
tegula_status tegula_plan_create(const tegula_product* product, tegula_plan** plan);

/* `product` may differ from the planned one in its data, alpha, beta, stream and workspace. */
tegula_status tegula_plan_run(const tegula_plan* plan, const tegula_product* product);

/* Often 0. */
size_t tegula_plan_workspace_size(const tegula_plan* plan);

/* The problem, tile, pipeline and kernel, and why. It is valid as long as the plan. */
const char* tegula_plan_describe(const tegula_plan* plan);

/* `plan` may be NULL. */
void tegula_plan_destroy(tegula_plan* plan);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
