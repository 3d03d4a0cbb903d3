/*
 * Turns a page copy into tasks. A task's item is as many slots in a row as stay within one entry of
 * both tables: a whole page, if the two sides have pages of one size. Views with the same layout
 * share a task. If the last item is only partly used, it gets a task of its own.
 */
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/copy/convert.h"
#include "hal/copy/cut.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/in_place.h"
#include "hal/copy/overlap.h"
#include "hal/copy/page_table.h"
#include "hal/copy/touch.h"
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"

#include <inttypes.h>
#include <string.h>

/* A view of the destination, and the view of the source that it is filled from. */
typedef struct view_pair {
    const wr_paged_view *dst;
    const wr_paged_view *src;
    wr_place dst_place;
    wr_place src_place;
} view_pair;

typedef struct page_copy {
    weir_page_copy asked;            /* With `view_count` filled in. */
    const wr_conversion *conversion; /* Or NULL. */
    wr_copier *copier;
    wr_page_table dst_table;
    wr_page_table src_table;
    wr_list dst_list;
    wr_list src_list;
    int64_t item_slots;
    bool may_repeat;
    wr_arena arena;
    view_pair *pairs;
    wr_footprint *footprints; /* Room for two of each pair, once it is needed. */
    wr_binding *dst_views;    /* By pair. */
    wr_binding *src_views;
    WR_ARRAY(wr_task) tasks;
} page_copy;

static weir_status check_views(weir_page_copy *copy)
{
    if (!copy->dst || !copy->src)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the %s pages are NULL",
                       copy->dst ? "source" : "destination");
    size_t src_first;
    if (!wr_add(copy->first_view, copy->src_view_shift, &src_first))
        return wr_fail(WEIR_OUT_OF_RANGE, "the source has no view %zu%+" PRId64, copy->first_view,
                       copy->src_view_shift);
    const size_t firsts[] = {copy->first_view, src_first};
    const size_t counts[] = {copy->dst->view_count, copy->src->view_count};
    for (size_t side = 0; side < 2; side++)
        if (!wr_range_fits(firsts[side], copy->view_count, counts[side]))
            return wr_fail(WEIR_OUT_OF_RANGE, "%zu views from view %zu leave the %zu of the %s",
                           copy->view_count, firsts[side], counts[side],
                           side == 0 ? "destination" : "source");
    if (copy->view_count == 0) {
        copy->view_count = counts[0] - firsts[0];
        if (copy->view_count != counts[1] - firsts[1])
            return wr_fail(WEIR_INVALID_ARGUMENT,
                           "the destination has %zu views, and the source %zu", copy->view_count,
                           counts[1] - firsts[1]);
    }
    return wr_error_raise(&copy->dst->refusal);
}

/* A scale broadcasts to the views of the destination and then the axes of a slot. */
static weir_status check_conversion(const page_copy *work, const weir_view *dst,
                                    const weir_view *src)
{
    weir_view slots = {.element_size = dst->element_size,
                       .rank = dst->rank + 1,
                       .shape = {(int64_t)work->asked.dst->view_count}};
    memcpy(slots.shape + 1, dst->shape, dst->rank * sizeof *dst->shape);
    return wr_conversion_check(work->conversion, &slots, src->element_size);
}

static weir_status check_slots(const page_copy *work, size_t view, const weir_view *dst,
                               const weir_view *src)
{
    if (work->conversion)
        WR_TRY(check_conversion(work, dst, src));
    if ((dst->element_size == src->element_size || work->conversion) && dst->rank == src->rank &&
        memcmp(dst->shape, src->shape, sizeof dst->shape) == 0)
        return WEIR_OK;
    return wr_fail(
        WEIR_INVALID_ARGUMENT,
        "view %zu has slots of %s with elements of %u bytes in the destination, and of "
        "%s with %u in the source",
        view, wr_shape_format(WEIR_TYPE_INVALID, dst->rank, dst->shape).text, dst->element_size,
        wr_shape_format(WEIR_TYPE_INVALID, src->rank, src->shape).text, src->element_size);
}

static bool alike(const view_pair *a, const view_pair *b)
{
    return a->dst->layout == b->dst->layout && a->src->layout == b->src->layout &&
           a->dst_place == b->dst_place && a->src_place == b->src_place;
}

