/* Checking a payload, and giving each of its views a place among the bytes that travel. */
#include "hal/link/payload.h"

#include "hal/base/map.h"
#include "hal/base/options.h"
#include "hal/copy/convert.h"
#include "hal/copy/overlap.h"
#include "hal/copy/page_table.h"
#include "hal/tensor/view.h"

enum {
    LARGEST_NUMBER = 16 /* In bytes. Every type's size divides it. */
};

static weir_status add_axis(weir_view *array, int64_t extent, int64_t stride)
{
    if (extent == 1)
        return WEIR_OK;
    if (array->rank == WEIR_MAX_RANK)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "it has too many axes that are longer than 1");
    array->shape[array->rank] = extent;
    array->strides[array->rank++] = stride;
    return WEIR_OK;
}

/* Appends the axes of `view`, and one for the numbers within its elements. */
static weir_status add_axes(wr_payload_part *part, const weir_view *view)
{
    const uint32_t size = weir_type_size(part->type);
    if (size == 0 || weir_type_size(part->sent_type) == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not an element type",
                       (int)(size == 0 ? part->type : part->sent_type));
    if (view->element_size % size != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "elements of %u bytes cannot be of type %s",
                       view->element_size, weir_type_name(part->type));
    part->array.element_size = size;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        WR_TRY(add_axis(&part->array, view->shape[axis], view->strides[axis]));
    return add_axis(&part->array, view->element_size / size, size);
}

static weir_status describe_view(wr_payload_part *part, const weir_view *view, bool written)
{
    WR_TRY(wr_view_check(view, written ? "the destination" : "the source"));
    if (written) {
        WR_TRY(wr_buffer_check(view->buffer, 0, 0, WEIR_WRITE, "the destination"));
        WR_TRY(wr_check_distinct(view, "the destination"));
    }
    part->array = (weir_view){view->buffer, view->offset, .rank = 1, .shape = {1, 1}};
    WR_TRY(add_axes(part, view));
    part->array.rank = WR_MAX(part->array.rank, 2);
    return WEIR_OK;
}

static weir_status describe_paged(wr_payload_part *part, const weir_pages *pages, size_t index)
{
    const wr_paged_view *view = &pages->views[index];
    const wr_page_layout *layout = &pages->layouts[view->layout];
    part->array = (weir_view){view->base.buffer, (size_t)view->base.offset, .rank = 2,
                              .shape = {pages->page_count, pages->slot_count},
                              .strides = {layout->page_stride, layout->slot_stride}};
    return add_axes(part, &layout->slot);
}

/* The digest takes in where each type begins, so it does not depend on how views divide them. */
static weir_status place_part(wr_payload *payload, wr_payload_part *part)
{
    const weir_view *array = &part->array;
    const size_t slots =
        payload->asked.pages ? payload->asked.count : (size_t)array->shape[WR_SLOT_AXIS];
    const size_t count = payload->parts.count;
    const bool new_type =
        count == 0 || payload->parts.items[count - 1].sent_type != part->sent_type;
    size_t elements;
    size_t end;
    if (!wr_multiply(slots, wr_element_count(array->rank - 2, array->shape + 2), &elements) ||
        !wr_multiply(elements, weir_type_size(part->sent_type), &part->size) ||
        !wr_round_up(payload->size, new_type ? LARGEST_NUMBER : 1, &part->offset) ||
        !wr_add(part->offset, part->size, &end) || end > PTRDIFF_MAX)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "the payload has more than 2^63 bytes");
    if (elements == 0)
        return WEIR_OK;
    if (new_type) {
        payload->digest =
            wr_hash_word(wr_hash_word(payload->digest, part->sent_type), payload->elements);
        payload->type = count == 0 ? part->sent_type : WEIR_TYPE_INVALID;
    }
    payload->elements += elements;
    payload->size = end;
    return WR_APPEND(&payload->parts, *part);
}

weir_conversion wr_payload_conversion(const wr_payload *payload, const wr_payload_part *part)
{
    return (weir_conversion){sizeof(weir_conversion),
                             .dst_type = payload->receiving ? part->type : part->sent_type,
                             .src_type = payload->receiving ? part->sent_type : part->type};
}

