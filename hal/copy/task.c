#include "hal/copy/task.h"

#include "hal/base/error.h"

#include <string.h>

void wr_task_of_piece(wr_task *task, const weir_piece *piece)
{
    *task = (wr_task){.dst.buffer = piece->dst, .src.buffer = piece->src};
    task->move.count = task->move.view_count = 1;
    task->move.run = (int64_t)piece->size;
    task->move.dst.address = piece->dst_offset;
    task->move.src.address = piece->src_offset;
}

bool wr_move_set_block(weir_descriptor_move *move, uint32_t element_size, uint32_t rank,
                       const int64_t *shape, const int64_t *dst_strides, const int64_t *src_strides)
{
    move->run = element_size;
    move->rank = rank;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] == 0)
            return false;
        const int64_t src_stride = move->kind == WEIR_DESCRIPTOR_COPY ? src_strides[axis] : 0;
        move->axes[rank - 1 - axis] =
            (weir_descriptor_axis){shape[axis], dst_strides[axis], src_stride};
    }
    wr_move_normalize(move);
    return element_size > 0;
}

bool wr_move_set_pattern(weir_descriptor_move *move, const void *value, uint32_t size)
{
    for (uint32_t period = 1; period <= WR_MIN(size, WEIR_DESCRIPTOR_MAX_PATTERN); period++) {
        if (size % period == 0 && memcmp(value, (const char *)value + period, size - period) == 0) {
            move->pattern_size = period;
            memcpy(move->pattern, value, period);
            return true;
        }
    }
    return false;
}

/* Turns axes so that the destination rises, drops those that it stays on, and sorts the rest. */
static void orient_axes(weir_descriptor_move *move)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < move->rank; i++) {
        weir_descriptor_axis axis = move->axes[i];
        if (axis.count == 1)
            continue;
        if (axis.dst_stride <= 0) {
            move->dst.address += (uint64_t)((axis.count - 1) * axis.dst_stride);
            move->src.address += (uint64_t)((axis.count - 1) * axis.src_stride);
            axis = (weir_descriptor_axis){axis.count, -axis.dst_stride, -axis.src_stride};
        }
        if (axis.dst_stride == 0)
            continue;
        uint32_t at = kept++;
        for (; at > 0 && move->axes[at - 1].dst_stride > axis.dst_stride; at--)
            move->axes[at] = move->axes[at - 1];
        move->axes[at] = axis;
    }
    move->rank = kept;
}

static bool continues(int64_t stride, int64_t count, int64_t next_stride)
{
    int64_t length;
    return wr_multiply(stride, count, &length) && length == next_stride;
}

void wr_move_normalize(weir_descriptor_move *move)
{
    uint32_t kept = 0;
    orient_axes(move);
    for (uint32_t i = 0; i < move->rank; i++) {
        const weir_descriptor_axis axis = move->axes[i];
        weir_descriptor_axis *last = &move->axes[kept > 0 ? kept - 1 : 0];
        if (kept == 0 && axis.dst_stride == move->run &&
            (axis.src_stride == move->run || move->kind != WEIR_DESCRIPTOR_COPY))
            move->run *= axis.count;
        else if (kept > 0 && continues(last->dst_stride, last->count, axis.dst_stride) &&
                 continues(last->src_stride, last->count, axis.src_stride))
            last->count *= axis.count;
        else
            move->axes[kept++] = axis;
    }
    move->rank = kept;
}

static uint64_t step_length(const weir_descriptor_move *move, uint32_t axis, bool dst)
{
    return wr_magnitude(wr_stride(&move->axes[axis], dst));
}

void wr_move_sort_axes(const weir_descriptor_move *move, bool dst, uint32_t *out_order)
{
    for (uint32_t axis = 0; axis < move->rank; axis++) {
        uint32_t at = axis;
        for (; at > 0 && step_length(move, out_order[at - 1], dst) > step_length(move, axis, dst);
             at--)
            out_order[at] = out_order[at - 1];
        out_order[at] = axis;
    }
}

int64_t wr_move_side_run(const weir_descriptor_move *move, bool dst)
{
    uint32_t order[WEIR_MAX_RANK];
    int64_t run = move->run;
    wr_move_sort_axes(move, dst, order);
    for (uint32_t i = 0; i < move->rank; i++) {
        const uint64_t step = step_length(move, order[i], dst);
        if (step == (uint64_t)run)
            run *= move->axes[order[i]].count;
        else if (step != 0)
            break;
    }
    return run;
}

int64_t wr_task_size(const wr_task *task)
{
    int64_t size;
    const bool exact = wr_multiply(wr_block_size(&task->move), task->move.view_count, &size) &&
                       wr_multiply(size, task->move.count, &size);
    return exact ? size : INT64_MAX;
}

static bool is_known(const wr_list *list)
{
    return list->host || !list->buffer;
}

bool wr_task_is_known(const wr_task *task)
{
    return task->table_count == 0 && is_known(&task->dst.table) && is_known(&task->src.table);
}

static uint64_t side_bits(const weir_descriptor_side *side)
{
    return side->address |
           (uint64_t)(side->item_stride | side->pages.outer_stride | side->pages.inner_stride);
}

