/* Backends, opening and closing, queries, attachments and observers. */
#include "hal/core/observer.h"
#include "tests/core/common.h"
#include "tests/support/minimal.h"

#include <string.h>

static void backends_are_listed_built_or_not(void)
{
    CHECK_TEXT(weir_backend_name(0), "cuda");
    CHECK_TEXT(weir_backend_name(1), "hip");
    CHECK_TEXT(weir_backend_name(2), "host");
    CHECK(weir_backend_name(weir_backend_count()) == NULL);
    int count = 0;
    CHECK_OK(weir_backend_count_devices("host", &count));
    CHECK_EQUAL(count, 1);
    CHECK_FAILS(weir_backend_count_devices("tpu", &count), WEIR_NOT_FOUND, "\"tpu\"");
}

static void bad_names_and_options_are_refused(void)
{
    weir_device *device = NULL;
    const char *const names[] = {"",        ":0",      "host:",          "host:-1",
                                 "host:0x", "host: 0", "host:4294967296"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        CHECK_FAILS(weir_device_open(names[i], NULL, &device), WEIR_INVALID_ARGUMENT, names[i]);
    CHECK_FAILS(weir_device_open("host:1", NULL, &device), WEIR_NOT_FOUND, "1 device");
    const weir_device_options options = {sizeof options, 1 << 20};
    CHECK_FAILS(weir_device_open("host", &options, &device), WEIR_UNSUPPORTED, "flags");
    CHECK(device == NULL);
}

static void a_device_has_one_handle(void)
{
    weir_device *first = open_device("host");
    weir_device *second = open_device("host:0");
    weir_device *any = open_device(NULL);
    CHECK(first == second);
    CHECK_TEXT(weir_device_name(second), "host");
    weir_device_release(first);
    weir_device_release(second);
    weir_device_release(any);
}

static void a_backend_is_loaded_from_a_library(void)
{
    weir_buffer *buffer;
    CHECK_FAILS(weir_backend_load(""), WEIR_INVALID_ARGUMENT, "empty");
    CHECK_FAILS(weir_backend_load("./absent.so"), WEIR_UNAVAILABLE, "absent.so");
    CHECK_OK(weir_backend_load(tap_build_path("examples/own_backend.so")));
    CHECK_OK(weir_backend_load(tap_build_path("examples/own_backend.so")));
    weir_device *device = open_device("own:0");
    /* This program exports nothing of weir's for the library to link to. */
    CHECK_FAILS(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, PTRDIFF_MAX / 2, &buffer),
                WEIR_OUT_OF_MEMORY, "the own backend cannot allocate");
    weir_device_release(device);
}

static void bad_backends_are_refused(void)
{
    minimal_register();
    weir_backend table = minimal_backend;
    CHECK_FAILS(weir_backend_register(&table), WEIR_FAILED_PRECONDITION, "already");
    table.name = "Bad:name";
    CHECK_FAILS(weir_backend_register(&table), WEIR_INVALID_ARGUMENT, "Bad:name");
    table.name = "short";
    table.struct_size = offsetof(weir_backend, callback);
    CHECK_FAILS(weir_backend_register(&table), WEIR_INVALID_ARGUMENT, "callback");
    table.struct_size = offsetof(weir_backend, enter);
    CHECK_OK(weir_backend_register(&table));
    weir_device_release(open_device("short:1"));
}

static void closing_waits_for_released_objects(void)
{
    atomic_int calls = 0;
    weir_device *device = open_device("minimal:1");
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 1 << 20);
    CHECK_OK(weir_stream_zero(stream, buffer, 0, 1 << 20));
    CHECK_OK(weir_stream_add_callback(stream, count_call, &calls, count_release));
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_device_release(device);
    CHECK_EQUAL(calls, 2);
    CHECK_EQUAL(minimal_live_objects(), 0);
}

static void release_device(void *device, weir_status status)
{
    CHECK_OK(status);
    weir_device_release(device);
}

static void a_callback_can_close_its_device(void)
{
    weir_device *device = open_device("minimal:1");
    weir_stream *stream = new_stream(device);
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_on_completion(stream, release_device, device));
    weir_stream_release(stream);
    open_gate(closed);
    while (minimal_live_objects() > 0)
        sleep_for(1);
}

