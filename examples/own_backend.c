/*
 * A backend of one's own, as a shared library, with the required functions and one more. Its device
 * is ordinary memory, and each of its streams is a thread. weir supplies all the rest: strided and
 * paged copies, pools, plans and the race checker.
 *
 *     cc -shared -fPIC -pthread $(pkg-config --cflags weir) own_backend.c -o own_backend.so
 *     WEIR_BACKENDS=$PWD/own_backend.so weir info
 *     WEIR_BACKENDS=$PWD/own_backend.so weir-conformance own:0
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <weir/backend.h>

enum {
    ALIGNMENT = 256,
    DL_CPU = 1, /* DLPack's kDLCPU and kDLExtDev. */
    DL_EXTENSION = 12
};

/* One record of an event. The event, and the tasks that set it or wait for it, share it. */
typedef struct record {
    int references;
    bool done;
} record;

typedef struct task {
    struct task *next;
    void (*run)(const struct task *self); /* NULL if it only sets or awaits a record. */
    record *sets, *awaits;
    void *dst;
    const void *src;
    size_t size;
    uint32_t value, width;
    void (*function)(void *);
} task;

typedef struct queue {
    pthread_t thread;
    task *first, *last; /* The first stays listed while it runs. */
    size_t added, finished;
    bool closing;
} queue;

static weir_error_set_fn fail; /* From weir_backend_entry(). */

/* One lock guards all queues and records. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static weir_status allocate(size_t size, void **out_memory)
{
    *out_memory = calloc(1, size);
    if (*out_memory)
        return WEIR_OK;
    (void)fail(WEIR_OUT_OF_MEMORY, 0, "the own backend has no memory");
    return WEIR_OUT_OF_MEMORY;
}

/* These three need the lock. NULL is the record of an event that was never recorded. */
static record *retain(record *shared)
{
    if (shared)
        shared->references++;
    return shared;
}

static void release(record *shared)
{
    if (shared && --shared->references == 0)
        free(shared);
}

static void await_and_release(record *shared)
{
    while (shared && !shared->done)
        pthread_cond_wait(&changed, &lock);
    release(shared);
}

