#include "hal/copy/pages.h"

#include "hal/base/map.h"
#include "hal/base/memory.h"
#include "hal/copy/overlap.h"
#include "hal/tensor/view.h"

#include <inttypes.h>
#include <string.h>

typedef struct cut {
    uint32_t page_axis;
    uint32_t slot_axis;
} cut;

static int64_t slots_in_page(const weir_view *view, cut axes)
{
    return axes.slot_axis != WEIR_NO_AXIS ? view->shape[axes.slot_axis] : 1;
}

static weir_status check_view(const weir_view *view, const weir_view *first, cut axes)
{
    WR_TRY(wr_view_check(view, "the view"));
    if (axes.page_axis >= view->rank)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a rank of %u has no page axis %u", view->rank,
                       axes.page_axis);
    if (axes.slot_axis != WEIR_NO_AXIS && axes.slot_axis >= view->rank)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a rank of %u has no slot axis %u", view->rank,
                       axes.slot_axis);
    const int64_t pages = view->shape[axes.page_axis];
    const int64_t slots = slots_in_page(view, axes);
    int64_t all;
    if (slots == 0 || !wr_multiply(pages, slots, &all))
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "%" PRId64 " pages cannot have %" PRId64 " slots each", pages, slots);
    if (pages != first->shape[axes.page_axis] || slots != slots_in_page(first, axes))
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "it has %" PRId64 " pages of %" PRId64 " slots, and view 0 has %" PRId64
                       " of %" PRId64,
                       pages, slots, first->shape[axes.page_axis], slots_in_page(first, axes));
    return WEIR_OK;
}

static wr_page_layout layout_of(const weir_view *view, cut axes)
{
    wr_page_layout layout = {{view->buffer, 0, view->element_size}};
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        /* The stride of a single entry may be anything, as may those of an empty view. */
        const bool counts = view->shape[axis] > 1 && wr_element_count(view->rank, view->shape) > 0;
        const int64_t stride = counts ? view->strides[axis] : 0;
        if (axis == axes.page_axis) {
            layout.page_stride = stride;
        } else if (axis == axes.slot_axis) {
            layout.slot_stride = stride;
        } else {
            layout.slot.shape[layout.slot.rank] = view->shape[axis];
            layout.slot.strides[layout.slot.rank++] = stride;
        }
    }
    return layout;
}

static bool alike(const wr_page_layout *a, const wr_page_layout *b)
{
    const weir_buffer *x = a->slot.buffer;
    const weir_buffer *y = b->slot.buffer;
    return x->device == y->device && x->memory == y->memory && a->page_stride == b->page_stride &&
           a->slot_stride == b->slot_stride && a->slot.element_size == b->slot.element_size &&
           a->slot.rank == b->slot.rank &&
           memcmp(a->slot.shape, b->slot.shape, sizeof a->slot.shape) == 0 &&
           memcmp(a->slot.strides, b->slot.strides, sizeof a->slot.strides) == 0;
}

static uint64_t hash_layout(const wr_page_layout *layout)
{
    const weir_view *slot = &layout->slot;
    uint64_t hash = wr_hash_word((uint64_t)layout->page_stride, (uint64_t)layout->slot_stride);
    for (uint32_t axis = 0; axis < slot->rank; axis++)
        hash = wr_hash_word(hash ^ (uint64_t)slot->shape[axis], (uint64_t)slot->strides[axis]);
    return hash;
}

/* `known` finds the layouts so far by their hash. */
static weir_status add_view(weir_pages *pages, const weir_view *view, cut axes, wr_map *known)
{
    const wr_page_layout layout = layout_of(view, axes);
    const uint64_t hash = hash_layout(&layout);
    size_t cursor = 0;
    uint64_t index;
    do
        index = wr_map_next(known, hash, &cursor);
    while (index != WR_MAP_NONE && !alike(&pages->layouts[index], &layout));
    if (index == WR_MAP_NONE) {
        index = pages->layout_count++;
        pages->layouts[index] = layout;
        WR_TRY(wr_map_add(known, hash, index));
    }
    const wr_region region = wr_numbered_region(view);
    const wr_span span = wr_region_span(&region);
    pages->hull.first = WR_MIN(pages->hull.first, span.first);
    pages->hull.end = WR_MAX(pages->hull.end, span.end);
    pages->views[pages->view_count++] =
        (wr_paged_view){{weir_buffer_retain(view->buffer), (int64_t)view->offset}, region, index};
    return WEIR_OK;
}

