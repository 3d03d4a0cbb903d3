#include "hal/core/hold.h"

enum {
    /* So many holds may overtake a free before the next one stands back for it. */
    OVERTAKES = 64,
    /* It stands back for as long as holds go on ending, at most this far apart. */
    PATIENCE_NS = 20000000,
    MOST_DOUBLINGS = 8
};

typedef struct holds_and_frees {
    size_t holds;
    uint64_t holds_ended;
    wr_job *deferred; /* Frees that found a stream held. */
    size_t frees_running;
    uint64_t frees_posted, frees_ended;
    uint64_t overtakes;
    unsigned doublings; /* Of both constants, after each wait that was in vain. */
} holds_and_frees;

static holds_and_frees all;

static uint64_t steps_made(void)
{
    return all.holds_ended + all.frees_ended;
}

/* False if nothing moves: a stream may be held until this very thread goes on. */
static bool await_frees(uint64_t count)
{
    while (all.frees_ended < count) {
        const uint64_t steps = steps_made();
        const uint64_t deadline = wr_deadline((uint64_t)PATIENCE_NS << all.doublings);
        while (steps == steps_made())
            if (!wr_await(deadline))
                return false;
    }
    return true;
}

/* Without this, a steady flow of callbacks would put frees off for ever. */
static void stand_back_for_frees(void)
{
    if (all.frees_ended < all.frees_posted) {
        if (++all.overtakes < (uint64_t)OVERTAKES << all.doublings)
            return;
        if (!await_frees(all.frees_posted)) {
            all.doublings += all.doublings < MOST_DOUBLINGS;
            all.overtakes = 0;
            return;
        }
    }
    all.overtakes = 0;
    all.doublings = 0;
}

void wr_hold_begin(const weir_device *device)
{
    if (!wr_device_has_driver(device))
        return;
    stand_back_for_frees();
    all.holds++;
    while (all.frees_running > 0)
        wr_await(WR_FOREVER);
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
        wr_lane_post(&job->device->frees, job, job->device);
    }
    wr_announce();
}

void wr_free_post(wr_job *job, weir_device *device)
{
    all.frees_posted++;
    wr_lane_post(&device->frees, job, device);
}

bool wr_free_begin(wr_job *job)
{
    wr_lock();
    const bool may_begin = all.holds == 0 || !wr_device_has_driver(job->device);
    if (may_begin) {
        all.frees_running++;
    } else {
        job->next = all.deferred;
        all.deferred = job;
        job->device->deferred_frees++;
    }
    wr_unlock();
    return may_begin;
}

void wr_free_end(weir_device *device)
{
    wr_lock();
    all.frees_running--;
    all.frees_ended++;
    device->awaited_frees--;
    wr_announce();
    wr_unlock();
}

void wr_holds_forget_after_fork(void)
{
    all = (holds_and_frees){0};
}
