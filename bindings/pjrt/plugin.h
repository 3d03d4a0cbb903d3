/*
 * The plugin's calls. Each is named after PJRT's, has had the size of its struct and its object
 * checked, and returns a status that api.c turns into a PJRT_Error.
 */
#ifndef WEIR_PJRT_PLUGIN_H
#define WEIR_PJRT_PLUGIN_H

#include "bindings/pjrt/common.h"

WEIR_API const wr_pjrt_api *GetPjrtApi(void);

#define WR_PJRT_DECLARE(position, name, shape, last)                                               \
    weir_status wr_pjrt_##name(wr_pjrt_##shape##_args *args);
WR_PJRT_CALLS(WR_PJRT_DECLARE)
#undef WR_PJRT_DECLARE

weir_status wr_pjrt_get_stream(wr_pjrt_get_stream_args *args);
weir_status wr_pjrt_wait_stream(wr_pjrt_wait_stream_args *args);

/* Makes a PJRT_Error of the calling thread's cause, or gives NULL for WEIR_OK. */
void *wr_pjrt_error_of(weir_status status);

/* Gives zeroed memory, or records the cause and gives NULL. */
void *wr_pjrt_allocate(size_t count, size_t size);

/* These two answer a call, and return WEIR_OK. */
weir_status wr_pjrt_give_list(wr_pjrt_list_args *args, const void *items, size_t count);
weir_status wr_pjrt_give_text(wr_pjrt_list_args *args, const char *text);

#endif
