/* The race checker: what it reports, what it must not, and random programs against a plain model.
 */
#include "tests/core/common.h"
#include "tests/support/random.h"

#include <stdio.h>

enum {
    STREAMS = 4,
    BYTES = 4096
};

typedef struct fixture {
    weir_device *device;
    weir_stream *streams[STREAMS];
    weir_buffer *buffer;
} fixture;

static fixture start(weir_device *device)
{
    static const char *const names[STREAMS] = {"compute", "load", "third", "fourth"};
    const weir_device_options options = {sizeof options, WEIR_DEVICE_CHECK_RACES};
    fixture f;
    CHECK_OK(weir_device_open(weir_device_name(device), &options, &f.device));
    CHECK(weir_device_is_checked(device));
    for (size_t i = 0; i < STREAMS; i++)
        CHECK_OK(weir_stream_set_name(f.streams[i] = new_stream(device), names[i]));
    f.buffer = new_buffer(device, WEIR_MEMORY_DEVICE, BYTES);
    CHECK_OK(weir_buffer_set_name(f.buffer, "kv"));
    return f;
}

static size_t take_races(const fixture *f)
{
    char *text;
    size_t count;
    CHECK_OK(weir_device_take_races(f->device, &text, &count));
    weir_free(text);
    return count;
}

static void finish(const fixture *f)
{
    for (size_t i = 0; i < STREAMS; i++)
        weir_stream_release(f->streams[i]);
    weir_buffer_release(f->buffer);
    CHECK_OK(weir_device_drain(f->device));
    weir_device_release(f->device);
}

/* Declares an access, but makes none, so that a race here harms nothing. */
static void declare(weir_stream *stream, const char *name, weir_view view, weir_access access)
{
    CHECK_OK(weir_stream_record_use(stream, name, &(weir_use){view, access}, 1));
}

static weir_view bytes(weir_buffer *buffer, size_t offset, int64_t size)
{
    return (weir_view){buffer, offset, 1, 1, {size}, {1}};
}

static void a_report_names_all_that_is_needed(weir_device *device)
{
    const fixture f = start(device);
    declare(f.streams[0], "attention\n", bytes(f.buffer, 0, 1024), WEIR_READ);
    CHECK_OK(weir_stream_zero(f.streams[1], f.buffer, 512, 2048));
    CHECK_EQUAL(weir_stream_synchronize(f.streams[1]), WEIR_RACE);
    CHECK_TEXT(
        weir_error_message(),
        "race on \"kv\", bytes 512 to 1024: \"attention\\x0a\" reads them on \"compute\", and "
        "with no wait between, \"fill\" writes them on \"load\". To fix it, make \"load\" wait, "
        "before \"fill\", for an event recorded on \"compute\" after \"attention\\x0a\".");
    CHECK_OK(weir_stream_synchronize(f.streams[1]));
    CHECK_EQUAL(take_races(&f), 1);
    CHECK_EQUAL(take_races(&f), 0);
    finish(&f);
}

static void interleaved_regions_do_not_race(weir_device *device)
{
    const fixture f = start(device);
    declare(f.streams[0], "keys", (weir_view){f.buffer, 0, 16, 1, {100}, {32}}, WEIR_WRITE);
    declare(f.streams[1], "values", (weir_view){f.buffer, 16, 16, 1, {100}, {32}}, WEIR_WRITE);
    CHECK_EQUAL(take_races(&f), 0);
    declare(f.streams[2], "scale", (weir_view){f.buffer, 79, 1, 1, {2}, {65}}, WEIR_READ);
    CHECK_EQUAL(take_races(&f), 2);
    finish(&f);
}

static void a_recurring_race_is_reported_once(weir_device *device)
{
    const fixture f = start(device);
    for (size_t step = 0; step < 50; step++) {
        declare(f.streams[0], "write", bytes(f.buffer, step * 8, 8), WEIR_WRITE);
        declare(f.streams[1], "read", bytes(f.buffer, step * 8, 8), WEIR_READ);
    }
    CHECK_EQUAL(take_races(&f), 1);
    finish(&f);
}

static void two_buffers_over_one_memory_race(weir_device *device)
{
    const fixture f = start(device);
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, 64);
    weir_buffer *again;
    CHECK_OK(
        weir_buffer_wrap(device, (char *)weir_buffer_host_address(pinned) + 32, 32, NULL, &again));
    declare(f.streams[0], "first", bytes(pinned, 0, 33), WEIR_WRITE);
    declare(f.streams[1], "second", bytes(again, 1, 8), WEIR_WRITE);
    CHECK_EQUAL(take_races(&f), 0);
    declare(f.streams[1], "second", bytes(again, 0, 8), WEIR_WRITE);
    CHECK_EQUAL(take_races(&f), 1);
    weir_buffer_release(again);
    weir_buffer_release(pinned);
    finish(&f);
}

