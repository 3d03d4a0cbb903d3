/* Exporting: the two structs, their flags, and the order of the consumer's stream. */
#include "tests/dlpack/producer.h"
#include "tests/support/devices.h"

#include <string.h>
#include <weir/copy.h>

#define OPTIONS(...) (&(weir_export_options){sizeof(weir_export_options), __VA_ARGS__})

/* The tensor {{1, 11}, {3, 13}}, which a producer lent. */
typedef struct fixture {
    producer *lender;
    weir_tensor *tensor;
} fixture;

static fixture start(weir_device *device, uint64_t flags)
{
    fixture f = {producer_create(device, 2, (int64_t[]){2, 2}, (int64_t[]){2, 10})};
    f.lender->managed.tensor.byte_offset = 4;
    f.lender->managed.flags = flags;
    CHECK_OK(producer_import(f.lender, NULL, &f.tensor));
    return f;
}

/* Ends the fixture, having taken the export back in to check its numbers. */
static void check_and_finish(fixture f, weir_dlpack managed)
{
    weir_tensor *back;
    weir_tensor_release(f.tensor);
    CHECK_OK(weir_tensor_import(managed, NULL, &back));
    check_tensor(back, (int32_t[]){1, 11, 3, 13}, 16);
    weir_device *device = weir_device_retain(weir_buffer_device(describe(back).view.buffer));
    weir_tensor_release(back);
    CHECK_OK(weir_device_drain(device));
    weir_device_release(device);
    producer_finish(f.lender);
}

static void the_struct_follows_max_version(weir_device *device)
{
    weir_dlpack managed;
    fixture f = start(device, 0);
    CHECK_OK(weir_tensor_export(f.tensor, OPTIONS(.max_version = {0, 8}), &managed));
    const wr_dl_tensor *legacy = &((wr_dl_legacy *)managed.legacy)->tensor;
    CHECK(!managed.versioned && legacy->byte_offset == 0 && legacy->strides[1] == 10);
    CHECK(legacy->data == (char *)f.lender->managed.tensor.data + 4);
    check_and_finish(f, managed);

    f = start(device, 0);
    CHECK_OK(weir_tensor_export(f.tensor, OPTIONS(.max_version = {2, 0}), &managed));
    const wr_dl_versioned *versioned = (wr_dl_versioned *)managed.versioned;
    CHECK(!managed.legacy && versioned->version.major == 1 && versioned->flags == 0);
    check_and_finish(f, managed);
}

static void read_only_is_flagged_or_copied(weir_device *device)
{
    weir_dlpack managed;
    fixture f = start(device, WR_DL_READ_ONLY);
    CHECK_OK(weir_tensor_export(f.tensor, OPTIONS(.max_version = {1}), &managed));
    CHECK_EQUAL(((wr_dl_versioned *)managed.versioned)->flags, WR_DL_READ_ONLY);
    check_and_finish(f, managed);

    f = start(device, WR_DL_READ_ONLY);
    CHECK_FAILS(weir_tensor_export(f.tensor, OPTIONS(.copy = WEIR_COPY_NEVER), &managed),
                WEIR_FAILED_PRECONDITION, "read-only");
    CHECK_OK(weir_tensor_export(f.tensor, NULL, &managed));
    CHECK_EQUAL(((wr_dl_legacy *)managed.legacy)->tensor.strides[1], 1);
    CHECK_OK(weir_device_drain(device));
    check_and_finish(f, managed);
}

static void a_copy_for_the_cpu_is_flagged_and_done(weir_device *device)
{
    weir_dlpack managed;
    const fixture f = start(device, WR_DL_READ_ONLY);
    CHECK_OK(weir_tensor_export(
        f.tensor, OPTIONS(.max_version = {1}, .device = {WR_DL_CPU}, .copy = WEIR_COPY_ALWAYS),
        &managed));
    const wr_dl_versioned *versioned = (wr_dl_versioned *)managed.versioned;
    CHECK(versioned->flags == WR_DL_COPIED && versioned->tensor.device.type == WR_DL_CPU);
    CHECK_BYTES(versioned->tensor.data, ((int32_t[]){1, 11, 3, 13}), 16);
    check_and_finish(f, managed);
}

