/* Jobs, which weir's threads run in the background, and the one lock that all of core shares. */
#ifndef WEIR_CORE_JOB_H
#define WEIR_CORE_JOB_H

#include "hal/base/thread.h"

#include <weir/device.h>

#define WR_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Work for one of our threads. It runs under no lock, may block, and may free itself. */
typedef struct wr_job {
    struct wr_job *next;
    void (*run)(struct wr_job *job);
    void (*driver_free)(struct wr_job *job); /* See wr_free_post(). */
    weir_device *device;                     /* A drain or close of it waits for the job. */
} wr_job;

/* Zero is an empty list. */
typedef struct wr_job_list {
    wr_job *first, *last;
} wr_job_list;

/* Jobs that run one at a time, in order. No queue waits for another. Zero is an idle queue. */
typedef struct wr_job_queue {
    wr_job turn; /* Stands for the queue in the list of what waits for a thread. */
    wr_job_list jobs;
    uint64_t finished;
    bool busy;         /* Its memory may go only while this is false. */
    bool runs_at_exit; /* It goes on during exit(): a stream waits for its jobs, which are ours. */
} wr_job_queue;

/* The core lock. Nothing that blocks, calls a driver or runs a user's code is done under it. */
void wr_lock(void);
void wr_unlock(void);

/* Sleeps until wr_announce(). False once the deadline has passed. Needs the core lock. */
bool wr_await(uint64_t deadline);

/* For a caller that polls state under another lock: sleeps until wr_announce(), or briefly, since
 * that may have come just before. False once the deadline has passed. */
bool wr_await_briefly(uint64_t deadline);

/* Wakes those in wr_await(). Needs the core lock. */
void wr_announce(void);

/* Queues a job. Needs the core lock. */
void wr_job_queue_post(wr_job_queue *queue, wr_job *job, weir_device *device);

/* Queues a job that belongs to no queue and no device. Needs the core lock. */
void wr_job_post(wr_job *job);

/* Whether the caller is inside a job, and so must not wait for other jobs. */
bool wr_in_job(void);

/* Keeps the threads running for one more open device, or lets them go. */
weir_status wr_threads_retain(void);
void wr_threads_release(void);

/* Tells the watcher of more to poll, and whether to look at once. Needs the core lock. */
void wr_threads_wake_watcher(bool urgent);

/* The exit handler. It waits briefly for running jobs. From then on, only queues with
 * `runs_at_exit` work, unless a caller waits. Once no device is open, the threads are awaited. */
void wr_threads_pause_for_exit(void);

void wr_threads_forget_after_fork(void);

#endif
