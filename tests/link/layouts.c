#include "tests/link/layouts.h"

#include <stdlib.h>

enum {
    AXES = 5
};

array_shape random_shape(rng *random)
{
    static const weir_type types[] = {WEIR_U8, WEIR_BF16, WEIR_F32, WEIR_C128};
    array_shape shape;
    shape.layers = rng_between(random, 1, MOST_LAYERS);
    shape.tokens = rng_between(random, 0, MOST_TOKENS);
    shape.heads = rng_between(random, 1, 3);
    shape.width = rng_chance(random, 50) ? 8 : rng_between(random, 1, 9);
    shape.type = types[rng_below(random, COUNT_OF(types))];
    return shape;
}

static void shuffle(rng *random, int64_t *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = rng_below(random, i + 1);
        items[i] = i == other ? 0 : items[other];
        items[other] = (int64_t)i;
    }
}

/* Gives the axes any order, gaps and directions, and returns the bytes that they take. */
static size_t lay_out(rng *random, weir_view *view)
{
    const bool dense = rng_chance(random, 35);
    int64_t order[AXES];
    int64_t size = view->element_size;
    shuffle(random, order, AXES);
    for (int i = AXES; i-- > 0;) {
        const int64_t axis = dense ? i : order[i];
        const bool reversed = !dense && view->shape[axis] > 0 && rng_chance(random, 15);
        view->strides[axis] = reversed ? -size : size;
        view->offset += reversed ? (size_t)((view->shape[axis] - 1) * size) : 0;
        size *= GREATER(view->shape[axis], 1) + (!dense && rng_chance(random, 20));
    }
    return (size_t)size;
}

static void list_slots(held_array *array, rng *random, bool holes)
{
    weir_page_table *table = &array->payload.table;
    const bool of_slots = rng_chance(random, 25);
    const int64_t unit = of_slots ? 1 : array->whole.shape[2];
    const size_t count = (size_t)(array->whole.shape[1] * array->whole.shape[2] / unit);
    shuffle(random, array->entries, count);
    for (size_t i = 0; holes && i < count; i++)
        array->entries[i] = rng_chance(random, 20) ? -1 : array->entries[i];
    *table = (weir_page_table){array->entries, .skip = rng_below(random, 3), .type = WEIR_S64,
                               .flags = of_slots ? WEIR_TABLE_OF_SLOTS : 0};
    for (int64_t token = 0; token < array->shape.tokens; token++) {
        const int64_t at = token + (int64_t)table->skip;
        const int64_t entry = array->entries[at / unit];
        array->slots[token] = entry < 0 ? -1 : entry * unit + at % unit;
    }
    if (rng_chance(random, 30)) {
        table->entries = NULL;
        table->buffer = new_buffer(weir_buffer_device(array->whole.buffer), WEIR_MEMORY_DEVICE,
                                   sizeof array->entries);
        write_buffer(table->buffer, 0, array->entries, sizeof array->entries);
    }
}

void hold_array(held_array *array, rng *random, weir_device *device, array_shape shape, bool holes)
{
    const bool paged = rng_chance(random, 60);
    const int64_t slots = paged ? rng_between(random, 1, 16) : shape.tokens;
    const int64_t pages = paged ? (shape.tokens + 2) / slots + 2 : 1;
    *array = (held_array){shape,
                          {sizeof array->payload, .type = shape.type},
                          {NULL,
                           0,
                           weir_type_size(shape.type),
                           AXES,
                           {shape.layers, pages, slots, shape.heads, shape.width}}};
    const size_t size = lay_out(random, &array->whole);
    array->whole.buffer = new_buffer(
        device,
        rng_chance(random, 60) ? WEIR_MEMORY_DEVICE : (weir_memory)rng_between(random, 1, 2), size);
    array->bytes = malloc(size);
    CHECK(array->bytes);
    rng_fill(random, array->bytes, size);
    write_buffer(array->whole.buffer, 0, array->bytes, size);
    for (int64_t layer = 0; layer < shape.layers; layer++) {
        array->views[layer] = array->whole;
        CHECK_OK(weir_view_at(&array->views[layer], 0, layer));
    }
    if (paged) {
        CHECK_OK(
            weir_pages_create(array->views, (size_t)shape.layers, 0, 1, &array->payload.pages));
        array->payload.count = (size_t)shape.tokens;
        list_slots(array, random, holes);
        return;
    }
    const bool one_view = rng_chance(random, 50);
    array->payload.views = one_view ? &array->whole : array->views;
    array->payload.view_count = one_view ? 1 : (size_t)shape.layers;
    for (int64_t token = 0; token < shape.tokens; token++)
        array->slots[token] = token;
}

void set_elements(held_array *array, uint64_t seed, bool written)
{
    const array_shape *shape = &array->shape;
    const weir_view *whole = &array->whole;
    const int64_t row = shape->heads * shape->width;
    for (int64_t i = 0; i < shape->layers * shape->tokens * row; i++) {
        const int64_t slot = array->slots[i / row % shape->tokens];
        const int64_t index[AXES] = {i / row / shape->tokens, slot / whole->shape[2],
                                     slot % whole->shape[2], i % row / shape->width,
                                     i % shape->width};
        int64_t offset = (int64_t)whole->offset;
        for (size_t axis = 0; axis < AXES; axis++)
            offset += index[axis] * whole->strides[axis];
        if (slot >= 0)
            rng_fill(&(rng){seed << 32 | (uint64_t)i}, array->bytes + offset, whole->element_size);
    }
    if (written)
        write_buffer(whole->buffer, 0, array->bytes, weir_buffer_size(whole->buffer));
}

void check_array(const held_array *array)
{
    const size_t size = weir_buffer_size(array->whole.buffer);
    void *found = malloc(size);
    CHECK(found);
    read_buffer(array->whole.buffer, 0, found, size);
    CHECK_BYTES(found, array->bytes, size);
    free(found);
}

void free_array(held_array *array)
{
    weir_pages_release(array->payload.pages);
    weir_buffer_release(array->payload.table.buffer);
    weir_buffer_release(array->whole.buffer);
    free(array->bytes);
}
