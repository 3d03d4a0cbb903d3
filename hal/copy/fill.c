/* Fills of strided views. */
#include "hal/copy/dispatch.h"
#include "hal/copy/overlap.h"
#include "hal/tensor/view.h"

#include <string.h>

/* Gives a view of the same bytes in which no two elements coincide. */
static weir_status merge_repeats(const weir_view *view, weir_view *out_view)
{
    bool whole_elements = true;
    *out_view = *view;
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        whole_elements &= view->strides[axis] % view->element_size == 0;
        if (view->strides[axis] == 0)
            out_view->shape[axis] = 1;
    }
    const wr_region region = wr_region_of_view(view);
    if (whole_elements && region.rank < WEIR_MAX_RANK) {
        *out_view = wr_region_view(&region, view->buffer);
        out_view->element_size = view->element_size;
        out_view->shape[region.rank] /= view->element_size;
        out_view->strides[region.rank] = view->element_size;
    }
    return wr_check_distinct(out_view, "the destination");
}

typedef struct view_fill {
    weir_view view;
    const void *value;
} view_fill;

/* A value that is too long for a descriptor's pattern is broadcast from pinned memory. */
static weir_status fill(wr_copier *copier, void *context)
{
    static const int64_t broadcast[WEIR_MAX_RANK];
    const weir_view *view = &((const view_fill *)context)->view;
    const void *value = ((const view_fill *)context)->value;
    wr_task task;
    wr_task_of_piece(&task, &(weir_piece){view->buffer, view->offset});
    if (wr_move_set_pattern(&task.move, value, view->element_size)) {
        task.move.kind = WEIR_DESCRIPTOR_FILL;
    } else {
        WR_TRY(wr_copier_idle_scratch(copier, view->element_size, &task.src.buffer));
        memcpy(task.src.buffer->host_address, value, view->element_size);
    }
    (void)wr_move_set_block(&task.move, view->element_size, view->rank, view->shape, view->strides,
                            broadcast);
    return wr_copy_and_touch(copier, &task, 1);
}

weir_status weir_stream_fill_view(weir_stream *stream, const weir_view *view, const void *value)
{
    view_fill work = {.value = value};
    WR_REQUIRE(stream);
    WR_REQUIRE(view);
    WR_REQUIRE(value);
    WR_TRY(wr_view_check(view, "the destination"));
    WR_TRY(wr_buffer_check(view->buffer, 0, 0, WEIR_WRITE, "the destination"));
    if (wr_element_count(view->rank, view->shape) == 0)
        return wr_stream_admit(stream);
    WR_TRY(merge_repeats(view, &work.view));
    return wr_copier_run(stream, "fill view", NULL, fill, &work);
}
