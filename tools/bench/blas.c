#include "tools/bench/blas.h"

#include "tools/bench/data.h"

#include <string.h>

enum {
    HALF = 2, /* Bytes. */
    RANDOM_BYTES = 32 * MIB
};

/* Random halves below 2 in size: none is infinite or NaN, and they draw power as real ones do. */
static void generate_halves(const void *unused, size_t offset, size_t size, uint8_t *out)
{
    generate_random(unused, offset, size, out);
    for (size_t i = 1; i < size; i += HALF)
        out[i] &= 0xbf;
}

/* Repeating `random` is much quicker than generating more. */
static weir_status create_matrix(bench *b, weir_buffer *random, size_t elements,
                                 weir_buffer **out_buffer)
{
    const size_t size = (HALF * elements + RANDOM_BYTES - 1) / RANDOM_BYTES * RANDOM_BYTES;
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, size, out_buffer));
    for (size_t offset = 0; offset < size; offset += RANDOM_BYTES)
        TRY(weir_stream_copy(b->stream, *out_buffer, offset, random, 0, RANDOM_BYTES));
    return weir_stream_synchronize(b->stream);
}

static weir_status create_matrices(bench *b, const product *products, size_t count, blas *library)
{
    size_t weights = 0, input = 0, output = 0;
    for (const product *p = products; p < products + count; p++) {
        weights += p->m * p->k;
        input += p->k * p->n;
        output += p->m * p->n;
    }
    weir_buffer *random = NULL;
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, RANDOM_BYTES, &random));
    TRY(write_content(b, &(content){&random, 1, generate_halves, NULL}));
    TRY(create_matrix(b, random, weights, &library->weights));
    TRY(create_matrix(b, random, input, &library->input));
    return create_matrix(b, random, output, &library->output);
}

static void release_blas(void *object)
{
    const blas *library = object;
    library->destroy(library->handle);
}

weir_status blas_start(bench *b, const product *products, size_t count, blas **out_blas)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11",
                                        NULL};
    int (*create)(void **handle) = NULL;
    int (*set_stream)(void *handle, void *stream) = NULL;
    const char *backend = NULL;
    *out_blas = NULL;
    TRY(weir_device_query_text(b->device, WEIR_DEVICE_BACKEND, &backend));
    if (strcmp(backend, "cuda") != 0)
        return bench_skip(b, "cuBLAS needs a CUDA device");
    blas *library = bench_array(b, 1, sizeof *library);
    if (!library)
        return WEIR_OUT_OF_MEMORY;
    void *file = open_library(names);
    if (!file || !find_function(file, "cublasCreate_v2", &create) ||
        !find_function(file, "cublasSetStream_v2", &set_stream) ||
        !find_function(file, "cublasDestroy_v2", &library->destroy) ||
        !find_function(file, "cublasSetSmCountTarget", &library->set_multiprocessors) ||
        !find_function(file, "cublasGemmEx", &library->gemm))
        return bench_skip(b, "libcublas.so.13, .12 or .11 is not on the library path");

    TRY(create_matrices(b, products, count, library));
    TRY(bench_stream(b, &library->stream));
    TRY(driver_status(create(&library->handle), "start cuBLAS"));
    TRY(bench_own(b, library, release_blas));
    *out_blas = library;
    return driver_status(set_stream(library->handle, weir_stream_native(library->stream)),
                         "give cuBLAS a stream");
}

weir_status blas_multiply(const blas *library, const product *products, size_t count)
{
    enum {
        PLAIN = 0,
        TRANSPOSED = 1,
        F16 = 2,
        COMPUTE_F32 = 68,
        DEFAULT_ALGORITHM = -1
    };
    const float one = 1, zero = 0;
    const char *weights = weir_buffer_device_address(library->weights);
    for (const product *p = products; p < products + count; p++) {
        const int m = (int)p->m, n = (int)p->n, k = (int)p->k;
        TRY(driver_status(library->gemm(library->handle, TRANSPOSED, PLAIN, m, n, k, &one, weights,
                                        F16, k, weir_buffer_device_address(library->input), F16, k,
                                        &zero, weir_buffer_device_address(library->output), F16, m,
                                        COMPUTE_F32, DEFAULT_ALGORITHM),
                          "multiply"));
        weights += HALF * p->m * p->k;
    }
    return WEIR_OK;
}
