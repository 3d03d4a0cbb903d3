/* Device code as bytes. Drivers take no size with an image, so we check that it is whole. */
#ifndef WEIR_GPU_IMAGE_H
#define WEIR_GPU_IMAGE_H

#include <weir/status.h>

typedef struct wr_gpu_image {
    const unsigned char *bytes;
    size_t size;
} wr_gpu_image;

#endif
