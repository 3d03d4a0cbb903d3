#include "hal/core/hold.h"

#include "hal/base/arithmetic.h"

enum {
    /* Once this many holds have ended while a free waits, the next hold waits for the free. */
    OVERTAKES = 64,
    MOST_DOUBLINGS = 10,
    SHORTEST_PATIENCE_NS = 20000000,
    /* How long a hold waits for a running free. By then the driver has fixed the work that the free
     * waits for, so the hold is not part of it. That work may be waiting for the caller. */
    FREE_PATIENCE_NS = 2000000000
};

typedef struct holds_and_frees {
    size_t holds;
    uint64_t holds_ended;
    wr_job *deferred; /* Frees that found a stream held. */
    size_t frees_running;
    uint64_t frees_posted, frees_ended;

    /* The time and `holds_ended` when a hold last found no free waiting, or waited for one. */
    uint64_t last_time, last_ended;
    unsigned doublings; /* Of OVERTAKES, after each wait that was in vain. */
} holds_and_frees;

static holds_and_frees all;

static uint64_t steps_made(void)
{
    return all.holds_ended + all.frees_ended;
}

/* Waits for the frees that are posted now. False if no hold or free ends for `patience_ns`, since a
 * held stream may be waiting for the calling thread. */
static bool await_frees(uint64_t patience_ns)
{
    for (const uint64_t posted = all.frees_posted; all.frees_ended < posted;) {
        const uint64_t steps = steps_made();
        const uint64_t deadline = wr_deadline(patience_ns);
        while (steps == steps_made())
            if (!wr_await(deadline))
                return false;
    }
    return true;
}

/* Lets waiting frees go first now and then, or a steady flow of callbacks would starve them. */
static void stand_back_for_frees(void)
{
    if (all.frees_ended < all.frees_posted) {
        const uint64_t overtakes = all.holds_ended - all.last_ended;
        if (overtakes < (uint64_t)OVERTAKES << all.doublings)
            return;
        const uint64_t usual_gap = (wr_now() - all.last_time) / overtakes;
        const uint64_t patience = WR_MIN(4 * usual_gap, (uint64_t)FREE_PATIENCE_NS);
        const bool caught_up = await_frees(SHORTEST_PATIENCE_NS + patience);
        all.doublings = caught_up ? 0 : WR_MIN(all.doublings + 1, (unsigned)MOST_DOUBLINGS);
    } else {
        all.doublings = 0;
    }
    all.last_time = wr_now();
    all.last_ended = all.holds_ended;
}

void wr_hold_begin(const weir_device *device)
{
    if (!wr_device_has_driver(device))
        return;
    stand_back_for_frees();
    all.holds++;
    const uint64_t deadline = wr_deadline(FREE_PATIENCE_NS);
    while (all.frees_running > 0 && wr_await(deadline)) {
    }
}

void wr_hold_found(const weir_device *device)
{
    all.holds += wr_device_has_driver(device);
}

bool wr_frees_are_deferred(void)
{
    return all.deferred != NULL;
}

void wr_hold_end(const weir_device *device)
{
    if (!wr_device_has_driver(device))
        return;
    all.holds--;
    all.holds_ended++;
    while (all.holds == 0 && all.deferred) {
        wr_job *job = all.deferred;
        all.deferred = job->next;
        job->device->deferred_frees--;
        wr_job_queue_post(&job->device->frees, job, job->device);
    }
    wr_announce();
}

/* If a stream is held the job is put off, and is run again when none is. */
static void run_free(wr_job *job)
{
    weir_device *device = job->device; /* Its queue is busy, so it cannot close. */
    wr_lock();
    const bool may_begin = all.holds == 0 || !wr_device_has_driver(device);
    if (may_begin) {
        all.frees_running++;
    } else {
        job->next = all.deferred;
        all.deferred = job;
        device->deferred_frees++;
        wr_announce();
    }
    wr_unlock();
    if (!may_begin)
        return;
    job->driver_free(job);
    wr_lock();
    all.frees_running--;
    all.frees_ended++;
    device->awaited_frees--;
    wr_announce();
    wr_unlock();
}

void wr_free_post(wr_job *job, void (*driver_free)(wr_job *), weir_device *device)
{
    job->run = run_free;
    job->driver_free = driver_free;
    all.frees_posted++;
    wr_job_queue_post(&device->frees, job, device);
}

void wr_holds_forget_after_fork(void)
{
    all = (holds_and_frees){0};
}
