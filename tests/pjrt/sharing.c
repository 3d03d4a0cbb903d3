/* Sharing buffers both ways: views, external references, and the stream extension. */
#include "tests/pjrt/caller.h"

#include <string.h>
#include <weir/copy.h>

static const uint8_t sample[] = {1, 2, 3, 4, 5, 6, 7, 8};

/* Skips the test on a backend that cannot tell its own pointers, and so has no views of them. */
static weir_buffer *new_sample(weir_device *device)
{
    weir_buffer *storage = new_buffer(device, WEIR_MEMORY_DEVICE, sizeof sample);
    weir_pointer_info info = {sizeof info};
    CHECK_OK(weir_device_describe_pointer(device, weir_buffer_device_address(storage), &info));
    if (info.memory != WEIR_MEMORY_DEVICE) {
        weir_buffer_release(storage);
        tap_skip("its memory cannot be wrapped");
    }
    write_buffer(storage, 0, sample, sizeof sample);
    return storage;
}

static void memory_lives_until_the_last_external_reference(weir_device *device)
{
    weir_buffer *storage = new_sample(device);
    const session in = open_session(device);
    static atomic_int deletions;
    deletions = 0;
    void *view = view_of(in, storage, 0, &deletions);
    CHECK_FAILS(act(WR_PJRT_Buffer_DecreaseExternalReferenceCount, view), WEIR_INVALID_ARGUMENT,
                "no external reference");
    CHECK_OK(act(WR_PJRT_Buffer_IncreaseExternalReferenceCount, view));
    CHECK_OK(act(WR_PJRT_Buffer_IncreaseExternalReferenceCount, view));
    CHECK_OK(act(WR_PJRT_Buffer_Delete, view));
    CHECK(ask_flag(WR_PJRT_Buffer_IsDeleted, view));
    CHECK(ask_pointer(WR_PJRT_Buffer_OpaqueDeviceMemoryDataPointer, view) ==
          weir_buffer_device_address(storage));
    CHECK_OK(act(WR_PJRT_Buffer_DecreaseExternalReferenceCount, view));
    destroy_buffer(view);
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(deletions, 0);
    CHECK_OK(act(WR_PJRT_Buffer_DecreaseExternalReferenceCount, view));
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(deletions, 1);
    weir_buffer_release(storage);
    close_session(in);
}

static void a_deleted_buffer_gives_its_memory_back_and_refuses_work(weir_device *device)
{
    weir_buffer *storage = new_sample(device);
    const session in = open_session(device);
    static atomic_int deletions;
    deletions = 0;
    void *view = view_of(in, storage, 0, &deletions);
    void *earlier = ask_pointer(WR_PJRT_Buffer_ReadyEvent, view);
    wr_pjrt_copy_args copy = {.object = view, in.device};
    wr_pjrt_pointer_args pointer = {.object = view};
    has_deleted = false;
    CHECK_OK(act(WR_PJRT_Buffer_Delete, view));
    CHECK_OK(act(WR_PJRT_Buffer_Delete, view));
    CHECK(deletions == 1 && has_deleted);

    const weir_status refused = WEIR_FAILED_PRECONDITION;
    CHECK_FAILS(CALL(Buffer_CopyToDevice, copy), refused, "deleted");
    CHECK_FAILS(CALL(Buffer_UnsafePointer, pointer), refused, "deleted");
    CHECK_FAILS(act(WR_PJRT_Buffer_IncreaseExternalReferenceCount, view), refused, "deleted");
    CHECK_FAILS(wait_stream(-1, view), refused, "deleted");
    CHECK_FAILS(finish_event(ask_pointer(WR_PJRT_Buffer_ReadyEvent, view)), refused, "deleted");
    destroy_buffer(view);
    CHECK_OK(finish_event(earlier));
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(deletions, 1);
    weir_buffer_release(storage);
    close_session(in);
}

