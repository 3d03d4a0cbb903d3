/* cuBLAS, opened at run time: the matrix products that stand for a model beside a swap. */
#ifndef WEIR_BENCH_BLAS_H
#define WEIR_BENCH_BLAS_H

#include "tools/bench/bench.h"

/* Weights of m x k, applied to n tokens, in half precision. */
typedef struct product {
    size_t m, n, k;
} product;

typedef struct blas {
    weir_stream *stream; /* On which it works. */
    weir_buffer *weights, *input, *output;
    void *handle;
    int (*destroy)(void *handle);
    int (*set_multiprocessors)(void *handle, int count);
    /* cublasGemmEx, whose parameters are not ours to shorten. */
    int (*gemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                const void *alpha, const void *a, int a_type, int lda, const void *b, int b_type,
                int ldb, const void *beta, void *c, int c_type, int ldc, int compute_type,
                int algorithm);
} blas;

/* Starts cuBLAS for the running case, with random weights for each of some products. If there is
 * no cuBLAS it marks the case as skipped, and gives NULL. */
weir_status blas_start(bench *b, const product *products, size_t count, blas **out_blas);

/* Enqueues each of the products that it was started with. */
weir_status blas_multiply(const blas *library, const product *products, size_t count);

#endif
