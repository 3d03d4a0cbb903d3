/*
 * A loop lives on its caller's stack and is listed while it has seats for more threads. Threads are
 * started when a loop finds too few idle, and end after a while without work.
 */
#include "hal/base/workers.h"

#include "hal/base/arithmetic.h"
#include "hal/base/thread.h"

static const uint64_t IDLE_NS = 2000000000;

typedef struct loop {
    struct loop *next;
    wr_step_fn step;
    void *context;
    size_t count;
    atomic_size_t next_index;
    unsigned seats;   /* Threads that may still join. */
    unsigned helpers; /* Threads that have joined and not left. */
} loop;

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t work; /* A loop was listed. */
    pthread_cond_t left; /* A loop's last helper left. */
    loop *loops;
    unsigned threads;
    unsigned busy;
    unsigned processors;
} pool;

static pthread_once_t pool_once = PTHREAD_ONCE_INIT;

/* Also runs in a forked child, which has none of the threads and none of their callers. */
static void reset_pool(void)
{
    pthread_mutex_init(&pool.mutex, NULL);
    wr_condition_init(&pool.work);
    wr_condition_init(&pool.left);
    pool.loops = NULL;
    pool.threads = pool.busy = 0;
    pool.processors = wr_processor_count();
}

static void create_pool(void)
{
    reset_pool();
    (void)pthread_atfork(NULL, NULL, reset_pool);
}

static void run_steps(loop *job, unsigned worker)
{
    for (;;) {
        const size_t index = atomic_fetch_add_explicit(&job->next_index, 1, memory_order_relaxed);
        if (index >= job->count)
            return;
        job->step(job->context, index, worker);
    }
}

static void unlist(loop *job)
{
    loop **link = &pool.loops;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
}

/* The mutex is held before and after. */
static void help(loop *job)
{
    const unsigned worker = job->seats--;
    if (job->seats == 0)
        unlist(job);
    job->helpers++;
    pool.busy++;
    pthread_mutex_unlock(&pool.mutex);
    run_steps(job, worker);
    pthread_mutex_lock(&pool.mutex);
    pool.busy--;
    if (--job->helpers == 0)
        pthread_cond_broadcast(&pool.left);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&pool.mutex);
    for (bool woken = true; woken || pool.loops;) {
        while (pool.loops)
            help(pool.loops);
        woken = wr_condition_wait(&pool.work, &pool.mutex, wr_deadline(IDLE_NS));
    }
    pool.threads--;
    pthread_mutex_unlock(&pool.mutex);
    return unused;
}

/* A thread that cannot be started only makes the loop slower. */
static void offer(loop *job)
{
    const unsigned most = WR_MAX(pool.processors - 1, job->seats);
    job->next = pool.loops;
    pool.loops = job;
    for (unsigned i = 0; i < job->seats; i++)
        pthread_cond_signal(&pool.work);
    while (pool.threads - pool.busy < job->seats && pool.threads < most) {
        pthread_t thread;
        if (wr_thread_start(&thread, "weir-worker", work, NULL) != WEIR_OK)
            return;
        pthread_detach(thread);
        pool.threads++;
    }
}

unsigned wr_worker_count(unsigned threads)
{
    pthread_once(&pool_once, create_pool);
    const unsigned wanted = threads != 0 ? threads : pool.processors;
    return WR_MIN(wanted, (unsigned)WR_MAX_WORKERS);
}

void wr_parallel_for(size_t count, unsigned threads, wr_step_fn step, void *context)
{
    loop job = {.step = step, .context = context, .count = count};
    const unsigned workers = wr_worker_count(threads);
    if (count <= 1 || workers == 1) {
        run_steps(&job, 0);
        return;
    }
    job.seats = (unsigned)WR_MIN(count, workers) - 1;
    pthread_mutex_lock(&pool.mutex);
    offer(&job);
    pthread_mutex_unlock(&pool.mutex);

    run_steps(&job, 0);

    pthread_mutex_lock(&pool.mutex);
    if (job.seats > 0)
        unlist(&job);
    while (job.helpers > 0)
        pthread_cond_wait(&pool.left, &pool.mutex);
    pthread_mutex_unlock(&pool.mutex);
}