static void a_view_follows_its_stream_and_outlives_queued_work(weir_device *device)
{
    weir_stream *writer = new_stream(device);
    const intptr_t handle = need_handle(writer);
    const session in = open_session(device);
    weir_buffer *storage = new_sample(device);
    uint8_t bytes[sizeof sample];
    static atomic_int deletions;
    deletions = 0;

    gate *closed = close_gate(writer);
    CHECK_OK(weir_stream_fill8(writer, storage, 0, sizeof sample, 'w'));
    void *view = view_of(in, storage, handle, &deletions);
    void *unordered = view_of(in, storage, -1, NULL);
    wr_pjrt_download_args args = {.object = view, .data = bytes, .size = sizeof bytes};
    CHECK_OK(CALL(Buffer_ToHostBuffer, args));
    const bool only_one_is_ready = is_ready(unordered) && !is_ready(view);
    destroy_buffer(view);
    const bool kept = is_held(writer) && deletions == 0;
    open_gate(closed);

    CHECK(only_one_is_ready && kept);
    CHECK_OK(finish_event(args.done));
    CHECK_BYTES(bytes, "wwwwwwww", sizeof bytes);
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(deletions, 0); /* It is not for a thread of weir's to give back. */
    has_deleted = false;
    destroy_buffer(unordered);
    CHECK(deletions == 1 && has_deleted);
    weir_buffer_release(storage);
    weir_stream_release(writer);
    close_session(in);
}

static void destroy_when_ready(void *error, void *buffer)
{
    CHECK_OK(take_error(error));
    destroy_buffer(buffer);
}

static void views_go_back_with_their_client_at_the_latest(weir_device *device)
{
    weir_stream *writer = new_stream(device);
    const intptr_t handle = need_handle(writer);
    const session in = open_session(device);
    weir_buffer *storage = new_sample(device);
    uint8_t bytes[sizeof sample];
    static atomic_int deletions;
    deletions = 0;

    gate *closed = close_gate(writer);
    void *busy = view_of(in, storage, handle, &deletions);
    wr_pjrt_download_args args = {.object = busy, .data = bytes, .size = sizeof bytes};
    CHECK_OK(CALL(Buffer_ToHostBuffer, args));
    destroy_buffer(busy);
    wr_pjrt_on_ready_args later = {.object = args.done,
                                   .callback = destroy_when_ready,
                                   .user = view_of(in, storage, -1, &deletions)};
    CHECK_OK(CALL(Event_OnReady, later));
    open_gate(closed);

    CHECK_OK(finish_event(args.done));
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(deletions, 0);
    close_session(in);
    CHECK_EQUAL(deletions, 2);
    weir_buffer_release(storage);
    weir_stream_release(writer);
}

static void never_called(void *address, void *user)
{
    FAIL("a view of %p that was refused called back with %p", address, user);
}

static void a_refused_view_stays_with_its_owner(weir_device *device)
{
    weir_buffer *storage = new_sample(device);
    const session in = open_session(device);
    int64_t extents[] = {2, 4};
    const wr_pjrt_layout by_columns = {.numbers = (int64_t[]){0, 1}, .count = 2};
    wr_pjrt_view_args args = {.object = in.client,
                              weir_buffer_device_address(storage),
                              extents,
                              2,
                              TYPE_U8,
                              &by_columns,
                              in.device,
                              never_called};
    CHECK_FAILS(CALL(Client_CreateViewOfDeviceBuffer, args), WEIR_UNSUPPORTED, "row-major");
    extents[0] = 1; /* Now the order makes no difference. */
    args.stream = -2;
    CHECK_FAILS(CALL(Client_CreateViewOfDeviceBuffer, args), WEIR_INVALID_ARGUMENT, "-2");
    args.stream = 0;
    args.address = NULL;
    CHECK(CALL(Client_CreateViewOfDeviceBuffer, args) == WEIR_INVALID_ARGUMENT);
    args.address = weir_buffer_device_address(storage);
    args.on_delete = NULL;
    CHECK_OK(CALL(Client_CreateViewOfDeviceBuffer, args));

    wr_pjrt_layout_args layout = {.object = args.result};
    CHECK_OK(CALL(Buffer_GetMemoryLayout, layout));
    CHECK(layout.result.count == 2 && layout.result.numbers[0] == 1 &&
          layout.result.numbers[1] == 0);
    destroy_buffer(args.result);
    CHECK_OK(weir_device_drain(device));
    weir_buffer_release(storage);
    close_session(in);
}

static void host_memory_is_viewed_only_as_such(weir_device *device)
{
    const session in = open_session(device);
    void *const *memories = ask_list(WR_PJRT_Device_AddressableMemories, in.device).items;
    uint8_t bytes[sizeof sample];
    wr_pjrt_view_args args = {.object = in.client,
                              (void *)sample,
                              &(int64_t){sizeof sample},
                              1,
                              TYPE_U8,
                              .device = in.device};
    if (!wr_pjrt_is_host(device))
        CHECK_FAILS(CALL(Client_CreateViewOfDeviceBuffer, args), WEIR_INVALID_ARGUMENT, "not in");
    args.memory = memories[WEIR_MEMORY_PINNED];
    CHECK_OK(CALL(Client_CreateViewOfDeviceBuffer, args));
    CHECK(ask_pointer(WR_PJRT_Buffer_UnsafePointer, args.result) == sample);
    download(args.result, bytes, sizeof bytes);
    CHECK_BYTES(bytes, sample, sizeof sample);
    destroy_buffer(args.result);
    close_session(in);
}