static void wrappers_of_one_stream_are_in_order(weir_device *device)
{
    const fixture f = start(device);
    weir_stream *wrapper = NULL;
    for (int round = 0; round < 600; round++) {
        declare(f.streams[0], "own", bytes(f.buffer, 0, 8), WEIR_WRITE);
        if (weir_stream_wrap(device, weir_stream_native(f.streams[0]), &wrapper) != WEIR_OK)
            break;
        CHECK_OK(weir_stream_set_name(wrapper, "wrapper"));
        declare(wrapper, "wrapped", bytes(f.buffer, 0, 8), WEIR_WRITE);
        weir_stream_release(wrapper);
    }
    CHECK_EQUAL(take_races(&f), 0);
    declare(f.streams[1], "other", bytes(f.buffer, 0, 8), WEIR_READ);
    CHECK_EQUAL(take_races(&f), wrapper ? 2 : 1);
    CHECK_OK(weir_device_drain(device));
    finish(&f);
}

static void skip_without_wrapping(const fixture *f)
{
    weir_stream *wrapper = NULL;
    if (weir_stream_wrap(f->device, weir_stream_native(f->streams[3]), &wrapper) != WEIR_OK) {
        finish(f);
        tap_skip("no stream can be wrapped");
    }
    weir_stream_release(wrapper);
}

static void waiting_for_one_wrapper_waits_for_all(weir_device *device)
{
    const fixture f = start(device);
    skip_without_wrapping(&f);
    for (int way = 0; way < 3; way++) {
        outcome told = {0};
        weir_stream *writer = new_wrapper(f.streams[0]);
        weir_stream *waiter = new_wrapper(f.streams[0]);
        declare(writer, "write", bytes(f.buffer, 0, 8), WEIR_WRITE);
        if (way == 0)
            CHECK_OK(weir_stream_synchronize(waiter));
        while (way == 1 && weir_stream_query(waiter) == WEIR_NOT_READY)
            sleep_for(1);
        if (way == 2) {
            CHECK_OK(weir_stream_on_completion(waiter, note_outcome, &told));
            await_count(&told.calls, 1);
        }
        declare(f.streams[1], "read", bytes(f.buffer, 0, 8), WEIR_READ);
        weir_stream_release(writer);
        weir_stream_release(waiter);
        CHECK_EQUAL(take_races(&f), 0);
        CHECK_OK(weir_device_drain(device));
    }
    finish(&f);
}

static void a_drain_covers_streams_that_are_long_gone(weir_device *device)
{
    const fixture f = start(device);
    weir_stream *gone = new_stream(device);
    declare(gone, "write", bytes(f.buffer, 0, 8), WEIR_WRITE);
    weir_stream_release(gone);
    sleep_for(20);
    declare(f.streams[0], "early", bytes(f.buffer, 0, 8), WEIR_READ);
    CHECK_EQUAL(take_races(&f), 1);
    CHECK_OK(weir_device_drain(device));
    declare(f.streams[0], "late", bytes(f.buffer, 0, 8), WEIR_READ);
    CHECK_EQUAL(take_races(&f), 0);
    finish(&f);
}

static void a_foreign_event_may_follow_a_stream_that_was_just_handed_out(weir_device *device)
{
    const fixture f = start(device);
    weir_event *theirs = new_event(device, 0);
    weir_event *wrapper;
    declare(f.streams[0], "write", bytes(f.buffer, 0, 8), WEIR_WRITE);
    CHECK(weir_stream_native(f.streams[0]) != NULL); /* The caller would record on it here. */
    CHECK_OK(weir_event_wrap(device, weir_event_native(theirs), &wrapper));
    CHECK_OK(weir_stream_wait_event(f.streams[1], wrapper));
    declare(f.streams[1], "read", bytes(f.buffer, 0, 8), WEIR_READ);
    weir_event_release(wrapper);
    weir_event_release(theirs);
    CHECK_EQUAL(take_races(&f), 0);
    finish(&f);
}

static void releasing_a_wrapper_without_a_deleter_orders_nothing(weir_device *device)
{
    static char memory[8];
    const fixture f = start(device);
    for (size_t i = 0; i < 2; i++) {
        weir_buffer *wrapper;
        CHECK_OK(weir_buffer_wrap(device, memory, sizeof memory, NULL, &wrapper));
        declare(f.streams[i], "write", bytes(wrapper, 0, 8), WEIR_WRITE);
        weir_buffer_release(wrapper);
        sleep_for(20);
    }
    CHECK_EQUAL(take_races(&f), 1);
    finish(&f);
}

