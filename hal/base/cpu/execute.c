#include "hal/base/cpu/execute.h"

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/convert.h"
#include "hal/base/cpu/serial.h"
#include "hal/base/cpu/strip.h"
#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"
#include "hal/base/workers.h"

#include <fenv.h>
#include <string.h>
#include <time.h>

enum {
    STEP_BYTES = 1 << 19, /* A thread's share at a time. Waking one for less does not pay. */
    ITEM_BYTES = 64,      /* What finding an item costs, in bytes that could be moved instead. */
    MIN_TOGETHER = 4,     /* Items. A step that is longer than one has only whole ones. */
    BAND_ITEMS = 1024,    /* The most columns in a step, */
    MIN_BAND = 128,       /* and the fewest elements of each. */
    LIST_COUNT = 7,
    /* The least that is written past the caches: for a device to read, and for anyone. */
    UNCACHED_REMOTE_BYTES = 2 << 20,
    UNCACHED_BYTES = 32 << 20
};

/* Some items of a move, as a row of units that is cut into steps. */
typedef struct unit_row {
    const weir_descriptor *descriptor;
    wr_block_plan plan;
    int64_t first_item;
    int64_t units;
    int64_t step_units;
    uint64_t start;
    uint64_t moved; /* Kept only under a cap on the rate, where there is one thread. */
} unit_row;

static void report_fault(const weir_descriptor *descriptor)
{
    atomic_store_explicit((_Atomic uint32_t *)wr_pointer(descriptor->fault_word), 1,
                          memory_order_relaxed);
}

static void pace(unit_row *work, const wr_item *item, int64_t units)
{
    const weir_descriptor_move *move = work->plan.move;
    const int64_t block = move->rank > 0 ? wr_block_size(move) : item->extent;
    work->moved += wr_divide_up((uint64_t)block, (uint64_t)work->plan.units) * (uint64_t)units;
    wr_cpu_pace(work->start, work->moved, work->descriptor->max_bytes_per_second);
}

/* Moves a range of the units that one item has in all its views. */
static void move_item(unit_row *work, int64_t index, int64_t first, int64_t end)
{
    const weir_descriptor_move *move = work->plan.move;
    const int64_t units = work->plan.units;
    wr_item item;
    const wr_item_state state = wr_item_locate(move, index, &item);
    if (state == WR_ITEM_TOO_LARGE && work->descriptor->fault_word != 0)
        report_fault(work->descriptor);
    if (state != WR_ITEM_MOVES)
        return;
    for (int64_t view = first != 0 ? first / units : 0; view * units < end; view++) {
        const wr_item in_view = {item.dst + wr_view_base(&move->dst, view),
                                 item.src + wr_view_base(&move->src, view), item.extent};
        const int64_t from = WR_MAX(first - view * units, 0);
        const int64_t to = WR_MIN(end - view * units, units);
        if (move->kind == WEIR_DESCRIPTOR_CONVERT)
            wr_block_convert(move, &in_view, view, from, to);
        else
            wr_block_move(&work->plan, &in_view, from, to);
    }
    if (work->descriptor->max_bytes_per_second != 0)
        pace(work, &item, end - first);
}

static bool has_whole_pages(const weir_descriptor_move *move)
{
    return move->placement == WEIR_PLACE_PAGES && move->view_count == 1 &&
           move->dst.pages.span == 1 && move->dst.pages.group == 1 && move->src.pages.span == 1 &&
           move->src.pages.group == 1;
}

/* Moves whole items faster than move_item() does, if it can. */
static bool move_together(const unit_row *work, int64_t first, int64_t end)
{
    const weir_descriptor_move *move = work->plan.move;
    const bool has_program = move->placement == WEIR_PLACE_PROGRAM;
    if (end - first < MIN_TOGETHER || work->descriptor->max_bytes_per_second != 0 ||
        move->kind == WEIR_DESCRIPTOR_CONVERT)
        return false;
    if (has_whole_pages(move)) {
        if (!wr_strips_move_pages(&work->plan, first, end) && work->descriptor->fault_word != 0)
            report_fault(work->descriptor);
        return true;
    }
    if (!has_program && move->placement != WEIR_PLACE_OFFSETS)
        return false;
    if (wr_move_accumulates(move))
        wr_strips_accumulate(move, first, end);
    else if (move->order == WEIR_ORDER_SERIAL)
        return has_program && wr_serial_move(&work->plan, first, end);
    else
        wr_strips_move(&work->plan, first, end);
    return true;
}

