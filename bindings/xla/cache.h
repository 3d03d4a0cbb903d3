/*
 * What the handler keeps from one call to the next: the devices and streams that XLA has named, and
 * the prepared programs. Programs are found by their text, so that an executable which XLA loads
 * from its compilation cache needs nothing of the process that compiled it. Any thread may call.
 */
#ifndef WEIR_XLA_CACHE_H
#define WEIR_XLA_CACHE_H

#include "bindings/xla/abi.h"

#include <weir/executable.h>

#define WR_XLA_TRY(call)                                                                           \
    do {                                                                                           \
        const weir_status tried = (call);                                                          \
        if (tried != WEIR_OK)                                                                      \
            return tried;                                                                          \
    } while (0)

enum {
    /* XLA does not say when it drops a call, so beyond this many the least recently used go. */
    WR_XLA_MAX_PROGRAMS = 1024
};

typedef struct wr_xla_program {
    weir_plan *plan;
    weir_executable *executable;
} wr_xla_program;

/* Gives the one stream that stands for XLA's `native` on the device of that name, or one of weir's
 * own if `native` is NULL. It lasts as long as the process. */
weir_status wr_xla_find_stream(const char *device_name, void *native, weir_stream **out_stream);

/* Gives new references to the plan and the executable of HLO text. Blocks the first time. */
weir_status wr_xla_find_program(weir_device *device, wr_xla_string text,
                                wr_xla_program *out_program);

void wr_xla_program_release(wr_xla_program program);

weir_status wr_xla_out_of_memory(void);

#endif