static void a_deleter_covers_the_wrappers_that_only_borrowed_its_memory(weir_device *device)
{
    static char memory[8];
    const fixture f = start(device);
    atomic_int deletions = 0;
    for (int i = 0; i < 2; i++) {
        weir_buffer *owner = counted_buffer(device, memory, sizeof memory, &deletions);
        weir_buffer *alias;
        CHECK_OK(weir_buffer_wrap(device, memory, sizeof memory, NULL, &alias));
        declare(f.streams[i], "write", bytes(alias, 0, 8), WEIR_WRITE);
        declare(f.streams[i], "read", bytes(owner, 0, 8), WEIR_READ);
        weir_buffer_release(alias);
        weir_buffer_release(owner);
        await_count(&deletions, i + 1);
    }
    CHECK_EQUAL(take_races(&f), 0);
    finish(&f);
}

static void pooled_memory_needs_a_wait_and_its_reuse_does_not(weir_device *device)
{
    const fixture f = start(device);
    weir_pool *pool;
    weir_buffer *block;
    CHECK_OK(weir_pool_create(device, NULL, &pool));
    for (size_t round = 0; round < 20; round++) {
        CHECK_OK(weir_pool_allocate(pool, f.streams[round % 2], 256, &block));
        CHECK_OK(weir_stream_zero(f.streams[round % 2], block, 0, 256));
        weir_buffer_release(block);
    }
    CHECK_EQUAL(take_races(&f), 0);
    CHECK_OK(weir_pool_allocate(pool, f.streams[0], 256, &block));
    declare(f.streams[2], "early", bytes(block, 0, 8), WEIR_WRITE);
    CHECK_EQUAL(take_races(&f), 1);
    weir_buffer_release(block);
    weir_pool_release(pool);
    finish(&f);
}

static weir_status use_on_host(const fixture *f, weir_view view, weir_access access)
{
    return weir_device_record_host_use(f->device, "refill", &(weir_use){view, access}, 1);
}

static void refilling_before_the_upload_is_done_is_a_race(weir_device *device)
{
    const fixture f = start(device);
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, 128);
    weir_event *uploaded = new_event(device, 0);
    CHECK_OK(weir_buffer_set_name(pinned, "staging"));
    CHECK_OK(use_on_host(&f, bytes(pinned, 0, 64), WEIR_WRITE));
    CHECK_OK(weir_stream_copy(f.streams[1], f.buffer, 0, pinned, 0, 64));
    CHECK_OK(weir_stream_record_event(f.streams[1], uploaded));
    CHECK_OK(use_on_host(&f, bytes(pinned, 0, 64), WEIR_READ));
    CHECK_OK(use_on_host(&f, bytes(pinned, 64, 64), WEIR_WRITE));
    CHECK_EQUAL(use_on_host(&f, bytes(pinned, 32, 64), WEIR_WRITE), WEIR_RACE);
    CHECK_TEXT(weir_error_message(),
               "race on \"staging\", bytes 32 to 64: \"copy\" reads them on \"load\", and with no "
               "wait between, \"refill\" writes them on the host. To fix it, make the host wait, "
               "before \"refill\", for an event recorded on \"load\" after \"copy\".");
    CHECK_OK(weir_event_synchronize(uploaded));
    CHECK_OK(use_on_host(&f, bytes(pinned, 0, 64), WEIR_WRITE));
    CHECK_EQUAL(take_races(&f), 1);
    weir_event_release(uploaded);
    weir_buffer_release(pinned);
    finish(&f);
}

static void an_unchecked_device_ignores_the_host(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, 8);
    const weir_use use = {bytes(pinned, 0, 8), WEIR_WRITE};
    declare(stream, "write", use.view, WEIR_WRITE);
    const weir_status status = weir_device_record_host_use(device, NULL, &use, 1);
    weir_buffer_release(pinned);
    weir_stream_release(stream);
    CHECK_EQUAL(weir_device_is_checked(device), getenv("WEIR_CHECK") != NULL);
    CHECK_EQUAL(status, getenv("WEIR_CHECK") ? WEIR_RACE : WEIR_OK);
}

