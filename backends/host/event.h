/* Events of the host backend: the functions of <weir/backend.h> with these names. */
#ifndef WEIR_HOST_EVENT_H
#define WEIR_HOST_EVENT_H

#include <weir/backend.h>

weir_status wr_host_event_create(void *device, bool timing, void **out_event);
void wr_host_event_destroy(void *device, void *event);
weir_status wr_host_event_record(void *device, void *stream, void *event);
weir_status wr_host_event_query(void *device, void *event);
weir_status wr_host_event_synchronize(void *device, void *event);
weir_status wr_host_event_elapsed(void *device, void *start, void *stop, int64_t *out_ns);
weir_status wr_host_stream_wait_event(void *device, void *stream, void *event);

#endif
