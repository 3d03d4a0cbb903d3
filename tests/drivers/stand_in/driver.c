/* The rules that hold for every call, the controls, and the devices. */
#include "tests/drivers/stand_in/simulator.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FUNCTIONS = 128
};

pthread_mutex_t simulator_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool started, forked, destroyed;
static bool lost[STAND_IN_DEVICES];
static bool peer_enabled[STAND_IN_DEVICES][STAND_IN_DEVICES];
static long objects;

static struct {
    long skip;
    unsigned result;
    const char *victim;
} failure;

static struct {
    const char *name;
    long count;
} calls[MAX_FUNCTIONS];

static _Thread_local bool in_callback, has_chosen;
static _Thread_local int chosen;
_Thread_local unsigned last_error;

_Noreturn void broken(const char *function_name, const char *rule)
{
    fprintf(stderr, "%s, in %s: %s\n", vendor.product, function_name, rule);
    abort();
}

void lock(void)
{
    pthread_mutex_lock(&simulator_lock);
}

void unlock(void)
{
    pthread_mutex_unlock(&simulator_lock);
}

void await_change(void)
{
    pthread_cond_wait(&changed, &simulator_lock);
}

void announce_change(void)
{
    pthread_cond_broadcast(&changed);
}

void call_unlocked(void (*callback)(void *), void *argument)
{
    unlock();
    in_callback = true;
    callback(argument);
    in_callback = false;
    lock();
}

static void count_call(const char *name)
{
    size_t i = 0;
    while (calls[i].name && calls[i].name != name)
        i++;
    calls[i].name = name;
    calls[i].count++;
}

unsigned enter(const char *name, unsigned kind)
{
    if (forked)
        broken(name, "the driver was started before fork(), so the child may not call it");
    if (in_callback)
        broken(name, "a callback may not call the driver");
    lock();
    count_call(name);
    if (destroyed)
        broken(name, "exit() has destroyed the runtime");
    if (!started)
        broken(name, "the driver is not initialised");
    const bool needs_device = !(kind & NEEDS_NO_DEVICE);
    if (needs_device && current_device() == NO_DEVICE)
        broken(name, "no context is current");
    if (!(kind & GIVES_BACK) && needs_device && lost[current_device()])
        return RESULT_ILLEGAL_ADDRESS;
    if (!(kind & GIVES_BACK) && failure.result && failure.skip-- == 0) {
        failure.victim = name;
        return failure.result;
    }
    return kind & UNSAFE_IN_CAPTURE ? refuse_unsafe_call() : RESULT_OK;
}

unsigned leave(unsigned result)
{
    unlock();
    if (result != RESULT_OK)
        last_error = result;
    return result;
}

void *allocate(size_t size)
{
    void *bytes = calloc(1, size);
    RULE(bytes, "the simulator ran out of memory");
    return bytes;
}

void count_objects(long change)
{
    objects += change;
}

void *new_object(object_kind kind, size_t size)
{
    object_kind *object = allocate(size);
    *object = kind;
    objects++;
    return object;
}

void *as_object(object_kind kind, void *handle)
{
    RULE(handle && *(object_kind *)handle == kind, "a handle is stale, or of another kind");
    return handle;
}

void end_object(void *object)
{
    memset(object, 0, sizeof(object_kind));
    objects--;
}

int current_device(void)
{
    return has_chosen ? chosen : vendor.first_device;
}

bool is_device(int ordinal)
{
    return ordinal >= 0 && ordinal < STAND_IN_DEVICES;
}

bool is_lost(int ordinal)
{
    return lost[ordinal];
}

void lose_locked(int ordinal)
{
    lost[ordinal] = true;
    announce_change();
}

static void fail(long skip, unsigned result)
{
    lock();
    failure.skip = skip;
    failure.result = result;
    failure.victim = NULL;
    unlock();
}

static const char *stop_failing(void)
{
    lock();
    failure.result = RESULT_OK;
    const char *victim = failure.victim;
    unlock();
    return victim;
}

