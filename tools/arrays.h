/* The arrays of a run: from .npy files into the plan's buffers, in their layouts, and back. */
#ifndef WEIR_TOOLS_ARRAYS_H
#define WEIR_TOOLS_ARRAYS_H

#include "tools/output.h"

#include <weir/plan.h>
#include <weir/stream.h>

typedef struct arrays {
    const weir_plan *plan;
    struct array *items; /* One for each of the plan's buffers. */
    size_t count;
    weir_buffer **bound; /* What a run is given. */
    size_t bound_count;
} arrays;

/* Reads and checks the inputs, without a device. Call arrays_free() whatever the outcome. */
weir_status arrays_read(arrays *a, const weir_plan *plan, const char *const *paths, size_t count);

/* Sets `bound`, and fills the inputs. */
weir_status arrays_upload(arrays *a, weir_stream *stream);

/* Adds each result of a run that has finished to the set, as the file at the path of its number. */
weir_status arrays_write(const arrays *a, weir_stream *stream, char *const *paths, output_set *set);

void arrays_free(arrays *a);

#endif
