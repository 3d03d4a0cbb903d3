/* Transfers and their events. */
#include "bindings/pjrt/layout.h"
#include "tests/pjrt/caller.h"
#include "tests/support/faults.h"
#include "tests/support/minimal.h"
#include "tests/support/random.h"

#include <semaphore.h>
#include <stdlib.h>

enum {
    MOST_AXES = 3,
    MOST_BYTES = 5 * 5 * 5 * 16,
    ROOM = 8192, /* On each side of the first element. */
    TYPE_NUMBERS = 34
};

static const uint8_t sample[] = {1, 2, 3, 4, 5, 6, 7, 8};

/* A random array with random strides: negative, zero, and not whole elements. */
typedef struct example {
    int type;
    weir_shape shape;
    int64_t strides[MOST_AXES];
    size_t element_size;
    size_t count;
} example;

static example make_example(rng *random, int type)
{
    example made = {type};
    int64_t extents[MOST_AXES];
    const size_t rank = rng_below(random, MOST_AXES + 1);
    for (size_t axis = 0; axis < rank; axis++) {
        extents[axis] = rng_chance(random, 4) ? 0 : rng_between(random, 1, 5);
        made.strides[axis] = rng_between(random, -400, 400) * rng_chance(random, 90);
    }
    CHECK_OK(wr_pjrt_read_shape(type, extents, rank, NULL, &made.shape));
    made.element_size = weir_type_size(made.shape.type);
    made.count = wr_pjrt_element_count(&made.shape);
    return made;
}

/* Gathers into column-major order, keeping only the bits that a narrow element has. */
static void gather(const example *from, const uint8_t *first, uint8_t *dst)
{
    const uint32_t bits = weir_type_bits(from->shape.type);
    for (size_t i = 0; i < from->count; i++, dst += from->element_size) {
        int64_t offset = 0;
        int64_t rest = (int64_t)i;
        for (uint32_t axis = 0; axis < from->shape.rank; rest /= from->shape.dimensions[axis++])
            offset += rest % from->shape.dimensions[axis] * from->strides[axis];
        memcpy(dst, first + offset, from->element_size);
        if (bits < 8)
            *dst &= (uint8_t)((1U << bits) - 1);
    }
}

static void check_column_major(void *buffer, const example *wanted, const uint8_t *expected)
{
    static const int64_t ascending[] = {0, 1, 2};
    static uint8_t actual[MOST_BYTES];
    const wr_pjrt_layout layout = {.numbers = ascending, .count = wanted->shape.rank};
    wr_pjrt_download_args args = {.object = buffer, .layout = &layout};
    CHECK_EQUAL(ask_int(WR_PJRT_Buffer_ElementType, buffer), wanted->type);
    CHECK_OK(CALL(Buffer_ToHostBuffer, args));
    CHECK_EQUAL(args.size, wanted->count * wanted->element_size);
    args.data = memset(actual, 0xee, sizeof actual);
    CHECK_OK(CALL(Buffer_ToHostBuffer, args));
    CHECK_OK(finish_event(args.done));
    CHECK_BYTES(actual, expected, args.size);
}

static void *any_memory(rng *random, session in)
{
    const wr_pjrt_list_args list = ask_list(WR_PJRT_Client_AddressableMemories, in.client);
    return ((void *const *)list.items)[rng_below(random, list.count)];
}

