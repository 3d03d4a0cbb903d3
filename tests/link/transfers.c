/* Transfers between two processes, over each kind of transport, with the race checker on. */
#include "tests/copy/discrete.h"
#include "tests/link/layouts.h"
#include "tests/link/transports.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir/debug.h>

enum {
    LEAST_STAGING = 4096,
    WORDS = 5000,
    SIZE = WORDS * sizeof(uint32_t),
    QUEUED = 3
};

#define SECOND_NS UINT64_C(1000000000)
#define PATIENCE_NS (30 * SECOND_NS)

/* One end, with a plain array to send or to receive. */
typedef struct link_end {
    weir_link *link;
    weir_stream *stream;
    weir_view view;
    weir_payload payload;
    uint8_t value; /* Of every byte at first. */
} link_end;

static void open_end(link_end *end, const pairing *pair, uint64_t timeout_ns)
{
    end->link = new_link(pair, LEAST_STAGING, timeout_ns);
    end->stream = new_stream(pair->device);
    end->view =
        (weir_view){new_buffer(pair->device, WEIR_MEMORY_DEVICE, SIZE), 0, 4, 1, {WORDS}, {4}};
    end->payload =
        (weir_payload){sizeof end->payload, &end->view, .view_count = 1, .type = WEIR_F32};
    end->value = (uint8_t)(pair->rank + 1);
    CHECK_OK(weir_stream_fill8(end->stream, end->view.buffer, 0, SIZE, end->value));
    CHECK_OK(weir_stream_synchronize(end->stream));
}

static void close_end(link_end *end)
{
    (void)weir_link_destroy(end->link);
    weir_buffer_release(end->view.buffer);
    weir_stream_release(end->stream);
}

static weir_status transfer(link_end *end, bool sending)
{
    const weir_status status =
        (sending ? weir_stream_send : weir_stream_receive)(end->stream, end->link, &end->payload);
    return status != WEIR_OK ? status : weir_stream_synchronize_for(end->stream, PATIENCE_NS);
}

/* It also shows that the stream can be used again. */
static void check_holds(link_end *end, uint8_t value)
{
    uint8_t found[SIZE];
    CHECK_OK(weir_stream_clear_failure(end->stream));
    CHECK_OK(weir_stream_download(end->stream, found, end->view.buffer, 0, SIZE));
    for (size_t i = 0; i < SIZE; i++)
        CHECK_EQUAL(found[i], value);
}

/* A few are queued at once, on two streams and in both directions. */
static void any_layout_reaches_any_other(pairing *pair)
{
    weir_link *link = new_link(pair, (size_t)(2 - pair->rank) * LEAST_STAGING, PATIENCE_NS);
    weir_stream *streams[] = {new_stream(pair->device), new_stream(pair->device)};
    held_array arrays[QUEUED];
    for (uint64_t round = 0; round < GREATER(tap_cases(30), 6); round++) {
        rng both = {round};
        rng own = {2 * round + (uint64_t)pair->rank + 1000};
        bool sending[QUEUED];
        tap_context("round %u", (unsigned)round);
        for (size_t i = 0; i < QUEUED; i++) {
            sending[i] = rng_chance(&both, 50) == pair->rank;
            hold_array(&arrays[i], &own, pair->device, random_shape(&both), !sending[i]);
            set_elements(&arrays[i], round * QUEUED + i, sending[i]);
        }
        for (size_t i = 0; i < QUEUED; i++)
            CHECK_OK((sending[i] ? weir_stream_send : weir_stream_receive)(
                streams[rng_below(&own, 2)], link, &arrays[i].payload));
        CHECK_OK(weir_stream_synchronize(streams[0]));
        CHECK_OK(weir_stream_synchronize(streams[1]));
        for (size_t i = 0; i < QUEUED; i++) {
            check_array(&arrays[i]);
            free_array(&arrays[i]);
        }
    }
    (void)weir_link_destroy(link);
    weir_stream_release(streams[0]);
    weir_stream_release(streams[1]);
}

