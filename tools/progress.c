#include "tools/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* True once the run is over. */
static bool wait_a_second(progress *p)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    while (sem_timedwait(&p->stop, &deadline) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

static int print_line(progress *p, unsigned seconds)
{
    const uint64_t done = p->done;
    const uint64_t total = p->total;
    char amount[64] = "";
    if (total > 0)
        snprintf(amount, sizeof amount, ", %.0f%% enqueued", 100 * (double)done / (double)total);
    else if (done > 0)
        snprintf(amount, sizeof amount, ", %" PRIu64 " steps", done);
    return fprintf(stderr, "\rweir: running for %u s%s (Ctrl-C stops it) ", seconds, amount);
}

/* A thread, because the run's own may be held for long by the device or by a binder's code. */
static void *show(void *user)
{
    progress *p = user;
    int widest = 0;
    for (unsigned seconds = 1; !wait_a_second(p); seconds++) {
        const int width = print_line(p, seconds);
        widest = width > widest ? width : widest;
    }
    if (widest > 0)
        fprintf(stderr, "\r%*s\r", widest, "");
    return NULL;
}

void progress_start(progress *p)
{
    atomic_init(&p->done, 0);
    atomic_init(&p->total, 0);
    sem_init(&p->stop, 0, 0);
    p->is_shown = isatty(STDERR_FILENO) && pthread_create(&p->thread, NULL, show, p) == 0;
}

void progress_stop(progress *p)
{
    sem_post(&p->stop);
    if (p->is_shown)
        pthread_join(p->thread, NULL);
    sem_destroy(&p->stop);
}

weir_status progress_report(void *user, uint64_t done, uint64_t total)
{
    progress *p = user;
    p->done = done;
    p->total = total;
    return WEIR_OK;
}