static void make_round_trip(session in, rng *random, int type)
{
    static uint8_t host[2 * ROOM];
    static uint8_t expected[MOST_BYTES];
    const example array = make_example(random, type);
    rng_fill(random, host, sizeof host);
    gather(&array, host + ROOM, expected);
    wr_pjrt_upload_args args = {.object = in.client,
                                host + ROOM,
                                type,
                                array.shape.dimensions,
                                array.shape.rank,
                                array.strides,
                                array.shape.rank,
                                (int)rng_below(random, 4),
                                .memory = any_memory(random, in)};
    CHECK_OK(CALL(Client_BufferFromHostBuffer, args));
    if (args.semantics != WR_PJRT_ONLY_DURING_CALL)
        CHECK_OK(act(WR_PJRT_Event_Await, args.done_with_data));
    memset(host, 0, sizeof host);
    CHECK_OK(finish_event(args.done_with_data));

    wr_pjrt_copy_args copy = {.object = args.result, .target = any_memory(random, in)};
    CHECK_OK(CALL(Buffer_CopyToMemory, copy));
    destroy_buffer(args.result);
    CHECK(ask_pointer(WR_PJRT_Buffer_Memory, copy.result) == copy.target);
    check_column_major(copy.result, &array, expected);
    destroy_buffer(copy.result);
}

static void any_array_goes_through_any_memories_and_back(weir_device *device)
{
    const session in = open_session(device);
    for (unsigned seed = 0; seed < tap_cases(10) * TYPE_NUMBERS; seed++) {
        const int type = (int)(seed % TYPE_NUMBERS);
        tap_context("seed %u", seed);
        if (type != 0 && type != TYPE_TOKEN)
            make_round_trip(in, &(rng){seed}, type);
    }
    close_session(in);
}

static void narrow_elements_are_stored_low_bits_first(weir_device *device)
{
    const session in = open_session(device);
    const int64_t extent = 5;
    uint8_t bytes[2];
    wr_pjrt_upload_args args = {
        .object = in.client, sample, TYPE_U4, &extent, 1, .device = in.device};
    CHECK_OK(CALL(Client_BufferFromHostBuffer, args));
    CHECK_OK(finish_event(args.done_with_data));
    wr_pjrt_raw_download_args raw = {.object = args.result, bytes, 1, 2};
    CHECK_OK(CALL(Buffer_CopyRawToHost, raw));
    CHECK_OK(finish_event(raw.done));
    CHECK_BYTES(bytes, "\x43\x05", 2);
    raw.size = 3;
    CHECK_FAILS(CALL(Buffer_CopyRawToHost, raw), WEIR_OUT_OF_RANGE, "a buffer of 3");
    destroy_buffer(args.result);
    close_session(in);
}

typedef struct notice {
    sem_t given;
    atomic_int count;
    weir_status status;
} notice;

static void give_notice(void *error, void *user)
{
    notice *told = user;
    told->status = take_error(error);
    told->count++;
    sem_post(&told->given);
}

static void ask_for_notice(void *event, notice *told)
{
    wr_pjrt_on_ready_args args = {.object = event, give_notice, told};
    *told = (notice){0};
    CHECK(sem_init(&told->given, 0, 0) == 0);
    CHECK_OK(CALL(Event_OnReady, args));
}

static weir_status await_notice(notice *told)
{
    CHECK(sem_wait(&told->given) == 0);
    CHECK_EQUAL(told->count, 1);
    return told->status;
}

static void nothing_waits_for_a_pending_buffer(weir_device *device)
{
    const session in = open_session(device);
    uint8_t early[sizeof sample];
    uint8_t late[sizeof sample] = {0};
    static notice told[3];
    void *ready = upload_bytes(in, sample, sizeof sample);
    download(ready, early, sizeof early);

    gate *closed = hold_uploads(in);
    wr_pjrt_copy_args copy = {.object = upload_bytes(in, sample, sizeof sample), in.device};
    CHECK_OK(CALL(Buffer_CopyToDevice, copy));
    wr_pjrt_download_args args = {.object = copy.result, .data = late, .size = sizeof late};
    CHECK_OK(CALL(Buffer_ToHostBuffer, args));
    ask_for_notice(args.done, &told[0]);
    ask_for_notice(args.done, &told[1]);
    if (wr_pjrt_is_host(device)) /* A driver may have one thread for all callbacks. */
        download(ready, early, sizeof early);
    const bool pending = !is_ready(copy.result) && told[0].count == 0 &&
                         act(WR_PJRT_Event_Error, args.done) == WEIR_FAILED_PRECONDITION;
    destroy_buffer(copy.object);
    destroy_buffer(copy.result);
    open_gate(closed);

    CHECK(pending);
    CHECK_OK(await_notice(&told[0]));
    CHECK_OK(await_notice(&told[1]));
    CHECK_BYTES(late, sample, sizeof sample);
    ask_for_notice(args.done, &told[2]);
    CHECK_EQUAL(told[2].count, 1);
    CHECK_OK(act(WR_PJRT_Event_Error, args.done));
    CHECK_OK(finish_event(args.done));
    destroy_buffer(ready);
    close_session(in);
}

