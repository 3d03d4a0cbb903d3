#include "bindings/pjrt/common.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <weir/dlpack.h>

enum {
    LAST_DEFAULT_STREAM = 2 /* Handles up to this one stand for a GPU's default streams. */
};

/* Read in either direction; the first match counts. */
static const struct {
    weir_status status;
    int code;
} codes[] = {{WEIR_INVALID_ARGUMENT, WR_PJRT_INVALID_ARGUMENT},
             {WEIR_LIMIT_EXCEEDED, WR_PJRT_INVALID_ARGUMENT},
             {WEIR_OUT_OF_RANGE, WR_PJRT_OUT_OF_RANGE},
             {WEIR_NOT_FOUND, WR_PJRT_NOT_FOUND},
             {WEIR_FAILED_PRECONDITION, WR_PJRT_FAILED_PRECONDITION},
             {WEIR_UNSUPPORTED, WR_PJRT_UNIMPLEMENTED},
             {WEIR_UNAVAILABLE, WR_PJRT_UNAVAILABLE},
             {WEIR_OUT_OF_MEMORY, WR_PJRT_RESOURCE_EXHAUSTED},
             {WEIR_TIMED_OUT, WR_PJRT_DEADLINE_EXCEEDED},
             {WEIR_CANCELLED, WR_PJRT_CANCELLED}};

void wr_pjrt_set_cause(weir_status status, int64_t native_code, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)weir_error_set(status, native_code, message);
}

int wr_pjrt_code_of(weir_status status)
{
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
        if (codes[i].status == status)
            return codes[i].code;
    return WR_PJRT_INTERNAL;
}

weir_status wr_pjrt_status_of(int code)
{
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
        if (codes[i].code == code)
            return codes[i].status;
    return WEIR_DRIVER_ERROR;
}

bool wr_pjrt_is_host(weir_device *device)
{
    int64_t is_host;
    return weir_device_query(device, WEIR_DEVICE_HAS_HOST_MEMORY, &is_host) == WEIR_OK && is_host;
}

weir_status wr_pjrt_handle_of(weir_stream *stream, intptr_t *out_handle)
{
    int64_t number;
    if (wr_pjrt_is_host(weir_stream_device(stream)))
        number = (intptr_t)weir_stream_native(stream);
    else
        WR_PJRT_TRY(weir_stream_to_dlpack(stream, &number));
    *out_handle = (intptr_t)number;
    return WEIR_OK;
}

weir_status wr_pjrt_stream_of(weir_device *device, intptr_t handle, weir_stream **out_stream)
{
    const int64_t number = handle;
    void *native = (void *)handle;
    if (!wr_pjrt_is_host(device))
        WR_PJRT_TRY(weir_stream_native_from_dlpack(device, &number, &native));
    else if (handle <= LAST_DEFAULT_STREAM)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%s has no stream %" PRId64,
                            weir_device_name(device), number);
    return weir_stream_wrap(device, native, out_stream);
}
