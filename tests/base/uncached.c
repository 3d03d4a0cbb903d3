/* Copies that are long enough to be written past the caches. */
#include "hal/base/cpu/execute.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"

#include <string.h>

enum {
    ROOM = 5 << 20
};

static unsigned char source[ROOM], actual[ROOM], expected[ROOM];

static void copy_rows(rng *random, int64_t width, int64_t height)
{
    const size_t to = rng_below(random, 128), from = rng_below(random, 128);
    const weir_descriptor_axis down = {.count = height,
                                       .dst_stride = width + rng_below(random, 70),
                                       .src_stride = width + rng_below(random, 70)};
    const weir_descriptor_move move = {.count = 1,
                                       .view_count = 1,
                                       .extent = width,
                                       .rank = height > 1,
                                       .axes = {down},
                                       .dst.address = (uintptr_t)(actual + to),
                                       .src.address = (uintptr_t)(source + from)};
    memset(actual, 0, ROOM);
    memset(expected, 0, ROOM);
    for (int64_t row = 0; row < height; row++)
        memcpy(expected + to + row * down.dst_stride, source + from + row * down.src_stride,
               (size_t)width);
    wr_cpu_execute(
        &(weir_descriptor){.flags = WEIR_DESCRIPTOR_REMOTE_DST, .move_count = 1, .moves = &move});
    CHECK_BYTES(actual, expected, ROOM);
}

static void rows_arrive_whatever_their_alignment(void)
{
    static const int64_t widths[] = {4032, 4096, 300000, 3 << 20};
    rng random = {1};
    for (size_t i = 0; i < ROOM; i++)
        source[i] = (unsigned char)(1 + rng_below(&random, 255));
    for (unsigned i = 0; i < COUNT_OF(widths) * tap_cases(10); i++) {
        const int64_t width = widths[i % COUNT_OF(widths)] + rng_below(&random, 130);
        tap_context("case %u", i);
        copy_rows(&random, width, (4 << 20) / width);
    }
}

int main(void)
{
    RUN(rows_arrive_whatever_their_alignment);
    return tap_finish();
}