static weir_status add_part(wr_payload *payload, size_t index)
{
    const weir_payload *asked = &payload->asked;
    wr_payload_part part = {.type = asked->types ? asked->types[index] : asked->type};
    part.sent_type = asked->convert != WEIR_TYPE_INVALID ? asked->convert : part.type;
    WR_TRY(asked->pages ? describe_paged(&part, asked->pages, asked->first_view + index)
                        : describe_view(&part, &asked->views[index], payload->receiving));
    const weir_conversion conversion = wr_payload_conversion(payload, &part);
    WR_TRY(wr_conversion_init(&(wr_conversion){0}, &conversion));
    return place_part(payload, &part);
}

static bool may_be_negative(const wr_page_table *table)
{
    const void *entries = table->list.host;
    for (size_t i = 0; entries && i < table->list.size / table->entry_size; i++)
        if ((table->entry_size == sizeof(int32_t) ? ((const int32_t *)entries)[i]
                                                  : ((const int64_t *)entries)[i]) < 0)
            return true;
    return table->list.buffer != NULL;
}

static weir_status read_table(wr_payload *payload)
{
    const weir_payload *asked = &payload->asked;
    wr_arena arena = {0};
    wr_page_table table;
    const weir_status status = wr_page_table_read(&asked->table, asked->table_stride, asked->pages,
                                                  asked->count, &arena, &table);
    if (status == WEIR_OK) {
        payload->entry_slots = (size_t)table.entry_slots;
        payload->may_skip = may_be_negative(&table);
    }
    wr_arena_free(&arena);
    return status == WEIR_OK ? status : wr_fail_in(status, "the table");
}

static weir_status read_pages(wr_payload *payload)
{
    weir_payload *asked = &payload->asked;
    const weir_pages *pages = asked->pages;
    if (asked->views)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a payload has views or pages, not both");
    if (!wr_range_fits(asked->first_view, asked->view_count, pages->view_count))
        return wr_fail(WEIR_OUT_OF_RANGE, "%zu views from view %zu leave the %zu of the pages",
                       asked->view_count, asked->first_view, pages->view_count);
    if (asked->view_count == 0)
        asked->view_count = pages->view_count - asked->first_view;
    if (payload->receiving)
        WR_TRY(wr_error_raise(&pages->refusal));
    return asked->count > 0 ? read_table(payload) : WEIR_OK;
}

weir_status wr_payload_read(const weir_payload *asked, bool receiving, wr_payload *out_payload)
{
    *out_payload = (wr_payload){.receiving = receiving};
    WR_TRY(WR_READ_STRUCT(&out_payload->asked, asked));
    asked = &out_payload->asked;
    if (asked->pages)
        WR_TRY(read_pages(out_payload));
    else if (!asked->views && asked->view_count > 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the payload's views and pages are both NULL");
    for (size_t i = 0; i < asked->view_count; i++) {
        const weir_status status = add_part(out_payload, i);
        if (status != WEIR_OK)
            return wr_fail_in(status, "view %zu", (asked->pages ? asked->first_view : 0) + i);
    }
    return WEIR_OK;
}

void wr_payload_free(wr_payload *payload)
{
    free(payload->parts.items);
}

const wr_payload_part *wr_payload_find(const wr_payload *payload, size_t offset)
{
    const wr_payload_part *first = payload->parts.items;
    for (size_t count = payload->parts.count; count > 1; count -= count / 2) {
        const wr_payload_part *last = &first[count / 2 - 1];
        first += last->offset + last->size <= offset ? count / 2 : 0;
    }
    return first;
}

wr_message wr_payload_in_place(const wr_payload *payload, size_t offset, size_t size)
{
    const wr_payload_part *part = wr_payload_find(payload, offset);
    const weir_view *array = &part->array;
    if (payload->asked.pages || part->type != part->sent_type || offset < part->offset ||
        !wr_range_fits(offset - part->offset, size, part->size) ||
        !wr_is_row_major(array->element_size, array->rank, array->shape, array->strides))
        return (wr_message){.size = size};
    return (wr_message){array->buffer, array->offset + offset - part->offset, size};
}
