#include "hal/base/thread.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

enum {
    NS_PER_SECOND = 1000000000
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
    return wr_add(wr_now(), timeout_ns, &deadline) ? deadline : WR_FOREVER;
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
