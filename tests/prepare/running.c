/* What a run checks, what its calls see, and what happens when something fails. */
#include "hal/base/error.h"
#include "tests/prepare/rig.h"
#include "tests/prepare/trial.h"
#include "tests/support/faults.h"
#include "tests/support/minimal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const weir_index NONE = {0};

static weir_status run_with(rig *r, size_t binding, weir_buffer *buffer)
{
    weir_buffer *usual = r->bindings[binding];
    r->bindings[binding] = buffer;
    const weir_status status = weir_stream_run(r->stream, r->executable, &r->run);
    r->bindings[binding] = usual;
    weir_buffer_release(buffer);
    return status;
}

static weir_buffer *part_of(weir_buffer *buffer, size_t offset, size_t size)
{
    weir_buffer *part;
    CHECK_OK(weir_buffer_slice(buffer, offset, size, &part));
    return part;
}

static void bad_runs_are_refused_and_change_nothing(weir_device *device)
{
    static int32_t words[8];
    weir_buffer *read_only;
    weir_device *other = open_device("minimal:1");
    weir_stream *elsewhere = new_stream(other);
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 4, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 1, 4);
    weir_builder_copy(r.b, y, rig_row(&r, x, rig_parameter(&r, 3, 4), 1, 0), NULL);
    rig_prepare(&r, 0);
    rig_reset(&r);
    CHECK_FAILS(weir_stream_run(r.stream, r.executable, &r.run), WEIR_OUT_OF_RANGE,
                "parameter 0 (\"count\") is 4, outside [0, 3]");
    r.parameters[0] = 3;
    CHECK_FAILS(weir_stream_run(r.stream, r.executable, NULL), WEIR_INVALID_ARGUMENT,
                "binds 0 buffers, but the plan takes 2");
    CHECK_FAILS(weir_stream_run(r.stream, r.executable, &(weir_run){sizeof r.run, r.bindings, 2}),
                WEIR_INVALID_ARGUMENT, "gives 0 parameters");
    CHECK_FAILS(weir_stream_run(elsewhere, r.executable, &r.run), WEIR_INVALID_ARGUMENT,
                "the stream is on minimal:1");
    CHECK_FAILS(run_with(&r, 0, NULL), WEIR_INVALID_ARGUMENT,
                "binding 0 (\"array 0\"): it is NULL");
    CHECK_FAILS(run_with(&r, 0, part_of(r.bindings[0], 0, 63)), WEIR_OUT_OF_RANGE,
                "it has 63 bytes, but the plan needs 64");
    CHECK_FAILS(run_with(&r, 1, part_of(r.bindings[0], 48, 16)), WEIR_INVALID_ARGUMENT, "overlap");
    CHECK_FAILS(run_with(&r, 0, new_buffer(other, WEIR_MEMORY_DEVICE, 64)), WEIR_INVALID_ARGUMENT,
                "it is on minimal:1");
    CHECK_OK(weir_buffer_wrap(
        device, words, sizeof words,
        &(weir_wrap_options){sizeof(weir_wrap_options), WEIR_BUFFER_READ_ONLY}, &read_only));
    CHECK_FAILS(run_with(&r, 1, read_only), WEIR_INVALID_ARGUMENT, "read-only");
    CHECK_OK(weir_stream_synchronize(r.stream));
    CHECK_EQUAL(rig_read(&r, 1, 0), rig_word(1, 0));
    rig_run(&r);
    CHECK_EQUAL(rig_read(&r, 1, 0), rig_word(0, 12));
    rig_end(&r);
    weir_stream_release(elsewhere);
    weir_device_release(other);
}

