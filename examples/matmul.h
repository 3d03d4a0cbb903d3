/* The compute of the weight-streaming example: cuBLAS on an NVIDIA GPU, else a C kernel. */
#ifndef WEIR_EXAMPLES_MATMUL_H
#define WEIR_EXAMPLES_MATMUL_H

#include <weir/weir.h>

typedef struct matmul matmul;

/* Works on cuda:0 if that and cuBLAS are there, else on the host. Gives the device, opened. */
matmul *matmul_create(weir_device **out_device);
void matmul_destroy(matmul *m);

/* Enqueues `output[t][i] = sum over j of weights[i][j] * input[t][j]`, on dense floats. The weights
 * are square. */
weir_status matmul_enqueue(matmul *m, weir_stream *stream, const weir_view *weights,
                           const weir_view *input, const weir_view *output);

#endif