static void lose(int ordinal)
{
    lock();
    lose_locked(ordinal);
    unlock();
}

static long live_objects(void)
{
    lock();
    const long count = objects;
    unlock();
    return count;
}

static long calls_of(const char *name)
{
    long count = 0;
    lock();
    for (size_t i = 0; calls[i].name; i++)
        count += strcmp(calls[i].name, name) == 0 ? calls[i].count : 0;
    unlock();
    return count;
}

stand_in_controls stand_in = {
    .architecture = "gfx90a:sramecc+:xnack-",
    .fail = fail,
    .stop_failing = stop_failing,
    .lose = lose,
    .live_objects = live_objects,
    .calls = calls_of,
    .launch_function = launch_function,
    .device_bytes = device_bytes,
    .get_device = get_device,
};

static void note_fork(void)
{
    forked = true;
}

static void note_exit(void)
{
    if (forked)
        return;
    lock();
    destroyed = has_quirk(CRASHES_AFTER_EXIT);
    unlock();
}

unsigned initialise(unsigned flags)
{
    RULE(flags == 0, "the flags must be 0");
    lock();
    if (!started && stand_in.start_result == RESULT_OK) {
        started = true;
        pthread_atfork(NULL, NULL, note_fork);
        atexit(note_exit);
    }
    return leave(stand_in.start_result);
}

unsigned version(int *out)
{
    const char *asked = getenv("WEIR_STAND_IN_VERSION");
    const int usual = asked ? (int)strtol(asked, NULL, 10) : vendor.newest_version;
    *out = stand_in.version ? stand_in.version : usual;
    return RESULT_OK;
}

unsigned device_count(int *out)
{
    ENTER(NEEDS_NO_DEVICE);
    *out = STAND_IN_DEVICES;
    return leave(RESULT_OK);
}

unsigned get_device(int *out)
{
    ENTER(NEEDS_NO_DEVICE | GIVES_BACK);
    *out = current_device();
    return leave(RESULT_OK);
}

unsigned set_device(int ordinal)
{
    ENTER(NEEDS_NO_DEVICE | GIVES_BACK);
    if (!is_device(ordinal) && ordinal != vendor.first_device)
        return leave(RESULT_INVALID_DEVICE);
    has_chosen = true;
    chosen = ordinal;
    return leave(RESULT_OK);
}

unsigned device_name(char *out, int size, int ordinal)
{
    ENTER(NEEDS_NO_DEVICE);
    snprintf(out, (size_t)size, "%s", vendor.product);
    return leave(is_device(ordinal) ? RESULT_OK : RESULT_INVALID_DEVICE);
}

unsigned device_pci_id(char *out, int size, int ordinal)
{
    ENTER(NEEDS_NO_DEVICE);
    snprintf(out, (size_t)size, "0000:%dB:00.0", ordinal + 1);
    return leave(is_device(ordinal) ? RESULT_OK : RESULT_INVALID_DEVICE);
}

unsigned device_reaches_peer(int *out, int ordinal, int peer)
{
    ENTER(NEEDS_NO_DEVICE);
    *out = ordinal != peer && !stand_in.unlinked;
    return leave(is_device(ordinal) && is_device(peer) ? RESULT_OK : RESULT_INVALID_DEVICE);
}

unsigned enable_peer(int peer, unsigned flags)
{
    ENTER(0);
    if (flags != 0 || !is_device(peer) || peer == current_device())
        return leave(RESULT_INVALID_DEVICE);
    if (stand_in.unlinked)
        return leave(RESULT_NO_PEER_ACCESS);
    const bool already = peer_enabled[current_device()][peer];
    peer_enabled[current_device()][peer] = true;
    return leave(already ? RESULT_PEER_ENABLED : RESULT_OK);
}

bool reaches(int ordinal, int owner)
{
    return ordinal == owner || peer_enabled[ordinal][owner];
}

unsigned priority_range(int *lowest, int *highest)
{
    ENTER(0);
    *lowest = vendor.lowest_priority;
    *highest = vendor.highest_priority;
    return leave(RESULT_OK);
}