static void many_bindings_and_parameters(weir_device *device)
{
    enum {
        COUNT = 100
    };
    weir_buffer *bindings[COUNT];
    int64_t parameters[COUNT];
    rig r;
    rig_begin(&r, device);
    weir_buffer *all = new_buffer(device, WEIR_MEMORY_DEVICE, COUNT * sizeof(int64_t));
    for (size_t i = 0; i < COUNT; i++) {
        const weir_slice word =
            weir_builder_buffer(r.b, "word", WEIR_ROLE_OUTPUT, &(weir_shape){WEIR_S64}, NULL);
        weir_builder_store(r.b, word, weir_builder_parameter(r.b, "value", 0, 1000), NULL);
        bindings[i] = part_of(all, i * 37 % COUNT * sizeof(int64_t), sizeof(int64_t));
        parameters[i] = (int64_t)(i * 37 % COUNT);
    }
    rig_prepare(&r, 0);
    const weir_run run = {sizeof run, bindings, COUNT, parameters, COUNT};
    CHECK_OK(weir_stream_run(r.stream, r.executable, &run));
    CHECK_OK(weir_stream_synchronize(r.stream));
    read_buffer(all, 0, parameters, sizeof parameters);
    for (size_t i = 0; i < COUNT; i++)
        CHECK_EQUAL(parameters[i], i);
    weir_buffer_release(bindings[90]);
    bindings[90] = part_of(all, 9, sizeof(int64_t));
    CHECK_FAILS(weir_stream_run(r.stream, r.executable, &run), WEIR_INVALID_ARGUMENT, "overlap");
    for (size_t i = 0; i < COUNT; i++)
        weir_buffer_release(bindings[i]);
    weir_buffer_release(all);
    rig_end(&r);
}

static void bad_options_are_refused(weir_device *device)
{
    weir_prepare_options options = {sizeof options,
                                    WEIR_PREPARE_ONE_STREAM | WEIR_PREPARE_NUMBERED_STREAMS};
    weir_copy_report report = {sizeof report};
    rig r;
    rig_begin(&r, device);
    weir_builder_fill(r.b, rig_array(&r, WEIR_ROLE_SCRATCH, INT64_C(1) << 30, 1 << 30), NULL, NULL);
    CHECK_FAILS(weir_plan_prepare(rig_plan(&r), device, &options, &r.executable),
                WEIR_INVALID_ARGUMENT, "one stream and for numbered");
    options.flags = WEIR_PREPARE_IN_ORDER;
    CHECK_FAILS(weir_plan_prepare(r.plan, device, &options, &r.executable), WEIR_LIMIT_EXCEEDED,
                "\"scratch\"");
    options.scratch_copies = 9;
    CHECK_FAILS(weir_plan_prepare(r.plan, device, &options, &r.executable), WEIR_INVALID_ARGUMENT,
                "9 copies");
    options = (weir_prepare_options){
        sizeof options, .copy = &(weir_copy_options){sizeof(weir_copy_options), .report = &report}};
    CHECK_FAILS(weir_plan_prepare(r.plan, device, &options, &r.executable), WEIR_INVALID_ARGUMENT,
                "no report");
    rig_end(&r);
}

static void scratch_is_shared_once_it_is_dead(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    weir_slice value = rig_array(&r, WEIR_ROLE_INPUT, 1, 256);
    for (int i = 0; i <= 100; i++) {
        const weir_slice next =
            rig_array(&r, i < 100 ? WEIR_ROLE_SCRATCH : WEIR_ROLE_OUTPUT, 1, 256);
        rig_foreign_copy(&r, next, value, 0);
        value = next;
    }
    rig_compare(&r, 0);
    CHECK_EQUAL(r.info.scratch_size, 2 * 1024);
    CHECK_EQUAL(rig_read(&r, 1, 255), rig_word(0, 255));
    rig_end(&r);
}

/* What the calls of one test saw. */
typedef struct witness {
    atomic_int calls;
    atomic_int releases;
    int failing_call;
    int64_t sum;
} witness;

static weir_status observe(void *user, const weir_call *call)
{
    witness *seen = user;
    const int32_t *row = call->operands[0].address;
    if (++seen->calls == seen->failing_call)
        return weir_error_set(WEIR_IO_ERROR, 0, "the disk is full");
    if (call->run_user == seen && call->counter_count == 1 && call->payload_size == 3 &&
        memcmp(call->payload, "abc", 3) == 0 && call->operands[1].type == WEIR_S32)
        seen->sum += (call->stream ? 0 : row[0] - rig_word(0, 0)) + 10 * call->counters[0] +
                     100 * call->operands[1].value;
    return WEIR_OK;
}