/* The receiver divides the bytes and the words among its views in other ways. */
static void a_batch_may_mix_types(pairing *pair)
{
    static const weir_type types[2][3] = {{WEIR_U8, WEIR_F32, WEIR_F32},
                                          {WEIR_U8, WEIR_U8, WEIR_F32}};
    link_end end;
    open_end(&end, pair, PATIENCE_NS);
    weir_buffer *buffer = end.view.buffer;
    const weir_view views[2][3] = {
        {{buffer, 1, 1, 1, {3}, {1}},
         {buffer, 4, 12, 1, {333}, {12}},
         {buffer, 4000, 4, 1, {4000}, {4}}},
        {{buffer, 1, 1, 0}, {buffer, 2, 2, 0}, {buffer, 4, 4, 1, {WORDS - 1}, {4}}}};
    uint8_t sent[SIZE];
    uint8_t found[SIZE];
    rng_fill(&(rng){1}, sent, SIZE);
    if (pair->rank == 0)
        write_buffer(buffer, 0, sent, SIZE);
    end.payload = (weir_payload){sizeof end.payload, views[pair->rank], .view_count = 3,
                                 .types = types[pair->rank]};
    CHECK_OK(transfer(&end, pair->rank == 0));
    read_buffer(buffer, 0, found, SIZE);
    CHECK_BYTES(found + 1, sent + 1, SIZE - 1);
    close_end(&end);
}

/* Whole numbers below 2048 are exact in f16. The receiver's are in pages, in reverse. */
static void both_ends_convert(pairing *pair)
{
    static float words[WORDS];
    link_end end;
    open_end(&end, pair, PATIENCE_NS);
    const weir_view rows = {end.view.buffer, 0, 4, 2, {2, WORDS / 2}, {SIZE / 2, 4}};
    const int32_t entries[] = {1, 0};
    if (pair->rank == 0) {
        static int32_t integers[WORDS];
        for (int32_t i = 0; i < WORDS; i++)
            integers[i] = i % 2048;
        write_buffer(end.view.buffer, 0, integers, SIZE);
        end.payload.type = WEIR_S32;
    } else {
        end.payload = (weir_payload){sizeof end.payload, .table = {entries, .type = WEIR_S32},
                                     .count = 2, .type = WEIR_F32};
        CHECK_OK(weir_pages_create(&rows, 1, 0, WEIR_NO_AXIS, &end.payload.pages));
    }
    end.payload.convert = WEIR_F16;
    CHECK_OK(transfer(&end, pair->rank == 0));
    read_buffer(end.view.buffer, 0, words, SIZE);
    for (int i = 0; pair->rank == 1 && i < WORDS; i++)
        CHECK(words[(i + WORDS / 2) % WORDS] == (float)(i % 2048));
    weir_pages_release(end.payload.pages);
    close_end(&end);
}

static void a_negative_entry_sends_zeros(pairing *pair)
{
    link_end end;
    open_end(&end, pair, PATIENCE_NS);
    const weir_view rows = {end.view.buffer, 0, 4, 2, {2, WORDS / 2}, {SIZE / 2, 4}};
    const int32_t entries[2][2] = {{1, 0}, {-1, -1}};
    for (size_t i = 0; i < 2; i++) {
        if (pair->rank == 0) {
            end.payload =
                (weir_payload){sizeof end.payload, .table = {entries[i], .type = WEIR_S32},
                               .count = 2, .type = WEIR_F32};
            CHECK_OK(weir_pages_create(&rows, 1, 0, WEIR_NO_AXIS, &end.payload.pages));
        }
        CHECK_OK(transfer(&end, pair->rank == 0));
        weir_pages_release(end.payload.pages);
        check_holds(&end, pair->rank == 0 || i == 0 ? 1 : 0);
    }
    close_end(&end);
}

