/* The kernels of gemm.mlir, for the model: codegen run gemm.mlir --kernel gemm_kernels.c */
#include <stdint.h>

enum { EDGE = 32 };

void zero(int32_t *c)
{
    for (int k = 0; k < EDGE * EDGE; k++) {
        c[k] = 0;
    }
}

void multiply_add(const int16_t *a, const int16_t *b, int32_t *c)
{
    for (int row = 0; row < EDGE; row++) {
        for (int k = 0; k < EDGE; k++) {
            for (int column = 0; column < EDGE; column++) {
                c[row * EDGE + column] += a[row * EDGE + k] * b[k * EDGE + column];
            }
        }
    }
}