static weir_status pair_views(page_copy *work, const weir_device *device)
{
    const weir_page_copy *copy = &work->asked;
    work->pairs = wr_arena_allocate(&work->arena, copy->view_count, sizeof *work->pairs);
    work->dst_views = wr_arena_allocate(&work->arena, 2 * copy->view_count, sizeof(wr_binding));
    if (!work->pairs || !work->dst_views)
        return WEIR_OUT_OF_MEMORY;
    work->src_views = work->dst_views + copy->view_count;
    for (size_t i = 0; i < copy->view_count; i++) {
        const size_t view = copy->first_view + i;
        view_pair *pair = &work->pairs[i];
        *pair = (view_pair){&copy->dst->views[view],
                            &copy->src->views[view + (size_t)copy->src_view_shift]};
        pair->dst_place = wr_place_of(pair->dst->base.buffer, device);
        pair->src_place = wr_place_of(pair->src->base.buffer, device);
        if (i == 0 || !alike(pair, pair - 1))
            WR_TRY(check_slots(work, view, &copy->dst->layouts[pair->dst->layout].slot,
                               &copy->src->layouts[pair->src->layout].slot));
    }
    return WEIR_OK;
}

static weir_status read_tables(page_copy *work, weir_stream *stream)
{
    const weir_page_copy *copy = &work->asked;
    const wr_page_table *dst = &work->dst_table;
    const wr_page_table *src = &work->src_table;
    weir_status status =
        wr_page_table_read_for(stream, &copy->dst_table, copy->dst_table_stride, copy->dst,
                               copy->count, &work->arena, &work->dst_table);
    if (status != WEIR_OK)
        return wr_fail_in(status, "the destination's table");
    status = wr_page_table_read_for(stream, &copy->src_table, copy->src_table_stride, copy->src,
                                    copy->count, &work->arena, &work->src_table);
    if (status != WEIR_OK)
        return wr_fail_in(status, "the source's table");
    work->item_slots = (int64_t)wr_gcd(wr_gcd((uint64_t)dst->entry_slots, (uint64_t)dst->skip),
                                       wr_gcd((uint64_t)src->entry_slots, (uint64_t)src->skip));
    return WEIR_OK;
}

static weir_descriptor_pages describe_side(const wr_page_table *table, const weir_pages *pages,
                                           const wr_page_layout *layout, int64_t item_slots)
{
    weir_descriptor_pages side = {.skip = table->skip / item_slots,
                                  .span = table->entry_slots / item_slots,
                                  .limit = table->limit,
                                  .group = pages->slot_count / item_slots,
                                  .outer_stride = layout->page_stride,
                                  .entry_size = table->entry_size};
    if (side.group == 1)
        return side;
    side.inner_stride = item_slots * layout->slot_stride;
    if (side.inner_stride == side.outer_stride / side.group &&
        side.outer_stride % side.group == 0) {
        side.outer_stride = side.inner_stride;
        side.inner_stride = 0;
        side.group = 1;
    }
    return side;
}

/* Gives a task its block, whose last axis is the slots, for the views from `view` on. */
static bool set_conversion(const page_copy *work, wr_task *task, const wr_paged_view *view,
                           const weir_view *dst, const int64_t *src_strides)
{
    const weir_view *given = work->conversion->scale;
    if (!given)
        return wr_task_set_conversion(task, work->conversion, dst, src_strides, NULL);
    weir_view scale = *given;
    const bool by_view = given->rank == dst->rank && given->shape[0] > 1;
    if (given->rank == dst->rank)
        (void)weir_view_at(&scale, 0, by_view ? view - work->asked.dst->views : 0);
    scale.shape[scale.rank++] = 1;
    const bool any = wr_task_set_conversion(task, work->conversion, dst, src_strides, &scale);
    task->move.conversion.view_stride = by_view ? given->strides[0] : 0;
    return any;
}