static weir_status fail_in_stream(void *user)
{
    (void)user;
    return weir_error_set(WEIR_IO_ERROR, 0, "the disk is on fire");
}

static void a_failure_reaches_its_events_and_no_later_ones(weir_device *device)
{
    const session in = open_session(device);
    uint8_t bytes[sizeof sample];
    static notice told;
    gate *closed = hold_uploads(in);
    weir_stream *parent = borrow_upload_stream(in);
    CHECK_OK(weir_stream_add_callback(parent, fail_in_stream, NULL, NULL));
    weir_stream_release(parent);
    wr_pjrt_copy_args copy = {.object = upload_bytes(in, sample, sizeof sample), in.device};
    CHECK_OK(CALL(Buffer_CopyToDevice, copy));
    void *event = ask_pointer(WR_PJRT_Buffer_ReadyEvent, copy.result);
    ask_for_notice(event, &told);
    open_gate(closed);

    CHECK_EQUAL(await_notice(&told), WEIR_DRIVER_ERROR);
    CHECK(ask_flag(WR_PJRT_Event_IsReady, event));
    CHECK_FAILS(act(WR_PJRT_Event_Error, event), WEIR_DRIVER_ERROR, "on fire");
    CHECK_FAILS(finish_event(event), WEIR_DRIVER_ERROR, "on fire");
    destroy_buffer(copy.result);
    CHECK_FAILS(CALL(Buffer_CopyToDevice, copy), WEIR_DRIVER_ERROR, "on fire");
    destroy_buffer(copy.object);

    void *healthy = upload_bytes(in, sample, sizeof sample);
    download(healthy, bytes, sizeof bytes);
    CHECK_BYTES(bytes, sample, sizeof sample);
    destroy_buffer(healthy);
    close_session(in);
}

static void check_refused(wr_pjrt_upload_args args, weir_status status, const char *words)
{
    CHECK_FAILS(CALL(Client_BufferFromHostBuffer, args), status, words);
    CHECK(!args.result && !args.done_with_data);
}

#define REFUSED(change, status, words)                                                             \
    do {                                                                                           \
        wr_pjrt_upload_args changed = good;                                                        \
        changed.change;                                                                            \
        check_refused(changed, status, words);                                                     \
    } while (0)

