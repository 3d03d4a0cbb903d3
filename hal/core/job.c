/*
 * The watcher, and the threads that run jobs. One job thread is always there, so that a release
 * cannot fail; more start while jobs block, and end when they are idle. All end when the last
 * device is closed.
 */
#include "hal/core/job.h"

#include "hal/base/arithmetic.h"
#include "hal/base/workers.h"
#include "hal/core/cache.h"
#include "hal/core/progress.h"

enum {
    SHORTEST_PAUSE_NS = 10000,
    URGENT_PAUSE_NS = 200000, /* The longest between polls while somebody waits. */
    IDLE_PAUSE_NS = 1000000,  /* Between polls that only serve to free memory. */
    IDLE_THREAD_LINGER_NS = 1000000000,
    EXIT_PATIENCE_NS = 200000000
};

typedef struct threads {
    pthread_cond_t news;  /* For wr_await(). */
    pthread_cond_t work;  /* For idle job threads. */
    pthread_cond_t watch; /* For the watcher. */
    bool initialised;
    wr_job_list at_exit, ordinary; /* Jobs and queues that wait for a job thread. */
    size_t devices;                /* That are open. */
    size_t callers;                /* Threads in wr_await(), other than job threads. */
    size_t job_threads;
    size_t idle_job_threads;
    size_t working; /* Threads inside a job or a poll. */
    bool job_thread_starting;
    bool has_watcher;
    bool watcher_parked;
    bool hurry; /* The watcher is to poll at once. */
    bool exiting;
} threads;

static pthread_mutex_t core_lock = PTHREAD_MUTEX_INITIALIZER;
static threads all;
static _Thread_local bool in_job;

void wr_lock(void)
{
    pthread_mutex_lock(&core_lock);
}

void wr_unlock(void)
{
    pthread_mutex_unlock(&core_lock);
}

bool wr_in_job(void)
{
    return in_job;
}

static bool paused(void)
{
    return all.exiting && all.callers == 0;
}

static void wake_threads(void)
{
    pthread_cond_broadcast(&all.work);
    pthread_cond_signal(&all.watch);
}

bool wr_await(uint64_t deadline)
{
    all.callers += !in_job;
    if (all.exiting)
        wake_threads();
    const bool in_time = wr_condition_wait(&all.news, &core_lock, deadline);
    all.callers -= !in_job;
    return in_time;
}

bool wr_await_briefly(uint64_t deadline)
{
    wr_lock();
    wr_threads_wake_watcher(true);
    (void)wr_await(wr_deadline(URGENT_PAUSE_NS));
    wr_unlock();
    return wr_now() < deadline;
}

void wr_announce(void)
{
    pthread_cond_broadcast(&all.news);
}

static void run_jobs(void);

static weir_status start_job_thread(void)
{
    static const wr_background job_thread = {"weir-job", run_jobs};
    WR_TRY(wr_background_start(&job_thread));
    all.job_threads++;
    all.job_thread_starting = true;
    return WEIR_OK;
}

/* Wakes or starts one thread. That calls another if it leaves jobs behind, so a burst starts only
 * the threads that it needs. If none can be started, the job waits for a busy one. */
static void call_job_thread(void)
{
    if (all.idle_job_threads > 0)
        pthread_cond_signal(&all.work);
    else if (!all.job_thread_starting)
        (void)start_job_thread();
}

static void append(wr_job_list *list, wr_job *job)
{
    job->next = NULL;
    *(list->first ? &list->last->next : &list->first) = job;
    list->last = job;
}

static wr_job *take_first(wr_job_list *list)
{
    wr_job *job = list->first;
    list->first = job->next;
    return job;
}

static void line_up(wr_job_queue *queue)
{
    append(queue->runs_at_exit ? &all.at_exit : &all.ordinary, &queue->turn);
}

/* The list with a job that may run now, or NULL. */
static wr_job_list *ready_list(void)
{
    if (all.at_exit.first)
        return &all.at_exit;
    return all.ordinary.first && !paused() ? &all.ordinary : NULL;
}

void wr_job_post(wr_job *job)
{
    append(&all.ordinary, job);
    call_job_thread();
}

void wr_job_queue_post(wr_job_queue *queue, wr_job *job, weir_device *device)
{
    job->device = device;
    device->jobs++;
    append(&queue->jobs, job);
    if (!queue->busy) {
        queue->busy = true;
        line_up(queue);
        call_job_thread();
    }
}

/* `device` is NULL for a job that is in no queue. Such a job runs no user's code. */
static void run_unlocked(wr_job *job, weir_device *device)
{
    all.working++;
    wr_unlock();
    if (device)
        wr_device_relax_thread(device);
    job->run(job);
    wr_lock();
    all.working--;
    wr_announce();
}

