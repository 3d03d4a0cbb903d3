/* Importing: layouts, types, copies, ordering, lifetimes and malformed tensors. */
#include "tests/dlpack/producer.h"
#include "tests/support/devices.h"

#include <weir/copy.h>

#define OPTIONS(...) (&(weir_import_options){sizeof(weir_import_options), __VA_ARGS__})
#define NUMBERS(...) (const int32_t[]){__VA_ARGS__}, sizeof((const int32_t[]){__VA_ARGS__})
#define LIST(...) ((const int64_t[]){__VA_ARGS__})

/* Imports, checks the bytes and whether they were copied, and sees the tensor returned. */
static void check_import(producer *lender, const weir_import_options *options, bool copied,
                         const void *expected, size_t size)
{
    weir_tensor *tensor;
    CHECK_OK(producer_import(lender, options, &tensor));
    CHECK_EQUAL((describe(tensor).flags & WEIR_TENSOR_COPIED) != 0, copied);
    check_tensor(tensor, expected, size);
    weir_tensor_release(tensor);
    producer_finish(lender);
}

static void check_refused(producer *lender, const weir_import_options *options, weir_status status,
                          const char *words)
{
    weir_tensor *tensor;
    CHECK_FAILS(producer_import(lender, options, &tensor), status, words);
    producer_finish(lender);
}

static producer *reversed_columns(weir_device *device)
{
    producer *lender = producer_create(device, 2, LIST(3, 2), LIST(-1, 10));
    lender->managed.tensor.byte_offset = 12;
    return lender;
}

static void any_strides_come_in_as_a_view(weir_device *device)
{
    const weir_import_options *never = OPTIONS(.copy = WEIR_COPY_NEVER);
    check_import(reversed_columns(device), never, false, NUMBERS(3, 13, 2, 12, 1, 11));
    check_import(producer_create(device, 2, LIST(2, 2), LIST(0, 5)), never, false,
                 NUMBERS(0, 5, 0, 5));
    check_import(producer_create(device, 2, LIST(2, 2), NULL), never, false, NUMBERS(0, 1, 2, 3));
    check_import(producer_create(device, 0, NULL, NULL), never, false, NUMBERS(0));

    producer *empty = producer_create(device, 2, LIST(0, 3), LIST(INT64_MAX, INT64_MIN));
    empty->managed.tensor.data = NULL;
    check_import(empty, never, false, "", 0);
}

static void requirements_are_met_by_a_copy(weir_device *device)
{
    const weir_import_options *dense = OPTIONS(.flags = WEIR_IMPORT_DENSE);
    check_import(reversed_columns(device), dense, true, NUMBERS(3, 13, 2, 12, 1, 11));
    check_import(producer_create(device, 3, LIST(1, 2, 1), LIST(77, 1, -9)), dense, false,
                 NUMBERS(0, 1));
    check_import(reversed_columns(device), OPTIONS(.alignment = 4), false,
                 NUMBERS(3, 13, 2, 12, 1, 11));
    check_import(reversed_columns(device), OPTIONS(.alignment = 8), true,
                 NUMBERS(3, 13, 2, 12, 1, 11));
    check_import(producer_create(device, 1, LIST(2), NULL), OPTIONS(.copy = WEIR_COPY_ALWAYS), true,
                 NUMBERS(0, 1));
    check_refused(reversed_columns(device), OPTIONS(.alignment = 16, .copy = WEIR_COPY_NEVER),
                  WEIR_FAILED_PRECONDITION, "not aligned");
}

static void a_tensor_moves_to_and_from_the_host(weir_device *device)
{
    weir_device *host = open_device("host");
    weir_tensor *tensor;
    check_import(reversed_columns(device), OPTIONS(.device = host), device != host,
                 NUMBERS(3, 13, 2, 12, 1, 11));
    producer *lender = reversed_columns(host);
    CHECK_OK(producer_import(lender, OPTIONS(.device = device), &tensor));
    CHECK(weir_buffer_device(describe(tensor).view.buffer) == device);
    check_tensor(tensor, NUMBERS(3, 13, 2, 12, 1, 11));
    weir_tensor_release(tensor);
    CHECK_OK(weir_device_drain(device));
    producer_finish(lender);
    weir_device_release(host);
}