/* Adds the task for some items of `slots` slots, in the alike pairs from `first` to `end`. */
static weir_status add_task(page_copy *work, size_t first, size_t end, int64_t first_item,
                            int64_t items, int64_t slots)
{
    const weir_page_copy *copy = &work->asked;
    const wr_page_layout *dst = &copy->dst->layouts[work->pairs[first].dst->layout];
    const wr_page_layout *src = &copy->src->layouts[work->pairs[first].src->layout];
    if (items == 0 || slots == 0)
        return WEIR_OK;
    WR_TRY(WR_RESERVE(&work->tasks, 1));
    wr_task *task = &work->tasks.items[work->tasks.count];
    *task = (wr_task){.dst = {dst->slot.buffer, work->dst_views + first, work->dst_list},
                      .src = {src->slot.buffer, work->src_views + first, work->src_list}};
    task->move.placement = WEIR_PLACE_PAGES;
    task->move.order = work->may_repeat ? WEIR_ORDER_LAST_WINS : WEIR_ORDER_ANY;
    task->move.view_count = (int64_t)(end - first);
    task->move.dst.pages = describe_side(&work->dst_table, copy->dst, dst, work->item_slots);
    task->move.src.pages = describe_side(&work->src_table, copy->src, src, work->item_slots);
    wr_task_take_items(task, first_item, items);

    weir_view to = dst->slot;
    weir_view from = src->slot;
    to.shape[to.rank] = slots;
    to.strides[to.rank] = dst->slot_stride;
    from.strides[to.rank] = src->slot_stride;
    to.rank++;
    work->tasks.count += work->conversion && work->conversion->changes_values
                             ? set_conversion(work, task, work->pairs[first].dst, &to, from.strides)
                             : wr_move_set_block(&task->move, to.element_size, to.rank, to.shape,
                                                 to.strides, from.strides);
    return WEIR_OK;
}

static weir_status add_tasks(page_copy *work, size_t first, size_t end, int64_t first_item,
                             int64_t items, int64_t slots)
{
    /* The views of one task find their factors in even steps. */
    const bool scaled = work->conversion && work->conversion->scale;
    for (size_t next; first < end; first = next) {
        next = first + 1;
        while (next < end && next - first < WR_MAX_TASK_VIEWS &&
               alike(&work->pairs[next], &work->pairs[first]) &&
               (!scaled || work->pairs[next].dst == work->pairs[next - 1].dst + 1))
            next++;
        WR_TRY(add_task(work, first, next, first_item, items, slots));
    }
    return WEIR_OK;
}

static int by_layout(const void *a, const void *b)
{
    const view_pair *x = a;
    const view_pair *y = b;
    if (x->dst->layout != y->dst->layout)
        return x->dst->layout < y->dst->layout ? -1 : 1;
    if (x->src->layout != y->src->layout)
        return x->src->layout < y->src->layout ? -1 : 1;
    return (x->dst > y->dst) - (x->dst < y->dst);
}

/* Copies pairs whose order does not matter. If `overlapping`, all is read before any is written. */
static weir_status copy_pairs(page_copy *work, size_t first, size_t end, bool overlapping)
{
    const int64_t items = (int64_t)work->asked.count / work->item_slots;
    const int64_t rest = (int64_t)work->asked.count % work->item_slots;
    if (work->asked.dst->layout_count > 1 || work->asked.src->layout_count > 1)
        qsort(work->pairs + first, end - first, sizeof *work->pairs, by_layout);
    for (size_t i = first; i < end; i++) {
        work->dst_views[i] = work->pairs[i].dst->base;
        work->src_views[i] = work->pairs[i].src->base;
    }
    work->tasks.count = 0;
    WR_TRY(add_tasks(work, first, end, 0, items, work->item_slots));
    const size_t whole_tasks = work->tasks.count;
    WR_TRY(add_tasks(work, first, end, items, 1, rest));

    const wr_task *tasks = work->tasks.items;
    const size_t count = work->tasks.count;
    if (count == 0)
        return WEIR_OK;
    if (overlapping) {
        WR_TRY(wr_copy_overlapping(work->copier, tasks, count));
    } else {
        const size_t first_round = work->may_repeat ? whole_tasks : count;
        WR_TRY(wr_copy_tasks(work->copier, tasks, first_round));
        WR_TRY(wr_copy_tasks(work->copier, tasks + first_round, count - first_round));
    }
    return wr_touch_tasks(work->copier, tasks, count);
}

/* Whether one of the pairs may write what another reads or writes. */
static weir_status find_conflict(page_copy *work, size_t first, size_t end, bool *out_conflict)
{
    if (!work->footprints)
        work->footprints =
            wr_arena_allocate(&work->arena, 2 * work->asked.view_count, sizeof(wr_footprint));
    wr_footprint *print = work->footprints;
    if (!print)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = first; i < end; i++) {
        *print++ = (wr_footprint){&work->pairs[i].dst->region, i, true};
        *print++ = (wr_footprint){&work->pairs[i].src->region, i, false};
    }
    *out_conflict = wr_footprints_conflict(work->footprints, 2 * (end - first), NULL);
    return WEIR_OK;
}

