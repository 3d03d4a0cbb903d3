/* Events that two processes share, as those processes race, fail and end. */
#include "hal/ipc/records.h"
#include "tests/ipc/peer.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir/weir.h>

enum {
    MOST_RECORDS = 65536,
    MANY_RECORDS = 3000,
    WAITS = 20
};

/* The variants of a_process_may_end_once_it_has_waited. */
enum {
    FOR_THE_STREAM = 1 << 0,
    BEFORE_THE_EXPORT = 1 << 1
};

#define BRIEFLY_NS UINT64_C(50000000)
#define PATIENTLY_NS UINT64_C(30000000000)

static weir_event *new_event(weir_device *device)
{
    weir_event *event;
    CHECK_OK(weir_event_create(device, 0, &event));
    return event;
}

static weir_event *share_event(const pairing *pair)
{
    return pair->rank == 0 ? give_event(pair, new_event(pair->device)) : take_event(pair);
}

static weir_event *import_own(weir_event *event)
{
    weir_export exported;
    weir_event *imported;
    CHECK_OK(weir_event_export(event, &exported));
    CHECK_OK(weir_event_import(weir_event_device(event), &exported, &imported));
    return imported;
}

static void await_exit(const pairing *pair)
{
    CHECK(waitid(P_PID, (id_t)pair->peer, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
}

static void an_event_reports_failure_and_death(pairing *pair)
{
    weir_stream *stream = new_stream(pair->device);
    weir_event *event = share_event(pair);
    if (pair->rank == 1) {
        CHECK_OK(weir_stream_add_callback(stream, fail_call, NULL, NULL));
        CHECK_OK(weir_stream_record_event(stream, event));
        meet_peer(pair);
        meet_peer(pair);
        CHECK_OK(weir_stream_clear_failure(stream));
        (void)close_gate(stream);
        CHECK_OK(weir_stream_record_event(stream, event));
        meet_peer(pair);
        await_kill(pair);
    }
    meet_peer(pair);
    CHECK_FAILS(weir_event_synchronize_for(event, PATIENTLY_NS), WEIR_IO_ERROR, "disk is full");
    meet_peer(pair);
    meet_peer(pair);
    CHECK_OK(weir_stream_wait_event(stream, event));
    kill_peer(pair);
    CHECK_FAILS(weir_stream_synchronize_for(stream, PATIENTLY_NS), WEIR_IO_ERROR, "ended before");
    CHECK_OK(weir_stream_clear_failure(stream));
    CHECK_OK(weir_device_drain(pair->device));
    CHECK_OK(weir_stream_record_event(stream, event));
    CHECK_OK(weir_event_synchronize(event));
    weir_event_release(event);
    weir_stream_release(stream);
}

/* The peer ends by _exit(), as a child of Python's multiprocessing does. */
static void a_process_may_end_once_it_has_waited(pairing *pair)
{
    if (pair->rank == 1) {
        weir_stream *stream = new_stream(pair->device);
        weir_event *event = new_event(pair->device);
        gate *closed = close_gate(stream);
        if (pair->variant & BEFORE_THE_EXPORT)
            CHECK_OK(weir_stream_record_event(stream, event));
        give_event(pair, event);
        if (!(pair->variant & BEFORE_THE_EXPORT))
            CHECK_OK(weir_stream_record_event(stream, event));
        meet_peer(pair);
        open_gate(closed);
        CHECK_OK(pair->variant & FOR_THE_STREAM ? weir_stream_synchronize(stream)
                                                : weir_event_synchronize(event));
        _exit(EXIT_SUCCESS);
    }
    weir_event *event = take_event(pair);
    meet_peer(pair);
    await_exit(pair);
    CHECK_OK(weir_event_query(event));
    weir_event_release(event);
}

/* Its id then belongs to a program that runs on, as it does once the system has reused it. */
static void a_process_that_becomes_another_has_ended(pairing *pair)
{
    weir_event *event = share_event(pair);
    if (pair->rank == 1) {
        weir_stream *stream = new_stream(pair->device);
        (void)close_gate(stream);
        CHECK_OK(weir_stream_record_event(stream, event));
        meet_peer(pair);
        execl("/bin/sh", "sh", "-c", "kill -STOP $$", (char *)NULL);
    }
    meet_peer(pair);
    CHECK(waitid(P_PID, (id_t)pair->peer, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT) == 0);
    CHECK_FAILS(weir_event_synchronize_for(event, PATIENTLY_NS), WEIR_IO_ERROR, "ended before");
    CHECK(kill(pair->peer, SIGCONT) == 0);
    weir_event_release(event);
}

/* The peer's first record stays pending while it records without pause, until it is killed. */
static void no_record_waits_for_another(pairing *pair)
{
    weir_stream *stream = new_stream(pair->device);
    weir_event *event = share_event(pair);
    if (pair->rank == 1) {
        weir_stream *held = new_stream(pair->device);
        (void)close_gate(held);
        CHECK_OK(weir_stream_record_event(held, event));
        for (uint64_t i = 0;; i++) {
            CHECK_OK(weir_stream_record_event(stream, event));
            if (i % MANY_RECORDS == MANY_RECORDS - 1)
                CHECK_OK(weir_stream_synchronize(stream));
            if (i == MANY_RECORDS)
                meet_peer(pair);
        }
    }
    kill_peer(pair);
    for (int i = 0; i < MANY_RECORDS; i++)
        CHECK_OK(weir_stream_record_event(stream, event));
    CHECK_OK(weir_event_synchronize_for(event, PATIENTLY_NS));
    weir_event_release(event);
    weir_stream_release(stream);
}

/* The peer's records stay pending to the end. A query must leave nothing that a drain waits for,
 * and neither a query nor a stream's wait may cost a thread each. */
static void pending_records_cost_a_waiter_little(pairing *pair)
{
    weir_stream *stream = new_stream(pair->device);
    weir_device *host = open_device("host");
    weir_event *event = share_event(pair);
    gate *closed = pair->rank == 1 ? close_gate(stream) : NULL;
    const size_t threads = count_files("/proc/self/task");
    for (int i = 0; i < WAITS; i++) {
        if (closed)
            CHECK_OK(weir_stream_record_event(stream, event));
        meet_peer(pair);
        CHECK_EQUAL(weir_event_query(event), WEIR_NOT_READY);
        if (!closed)
            CHECK_OK(i == 0 ? weir_device_drain(host) : weir_stream_wait_event(stream, event));
        meet_peer(pair);
    }
    if (closed)
        open_gate(closed);
    else
        CHECK(count_files("/proc/self/task") < threads + WAITS / 2);
    CHECK_OK(weir_stream_synchronize_for(stream, PATIENTLY_NS));
    weir_event_release(event);
    weir_stream_release(stream);
    weir_device_release(host);
}

/* Two handles in one process know each other only through the shared memory. */
static void later_work_does_not_delay_an_earlier_record(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_event *event = new_event(device);
    gate *first = close_gate(stream);
    CHECK_OK(weir_stream_record_event(stream, event));
    gate *second = close_gate(stream);
    weir_event *imported = import_own(event);
    CHECK_EQUAL(weir_event_synchronize_for(imported, BRIEFLY_NS), WEIR_TIMED_OUT);
    open_gate(first);
    const weir_status status = weir_event_synchronize_for(imported, PATIENTLY_NS);
    open_gate(second);
    CHECK_OK(status);
    weir_event_release(imported);
    weir_event_release(event);
    weir_stream_release(stream);
}

typedef struct rival {
    weir_stream *stream;
    weir_event *event;
    atomic_bool running;
    weir_status status;
} rival;

static void *record_once(void *argument)
{
    rival *self = argument;
    self->running = true;
    self->status = weir_stream_record_event(self->stream, self->event);
    return NULL;
}

/* One thread records on a stream that is held, while this one exports, or records on an idle
 * stream. Whichever comes last, both handles must find the same record, and none may be lost. */
static void handles_agree_after_a_race(weir_device *device)
{
    weir_stream *idle = new_stream(device);
    rival other = {new_stream(device)};
    for (size_t round = 0; round < tap_cases(200); round++) {
        pthread_t thread;
        gate *closed = close_gate(other.stream);
        other.event = new_event(device);
        other.running = false;
        weir_event *imported = round % 2 ? import_own(other.event) : NULL;
        CHECK(pthread_create(&thread, NULL, record_once, &other) == 0);
        while (!other.running)
            sched_yield();
        if (imported) {
            CHECK_OK(weir_stream_record_event(idle, other.event));
            CHECK_OK(weir_stream_synchronize(idle));
        } else {
            imported = import_own(other.event);
        }
        pthread_join(thread, NULL);
        const weir_status own = weir_event_query(other.event);
        const weir_status seen = weir_event_query(imported);
        open_gate(closed);
        CHECK_OK(other.status);
        CHECK_EQUAL(seen, round % 2 ? own : WEIR_NOT_READY);
        CHECK_OK(weir_event_synchronize_for(imported, PATIENTLY_NS));
        weir_event_release(imported);
        weir_event_release(other.event);
    }
    weir_stream_release(other.stream);
    weir_stream_release(idle);
}

static void a_wrapped_event_is_refused(weir_device *device)
{
    weir_event *event = new_event(device);
    weir_event *wrapper;
    CHECK_OK(weir_event_wrap(device, weir_event_native(event), &wrapper));
    CHECK_FAILS(weir_event_export(wrapper, &(weir_export){0}), WEIR_UNSUPPORTED, "wrapped");
    weir_event_release(wrapper);
    weir_event_release(event);
}

static void an_outcome_outlasts_any_number_of_records(void)
{
    wr_memfd *memfd;
    wr_record_id good;
    wr_record_id bad;
    wr_record_id id;
    CHECK_OK(wr_records_create(&memfd));
    CHECK_OK(wr_records_add(memfd, &bad));
    CHECK_OK(wr_records_add(memfd, &good));
    wr_records_end(memfd, bad, "first");
    wr_records_end(memfd, good, NULL);
    for (int i = 1; i < MOST_RECORDS; i++) {
        CHECK_OK(wr_records_add(memfd, &id));
        wr_records_end(memfd, good, "too late");
        CHECK_EQUAL(wr_records_await(memfd, id, 0), WEIR_NOT_READY);
        wr_records_end(memfd, id, NULL);
        CHECK_OK(wr_records_add(memfd, &id));
        wr_records_end(memfd, id, "later");
    }
    CHECK_FAILS(wr_records_add(memfd, &id), WEIR_LIMIT_EXCEEDED, "65536 records");
    CHECK_EQUAL(wr_records_latest(memfd), id);
    CHECK_FAILS(wr_records_await(memfd, bad, 0), WEIR_IO_ERROR, "first");
    CHECK_OK(wr_records_await(memfd, good, 0));
    wr_memfd_release(memfd);
}

int main(int argc, char **argv)
{
    static const char *const endings[] = {
        "a_process_may_end_after_its_event", "a_process_may_end_after_its_stream",
        "an_exporter_may_end_after_its_event", "an_exporter_may_end_after_its_stream"};
    prepare_pairs(argc, argv);
    RUN_PAIRED(an_event_reports_failure_and_death);
    for (int variant = 0; variant < (int)COUNT_OF(endings); variant++)
        run_paired(endings[variant], a_process_may_end_once_it_has_waited, variant);
    RUN_PAIRED(a_process_that_becomes_another_has_ended);
    RUN_PAIRED(no_record_waits_for_another);
    RUN_PAIRED(pending_records_cost_a_waiter_little);
    RUN_ON_DEVICES(later_work_does_not_delay_an_earlier_record);
    RUN_ON_DEVICES(handles_agree_after_a_race);
    RUN_ON_DEVICES(a_wrapped_event_is_refused);
    RUN(an_outcome_outlasts_any_number_of_records);
    return tap_finish();
}
