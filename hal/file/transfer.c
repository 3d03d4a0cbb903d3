/*
 * A thread takes one part at a time: the extents that lie in one aligned window of a file. It moves
 * them in requests, each of which is one system call for neighbouring extents. A request for
 * several extents, or a direct one, goes through the thread's own bounce buffer.
 */
#include "hal/file/transfer.h"

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/block.h"
#include "hal/base/workers.h"
#include "hal/file/io.h"

#include <string.h>
#include <sys/mman.h>

enum {
    WINDOW = 2 << 20, /* A huge page. */
    PARTS_AT_ONCE = 256,
    GAPS_IN_A_PART = 32, /* So that the many small requests of one window are shared out too. */
    /* From the cache, a gap is read along if that is cheaper than another call, and an extent is
     * read by itself if that is cheaper than copying it twice. */
    SHORT_GAP = 1 << 10,
    LONG_EXTENT = 16 << 10,
    LONG_REQUEST = 128 << 10 /* That is worth writing past a cache. */
};

/* A byte among the extents of a transfer. */
typedef struct extent_cursor {
    const wr_file_extent *block;
    wr_cursor cursor;
    int64_t passed; /* Bytes of the extent. */
} extent_cursor;

typedef struct window_part {
    extent_cursor start;
    int64_t extents;
    bool on_disk; /* As opposed to in the page cache. */
} window_part;

typedef struct transfer_state {
    const wr_file_transfer *transfer;
    window_part parts[PARTS_AT_ONCE];
    wr_first_error outcome;
} transfer_state;

/* The extent that begins at a position, as far as it stays in its window. */
static inline wr_file_extent extent_at(const extent_cursor *at)
{
    const wr_file_extent *block = at->block;
    const int64_t offset = block->offset + at->cursor.src + at->passed;
    return (wr_file_extent){block->file, offset, block->memory + at->cursor.dst + at->passed,
                            WR_MIN(block->size - at->passed, WINDOW - offset % WINDOW)};
}

static inline void advance(const wr_file_transfer *transfer, extent_cursor *at, int64_t size)
{
    at->passed += size;
    if (at->passed < at->block->size)
        return;
    at->passed = 0;
    at->block += !wr_cursor_next(&at->cursor, transfer->axes, transfer->rank);
}

static pthread_key_t bounce_key;
static bool has_bounce_key;

static void create_bounce_key(void)
{
    has_bounce_key = pthread_key_create(&bounce_key, free) == 0;
}

/* A window's worth of memory, which lasts as long as the thread. It had better be one huge page,
 * since a disk takes only so many separate pages in a request. */
static weir_status find_bounce(char **out_bounce)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_bounce_key);
    *out_bounce = has_bounce_key ? pthread_getspecific(bounce_key) : NULL;
    if (*out_bounce)
        return WEIR_OK;
    *out_bounce = aligned_alloc(WINDOW, WINDOW);
    if (*out_bounce)
        (void)madvise(*out_bounce, WINDOW, MADV_HUGEPAGE);
    if (*out_bounce && has_bounce_key && pthread_setspecific(bounce_key, *out_bounce) == 0)
        return WEIR_OK;
    free(*out_bounce);
    return wr_fail(WEIR_OUT_OF_MEMORY, "cannot allocate %d bytes for a file's blocks", WINDOW);
}

typedef struct file_request {
    extent_cursor start;
    int64_t extents;
    wr_file_range range;
} file_request;

static bool can_join(const file_request *so_far, wr_file_extent next, bool writes, bool direct)
{
    const wr_file_range range = so_far->range;
    if (writes)
        return next.offset == range.end;
    if (next.offset < range.first)
        return false;
    if (direct)
        return next.offset / WR_DISK_BLOCK <= (range.end - 1) / WR_DISK_BLOCK + 1;
    return next.offset - range.end <= SHORT_GAP && next.size < LONG_EXTENT &&
           range.end - range.first < so_far->extents * LONG_EXTENT;
}

/* Takes as many of the next `most` extents as make one request. */
static file_request take_request(const wr_file_transfer *transfer, extent_cursor *at, int64_t most,
                                 bool direct)
{
    wr_file_extent next = extent_at(at);
    file_request taken = {*at, 0, {next.file, next.offset, next.offset}};
    for (;;) {
        taken.range.end = WR_MAX(taken.range.end, next.offset + next.size);
        advance(transfer, at, next.size);
        if (++taken.extents == most)
            return taken;
        next = extent_at(at);
        if (!can_join(&taken, next, transfer->writes, direct))
            return taken;
    }
}

