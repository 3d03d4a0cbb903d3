/* The shared pool of threads. */
#include "hal/base/workers.h"
#include "hal/base/thread.h"
#include "tests/support/tap.h"

#include <sys/wait.h>
#include <unistd.h>

enum {
    STEPS = 500,
    THREADS = 4
};

typedef struct tally {
    atomic_int runs[STEPS];
    atomic_int inside[THREADS];
    atomic_bool clashed;
} tally;

static void count_step(void *context, size_t index, unsigned worker)
{
    tally *counts = context;
    if (worker >= THREADS || atomic_fetch_add(&counts->inside[worker], 1) != 0) {
        counts->clashed = true;
        return;
    }
    counts->runs[index]++;
    counts->inside[worker]--;
}

static bool each_step_runs_once(void)
{
    tally counts = {0};
    bool once = true;
    wr_parallel_for(STEPS, THREADS, count_step, &counts);
    for (size_t i = 0; i < STEPS; i++)
        once &= counts.runs[i] == 1;
    return once && !counts.clashed;
}

static void nested_step(void *context, size_t index, unsigned worker)
{
    (void)index;
    (void)worker;
    *(atomic_int *)context += each_step_runs_once();
}

static void loops_nest(void)
{
    atomic_int right = 0;
    wr_parallel_for(200, THREADS, nested_step, &right);
    wr_parallel_for(0, THREADS, nested_step, &right);
    CHECK_EQUAL(right, 200);
}

static void meet(void *barrier, size_t index, unsigned worker)
{
    (void)index;
    (void)worker;
    pthread_barrier_wait(barrier);
}

/* It would never return if the steps ran one after another. */
static void steps_run_at_once(void)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    wr_parallel_for(THREADS, THREADS, meet, &barrier);
    CHECK_EQUAL(pthread_barrier_destroy(&barrier), 0);
}

static void a_forked_child_has_its_own_pool(void)
{
    int outcome;
#ifdef __SANITIZE_THREAD__
    tap_skip("ThreadSanitizer allows no new threads after a fork");
#endif
    CHECK(each_step_runs_once());
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        steps_run_at_once();
        _exit(!each_step_runs_once());
    }
    CHECK_EQUAL(waitpid(child, &outcome, 0), child);
    CHECK_EQUAL(outcome, 0);
}

int main(void)
{
    RUN(loops_nest);
    RUN(steps_run_at_once);
    RUN(a_forked_child_has_its_own_pool);
    return tap_finish();
}
