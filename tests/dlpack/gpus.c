/* What only a GPU has: graph capture, and pinned memory that is not its own memory. */
#include "tests/dlpack/producer.h"
#include "tests/drivers/caller.h"

static void a_capture_counts_until_it_ends(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    producer *lender = producer_create(device, 1, (int64_t[]){8}, NULL);
    weir_tensor *tensor;
    CHECK_OK(producer_import(lender, NULL, &tensor));
    weir_stream *stream = new_stream(device);
    weir_stream *other = new_stream(device);
    begin_capture(device, weir_stream_native(stream));
    CHECK_OK(weir_stream_record_tensor(stream, tensor));
    CHECK_FAILS(weir_tensor_synchronize(tensor), WEIR_FAILED_PRECONDITION, "capture");
    weir_dlpack managed;
    CHECK_FAILS(weir_tensor_export(tensor, NULL, &managed), WEIR_FAILED_PRECONDITION,
                "default stream");
    weir_stream *legacy;
    CHECK_OK(weir_stream_wrap(device, NULL, &legacy));
    const weir_shared_tensor shared[] = {{tensor, legacy, WEIR_SHARING_STREAM},
                                         {tensor, NULL, WEIR_SHARING_HOST}};
    for (size_t i = 0; i < 2; i++)
        CHECK_FAILS(weir_stream_enqueue_shared(stream, &shared[i], 1, NULL, NULL, NULL),
                    WEIR_FAILED_PRECONDITION, "capture");
    discard_capture(device, weir_stream_native(stream));
    CHECK_OK(weir_stream_wait_tensor(other, tensor));
    CHECK_OK(weir_tensor_synchronize(tensor));

    weir_tensor_release(tensor);
    weir_stream_release(legacy);
    weir_stream_release(other);
    weir_stream_release(stream);
    producer_finish(lender);
}

static void pinned_memory_is_known_under_the_label_of_the_cpu(weir_device *device)
{
    (void)gpu_of(device);
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, 4);
    wr_dl_legacy managed = {
        {weir_buffer_host_address(pinned), {WR_DL_CPU}, .type = {WR_DL_INT, 32, 1}}};
    weir_tensor *tensor;
    CHECK_OK(weir_tensor_import((weir_dlpack){.legacy = (void *)&managed}, NULL, &tensor));
    const weir_tensor_info info = describe(tensor);
    CHECK_EQUAL(info.device.type, WR_DL_CPU);
    CHECK_EQUAL(weir_buffer_memory(info.view.buffer), WEIR_MEMORY_PINNED);
    weir_device *owner = weir_device_retain(weir_buffer_device(info.view.buffer));
    weir_tensor_release(tensor);
    CHECK_OK(weir_device_drain(owner));
    weir_device_release(owner);
    weir_buffer_release(pinned);
}

int main(void)
{
    RUN_ON_DEVICES(a_capture_counts_until_it_ends);
    RUN_ON_DEVICES(pinned_memory_is_known_under_the_label_of_the_cpu);
    return tap_finish();
}
