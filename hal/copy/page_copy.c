/*
 * Paged copies. An item is the longest row of slots that never straddles an entry on either side:
 * a whole page where the sides agree. Views that are alike share a task, and what is left of the
 * last item has one of its own.
 */
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/copy/page_table.h"
#include "hal/copy/route.h"
#include "hal/copy/stage.h"
#include "hal/copy/touch.h"
#include "hal/tensor/type.h"

#include <string.h>

typedef struct page_copy {
    weir_page_copy asked; /* With `view_count` filled in. */
    wr_page_table dst_table;
    wr_page_table src_table;
    int64_t item_slots;
    bool may_repeat;
    wr_arena arena;
    wr_binding *dst_views; /* By task. */
    wr_binding *src_views;
    size_t grouped_views;
    WR_ARRAY(wr_task) tasks;
    size_t whole_tasks; /* The others follow them, and are for the last item. */
} page_copy;

static weir_status check_views(weir_page_copy *copy)
{
    if (!copy->dst || !copy->src)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the %s pages are NULL",
                       copy->dst ? "source" : "destination");
    const size_t views = copy->dst->view_count;
    if (views != copy->src->view_count)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the destination has %zu views, and the source %zu",
                       views, copy->src->view_count);
    if (!wr_range_fits(copy->first_view, copy->view_count, views))
        return wr_fail(WEIR_OUT_OF_RANGE, "%zu views from view %zu leave the %zu that there are",
                       copy->view_count, copy->first_view, views);
    if (copy->view_count == 0)
        copy->view_count = views - copy->first_view;
    return wr_error_raise(&copy->dst->refusal);
}

static weir_status check_slots(size_t view, const weir_view *dst, const weir_view *src)
{
    if (dst->element_size == src->element_size && dst->rank == src->rank &&
        memcmp(dst->shape, src->shape, sizeof dst->shape) == 0)
        return WEIR_OK;
    return wr_fail(
        WEIR_INVALID_ARGUMENT,
        "view %zu has slots of %s with elements of %u bytes in the destination, and of "
        "%s with %u in the source",
        view, wr_shape_format(WEIR_TYPE_INVALID, dst->rank, dst->shape).text, dst->element_size,
        wr_shape_format(WEIR_TYPE_INVALID, src->rank, src->shape).text, src->element_size);
}