static void take_turn(wr_job_queue *queue)
{
    wr_job *job = take_first(&queue->jobs);
    weir_device *device = job->device;
    run_unlocked(job, device);
    device->jobs--;
    queue->finished++;
    queue->busy = queue->jobs.first != NULL;
    if (queue->busy)
        line_up(queue);
}

/* False if the job thread is no longer needed. */
static bool await_job(void)
{
    bool lingering = true;
    while (!ready_list()) {
        if (all.devices == 0 || (!lingering && all.job_threads > 1))
            return false;
        all.idle_job_threads++;
        lingering = wr_condition_wait(&all.work, &core_lock,
                                      all.job_threads > 1 ? wr_deadline(IDLE_THREAD_LINGER_NS)
                                                          : WR_FOREVER);
        all.idle_job_threads--;
    }
    return true;
}

static void run_jobs(void)
{
    in_job = true;
    wr_lock();
    all.job_thread_starting = false;
    while (await_job()) {
        wr_job *job = take_first(ready_list());
        if (all.at_exit.first || all.ordinary.first)
            call_job_thread();
        if (job->run)
            run_unlocked(job, NULL);
        else
            take_turn(WR_CONTAINER(job, wr_job_queue, turn));
    }
    all.job_threads--;
    wr_unlock();
}

void wr_threads_wake_watcher(bool urgent)
{
    all.hurry |= urgent;
    if (urgent || all.watcher_parked)
        pthread_cond_signal(&all.watch);
}

/* Polls once, then sleeps. The pause grows, so that it stays a fraction of the time waited. */
static uint64_t poll_and_pause(uint64_t pause)
{
    if (all.hurry)
        pause = SHORTEST_PAUSE_NS;
    all.hurry = false;
    all.working++;
    const bool urgent = wr_progress_poll() || all.callers > 0;
    wr_caches_poll();
    all.working--;
    if (all.exiting)
        wr_announce();
    if (!all.hurry)
        wr_condition_wait(&all.watch, &core_lock, wr_deadline(urgent ? pause : IDLE_PAUSE_NS));
    return WR_MIN(pause + pause / 4, (uint64_t)URGENT_PAUSE_NS);
}

static void run_watcher(void)
{
    uint64_t pause = SHORTEST_PAUSE_NS;
    wr_lock();
    while (all.devices > 0) {
        all.watcher_parked = paused() || (!wr_progress_pending() && !wr_caches_pending());
        if (all.watcher_parked)
            wr_condition_wait(&all.watch, &core_lock, WR_FOREVER);
        else
            pause = poll_and_pause(pause);
    }
    all.has_watcher = false;
    wr_unlock();
}

static weir_status start_threads(void)
{
    static const wr_background watcher = {"weir-watcher", run_watcher};
    if (!all.initialised) {
        wr_condition_init(&all.news);
        wr_condition_init(&all.work);
        wr_condition_init(&all.watch);
        all.initialised = true;
    }
    if (!all.has_watcher)
        WR_TRY(wr_background_start(&watcher));
    all.has_watcher = true;
    return all.job_threads > 0 ? WEIR_OK : start_job_thread();
}

weir_status wr_threads_retain(void)
{
    wr_lock();
    const weir_status status = start_threads();
    all.devices += status == WEIR_OK;
    wr_unlock();
    return status;
}

/* For exit(), once no device is open. A job would wait for its own thread. */
static void await_all_threads(void)
{
    wr_workers_dismiss();
    if (!in_job)
        wr_background_await();
}

void wr_threads_release(void)
{
    wr_lock();
    const bool all_closed = --all.devices == 0;
    const bool exiting = all.exiting;
    if (all_closed)
        wake_threads();
    wr_unlock();
    if (all_closed && exiting) /* In an exit handler that runs after weir's. */
        await_all_threads();
}

void wr_threads_pause_for_exit(void)
{
    const uint64_t deadline = wr_deadline(EXIT_PATIENCE_NS);
    wr_lock();
    const bool first_call = !all.exiting;
    all.exiting = true;
    while (first_call && all.working > (size_t)in_job &&
           wr_condition_wait(&all.news, &core_lock, deadline)) {
    }
    const bool all_closed = all.devices == 0;
    wr_unlock();
    if (first_call && all_closed)
        await_all_threads();
}

void wr_threads_forget_after_fork(void)
{
    pthread_mutex_init(&core_lock, NULL);
    all = (threads){0};
    in_job = false;
}