uint32_t wr_task_alignment(const wr_task *task, uint64_t address_bits)
{
    const weir_descriptor_move *move = &task->move;
    uint64_t bits = WR_MAX_ALIGNMENT | address_bits | task->offset_bits | (uint64_t)move->run |
                    side_bits(&move->dst) | side_bits(&move->src);
    for (uint32_t axis = 0; axis < move->rank; axis++)
        bits |= (uint64_t)(move->axes[axis].dst_stride | move->axes[axis].src_stride);
    return (uint32_t)(bits & (0 - bits));
}

int64_t wr_task_adjacent_views(const wr_task *task, bool dst)
{
    const wr_binding *views = wr_side(task, dst)->views;
    const int64_t block = wr_block_size(&task->move);
    int64_t adjacent = 0;
    for (int64_t view = 1; view < task->move.view_count; view++)
        adjacent += views[view].buffer == views[view - 1].buffer &&
                    views[view].offset - views[view - 1].offset == block;
    return adjacent;
}

static void take_entries(wr_list *list, int64_t first, int64_t count, size_t entry_size)
{
    if (list->size == 0)
        return;
    if (list->host)
        list->host = (const char *)list->host + (size_t)first * entry_size;
    list->offset += (size_t)first * entry_size;
    list->size = (size_t)count * entry_size;
}

static void take_side_items(weir_descriptor_side *side, wr_list *table, bool paged, int64_t first,
                            int64_t count)
{
    weir_descriptor_pages *pages = &side->pages;
    side->address += (uint64_t)(first * side->item_stride);
    if (!paged) {
        take_entries(table, first, count, sizeof(int64_t));
        return;
    }
    pages->skip += first;
    if (table->size == 0)
        return;
    const int64_t passed = pages->skip / pages->span;
    pages->skip %= pages->span;
    take_entries(table, passed, (pages->skip + count - 1) / pages->span + 1, pages->entry_size);
}

void wr_task_take_items(wr_task *task, int64_t first, int64_t count)
{
    weir_descriptor_move *move = &task->move;
    const bool paged = move->placement == WEIR_PLACE_PAGES;
    take_side_items(&move->dst, &task->dst.table, paged, first, count);
    take_side_items(&move->src, &task->src.table, paged, first, count);
    if (move->placement == WEIR_PLACE_PROGRAM)
        move->program.first_item += first;
    move->count = count;
    if (count == 1)
        move->order = WEIR_ORDER_ANY;
}

typedef struct cutter {
    bool spare_dst;
    int64_t max_size;
    wr_part_fn function;
    void *context;
} cutter;

static weir_status cut_run(const cutter *cut, const wr_task *task)
{
    const bool copies = task->move.kind == WEIR_DESCRIPTOR_COPY;
    const int64_t unit = WR_MAX_ALIGNMENT * (copies ? 1 : task->move.pattern_size);
    const int64_t step = cut->max_size / unit * unit;
    for (int64_t first = 0; first < task->move.run; first += step) {
        wr_task part = *task;
        part.move.run = WR_MIN(step, task->move.run - first);
        part.move.dst.address += (uint64_t)first;
        part.move.src.address += copies ? (uint64_t)first : 0;
        WR_TRY(cut->function(cut->context, &part));
    }
    return WEIR_OK;
}

/* Each level of the recursion takes away an axis. */
static weir_status cut_block(const cutter *cut, const wr_task *task)
{
    const int64_t size = wr_block_size(&task->move);
    if (size * task->move.view_count <= cut->max_size)
        return cut->function(cut->context, task);
    if (task->move.rank == 0)
        return cut_run(cut, task);
    uint32_t order[WEIR_MAX_RANK];
    wr_move_sort_axes(&task->move, cut->spare_dst, order);
    const uint32_t outer = order[task->move.rank - 1];
    const weir_descriptor_axis axis = task->move.axes[outer];
    const int64_t step = WR_MAX(cut->max_size / (size / axis.count), 1);
    for (int64_t first = 0; first < axis.count; first += step) {
        wr_task part = *task;
        part.move.axes[outer].count = WR_MIN(step, axis.count - first);
        part.move.dst.address += (uint64_t)(first * axis.dst_stride);
        part.move.src.address += (uint64_t)(first * axis.src_stride);
        wr_move_normalize(&part.move);
        WR_TRY(cut_block(cut, &part));
    }
    return WEIR_OK;
}

static weir_status cut_views(const cutter *cut, const wr_task *task)
{
    const int64_t step = WR_MAX(cut->max_size / wr_block_size(&task->move), 1);
    for (int64_t first = 0; first < task->move.view_count; first += step) {
        wr_task part = *task;
        part.move.view_count = WR_MIN(step, task->move.view_count - first);
        if (first > 0) {
            part.dst.views += first;
            part.src.views += first;
        }
        WR_TRY(cut_block(cut, &part));
    }
    return WEIR_OK;
}

weir_status wr_task_cut(const wr_task *task, bool spare_dst, int64_t max_size, wr_part_fn function,
                        void *context)
{
    const cutter cut = {spare_dst, max_size, function, context};
    const int64_t step = max_size / wr_block_size(&task->move) / task->move.view_count;
    for (int64_t first = 0; first < task->move.count;) {
        wr_task part = *task;
        wr_task_take_items(&part, first, WR_MIN(WR_MAX(step, 1), task->move.count - first));
        WR_TRY(step > 0 ? function(context, &part) : cut_views(&cut, &part));
        first += part.move.count;
    }
    return WEIR_OK;
}