static void a_mismatch_fails_both_and_writes_nothing(pairing *pair)
{
    static const char *const words[] = {"has 5000 elements of f32, and the receiver 4000 of f32",
                                        "of f32, and the receiver 5000 of s32", "both ends"};
    for (size_t kind = 0; kind < COUNT_OF(words); kind++) {
        link_end end;
        open_end(&end, pair, PATIENCE_NS);
        end.view.shape[0] = kind == 0 && pair->rank == 1 ? 4000 : WORDS;
        end.payload.type = kind == 1 && pair->rank == 1 ? WEIR_S32 : WEIR_F32;
        CHECK_FAILS(transfer(&end, kind != 2 && pair->rank == 0), WEIR_INVALID_ARGUMENT,
                    words[kind]);
        check_holds(&end, end.value);
        end.view.shape[0] = WORDS;
        end.payload.type = WEIR_F32;
        if (pair->variant == STREAMED)
            CHECK_FAILS(transfer(&end, pair->rank == 0), WEIR_INVALID_ARGUMENT, "link is broken");
        else
            CHECK_OK(transfer(&end, pair->rank == 0));
        check_holds(&end, pair->variant == STREAMED ? end.value : 1);
        close_end(&end);
    }
}

static void a_wrong_argument_is_no_transfer(pairing *pair)
{
    link_end end;
    open_end(&end, pair, PATIENCE_NS);
    if (pair->rank == 0) {
        weir_view view = end.view;
        weir_payload wrong = {sizeof wrong, &view, .view_count = 1, .type = WEIR_F64};
        CHECK_FAILS(weir_stream_send(end.stream, end.link, &wrong), WEIR_INVALID_ARGUMENT, "f64");
        wrong.type = WEIR_F32;
        view.strides[0] = 0;
        CHECK_FAILS(weir_stream_receive(end.stream, end.link, &wrong), WEIR_INVALID_ARGUMENT,
                    "destination");
        view.strides[0] = 8;
        CHECK_FAILS(weir_stream_send(end.stream, end.link, &wrong), WEIR_OUT_OF_RANGE, "source");
        wrong = (weir_payload){sizeof wrong, .table = {&(int32_t){WORDS}, .type = WEIR_S32},
                               .count = 1, .type = WEIR_F32};
        CHECK_OK(weir_pages_create(&end.view, 1, 0, WEIR_NO_AXIS, &wrong.pages));
        CHECK_FAILS(weir_stream_send(end.stream, end.link, &wrong), WEIR_OUT_OF_RANGE,
                    "5000 pages");
        weir_pages_release(wrong.pages);
    }
    CHECK_OK(transfer(&end, pair->rank == 0));
    check_holds(&end, 1);
    close_end(&end);
}

static void a_skipped_transfer_fails_its_peer(pairing *pair)
{
    for (int skipper = 0; skipper < 2; skipper++) {
        link_end end;
        open_end(&end, pair, PATIENCE_NS);
        if (pair->rank == skipper)
            CHECK_OK(weir_stream_skip_transfer(end.stream, end.link, "the request has gone"));
        else
            CHECK_FAILS(transfer(&end, pair->rank == 0), WEIR_IO_ERROR,
                        "the peer failed: the request has gone");
        check_holds(&end, end.value);
        if (pair->variant == STREAMED)
            CHECK_FAILS(transfer(&end, pair->rank == 0), WEIR_IO_ERROR, "the request has gone");
        else
            CHECK_OK(transfer(&end, pair->rank == 0));
        check_holds(&end, pair->variant == STREAMED ? end.value : 1);
        close_end(&end);
    }
}

static weir_status fail_late(void *unused)
{
    usleep(500000);
    return fail_call(unused);
}