static void count_release(void *user)
{
    ((witness *)user)->releases++;
}

static weir_status resolve(void *user, weir_device *device, weir_thunk_kind kind, const char *name,
                           const void *payload, size_t payload_size, weir_target *out_target)
{
    (void)device, (void)kind, (void)payload, (void)payload_size;
    if (!user)
        return weir_error_set(WEIR_NOT_FOUND, 0, name);
    *out_target = (weir_target){NULL, observe, user, count_release};
    return WEIR_OK;
}

/* Five calls on stream 1, each of a row and of a word that is loaded from the device. */
static void add_observers(rig *r, weir_status (*add)(weir_builder *, const weir_call_options *),
                          witness *seen)
{
    const weir_slice rows = rig_pinned(r, WEIR_ROLE_INPUT, 5, 1);
    const weir_slice value = rig_array(r, WEIR_ROLE_INPUT, 1, 1);
    const weir_index i = rig_loop(r, 5);
    const weir_operand operands[] = {{rig_row(r, rows, i, 1, 0)}, {.index = rig_load(r, value)}};
    r->words[1][0] = -7;
    r->run.user = seen;
    weir_builder_annotate(r->b, &(weir_thunk_options){sizeof(weir_thunk_options), "the spy", 42, 1,
                                                      WEIR_THUNK_PINNED});
    add(r->b,
        &(weir_call_options){sizeof(weir_call_options), "observe", {0}, operands, 2, "abc", 3});
    weir_builder_end(r->b);
    rig_prepare_with(r, &(weir_prepare_options){sizeof(weir_prepare_options), 0, resolve, seen});
}

static void calls_see_operands_counters_and_payloads(weir_device *device)
{
    for (int in_stream = 0; in_stream < 2; in_stream++) {
        witness seen = {0};
        rig r;
        rig_begin(&r, device);
        add_observers(&r, in_stream ? weir_builder_host_callback : weir_builder_foreign_call,
                      &seen);
        CHECK_EQUAL(r.info.calls, 5);
        CHECK_EQUAL(r.info.read_backs, 5);
        rig_reset(&r);
        CHECK_OK(weir_stream_run(r.stream, r.executable, &r.run));
        rig_end(&r); /* With work still queued. */
        CHECK_OK(weir_device_drain(device));
        CHECK_EQUAL(seen.sum, 10 * in_stream + 100 - 3500);
        CHECK_EQUAL(seen.releases, 1);
    }
}

static void failures_name_the_thunk(weir_device *device)
{
    for (int in_stream = 0; in_stream < 2; in_stream++) {
        witness seen = {.failing_call = 5};
        weir_executable *none;
        rig r;
        rig_begin(&r, device);
        add_observers(&r, in_stream ? weir_builder_host_callback : weir_builder_foreign_call,
                      &seen);
        CHECK_FAILS(weir_plan_prepare(r.plan, device, NULL, &none), WEIR_NOT_FOUND,
                    "thunk 42 (the spy): \"observe\" has no target");
        CHECK_FAILS(weir_plan_prepare(
                        r.plan, device,
                        &(weir_prepare_options){sizeof(weir_prepare_options), 0, resolve}, &none),
                    WEIR_NOT_FOUND, "resolving \"observe\"");
        const weir_status status = weir_stream_run(r.stream, r.executable, &r.run);
        CHECK_FAILS(status == WEIR_OK ? weir_stream_synchronize(r.stream) : status, WEIR_IO_ERROR,
                    "thunk 42 (the spy): the disk is full");
        CHECK_OK(weir_stream_clear_failure(r.stream));
        rig_run(&r);
        CHECK_EQUAL(seen.calls, 10);
        rig_end(&r);
        CHECK_OK(weir_device_drain(device));
    }
}

static weir_status stop_at(void *user, uint64_t done, uint64_t total)
{
    uint64_t *marks = user; /* Where to stop; then the latest report. */
    marks[1] = done;
    marks[2] = total;
    return done >= marks[0] ? WEIR_CANCELLED : WEIR_OK;
}

