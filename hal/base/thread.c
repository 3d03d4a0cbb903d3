#include "hal/base/thread.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

enum {
    NS_PER_SECOND = 1000000000,
    LONGEST_PAUSE_NS = 200000,
    PAUSES_PER_WAIT = 8, /* A pause is this fraction of the time waited so far. */
    JOIN_PATIENCE_S = 1
};

uint64_t wr_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t wr_deadline(uint64_t timeout_ns)
{
    uint64_t deadline;
    return timeout_ns != WR_FOREVER && wr_add(wr_now(), timeout_ns, &deadline) ? deadline
                                                                               : WR_FOREVER;
}

bool wr_pause(uint64_t start, uint64_t deadline)
{
    const uint64_t now = wr_now();
    if (now >= deadline)
        return false;
    const uint64_t pause = WR_MIN((now - start) / PAUSES_PER_WAIT, (uint64_t)LONGEST_PAUSE_NS);
    nanosleep(&(struct timespec){0, (long)WR_MIN(pause, deadline - now)}, NULL);
    return true;
}

weir_status wr_thread_start(pthread_t *thread, const char *name, void *(*function)(void *),
                            void *argument)
{
    /* Faults stay deliverable: a blocked one kills the process past any handler it has. */
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < WR_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int error = pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error != 0)
        return wr_fail_native(WEIR_OUT_OF_MEMORY, error, "cannot start the thread %s (errno %d)",
                              name, error);
    (void)pthread_setname_np(*thread, name);
    wr_thread_unbind(*thread);
    return WEIR_OK;
}

/* Each background thread is joined by the next one to end, and the last by wr_background_join(). */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t ended;
    size_t running;
    bool has_unjoined;
    pthread_t unjoined;
} background;

/* Also runs in a forked child, which has none of the threads. */
static void reset_background(void)
{
    pthread_mutex_init(&background.mutex, NULL);
    wr_condition_init(&background.ended);
    background.running = 0;
    background.has_unjoined = false;
}

static void create_background(void)
{
    reset_background();
    (void)pthread_atfork(NULL, NULL, reset_background);
}

static void lock_background(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_background);
    pthread_mutex_lock(&background.mutex);
}

static void *run_background(void *kind)
{
    ((const wr_background *)kind)->run();
    lock_background();
    const bool has_previous = background.has_unjoined;
    const pthread_t previous = background.unjoined;
    background.has_unjoined = true;
    background.unjoined = pthread_self();
    background.running--;
    pthread_cond_broadcast(&background.ended);
    pthread_mutex_unlock(&background.mutex);
    if (has_previous)
        pthread_join(previous, NULL);
    return NULL;
}

weir_status wr_background_start(const wr_background *kind)
{
    pthread_t thread;
    lock_background();
    const weir_status status = wr_thread_start(&thread, kind->name, run_background, (void *)kind);
    background.running += status == WEIR_OK;
    pthread_mutex_unlock(&background.mutex);
    return status;
}

/* A thread runs the destructors of a user's thread-local objects as it ends, and one of those may
 * wait for the caller. So even the join has a deadline. */
void wr_background_join(bool await_running)
{
    const uint64_t deadline = wr_deadline((uint64_t)JOIN_PATIENCE_S * NS_PER_SECOND);
    lock_background();
    while (await_running && background.running > 0 &&
           wr_condition_wait(&background.ended, &background.mutex, deadline)) {
    }
    const bool has_last = background.has_unjoined;
    const pthread_t last = background.unjoined;
    background.has_unjoined = false;
    pthread_mutex_unlock(&background.mutex);
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += JOIN_PATIENCE_S;
    if (has_last)
        (void)pthread_timedjoin_np(last, NULL, &until);
}

void wr_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool wr_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
    if (deadline == WR_FOREVER)
        return pthread_cond_wait(condition, mutex) == 0;
    const struct timespec until = {(time_t)(deadline / NS_PER_SECOND),
                                   (long)(deadline % NS_PER_SECOND)};
    return pthread_cond_timedwait(condition, mutex, &until) != ETIMEDOUT;
}