static void get_stream_goes_round_a_few_streams(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    need_handle(stream);
    const session in = open_session(device);
    intptr_t handles[5];
    for (size_t i = 0; i < 5; i++)
        CHECK_OK(get_stream(in.device, &handles[i]));
    CHECK(handles[0] > 2 && handles[0] != handles[1] && handles[0] == handles[4]);
    weir_stream_release(stream);
    close_session(in);
}

/* Checks that `handle`, which names `reader`, makes it wait for an upload that is held. */
static void check_wait(session in, weir_stream *reader, intptr_t handle)
{
    weir_device *device = weir_stream_device(reader);
    weir_buffer *copy = new_buffer(device, WEIR_MEMORY_DEVICE, sizeof sample);
    weir_buffer *exported;
    uint8_t bytes[sizeof sample];
    gate *closed = hold_uploads(in);
    void *buffer = upload_bytes(in, sample, sizeof sample);
    CHECK_OK(weir_buffer_wrap(device, ask_pointer(WR_PJRT_Buffer_UnsafePointer, buffer),
                              sizeof sample, NULL, &exported));
    CHECK_OK(wait_stream(-1, buffer));
    CHECK_OK(wait_stream(handle, buffer));
    CHECK_OK(weir_stream_copy(reader, copy, 0, exported, 0, sizeof sample));
    const bool held = is_held(reader);
    open_gate(closed);

    CHECK(held);
    CHECK_OK(weir_stream_synchronize(reader));
    read_buffer(copy, 0, bytes, sizeof bytes);
    CHECK_BYTES(bytes, sample, sizeof sample);
    weir_buffer_release(exported);
    weir_buffer_release(copy);
    weir_stream_release(reader);
    destroy_buffer(buffer);
}

static void wait_stream_orders_the_stream_and_not_the_host(weir_device *device)
{
    weir_stream *reader = new_stream(device);
    const intptr_t handle = need_handle(reader);
    const session in = open_session(device);
    check_wait(in, reader, handle);
    close_session(in);
}

static void small_handles_mean_what_dlpack_says(weir_device *device)
{
    const session in = open_session(device);
    const char *name = weir_device_name(device);
    const bool cuda = strncmp(name, "cuda", 4) == 0;
    const bool hip = strncmp(name, "hip", 3) == 0;
    const weir_status refusal =
        cuda || hip || wr_pjrt_is_host(device) ? WEIR_INVALID_ARGUMENT : WEIR_UNSUPPORTED;
    void *buffer = upload_bytes(in, sample, sizeof sample);
    CHECK_OK(finish_event(ask_pointer(WR_PJRT_Buffer_ReadyEvent, buffer)));
    CHECK_FAILS(wait_stream(-2, buffer), WEIR_INVALID_ARGUMENT, "-2");
    for (intptr_t handle = 0; handle <= 2; handle++) {
        weir_stream *reader;
        tap_context("handle %d", (int)handle);
        if (handle == 0 ? hip : cuda) {
            CHECK_OK(weir_stream_wrap(device, (void *)handle, &reader));
            check_wait(in, reader, handle);
        } else {
            CHECK_FAILS(wait_stream(handle, buffer), refusal, "stream");
        }
    }
    destroy_buffer(buffer);
    close_session(in);
}

int main(void)
{
    RUN_ON_DEVICES(memory_lives_until_the_last_external_reference);
    RUN_ON_DEVICES(a_deleted_buffer_gives_its_memory_back_and_refuses_work);
    RUN_ON_DEVICES(a_view_follows_its_stream_and_outlives_queued_work);
    RUN_ON_DEVICES(views_go_back_with_their_client_at_the_latest);
    RUN_ON_DEVICES(a_refused_view_stays_with_its_owner);
    RUN_ON_DEVICES(host_memory_is_viewed_only_as_such);
    RUN_ON_DEVICES(get_stream_goes_round_a_few_streams);
    RUN_ON_DEVICES(wait_stream_orders_the_stream_and_not_the_host);
    RUN_ON_DEVICES(small_handles_mean_what_dlpack_says);
    return tap_finish();
}