static void *run_tasks(void *argument)
{
    queue *stream = argument;
    pthread_mutex_lock(&lock);
    while (stream->first || !stream->closing) {
        task *next = stream->first;
        if (!next) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        await_and_release(next->awaits);
        pthread_mutex_unlock(&lock);
        if (next->run)
            next->run(next);
        pthread_mutex_lock(&lock);
        if (next->sets)
            next->sets->done = true;
        release(next->sets);
        stream->first = next->next;
        stream->finished++;
        free(next);
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static weir_status enqueue(queue *stream, task work)
{
    void *memory;
    const weir_status status = allocate(sizeof work, &memory);
    pthread_mutex_lock(&lock);
    if (status == WEIR_OK) {
        *(stream->first ? &stream->last->next : &stream->first) = memory;
        stream->last = memcpy(memory, &work, sizeof work);
        stream->added++;
        pthread_cond_broadcast(&changed);
    } else {
        release(work.sets);
        release(work.awaits);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static weir_status count_devices(int *out_count)
{
    *out_count = 1;
    return WEIR_OK;
}

static weir_status device_open(int ordinal, void **out_device)
{
    (void)ordinal;
    return allocate(1, out_device);
}

static weir_status device_query(void *device, weir_device_key key, int64_t *out_value)
{
    (void)device, (void)key, (void)out_value;
    return fail(WEIR_UNSUPPORTED, 0, "the own backend has no figures");
}

static weir_status memory_allocate(void *device, weir_memory memory, size_t size,
                                   weir_backend_memory *out_memory)
{
    (void)device;
    const size_t rounded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    void *bytes = rounded >= size ? aligned_alloc(ALIGNMENT, rounded) : NULL;
    if (!bytes)
        return fail(WEIR_OUT_OF_MEMORY, 0, "the own backend cannot allocate so many bytes");
    *out_memory = (weir_backend_memory){memory == WEIR_MEMORY_PINNED ? bytes : NULL, bytes};
    return WEIR_OK;
}

static void memory_free(void *device, weir_memory memory, weir_backend_memory allocation)
{
    (void)device, (void)memory;
    free(allocation.device_address);
}

static weir_status stream_create(void *device, int32_t priority, void **out_stream)
{
    (void)device, (void)priority;
    if (allocate(sizeof(queue), out_stream) != WEIR_OK)
        return WEIR_OUT_OF_MEMORY;
    queue *stream = *out_stream;
    const int error = pthread_create(&stream->thread, NULL, run_tasks, stream);
    if (error == 0)
        return WEIR_OK;
    free(stream);
    return fail(WEIR_OUT_OF_MEMORY, error, "the own backend cannot start a thread");
}

static void stream_destroy(void *device, void *handle)
{
    queue *stream = handle;
    (void)device;
    pthread_mutex_lock(&lock);
    stream->closing = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    pthread_join(stream->thread, NULL);
    free(stream);
}

static weir_status stream_synchronize(void *device, void *handle)
{
    const queue *stream = handle;
    (void)device;
    pthread_mutex_lock(&lock);
    for (const size_t added = stream->added; stream->finished < added;)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return WEIR_OK;
}

/* An event holds a pointer to its latest record. */
static weir_status event_create(void *device, bool timing, void **out_event)
{
    (void)device, (void)timing;
    return allocate(sizeof(record *), out_event);
}

static void replace_record(record **event, record *latest)
{
    pthread_mutex_lock(&lock);
    release(*event);
    *event = latest;
    pthread_mutex_unlock(&lock);
}

static void event_destroy(void *device, void *event)
{
    (void)device;
    replace_record((record **)event, NULL);
    free(event);
}

static weir_status event_record(void *device, void *stream, void *event)
{
    void *latest;
    (void)device;
    if (allocate(sizeof(record), &latest) != WEIR_OK)
        return WEIR_OUT_OF_MEMORY;
    ((record *)latest)->references = 2;
    const weir_status status = enqueue(stream, (task){.sets = latest});
    if (status == WEIR_OK)
        replace_record((record **)event, latest);
    else
        free(latest);
    return status;
}

static weir_status stream_wait_event(void *device, void *stream, void *event)
{
    (void)device;
    pthread_mutex_lock(&lock);
    record *latest = retain(*(record **)event);
    pthread_mutex_unlock(&lock);
    return enqueue(stream, (task){.awaits = latest});
}

static weir_status event_query(void *device, void *event)
{
    (void)device;
    pthread_mutex_lock(&lock);
    const record *latest = *(record **)event;
    const bool done = !latest || latest->done;
    pthread_mutex_unlock(&lock);
    return done ? WEIR_OK : WEIR_NOT_READY;
}

static weir_status event_synchronize(void *device, void *event)
{
    (void)device;
    pthread_mutex_lock(&lock);
    await_and_release(retain(*(record **)event));
    pthread_mutex_unlock(&lock);
    return WEIR_OK;
}

static void run_copy(const task *work)
{
    memcpy(work->dst, work->src, work->size);
}

static weir_status copy(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size)
{
    (void)device, (void)direction;
    return enqueue(stream, (task){.run = run_copy, .dst = dst, .src = src, .size = size});
}

static void run_fill(const task *work)
{
    for (size_t at = 0; at < work->size; at += work->width)
        memcpy((char *)work->dst + at, &work->value, work->width);
}

static weir_status fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width)
{
    (void)device;
    return enqueue(
        stream, (task){.run = run_fill, .dst = dst, .size = size, .value = value, .width = width});
}

static void run_callback(const task *work)
{
    work->function(work->dst);
}

static weir_status callback(void *device, void *stream, void (*function)(void *), void *argument)
{
    (void)device;
    return enqueue(stream, (task){.run = run_callback, .function = function, .dst = argument});
}

/* Optional. Python's tensors need it. */
static int32_t dlpack_device_type(weir_memory memory)
{
    return memory == WEIR_MEMORY_DEVICE ? DL_EXTENSION : DL_CPU;
}

const weir_backend *weir_backend_entry(weir_error_set_fn error_set)
{
    static const weir_backend own = {
        .struct_size = sizeof own,
        .name = "own",
        .count_devices = count_devices,
        .device_open = device_open,
        .device_close = free,
        .device_query = device_query,
        .memory_allocate = memory_allocate,
        .memory_free = memory_free,
        .stream_create = stream_create,
        .stream_destroy = stream_destroy,
        .stream_synchronize = stream_synchronize,
        .stream_wait_event = stream_wait_event,
        .event_create = event_create,
        .event_destroy = event_destroy,
        .event_record = event_record,
        .event_query = event_query,
        .event_synchronize = event_synchronize,
        .copy = copy,
        .fill = fill,
        .callback = callback,
        .dlpack_device_type = dlpack_device_type,
    };
    fail = error_set;
    return &own;
}