static void reports_tell_unnamed_buffers_and_slices_apart(weir_device *device)
{
    const fixture f = start(device);
    char expected[100];
    weir_buffer *buffers[] = {new_buffer(device, WEIR_MEMORY_PINNED, 8),
                              new_buffer(device, WEIR_MEMORY_PINNED, 8), NULL};
    CHECK_OK(weir_buffer_slice(f.buffer, 1024, 8, &buffers[2]));
    for (size_t i = 0; i < 3; i++) {
        declare(f.streams[0], "write", bytes(buffers[i], 0, 8), WEIR_WRITE);
        declare(f.streams[1], "read", bytes(buffers[i], 0, 8), WEIR_READ);
        (void)snprintf(expected, sizeof expected, "\"pinned buffer at %p\", bytes 0 to 8",
                       weir_buffer_host_address(buffers[i]));
        CHECK_FAILS(weir_stream_synchronize(f.streams[1]), WEIR_RACE,
                    i < 2 ? expected : "\"kv\", bytes 1024 to 1032");
        weir_buffer_release(buffers[i]);
    }
    CHECK_EQUAL(take_races(&f), 3);
    finish(&f);
}

static void race_on(const fixture *f)
{
    declare(f->streams[0], "write", bytes(f->buffer, 0, 8), WEIR_WRITE);
    declare(f->streams[1], "read", bytes(f->buffer, 0, 8), WEIR_READ);
}

/* The call must return a new race, and leave nothing for the next wait. */
#define CHECK_RETURNS_RACE(f, call)                                                                \
    (race_on(f), CHECK_FAILS(call, WEIR_RACE, "race on \"kv\""),                                   \
     CHECK_OK(weir_device_drain((f)->device)))

static void every_wait_returns_a_race(weir_device *device)
{
    const uint64_t patience = UINT64_C(60000) * MILLISECOND;
    const fixture f = start(device);
    weir_stream *stream = f.streams[2];
    char byte = 0;
    CHECK_OK(weir_stream_fill8(stream, f.buffer, 100, 1, 7));
    weir_event *event = recorded_event(stream);
    CHECK_RETURNS_RACE(&f, weir_stream_synchronize(stream));
    CHECK_RETURNS_RACE(&f, weir_stream_synchronize_for(stream, patience));
    CHECK_RETURNS_RACE(&f, weir_event_synchronize(event));
    CHECK_RETURNS_RACE(&f, weir_event_synchronize_for(event, patience));
    CHECK_RETURNS_RACE(&f, weir_device_drain(device));
    CHECK_RETURNS_RACE(&f, weir_stream_download(stream, &byte, f.buffer, 100, 1));
    CHECK_EQUAL(byte, 7);
    int64_t has_timing;
    CHECK_OK(weir_device_query(device, WEIR_DEVICE_HAS_TIMING, &has_timing));
    if (has_timing) {
        weir_timer *timer;
        weir_trace *trace;
        CHECK_OK(weir_timer_start(stream, 0, &timer));
        CHECK_RETURNS_RACE(&f, weir_timer_stop(timer, &(int64_t){0}));
        weir_timer_release(timer);
        CHECK_OK(weir_trace_start(device, &trace));
        CHECK_RETURNS_RACE(&f, weir_trace_save(trace, "/dev/null"));
        weir_trace_release(trace);
    }
    weir_event_release(event);
    (void)take_races(&f);
    finish(&f);
}

/* A loop that polls would drop the race, and an enqueue would stop halfway. */
static void calls_that_are_not_waits_leave_a_race_for_the_next_wait(weir_device *device)
{
    const fixture f = start(device);
    weir_stream *stream = f.streams[2];
    weir_event *event = recorded_event(stream);
    CHECK_OK(weir_stream_synchronize(stream));
    race_on(&f);
    CHECK_OK(weir_stream_query(stream));
    CHECK_OK(weir_event_query(event));
    CHECK_OK(weir_stream_clear_failure(stream));
    CHECK_OK(weir_stream_upload(stream, f.buffer, 100, "x", 1));
    CHECK_OK(weir_device_empty_cache(device));
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_RACE, "\"kv\"");
    weir_event_release(event);
    CHECK_EQUAL(take_races(&f), 1);
    finish(&f);
}

/* The model: each stream, event and the host has the set of accesses that come before it. */
typedef struct model {
    uint64_t streams[STREAMS];
    uint64_t events[STREAMS];
    uint64_t host;
    uint64_t bytes[64];
    bool writes[64];
    unsigned count;
} model;

