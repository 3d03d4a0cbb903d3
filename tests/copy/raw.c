/* Uploads and downloads by raw pointer, and mapped files. */
#include "tests/copy/world.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <weir/debug.h>

enum {
    SHORT_UPLOAD = 256 << 10,
    LONG_COPY = 9 << 20,
    VERY_LONG_COPY = 33 << 20
};

static void round_trip(world *place, const area *remote, unsigned char *host, size_t size)
{
    rng_fill(&place->random, host, size);
    memcpy(remote->model + 5, host, size);
    CHECK_OK(weir_stream_upload(place->stream, remote->buffer, 5, host, size));
    memset(host, 0x5a, size + 2);
    CHECK_OK(weir_stream_download(place->stream, host + 1, remote->buffer, 2, size));
    CHECK_BYTES(host + 1, remote->model + 2, size);
    CHECK(host[0] == 0x5a && host[size + 1] == 0x5a);
}

static void bytes_go_up_and_come_back(weir_device *device)
{
    static const size_t sizes[] = {
        0, 1, 4097, SHORT_UPLOAD + 1, LONG_COPY + 777, VERY_LONG_COPY + 777};
    for (memory_kind kind = ON_DEVICE; kind < MEMORY_KINDS; kind++) {
        const size_t count = COUNT_OF(sizes) - (kind == ON_DEVICE ? 0 : kind == PAGEABLE ? 1 : 2);
        unsigned char *host = must_allocate(sizes[count - 1] + 2);
        world place;
        world_begin(&place, device, kind);
        const area *remote = world_add(&place, kind, sizes[count - 1] + 16);
        for (size_t i = 0; i < count; i++)
            round_trip(&place, remote, host, sizes[i]);
        free(host);
        world_end(&place);
    }
}

static void a_raw_pointer_may_be_pinned(weir_device *device)
{
    const size_t size = SHORT_UPLOAD + 100;
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, size + 2);
    world place;
    world_begin(&place, device, 1);
    round_trip(&place, world_add(&place, ON_DEVICE, size + 16), weir_buffer_host_address(pinned),
               size);
    weir_buffer_release(pinned);
    world_end(&place);
}

static void a_short_upload_does_not_wait(weir_device *device)
{
    char bytes[] = "first";
    world place;
    world_begin(&place, device, 1);
    const area *dst = world_add(&place, ON_DEVICE, 32);
    gate *closed = close_gate(place.stream);
    const weir_status first = weir_stream_upload(place.stream, dst->buffer, 0, bytes, 5);
    strcpy(bytes, "later");
    const weir_status second = weir_stream_upload(place.stream, dst->buffer, 3, bytes, 5);
    open_gate(closed);
    CHECK(first == WEIR_OK && second == WEIR_OK);
    memcpy(dst->model, "firlater", 8);
    world_end(&place);
}

static void a_mapped_file_is_a_source(weir_device *device)
{
    const size_t size = 1 << 20;
    const weir_wrap_options read_only = {sizeof read_only, WEIR_BUFFER_READ_ONLY};
    weir_view src = {NULL, 0, 4, 2, {512, 512}, {4, 2048}};
    weir_view dst = {NULL, 0, 4, 2, {512, 512}, {2048, 4}};
    FILE *file = tmpfile();
    world place;
    world_begin(&place, device, 1);
    const area *plain = world_add(&place, ON_DEVICE, size);
    const area *turned = world_add(&place, ON_DEVICE, size);
    rng_fill(&place.random, plain->model, size);
    CHECK(file && fwrite(plain->model, 1, size, file) == size && fflush(file) == 0);
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    CHECK(mapping != MAP_FAILED);

    CHECK_OK(weir_stream_upload(place.stream, plain->buffer, 0, mapping, size));
    CHECK_OK(weir_buffer_wrap(device, mapping, size, &read_only, &src.buffer));
    dst.buffer = turned->buffer;
    CHECK_OK(weir_stream_copy_view(place.stream, &dst, &src, NULL));
    weir_buffer_release(src.buffer);
    walk_view(&src, plain->model, turned->model, false);
    world_end(&place);
    munmap(mapping, size);
    fclose(file);
}

static weir_status fail_on_purpose(void *user)
{
    (void)user;
    return weir_error_set(WEIR_IO_ERROR, 0, "the disk is gone");
}

static void failures_reach_the_caller(weir_device *device)
{
    static char bytes[3 * SHORT_UPLOAD];
    world place;
    world_begin(&place, device, 1);
    weir_buffer *buffer = world_add(&place, ON_DEVICE, sizeof bytes)->buffer;
    CHECK_FAILS(weir_stream_upload(place.stream, buffer, 1, bytes, sizeof bytes), WEIR_OUT_OF_RANGE,
                "destination");
    CHECK_FAILS(weir_stream_download(place.stream, NULL, buffer, 0, 1), WEIR_INVALID_ARGUMENT,
                "dst");
    CHECK_OK(weir_stream_add_callback(place.stream, fail_on_purpose, NULL, NULL));
    CHECK_FAILS(weir_stream_download(place.stream, bytes, buffer, 0, sizeof bytes), WEIR_IO_ERROR,
                "the disk is gone");
    CHECK_EQUAL(weir_stream_copy(place.stream, buffer, 0, buffer, 0, 0), WEIR_IO_ERROR);
    CHECK_OK(weir_stream_clear_failure(place.stream));
    world_end(&place);
}

