/*
 * <weir/pjrt.h>, against weir's plugin and tables made from it. WEIR_TEST_PJRT_PLUGIN names another
 * plugin for the first GPU, such as JAX's xla_cuda_plugin.so.
 */
#include "tests/pjrt/caller.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <weir/copy.h>
#include <weir/pjrt.h>

enum {
    SIZE = 1 << 16
};

static const struct PJRT_Api *as_api(const wr_pjrt_api *table)
{
    return (const struct PJRT_Api *)table;
}

/* Our writer, then the plugin's view, then our reader: only the two calls order them. */
static void pass_through(const wr_pjrt_api *table, weir_stream *writer)
{
    static uint8_t expected[SIZE];
    static atomic_int deletions;
    weir_device *device = weir_stream_device(writer);
    const session in = open_session(device);
    weir_stream *reader = new_stream(device);
    weir_buffer *shared = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
    weir_buffer *result = new_buffer(device, WEIR_MEMORY_PINNED, SIZE);
    intptr_t handle;
    CHECK_OK(weir_pjrt_find_stream_extension(as_api(table)));
    CHECK_OK(weir_stream_zero(writer, shared, 0, SIZE));

    gate *closed = close_gate(writer);
    CHECK_OK(weir_stream_fill8(writer, shared, 0, SIZE, 'w'));
    CHECK_OK(weir_stream_signal_pjrt_device(writer, as_api(table), in.device, &handle));
    void *view = view_of(in, shared, handle, &deletions);
    CHECK_OK(weir_stream_wait_pjrt_buffer(reader, as_api(table), view));
    CHECK_OK(weir_stream_copy(reader, result, 0, shared, 0, SIZE));
    const bool held = is_held(reader);
    open_gate(closed);

    CHECK(held);
    CHECK_OK(weir_stream_synchronize(reader));
    CHECK_BYTES(weir_buffer_host_address(result), memset(expected, 'w', SIZE), SIZE);
    destroy_buffer(view);
    close_session(in);
    weir_buffer_release(result);
    weir_buffer_release(shared);
    weir_stream_release(reader);
    weir_stream_release(writer);
}

static void work_is_ordered_through_our_plugin(weir_device *device)
{
    weir_stream *writer = new_stream(device);
    need_handle(writer);
    pass_through(GetPjrtApi(), writer);
}

static void work_is_ordered_through_another_plugin(void)
{
    const char *path = getenv("WEIR_TEST_PJRT_PLUGIN");
    const wr_pjrt_api *(*get_api)(void);
    if (!path)
        tap_skip("WEIR_TEST_PJRT_PLUGIN names none");
    void *library = dlopen(path, RTLD_NOW);
    if (!library || !(*(void **)&get_api = dlsym(library, "GetPjrtApi")))
        FAIL("%s", dlerror());
    weir_device *device;
    CHECK_OK(weir_device_open(NULL, NULL, &device));
    plugin = get_api();
    CHECK_OK(act(WR_PJRT_Plugin_Initialize, NULL));
    pass_through(plugin, new_stream(device));
    weir_device_release(device);
}

static void the_manuals_example_works(void)
{
    const struct PJRT_Api *api = as_api(GetPjrtApi());
    const size_t size = sizeof "there and back";
    weir_device *host = open_device("host");
    const session in = open_session(host);
    weir_stream *stream = new_stream(host);
    weir_buffer *result = new_buffer(host, WEIR_MEMORY_DEVICE, size);
    weir_buffer *their_memory;
    struct PJRT_Device *device = in.device;
    struct PJRT_Buffer *buffer = upload_bytes(in, "there and back", size);
    intptr_t handle = 0;
    char text[sizeof "there and back"];
    CHECK_OK(weir_buffer_wrap(host, ask_pointer(WR_PJRT_Buffer_UnsafePointer, buffer), size, NULL,
                              &their_memory));
#include "tests/docs/pjrt-1.inc"
    CHECK_OK(status);
    void *view = view_of(in, result, handle, NULL);
    download(view, text, size);
    CHECK_TEXT(text, "there and back");
    destroy_buffer(view);
    destroy_buffer(buffer);
    weir_buffer_release(their_memory);
    weir_buffer_release(result);
    weir_stream_release(stream);
    close_session(in);
    weir_device_release(host);
}

/* None of the three calls may get as far as using its object. */
static void check_refused(const wr_pjrt_api *table, weir_status status, const char *words)
{
    weir_device *host = open_device("host");
    weir_stream *stream = new_stream(host);
    intptr_t handle = 7;
    void *object = &handle;
    CHECK_FAILS(weir_pjrt_find_stream_extension(as_api(table)), status, words);
    CHECK_FAILS(weir_stream_wait_pjrt_buffer(stream, as_api(table), object), status, words);
    CHECK_FAILS(weir_stream_signal_pjrt_device(stream, as_api(table), object, &handle), status,
                words);
    CHECK_EQUAL(handle, 7);
    weir_stream_release(stream);
    weir_device_release(host);
}