static void a_long_run_reports_progress_and_can_be_stopped(weir_device *device)
{
    uint64_t marks[3] = {UINT64_MAX};
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_OUTPUT, 500, 1);
    const weir_index i = rig_loop(&r, 500);
    rig_on_stream(&r, 1, 0);
    weir_builder_fill(r.b, rig_row(&r, x, i, 1, 0), NULL, NULL);
    weir_builder_end(r.b);
    r.run.user = marks;
    r.run.progress = stop_at;
    rig_prepare(&r, WEIR_PREPARE_NO_FUSION | WEIR_PREPARE_NUMBERED_STREAMS);
    rig_run(&r);
    CHECK(marks[2] >= 500 && marks[1] == marks[2]);

    marks[0] = marks[2] / 2;
    rig_reset(&r);
    CHECK_FAILS(weir_stream_run(r.stream, r.executable, &r.run), WEIR_CANCELLED, "stopped the run");
    CHECK_OK(weir_stream_synchronize(r.stream)); /* Stream 1 was joined, so its work is done. */
    CHECK_EQUAL(rig_read(&r, 0, 249), 0);
    CHECK_EQUAL(rig_read(&r, 0, 400), rig_word(0, 400));
    rig_end(&r);
}

static void names_stay_text_in_explanations(weir_device *device)
{
    char *text;
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 2, 1);
    weir_builder_annotate(r.b,
                          &(weir_thunk_options){sizeof(weir_thunk_options), "a\"];\n\x1b&lt;\\N"});
    weir_builder_fill(r.b, rig_row(&r, x, NONE, 0, 1), NULL, NULL);
    rig_prepare(&r, 0);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, ": 1 launch, 0 calls, 0 waits, 0 read-backs\n"));
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "a\"];\\x0a\\x1b&lt;"));
    CHECK(rig_says(&r, WEIR_EXPLAIN_DOT, "a\\\"];\\\\x0a\\\\x1b&amp;lt;\\\\"));
    CHECK_FAILS(weir_executable_explain(r.executable, (weir_explain_format)2, &text),
                WEIR_INVALID_ARGUMENT, "not a format");
    rig_end(&r);
}

typedef struct attempt {
    weir_device *device;
    weir_plan *plan;
} attempt;

static weir_status prepare_and_explain(void *argument)
{
    const attempt *work = argument;
    weir_kernel *kernel = NULL;
    weir_executable *executable = NULL;
    char *text = NULL;
    const weir_prepare_options options = {sizeof options, 0, model_resolve, &kernel};
    weir_status status = weir_plan_prepare(work->plan, work->device, &options, &executable);
    if (status == WEIR_OK)
        status = weir_executable_explain(executable, WEIR_EXPLAIN_DOT, &text);
    weir_free(text);
    weir_executable_release(executable);
    weir_kernel_release(kernel);
    return status;
}

static void any_allocation_may_fail_in_preparing(void)
{
    attempt work = {open_device("host")};
    for (uint64_t seed = 0; seed < tap_cases(12); seed++) {
        model *source = model_generate(seed, seed % 2 ? trial_features(work.device) : 0);
        tap_context("seed %d", (int)seed);
        work.plan = model_build(source);
        CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, prepare_and_explain, &work) > 0);
        weir_plan_release(work.plan);
        free(source);
    }
    weir_device_release(work.device);
}

static weir_status run_and_recover(void *argument)
{
    rig *r = argument;
    wr_error outcome;
    wr_error_save(&outcome, weir_stream_run(r->stream, r->executable, &r->run));
    (void)weir_stream_clear_failure(r->stream);
    return wr_error_raise(&outcome);
}

