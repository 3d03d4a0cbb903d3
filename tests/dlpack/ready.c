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

static weir_status set_second(weir_stream *stream, void *tensor)
{
    return weir_stream_fill32(stream, describe(tensor).view.buffer, 4, 4, 77);
}

static weir_status set_second_and_fail(weir_stream *stream, void *tensor)
{
    CHECK_OK(set_second(stream, tensor));
    return fail_call(NULL);
}

static void a_sharing_stream_is_ordered_both_ways(weir_device *device)
{
    producer *lender;
    weir_tensor *tensor = import_eight(device, 0, &lender);
    weir_stream *ours = new_stream(device);
    weir_stream *theirs = new_stream(device);
    weir_shared_tensor shared = {tensor, NULL, WEIR_SHARING_STREAM};
    CHECK_FAILS(weir_stream_enqueue_shared(ours, &shared, 1, NULL, NULL, NULL),
                WEIR_INVALID_ARGUMENT, "entry 0");
    shared.stream = theirs;

    gate *held = close_gate(theirs);
    CHECK_OK(weir_stream_enqueue_shared(ours, &shared, 1, set_second, tensor, NULL));
    CHECK_EQUAL(weir_stream_synchronize_for(ours, 10000000), WEIR_TIMED_OUT);
    open_gate(held);
    held = close_gate(ours);
    CHECK_FAILS(weir_stream_enqueue_shared(ours, &shared, 1, set_second_and_fail, tensor, NULL),
                WEIR_IO_ERROR, "the disk is full");
    CHECK_EQUAL(weir_stream_synchronize_for(theirs, 10000000), WEIR_TIMED_OUT);
    open_gate(held);

    shared = (weir_shared_tensor){tensor, NULL, WEIR_SHARING_HOST};
    CHECK_OK(weir_stream_enqueue_shared(ours, &shared, 1, set_second, tensor, NULL));
    CHECK_OK(weir_stream_query(ours));
    check_tensor(tensor, (int32_t[]){0, 77, 2, 3, 4, 5, 6, 7}, 32);
    weir_tensor_release(tensor);
    weir_stream_release(theirs);
    weir_stream_release(ours);
    producer_finish(lender);
}

static void unshared_work_waits_only_for_the_first_values(weir_device *device)
{
    const weir_tensor_info layout = {sizeof layout, .shape = {WEIR_F4E2M1FN, 1, {8}},
                                     .strides = {1}, .lanes = 2};
    weir_dlpack_device label;
    if (weir_device_to_dlpack(device, WEIR_MEMORY_DEVICE, &label) != WEIR_OK)
        tap_skip("%s", weir_error_message());
    weir_stream *first = new_stream(device);
    /* HIP's streams share queues, but only within a priority. */
    const weir_stream_options apart = {sizeof apart, .priority = WEIR_PRIORITY_HIGHEST};
    weir_stream *second;
    CHECK_OK(weir_stream_create(device, &apart, &second));
    for (weir_sharing sharing = WEIR_SHARING_NONE; sharing <= WEIR_SHARING_NEW; sharing++) {
        weir_shared_tensor shared = {NULL, NULL, sharing};
        CHECK_OK(weir_tensor_allocate(device, WEIR_MEMORY_DEVICE, NULL, &layout, &shared.tensor));
        CHECK_EQUAL(weir_buffer_size(describe(shared.tensor).view.buffer), 8);
        gate *held = close_gate(first);
        CHECK_OK(weir_stream_enqueue_shared(first, &shared, 1, set_second, shared.tensor, NULL));
        shared.sharing = WEIR_SHARING_NONE;
        CHECK_OK(weir_stream_enqueue_shared(second, &shared, 1, NULL, NULL, NULL));
        if (sharing == WEIR_SHARING_NEW)
            CHECK_EQUAL(weir_stream_synchronize_for(second, 10000000), WEIR_TIMED_OUT);
        else
            CHECK_OK(weir_stream_synchronize(second));
        CHECK_EQUAL(weir_tensor_query(shared.tensor), WEIR_NOT_READY);
        open_gate(held);
        CHECK_OK(weir_tensor_synchronize(shared.tensor));
        weir_tensor_release(shared.tensor);
    }
    weir_stream_release(second);
    weir_stream_release(first);
}

int main(void)
{
    RUN_ON_DEVICES(a_quick_deleter_runs_within_the_release);
    RUN_ON_DEVICES(aliases_and_clones_wait_for_the_same_work);
    RUN_ON_DEVICES(a_sharing_stream_is_ordered_both_ways);
    RUN_ON_DEVICES(unshared_work_waits_only_for_the_first_values);
    return tap_finish();
}