static weir_status read_tables(page_copy *work)
{
    const weir_page_copy *copy = &work->asked;
    const wr_page_table *dst = &work->dst_table;
    const wr_page_table *src = &work->src_table;
    weir_status status = wr_page_table_read(&copy->dst_table, copy->dst, copy->count, &work->arena,
                                            &work->dst_table);
    if (status != WEIR_OK)
        return wr_fail_in(status, "the destination's table");
    status = wr_page_table_read(&copy->src_table, copy->src, copy->count, &work->arena,
                                &work->src_table);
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

/* Adds the task for some items of `slots` slots, in the views from `first` on that were grouped. */
static weir_status add_task(page_copy *work, size_t view, size_t first, int64_t first_item,
                            int64_t items, int64_t slots)
{
    const weir_page_copy *copy = &work->asked;
    const wr_page_layout *dst = &copy->dst->layouts[copy->dst->views[view].layout];
    const wr_page_layout *src = &copy->src->layouts[copy->src->views[view].layout];
    if (items == 0 || slots == 0)
        return WEIR_OK;
    WR_TRY(WR_RESERVE(&work->tasks, 1));
    wr_task *task = &work->tasks.items[work->tasks.count];
    *task = (wr_task){.dst = {dst->slot.buffer, work->dst_views + first, work->dst_table.list},
                      .src = {src->slot.buffer, work->src_views + first, work->src_table.list}};
    task->move.placement = WEIR_PLACE_PAGES;
    task->move.order = work->may_repeat ? WEIR_ORDER_LAST_WINS : WEIR_ORDER_ANY;
    task->move.view_count = (int64_t)(work->grouped_views - first);
    task->move.dst.pages = describe_side(&work->dst_table, copy->dst, dst, work->item_slots);
    task->move.src.pages = describe_side(&work->src_table, copy->src, src, work->item_slots);
    wr_task_take_items(task, first_item, items);

    weir_view to = dst->slot;
    weir_view from = src->slot;
    to.shape[to.rank] = slots;
    to.strides[to.rank] = dst->slot_stride;
    from.strides[to.rank] = src->slot_stride;
    work->tasks.count += wr_move_set_block(&task->move, to.element_size, to.rank + 1, to.shape,
                                           to.strides, from.strides);
    return WEIR_OK;
}

/* Groups the views from `view` on that are like it, as many as a task can have. */
static void group_views(page_copy *work, size_t view, bool *grouped)
{
    const weir_page_copy *copy = &work->asked;
    const wr_paged_view *dst = copy->dst->views;
    const wr_paged_view *src = copy->src->views;
    const size_t full = work->grouped_views + WR_MAX_TASK_VIEWS;
    const size_t end = copy->first_view + copy->view_count;
    for (size_t other = view; other < end && work->grouped_views < full; other++) {
        if (dst[other].layout != dst[view].layout || src[other].layout != src[view].layout)
            continue;
        grouped[other - copy->first_view] = true;
        work->dst_views[work->grouped_views] = dst[other].base;
        work->src_views[work->grouped_views++] = src[other].base;
    }
}

static weir_status add_tasks(page_copy *work, int64_t first_item, int64_t items, int64_t slots)
{
    const weir_page_copy *copy = &work->asked;
    bool *grouped = wr_arena_allocate(&work->arena, copy->view_count, sizeof *grouped);
    if (!grouped)
        return WEIR_OUT_OF_MEMORY;
    work->grouped_views = 0;
    for (size_t view = copy->first_view; work->grouped_views < copy->view_count; view++) {
        const size_t first = work->grouped_views;
        if (grouped[view - copy->first_view])
            continue;
        WR_TRY(check_slots(view, &copy->dst->layouts[copy->dst->views[view].layout].slot,
                           &copy->src->layouts[copy->src->views[view].layout].slot));
        group_views(work, view, grouped);
        WR_TRY(add_task(work, view, first, first_item, items, slots));
    }
    return WEIR_OK;
}

static weir_status make_tasks(page_copy *work)
{
    const int64_t items = (int64_t)work->asked.count / work->item_slots;
    const int64_t rest = (int64_t)work->asked.count % work->item_slots;
    work->dst_views =
        wr_arena_allocate(&work->arena, 2 * work->asked.view_count, sizeof(wr_binding));
    if (!work->dst_views)
        return WEIR_OUT_OF_MEMORY;
    work->src_views = work->dst_views + work->asked.view_count;
    WR_TRY(add_tasks(work, 0, items, work->item_slots));
    work->whole_tasks = work->tasks.count;
    return rest > 0 ? add_tasks(work, items, 1, rest) : WEIR_OK;
}

static bool spans_meet(wr_span a, wr_span b)
{
    return a.first < b.end && b.first < a.end;
}

static bool may_overlap(const page_copy *work)
{
    const weir_page_copy *copy = &work->asked;
    const size_t end = copy->first_view + copy->view_count;
    if (copy->dst == copy->src)
        return wr_page_tables_may_meet(&work->dst_table, &work->src_table);
    if (!spans_meet(copy->dst->hull, copy->src->hull))
        return false;
    for (size_t dst = copy->first_view; dst < end; dst++)
        for (size_t src = copy->first_view; src < end; src++)
            if (spans_meet(copy->dst->views[dst].span, copy->src->views[src].span))
                return true;
    return false;
}

static weir_status copy_pages(wr_copier *copier, page_copy *work)
{
    const bool unique = (copier->options.flags & WEIR_COPY_UNIQUE) != 0;
    if (work->asked.count == 0 || work->asked.view_count == 0)
        return WEIR_OK;
    WR_TRY(read_tables(work));
    work->may_repeat = !unique && wr_page_table_may_repeat(&work->dst_table);
    WR_TRY(make_tasks(work));

    const wr_task *tasks = work->tasks.items;
    const size_t count = work->tasks.count;
    if (count == 0)
        return WEIR_OK;
    if (!unique && may_overlap(work)) {
        WR_TRY(wr_copy_overlapping(copier, tasks, count));
    } else {
        const size_t first_round = work->may_repeat ? work->whole_tasks : count;
        WR_TRY(wr_copy_tasks(copier, tasks, first_round));
        WR_TRY(wr_copy_tasks(copier, tasks + first_round, count - first_round));
    }
    return wr_touch_tasks(copier, tasks, count);
}

weir_status weir_stream_copy_pages(weir_stream *stream, const weir_page_copy *copy,
                                   const weir_copy_options *options)
{
    weir_copy_options ours;
    wr_copier copier;
    page_copy work = {0};
    WR_REQUIRE(stream);
    WR_REQUIRE(copy);
    WR_TRY(wr_copy_options_read(&ours, options));
    WR_TRY(WR_READ_STRUCT(&work.asked, copy));
    WR_TRY(check_views(&work.asked));
    wr_copier_begin(&copier, stream, "copy pages", &ours);
    const weir_status status = wr_copier_end(&copier, copy_pages(&copier, &work));
    free(work.tasks.items);
    wr_arena_free(&work.arena);
    return status;
}