static void send_on_a_failing_stream(pairing *pair, bool beforehand)
{
    link_end end;
    open_end(&end, pair, PATIENCE_NS);
    if (pair->rank == 0)
        CHECK_OK(
            weir_stream_add_callback(end.stream, beforehand ? fail_call : fail_late, NULL, NULL));
    if (pair->rank == 0 && beforehand)
        CHECK_FAILS(weir_stream_synchronize(end.stream), WEIR_IO_ERROR, "the disk is full");
    const weir_status status = transfer(&end, pair->rank == 0);
    /* A streamed link may be aborted before its trailer has gone. */
    if (pair->rank == 0 || pair->variant == BLOCKING || beforehand)
        CHECK_FAILS(status, WEIR_IO_ERROR, "the disk is full");
    CHECK(status != WEIR_OK && status != WEIR_TIMED_OUT);
    CHECK_OK(weir_stream_clear_failure(end.stream));
    if (pair->variant == BLOCKING)
        CHECK_OK(transfer(&end, pair->rank == 0));
    close_end(&end);
}

static void a_senders_failure_reaches_the_receiver(pairing *pair)
{
    send_on_a_failing_stream(pair, false);
}

static void a_transfer_on_a_failed_stream_counts(pairing *pair)
{
    send_on_a_failing_stream(pair, true);
}

/* Whichever comes first reports it: the engine, or the time-out. */
static void a_dead_peer_is_an_error(pairing *pair)
{
    link_end end;
    open_end(&end, pair, 10 * SECOND_NS);
    CHECK_OK(transfer(&end, pair->rank == 0));
    if (pair->rank == 1)
        await_kill(pair);
    kill_peer(pair);
    const weir_status status = transfer(&end, false);
    CHECK(status == WEIR_IO_ERROR || status == WEIR_DRIVER_ERROR);
    CHECK_FAILS(weir_link_query(end.link), status, "the link is broken");
    check_holds(&end, end.value);
    close_end(&end);
}

static void a_stalled_peer_times_out(pairing *pair)
{
    link_end end;
    open_end(&end, pair, SECOND_NS / 2);
    if (pair->rank == 1)
        await_kill(pair);
    CHECK_FAILS(transfer(&end, false), WEIR_IO_ERROR, "timed out");
    CHECK_EQUAL(weir_error_native_code(), ETIMEDOUT);
    check_holds(&end, end.value);
    close_end(&end);
    kill_peer(pair);
}

/* Each end enqueues behind closed work, while the other has not even called. */
static void neither_call_waits(pairing *pair)
{
    link_end end;
    int64_t has_kernels;
    open_end(&end, pair, PATIENCE_NS);
    CHECK_OK(weir_device_query(pair->device, WEIR_DEVICE_HAS_COPY_KERNELS, &has_kernels));
    gate *closed = pair->rank == 0 || has_kernels ? close_gate(end.stream) : NULL;
    if (pair->rank == 0) {
        CHECK_OK(weir_stream_fill8(end.stream, end.view.buffer, 0, SIZE, 9));
        CHECK_OK(weir_stream_send(end.stream, end.link, &end.payload));
    }
    meet_peer(pair);
    if (pair->rank == 1 && closed)
        CHECK_OK(weir_stream_receive(end.stream, end.link, &end.payload));
    meet_peer(pair);
    if (closed) {
        CHECK_EQUAL(weir_stream_query(end.stream), WEIR_NOT_READY);
        open_gate(closed);
    }
    CHECK_OK(closed ? weir_stream_synchronize(end.stream) : transfer(&end, false));
    check_holds(&end, 9);
    close_end(&end);
}

