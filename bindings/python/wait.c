#include "bindings/python/wait.h"

#include "bindings/python/proxy.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum {
    /* A wait with a timeout sleeps, and may wake a millisecond late. So we spin first, as the
     * drivers do, but only briefly where the processors are what does the work. */
    GPU_SPIN_NS = 30000000,
    HOST_SPIN_NS = 100000,
    SLICE_NS = 50000000 /* Between looks at Python's signals. */
};

/* The end of the work that a stream had, callbacks included. The waiter may give up first. */
typedef struct milestone {
    atomic_int references;
} milestone;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static weir_status query(wp_awaited awaited)
{
    if (awaited.stream)
        return weir_stream_query(awaited.stream);
    if (awaited.event)
        return weir_event_query(awaited.event);
    return awaited.tensor ? weir_tensor_query(awaited.tensor) : WEIR_OK;
}

static weir_status block(wp_awaited awaited, uint64_t timeout_ns)
{
    if (awaited.stream)
        return weir_stream_synchronize_for(awaited.stream, timeout_ns);
    if (awaited.event)
        return weir_event_synchronize_for(awaited.event, timeout_ns);
    return awaited.tensor ? weir_tensor_synchronize_for(awaited.tensor, timeout_ns) : WEIR_OK;
}

static void pass_milestone(void *passed, weir_status Py_UNUSED(status))
{
    if (passed && --((milestone *)passed)->references == 0)
        free(passed);
}

/* Each slice of a wait for a stream covers the work that other threads have added since, so the
 * slices alone might never end. */
static weir_status check_milestone(weir_stream *stream, milestone **mark, bool *out_done)
{
    if (*mark) {
        *out_done = (*mark)->references == 1;
        const weir_status status = *out_done ? weir_stream_query(stream) : WEIR_OK;
        return status == WEIR_NOT_READY ? WEIR_OK : status;
    }
    *mark = malloc(sizeof **mark);
    if (!*mark)
        return weir_error_set(WEIR_OUT_OF_MEMORY, 0, "cannot wait for the stream");
    atomic_init(&(*mark)->references, 2);
    const weir_status status = weir_stream_on_completion(stream, pass_milestone, *mark);
    (*mark)->references -= status != WEIR_OK;
    return status;
}

static weir_status wait_a_while(wp_awaited awaited, uint64_t start, uint64_t spin_ns,
                                uint64_t timeout_ns, milestone **mark, bool *out_done)
{
    uint64_t waited;
    while ((waited = now() - start) < spin_ns && waited < timeout_ns &&
           query(awaited) == WEIR_NOT_READY)
        sched_yield();
    const uint64_t left = waited < timeout_ns ? timeout_ns - waited : 0;
    const weir_status status = block(awaited, left < SLICE_NS ? left : SLICE_NS);
    *out_done = status != WEIR_TIMED_OUT || left <= SLICE_NS;
    if (*out_done)
        return status;
    return awaited.stream ? check_milestone(awaited.stream, mark, out_done) : WEIR_OK;
}

bool wp_wait(wp_awaited awaited, uint64_t timeout_ns)
{
    const uint64_t start = now();
    const uint64_t spin_ns = wp_any_gpu_is_open() ? GPU_SPIN_NS : HOST_SPIN_NS;
    milestone *mark = NULL;
    bool done = false;
    bool fine = true;
    while (fine && !done)
        fine = WP_CALL(wait_a_while(awaited, start, spin_ns, timeout_ns, &mark, &done)) &&
               (done || PyErr_CheckSignals() == 0);
    pass_milestone(mark, WEIR_OK);
    if (fine)
        wp_proxies_delete_ended();
    return fine;
}

bool wp_wait_to_read(const wp_tensor *tensor, const char *name)
{
    const weir_use use = {tensor->info.view, WEIR_READ};
    return wp_wait((wp_awaited){.tensor = tensor->handle}, WP_FOREVER) &&
           (!wp_tensor_is_on_host(tensor) || wp_declare_host_uses(NULL, name, &use, 1));
}

static weir_status poll_once(wp_awaited awaited, bool *out_done)
{
    const weir_status status = query(awaited);
    *out_done = status != WEIR_NOT_READY;
    return *out_done ? status : WEIR_OK;
}

PyObject *wp_query(wp_awaited awaited)
{
    bool done;
    if (!WP_CALL(poll_once(awaited, &done)))
        return NULL;
    if (done)
        wp_proxies_delete_ended();
    return PyBool_FromLong(done);
}

PyObject *wp_synchronize(wp_awaited awaited, PyObject *args, PyObject *kwargs)
{
    uint64_t timeout_ns = WP_FOREVER;
    return wp_none_if(wp_parse(args, kwargs, "|O&:synchronize", WP_KEYWORDS("timeout"),
                               wp_to_timeout, &timeout_ns) &&
                      wp_wait(awaited, timeout_ns));
}
