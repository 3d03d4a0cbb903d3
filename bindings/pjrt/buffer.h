/* PJRT_Buffer: an array, the event at which it is ready, and what keeps its memory. */
#ifndef WEIR_PJRT_BUFFER_H
#define WEIR_PJRT_BUFFER_H

#include "bindings/pjrt/device.h"
#include "bindings/pjrt/event.h"
#include "bindings/pjrt/layout.h"
#include "bindings/pjrt/loan.h"

#include <pthread.h>

typedef struct wr_pjrt_buffer {
    wr_pjrt_memory *memory;
    weir_shape shape;
    wr_pjrt_event *ready;

    pthread_mutex_t lock; /* Guards the rest. */
    weir_buffer *storage; /* NULL once it is deleted and has no external reference. */
    wr_pjrt_loan *loan;   /* For a view, as long as the storage. */
    size_t external_references;
    bool deleted;
    bool destroyed; /* The last external reference frees the struct. */
} wr_pjrt_buffer;

/* Makes a buffer with no storage, which is ready. Its maker sets those two before sharing it. */
weir_status wr_pjrt_buffer_create(wr_pjrt_memory *memory, const weir_shape *shape,
                                  wr_pjrt_buffer **out_buffer);

/* Hands `buffer` out if `status` is WEIR_OK, and destroys it otherwise. Returns `status`. */
weir_status wr_pjrt_buffer_finish(wr_pjrt_buffer *buffer, weir_status status, void **out_result);

/* Gives references to the storage and its loan, if any, unless the buffer is deleted. */
weir_status wr_pjrt_buffer_hold(wr_pjrt_buffer *buffer, weir_buffer **out_storage,
                                wr_pjrt_loan **out_loan);

#endif
