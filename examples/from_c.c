/* cc from_c.c $(pkg-config --cflags --libs tegula)
 *
 * The data is in host memory, so the CPU multiplies it. Pointers from cudaMalloc run on their GPU.
 */
#include <stdio.h>
#include <stdlib.h>

#include <tegula/tegula.h>

static void check(tegula_status status) {
  if (status == TEGULA_OK) return;
  fprintf(stderr, "%s\n", tegula_last_error());
  exit(1);
}

static tegula_matrix row_major(const float* data, int64_t rows, int64_t columns) {
  const tegula_matrix matrix = {data, TEGULA_F32, rows, columns, columns, 1, 0};
  return matrix;
}

int main(void) {
  const float x[] = {1, 2, 3, 4, 5, 6};
  const float bias[] = {-50, 1};
  float y[4];

  /* As in BLAS: x is a column-major 2 x 3 matrix, and then a 3 x 2 one. */
  check(tegula_gemm('N', 'N', 2, 2, 3, 1, x, 2, x, 3, 0, y, 2, TEGULA_F32, TEGULA_F32, NULL));
  printf("BLAS: %g %g %g %g\n", y[0], y[1], y[2], y[3]);

  /* A layer with a bias and an activation, planned once. */
  tegula_product layer = TEGULA_PRODUCT_INIT;
  layer.a = row_major(x, 2, 3);
  layer.b = row_major(x, 3, 2);
  layer.d = row_major(y, 2, 2);
  layer.bias = row_major(bias, 1, 2);
  layer.activation = TEGULA_RELU;
  tegula_plan* plan = NULL;
  check(tegula_plan_create(&layer, &plan));
  check(tegula_plan_run(plan, &layer));
  tegula_plan_destroy(plan);
  printf("layer: %g %g %g %g\n", y[0], y[1], y[2], y[3]);

  if (tegula_gemm('N', 'N', 2, 2, 3, 1, x, 1, x, 3, 0, y, 2, TEGULA_F32, TEGULA_F32, NULL))
    printf("error: %s\n", tegula_last_error());
  return 0;
}