/* The peer sends only once the other link has ended. */
static void a_link_ends_while_another_receives(pairing *pair)
{
    link_end end;
    int64_t has_kernels;
    CHECK_OK(weir_device_query(pair->device, WEIR_DEVICE_HAS_COPY_KERNELS, &has_kernels));
    weir_link *idle = new_link(pair, LEAST_STAGING, PATIENCE_NS);
    open_end(&end, pair, 10 * SECOND_NS);
    if (pair->rank == 0) {
        /* Without kernels a receive would block, and a send waits for the peer just as well. */
        CHECK_OK((has_kernels ? weir_stream_receive : weir_stream_send)(end.stream, end.link,
                                                                        &end.payload));
        weir_link_destroy(idle);
        meet_peer(pair);
        CHECK_OK(weir_stream_synchronize(end.stream));
    } else {
        meet_peer(pair);
        CHECK_OK(transfer(&end, has_kernels));
        weir_link_destroy(idle);
    }
    check_holds(&end, has_kernels ? 2 : 1);
    close_end(&end);
}

static void the_checker_sees_both_ends(pairing *pair)
{
    link_end end;
    open_end(&end, pair, PATIENCE_NS);
    weir_stream *other = new_stream(pair->device);
    CHECK_OK(weir_stream_record_use(other, "unordered", &(weir_use){end.view, WEIR_WRITE}, 1));
    CHECK_OK((pair->rank == 0 ? weir_stream_send : weir_stream_receive)(end.stream, end.link,
                                                                        &end.payload));
    CHECK_FAILS(weir_stream_synchronize(end.stream), WEIR_RACE, "unordered");
    (void)weir_device_drain(pair->device);
    weir_stream_release(other);
    close_end(&end);
}

static void a_trace_shows_a_transfer(pairing *pair)
{
    static char text[1 << 17];
    char path[64];
    link_end end;
    weir_trace *trace;
    if (pair->rank == 0) /* The peer cannot skip, and is killed if this end does. */
        NEED(pair->device, WEIR_DEVICE_HAS_TIMING);
    open_end(&end, pair, PATIENCE_NS);
    end.view = (weir_view){end.view.buffer, 0, 4, 1, {WORDS / 2}, {8}};
    CHECK_OK(weir_trace_start(pair->device, &trace));
    CHECK_OK(transfer(&end, pair->rank == 0));
    snprintf(path, sizeof path, "link-trace-%d.json", (int)getpid());
    CHECK_OK(weir_trace_save(trace, path));
    weir_trace_release(trace);
    FILE *file = fopen(path, "r");
    CHECK(file && unlink(path) == 0);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    CHECK(strstr(text, "\"copy "));
    CHECK(strstr(text, pair->rank == 0 ? "\"send\"" : "\"receive\""));
    close_end(&end);
}

#define RUN_STREAMED(test) run_paired(#test " streamed", test, STREAMED)
#define RUN_BOTH(test) (run_paired(#test " blocking", test, BLOCKING), RUN_STREAMED(test))

int main(int argc, char **argv)
{
    setenv("WEIR_CHECK", "1", 1);
    prepare_pairs(argc, argv);
    weir_device *discrete = open_discrete("discrete:0");
    add_paired_device(discrete);
    RUN_BOTH(any_layout_reaches_any_other);
    RUN_BOTH(a_batch_may_mix_types);
    RUN_BOTH(both_ends_convert);
    RUN_BOTH(a_negative_entry_sends_zeros);
    RUN_BOTH(a_wrong_argument_is_no_transfer);
    RUN_BOTH(the_checker_sees_both_ends);
    RUN_BOTH(a_trace_shows_a_transfer);
    RUN_STREAMED(neither_call_waits);
    RUN_STREAMED(a_link_ends_while_another_receives);
    RUN_BOTH(a_skipped_transfer_fails_its_peer);
    RUN_BOTH(a_mismatch_fails_both_and_writes_nothing);
    RUN_BOTH(a_senders_failure_reaches_the_receiver);
    RUN_BOTH(a_transfer_on_a_failed_stream_counts);
    RUN_BOTH(a_dead_peer_is_an_error);
    RUN_STREAMED(a_stalled_peer_times_out);
    weir_device_release(discrete);
    return tap_finish();
}
