/* cuBLAS is opened at run time only so that the example builds and runs without a CUDA toolkit. A
 * real program would include its header and link it. */
#include "matmul.h"

#include "example.h"

struct matmul {
    weir_kernel *kernel; /* On the host. Otherwise the rest is set. */
    void *handle;
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    int (*sgemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                 const float *alpha, const float *a, int lda, const float *b, int ldb,
                 const float *beta, float *c, int ldc);
};

static bool start_cublas(matmul *m)
{
    void *library = dlopen("libcublas.so.13", RTLD_NOW);
    if (!library)
        library = dlopen("libcublas.so.12", RTLD_NOW);
    return library && find_function(library, "cublasCreate_v2", &m->create) &&
           find_function(library, "cublasDestroy_v2", &m->destroy) &&
           find_function(library, "cublasSetStream_v2", &m->set_stream) &&
           find_function(library, "cublasSgemm_v2", &m->sgemm) && m->create(&m->handle) == 0;
}

/* A block is one token, and its threads are the outputs. */
static weir_status multiply_token(const weir_block *block, void *const *arguments)
{
    const size_t width = block->size[0], first = block->index[0] * width;
    const float *weights = *(const float **)arguments[0];
    const float *input = *(const float **)arguments[1] + first;
    float *output = *(float **)arguments[2] + first;
    for (size_t i = 0; i < width; i++) {
        float sum = 0;
        for (size_t j = 0; j < width; j++)
            sum += weights[i * width + j] * input[j];
        output[i] = sum;
    }
    return WEIR_OK;
}

matmul *matmul_create(weir_device **out_device)
{
    matmul *m = calloc(1, sizeof *m);
    if (!m)
        fail("out of memory");
    if (weir_device_open("cuda:0", NULL, out_device) == WEIR_OK) {
        if (start_cublas(m))
            return m;
        fputs("cuBLAS is missing or does not start, so this runs on the host\n", stderr);
        weir_device_release(*out_device);
    }
    check(weir_device_open("host", NULL, out_device));
    check(weir_kernel_create_host(*out_device, "multiply", multiply_token, &m->kernel));
    return m;
}

void matmul_destroy(matmul *m)
{
    if (m->handle)
        m->destroy(m->handle);
    weir_kernel_release(m->kernel);
    free(m);
}

static weir_argument argument_of(const weir_view *view, weir_access access)
{
    return (weir_argument){view->buffer, view->offset, .access = access,
                           .size = (size_t)(view->shape[0] * view->strides[0])};
}

static float *address_of(const weir_view *view)
{
    return (float *)weir_buffer_device_address(view->buffer) + view->offset / sizeof(float);
}

weir_status matmul_enqueue(matmul *m, weir_stream *stream, const weir_view *weights,
                           const weir_view *input, const weir_view *output)
{
    const int tokens = (int)input->shape[0], width = (int)input->shape[1];
    if (m->kernel) {
        const weir_argument arguments[] = {argument_of(weights, WEIR_READ),
                                           argument_of(input, WEIR_READ),
                                           argument_of(output, WEIR_WRITE)};
        const weir_launch launch = {.struct_size = sizeof launch,
                                    .grid = {(uint32_t)tokens},
                                    .block = {(uint32_t)width},
                                    .arguments = arguments,
                                    .argument_count = 3};
        return weir_stream_launch(stream, m->kernel, &launch);
    }
    enum {
        PLAIN = 0,
        TRANSPOSED = 1
    };
    const float one = 1, zero = 0;
    int result = m->set_stream(m->handle, weir_stream_native(stream));
    if (result == 0)
        result =
            m->sgemm(m->handle, TRANSPOSED, PLAIN, width, tokens, width, &one, address_of(weights),
                     width, address_of(input), width, &zero, address_of(output), width);
    return result == 0 ? WEIR_OK : weir_error_set(WEIR_DRIVER_ERROR, result, "cuBLAS failed");
}
