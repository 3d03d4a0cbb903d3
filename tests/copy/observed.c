/* Observers are told of just the bytes that a copy touches, by whichever method it goes. */
#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"
#include "hal/core/observer.h"
#include "tests/copy/world.h"

#include <stdlib.h>

enum {
    PAGES = 64,
    PAGE_SIZE = 200,
    SIZE = PAGES * PAGE_SIZE,
    INEXACT = 4 /* Beside the bits of weir_access. */
};

/* What each byte of the destination, the source and the table has been said to undergo. */
static weir_buffer *watched[3];
static unsigned char told[3][SIZE];
static unsigned char expected[3][SIZE];

static void mark(unsigned char *marks, const weir_view *view, unsigned bits)
{
    static unsigned char dense[2 * SIZE];
    CHECK(view_size(view) <= sizeof dense);
    walk_view(view, marks, dense, false);
    for (size_t i = 0; i < view_size(view); i++)
        dense[i] |= (unsigned char)bits;
    walk_view(view, marks, dense, true);
}

static void notify(wr_observer *observer, const wr_notice *notice)
{
    (void)observer;
    for (size_t i = 0; notice->kind == WR_NOTICE_TOUCH && i < WR_COUNT(watched); i++)
        if (notice->use->view.buffer == watched[i])
            mark(told[i], &notice->use->view, notice->use->access | (notice->exact ? 0 : INEXACT));
}

static void destroy(wr_observer *observer)
{
    free(observer);
}

static void observe(weir_device *device)
{
    wr_observer *observer = must_allocate(sizeof *observer);
    *observer = (wr_observer){notify, NULL, destroy};
    wr_device_observe(device, observer);
}

static void check_and_forget(void)
{
    CHECK_BYTES(told, expected, sizeof told);
    memset(told, 0, sizeof told);
    memset(expected, 0, sizeof expected);
}

static void expect_piece(const weir_piece *piece)
{
    memset(expected[0] + piece->dst_offset, WEIR_WRITE, piece->size);
    memset(expected[1] + piece->src_offset, WEIR_READ, piece->size);
}

static void views_and_pieces(world *place, const weir_copy_options *options)
{
    const weir_view dst = {watched[0], 10, 2, 2, {50, 60}, {2, 150}};
    const weir_view src = {watched[1], 12000, 2, 2, {50, 60}, {-200, 2}};
    const weir_piece pieces[] = {{watched[0], 5, watched[1], 900, 70},
                                 {watched[0], 500, watched[1], 1, 3}};
    CHECK_OK(weir_stream_copy_view(place->stream, &dst, &src, options));
    mark(expected[0], &dst, WEIR_WRITE);
    mark(expected[1], &src, WEIR_READ);
    check_and_forget();
    CHECK_OK(weir_stream_copy_batch(place->stream, pieces, 2, options));
    expect_piece(&pieces[0]);
    expect_piece(&pieces[1]);
    check_and_forget();
    CHECK_OK(weir_stream_copy(place->stream, watched[0], 5, watched[1], 900, 70));
    expect_piece(&pieces[0]);
    check_and_forget();
}

static const int32_t entries[SIZE / 4] = {9, -1, 3};

/* Half of each page, so that a span would say too much. */
static void pages(world *place, const weir_copy_options *options)
{
    const weir_view dst = {watched[0], 0, PAGE_SIZE / 2, 1, {PAGES}, {PAGE_SIZE}};
    weir_view src = {watched[1], 0, PAGE_SIZE / 2, 1, {PAGES}, {PAGE_SIZE}};
    weir_page_copy copy = {sizeof copy, .dst_table = {entries, .type = WEIR_S32}, .count = 3};
    CHECK_OK(weir_pages_create(&dst, 1, 0, WEIR_NO_AXIS, &copy.dst));
    CHECK_OK(weir_pages_create(&src, 1, 0, WEIR_NO_AXIS, &copy.src));
    CHECK_OK(weir_stream_copy_pages(place->stream, &copy, options));
    expect_piece(&(weir_piece){NULL, 9 * PAGE_SIZE, NULL, 0, PAGE_SIZE / 2});
    expect_piece(&(weir_piece){NULL, 3 * PAGE_SIZE, NULL, 2 * PAGE_SIZE, PAGE_SIZE / 2});
    check_and_forget();

    copy.dst_table = (weir_page_table){.buffer = watched[2], .type = WEIR_S32};
    CHECK_OK(weir_stream_copy_pages(place->stream, &copy, options));
    src.shape[0] = 3;
    mark(expected[0], &dst, WEIR_WRITE | INEXACT);
    mark(expected[1], &src, WEIR_READ | INEXACT);
    memset(expected[2], WEIR_READ, 3 * sizeof *entries);
    check_and_forget();
    weir_pages_release(copy.dst);
    weir_pages_release(copy.src);
}

static void touches_are_exact(weir_device *device)
{
    observe(device);
    for (memory_kind kind = ON_DEVICE; kind < MEMORY_KINDS; kind++) {
        world place;
        world_begin(&place, device, kind);
        const weir_copy_options options = {sizeof options, .staging_bytes = 6000};
        watched[0] = world_add(&place, ON_DEVICE, SIZE)->buffer;
        watched[1] = world_add(&place, kind, SIZE)->buffer;
        watched[2] = world_add_bytes(&place, ON_DEVICE, entries, SIZE)->buffer;
        views_and_pieces(&place, &options);
        pages(&place, &options);
        CHECK_OK(weir_stream_synchronize(place.stream));
        read_buffer(watched[0], 0, place.areas[0].model, SIZE);
        world_end(&place);
    }
}

int main(void)
{
    RUN_EVERYWHERE(touches_are_exact);
    return tap_finish();
}
