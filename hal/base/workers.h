/* A pool of threads, shared by the whole process, for loops whose steps are independent. */
#ifndef WEIR_BASE_WORKERS_H
#define WEIR_BASE_WORKERS_H

#include "hal/base/error.h"

#include <stdatomic.h>
#include <stddef.h>

enum {
    WR_MAX_WORKERS = 64
};

/* One step. No two steps of a loop that run at once have the same `worker`. */
typedef void (*wr_step_fn)(void *context, size_t index, unsigned worker);

/* How many threads a loop with a limit of `threads` can have. 0 asks for one for each processor. */
unsigned wr_worker_count(unsigned threads);

/* One thread for each processor, but no more than `most`. It costs a system call. */
unsigned wr_workers_up_to(unsigned most);

/*
 * Runs steps 0 to `count` - 1, and returns when all are done. They begin in rising order, and
 * `worker` is below wr_worker_count(threads). All run in the caller's floating-point environment.
 * The caller is worker 0 and never waits for the pool to be free, so this cannot fail, and is safe
 * in a stream's callback, in a step and after a fork. Loops that run at once share the pool evenly.
 */
void wr_parallel_for(size_t count, unsigned threads, wr_step_fn step, void *context);

/* The first failure among the steps of a loop. Only `failed` has to start as zero. */
typedef struct wr_first_error {
    atomic_bool failed;
    wr_error error; /* Written by the thread that set `failed`. */
} wr_first_error;

static inline void wr_first_error_note(wr_first_error *first, weir_status status)
{
    if (status != WEIR_OK && !atomic_exchange(&first->failed, true))
        wr_error_save(&first->error, status);
}

/* For when the loop is over. */
static inline weir_status wr_first_error_raise(const wr_first_error *first)
{
    return first->failed ? wr_error_raise(&first->error) : WEIR_OK;
}

/* For exit(): from now on, no idle thread waits for more work. */
void wr_workers_dismiss(void);

#endif