static weir_status add_views(weir_pages *pages, const weir_view *views, size_t count, cut axes)
{
    wr_map known = {0};
    pages->views = wr_allocate(count, sizeof *pages->views);
    pages->layouts = wr_allocate(count, sizeof *pages->layouts);
    weir_status status = pages->views && pages->layouts ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; status == WEIR_OK && i < count; i++)
        status = add_view(pages, &views[i], axes, &known);
    wr_map_free(&known);
    return status == WEIR_OK ? wr_views_conflict(views, NULL, count, &pages->shared, NULL) : status;
}

static weir_status check_writable(const weir_view *views, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        weir_status status = wr_buffer_check(views[i].buffer, 0, 0, WEIR_WRITE, "the destination");
        if (status == WEIR_OK)
            status = wr_check_distinct(&views[i], "the destination");
        if (status != WEIR_OK)
            return wr_fail_in(status, "view %zu", i);
    }
    return WEIR_OK;
}

static weir_status check_views(const weir_view *views, size_t count, cut axes)
{
    if (count == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "pages need at least one view");
    if (axes.page_axis == axes.slot_axis)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the page axis and the slot axis are both %u",
                       axes.page_axis);
    for (size_t i = 0; i < count; i++) {
        const weir_status status = check_view(&views[i], views, axes);
        if (status != WEIR_OK)
            return wr_fail_in(status, "view %zu", i);
    }
    return WEIR_OK;
}

weir_status weir_pages_create(const weir_view *views, size_t view_count, uint32_t page_axis,
                              uint32_t slot_axis, weir_pages **out_pages)
{
    const cut axes = {page_axis, slot_axis};
    WR_REQUIRE(views);
    WR_REQUIRE(out_pages);
    WR_TRY(check_views(views, view_count, axes));
    weir_pages *pages = wr_allocate(1, sizeof *pages);
    if (!pages)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&pages->references, 1);
    pages->page_axis = page_axis;
    pages->slot_axis = slot_axis;
    pages->page_count = views->shape[page_axis];
    pages->slot_count = slots_in_page(views, axes);
    pages->hull.first = INT64_MAX;
    const weir_status status = add_views(pages, views, view_count, axes);
    if (status != WEIR_OK) {
        weir_pages_release(pages);
        return status;
    }
    wr_error_save(&pages->refusal, check_writable(views, view_count));
    *out_pages = pages;
    return WEIR_OK;
}

weir_status weir_pages_view(const weir_pages *pages, size_t index, weir_view *out_view)
{
    WR_REQUIRE(pages);
    WR_REQUIRE(out_view);
    if (index >= pages->view_count)
        return wr_fail(WEIR_OUT_OF_RANGE, "there is no view %zu among %zu", index,
                       pages->view_count);
    const wr_binding *base = &pages->views[index].base;
    const wr_page_layout *layout = &pages->layouts[pages->views[index].layout];
    const weir_view *slot = &layout->slot;
    *out_view = (weir_view){base->buffer, (size_t)base->offset, slot->element_size,
                            slot->rank + (pages->slot_axis != WEIR_NO_AXIS ? 2 : 1)};
    for (uint32_t axis = 0, next = 0; axis < out_view->rank; axis++) {
        if (axis == pages->page_axis) {
            out_view->shape[axis] = pages->page_count;
            out_view->strides[axis] = layout->page_stride;
        } else if (axis == pages->slot_axis) {
            out_view->shape[axis] = pages->slot_count;
            out_view->strides[axis] = layout->slot_stride;
        } else {
            out_view->shape[axis] = slot->shape[next];
            out_view->strides[axis] = slot->strides[next++];
        }
    }
    return WEIR_OK;
}

weir_pages *weir_pages_retain(weir_pages *pages)
{
    if (pages)
        wr_reference_add(&pages->references);
    return pages;
}

void weir_pages_release(weir_pages *pages)
{
    if (!pages || !wr_reference_drop(&pages->references))
        return;
    for (size_t i = 0; i < pages->view_count; i++)
        weir_buffer_release(pages->views[i].base.buffer);
    free(pages->views);
    free(pages->layouts);
    free(pages);
}

bool wr_pages_meet(const weir_pages *pages, const weir_view *view)
{
    const wr_region region = wr_numbered_region(view);
    const wr_span span = wr_region_span(&region);
    if (span.end <= pages->hull.first || pages->hull.end <= span.first)
        return false;
    for (size_t i = 0; i < pages->view_count; i++)
        if (wr_regions_overlap(&region, &pages->views[i].region, NULL) != WR_DISJOINT)
            return true;
    return false;
}