/* `stream` is STREAMS for the host. */
static void random_access(const fixture *f, rng *random, model *m, size_t stream)
{
    const weir_view view = {f->buffer, rng_below(random, 40),       1 + rng_below(random, 2),
                            1,         {rng_between(random, 1, 3)}, {rng_between(random, 2, 9)}};
    const unsigned self = m->count++;
    const uint64_t before = m->host | (stream < STREAMS ? m->streams[stream] : 0);
    bool races = false;
    m->writes[self] = rng_chance(random, 40);
    for (int64_t i = 0; i < view.shape[0]; i++)
        m->bytes[self] |= ((UINT64_C(1) << view.element_size) - 1)
                          << (view.offset + (size_t)(i * view.strides[0]));
    for (unsigned other = 0; other < self; other++)
        races |= !(before >> other & 1) && (m->bytes[other] & m->bytes[self]) &&
                 (m->writes[other] || m->writes[self]);
    const weir_access access = m->writes[self] ? WEIR_WRITE : WEIR_READ;
    *(stream < STREAMS ? &m->streams[stream] : &m->host) |= UINT64_C(1) << self;
    if (stream < STREAMS)
        declare(f->streams[stream], "access", view, access);
    else
        CHECK_EQUAL(use_on_host(f, view, access), races ? WEIR_RACE : WEIR_OK);
    CHECK_EQUAL(take_races(f) > 0, races);
}

static void random_step(const fixture *f, weir_event **events, rng *random, model *m)
{
    const size_t stream = rng_below(random, STREAMS);
    const size_t other = rng_below(random, STREAMS);
    const uint32_t choice = rng_below(random, 40);
    if (choice < 16) {
        random_access(f, random, m, choice < 3 ? STREAMS : stream);
    } else if (choice < 24) {
        CHECK_OK(weir_stream_record_event(f->streams[stream], events[other]));
        m->events[other] = m->streams[stream];
    } else if (choice < 32) {
        CHECK_OK(weir_stream_wait_event(f->streams[stream], events[other]));
        m->streams[stream] |= m->events[other];
    } else if (choice < 38) {
        CHECK_OK(weir_stream_wait_stream(f->streams[stream], f->streams[other]));
        m->streams[stream] |= m->streams[other];
    } else if (choice < 39) {
        CHECK_OK(weir_event_synchronize(events[other]));
        m->host |= m->events[other];
    } else {
        CHECK_OK(weir_stream_synchronize(f->streams[stream]));
        m->host |= m->streams[stream];
    }
}

static void random_programs_race_exactly_where_the_model_says(weir_device *device)
{
    const fixture f = start(device);
    weir_event *events[STREAMS];
    for (size_t i = 0; i < STREAMS; i++)
        CHECK_OK(weir_event_create(device, 0, &events[i]));
    for (unsigned seed = 0; seed < tap_cases(200); seed++) {
        rng random = {seed};
        tap_context("seed %u", seed);
        for (model m = {0}; m.count < 64;)
            random_step(&f, events, &random, &m);
        CHECK_OK(weir_device_drain(device));
    }
    for (size_t i = 0; i < STREAMS; i++)
        weir_event_release(events[i]);
    finish(&f);
}

int main(void)
{
    RUN_ON_DEVICES(an_unchecked_device_ignores_the_host); /* Before any is checked. */
    RUN_ON_DEVICES(refilling_before_the_upload_is_done_is_a_race);
    RUN_ON_DEVICES(a_report_names_all_that_is_needed);
    RUN_ON_DEVICES(reports_tell_unnamed_buffers_and_slices_apart);
    RUN_ON_DEVICES(every_wait_returns_a_race);
    RUN_ON_DEVICES(calls_that_are_not_waits_leave_a_race_for_the_next_wait);
    RUN_ON_DEVICES(interleaved_regions_do_not_race);
    RUN_ON_DEVICES(a_recurring_race_is_reported_once);
    RUN_ON_DEVICES(two_buffers_over_one_memory_race);
    RUN_ON_DEVICES(wrappers_of_one_stream_are_in_order);
    RUN_ON_DEVICES(waiting_for_one_wrapper_waits_for_all);
    RUN_ON_DEVICES(a_drain_covers_streams_that_are_long_gone);
    RUN_ON_DEVICES(a_foreign_event_may_follow_a_stream_that_was_just_handed_out);
    RUN_ON_DEVICES(releasing_a_wrapper_without_a_deleter_orders_nothing);
    RUN_ON_DEVICES(a_deleter_covers_the_wrappers_that_only_borrowed_its_memory);
    RUN_ON_DEVICES(pooled_memory_needs_a_wait_and_its_reuse_does_not);
    RUN_ON_DEVICES(random_programs_race_exactly_where_the_model_says);
    return tap_finish();
}
