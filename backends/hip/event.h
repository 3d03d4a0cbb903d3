/* HIP's events, made to behave as CUDA's. Each function is the member of wr_gpu_driver. */
#ifndef WEIR_HIP_EVENT_H
#define WEIR_HIP_EVENT_H

#include "backends/gpu/driver.h"

wr_gpu_result wr_hip_event_create(void **out_event, unsigned flags);
wr_gpu_result wr_hip_event_destroy(void *event);
wr_gpu_result wr_hip_event_record(void *event, void *stream);
wr_gpu_result wr_hip_event_query(void *event);
wr_gpu_result wr_hip_event_synchronize(void *event);
wr_gpu_result wr_hip_stream_wait_event(void *stream, void *event, unsigned flags);

#endif