static void an_overriding_device_type_is_kept(weir_device *device)
{
    producer *lender = producer_create(device, 1, LIST(2), NULL);
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, 8);
    weir_tensor *tensor;
    CHECK_OK(weir_tensor_create(&(weir_view){pinned, 0, 4}, WEIR_S32, &tensor));
    const int32_t pinned_type = describe(tensor).device.type;
    weir_tensor_release(tensor);

    lender->managed.tensor.data = weir_buffer_host_address(pinned);
    lender->managed.tensor.device = (weir_dlpack_device){WR_DL_CPU};
    CHECK_OK(producer_import(lender, OPTIONS(.device_type = pinned_type), &tensor));
    CHECK_EQUAL(describe(tensor).device.type, pinned_type);
    CHECK(weir_buffer_device(describe(tensor).view.buffer) == device);
    weir_tensor_release(tensor);
    producer_finish(lender);
    weir_buffer_release(pinned);
}

static producer *of_fp4(weir_device *device, int32_t rank, const int64_t *shape,
                        const int64_t *strides)
{
    producer *lender = producer_create(device, rank, shape, strides);
    lender->managed.tensor.type = (weir_dlpack_type){WR_DL_F4E2M1FN, 4, 1};
    write_buffer(lender->memory, 0, "abcdefghijkl", 12);
    return lender;
}

static void narrow_types_take_their_true_size(weir_device *device)
{
    const weir_import_options *dense = OPTIONS(.flags = WEIR_IMPORT_DENSE);
    check_import(of_fp4(device, 1, LIST(6), NULL), NULL, false, "abc", 3);
    check_import(of_fp4(device, 2, LIST(3, 3), NULL), OPTIONS(.copy = WEIR_COPY_ALWAYS), true,
                 "abcde", 5);
    check_import(of_fp4(device, 2, LIST(2, 4), LIST(10, 1)), dense, true, "abfg", 4);
    check_import(of_fp4(device, 2, LIST(2, 2), LIST(1, 3)), OPTIONS(.copy = WEIR_COPY_ALWAYS), true,
                 "abc", 3);
    check_refused(of_fp4(device, 2, LIST(2, 2), LIST(1, 3)), dense, WEIR_UNSUPPORTED, "packed");

    producer *lender = of_fp4(device, 1, LIST(6), NULL);
    lender->managed.tensor.type.lanes = 2;
    check_import(lender, NULL, false, "abcdef", 6);
    lender = of_fp4(device, 1, LIST(6), NULL);
    lender->managed.flags = WR_DL_PADDED;
    check_import(lender, NULL, false, "abcdef", 6);
    lender = of_fp4(device, 1, LIST(5), NULL);
    lender->managed.tensor.type = (weir_dlpack_type){WR_DL_F6E2M3FN, 6, 1};
    check_import(lender, NULL, false, "abcd", 4);
}

static void a_read_only_tensor_is_no_destination(weir_device *device)
{
    producer *lender = producer_create(device, 1, LIST(4), NULL);
    weir_stream *stream = new_stream(device);
    weir_tensor *tensor;
    lender->managed.flags = WR_DL_READ_ONLY;
    CHECK_OK(producer_import(lender, NULL, &tensor));
    CHECK(weir_stream_zero(stream, describe(tensor).view.buffer, 0, 4) != WEIR_OK);
    check_tensor(tensor, NUMBERS(0, 1, 2, 3));
    weir_tensor_release(tensor);
    weir_stream_release(stream);
    producer_finish(lender);
}

static void work_waits_for_the_producer_and_the_deleter_for_the_work(weir_device *device)
{
    producer *lender = producer_create(device, 1, LIST(2), NULL);
    weir_stream *theirs = new_stream(device);
    weir_stream *ours = new_stream(device);
    weir_buffer *result = new_buffer(device, WEIR_MEMORY_DEVICE, 8);
    weir_tensor *tensor;
    int32_t found[2];
    gate *slow = close_gate(theirs);
    CHECK_OK(weir_stream_fill32(theirs, lender->memory, 0, 8, 77));
    CHECK_OK(producer_import(lender, OPTIONS(.stream = theirs), &tensor));
    CHECK_OK(weir_stream_wait_tensor(ours, tensor));
    CHECK_OK(weir_stream_copy(ours, result, 0, describe(tensor).view.buffer, 0, 8));
    CHECK_EQUAL(weir_tensor_query(tensor), WEIR_NOT_READY);
    CHECK_EQUAL(weir_tensor_synchronize_for(tensor, 1000), WEIR_TIMED_OUT);
    weir_tensor_release(tensor);
    CHECK_EQUAL(weir_stream_synchronize_for(ours, 20000000), WEIR_TIMED_OUT);
    CHECK_EQUAL(lender->deletions, 0);

    open_gate(slow);
    producer_finish(lender);
    read_buffer(result, 0, found, sizeof found);
    CHECK(found[0] == 77 && found[1] == 77);
    weir_buffer_release(result);
    weir_stream_release(ours);
    weir_stream_release(theirs);
}

