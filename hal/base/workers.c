/*
 * A loop lives on its caller's stack, and is listed until the caller has run out of steps. Threads
 * are started when a loop finds too few idle, and end after a while without work. Whenever a loop
 * is added, each thread finishes its step and chooses again, so that a long loop cannot keep them
 * all.
 */
#include "hal/base/workers.h"

#include "hal/base/arithmetic.h"
#include "hal/base/thread.h"

#include <fenv.h>

static const uint64_t IDLE_NS = 2000000000;

typedef struct parallel_loop {
    struct parallel_loop *next;
    wr_step_fn step;
    void *context;
    size_t count;
    atomic_size_t next_index;
    uint64_t free_workers; /* A bit for each number that a thread may still join as. */
    unsigned helpers;      /* Threads that have joined and not left. */
    fenv_t modes;          /* The caller's floating-point environment. */
} parallel_loop;

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t work;  /* A loop was listed. */
    pthread_cond_t left;  /* A loop's last helper left. */
    parallel_loop *loops; /* The newest first. */
    atomic_uint added;    /* Counts loops. */
    unsigned threads;
    unsigned busy;
    bool dismissed; /* Threads end as soon as they are idle. */
} pool;

/* Also runs in a forked child, which has none of the threads and none of their callers. */
static void reset_pool(void)
{
    pthread_mutex_init(&pool.mutex, NULL);
    wr_condition_init(&pool.work);
    wr_condition_init(&pool.left);
    pool.loops = NULL;
    pool.threads = pool.busy = 0;
}

static void create_pool(void)
{
    reset_pool();
    (void)pthread_atfork(NULL, NULL, reset_pool);
}

static void lock_pool(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_pool);
    pthread_mutex_lock(&pool.mutex);
}

/* False if no step was left. */
static bool run_step(parallel_loop *loop, unsigned worker)
{
    const size_t index = atomic_fetch_add_explicit(&loop->next_index, 1, memory_order_relaxed);
    if (index < loop->count)
        loop->step(loop->context, index, worker);
    return index < loop->count;
}

/* Of the loops that can use another thread, the one that has the fewest. */
static parallel_loop *choose_loop(void)
{
    parallel_loop *chosen = NULL;
    for (parallel_loop *loop = pool.loops; loop; loop = loop->next)
        if (loop->free_workers != 0 && loop->next_index < loop->count &&
            (!chosen || loop->helpers < chosen->helpers))
            chosen = loop;
    return chosen;
}

/* The mutex is held before and after. */
static void help(parallel_loop *loop)
{
    const unsigned worker = (unsigned)__builtin_ctzll(loop->free_workers);
    const unsigned added = pool.added;
    loop->free_workers ^= UINT64_C(1) << worker;
    loop->helpers++;
    pool.busy++;
    pthread_mutex_unlock(&pool.mutex);
    (void)fesetenv(&loop->modes);
    while (run_step(loop, worker) &&
           atomic_load_explicit(&pool.added, memory_order_relaxed) == added) {
    }
    pthread_mutex_lock(&pool.mutex);
    pool.busy--;
    loop->free_workers ^= UINT64_C(1) << worker;
    if (--loop->helpers == 0)
        pthread_cond_broadcast(&pool.left);
}

static void work(void)
{
    pthread_mutex_lock(&pool.mutex);
    for (bool woken = true;;) {
        parallel_loop *loop = choose_loop();
        if (loop)
            help(loop);
        else if (!woken || pool.dismissed)
            break;
        woken = loop || wr_condition_wait(&pool.work, &pool.mutex, wr_deadline(IDLE_NS));
    }
    pool.threads--;
    pthread_mutex_unlock(&pool.mutex);
}

/* A thread that cannot be started only makes the loop slower. */
static void add_loop(parallel_loop *loop, unsigned helpers, unsigned most_threads)
{
    static const wr_background worker = {"weir-worker", work};
    lock_pool();
    loop->next = pool.loops;
    pool.loops = loop;
    pool.added++;
    for (unsigned i = 0; i < helpers; i++)
        pthread_cond_signal(&pool.work);
    while (pool.threads - pool.busy < helpers && pool.threads < most_threads &&
           wr_background_start(&worker) == WEIR_OK)
        pool.threads++;
    pthread_mutex_unlock(&pool.mutex);
}

static void finish_loop(parallel_loop *loop)
{
    pthread_mutex_lock(&pool.mutex);
    parallel_loop **link = &pool.loops;
    while (*link != loop)
        link = &(*link)->next;
    *link = loop->next;
    while (loop->helpers > 0)
        pthread_cond_wait(&pool.left, &pool.mutex);
    pthread_mutex_unlock(&pool.mutex);
}

void wr_workers_dismiss(void)
{
    lock_pool();
    pool.dismissed = true;
    pthread_cond_broadcast(&pool.work);
    pthread_mutex_unlock(&pool.mutex);
}

unsigned wr_worker_count(unsigned threads)
{
    const unsigned wanted = threads != 0 ? threads : wr_processor_count();
    return WR_MIN(wanted, (unsigned)WR_MAX_WORKERS);
}

unsigned wr_workers_up_to(unsigned most)
{
    const unsigned processors = wr_worker_count(0);
    return WR_MIN(processors, most);
}

void wr_parallel_for(size_t count, unsigned threads, wr_step_fn step, void *context)
{
    parallel_loop loop = {.step = step, .context = context, .count = count};
    const unsigned processors = count > 1 && threads != 1 ? wr_processor_count() : 1;
    const unsigned workers = wr_worker_count(threads != 0 ? threads : processors);
    const unsigned helpers = count > 1 ? (unsigned)WR_MIN(count, workers) - 1 : 0;
    if (helpers > 0) {
        loop.free_workers = ((UINT64_C(1) << helpers) - 1) << 1;
        (void)fegetenv(&loop.modes);
        add_loop(&loop, helpers, WR_MAX(processors - 1, helpers));
    }
    while (run_step(&loop, 0)) {
    }
    if (helpers > 0)
        finish_loop(&loop);
}