static void bad_transfers_are_refused(void)
{
    weir_device *host = open_device("host");
    const session in = open_session(host);
    const int64_t extents[] = {2, 4};
    const int64_t negative[] = {2, -4};
    const int64_t huge[] = {INT64_MAX, INT64_MAX};
    const wr_pjrt_layout tiled = {.numbers = (int64_t[]){1, 0}, .count = 2, .tile_count = 1};
    const wr_pjrt_layout repeated = {.numbers = (int64_t[]){1, 1}, .count = 2};
    const wr_pjrt_upload_args good = {.object = in.client,
                                      sample,
                                      TYPE_U8,
                                      extents,
                                      2,
                                      (int64_t[]){4, 1},
                                      2,
                                      .device = in.device};
    REFUSED(type = TYPE_TOKEN, WEIR_UNSUPPORTED, "type 23");
    REFUSED(type = TYPE_NUMBERS, WEIR_UNSUPPORTED, "type 34");
    REFUSED(rank = 17, WEIR_INVALID_ARGUMENT, "17 axes");
    REFUSED(dimensions = NULL, WEIR_INVALID_ARGUMENT, "no sizes");
    REFUSED(dimensions = negative, WEIR_INVALID_ARGUMENT, "-4");
    REFUSED(strides = huge, WEIR_INVALID_ARGUMENT, "address space");
    REFUSED(stride_count = 1, WEIR_INVALID_ARGUMENT, "1 axes");
    REFUSED(data = NULL, WEIR_INVALID_ARGUMENT, "no data");
    REFUSED(semantics = 4, WEIR_INVALID_ARGUMENT, "semantics");
    REFUSED(device = NULL, WEIR_INVALID_ARGUMENT, "a device or a memory");
    REFUSED(layout = &tiled, WEIR_UNSUPPORTED, "tiled");
    REFUSED(layout = &repeated, WEIR_INVALID_ARGUMENT, "repeated");

    uint8_t bytes[sizeof sample - 1];
    wr_pjrt_download_args args = {
        .object = upload_bytes(in, sample, sizeof sample), .data = bytes, .size = sizeof bytes};
    CHECK_FAILS(CALL(Buffer_ToHostBuffer, args), WEIR_INVALID_ARGUMENT, "needs 8");
    args.layout =
        &(wr_pjrt_layout){.numbers = (int64_t[]){-1}, .count = 1, .kind = WR_PJRT_STRIDED};
    CHECK_FAILS(CALL(Buffer_ToHostBuffer, args), WEIR_INVALID_ARGUMENT, "negative stride");
    destroy_buffer(args.object);
    close_session(in);
    weir_device_release(host);
}

/* The host arrays are freed at once, so a sanitizer sees any work that a failure leaves queued. */
static weir_status move_all_ways(void *type)
{
    const wr_pjrt_option option = text_option("backend", "minimal");
    wr_pjrt_create_args create = {.options = &option, .option_count = 1};
    WR_PJRT_TRY(CALL(Client_Create, create));
    void *const *devices = ask_list(WR_PJRT_Client_Devices, create.result).items;
    uint8_t *bytes = memcpy(malloc(sizeof sample), sample, sizeof sample);
    wr_pjrt_upload_args up = {.object = create.result,
                              bytes,
                              *(int *)type,
                              &(int64_t){4},
                              1,
                              &(int64_t){2},
                              1,
                              .device = devices[0]};
    weir_status status = CALL(Client_BufferFromHostBuffer, up);
    wr_pjrt_copy_args copy = {.object = up.result, devices[1]};
    if (status == WEIR_OK)
        status = CALL(Buffer_CopyToDevice, copy);
    wr_pjrt_download_args down = {.object = copy.result, .data = bytes, .size = 4};
    if (status == WEIR_OK)
        status = CALL(Buffer_ToHostBuffer, down);
    if (status == WEIR_OK)
        status = finish_event(down.done);
    if (status == WEIR_OK)
        CHECK_BYTES(bytes, "\1\3\5\7", 4);
    free(bytes);
    CHECK_OK(act(WR_PJRT_Event_Destroy, up.done_with_data));
    destroy_buffer(up.result);
    destroy_buffer(copy.result);
    CHECK_OK(act(WR_PJRT_Client_Destroy, create.result));
    return status;
}

static void any_allocation_may_fail(void)
{
    minimal_register();
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, move_all_ways, &(int){TYPE_U8}) > 10);
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, move_all_ways, &(int){TYPE_U4}) > 10);
}

int main(void)
{
    RUN(any_allocation_may_fail);
    RUN(bad_transfers_are_refused);
    RUN_ON_DEVICES(any_array_goes_through_any_memories_and_back);
    RUN_ON_DEVICES(narrow_elements_are_stored_low_bits_first);
    RUN_ON_DEVICES(nothing_waits_for_a_pending_buffer);
    RUN_ON_DEVICES(a_failure_reaches_its_events_and_no_later_ones);
    return tap_finish();
}
