/* Callbacks on completion: a waiter on the stream posts each as a job. */
#include "hal/base/memory.h"
#include "hal/core/failure.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"
#include "hal/core/synchronize.h"

typedef struct completion {
    wr_waiter waiter;
    wr_job job;
    weir_stream *stream; /* Not destroyed while its queue is busy. */
    uint64_t position;
    wr_failure_state *failure;
    weir_completion_fn function;
    void *user;
} completion;

static void run_completion(wr_job *job)
{
    completion *due = WR_CONTAINER(job, completion, job);
    weir_device *device = due->stream->device;
    WR_NOTIFY(device, WR_NOTICE_COMPLETED, .stream = due->stream, .position = due->position);
    const weir_status status = wr_device_check(device);
    due->function(due->user,
                  status != WEIR_OK ? status : wr_failure_up_to(due->failure, due->position));
    wr_failure_state_release(due->failure);
    free(due);
}

static void post_completion(wr_waiter *waiter, weir_device *device)
{
    (void)device;
    completion *due = WR_CONTAINER(waiter, completion, waiter);
    wr_job_queue_post(&due->stream->completions, &due->job, due->stream->device);
}

static weir_status queue_completion(weir_stream *stream, completion *later)
{
    WR_TRY(wr_stream_expect_tail(stream, "a completion callback", &later->position));
    later->waiter = (wr_waiter){.position = later->position, .reached = post_completion};
    later->failure = wr_failure_state_retain(stream->failure);
    wr_lock();
    stream->completions_queued++;
    wr_stream_add_urgent_waiter(stream, &later->waiter);
    wr_unlock();
    return WEIR_OK;
}

weir_status weir_stream_on_completion(weir_stream *stream, weir_completion_fn function, void *user)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(function);
    if (wr_device_is_inherited(stream->device))
        return wr_device_refuse(stream->device);
    completion *later = wr_allocate(1, sizeof *later);
    if (!later)
        return WEIR_OUT_OF_MEMORY;
    *later = (completion){
        .job.run = run_completion, .stream = stream, .function = function, .user = user};
    pthread_mutex_lock(&stream->lock);
    const weir_status status = queue_completion(stream, later);
    pthread_mutex_unlock(&stream->lock);
    if (status != WEIR_OK)
        free(later);
    return status;
}
