/* What a tensor waits for, what its aliases and clones do, and when its memory goes back. */
#include "tests/dlpack/producer.h"
#include "tests/support/devices.h"

static weir_tensor *import_eight(weir_device *device, uint64_t flags, producer **out_lender)
{
    weir_tensor *tensor;
    *out_lender = producer_create(device, 1, (int64_t[]){8}, NULL);
    CHECK_OK(producer_import(
        *out_lender, &(weir_import_options){sizeof(weir_import_options), .flags = flags}, &tensor));
    return tensor;
}

static void a_quick_deleter_runs_within_the_release(weir_device *device)
{
    producer *lender;
    weir_tensor_release(import_eight(device, WEIR_IMPORT_QUICK_DELETER, &lender));
    CHECK_EQUAL(lender->deletions, 1);
    producer_finish(lender);

    weir_tensor *tensor = import_eight(device, WEIR_IMPORT_QUICK_DELETER, &lender);
    weir_stream *stream = new_stream(device);
    gate *held = close_gate(stream);
    CHECK_OK(weir_stream_zero(stream, describe(tensor).view.buffer, 0, 4));
    weir_tensor_release(tensor);
    CHECK_EQUAL(lender->deletions, 0);
    open_gate(held);
    weir_stream_release(stream);
    producer_finish(lender);
}

static void aliases_and_clones_wait_for_the_same_work(weir_device *device)
{
    producer *lender;
    weir_tensor *whole = import_eight(device, 0, &lender);
    weir_stream *writer = new_stream(device);
    weir_stream *reader = new_stream(device);
    weir_view view = describe(whole).view;
    weir_tensor *part;
    weir_tensor *clone;
    weir_event *event;
    CHECK_OK(weir_view_range(&view, 0, 2, 3, -1));
    CHECK_FAILS(weir_tensor_alias(whole, &view, WEIR_F64, &part), WEIR_INVALID_ARGUMENT, "f64");
    CHECK_OK(weir_tensor_alias(whole, &view, WEIR_TYPE_INVALID, &part));
    CHECK_OK(weir_event_create(device, 0, &event));
    CHECK_FAILS(weir_tensor_add_event(whole, event), WEIR_FAILED_PRECONDITION, "not recorded");

    gate *held = close_gate(writer);
    CHECK_OK(weir_stream_fill32(writer, view.buffer, 4, 4, 77));
    CHECK_OK(weir_stream_record_event(writer, event));
    CHECK_OK(weir_tensor_add_event(whole, event));
    weir_event_release(event);
    weir_tensor_release(whole);
    CHECK_EQUAL(weir_tensor_query(part), WEIR_NOT_READY);
    CHECK_OK(weir_stream_clone_tensor(reader, part, device, &clone));
    CHECK_EQUAL(weir_tensor_query(clone), WEIR_NOT_READY);
    open_gate(held);
    check_tensor(clone, (int32_t[]){2, 77, 0}, 12);

    weir_tensor_release(clone);
    weir_tensor_release(part);
    weir_stream_release(reader);
    weir_stream_release(writer);
    producer_finish(lender);
}

int main(void)
{
    RUN_ON_DEVICES(a_quick_deleter_runs_within_the_release);
    RUN_ON_DEVICES(aliases_and_clones_wait_for_the_same_work);
    return tap_finish();
}
