#include "hal/copy/touch.h"

#include "hal/copy/convert.h"
#include "hal/copy/describe.h"
#include "hal/core/observer.h"

static void touch_range(wr_copier *copier, weir_buffer *buffer, size_t offset, size_t size,
                        weir_access access, bool exact)
{
    if (!buffer || size == 0)
        return;
    const weir_use use = wr_use_of_range(buffer, offset, size, access);
    wr_submit_touch(&copier->submission, &use, exact);
}

static bool is_observed(const wr_copier *copier)
{
    return wr_device_is_observed(copier->device) && !copier->dry_run;
}

weir_status wr_touch_use(wr_copier *copier, const weir_use *use)
{
    if (!is_observed(copier))
        return WEIR_OK;
    WR_TRY(wr_copier_submit(copier));
    wr_submit_touch(&copier->submission, use, true);
    return WEIR_OK;
}

weir_status wr_touch_pieces(wr_copier *copier, const weir_piece *pieces, size_t count)
{
    if (!is_observed(copier))
        return WEIR_OK;
    WR_TRY(wr_copier_submit(copier));
    for (size_t i = 0; i < count; i++) {
        touch_range(copier, pieces[i].src, pieces[i].src_offset, pieces[i].size, WEIR_READ, true);
        touch_range(copier, pieces[i].dst, pieces[i].dst_offset, pieces[i].size, WEIR_WRITE, true);
    }
    return WEIR_OK;
}

static void add_axis(weir_view *view, int64_t count, int64_t stride)
{
    if (count == 1)
        return;
    view->shape[view->rank] = count;
    view->strides[view->rank++] = stride;
}

/* An extent that is too long for an element has taken in an axis, so there is room for one. */
static weir_use use_of_block(const weir_descriptor_move *move, wr_binding at, bool dst)
{
    weir_use use = {{at.buffer, (size_t)at.offset, 1}, dst ? WEIR_WRITE : WEIR_READ};
    for (uint32_t axis = move->rank; axis-- > 0;)
        add_axis(&use.view, move->axes[axis].count, wr_stride(&move->axes[axis], dst));
    if (move->extent <= UINT32_MAX)
        use.view.element_size = (uint32_t)wr_extent_on(move, dst);
    else
        add_axis(&use.view, move->extent, 1);
    return use;
}

typedef struct toucher {
    wr_copier *copier;
    const weir_descriptor_move *move;
} toucher;

static weir_status touch_item(void *context, wr_binding dst, wr_binding src)
{
    const toucher *work = context;
    if (src.buffer) {
        const weir_use read = use_of_block(work->move, src, false);
        wr_submit_touch(&work->copier->submission, &read, true);
    }
    const weir_use written = use_of_block(work->move, dst, true);
    wr_submit_touch(&work->copier->submission, &written, true);
    return WEIR_OK;
}

/* Every page of every view, unless the side takes them in order. */
static void touch_any_page(wr_copier *copier, const wr_task *task, bool dst)
{
    const weir_descriptor_side *side = dst ? &task->move.dst : &task->move.src;
    const weir_descriptor_pages *pages = &side->pages;
    const bool listed = wr_side(task, dst)->table.size > 0;
    const int64_t first = listed ? 0 : pages->skip / pages->group;
    const int64_t last =
        ((listed ? pages->limit * pages->span : pages->skip + task->move.count) - 1) / pages->group;
    for (int64_t view = 0; view < task->move.view_count; view++) {
        wr_binding at = wr_side_base(wr_side(task, dst), view);
        at.offset += (int64_t)side->address + first * pages->outer_stride;
        weir_use use = use_of_block(&task->move, at, dst);
        if (use.view.rank + 2 > WEIR_MAX_RANK) {
            use = wr_use_of_range(at.buffer, 0, at.buffer->size, use.access);
        } else {
            add_axis(&use.view, pages->group, pages->inner_stride);
            add_axis(&use.view, last - first + 1, pages->outer_stride);
        }
        wr_submit_touch(&copier->submission, &use, false);
    }
}

static void touch_unknown_side(wr_copier *copier, const wr_task *task, bool dst)
{
    const wr_task_side *side = wr_side(task, dst);
    touch_range(copier, side->table.buffer, side->table.offset, side->table.size, WEIR_READ, true);
    if (task->move.placement == WEIR_PLACE_PAGES)
        touch_any_page(copier, task, dst);
    else
        touch_range(copier, side->buffer, (size_t)side->reach.first,
                    (size_t)(side->reach.end - side->reach.first), dst ? WEIR_WRITE : WEIR_READ,
                    false);
}

static weir_status touch_task(wr_copier *copier, const wr_task *task)
{
    if (task->scale)
        wr_submit_touch(&copier->submission, &(weir_use){wr_task_factors(task), WEIR_READ}, true);
    if (wr_task_is_known(task))
        return wr_task_walk(copier, task, touch_item, &(toucher){copier, &task->move});
    for (uint32_t i = 0; i < task->table_count; i++)
        touch_range(copier, task->tables[i].buffer, task->tables[i].offset, task->tables[i].size,
                    WEIR_READ, false);
    touch_unknown_side(copier, task, false);
    touch_unknown_side(copier, task, true);
    return WEIR_OK;
}

weir_status wr_touch_tasks(wr_copier *copier, const wr_task *tasks, size_t count)
{
    if (!is_observed(copier))
        return WEIR_OK;
    WR_TRY(wr_copier_submit(copier));
    for (size_t i = 0; i < count; i++)
        WR_TRY(touch_task(copier, &tasks[i]));
    return WEIR_OK;
}
