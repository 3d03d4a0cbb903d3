#include "tests/copy/world.h"

#include "tests/copy/discrete.h"

#include <stdio.h>
#include <stdlib.h>

static void (*running_test)(weir_device *device);

static void run_discrete(void *name)
{
    weir_device *device = open_discrete(name);
    running_test(device);
    weir_device_release(device);
}

void run_everywhere(const char *name, void (*test)(weir_device *device))
{
    static char device[] = "discrete:0";
    const char *chosen = getenv("WEIR_TEST_DEVICES");
    char title[200];
    run_on_devices(name, test);
    if (chosen && !strstr(chosen, "discrete"))
        return;
    snprintf(title, sizeof title, "%s on %s", name, device);
    running_test = test;
    tap_run_with(title, run_discrete, device);
}

void *must_allocate(size_t size)
{
    void *memory = malloc(size + 1);
    CHECK(memory);
    return memory;
}

void world_begin(world *place, weir_device *device, uint64_t seed)
{
    tap_context("seed %llu", (unsigned long long)seed);
    *place = (world){device, new_stream(device), {seed}};
}

static weir_device *open_other(weir_device *device, memory_kind kind)
{
    const char *name = weir_device_name(device);
    const char *backend;
    char sibling[64];
    weir_device *other;
    if (kind == ON_STRANGER)
        return open_device(strncmp(name, "minimal", strlen("minimal")) == 0 ? "host" : "minimal");
    CHECK_OK(weir_device_query_text(device, WEIR_DEVICE_BACKEND, &backend));
    snprintf(sibling, sizeof sibling, "%s:%d", backend, strstr(name, ":1") ? 0 : 1);
    return weir_device_open(sibling, NULL, &other) == WEIR_OK ? other : weir_device_retain(device);
}

static weir_buffer *new_of_kind(weir_device *device, memory_kind kind, size_t size)
{
    weir_buffer *buffer;
    if (kind == ON_DEVICE || kind == PINNED)
        return new_buffer(device, kind == PINNED ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE, size);
    if (kind == PAGEABLE) {
        const weir_wrap_options options = {sizeof options, 0, free, must_allocate(size)};
        CHECK_OK(weir_buffer_wrap(device, options.user, size, &options, &buffer));
        return buffer;
    }
    weir_device *other = open_other(device, kind);
    buffer = new_buffer(other, WEIR_MEMORY_DEVICE, size);
    weir_device_release(other);
    return buffer;
}

area *world_add_bytes(world *place, memory_kind kind, const void *bytes, size_t size)
{
    CHECK(place->area_count < MAX_AREAS);
    area *added = &place->areas[place->area_count++];
    *added = (area){new_of_kind(place->device, kind, size), must_allocate(size), size};
    if (bytes)
        memcpy(added->model, bytes, size);
    else
        rng_fill(&place->random, added->model, size);
    write_buffer(added->buffer, 0, added->model, size);
    return added;
}

area *world_add(world *place, memory_kind kind, size_t size)
{
    return world_add_bytes(place, kind, NULL, size);
}

unsigned char *world_model(const world *place, const weir_buffer *buffer)
{
    for (size_t i = 0; i < place->area_count; i++)
        if (place->areas[i].buffer == buffer)
            return place->areas[i].model;
    FAIL("the buffer is not of this world");
}

void world_check(world *place)
{
    CHECK_OK(weir_stream_synchronize(place->stream));
    for (size_t i = 0; i < place->area_count; i++) {
        const area *next = &place->areas[i];
        unsigned char *actual = must_allocate(next->size);
        read_buffer(next->buffer, 0, actual, next->size);
        CHECK_BYTES(actual, next->model, next->size);
        free(actual);
    }
}

void world_end(world *place)
{
    world_check(place);
    for (size_t i = 0; i < place->area_count; i++) {
        weir_buffer_release(place->areas[i].buffer);
        free(place->areas[i].model);
    }
    weir_stream_release(place->stream);
}

