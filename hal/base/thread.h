/* The library's own threads, and the clock that they wait by. */
#ifndef WEIR_BASE_THREAD_H
#define WEIR_BASE_THREAD_H

#include "hal/base/processors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <weir/status.h>

/* A deadline that never comes. */
#define WR_FOREVER UINT64_MAX

/* Nanoseconds on the monotonic clock. */
uint64_t wr_now(void);

/* The time `timeout_ns` from now, or WR_FOREVER if that is past the clock's end. */
uint64_t wr_deadline(uint64_t timeout_ns);

/* Sleeps between two polls of a wait that began at `start`. False once the deadline has passed. */
bool wr_pause(uint64_t start, uint64_t deadline);

/* Starts a thread that takes none of the program's signals, and has the process's affinity. `name`
 * has at most 15 characters. */
weir_status wr_thread_start(pthread_t *thread, const char *name, void *(*function)(void *),
                            void *argument);

/* A kind of thread that ends by itself, and that no object owns. */
typedef struct wr_background {
    const char *name;
    void (*run)(void);
} wr_background;

/* Starts one as wr_thread_start() does. `kind` must outlast it. */
weir_status wr_background_start(const wr_background *kind);

/* For exit(): waits until all are gone, for a second at most, so that valgrind finds no leak. */
void wr_background_await(void);

/* Initialises a condition variable on the monotonic clock. */
void wr_condition_init(pthread_cond_t *condition);

/* Waits on such a variable. False if the deadline passed. */
bool wr_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);

/* ThreadSanitizer's functions, which are NULL unless the program has it. */
__attribute__((weak)) void wr_tsan_release(const volatile void *key) __asm__("__tsan_release");
__attribute__((weak)) void wr_tsan_acquire(const volatile void *key) __asm__("__tsan_acquire");

/* In a library that it did not compile, ThreadSanitizer sees locks, memcpy() and free(), but not
 * atomics. So where an atomic alone passes memory between threads, the writer calls the first of
 * these before its store, and the reader the second after its load. */
static inline void wr_happens_before(const volatile void *atomic)
{
    if (wr_tsan_release)
        wr_tsan_release(atomic);
}

static inline void wr_happens_after(const volatile void *atomic)
{
    if (wr_tsan_acquire)
        wr_tsan_acquire(atomic);
}

/* A count of references. */
typedef atomic_size_t wr_references;

static inline void wr_reference_add(wr_references *references)
{
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* The body of a handle's retain function: adds to its `references` unless it is NULL, and yields
 * it. */
#define WR_RETAIN(handle) ((handle) ? (wr_reference_add(&(handle)->references), (handle)) : NULL)

/* True for the last reference, whose holder then sees all that the others wrote. */
static inline bool wr_reference_drop(wr_references *references)
{
    wr_happens_before(references);
    const bool last = atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
    if (last)
        wr_happens_after(references);
    return last;
}

#endif