/* `bytes` stands for the request's range. */
static void exchange(const wr_file_transfer *transfer, const file_request *asked, char *bytes,
                     bool uncached)
{
    extent_cursor at = asked->start;
    for (int64_t i = 0; i < asked->extents; i++) {
        const wr_file_extent next = extent_at(&at);
        void *image = bytes + (next.offset - asked->range.first);
        void *dst = transfer->writes ? image : next.memory;
        const void *src = transfer->writes ? next.memory : image;
        if (uncached)
            wr_copy_uncached(dst, src, (size_t)next.size);
        else
            memcpy(dst, src, (size_t)next.size);
        advance(transfer, &at, next.size);
    }
}

static weir_status serve(const wr_file_transfer *transfer, const file_request *asked, bool direct)
{
    const wr_file_range range = asked->range;
    const bool is_long = range.end - range.first >= LONG_REQUEST;
    char *bytes;
    direct = direct && (is_long || !transfer->writes);
    /* A disk, like any device, reads slowly from a core's cache. */
    const bool uncached = transfer->writes ? direct : transfer->crowded && is_long;
    if (asked->extents == 1 && !direct && !uncached)
        return (transfer->writes ? wr_range_write
                                 : wr_range_read)(range, extent_at(&asked->start).memory, false);
    WR_TRY(find_bounce(&bytes));
    bytes += range.first % WR_DISK_BLOCK;
    if (!transfer->writes)
        WR_TRY(wr_range_read(range, bytes, direct));
    exchange(transfer, asked, bytes, uncached);
    return transfer->writes ? wr_range_write(range, bytes, direct) : WEIR_OK;
}

static void move_part(void *context, size_t index, unsigned worker)
{
    transfer_state *work = context;
    const window_part *taken = &work->parts[index];
    const bool direct = taken->on_disk && taken->start.block->file->direct;
    extent_cursor at = taken->start;
    (void)worker;
    for (int64_t left = taken->extents; left > 0 && !work->outcome.failed;) {
        const file_request asked = take_request(work->transfer, &at, left, direct);
        const weir_status status = serve(work->transfer, &asked, direct);
        wr_first_error_note(&work->outcome, status);
        left -= asked.extents;
    }
}

static window_part take_part(const wr_file_transfer *transfer, extent_cursor *at,
                             const wr_file_extent *end)
{
    const wr_file_extent first = extent_at(at);
    wr_file_range range = {first.file, first.offset, first.offset};
    window_part taken = {*at};
    for (int gaps = 0; at->block != end; taken.extents++) {
        const wr_file_extent next = extent_at(at);
        gaps += next.offset - range.end >= 2 * (int64_t)WR_DISK_BLOCK;
        if (next.file != first.file || next.offset / WINDOW != first.offset / WINDOW ||
            gaps == GAPS_IN_A_PART)
            break;
        range.end = WR_MAX(range.end, next.offset + next.size);
        advance(transfer, at, next.size);
    }
    taken.on_disk = transfer->writes ? first.file->direct : !wr_range_is_cached(range);
    return taken;
}

weir_status wr_file_transfer_run(const wr_file_transfer *transfer)
{
    if (transfer->blocks.count == 0)
        return WEIR_OK;
    const wr_file_extent *end = transfer->blocks.items + transfer->blocks.count;
    const unsigned processors = wr_worker_count(0);
    extent_cursor at = {transfer->blocks.items};
    transfer_state work; /* Its parts are too many to clear. */
    work.transfer = transfer;
    atomic_init(&work.outcome.failed, false);
    while (at.block != end && !work.outcome.failed) {
        unsigned threads = WR_MIN(processors, WR_CACHE_THREADS);
        size_t count = 0;
        for (; count < PARTS_AT_ONCE && at.block != end; count++) {
            work.parts[count] = take_part(transfer, &at, end);
            threads = work.parts[count].on_disk ? WR_DISK_THREADS : threads;
        }
        wr_parallel_for(count, transfer->threads ? WR_MIN(transfer->threads, threads) : threads,
                        move_part, &work);
    }
    return wr_first_error_raise(&work.outcome);
}

static int by_place_in_file(const void *left, const void *right)
{
    const wr_file_extent *a = left;
    const wr_file_extent *b = right;
    if (a->file != b->file)
        return (uintptr_t)a->file < (uintptr_t)b->file ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

void wr_file_transfer_sort(wr_file_transfer *transfer)
{
    wr_file_extent *blocks = transfer->blocks.items;
    if (transfer->blocks.count < 2)
        return;
    qsort(blocks, transfer->blocks.count, sizeof *blocks, by_place_in_file);
    wr_file_extent *last = blocks;
    for (const wr_file_extent *next = blocks + 1; next < blocks + transfer->blocks.count; next++) {
        if (transfer->rank == 0 && next->file == last->file &&
            next->offset == last->offset + last->size && next->memory == last->memory + last->size)
            last->size += next->size;
        else
            *++last = *next;
    }
    transfer->blocks.count = (size_t)(last - blocks) + 1;
}