static void any_allocation_or_driver_call_may_fail_in_a_run(void)
{
    rig r;
    rig_begin(&r, open_device("minimal"));
    const weir_slice x = rig_pinned(&r, WEIR_ROLE_IN_OUT, 4, 8);
    const weir_slice row = rig_array(&r, WEIR_ROLE_SCRATCH, 1, 8);
    const weir_index i = rig_loop(&r, 3);
    rig_on_stream(&r, 1, WEIR_THUNK_PINNED);
    weir_builder_copy(r.b, row, rig_row(&r, x, i, 1, 1), NULL);
    rig_foreign_copy(&r, rig_row(&r, x, i, 1, 0), row, 0);
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, run_and_recover, &r) > 0);
    CHECK(fail_each(minimal_fail_call, WEIR_DRIVER_ERROR, run_and_recover, &r) > 0);
    CHECK_OK(weir_device_drain(r.device));
    rig_compare(&r, 0);
    rig_end(&r);
    weir_device_release(r.device);
}

static weir_status note_call(void *called, const weir_call *call)
{
    (void)call;
    *(bool *)called = true;
    return WEIR_OK;
}

static void a_stream_that_has_failed_takes_no_foreign_call(weir_device *device)
{
    bool called = false;
    const weir_call_options call = {sizeof call, "note", {.function = note_call, .user = &called}};
    rig r;
    rig_begin(&r, device);
    weir_builder_foreign_call(r.b, &call);
    rig_prepare(&r, 0);
    CHECK_OK(weir_stream_add_callback(r.stream, fail_call, NULL, NULL));
    CHECK_FAILS(weir_stream_synchronize(r.stream), WEIR_IO_ERROR, "the disk is full");
    const weir_status status = weir_stream_run(r.stream, r.executable, &r.run);
    CHECK_OK(weir_stream_clear_failure(r.stream));
    CHECK(status == WEIR_IO_ERROR && !called);
    rig_run(&r);
    CHECK(called);
    rig_end(&r);
}

typedef struct contest {
    pthread_mutex_t lock;
    bool won;
} contest;

static void take_lock(void *user, weir_status status)
{
    contest *shared = user;
    const struct timespec limit = {time(NULL) + 10};
    shared->won = status == WEIR_OK && pthread_mutex_timedlock(&shared->lock, &limit) == 0;
    if (shared->won)
        pthread_mutex_unlock(&shared->lock);
}

/* A callback on completion may take a lock that the enqueuing thread holds. */
static void a_read_back_waits_for_no_completion_callback(weir_device *device)
{
    contest shared = {PTHREAD_MUTEX_INITIALIZER};
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 1, 1);
    weir_builder_begin_while(r.b);
    weir_builder_begin_body(r.b, rig_load(&r, x));
    weir_builder_fill(r.b, x, NULL, NULL);
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    rig_reset(&r);
    pthread_mutex_lock(&shared.lock);
    const weir_status queued = weir_stream_on_completion(r.stream, take_lock, &shared);
    const weir_status ran = weir_stream_run(r.stream, r.executable, &r.run);
    pthread_mutex_unlock(&shared.lock);
    CHECK_OK(weir_stream_synchronize(r.stream));
    CHECK(queued == WEIR_OK && ran == WEIR_OK && shared.won);
    CHECK_EQUAL(rig_read(&r, 0, 0), 0);
    rig_end(&r);
}

int main(void)
{
    RUN_ON_DEVICES(bad_runs_are_refused_and_change_nothing);
    RUN_ON_DEVICES(many_bindings_and_parameters);
    RUN_ON_DEVICES(bad_options_are_refused);
    RUN_ON_DEVICES(scratch_is_shared_once_it_is_dead);
    RUN_ON_DEVICES(calls_see_operands_counters_and_payloads);
    RUN_ON_DEVICES(failures_name_the_thunk);
    RUN_ON_DEVICES(a_long_run_reports_progress_and_can_be_stopped);
    RUN_ON_DEVICES(a_stream_that_has_failed_takes_no_foreign_call);
    RUN_ON_DEVICES(a_read_back_waits_for_no_completion_callback);
    RUN_ON_DEVICES(names_stay_text_in_explanations);
    RUN(any_allocation_may_fail_in_preparing);
    RUN(any_allocation_or_driver_call_may_fail_in_a_run);
    return tap_finish();
}
