#include "hal/copy/cut.h"

#include "hal/base/error.h"
#include "hal/base/memory.h"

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
    if (task->pieces)
        task->pieces += first;
    move->count = count;
    if (count == 1)
        move->order = WEIR_ORDER_ANY;
}

void wr_task_take_range(wr_task *task, uint32_t axis, int64_t first, int64_t count)
{
    weir_descriptor_move *move = &task->move;
    const weir_descriptor_axis bytes = {move->extent, 1, move->kind == WEIR_DESCRIPTOR_COPY};
    const weir_descriptor_axis *along = axis < move->rank ? &move->axes[axis] : &bytes;
    move->dst.address += (uint64_t)(first * along->dst_stride);
    move->src.address += (uint64_t)(first * along->src_stride);
    move->conversion.scale += (uint64_t)(first * along->scale_stride);
    *(axis < move->rank ? &move->axes[axis].count : &move->extent) = count;
    wr_move_normalize(move);
}

typedef struct cutter {
    bool spare_dst;
    int64_t max_size;
    wr_chunk_fn function;
    void *context;
} cutter;

/* Cuts the outermost axis, or the extent if there is none. Each level of recursion has one less. */
static weir_status cut_block(const cutter *cut, wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    const int64_t size = wr_block_size(move);
    if (size * move->view_count <= cut->max_size)
        return cut->function(cut->context, task);
    const int64_t unit = (int64_t)WR_MAX_ALIGNMENT * WR_MAX(move->pattern_size, 1);
    uint32_t axis = 0;
    int64_t count = move->extent;
    int64_t step = cut->max_size / unit * unit;
    if (move->rank > 0) {
        uint32_t order[WEIR_MAX_RANK];
        wr_move_sort_axes(move, cut->spare_dst, order);
        axis = order[move->rank - 1];
        count = move->axes[axis].count;
        step = WR_MAX(cut->max_size / (size / count), 1);
        /* A conversion's axes count elements, and its chunks too should begin aligned. */
        if (move->kind == WEIR_DESCRIPTOR_CONVERT && step > unit)
            step -= step % unit;
    }
    for (int64_t first = 0; first < count; first += step) {
        wr_task chunk = *task;
        wr_task_take_range(&chunk, axis, first, WR_MIN(step, count - first));
        WR_TRY(cut_block(cut, &chunk));
    }
    return WEIR_OK;
}

static weir_status cut_views(const cutter *cut, const wr_task *task)
{
    const int64_t step = WR_MAX(cut->max_size / wr_block_size(&task->move), 1);
    for (int64_t first = 0; first < task->move.view_count; first += step) {
        wr_task chunk = *task;
        chunk.move.view_count = WR_MIN(step, task->move.view_count - first);
        if (first > 0) {
            chunk.dst.views += first;
            chunk.src.views += first;
            chunk.move.conversion.scale += (uint64_t)(first * task->move.conversion.view_stride);
        }
        WR_TRY(cut_block(cut, &chunk));
    }
    return WEIR_OK;
}

static weir_status cut_pieces(const cutter *cut, const wr_task *task)
{
    weir_piece *end = task->pieces + task->move.count;
    for (weir_piece *first = task->pieces, *next; first < end; first = next) {
        wr_task chunk;
        size_t size = first->size;
        for (next = first + 1; next < end && size + next->size <= (size_t)cut->max_size; next++)
            size += next->size;
        if (next == first + 1)
            wr_task_of_piece(&chunk, first);
        else
            wr_task_of_pieces(&chunk, first, (size_t)(next - first), task->unpaced);
        WR_TRY(chunk.pieces ? cut->function(cut->context, &chunk) : cut_block(cut, &chunk));
    }
    return WEIR_OK;
}

weir_status wr_task_cut(const wr_task *task, bool spare_dst, int64_t max_size, wr_chunk_fn function,
                        void *context)
{
    const cutter cut = {spare_dst, max_size, function, context};
    if (task->pieces)
        return cut_pieces(&cut, task);
    const int64_t step = max_size / wr_block_size(&task->move) / task->move.view_count;
    for (int64_t first = 0; first < task->move.count;) {
        wr_task chunk = *task;
        wr_task_take_items(&chunk, first, WR_MIN(WR_MAX(step, 1), task->move.count - first));
        WR_TRY(step > 0 ? function(context, &chunk) : cut_views(&cut, &chunk));
        first += chunk.move.count;
    }
    return WEIR_OK;
}

/* Gives one side of `half` dense strides in the order of the task's side, and returns its size. */
static int64_t lay_out_block(const wr_task *task, bool like_dst, bool as_dst,
                             weir_descriptor_move *half)
{
    weir_descriptor_side *side = as_dst ? &half->dst : &half->src;
    uint32_t order[WEIR_MAX_RANK];
    int64_t size = wr_extent_on(&task->move, like_dst);
    wr_move_sort_axes(&task->move, like_dst, order);
    for (uint32_t i = 0; i < task->move.rank; i++) {
        weir_descriptor_axis *axis = &half->axes[order[i]];
        const int64_t model = wr_stride(&task->move.axes[order[i]], like_dst);
        *(as_dst ? &axis->dst_stride : &axis->src_stride) = model < 0 ? -size : model ? size : 0;
        if (model < 0)
            side->address += (uint64_t)((axis->count - 1) * size);
        if (model != 0)
            size *= axis->count;
    }
    return size;
}

