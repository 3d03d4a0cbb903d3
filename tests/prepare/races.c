/*
 * Schedules under the race checker, on a host that perturbs its timing: none races, and none has a
 * wait to spare. The linker sends the library's waits through here, where one can be hidden.
 */
#include "hal/core/device.h"
#include "tests/prepare/rig.h"
#include "tests/prepare/trial.h"
#include "tests/support/random.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    TRIPS = 6,
    MAX_LEAD = 3 /* Rows between the accesses of one iteration. */
};

static weir_device *device;
static unsigned wait_count;
static unsigned events_created;
static unsigned hidden_wait; /* From 1, or 0. */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
weir_status __real_weir_stream_wait_event(weir_stream *stream, weir_event *event);
weir_status __wrap_weir_stream_wait_event(weir_stream *stream, weir_event *event);
weir_status __real_weir_stream_wait_stream(weir_stream *stream, weir_stream *other);
weir_status __wrap_weir_stream_wait_stream(weir_stream *stream, weir_stream *other);
weir_status __real_weir_event_create(weir_device *owner, uint32_t flags, weir_event **out_event);
weir_status __wrap_weir_event_create(weir_device *owner, uint32_t flags, weir_event **out_event);

weir_status __wrap_weir_event_create(weir_device *owner, uint32_t flags, weir_event **out_event)
{
    events_created++;
    return __real_weir_event_create(owner, flags, out_event);
}

/* A hidden wait still happens, behind the checker's back, so that the test itself has no race. */
weir_status __wrap_weir_stream_wait_event(weir_stream *stream, weir_event *event)
{
    if (++wait_count != hidden_wait)
        return __real_weir_stream_wait_event(stream, event);
    return device->backend->event_synchronize(device->native, weir_event_native(event));
}

weir_status __wrap_weir_stream_wait_stream(weir_stream *stream, weir_stream *other)
{
    if (++wait_count != hidden_wait)
        return __real_weir_stream_wait_stream(stream, other);
    return device->backend->stream_synchronize(device->native, weir_stream_native(other));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void random_schedules_have_no_race(void)
{
    weir_stream *stream = new_stream(device);
    for (uint64_t seed = 2000000; seed < 2000000 + tap_cases(2000); seed++) {
        tap_context("seed %" PRIu64, seed);
        model *source = model_generate(seed, trial_features(device));
        weir_plan *plan = model_build(source);
        model_trial *test = trial_begin(stream, source, seed);
        if (test) {
            const uint64_t flags = (seed % 3 ? WEIR_PREPARE_NUMBERED_STREAMS : 0) |
                                   (seed % 3 == 1 ? WEIR_PREPARE_NO_FUSION : 0);
            weir_executable *executable = trial_prepare(test, plan, flags, seed % 5);
            trial_check(test, executable); /* A race would fail its wait for the stream. */
            weir_executable_release(executable);
            trial_end(test);
        }
        weir_plan_release(plan);
        free(source);
    }
    weir_stream_release(stream);
}

/* Copies on random streams, whose footprints the scheduler knows exactly: in one array all move
 * with the counter, in another none does, and scratch is filled before it is read. */
static void add_exact_plan(rig *r, rng *random)
{
    const weir_slice moving = rig_array(r, WEIR_ROLE_IN_OUT, TRIPS + MAX_LEAD, 2);
    const weir_slice still = rig_array(r, WEIR_ROLE_IN_OUT, MAX_LEAD + 1, 2);
    const weir_slice scratch = rig_array(r, WEIR_ROLE_SCRATCH, 1, 2);
    const bool looped = rng_chance(random, 70);
    const weir_index i = looped ? rig_loop(r, TRIPS) : (weir_index){0};
    const int64_t count = rng_between(random, 2, looped ? 6 : 20);
    for (int64_t thunk = 0; thunk < count; thunk++) {
        weir_slice sides[2];
        for (int side = 0; side < 2; side++) {
            const bool moves = rng_chance(random, 60);
            sides[side] =
                rig_row(r, moves ? moving : still, i, moves, rng_between(random, 0, MAX_LEAD));
        }
        rig_on_stream(r, rng_below(random, 4), 0);
        weir_builder_copy(r->b, thunk == 0 ? scratch : sides[0],
                          thunk + 1 == count ? scratch : sides[1], NULL);
    }
    if (looped)
        weir_builder_end(r->b);
}

/* Work before and after the run touches all that it does, so that forks and joins matter too. */
static weir_status run_between_others(rig *r)
{
    wait_count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < r->run.buffer_count; i++)
            CHECK_OK(
                weir_stream_zero(r->stream, r->bindings[i], 0, weir_buffer_size(r->bindings[i])));
        if (pass == 0)
            CHECK_OK(weir_stream_run(r->stream, r->executable, &r->run));
    }
    return weir_device_drain(device);
}

static void every_wait_is_missed_when_it_is_gone(void)
{
    unsigned total = 0;
    for (uint64_t seed = 0; seed < tap_cases(60); seed++) {
        rig r;
        rig_begin(&r, device);
        add_exact_plan(&r, &(rng){seed});
        rig_prepare(&r, WEIR_PREPARE_NUMBERED_STREAMS | WEIR_PREPARE_NO_FUSION);
        tap_context("seed %" PRIu64, seed);
        hidden_wait = 0;
        CHECK_OK(run_between_others(&r));
        CHECK_EQUAL(wait_count, r.info.waits);
        for (hidden_wait = 1; hidden_wait <= r.info.waits; hidden_wait++, total++) {
            char *reports;
            tap_context("seed %" PRIu64 ", wait %u", seed, hidden_wait);
            CHECK_EQUAL(run_between_others(&r), WEIR_RACE);
            CHECK_OK(weir_device_take_races(device, &reports, &(size_t){0}));
            const bool named = strstr(reports, "the plan's stream") != NULL;
            weir_free(reports);
            CHECK(named);
        }
        rig_end(&r);
    }
    hidden_wait = 0;
    CHECK(total > 0);
}

static void later_runs_reuse_the_events_of_the_first(void)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 4, 2);
    for (uint32_t row = 1; row < 4; row++) {
        rig_on_stream(&r, row, WEIR_THUNK_PINNED);
        rig_foreign_copy(&r, rig_row(&r, x, (weir_index){0}, 0, row),
                         rig_row(&r, x, (weir_index){0}, 0, row - 1), 0);
    }
    rig_prepare(&r, 0);
    events_created = 0;
    rig_run(&r);
    CHECK(events_created >= 3);
    events_created = 0;
    for (int run = 0; run < 5; run++) {
        rig_run(&r);
        CHECK_EQUAL(rig_read(&r, 0, 6), rig_word(0, 0));
    }
    CHECK_EQUAL(events_created, 0);
    rig_end(&r);
}

static void open_checked_host(void)
{
    const weir_device_options options = {sizeof options, WEIR_DEVICE_CHECK_RACES};
    CHECK_EQUAL(setenv("WEIR_HOST_JITTER", "1", 0), 0);
    CHECK_OK(weir_device_open("host", &options, &device));
}

int main(void)
{
    RUN(open_checked_host);
    RUN(random_schedules_have_no_race);
    RUN(later_runs_reuse_the_events_of_the_first);
    RUN(every_wait_is_missed_when_it_is_gone);
    weir_device_release(device);
    return tap_finish();
}
