/* Allocates pinned pages like those of a cache, with each page of all the views in one extent. */
#include "hal/base/memory.h"
#include "hal/copy/pages.h"

/* Gives a view dense strides for one page, in the order that they had, and returns its size. */
static bool pack_page(weir_view *view, uint32_t page_axis, int64_t *out_size)
{
    uint32_t done = UINT32_C(1) << page_axis;
    *out_size = view->element_size;
    for (uint32_t left = view->rank - 1; left > 0; left--) {
        uint32_t next = page_axis; /* None yet. */
        for (uint32_t axis = view->rank; axis-- > 0;)
            if (!(done >> axis & 1) && (next == page_axis || wr_magnitude(view->strides[axis]) <
                                                                 wr_magnitude(view->strides[next])))
                next = axis;
        done |= UINT32_C(1) << next;
        view->strides[next] = *out_size;
        if (!wr_multiply(*out_size, view->shape[next], out_size))
            return false;
    }
    return true;
}

/* Puts one page of each view after that of the view before, aligned to its elements. False if the
 * sizes overflow. */
static bool lay_out(const weir_pages *like, uint32_t element_size, weir_view *views,
                    size_t *out_stride)
{
    size_t end = 0;
    size_t unit = 1; /* A multiple of every element size. */
    for (size_t i = 0; i < like->view_count; i++) {
        weir_view *view = &views[i];
        int64_t size;
        (void)weir_pages_view(like, i, view);
        view->element_size = element_size != 0 ? element_size : view->element_size;
        const size_t element = view->element_size;
        if (!pack_page(view, like->page_axis, &size) || !wr_round_up(end, element, &view->offset) ||
            !wr_add(view->offset, size, &end) ||
            !wr_multiply(unit / wr_gcd(unit, element), element, &unit))
            return false;
    }
    return wr_round_up(end, unit, out_stride);
}

static weir_status allocate(const weir_pages *like, size_t page_count, uint32_t element_size,
                            weir_view *views, weir_pages **out_pages)
{
    size_t stride;
    int64_t size;
    weir_buffer *buffer;
    if (!lay_out(like, element_size, views, &stride) ||
        !wr_multiply(WR_MAX(stride, 1), page_count, &size))
        return wr_fail(WEIR_OUT_OF_MEMORY, "%zu pages have more bytes than any memory", page_count);
    WR_TRY(weir_buffer_allocate(weir_buffer_device(views->buffer), WEIR_MEMORY_PINNED, (size_t)size,
                                &buffer));
    for (weir_view *view = views; view < views + like->view_count; view++) {
        view->buffer = buffer;
        view->shape[like->page_axis] = (int64_t)page_count;
        view->strides[like->page_axis] = (int64_t)stride;
    }
    const weir_status status =
        weir_pages_create(views, like->view_count, like->page_axis, like->slot_axis, out_pages);
    weir_buffer_release(buffer);
    return status;
}

weir_status weir_pages_allocate_host_pool(const weir_pages *cache, size_t page_count,
                                          uint32_t element_size, weir_pages **out_pages)
{
    WR_REQUIRE(cache);
    WR_REQUIRE(out_pages);
    if (page_count == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a pool needs at least one page");
    weir_view *views = wr_allocate(cache->view_count, sizeof *views);
    const weir_status status =
        views ? allocate(cache, page_count, element_size, views, out_pages) : WEIR_OUT_OF_MEMORY;
    free(views);
    return status;
}
