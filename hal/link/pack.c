/*
 * Packing and unpacking one message. A range of a view's elements is a few rectangular blocks, each
 * of which is dense in staging. Blocks that are alike go to the copy engine in one call.
 */
#include "hal/link/payload.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/tensor/view.h"

typedef WR_ARRAY(weir_view) view_list;

typedef struct packer {
    const wr_payload *payload;
    weir_stream *stream;
    weir_buffer *staging;
    const weir_page_table *gate;

    /* The blocks that wait for the next call, and what they have in common. */
    view_list own;
    view_list staged;
    const wr_payload_part *model; /* NULL if there are none. */
    size_t first_slot;
    size_t slots;
    weir_conversion conversion;
} packer;

/* They point into `work`. */
static weir_copy_options options_for(packer *work)
{
    work->conversion = wr_payload_conversion(work->payload, work->model);
    return (weir_copy_options){
        sizeof(weir_copy_options),
        .convert = work->model->type != work->model->sent_type ? &work->conversion : NULL};
}

/* Staging is one page, so the gate is all of its table. */
static weir_status copy_slots(packer *work, weir_pages *own, uint32_t slot_axis, size_t first,
                              size_t count)
{
    const weir_payload *asked = &work->payload->asked;
    const weir_copy_options options = options_for(work);
    weir_page_table table = asked->pages ? asked->table : (weir_page_table){0};
    weir_pages *staged;
    table.skip += first;
    WR_TRY(weir_pages_create(work->staged.items, work->staged.count, WR_PAGE_AXIS, slot_axis,
                             &staged));
    const weir_page_copy in = {sizeof in,
                               own,
                               staged,
                               table,
                               work->gate ? *work->gate : (weir_page_table){0},
                               count,
                               .dst_table_stride = asked->table_stride};
    const weir_page_copy out = {
        sizeof out,         staged,         own,
        .src_table = table, .count = count, .src_table_stride = asked->table_stride};
    const weir_status status =
        weir_stream_copy_pages(work->stream, work->payload->receiving ? &in : &out, &options);
    weir_pages_release(staged);
    return status;
}

/* The engine moves whole pages only if a call begins and ends with one. So the slots before the
 * first whole page, and those after the last, have calls of their own. */
static weir_status copy_listed_slots(packer *work, weir_pages *own)
{
    const size_t page = work->payload->entry_slots;
    const size_t end = work->first_slot + work->slots;
    for (size_t first = work->first_slot, count; first < end; first += count) {
        const size_t into_page = (work->payload->asked.table.skip + first) % page;
        count = into_page > 0 || end - first < page ? WR_MIN(page - into_page, end - first)
                                                    : (end - first) / page * page;
        for (size_t i = 0; i < work->staged.count; i++)
            work->staged.items[i].shape[WR_SLOT_AXIS] = (int64_t)count;
        WR_TRY(copy_slots(work, own, WR_SLOT_AXIS, first, count));
        for (size_t i = 0; i < work->staged.count; i++)
            work->staged.items[i].offset +=
                count * (size_t)work->staged.items[i].strides[WR_SLOT_AXIS];
    }
    return WEIR_OK;
}

static weir_status copy_as_pages(packer *work)
{
    const bool listed = work->payload->asked.pages != NULL;
    weir_pages *own;
    WR_TRY(weir_pages_create(work->own.items, work->own.count, WR_PAGE_AXIS,
                             listed ? WR_SLOT_AXIS : WEIR_NO_AXIS, &own));
    const weir_status status =
        listed ? copy_listed_slots(work, own) : copy_slots(work, own, WEIR_NO_AXIS, 0, 1);
    weir_pages_release(own);
    return status;
}

static weir_status flush(packer *work)
{
    const bool in = work->payload->receiving;
    if (!work->model)
        return WEIR_OK;
    const weir_copy_options options = options_for(work);
    const weir_status status =
        work->payload->asked.pages || work->gate
            ? copy_as_pages(work)
            : weir_stream_copy_views(work->stream, (in ? work->own : work->staged).items,
                                     (in ? work->staged : work->own).items, work->own.count,
                                     &options);
    work->own.count = work->staged.count = 0;
    work->model = NULL;
    return status;
}

