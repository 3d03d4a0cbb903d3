#include "hal/base/thread.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    NS_PER_SECOND = 1000000000,
    LONGEST_PAUSE_NS = 200000,
    PAUSES_PER_WAIT = 8, /* A pause is this fraction of the time waited so far. */
    END_PATIENCE_NS = 1000000000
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

/* Background threads are detached, since ThreadSanitizer reports one that nobody has joined, and
 * _exit() leaves no time to. Each outlasts the one that ended before it, so all are gone once the
 * last is. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t ended;
    size_t running;
    long last_to_end; /* The kernel's id of that thread, or 0. */
} background;

/* Also runs in a forked child, which has none of the threads. */
static void reset_background(void)
{
    pthread_mutex_init(&background.mutex, NULL);
    wr_condition_init(&background.ended);
    background.running = 0;
    background.last_to_end = 0;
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

/* It needs a deadline: the id may have been given out again, and a thread that ends runs the
 * destructors of a user's thread-local objects, which may wait for the caller. */
static void await_gone(long thread, uint64_t deadline)
{
    const uint64_t start = wr_now();
    while (thread != 0 && syscall(SYS_tgkill, (long)getpid(), thread, 0L) == 0 &&
           wr_pause(start, deadline)) {
    }
}

static void *run_background(void *kind)
{
    pthread_detach(pthread_self());
    ((const wr_background *)kind)->run();
    lock_background();
    const long previous = background.last_to_end;
    background.last_to_end = syscall(SYS_gettid);
    background.running--;
    pthread_cond_broadcast(&background.ended);
    pthread_mutex_unlock(&background.mutex);
    await_gone(previous, wr_deadline(END_PATIENCE_NS));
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

void wr_background_await(void)
{
    const uint64_t deadline = wr_deadline(END_PATIENCE_NS);
    lock_background();
    while (background.running > 0 &&
           wr_condition_wait(&background.ended, &background.mutex, deadline)) {
    }
    const long last = background.last_to_end;
    pthread_mutex_unlock(&background.mutex);
    await_gone(last, deadline);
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
