#include "bindings/pjrt/packed.h"

#include <stdlib.h>
#include <weir/copy.h>

/* Visits the elements of the caller's array in row-major order. */
typedef struct packed_cursor {
    weir_shape shape;
    wr_pjrt_host_array array;
    unsigned width; /* Of an element, in bits. */
    int64_t coordinates[WEIR_MAX_RANK];
    int64_t offset;
} packed_cursor;

typedef struct unpacking {
    packed_cursor dst;
    weir_buffer *staging;
    const uint8_t *bytes; /* Its address, since a callback in a stream may not ask. */
} unpacking;

static uint8_t *next_element(packed_cursor *at)
{
    uint8_t *element = (uint8_t *)at->array.first + at->offset;
    for (uint32_t axis = at->shape.rank; axis-- > 0;) {
        if (++at->coordinates[axis] < at->shape.dimensions[axis]) {
            at->offset += at->array.strides[axis];
            break;
        }
        at->offset -= (at->coordinates[axis] - 1) * at->array.strides[axis];
        at->coordinates[axis] = 0;
    }
    return element;
}

static void pack(uint8_t *bytes, packed_cursor *src)
{
    const unsigned width = src->width;
    unsigned bits = 0;
    unsigned held = 0;
    for (size_t left = wr_pjrt_element_count(&src->shape); left > 0; left--) {
        bits |= (*next_element(src) & ((1U << width) - 1)) << held;
        held += width;
        if (held >= 8) {
            *bytes++ = (uint8_t)bits;
            bits >>= 8;
            held -= 8;
        }
    }
    if (held > 0)
        *bytes = (uint8_t)bits;
}

static weir_status unpack(void *user)
{
    unpacking *job = user;
    const unsigned width = job->dst.width;
    unsigned bits = 0;
    unsigned held = 0;
    for (size_t left = wr_pjrt_element_count(&job->dst.shape); left > 0; left--) {
        if (held < width) {
            bits |= (unsigned)*job->bytes++ << held;
            held += 8;
        }
        *next_element(&job->dst) = (uint8_t)(bits & ((1U << width) - 1));
        bits >>= width;
        held -= width;
    }
    return WEIR_OK;
}

static void end_unpacking(void *user)
{
    unpacking *job = user;
    weir_buffer_release(job->staging);
    free(job);
}

weir_status wr_pjrt_upload_packed(weir_stream *stream, const weir_shape *shape, weir_buffer *dst,
                                  const wr_pjrt_host_array *src)
{
    const size_t size = wr_pjrt_stored_size(shape);
    uint8_t *bytes = wr_pjrt_allocate(size, 1);
    if (!bytes)
        return WEIR_OUT_OF_MEMORY;
    pack(bytes, &(packed_cursor){*shape, *src, weir_type_bits(shape->type)});
    const weir_status status = weir_stream_upload(stream, dst, 0, bytes, size);
    free(bytes);
    return status;
}

weir_status wr_pjrt_download_packed(weir_stream *stream, const weir_shape *shape,
                                    const wr_pjrt_host_array *dst, weir_buffer *src)
{
    const size_t size = wr_pjrt_stored_size(shape);
    unpacking *job = wr_pjrt_allocate(1, sizeof *job);
    if (!job)
        return WEIR_OUT_OF_MEMORY;
    job->dst = (packed_cursor){*shape, *dst, weir_type_bits(shape->type)};
    weir_status status =
        weir_buffer_allocate(weir_stream_device(stream), WEIR_MEMORY_PINNED, size, &job->staging);
    if (status == WEIR_OK) {
        job->bytes = weir_buffer_host_address(job->staging);
        status = weir_stream_copy(stream, job->staging, 0, src, 0, size);
    }
    if (status == WEIR_OK)
        status = weir_stream_add_callback(stream, unpack, job, end_unpacking);
    if (status != WEIR_OK)
        end_unpacking(job);
    return status;
}
