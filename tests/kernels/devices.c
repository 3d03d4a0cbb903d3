/* Layout changes that reach each kernel for planes, in buffers with no byte to spare. */
#include "tests/support/devices.h"
#include "tests/support/random.h"

#include <weir/copy.h>

#include <stdlib.h>
#include <string.h>

/* Transposes each of two matrices. If `repeats`, the rows of each are all one row in memory. */
static void check_transpose(weir_stream *stream, uint32_t unit, int64_t rows, int64_t columns,
                            bool repeats)
{
    const size_t count = (size_t)(rows * columns), size = 2 * count * unit;
    const size_t row_step = repeats ? 0 : (size_t)columns;
    unsigned char *given = malloc(3 * size);
    CHECK(given);
    unsigned char *expected = given + size, *got = expected + size;
    tap_context("%lld x %lld of %u bytes", (long long)rows, (long long)columns, unit);
    rng_fill(&(rng){size}, given, size);
    for (size_t at = 0; at < 2 * count; at++) {
        const size_t row = at % (size_t)rows, column = at % count / (size_t)rows;
        const size_t origin = at / count * count + row * row_step + column;
        memcpy(expected + at * unit, given + origin * unit, unit);
    }

    weir_view dst, src;
    weir_buffer *to = new_buffer(weir_stream_device(stream), WEIR_MEMORY_DEVICE, size);
    weir_buffer *from = new_buffer(weir_stream_device(stream), WEIR_MEMORY_DEVICE, size);
    write_buffer(from, 0, given, size);
    CHECK_OK(weir_view_dense(from, 0, unit, 3, (int64_t[]){2, rows, columns}, &src));
    src.strides[1] = (int64_t)(row_step * unit);
    CHECK_OK(weir_view_permute(&src, (uint32_t[]){0, 2, 1}));
    CHECK_OK(weir_view_dense(to, 0, unit, 3, src.shape, &dst));
    CHECK_OK(weir_stream_copy_view(stream, &dst, &src, NULL));
    CHECK_OK(weir_stream_synchronize(stream));
    read_buffer(to, 0, got, size);
    CHECK_BYTES(got, expected, size);
    weir_buffer_release(from);
    weir_buffer_release(to);
    free(given);
}

static void transposes_of_each_shape_and_size(weir_device *device)
{
    static const int64_t small[][2] = {{3, 400}, {400, 3}, {48, 40}, {48, 41},
                                       {41, 48}, {37, 41}, {37, 2}};
    weir_stream *stream = new_stream(device);
    for (uint32_t unit = 1; unit <= 16; unit *= 2) {
        for (size_t at = 0; at < COUNT_OF(small); at++)
            check_transpose(stream, unit, small[at][0], small[at][1], false);
        check_transpose(stream, unit, 1504, 1024 / unit, false);
        check_transpose(stream, unit, 2209, 1024 / unit + 1, false);
    }
    weir_stream_release(stream);
}

static void elements_are_repeated(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    for (uint32_t unit = 1; unit <= 16; unit *= 2)
        for (int64_t times = 2; times <= 9; times++)
            check_transpose(stream, unit, times, 1000 + times % 3, true);
    weir_stream_release(stream);
}

int main(void)
{
    RUN_ON_DEVICES(transposes_of_each_shape_and_size);
    RUN_ON_DEVICES(elements_are_repeated);
    return tap_finish();
}