static void the_consumers_stream_waits_and_the_host_does_not(weir_device *device)
{
    int64_t on_host;
    CHECK_OK(weir_device_query(device, WEIR_DEVICE_HAS_HOST_MEMORY, &on_host));
    if (on_host)
        tap_skip("a consumer on the CPU has no stream");
    const fixture f = start(device, 0);
    weir_stream *writer = new_stream(device);
    weir_stream *consumer = new_stream(device);
    weir_dlpack unordered;
    weir_dlpack managed;
    int64_t number;
    CHECK_OK(weir_stream_to_dlpack(consumer, &number));
    gate *slow = close_gate(writer);
    CHECK_OK(weir_stream_record_tensor(writer, f.tensor));
    CHECK_OK(weir_tensor_export(f.tensor, OPTIONS(.stream = &(int64_t){-1}), &unordered));
    CHECK_OK(weir_tensor_export(f.tensor, OPTIONS(.stream = &number), &managed));
    CHECK_OK(weir_stream_zero(consumer, f.lender->memory, 0, 4));
    CHECK_EQUAL(weir_stream_synchronize_for(consumer, 20000000), WEIR_TIMED_OUT);
    open_gate(slow);
    ((wr_dl_legacy *)unordered.legacy)->deleter((wr_dl_legacy *)unordered.legacy);
    check_and_finish(f, managed);
    weir_stream_release(consumer);
    weir_stream_release(writer);
}

static void stream_numbers_follow_the_standard(weir_device *device)
{
    /* Whether -2, -1, 0, 1 and 2 are allowed. */
    const char *allowed = strncmp(weir_device_name(device), "cuda", 4) == 0  ? "nynyy"
                          : strncmp(weir_device_name(device), "hip", 3) == 0 ? "nyynn"
                                                                             : "nnnnn";
    const fixture f = start(device, 0);
    weir_dlpack managed;
    for (int64_t number = -2; number <= 2; number++) {
        const weir_status status =
            weir_tensor_export(f.tensor, OPTIONS(.stream = &number), &managed);
        tap_context("stream %d", (int)number);
        CHECK_EQUAL(status, allowed[number + 2] == 'y' ? WEIR_OK : WEIR_INVALID_ARGUMENT);
        if (status == WEIR_OK)
            ((wr_dl_legacy *)managed.legacy)->deleter((wr_dl_legacy *)managed.legacy);
    }
    CHECK_OK(weir_tensor_export(f.tensor, NULL, &managed));
    check_and_finish(f, managed);
}

static weir_status fail_to_write(void *unused)
{
    (void)unused;
    return weir_error_set(WEIR_IO_ERROR, 0, "the disk went away");
}

static void a_failed_write_reaches_the_consumer(weir_device *device)
{
    const fixture f = start(device, 0);
    weir_stream *writer = new_stream(device);
    weir_dlpack managed;
    CHECK_OK(weir_stream_add_callback(writer, fail_to_write, NULL, NULL));
    CHECK_OK(weir_stream_record_tensor(writer, f.tensor));
    CHECK_FAILS(weir_tensor_export(f.tensor, OPTIONS(.device = {WR_DL_CPU}), &managed),
                WEIR_IO_ERROR, "the disk went away");
    /* Now it is known, so a consumer whose stream would do the waiting can be told too. */
    CHECK_FAILS(weir_tensor_export(f.tensor, NULL, &managed), WEIR_IO_ERROR, "the disk went away");
    CHECK_OK(weir_stream_clear_failure(writer));
    weir_stream_release(writer);
    weir_tensor_release(f.tensor);
    producer_finish(f.lender);
}

static void padded_elements_need_the_versioned_struct(void)
{
    weir_device *host = open_device("host");
    weir_buffer *buffer = new_buffer(host, WEIR_MEMORY_DEVICE, 6);
    weir_tensor *tensor;
    weir_dlpack managed;
    CHECK_OK(weir_tensor_create(&(weir_view){buffer, 0, 1, 1, {6}, {1}}, WEIR_F4E2M1FN, &tensor));
    CHECK_FAILS(weir_tensor_export(tensor, NULL, &managed), WEIR_UNSUPPORTED, "legacy");
    CHECK_OK(weir_tensor_export(tensor, OPTIONS(.max_version = {1}), &managed));
    wr_dl_versioned *versioned = (wr_dl_versioned *)managed.versioned;
    CHECK(versioned->flags == WR_DL_PADDED && versioned->tensor.type.bits == 4);
    versioned->deleter(versioned);
    weir_tensor_release(tensor);
    weir_buffer_release(buffer);
    weir_device_release(host);
}

int main(void)
{
    RUN(padded_elements_need_the_versioned_struct);
    RUN_ON_DEVICES(the_struct_follows_max_version);
    RUN_ON_DEVICES(read_only_is_flagged_or_copied);
    RUN_ON_DEVICES(a_copy_for_the_cpu_is_flagged_and_done);
    RUN_ON_DEVICES(the_consumers_stream_waits_and_the_host_does_not);
    RUN_ON_DEVICES(stream_numbers_follow_the_standard);
    RUN_ON_DEVICES(a_failed_write_reaches_the_consumer);
    return tap_finish();
}