/* Finds the largest block of `shape` that begins at element `first`, and has `most` at most. It
 * gives the block's start and extent on each axis from WR_SLOT_AXIS on, and returns its elements.
 */
static int64_t find_block(uint32_t rank, const int64_t *shape, int64_t first, int64_t most,
                          int64_t *out_starts, int64_t *out_shape)
{
    int64_t inner = 1;
    int64_t elements = 1;
    for (uint32_t axis = rank; axis-- > WR_SLOT_AXIS; inner *= shape[axis]) {
        out_starts[axis] = first / inner % shape[axis];
        out_shape[axis] =
            elements == inner ? WR_MIN(shape[axis] - out_starts[axis], most / inner) : 1;
        elements *= out_shape[axis];
    }
    return elements;
}

/* Adds a block of a part, which is at `offset` in staging. Of pages, the table picks the slots. */
static weir_status add_block(packer *work, const wr_payload_part *part, const int64_t *starts,
                             const int64_t *shape, size_t offset)
{
    const bool listed = work->payload->asked.pages != NULL;
    const size_t first_slot = listed ? (size_t)starts[WR_SLOT_AXIS] : 0;
    const size_t slots = listed ? (size_t)shape[WR_SLOT_AXIS] : 1;
    weir_view own = part->array;
    weir_view staged = {work->staging, offset, weir_type_size(part->sent_type), own.rank, {1}};
    for (uint32_t axis = WR_SLOT_AXIS; axis < own.rank; axis++) {
        staged.shape[axis] = shape[axis];
        if (!listed || axis != WR_SLOT_AXIS) {
            own.shape[axis] = shape[axis];
            own.offset += (size_t)(starts[axis] * own.strides[axis]);
        }
    }
    wr_dense_strides(staged.element_size, staged.rank, staged.shape, NULL, staged.strides);
    if (!work->model || part->type != work->model->type || first_slot != work->first_slot ||
        slots != work->slots)
        WR_TRY(flush(work));
    work->model = part;
    work->first_slot = first_slot;
    work->slots = slots;
    WR_TRY(WR_APPEND(&work->own, own));
    return WR_APPEND(&work->staged, staged);
}

/* Adds what a part has of the bytes from `offset` to `end`. */
static weir_status add_blocks(packer *work, const wr_payload_part *part, size_t offset, size_t end)
{
    const size_t size = weir_type_size(part->sent_type);
    weir_view whole = part->array;
    int64_t starts[WEIR_MAX_RANK] = {0};
    int64_t shape[WEIR_MAX_RANK] = {0};
    if (work->payload->asked.pages)
        whole.shape[WR_SLOT_AXIS] = (int64_t)work->payload->asked.count;
    end = WR_MIN(end, part->offset + part->size);
    for (size_t at = WR_MAX(offset, part->offset), elements; at < end; at += elements * size) {
        elements =
            (size_t)find_block(whole.rank, whole.shape, (int64_t)((at - part->offset) / size),
                               (int64_t)((end - at) / size), starts, shape);
        WR_TRY(add_block(work, part, starts, shape, at - offset));
    }
    return WEIR_OK;
}

weir_status wr_payload_copy(const wr_payload *payload, weir_stream *stream, size_t offset,
                            size_t size, weir_buffer *staging, const weir_page_table *gate)
{
    const wr_payload_part *end = payload->parts.items + payload->parts.count;
    packer work = {payload, stream, staging, gate};
    weir_status status = payload->may_skip && !payload->receiving
                             ? weir_stream_zero(stream, staging, 0, size)
                             : WEIR_OK;
    for (const wr_payload_part *part = wr_payload_find(payload, offset);
         status == WEIR_OK && part < end && part->offset < offset + size; part++)
        status = add_blocks(&work, part, offset, offset + size);
    if (status == WEIR_OK)
        status = flush(&work);
    free(work.own.items);
    free(work.staged.items);
    return status;
}