static void malformed_tensors_are_refused_and_returned(weir_device *device)
{
#define CHECK_SPOILED(change, status, words)                                                       \
    do {                                                                                           \
        producer *lender = producer_create(device, 2, LIST(2, 2), LIST(2, 1));                     \
        lender->change;                                                                            \
        check_refused(lender, NULL, status, words);                                                \
    } while (0)
    CHECK_SPOILED(managed.version.major = 2, WEIR_UNSUPPORTED, "version 2.0");
    CHECK_SPOILED(managed.tensor.rank = -1, WEIR_MALFORMED, "rank -1");
    CHECK_SPOILED(managed.tensor.rank = 17, WEIR_LIMIT_EXCEEDED, "rank 17");
    CHECK_SPOILED(managed.tensor.shape = NULL, WEIR_MALFORMED, "no shape");
    CHECK_SPOILED(managed.tensor.data = NULL, WEIR_MALFORMED, "no data");
    CHECK_SPOILED(managed.tensor.byte_offset = UINT64_MAX, WEIR_MALFORMED, "address space");
    CHECK_SPOILED(managed.tensor.type.lanes = 0, WEIR_MALFORMED, "no lanes");
    CHECK_SPOILED(managed.tensor.type.bits = 24, WEIR_UNSUPPORTED, "code 0 with 24 bits");
    CHECK_SPOILED(managed.tensor.device.type = 7, WEIR_UNSUPPORTED, "device type 7");
    CHECK_SPOILED(shape[1] = -2, WEIR_MALFORMED, "negative size");
    CHECK_SPOILED(shape[0] = INT64_MAX, WEIR_MALFORMED, "overflows");
    CHECK_SPOILED(strides[0] = INT64_MIN, WEIR_MALFORMED, "overflow");
}

static void types_map_both_ways(void)
{
    int mapped = 0;
    for (int number = 0; number < 64; number++) {
        weir_dlpack_type theirs;
        weir_type ours;
        if (weir_type_to_dlpack((weir_type)number, &theirs) != WEIR_OK)
            continue;
        CHECK_OK(weir_type_from_dlpack(theirs, &ours));
        CHECK_EQUAL(ours, number);
        mapped++;
    }
    CHECK_EQUAL(mapped, 32);
}

/* PyTorch exports such a tensor as NULL plus its offset. */
static void a_tensor_without_storage_is_refused(weir_device *device)
{
    producer *lender = producer_create(device, 1, LIST(8), NULL);
    lender->managed.tensor.data = (void *)4096;
    check_refused(lender, NULL, WEIR_MALFORMED, "no storage");
}

static void a_stride_may_wrap_within_an_allocation(weir_device *device)
{
    for (int shift = 0; shift <= 40; shift += 40) {
        const int64_t step = INT64_C(1) << shift;
        producer *lender = producer_create(device, 1, LIST(3), LIST((INT64_C(1) << 62) - step));
        weir_pointer_info info = {sizeof info};
        lender->managed.tensor.byte_offset = 8;
        CHECK_OK(weir_device_describe_pointer(device, lender->managed.tensor.data, &info));
        if (step == 1 && info.size > 0)
            check_import(lender, NULL, false, NUMBERS(2, 1, 0));
        else
            check_refused(lender, NULL, WEIR_MALFORMED, "strides overflow");
    }
}

int main(void)
{
    RUN(types_map_both_ways);
    RUN_ON_DEVICES(any_strides_come_in_as_a_view);
    RUN_ON_DEVICES(requirements_are_met_by_a_copy);
    RUN_ON_DEVICES(a_tensor_moves_to_and_from_the_host);
    RUN_ON_DEVICES(an_overriding_device_type_is_kept);
    RUN_ON_DEVICES(narrow_types_take_their_true_size);
    RUN_ON_DEVICES(a_read_only_tensor_is_no_destination);
    RUN_ON_DEVICES(work_waits_for_the_producer_and_the_deleter_for_the_work);
    RUN_ON_DEVICES(malformed_tensors_are_refused_and_returned);
    RUN_ON_DEVICES(a_tensor_without_storage_is_refused);
    RUN_ON_DEVICES(a_stride_may_wrap_within_an_allocation);
    return tap_finish();
}