static void *pointer_to(const area *memory)
{
    void *host = weir_buffer_host_address(memory->buffer);
    return host ? host : weir_buffer_device_address(memory->buffer);
}

/* A backend with only the required functions cannot tell what a pointer points to. */
static void need_known_pointers(weir_device *device)
{
    weir_pointer_info info = {sizeof info};
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 1);
    CHECK_OK(weir_device_describe_pointer(device, weir_buffer_device_address(buffer), &info));
    weir_buffer_release(buffer);
    if (info.memory != WEIR_MEMORY_DEVICE)
        tap_skip("%s cannot tell what a pointer points to", weir_device_name(device));
}

static void rows_go_between_any_pointers(weir_device *device)
{
    need_known_pointers(device);
    for (unsigned seed = 0; seed < ON_STRANGER * ON_STRANGER; seed++) {
        world place;
        world_begin(&place, device, seed);
        const area *dst = world_add(&place, seed / ON_STRANGER, 9000);
        const area *src = world_add(&place, seed % ON_STRANGER, 9000);
        char *to = pointer_to(dst);
        const char *from = pointer_to(src);
        CHECK_OK(weir_stream_memcpy(place.stream, to + 1, from + 2, 999));
        CHECK_OK(weir_stream_memcpy_2d(place.stream, to + 1500, 70, from, 100, 33, 40));
        CHECK_OK(weir_stream_memset(place.stream, to + 5001, 0x1a7, 77));
        CHECK_OK(weir_stream_memset_2d(place.stream, to + 6000, 70, 9, 33, 40));
        CHECK_OK(weir_stream_memcpy(place.stream, NULL, NULL, 0));
        CHECK_FAILS(weir_stream_memcpy_2d(place.stream, to, 70, from, 32, 33, 2),
                    WEIR_INVALID_ARGUMENT, "the source: rows of 33 bytes");
        memcpy(dst->model + 1, src->model + 2, 999);
        memset(dst->model + 5001, 0xa7, 77);
        for (size_t row = 0; row < 40; row++) {
            memcpy(dst->model + 1500 + 70 * row, src->model + 100 * row, 33);
            memset(dst->model + 6000 + 70 * row, 9, 33);
        }
        world_end(&place);
    }
}

/* Long enough for worker threads to share, with a last chunk that is not whole. */
static void many_rows_go_up_and_come_back(weir_device *device)
{
    enum {
        ROWS = 17001,
        WIDTH = 1000,
        HOST_PITCH = 1003,
        DEVICE_PITCH = 1024
    };
    need_known_pointers(device);
    world place;
    world_begin(&place, device, 1);
    const area *remote = world_add(&place, ON_DEVICE, (size_t)ROWS * DEVICE_PITCH);
    unsigned char *host = must_allocate((size_t)ROWS * HOST_PITCH);
    unsigned char *back = must_allocate((size_t)ROWS * HOST_PITCH);
    rng_fill(&place.random, host, (size_t)ROWS * HOST_PITCH);
    memcpy(back, host, (size_t)ROWS * HOST_PITCH);
    for (size_t row = 0; row < ROWS; row++) {
        memcpy(remote->model + row * DEVICE_PITCH, host + row * HOST_PITCH, WIDTH);
        memset(back + row * HOST_PITCH, 0, WIDTH);
    }
    CHECK_OK(weir_stream_memcpy_2d(place.stream, pointer_to(remote), DEVICE_PITCH, host, HOST_PITCH,
                                   WIDTH, ROWS));
    CHECK_OK(weir_stream_memcpy_2d(place.stream, back, HOST_PITCH, pointer_to(remote), DEVICE_PITCH,
                                   WIDTH, ROWS));
    CHECK_BYTES(back, host, (size_t)ROWS * HOST_PITCH);
    free(host);
    free(back);
    world_end(&place);
}

static void memcpy_is_done_with_pageable_memory_on_return(weir_device *device)
{
    need_known_pointers(device);
    world place;
    world_begin(&place, device, 1);
    const area *remote = world_add(&place, ON_DEVICE, 200 * sizeof(int));
    int *values = pointer_to(remote);
    int back[200];
    for (int i = 0; i < 200; i++)
        CHECK_OK(weir_stream_memcpy(place.stream, &values[i], &i, sizeof i));
    CHECK_OK(weir_stream_memcpy(place.stream, back, values, sizeof back));
    for (int i = 0; i < 200; i++)
        CHECK_EQUAL(back[i], i);
    memcpy(remote->model, back, sizeof back);
    world_end(&place);
}

