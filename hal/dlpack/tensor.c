/* A tensor's life, and the work that it waits for. */
#include "hal/dlpack/tensor.h"

#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/core/stream.h"
#include "hal/tensor/view.h"

#include <inttypes.h>

weir_status wr_tensor_create(const weir_tensor_info *info, size_t first_byte,
                             weir_tensor **out_tensor)
{
    weir_tensor *tensor = wr_allocate(1, sizeof *tensor);
    if (!tensor)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&tensor->references, 1);
    pthread_mutex_init(&tensor->lock, NULL);
    tensor->info = *info;
    tensor->first_byte = first_byte;
    weir_buffer_retain(info->view.buffer);
    *out_tensor = tensor;
    return WEIR_OK;
}

weir_status weir_tensor_create(const weir_view *view, weir_type type, weir_tensor **out_tensor)
{
    wr_place place;
    WR_REQUIRE(out_tensor);
    WR_TRY(wr_view_check(view, "the view"));
    if (weir_type_size(type) != view->element_size)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the view has elements of %" PRIu32 " bytes, not of %s", view->element_size,
                       weir_type_name(type) ? weir_type_name(type) : "a type");
    WR_TRY(wr_place_of(view->buffer->device, view->buffer->memory, &place));
    weir_tensor_info info = {
        .view = *view, .shape = {type, view->rank}, .device = place.label, .lanes = 1};
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis] % view->element_size != 0)
            return wr_fail(WEIR_INVALID_ARGUMENT,
                           "the stride of axis %" PRIu32 " is not whole elements", axis);
        info.shape.dimensions[axis] = view->shape[axis];
        info.strides[axis] = view->strides[axis] / view->element_size;
    }
    return wr_tensor_create(&info, view->offset, out_tensor);
}

weir_tensor *weir_tensor_retain(weir_tensor *tensor)
{
    if (tensor)
        wr_reference_add(&tensor->references);
    return tensor;
}

void weir_tensor_release(weir_tensor *tensor)
{
    if (!tensor || !wr_reference_drop(&tensor->references))
        return;
    for (size_t i = 0; i < tensor->ready.count; i++)
        weir_event_release(tensor->ready.items[i].event);
    weir_buffer_release(tensor->info.view.buffer);
    pthread_mutex_destroy(&tensor->lock);
    free(tensor->ready.items);
    free(tensor);
}

weir_status weir_tensor_describe(const weir_tensor *tensor, weir_tensor_info *out_info)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(out_info);
    return WR_WRITE_STRUCT(out_info, &tensor->info);
}

/* Keeps the list as short as the streams that are busy with the tensor. */
static void forget_passed_points(weir_tensor *tensor)
{
    for (size_t i = tensor->ready.count; i-- > 0;) {
        if (weir_event_query(tensor->ready.items[i].event) == WEIR_OK) {
            weir_event_release(tensor->ready.items[i].event);
            tensor->ready.items[i] = tensor->ready.items[--tensor->ready.count];
        }
    }
}

static weir_status record_point(weir_tensor *tensor, weir_stream *stream)
{
    wr_ready_point point = {stream->id};
    for (size_t i = 0; i < tensor->ready.count && !stream->per_thread; i++)
        if (tensor->ready.items[i].stream_id == stream->id)
            return weir_stream_record_event(stream, tensor->ready.items[i].event);
    if (tensor->ready.count == tensor->ready.capacity)
        forget_passed_points(tensor);
    WR_TRY(WR_RESERVE(&tensor->ready, 1));
    WR_TRY(weir_event_create(stream->device, 0, &point.event));
    tensor->ready.items[tensor->ready.count++] = point;
    return weir_stream_record_event(stream, point.event);
}

weir_status weir_stream_record_tensor(weir_stream *stream, weir_tensor *tensor)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(tensor);
    pthread_mutex_lock(&tensor->lock);
    const weir_status status = record_point(tensor, stream);
    pthread_mutex_unlock(&tensor->lock);
    return status;
}

weir_status weir_stream_wait_tensor(weir_stream *stream, weir_tensor *tensor)
{
    weir_status status = WEIR_OK;
    WR_REQUIRE(stream);
    WR_REQUIRE(tensor);
    pthread_mutex_lock(&tensor->lock);
    for (size_t i = 0; i < tensor->ready.count && status == WEIR_OK; i++)
        if (tensor->ready.items[i].stream_id != stream->id || stream->per_thread)
            status = weir_stream_wait_event(stream, tensor->ready.items[i].event);
    pthread_mutex_unlock(&tensor->lock);
    return status;
}

weir_status weir_tensor_query(weir_tensor *tensor)
{
    weir_status status = WEIR_OK;
    WR_REQUIRE(tensor);
    pthread_mutex_lock(&tensor->lock);
    for (size_t i = 0; i < tensor->ready.count && status == WEIR_OK; i++)
        status = weir_event_query(tensor->ready.items[i].event);
    pthread_mutex_unlock(&tensor->lock);
    return status;
}

/* Gives references to the events, so that they can be waited for without the lock. */
static weir_status list_events(weir_tensor *tensor, weir_event ***out_events, size_t *out_count)
{
    pthread_mutex_lock(&tensor->lock);
    weir_event **events = wr_allocate(tensor->ready.count, sizeof *events);
    *out_count = events ? tensor->ready.count : 0;
    for (size_t i = 0; i < *out_count; i++)
        events[i] = weir_event_retain(tensor->ready.items[i].event);
    pthread_mutex_unlock(&tensor->lock);
    *out_events = events;
    return events ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status wait_until(weir_event *event, uint64_t deadline)
{
    if (deadline == WR_FOREVER)
        return weir_event_synchronize(event);
    const uint64_t now = wr_now();
    return weir_event_synchronize_for(event, deadline > now ? deadline - now : 0);
}

weir_status weir_tensor_synchronize_for(weir_tensor *tensor, uint64_t timeout_ns)
{
    const uint64_t deadline = wr_deadline(timeout_ns);
    weir_event **events;
    size_t count;
    WR_REQUIRE(tensor);
    weir_status status = list_events(tensor, &events, &count);
    for (size_t i = 0; i < count; i++) {
        if (status == WEIR_OK)
            status = wait_until(events[i], deadline);
        weir_event_release(events[i]);
    }
    free(events);
    return status;
}

weir_status weir_tensor_synchronize(weir_tensor *tensor)
{
    return weir_tensor_synchronize_for(tensor, WR_FOREVER);
}
