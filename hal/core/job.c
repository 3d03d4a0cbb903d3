/*
 * The watcher, and the runners of jobs. One runner is always there, so that a release cannot fail;
 * more start while jobs block, and go when they are idle. All end with the last open device.
 */
#include "hal/core/job.h"

#include "hal/base/arithmetic.h"
#include "hal/core/cache.h"
#include "hal/core/progress.h"

enum {
    SHORTEST_PAUSE_NS = 10000,
    URGENT_PAUSE_NS = 200000, /* The longest between polls while somebody waits. */
    IDLE_PAUSE_NS = 1000000,  /* Between polls that only serve to free memory. */
    RUNNER_LINGER_NS = 1000000000,
    EXIT_PATIENCE_NS = 200000000
};

typedef struct threads {
    pthread_cond_t news;
    pthread_cond_t work;
    pthread_cond_t watch;
    bool initialised;
    wr_queue vital, usual; /* Jobs and lanes that wait for a runner. */
    size_t devices;
    size_t callers; /* Other threads in wr_await(). */
    size_t runners;
    size_t idle_runners;
    size_t working; /* Threads inside a job or a poll. */
    bool runner_starting;
    bool has_watcher;
    bool watcher_parked;
    bool hurry;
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

static weir_status start_thread(const char *name, void *(*function)(void *))
{
    pthread_t thread;
    WR_TRY(wr_thread_start(&thread, name, function, NULL));
    pthread_detach(thread);
    return WEIR_OK;
}

static void *run_jobs(void *unused);

static weir_status start_runner(void)
{
    WR_TRY(start_thread("weir-reaper", run_jobs));
    all.runners++;
    all.runner_starting = true;
    return WEIR_OK;
}

/* Each runner that takes a job calls the next, so a burst starts only the threads that it needs. If
 * none can be started, the job waits for a runner that is busy. */
static void call_runner(void)
{
    if (all.idle_runners > 0)
        pthread_cond_signal(&all.work);
    else if (!all.runner_starting)
        (void)start_runner();
}

static void append(wr_queue *queue, wr_job *job)
{
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static wr_job *take_first(wr_queue *queue)
{
    wr_job *job = queue->first;
    queue->first = job->next;
    return job;
}

static void line_up(wr_lane *lane)
{
    append(lane->vital ? &all.vital : &all.usual, &lane->turn);
}

/* A queue with a job that may run now, or NULL. */
static wr_queue *ready_queue(void)
{
    if (all.vital.first)
        return &all.vital;
    return all.usual.first && !paused() ? &all.usual : NULL;
}

void wr_job_post(wr_job *job)
{
    append(&all.usual, job);
    call_runner();
}

void wr_lane_post(wr_lane *lane, wr_job *job, weir_device *device)
{
    job->device = device;
    device->jobs++;
    append(&lane->jobs, job);
    if (!lane->busy) {
        lane->busy = true;
        line_up(lane);
        call_runner();
    }
}

/* `device` is NULL unless the job is in a lane, as all that run a user's code are. */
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

static void take_turn(wr_lane *lane)
{
    wr_job *job = take_first(&lane->jobs);
    weir_device *device = job->device;
    run_unlocked(job, device);
    device->jobs--;
    lane->finished++;
    lane->busy = lane->jobs.first != NULL;
    if (lane->busy)
        line_up(lane);
}

/* False if the runner is no longer needed. */
static bool await_job(void)
{
    bool lingering = true;
    while (!ready_queue()) {
        if (all.devices == 0 || (!lingering && all.runners > 1))
            return false;
        all.idle_runners++;
        lingering = wr_condition_wait(&all.work, &core_lock,
                                      all.runners > 1 ? wr_deadline(RUNNER_LINGER_NS) : WR_FOREVER);
        all.idle_runners--;
    }
    return true;
}

static void *run_jobs(void *unused)
{
    in_job = true;
    wr_lock();
    all.runner_starting = false;
    while (await_job()) {
        wr_job *job = take_first(ready_queue());
        if (all.vital.first || all.usual.first)
            call_runner();
        if (job->run)
            run_unlocked(job, NULL);
        else
            take_turn(WR_CONTAINER(job, wr_lane, turn));
    }
    all.runners--;
    wr_unlock();
    return unused;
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

static void *run_watcher(void *unused)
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
    return unused;
}

static weir_status start_threads(void)
{
    if (!all.initialised) {
        wr_condition_init(&all.news);
        wr_condition_init(&all.work);
        wr_condition_init(&all.watch);
        all.initialised = true;
    }
    if (!all.has_watcher)
        WR_TRY(start_thread("weir-watcher", run_watcher));
    all.has_watcher = true;
    return all.runners > 0 ? WEIR_OK : start_runner();
}

weir_status wr_threads_retain(void)
{
    wr_lock();
    const weir_status status = start_threads();
    all.devices += status == WEIR_OK;
    wr_unlock();
    return status;
}

void wr_threads_release(void)
{
    wr_lock();
    if (--all.devices == 0)
        wake_threads();
    wr_unlock();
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
    wr_unlock();
}

void wr_threads_forget_after_fork(void)
{
    pthread_mutex_init(&core_lock, NULL);
    all = (threads){0};
    in_job = false;
}