static void run_step(void *context, size_t step, unsigned worker)
{
    unit_row *work = context;
    const int64_t item_units = work->plan.units * work->plan.move->view_count;
    const int64_t first = (int64_t)step * work->step_units;
    const int64_t end = WR_MIN(first + work->step_units, work->units);
    (void)worker;
    if (move_together(work, work->first_item + first / item_units,
                      work->first_item + end / item_units))
        return;
    for (int64_t item = first / item_units; item * item_units < end; item++)
        move_item(work, work->first_item + item, WR_MAX(first - item * item_units, 0),
                  WR_MIN(end - item * item_units, item_units));
}

static void run_steps(unit_row *work, size_t steps, unsigned threads,
                      void (*run)(void *, size_t, unsigned))
{
    if (steps > 1 && threads > 1)
        threads = wr_workers_up_to(threads);
    wr_parallel_for(steps, threads, run, work);
}

static size_t step_count(const unit_row *work)
{
    return wr_divide_up((uint64_t)work->units, (uint64_t)work->step_units);
}

static void run_items(unit_row *work, int64_t first, int64_t count, unsigned threads)
{
    work->first_item = first;
    work->units = count * work->plan.move->view_count * work->plan.units;
    run_steps(work, step_count(work), threads, run_step);
}

/* From one extent to the next, on the side where that is further. */
static uint64_t wider_step(const weir_descriptor_move *move)
{
    return WR_MAX(wr_magnitude(move->axes->dst_stride), wr_magnitude(move->axes->src_stride));
}

/* Whether blocks are long, and leave room for other items between their elements, as columns do.
 * A step of whole blocks would then fetch each line of the cache for a few of its bytes. */
static bool has_columns(const unit_row *work)
{
    const weir_descriptor_move *move = work->plan.move;
    return (move->placement == WEIR_PLACE_PROGRAM || move->placement == WEIR_PLACE_OFFSETS) &&
           move->order == WEIR_ORDER_ANY && move->kind != WEIR_DESCRIPTOR_CONVERT &&
           work->descriptor->max_bytes_per_second == 0 && move->count >= MIN_TOGETHER &&
           move->extent <= WR_CACHE_LINE / MIN_TOGETHER && !work->plan.tiled &&
           work->plan.units > MIN_BAND &&
           wider_step(move) >= (uint64_t)(MIN_TOGETHER * move->extent);
}

static void run_band(void *context, size_t step, unsigned worker)
{
    const unit_row *work = context;
    const int64_t item = (int64_t)(step / step_count(work)) * BAND_ITEMS;
    const int64_t unit = (int64_t)(step % step_count(work)) * work->step_units;
    (void)worker;
    wr_strips_move_band(&work->plan, item, WR_MIN(item + BAND_ITEMS, work->plan.move->count),
                        (wr_band){unit, WR_MIN(unit + work->step_units, work->units)});
}

/* A step moves the same few units of many items. */
static void run_columns(unit_row *work, unsigned threads)
{
    const weir_descriptor_move *move = work->plan.move;
    work->units = work->plan.units;
    work->step_units =
        WR_MAX(STEP_BYTES / (WR_MIN(move->count, BAND_ITEMS) * move->extent), MIN_BAND);
    run_steps(work, wr_divide_up((uint64_t)move->count, BAND_ITEMS) * step_count(work), threads,
              run_band);
}

/* A device reads from a core's cache several times more slowly than from memory, and a long copy
 * would only empty the caches. */
static bool is_better_uncached(const weir_descriptor *descriptor, const weir_descriptor_move *move)
{
    const bool remote = descriptor->flags & WEIR_DESCRIPTOR_REMOTE_DST;
    return (double)wr_block_size(move) * (double)move->count * (double)move->view_count >=
           (remote ? UNCACHED_REMOTE_BYTES : UNCACHED_BYTES);
}

/* Extents that lie apart cost the bytes between them too, up to a line of the cache. */
static int64_t block_cost(const wr_block_plan *plan)
{
    const weir_descriptor_move *move = plan->move;
    const int64_t block = wr_block_size(move);
    if (move->rank == 0 || move->kind == WEIR_DESCRIPTOR_CONVERT || plan->tiled ||
        move->extent >= WR_CACHE_LINE || block > INT64_MAX / 2 / WR_CACHE_LINE)
        return block;
    const uint64_t step = wider_step(move);
    return block / move->extent * WR_MAX((int64_t)WR_MIN(step, WR_CACHE_LINE), move->extent);
}

