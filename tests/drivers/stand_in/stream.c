/* Streams: queues of work, each with a thread of its own. */
#include "tests/drivers/stand_in/simulator.h"
#include <stdlib.h>
#include <unistd.h>

enum {
    LEGACY_HANDLE = 1,
    PER_THREAD_HANDLE = 2,
    NON_BLOCKING = 1,
    QUEUE_DEPTH = 2048,
    UNTIL_EQUAL = 1,
    POLL_MICROSECONDS = 20,
    PRIORITIES = 3,
    USUAL_HARDWARE_QUEUES = 4,
    MAX_HARDWARE_QUEUES = 64
};

/* It runs the work of all its streams one at a time, in the order of submission. */
typedef struct hardware_queue {
    size_t streams;
    uint64_t issued, served;
} hardware_queue;

static stream *streams;
static uint64_t next_serial;
static bool in_callback[STAND_IN_DEVICES];

/* The one that has the fewest streams. */
static hardware_queue *choose_hardware_queue(int ordinal, int priority)
{
    static hardware_queue all[STAND_IN_DEVICES][PRIORITIES][MAX_HARDWARE_QUEUES];
    const char *asked = getenv("GPU_MAX_HW_QUEUES");
    const long count = asked ? strtol(asked, NULL, 10) : USUAL_HARDWARE_QUEUES;
    hardware_queue *queues = all[ordinal][priority - vendor.highest_priority];
    hardware_queue *chosen = queues;
    for (long i = 1; i < count && i < MAX_HARDWARE_QUEUES; i++)
        if (queues[i].streams < chosen->streams)
            chosen = &queues[i];
    chosen->streams++;
    return chosen;
}

static stream *list_stream(stream *queue, int priority)
{
    static uint64_t last_id;
    *queue = (stream){OBJECT_STREAM, streams, ++last_id, current_device(), priority};
    if (has_quirk(SHARED_QUEUES))
        queue->hardware = choose_hardware_queue(queue->ordinal, priority);
    return streams = queue;
}

/* The driver's own streams last for ever, and are not counted. */
static stream *default_stream(stream **kept, bool is_legacy)
{
    if (!*kept) {
        *kept = list_stream(allocate(sizeof **kept), 0);
        (*kept)->is_legacy = is_legacy;
    }
    return *kept;
}

stream *stream_by_id(uint64_t id)
{
    stream *queue = streams;
    while (queue && (queue->id != id || queue->destroyed))
        queue = queue->next;
    return queue;
}

static stream *find_stream(void *handle)
{
    static stream *legacy[STAND_IN_DEVICES];
    static _Thread_local stream *per_thread[STAND_IN_DEVICES];
    const uintptr_t number = (uintptr_t)handle;
    RULE(number != LEGACY_HANDLE || vendor.has_legacy_handle, "stream 1 is not valid here");
    if (number <= LEGACY_HANDLE)
        return default_stream(&legacy[current_device()], true);
    if (number == PER_THREAD_HANDLE)
        return default_stream(&per_thread[current_device()], false);
    return as_object(OBJECT_STREAM, handle);
}

stream *as_stream(void *handle)
{
    stream *queue = find_stream(handle);
    RULE(queue->ordinal == current_device(), "the stream's device is not the current one");
    return queue;
}

static void free_if_over(stream *queue)
{
    if (!queue->destroyed || queue->has_thread)
        return;
    stream **link = &streams;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    free(queue);
}

static void run_first(stream *queue)
{
    work *item = queue->first;
    while (queue->hardware && queue->hardware->served != item->turn)
        await_change();
    if (item->run && !is_lost(queue->ordinal))
        item->run(item);
    for (size_t i = 0; i < 2; i++)
        stop_using(item->used[i]);
    use_module(item->module, -1);
    if (item->end)
        item->end(item);
    queue->first = item->next;
    queue->done++;
    if (queue->hardware)
        queue->hardware->served++;
    free(item);
    announce_change();
}

static void *serve(void *argument)
{
    stream *queue = argument;
    lock();
    while (queue->first || !queue->destroyed) {
        if (!queue->first) {
            pthread_cond_wait(&queue->wake, &simulator_lock);
            continue;
        }
        run_first(queue);
        /* Lets a caller in. A nap when idle saves being woken for each of many small copies. */
        const bool idle = !queue->first;
        unlock();
        if (idle)
            usleep(POLL_MICROSECONDS);
        lock();
    }
    queue->has_thread = false;
    free_if_over(queue);
    unlock();
    return NULL;
}

unsigned submit(stream *queue, work item)
{
    if (queue->capture)
        return capture_work(queue, item);
    work *queued = allocate(sizeof *queued);
    *queued = item;
    queued->next = NULL;
    queued->ordinal = queue->ordinal;
    queued->serial = next_serial++;
    queued->turn = queue->hardware ? queue->hardware->issued++ : 0;
    queue->unflushed = item.run != NULL;
    for (size_t i = 0; i < 2; i++)
        queued->used[i] = item.addresses[i] ? use_memory(item.addresses[i]) : NULL;
    use_module(item.module, 1);
    *(queue->first ? &queue->last->next : &queue->first) = queued;
    queue->last = queued;
    queue->queued++;

    if (!queue->has_thread) {
        pthread_t thread;
        pthread_cond_init(&queue->wake, NULL);
        RULE(pthread_create(&thread, NULL, serve, queue) == 0, "the simulator has no thread");
        pthread_detach(thread);
        queue->has_thread = true;
    }
    pthread_cond_signal(&queue->wake);
    /* A real queue fills up too. */
    if (queue->queued - queue->done >= QUEUE_DEPTH)
        while (queue->queued - queue->done >= QUEUE_DEPTH / 2)
            await_change();
    return RESULT_OK;
}

