#include "backends/host/stream.h"

#include "hal/base/arithmetic.h"
#include "hal/base/map.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    QUEUE_LENGTH = 4096,
    LONGEST_JITTER_NS = 200000
};

typedef struct queued_operation {
    wr_host_operation_fn run;
    void *owned; /* The payload, unless it is in `bytes`. */
    _Alignas(max_align_t) unsigned char bytes[WR_HOST_PAYLOAD_CAPACITY];
} queued_operation;

struct wr_host_stream {
    wr_references references; /* Its own, and one for each point. */
    pthread_t thread;
    bool jittery;
    uint64_t jitter; /* A random state. The thread's own. */

    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_cond_t progress;
    queued_operation *queue;   /* A ring. */
    _Atomic uint64_t enqueued; /* Counts of operations. */
    _Atomic uint64_t done;
    uint64_t wake_at; /* The least count that a thread sleeps for. */
    bool closing;
};

/* Makes an order that nothing enforces likely to break. */
static void perturb(wr_host_stream *stream)
{
    stream->jitter = wr_hash_word(stream->jitter, 1) | 1;
    const uint64_t choice = stream->jitter >> 8;
    if (choice % 4 == 0)
        nanosleep(&(struct timespec){0, (long)(choice / 4 % LONGEST_JITTER_NS)}, NULL);
    else if (choice % 4 == 1)
        sched_yield();
}

static void *run_queue(void *argument)
{
    wr_host_stream *stream = argument;
    pthread_mutex_lock(&stream->lock);
    while (stream->done < stream->enqueued || !stream->closing) {
        if (stream->done == stream->enqueued) {
            pthread_cond_wait(&stream->work, &stream->lock);
            continue;
        }
        queued_operation *next = &stream->queue[stream->done % QUEUE_LENGTH];
        pthread_mutex_unlock(&stream->lock);
        if (stream->jittery)
            perturb(stream);
        next->run(next->owned ? next->owned : next->bytes);
        free(next->owned);
        wr_happens_before(&stream->done);
        pthread_mutex_lock(&stream->lock);
        if (++stream->done >= stream->wake_at) {
            stream->wake_at = UINT64_MAX;
            pthread_cond_broadcast(&stream->progress);
        }
    }
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

static void release(wr_host_stream *stream)
{
    if (!wr_reference_drop(&stream->references))
        return;
    pthread_cond_destroy(&stream->work);
    pthread_cond_destroy(&stream->progress);
    pthread_mutex_destroy(&stream->lock);
    free(stream->queue);
    free(stream);
}

static uint64_t first_jitter(void)
{
    static _Atomic uint64_t streams;
    const char *seed = getenv("WEIR_HOST_JITTER");
    return seed && *seed ? wr_hash_bytes(++streams, seed, strlen(seed)) | 1 : 0;
}

weir_status wr_host_stream_create(wr_host_stream **out_stream)
{
    wr_host_stream *stream = wr_allocate(1, sizeof *stream);
    if (!stream)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&stream->references, 1);
    stream->jitter = first_jitter();
    stream->jittery = stream->jitter != 0;
    stream->wake_at = UINT64_MAX;
    pthread_mutex_init(&stream->lock, NULL);
    wr_condition_init(&stream->work);
    wr_condition_init(&stream->progress);
    stream->queue = wr_allocate(QUEUE_LENGTH, sizeof *stream->queue);
    const weir_status status =
        stream->queue ? wr_thread_start(&stream->thread, "weir-stream", run_queue, stream)
                      : WEIR_OUT_OF_MEMORY;
    if (status == WEIR_OK)
        *out_stream = stream;
    else
        release(stream);
    return status;
}

void wr_host_stream_destroy(wr_host_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    stream->closing = true;
    pthread_cond_signal(&stream->work);
    pthread_mutex_unlock(&stream->lock);
    pthread_join(stream->thread, NULL);
    free(stream->queue);
    stream->queue = NULL;
    release(stream);
}

void wr_host_stream_set_name(wr_host_stream *stream, const char *name)
{
    char shortened[16];
    (void)snprintf(shortened, sizeof shortened, "%.15s", name);
    (void)pthread_setname_np(stream->thread, shortened);
}

static void await_locked(wr_host_stream *stream, uint64_t count)
{
    while (stream->done < count) {
        stream->wake_at = WR_MIN(stream->wake_at, count);
        pthread_cond_wait(&stream->progress, &stream->lock);
    }
}

static void enqueue(wr_host_stream *stream, const queued_operation *added)
{
    pthread_mutex_lock(&stream->lock);
    /* Waiting for room for many operations saves a switch of threads for each. */
    while (stream->enqueued - stream->done == QUEUE_LENGTH)
        await_locked(stream, stream->done + QUEUE_LENGTH / 4);
    stream->queue[stream->enqueued++ % QUEUE_LENGTH] = *added;
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_signal(&stream->work);
}

void wr_host_enqueue_bytes(wr_host_stream *stream, wr_host_operation_fn run, const void *payload,
                           size_t size)
{
    queued_operation added = {.run = run};
    memcpy(added.bytes, payload, size);
    enqueue(stream, &added);
}

void wr_host_enqueue_owned(wr_host_stream *stream, wr_host_operation_fn run, void *payload)
{
    enqueue(stream, &(queued_operation){.run = run, .owned = payload});
}

bool wr_host_run_if_idle(wr_host_stream *stream, wr_host_operation_fn run, void *payload)
{
    if (stream->jittery || stream->done != stream->enqueued)
        return false;
    pthread_mutex_lock(&stream->lock); /* Keeps out another wrapper's work. */
    const bool idle = stream->done == stream->enqueued;
    if (idle)
        run(payload);
    pthread_mutex_unlock(&stream->lock);
    return idle;
}

wr_host_point wr_host_stream_tail(wr_host_stream *stream)
{
    return wr_host_point_copy((wr_host_point){stream, stream->enqueued});
}

wr_host_point wr_host_point_copy(wr_host_point point)
{
    if (point.stream)
        wr_reference_add(&point.stream->references);
    return point;
}

void wr_host_point_release(wr_host_point point)
{
    if (point.stream)
        release(point.stream);
}

bool wr_host_point_reached(wr_host_point point)
{
    if (!point.stream)
        return true;
    if (point.stream->done < point.count)
        return false;
    wr_happens_after(&point.stream->done);
    return true;
}

void wr_host_point_await(wr_host_point point)
{
    if (wr_host_point_reached(point))
        return;
    pthread_mutex_lock(&point.stream->lock);
    await_locked(point.stream, point.count);
    pthread_mutex_unlock(&point.stream->lock);
}