static weir_status attach_stream(weir_device *device, void **out_state)
{
    weir_stream *stream = new_stream(device);
    wr_stream_give_to_device(stream);
    *out_state = stream;
    return WEIR_OK;
}

static void detach_stream(void *stream)
{
    weir_stream_release(stream);
}

static void attachments_end_with_their_device(void)
{
    static const wr_attachment_kind kind = {attach_stream, detach_stream};
    weir_device *device = open_device("minimal:1");
    void *first;
    void *second;
    CHECK_OK(wr_device_attachment(device, &kind, &first));
    CHECK_OK(wr_device_attachment(device, &kind, &second));
    CHECK(first == second);
    weir_stream *lent;
    CHECK_OK(weir_stream_substream(weir_stream_retain(first), &lent));
    weir_device_release(device);
    CHECK_OK(weir_stream_synchronize(first));
    weir_stream_release(first);
    CHECK_OK(weir_stream_synchronize(lent));
    weir_stream_release(lent);
    while (minimal_live_objects() > 0)
        sleep_for(1);
}

typedef struct diary {
    wr_observer observer;
    char letters[64];
    atomic_size_t length;
} diary;

static void write_letter(wr_observer *observer, const wr_notice *notice)
{
    diary *book = (diary *)observer;
    book->letters[book->length++] = "sx(t)rwedcmp"[notice->kind];
}

static weir_status report_race(wr_observer *observer)
{
    (void)observer;
    return weir_error_set(WEIR_RACE, 0, "two writes");
}

static void close_diary(wr_observer *observer)
{
    diary *book = (diary *)observer;
    book->letters[book->length++] = '.';
}

static void an_observer_sees_everything_in_order(void)
{
    diary book = {{write_letter, report_race, close_diary}};
    weir_device *device = open_device("minimal:1");
    wr_device_observe(device, &book.observer);
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 8);
    CHECK_OK(weir_stream_zero(stream, buffer, 0, 8));
    weir_event *event = recorded_event(stream);
    CHECK_OK(weir_stream_wait_event(stream, event));
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_RACE, "two writes");
    weir_event_release(event);
    weir_stream_release(stream);
    weir_buffer_release(buffer);
    weir_device_release(device);
    CHECK(strncmp(book.letters, "s(t)rwcx", 8) == 0);
    CHECK(strchr(book.letters, 'm') && book.letters[book.length - 1] == '.');
}

static void queries_answer_or_say_that_they_cannot(weir_device *device)
{
    int64_t value = -1;
    CHECK_OK(weir_device_query(device, WEIR_DEVICE_TOTAL_MEMORY, &value));
    CHECK(value > 0);
    for (int key = WEIR_DEVICE_HAS_HOST_MEMORY; key <= WEIR_DEVICE_HAS_BATCHED_COPIES; key++) {
        CHECK_OK(weir_device_query(device, (weir_device_key)key, &value));
        CHECK(value == 0 || value == 1);
    }
    CHECK_FAILS(weir_device_query(device, (weir_device_key)31, &value), WEIR_UNSUPPORTED, "31");
    const char *text;
    CHECK_OK(weir_device_query_text(device, WEIR_DEVICE_BACKEND, &text));
    CHECK(strncmp(weir_device_name(device), text, strlen(text)) == 0);
    CHECK_OK(weir_device_enable_peer(device, device));
    weir_device *other = open_device("minimal:1");
    CHECK_FAILS(weir_device_enable_peer(device, other), WEIR_UNSUPPORTED, "minimal:1");
    weir_device_release(other);
}

int main(void)
{
    RUN(backends_are_listed_built_or_not);
    RUN(bad_names_and_options_are_refused);
    RUN(a_device_has_one_handle);
    RUN(a_backend_is_loaded_from_a_library);
    RUN(bad_backends_are_refused);
    RUN(closing_waits_for_released_objects);
    RUN(a_callback_can_close_its_device);
    RUN(attachments_end_with_their_device);
    RUN(an_observer_sees_everything_in_order);
    RUN_ON_DEVICES(queries_answer_or_say_that_they_cannot);
    return tap_finish();
}