static void memcpy_does_not_wait_for_pinned_memory(weir_device *device)
{
    const size_t size = 2 << 20;
    need_known_pointers(device);
    world place;
    world_begin(&place, device, 1);
    const area *src = world_add(&place, PINNED, size);
    const area *remote = world_add(&place, ON_DEVICE, size);
    const area *dst = world_add(&place, PINNED, 4);
    gate *closed = close_gate(place.stream);
    const weir_status outcomes[] = {
        weir_stream_memcpy(place.stream, pointer_to(remote), pointer_to(src), size),
        weir_stream_memset(place.stream, pointer_to(remote), 7, 2),
        weir_stream_memcpy(place.stream, pointer_to(dst), pointer_to(remote), 4)};
    open_gate(closed);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        CHECK_OK(outcomes[i]);
    memcpy(remote->model, src->model, size);
    memset(remote->model, 7, 2);
    memcpy(dst->model, remote->model, 4);
    world_end(&place);
}

static void the_checker_sees_uploads_and_downloads(weir_device *device)
{
    const weir_device_options options = {sizeof options, WEIR_DEVICE_CHECK_RACES};
    weir_device *checked;
    char byte;
    CHECK_OK(weir_device_open(weir_device_name(device), &options, &checked));
    weir_stream *one = new_stream(checked);
    weir_stream *other = new_stream(checked);
    weir_buffer *first = new_buffer(checked, WEIR_MEMORY_DEVICE, 8);
    weir_buffer *second = new_buffer(checked, WEIR_MEMORY_DEVICE, 8);
    weir_buffer *pinned = new_buffer(checked, WEIR_MEMORY_PINNED, 8);
    CHECK_OK(weir_stream_zero(other, first, 0, 8));
    CHECK_EQUAL(weir_stream_download(one, &byte, first, 0, 1), WEIR_RACE);
    CHECK_OK(weir_stream_synchronize(other));

    /* The checker does not know that the gate keeps the two apart, but ThreadSanitizer does. */
    gate *closed = close_yielding_gate(other);
    CHECK_OK(weir_stream_copy(other, pinned, 0, first, 0, 8));
    CHECK_OK(weir_stream_upload(one, second, 0, weir_buffer_host_address(pinned), 8));
    CHECK_FAILS(weir_stream_synchronize(one), WEIR_RACE, "upload");
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(other));
    weir_buffer_release(first);
    weir_buffer_release(second);
    weir_buffer_release(pinned);
    weir_stream_release(one);
    weir_stream_release(other);
    weir_device_release(checked);
}

static weir_status await_flag(void *flag)
{
    while (!*(atomic_bool *)flag)
        sched_yield();
    return WEIR_OK;
}

/* A CUDA driver has one thread for all callbacks, which the other stream's occupies. */
static void pageable_copies_need_no_callback_of_the_driver(weir_device *device)
{
    if (strncmp(weir_device_name(device), "cuda", strlen("cuda")) != 0)
        tap_skip("only CUDA's streams have queues of their own, and share that thread");
    atomic_bool released = false;
    world place;
    world_begin(&place, device, 1);
    const area *src = world_add(&place, PAGEABLE, 4096);
    const area *remote = world_add(&place, ON_DEVICE, 4096);
    weir_stream *other = new_stream(device);
    CHECK_OK(weir_stream_copy(place.stream, remote->buffer, 0, src->buffer, 0, 1));
    CHECK_OK(weir_stream_add_callback(other, await_flag, &released, NULL));
    weir_status status = WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < 128; i++)
        status = weir_stream_copy(place.stream, remote->buffer, 32 * i, src->buffer, 32 * i, 32);
    if (status == WEIR_OK)
        status = weir_stream_synchronize_for(place.stream, UINT64_C(10000000000));
    released = true;
    CHECK_OK(weir_stream_synchronize(other));
    CHECK_OK(status);
    weir_stream_release(other);
    memcpy(remote->model, src->model, 4096);
    world_end(&place);
}

int main(void)
{
    RUN_ON_DEVICES(pageable_copies_need_no_callback_of_the_driver);
    RUN_EVERYWHERE(rows_go_between_any_pointers);
    RUN_EVERYWHERE(many_rows_go_up_and_come_back);
    RUN_EVERYWHERE(memcpy_is_done_with_pageable_memory_on_return);
    RUN_EVERYWHERE(memcpy_does_not_wait_for_pinned_memory);
    RUN_EVERYWHERE(bytes_go_up_and_come_back);
    RUN_EVERYWHERE(a_raw_pointer_may_be_pinned);
    RUN_ON_DEVICES(a_short_upload_does_not_wait);
    RUN_EVERYWHERE(a_mapped_file_is_a_source);
    RUN_ON_DEVICES(failures_reach_the_caller);
    RUN_ON_DEVICES(the_checker_sees_uploads_and_downloads);
    return tap_finish();
}