static void the_chain_is_walked_and_checked(void)
{
    wr_pjrt_api table = *GetPjrtApi();
    wr_pjrt_stream_extension streams = *(const wr_pjrt_stream_extension *)table.head.extensions;
    wr_pjrt_extension other = {sizeof other, 1, &streams.base};
    table.head.extensions = &other;
    CHECK_OK(weir_pjrt_find_stream_extension(as_api(&table)));
    streams.base.struct_size--;
    check_refused(&table, WEIR_UNSUPPORTED, "lacks a call");
    streams.base.struct_size++;
    streams.wait_stream = NULL;
    check_refused(&table, WEIR_UNSUPPORTED, "lacks a call");
    other.next = NULL;
    check_refused(&table, WEIR_UNSUPPORTED, "no stream extension");
    other.struct_size = 0;
    check_refused(&table, WEIR_MALFORMED, "broken");
    other = (wr_pjrt_extension){sizeof other, 1, &other};
    check_refused(&table, WEIR_MALFORMED, "broken");
    table.head.extensions = NULL;
    check_refused(&table, WEIR_UNSUPPORTED, "no stream extension");
}

static void the_table_is_checked(void)
{
    wr_pjrt_api table = *GetPjrtApi();
    check_refused(NULL, WEIR_INVALID_ARGUMENT, "NULL");
    table.major = 1;
    check_refused(&table, WEIR_UNSUPPORTED, "version 1.104");
    table.major = 0;
    table.head.struct_size = offsetof(wr_pjrt_api, entries[WR_PJRT_Device_LocalHardwareId]);
    check_refused(&table, WEIR_MALFORMED, "lacks calls");
    table.head.struct_size = sizeof(size_t);
    check_refused(&table, WEIR_MALFORMED, "of 8 bytes");
}

static void the_plugins_errors_come_through(void)
{
    const struct PJRT_Api *api = as_api(GetPjrtApi());
    weir_device *host = open_device("host");
    weir_device *minimal = open_device("minimal");
    weir_stream *stream = new_stream(host);
    const session in = open_session(minimal);
    wr_pjrt_lookup_args second = {.object = in.client, .id = 1};
    void *buffer = upload_bytes(in, "", 1);
    intptr_t handle;
    CHECK_OK(act(WR_PJRT_Buffer_Delete, buffer));
    CHECK_FAILS(weir_stream_wait_pjrt_buffer(stream, api, buffer), WEIR_FAILED_PRECONDITION,
                "wait_stream failed: the buffer has been deleted");
    CHECK_EQUAL(weir_error_native_code(), WR_PJRT_FAILED_PRECONDITION);
    CHECK_FAILS(weir_stream_signal_pjrt_device(stream, api, in.device, &handle), WEIR_UNSUPPORTED,
                "get_stream failed");
    CHECK_OK(CALL(Client_LookupDevice, second));
    CHECK_FAILS(weir_stream_signal_pjrt_device(stream, api, second.result, &handle),
                WEIR_INVALID_ARGUMENT, "hardware id 1");
    CHECK_FAILS(weir_stream_wait_pjrt_buffer(NULL, api, buffer), WEIR_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(weir_stream_signal_pjrt_device(stream, api, in.device, NULL), WEIR_INVALID_ARGUMENT,
                "NULL");
    destroy_buffer(buffer);
    close_session(in);
    weir_stream_release(stream);
    weir_device_release(minimal);
    weir_device_release(host);
}

static void a_stream_that_has_failed_gives_no_signal(weir_device *device)
{
    const struct PJRT_Api *api = as_api(GetPjrtApi());
    weir_stream *stream = new_stream(device);
    need_handle(stream);
    const session in = open_session(device);
    intptr_t handle = 7;
    CHECK_OK(weir_stream_add_callback(stream, fail_call, NULL, NULL));
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_IO_ERROR, "the disk is full");
    const weir_status status = weir_stream_signal_pjrt_device(stream, api, in.device, &handle);
    const bool has_cause = strstr(weir_error_message(), "the disk is full") != NULL;
    CHECK_OK(weir_stream_clear_failure(stream));
    CHECK(status == WEIR_IO_ERROR && has_cause && handle == 7);
    CHECK_OK(weir_stream_signal_pjrt_device(stream, api, in.device, &handle));
    close_session(in);
    weir_stream_release(stream);
}

int main(void)
{
    RUN(the_chain_is_walked_and_checked);
    RUN(the_table_is_checked);
    RUN(the_plugins_errors_come_through);
    RUN(the_manuals_example_works);
    RUN_ON_DEVICES(work_is_ordered_through_our_plugin);
    RUN_ON_DEVICES(a_stream_that_has_failed_gives_no_signal);
    RUN(work_is_ordered_through_another_plugin);
    return tap_finish();
}