/* Carries out the move that is planned. */
static void run_move(unit_row *work)
{
    const weir_descriptor_move *move = work->plan.move;
    const weir_descriptor *descriptor = work->descriptor;
    const unsigned threads = descriptor->max_bytes_per_second ? 1 : descriptor->max_multiprocessors;
    const int64_t block = wr_block_size(move);
    work->step_units =
        WR_MAX(STEP_BYTES / ((block_cost(&work->plan) + ITEM_BYTES) / work->plan.units), 1);
    if (work->step_units > work->plan.units)
        work->step_units -= work->step_units % work->plan.units;
    if (has_columns(work)) {
        run_columns(work, threads);
    } else if (move->order == WEIR_ORDER_ANY) {
        run_items(work, 0, move->count, threads);
    } else if (block * move->view_count <= STEP_BYTES) {
        run_items(work, 0, move->count, 1);
    } else {
        for (int64_t item = 0; item < move->count; item++)
            run_items(work, item, 1, threads);
    }
}

/* The program may have changed the rounding, or have subnormals flushed to zero. */
static void run_conversion(unit_row *work, const weir_descriptor_move *move)
{
    fenv_t theirs;
    work->plan.move = move;
    work->plan.units = wr_conversion_tiles(move);
    fegetenv(&theirs);
    fesetenv(FE_DFL_ENV);
    run_move(work);
    fesetenv(&theirs);
}

void wr_cpu_execute(const weir_descriptor *descriptor)
{
    unit_row work;
    work.descriptor = descriptor;
    work.start = descriptor->max_bytes_per_second != 0 ? wr_now() : 0;
    work.moved = 0;
    for (uint32_t i = 0; i < descriptor->move_count; i++) {
        if (descriptor->moves[i].kind == WEIR_DESCRIPTOR_CONVERT) {
            run_conversion(&work, &descriptor->moves[i]);
        } else {
            wr_block_plan_init(&work.plan, &descriptor->moves[i]);
            work.plan.uncached = is_better_uncached(descriptor, &descriptor->moves[i]);
            run_move(&work);
        }
    }
}

void wr_cpu_copy(void *dst, const void *src, size_t size, unsigned threads)
{
    if (size <= STEP_BYTES) {
        memcpy(dst, src, size);
        return;
    }
    const weir_descriptor_move move = {.count = 1,
                                       .view_count = 1,
                                       .extent = (int64_t)size,
                                       .dst.address = (uintptr_t)dst,
                                       .src.address = (uintptr_t)src};
    wr_cpu_execute(
        &(weir_descriptor){.max_multiprocessors = threads, .move_count = 1, .moves = &move});
}

void wr_cpu_pace(uint64_t start, uint64_t bytes, uint64_t bytes_per_second)
{
    const double due = (double)bytes / (double)bytes_per_second;
    for (;;) {
        const double left = due - (double)(wr_now() - start) * 1e-9;
        if (left <= 0)
            return;
        nanosleep(&(struct timespec){0, (long)(WR_MIN(left, 0.5) * 1e9) + 1}, NULL);
    }
}

static weir_descriptor_list *list_of(weir_descriptor_move *move, unsigned number)
{
    weir_descriptor_list *const lists[LIST_COUNT] = {
        &move->dst.table,    &move->src.table,       &move->dst.pages.views, &move->src.pages.views,
        &move->program.code, &move->program.scalars, &move->program.tables};
    return lists[number];
}

static size_t padded(size_t size)
{
    return (size + 7) / 8 * 8;
}

weir_status wr_descriptor_clone(const weir_descriptor *descriptor, weir_descriptor **out_clone)
{
    if (descriptor->version != WEIR_DESCRIPTOR_VERSION)
        return wr_fail(WEIR_UNSUPPORTED, "a descriptor has version %u, not %d", descriptor->version,
                       WEIR_DESCRIPTOR_VERSION);
    const size_t moves_size = descriptor->move_count * sizeof(weir_descriptor_move);
    size_t size = sizeof *descriptor + moves_size;
    for (uint32_t i = 0; i < descriptor->move_count; i++)
        for (unsigned number = 0; number < LIST_COUNT; number++)
            size +=
                padded(list_of((weir_descriptor_move *)&descriptor->moves[i], number)->inline_size);
    weir_descriptor *clone = wr_allocate(1, size);
    if (!clone)
        return WEIR_OUT_OF_MEMORY;

    weir_descriptor_move *moves = memcpy(clone + 1, descriptor->moves, moves_size);
    char *spare = (char *)moves + moves_size;
    for (uint32_t i = 0; i < descriptor->move_count; i++) {
        for (unsigned number = 0; number < LIST_COUNT; number++) {
            weir_descriptor_list *list = list_of(&moves[i], number);
            if (list->inline_size != 0)
                list->address = memcpy(spare, list->address, list->inline_size);
            spare += padded(list->inline_size);
        }
    }
    *clone = *descriptor;
    clone->moves = moves;
    *out_clone = clone;
    return WEIR_OK;
}
