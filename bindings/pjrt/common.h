/* Translating PJRT's error codes and stream handles, for both the plugin and consumer.c. */
#ifndef WEIR_PJRT_COMMON_H
#define WEIR_PJRT_COMMON_H

#include "bindings/pjrt/abi.h"

#include <weir/stream.h>

#define WR_PJRT_TRY(call)                                                                          \
    do {                                                                                           \
        const weir_status tried = (call);                                                          \
        if (tried != WEIR_OK)                                                                      \
            return tried;                                                                          \
    } while (0)

/* Records a cause and yields `status`. A macro, so that analysers see the result. */
#define wr_pjrt_fail(status, ...) (wr_pjrt_set_cause((status), 0, __VA_ARGS__), (status))

void wr_pjrt_set_cause(weir_status status, int64_t native_code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

int wr_pjrt_code_of(weir_status status);
weir_status wr_pjrt_status_of(int code);

enum {
    WR_PJRT_NO_ORDERING = -1 /* In place of a handle. */
};

/* A handle is DLPack's number for a stream. The host has none, and uses the native handle. */
weir_status wr_pjrt_handle_of(weir_stream *stream, intptr_t *out_handle);

/* Wraps the stream of `device` that a handle names. */
weir_status wr_pjrt_stream_of(weir_device *device, intptr_t handle, weir_stream **out_stream);

/* Whether the device's own memory is that of the host. */
bool wr_pjrt_is_host(weir_device *device);

#endif
