/*
 * The thread that ends queued messages which would otherwise wait for ever. It calls no driver
 * itself, since another thread may be stuck in one until this one has acted.
 */
#include "hal/link/link.h"

#include <errno.h>
#include <time.h>

enum {
    POLL_NS = 10000000,
    /* Between a failure and the abort, so that the header which tells the peer why can arrive. */
    GRACE_NS = 200000000
};

static weir_status inspect(const weir_link *link, uint64_t deadline)
{
    if (link->transport.check)
        WR_TRY(link->transport.check(link->transport.user));
    if (wr_now() < deadline)
        return WEIR_OK;
    return wr_fail_native(WEIR_IO_ERROR, ETIMEDOUT,
                          "the transfer timed out: the peer has not done its part in %g seconds",
                          (double)link->timeout_ns * 1e-9);
}

/* A thread that stays in `exchange` is waiting for the peer, or for room in a queue that the peer
 * holds up. Only the abort lets it go. */
static void abort_transport(weir_link *link)
{
    struct timespec limit;
    nanosleep(&(struct timespec){0, GRACE_NS}, NULL);
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (pthread_mutex_timedlock(&link->exchanging, &limit) == 0)
        pthread_mutex_unlock(&link->exchanging);
    link->transport.abort(link->transport.user);
}

static void *watch(void *argument)
{
    weir_link *link = argument;
    pthread_mutex_lock(&link->lock);
    while (link->failure.status == WEIR_OK && !link->closing) {
        const uint64_t deadline = link->deadline;
        if (deadline == 0) {
            (void)wr_condition_wait(&link->changed, &link->lock, WR_FOREVER);
        } else if (!wr_condition_wait(&link->changed, &link->lock, wr_deadline(POLL_NS)) &&
                   link->deadline == deadline) {
            pthread_mutex_unlock(&link->lock);
            (void)wr_link_note(link, inspect(link, deadline));
            pthread_mutex_lock(&link->lock);
        }
    }
    const bool broken = link->failure.status != WEIR_OK;
    pthread_mutex_unlock(&link->lock);
    if (broken)
        abort_transport(link);
    return NULL;
}

weir_status wr_watchdog_start(weir_link *link)
{
    WR_TRY(wr_thread_start(&link->watchdog, "weir-link", watch, link));
    link->watched = true;
    return WEIR_OK;
}

void wr_watchdog_set(weir_link *link, bool under_way)
{
    pthread_mutex_lock(&link->lock);
    link->deadline = under_way ? wr_deadline(link->timeout_ns) : 0;
    if (under_way)
        pthread_cond_signal(&link->changed);
    pthread_mutex_unlock(&link->lock);
}

void wr_watchdog_stop(weir_link *link)
{
    pthread_mutex_lock(&link->lock);
    link->closing = true;
    pthread_cond_signal(&link->changed);
    pthread_mutex_unlock(&link->lock);
    pthread_join(link->watchdog, NULL);
}