/* To learn that such work is over the host adds a marker, which comes after other streams' work. */
static void flush(stream *queue)
{
    const hardware_queue *hardware = queue->hardware;
    if (hardware && queue->unflushed && hardware->served != hardware->issued)
        submit(queue, (work){0});
    queue->unflushed = false;
}

/* The thread that runs callbacks also retires commands. */
static void await_callback_thread(void)
{
    while (has_quirk(ONE_CALLBACK_THREAD) && in_callback[0])
        await_change();
}

unsigned await_stream(stream *queue)
{
    if (queue->capture)
        return break_capture(queue->capture, RESULT_CAPTURE_UNSUPPORTED);
    flush(queue);
    for (const uint64_t target = queue->queued; queue->done < target;)
        await_change();
    return is_lost(queue->ordinal) ? RESULT_ILLEGAL_ADDRESS : RESULT_OK;
}

static bool has_work_before(int ordinal, uint64_t serial)
{
    for (const stream *queue = streams; queue; queue = queue->next)
        if (queue->ordinal == ordinal && queue->first && queue->first->serial < serial)
            return true;
    return false;
}

void await_device(int ordinal)
{
    for (const uint64_t serial = next_serial; has_work_before(ordinal, serial);)
        await_change();
    await_callback_thread();
}

unsigned stream_create(void **out, unsigned flags, int priority)
{
    ENTER(0);
    RULE(flags == NON_BLOCKING, "a blocking stream is not simulated");
    *out = list_stream(new_object(OBJECT_STREAM, sizeof(stream)),
                       priority < vendor.highest_priority  ? vendor.highest_priority
                       : priority > vendor.lowest_priority ? vendor.lowest_priority
                                                           : priority);
    return leave(RESULT_OK);
}

unsigned stream_destroy(void *handle)
{
    ENTER(GIVES_BACK);
    RULE((uintptr_t)handle > PER_THREAD_HANDLE, "a default stream cannot be destroyed");
    stream *queue = as_stream(handle);
    RULE(!queue->capture, "the stream is being captured");
    if (queue->hardware && queue->queued > 0) {
        await_stream(queue);
        await_callback_thread();
    }
    if (queue->hardware)
        queue->hardware->streams--;
    end_object(queue);
    queue->destroyed = true;
    if (queue->has_thread)
        pthread_cond_signal(&queue->wake);
    free_if_over(queue);
    return leave(RESULT_OK);
}

unsigned stream_device(void *handle, int *out)
{
    ENTER(0);
    *out = find_stream(handle)->ordinal;
    return leave(RESULT_OK);
}

unsigned stream_priority(void *handle, int *out)
{
    ENTER(0);
    *out = as_stream(handle)->priority;
    return leave(RESULT_OK);
}

unsigned stream_query(void *handle)
{
    ENTER(UNSAFE_IN_CAPTURE);
    stream *queue = as_stream(handle);
    if (queue->capture)
        return leave(break_capture(queue->capture, RESULT_CAPTURE_UNSUPPORTED));
    flush(queue);
    return leave(queue->first ? RESULT_NOT_READY : RESULT_OK);
}

unsigned stream_synchronize(void *handle)
{
    ENTER(UNSAFE_IN_CAPTURE);
    return leave(await_stream(as_stream(handle)));
}

static stream *as_uncaptured_stream(void *handle)
{
    stream *queue = as_stream(handle);
    RULE(!queue->capture || !has_quirk(WORDS_ESCAPE_CAPTURE),
         "this would run now, outside the graph");
    return queue;
}

static void poll_word(const work *item)
{
    const uint32_t *word = reach(item->ordinal, (uintptr_t)item->addresses[0], sizeof *word);
    while (!is_lost(item->ordinal) && __atomic_load_n(word, __ATOMIC_ACQUIRE) != item->value) {
        unlock();
        usleep(POLL_MICROSECONDS);
        lock();
    }
}

unsigned await_word(void *handle, void *address, uint32_t value, unsigned flags)
{
    ENTER(0);
    RULE(flags == UNTIL_EQUAL, "only equality is simulated");
    return leave(submit(as_uncaptured_stream(handle),
                        (work){.run = poll_word, .addresses = {address}, .value = value}));
}

static void store_word(const work *item)
{
    uint32_t *word = reach(item->ordinal, (uintptr_t)item->addresses[0], sizeof *word);
    if (word)
        __atomic_store_n(word, item->value, __ATOMIC_RELEASE);
}

unsigned write_word(void *handle, void *address, uint32_t value, unsigned flags)
{
    ENTER(0);
    RULE(flags == 0, "the flags must be 0");
    return leave(submit(as_uncaptured_stream(handle),
                        (work){.run = store_word, .addresses = {address}, .value = value}));
}

static void run_callback(const work *item)
{
    bool *busy = &in_callback[has_quirk(ONE_CALLBACK_THREAD) ? 0 : item->ordinal];
    while (*busy)
        await_change();
    *busy = true;
    call_unlocked(item->callback, item->argument);
    *busy = false;
}

unsigned host_function(void *handle, void (*callback)(void *), void *argument)
{
    ENTER(0);
    return leave(submit(as_stream(handle),
                        (work){.run = run_callback, .callback = callback, .argument = argument}));
}

static void run_function(const work *item)
{
    unlock();
    item->callback(item->argument);
    lock();
}

unsigned launch_function(void *handle, void (*kernel)(void *), void *argument)
{
    ENTER(0);
    return leave(submit(as_uncaptured_stream(handle),
                        (work){.run = run_function, .callback = kernel, .argument = argument}));
}