/* Whether one of the pairs may write what it reads itself. */
static bool any_overlaps_itself(const page_copy *work, size_t first, size_t end)
{
    bool in_place = false;
    for (const view_pair *pair = work->pairs + first; pair < work->pairs + end; pair++) {
        if (pair->dst == pair->src)
            in_place = true;
        else if (wr_regions_overlap(&pair->dst->region, &pair->src->region, NULL) != WR_DISJOINT)
            return true;
    }
    return in_place && wr_page_tables_may_meet(&work->dst_table, &work->src_table);
}

/* Whether the pairs' bytes are more than staging may hold. */
static bool exceeds_staging(const page_copy *work, size_t first, size_t end)
{
    size_t room = work->copier->options.staging_bytes / work->asked.count;
    for (size_t i = first; i < end; i++) {
        const weir_view *slot = &work->asked.dst->layouts[work->pairs[i].dst->layout].slot;
        if (!wr_subtract(room, wr_element_count(slot->rank, slot->shape) * slot->element_size,
                         &room))
            return true;
    }
    return false;
}

/* Pairs are halved where the destination's views share memory and some conflict, and where
 * independent ones that overlap themselves would need too much staging together. */
static weir_status copy_in_order(page_copy *work, size_t first, size_t end)
{
    const weir_pages *dst = work->asked.dst;
    const weir_pages *src = work->asked.src;
    const bool may_meet = !(work->copier->options.flags & WEIR_COPY_UNIQUE) &&
                          dst->hull.first < src->hull.end && src->hull.first < dst->hull.end;
    const bool in_place = dst == src && work->asked.src_view_shift == 0;
    const size_t middle = first + (end - first) / 2;
    bool conflict = false;
    if (middle > first && (dst->shared || (may_meet && !in_place)))
        WR_TRY(find_conflict(work, first, end, &conflict));
    const bool overlapping = conflict || (may_meet && any_overlaps_itself(work, first, end));
    if (conflict ? !dst->shared
                 : !(overlapping && middle > first && exceeds_staging(work, first, end)))
        return copy_pairs(work, first, end, overlapping);
    WR_TRY(copy_in_order(work, first, middle));
    return copy_in_order(work, middle, end);
}

static weir_status copy_pages(wr_copier *copier, void *context)
{
    page_copy *work = context;
    if (!work->pairs)
        return WEIR_OK;
    work->copier = copier;
    work->may_repeat =
        !(copier->options.flags & WEIR_COPY_UNIQUE) && wr_page_table_may_repeat(&work->dst_table);
    WR_TRY(wr_page_table_list(copier, &work->dst_table, work->asked.dst, &work->dst_list));
    WR_TRY(wr_page_table_list(copier, &work->src_table, work->asked.dst, &work->src_list));
    return copy_in_order(work, 0, work->asked.view_count);
}

static weir_status check_and_copy(weir_stream *stream, page_copy *work,
                                  const weir_copy_options *options)
{
    WR_TRY(check_views(&work->asked));
    if (work->conversion && work->conversion->scale &&
        wr_pages_meet(work->asked.dst, work->conversion->scale))
        return wr_fail(WEIR_INVALID_ARGUMENT, "the scale shares memory with the destination");
    if (work->asked.count > 0 && work->asked.view_count > 0) {
        WR_TRY(read_tables(work, stream));
        WR_TRY(pair_views(work, weir_stream_device(stream)));
    }
    return wr_copier_run(stream, "copy pages", options, copy_pages, work);
}

weir_status weir_stream_copy_pages(weir_stream *stream, const weir_page_copy *copy,
                                   const weir_copy_options *options)
{
    page_copy work = {0};
    wr_conversion conversion;
    WR_REQUIRE(stream);
    WR_REQUIRE(copy);
    WR_TRY(WR_READ_STRUCT(&work.asked, copy));
    WR_TRY(wr_conversion_read(options, &conversion, &work.conversion));
    const weir_status status = check_and_copy(stream, &work, options);
    weir_buffer_release(work.dst_table.pinned);
    weir_buffer_release(work.src_table.pinned);
    free(work.tasks.items);
    wr_arena_free(&work.arena);
    return status;
}
