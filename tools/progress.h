/* A line on standard error that shows how a long run is going, if that is a terminal. */
#ifndef WEIR_TOOLS_PROGRESS_H
#define WEIR_TOOLS_PROGRESS_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <weir/status.h>

typedef struct progress {
    bool is_shown;
    pthread_t thread;
    sem_t stop;
    _Atomic uint64_t done;
    _Atomic uint64_t total;
} progress;

/* The line appears after a second. Print nothing until progress_stop() has erased it. */
void progress_start(progress *p);
void progress_stop(progress *p);

/* A weir_progress_fn, whose `user` is the progress. */
weir_status progress_report(void *user, uint64_t done, uint64_t total);

#endif