/* Makes the half of a conversion that is on one side of its staging a plain copy. */
static void keep_type(wr_task *half, bool dst)
{
    weir_descriptor_move *move = &half->move;
    move->extent = wr_extent_on(move, dst);
    move->kind = WEIR_DESCRIPTOR_COPY;
    half->scale = NULL;
    for (uint32_t axis = 0; axis < move->rank; axis++)
        move->axes[axis].scale_stride = 0;
}

/* The table of the side that staging replaces tells a half which items to skip. The first half need
 * not skip any, unless that would make an unseen entry of the source count. */
static bool needs_table(const wr_task *task, bool staging_is_dst)
{
    const wr_list *table = &wr_side(task, staging_is_dst)->table;
    if (table->size == 0 || table->skips_none)
        return false;
    return !staging_is_dst || wr_list_is_known(table) || !wr_list_is_known(&task->src.table);
}

static bool is_evenly_spaced(const wr_task *task, bool dst)
{
    return wr_side(task, dst)->table.size == 0 &&
           (dst ? &task->move.dst : &task->move.src)->pages.group == 1;
}

/* Gives a side the address of its first item, and returns the step from there. */
static int64_t unpage_side(wr_task_side *end, weir_descriptor_side *side)
{
    const int64_t step = side->item_stride + side->pages.outer_stride;
    const int64_t first = end->views->offset + side->pages.skip * side->pages.outer_stride;
    *side = (weir_descriptor_side){side->address + (uint64_t)first};
    *end = (wr_task_side){end->views->buffer};
    return step;
}

/* Pages that no table chooses are one more axis, so no method has to find them one by one. */
static void unpage(wr_task *half)
{
    weir_descriptor_move *move = &half->move;
    if (move->placement != WEIR_PLACE_PAGES || move->view_count > 1 ||
        move->rank == WEIR_MAX_RANK || !is_evenly_spaced(half, true) ||
        !is_evenly_spaced(half, false))
        return;
    move->axes[move->rank++] = (weir_descriptor_axis){
        move->count, unpage_side(&half->dst, &move->dst), unpage_side(&half->src, &move->src)};
    move->placement = WEIR_PLACE_ONCE;
    move->order = WEIR_ORDER_ANY;
    move->count = 1;
}

/* Makes the staging the destination of `half`, or its source. */
static void make_half(const wr_task *task, wr_binding staging, bool like_dst, bool as_dst,
                      wr_binding *views, wr_task *half)
{
    weir_descriptor_move *move = &half->move;
    weir_descriptor_side *side = as_dst ? &move->dst : &move->src;
    wr_task_side *end = as_dst ? &half->dst : &half->src;
    *half = *task;
    end->buffer = staging.buffer;
    end->lent = false;
    side->address = (uint64_t)staging.offset;
    const int64_t block = lay_out_block(task, like_dst, as_dst, move);
    const bool views_together = wr_task_adjacent_views(task, like_dst) > 0;
    side->item_stride = views_together ? block * move->view_count : block;
    if (move->placement == WEIR_PLACE_PAGES) {
        for (int64_t view = 0; view < move->view_count; view++)
            views[view] =
                (wr_binding){end->buffer, view * (views_together ? block : block * move->count)};
        end->views = views;
        side->pages.outer_stride = side->pages.inner_stride = 0;
        if (!needs_table(task, as_dst)) {
            end->table = (wr_list){0};
            side->pages = (weir_descriptor_pages){
                .span = 1, .limit = INT64_MAX, .group = 1, .entry_size = sizeof(int32_t)};
        }
    } else {
        end->table = (wr_list){0};
    }
    if (move->placement == WEIR_PLACE_PROGRAM)
        *(as_dst ? &move->program.dst_register : &move->program.src_register) =
            WEIR_DESCRIPTOR_NO_REGISTER;
    if (move->count == 1)
        side->item_stride = 0;
    if (as_dst)
        move->order = WEIR_ORDER_ANY;
    else if (!wr_has_source(move))
        move->kind = WEIR_DESCRIPTOR_COPY;
    if (move->kind == WEIR_DESCRIPTOR_CONVERT && as_dst != like_dst)
        keep_type(half, like_dst);
    unpage(half);
    wr_move_normalize(move);
}

static weir_status halve_pieces(const wr_task *task, wr_binding staging, wr_halves *halves)
{
    const size_t count = (size_t)task->move.count;
    halves->first = halves->second = *task;
    halves->first.dst.buffer = halves->second.src.buffer = staging.buffer;
    if (!staging.buffer)
        return WEIR_OK;
    halves->pieces = wr_allocate(2 * count, sizeof *halves->pieces);
    if (!halves->pieces)
        return WEIR_OUT_OF_MEMORY;
    halves->first.pieces = halves->pieces;
    halves->second.pieces = halves->pieces + count;
    for (size_t i = 0, at = (size_t)staging.offset; i < count; at += task->pieces[i++].size) {
        const weir_piece *whole = &task->pieces[i];
        halves->first.pieces[i] =
            (weir_piece){staging.buffer, at, whole->src, whole->src_offset, whole->size};
        halves->second.pieces[i] =
            (weir_piece){whole->dst, whole->dst_offset, staging.buffer, at, whole->size};
    }
    return WEIR_OK;
}

weir_status wr_task_halve(const wr_task *task, wr_binding staging, bool like_dst,
                          wr_halves *out_halves)
{
    out_halves->pieces = NULL;
    if (task->pieces)
        return halve_pieces(task, staging, out_halves);
    make_half(task, staging, like_dst, true, out_halves->views, &out_halves->first);
    make_half(task, staging, like_dst, false, out_halves->views, &out_halves->second);
    return WEIR_OK;
}
