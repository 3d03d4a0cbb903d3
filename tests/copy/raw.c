/* Uploads and downloads by raw pointer, and mapped files. */
#include "hal/copy/tuning.h"
#include "tests/copy/world.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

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
    static const size_t sizes[] = {0, 1, 4097, WR_MIN_THREAD_CHUNK + 1, 3 * WR_THREAD_CHUNK + 777};
    for (memory_kind kind = ON_DEVICE; kind < MEMORY_KINDS; kind++) {
        const size_t count = WR_COUNT(sizes) - (kind != ON_DEVICE && kind != PAGEABLE);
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
    const size_t size = WR_THREAD_CHUNK + 100;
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
    static char bytes[3 * WR_MIN_THREAD_CHUNK];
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

int main(void)
{
    RUN_EVERYWHERE(bytes_go_up_and_come_back);
    RUN_EVERYWHERE(a_raw_pointer_may_be_pinned);
    RUN_ON_DEVICES(a_short_upload_does_not_wait);
    RUN_EVERYWHERE(a_mapped_file_is_a_source);
    RUN_ON_DEVICES(failures_reach_the_caller);
    return tap_finish();
}