memory_kind random_kind(world *place)
{
    static const memory_kind kinds[] = {ON_DEVICE, ON_DEVICE,  ON_DEVICE,  ON_DEVICE, ON_DEVICE,
                                        ON_DEVICE, PINNED,     PINNED,     PINNED,    PAGEABLE,
                                        PAGEABLE,  ON_SIBLING, ON_STRANGER};
    return kinds[rng_below(&place->random, COUNT_OF(kinds))];
}

weir_copy_options plain_options(world *place)
{
    place->report = (weir_copy_report){sizeof place->report};
    return (weir_copy_options){.struct_size = sizeof(weir_copy_options), .report = &place->report};
}

weir_copy_options random_options(world *place)
{
    rng *random = &place->random;
    weir_copy_options options = plain_options(place);
    if (rng_chance(random, 10))
        options.flags |= WEIR_COPY_NO_KERNELS;
    if (rng_chance(random, 40))
        options.staging_bytes = (size_t)rng_between(random, 1, 40000);
    if (rng_chance(random, 15))
        options.max_multiprocessors = 1 + rng_below(random, 3);
    if (rng_chance(random, 25))
        options.staging_threads = 1 + rng_below(random, 3);
    if (rng_chance(random, 10))
        options.max_bytes_per_second = (uint64_t)rng_between(random, 1 << 28, INT64_C(1) << 34);
    return options;
}

size_t random_layout(rng *random, weir_view *view, bool may_repeat)
{
    uint32_t order[WEIR_MAX_RANK];
    const bool shuffled = rng_chance(random, 60);
    const bool tidy = rng_chance(random, 50);
    for (uint32_t i = 0; i < view->rank; i++) {
        const uint32_t other = shuffled ? rng_below(random, i + 1) : i;
        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
    int64_t size = view->element_size;
    view->offset = tidy ? 16 * rng_below(random, 3) : rng_below(random, 40);
    const size_t start = view->offset;
    for (uint32_t i = view->rank; i-- > 0;) {
        const uint32_t axis = order[i];
        if (!tidy && rng_chance(random, 20))
            size += rng_between(random, 1, 3) * (rng_chance(random, 80) ? view->element_size : 1);
        view->strides[axis] = may_repeat && rng_chance(random, 8) ? 0 : size;
        if (view->strides[axis] != 0)
            size *= GREATER(view->shape[axis], 1);
        if (rng_chance(random, tidy ? 3 : 15) && view->shape[axis] > 0) {
            view->offset += (size_t)((view->shape[axis] - 1) * view->strides[axis]);
            view->strides[axis] = -view->strides[axis];
        }
    }
    return start + (size_t)size + (rng_chance(random, 50) ? 0 : rng_below(random, 40));
}

size_t view_size(const weir_view *view)
{
    size_t size = view->element_size;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        size *= (size_t)view->shape[axis];
    return size;
}

void walk_view(const weir_view *view, unsigned char *base, unsigned char *dense, bool scatter)
{
    int64_t index[WEIR_MAX_RANK] = {0};
    int64_t offset = (int64_t)view->offset;
    const size_t size = view_size(view);
    for (size_t at = 0; at < size; at += view->element_size) {
        memcpy(scatter ? base + offset : dense + at, scatter ? dense + at : base + offset,
               view->element_size);
        for (uint32_t axis = view->rank; axis-- > 0;) {
            offset += view->strides[axis];
            if (++index[axis] < view->shape[axis])
                break;
            offset -= index[axis] * view->strides[axis];
            index[axis] = 0;
        }
    }
}

void model_view_copy(const world *place, const weir_view *dst, const weir_view *src)
{
    unsigned char *dense = must_allocate(view_size(src));
    walk_view(src, world_model(place, src->buffer), dense, false);
    walk_view(dst, world_model(place, dst->buffer), dense, true);
    free(dense);
}
