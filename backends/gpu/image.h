/* Images of device code. Drivers take no size with one, so we check that it is not cut short. */
#ifndef WEIR_GPU_IMAGE_H
#define WEIR_GPU_IMAGE_H

#include <string.h>
#include <weir/status.h>

typedef struct wr_gpu_image {
    const unsigned char *bytes;
    size_t size;
} wr_gpu_image;

typedef enum wr_gpu_format {
    WR_GPU_PTX,
    WR_GPU_CUBIN,
    WR_GPU_FATBIN,
    WR_GPU_CODE_OBJECT,
    WR_GPU_BUNDLE,
    WR_GPU_COMPRESSED_BUNDLE
} wr_gpu_format;

static inline bool wr_gpu_begins_with(wr_gpu_image image, const char *start)
{
    return image.size >= strlen(start) && memcmp(image.bytes, start, strlen(start)) == 0;
}

/* weir's own kernels, where they are built. embed.sh writes these functions. */
wr_gpu_image wr_cuda_kernels(void);
wr_gpu_image wr_hip_kernels(void);

/* Tells an image's format, or answers WEIR_MALFORMED if a part of it lies past its end. */
weir_status wr_gpu_image_check(wr_gpu_image image, wr_gpu_format *out_format);

/* Such as "a cubin". */
const char *wr_gpu_format_name(wr_gpu_format format);

/* Whether a checked bundle has code for a processor, named as in "gfx90a". */
bool wr_gpu_bundle_holds(wr_gpu_image bundle, const char *processor);

/* A checked bundle's code object for a processor, else its first. Zero if it has none. */
wr_gpu_image wr_gpu_bundle_code(wr_gpu_image bundle, const char *processor);

#endif
