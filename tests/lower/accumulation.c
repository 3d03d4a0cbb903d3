/* Scatters that combine rows of integers: their values in any memory, and that they are one launch.
 */
#include "hal/base/evaluate.h"
#include "hal/core/device.h"
#include "hal/tensor/type.h"
#include "tests/lower/harness.h"
#include "tests/support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 7,
    UPDATES = 60
};

typedef struct combiner {
    const char *opcode;
    weir_operator op;
} combiner;

static const combiner combiners[] = {
    {"maximum", WEIR_OP_MAXIMUM},   {"minimum", WEIR_OP_MINIMUM},
    {"and", WEIR_OP_AND},           {"or", WEIR_OP_OR},
    {"xor", WEIR_OP_XOR},           {"add", WEIR_OP_ADD},
    {"multiply", WEIR_OP_MULTIPLY}, {"subtract", WEIR_OP_SUBTRACT}};

/* The array is donated. With `swapped` the combiner takes the update first. */
static weir_plan *lower_scatter(const char *opcode, weir_type type, int width, bool swapped)
{
    const char *name = weir_type_name(type);
    char text[1024];
    (void)snprintf(text, sizeof text,
                   "HloModule m, input_output_alias={ {}: (0, {}) }\n"
                   "f { a = %s[] parameter(0) b = %s[] parameter(1) ROOT c = %s[] %s(%s) }\n"
                   "ENTRY e { x = %s[%d,%d] parameter(0) i = s32[%d] parameter(1)\n"
                   "  u = %s[%d,%d] parameter(2)\n"
                   "  ROOT r = %s[%d,%d] scatter(x, i, u), update_window_dims={1}, "
                   "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
                   "index_vector_dim=1, to_apply=f }",
                   name, name, name, opcode, swapped ? "b, a" : "a, b", name, ROWS, width, UPDATES,
                   name, UPDATES, width, name, ROWS, width);
    return lower(text, NULL);
}

typedef struct scatter_case {
    const combiner *combiner;
    weir_type type;
    int width;
    bool swapped;
    weir_memory memory; /* Of the array. */
    size_t misalignment;
} scatter_case;

static void combine_naively(const scatter_case *c, unsigned char *x, const int32_t *rows,
                            const unsigned char *updates)
{
    const size_t size = weir_type_size(c->type);
    const unsigned bits = 8 * (unsigned)size;
    const bool is_signed = wr_type_is_signed(c->type);
    for (int i = 0; i < UPDATES; i++) {
        for (int k = 0; k < c->width && rows[i] >= 0 && rows[i] < ROWS; k++) {
            unsigned char *element = x + (size_t)(rows[i] * c->width + k) * size;
            const int64_t both[] = {
                wr_load_integer(element, bits, is_signed),
                wr_load_integer(updates + (size_t)(i * c->width + k) * size, bits, is_signed)};
            const int64_t value =
                wr_apply(c->combiner->op, bits, is_signed, both[c->swapped], both[!c->swapped]);
            memcpy(element, &value, size);
        }
    }
}

static unsigned char *random_elements(rng *random, const scatter_case *c, size_t size)
{
    unsigned char *bytes = malloc(size);
    CHECK(bytes);
    rng_fill(random, bytes, size);
    for (size_t at = 0; at < size; at++) {
        bytes[at] &= c->type == WEIR_PRED ? 1 : 0xff;
        bytes[at] |= c->combiner->op == WEIR_OP_MULTIPLY; /* Or all products would end as 0. */
    }
    return bytes;
}

/* Returns the launches of a run. */
static uint64_t check_scatter(weir_device *device, rng *random, const scatter_case *c)
{
    const size_t row = (size_t)c->width * weir_type_size(c->type);
    unsigned char *x = random_elements(random, c, ROWS * row);
    unsigned char *updates = random_elements(random, c, UPDATES * row);
    unsigned char *got = malloc(ROWS * row);
    int32_t rows[UPDATES];
    CHECK(got);
    for (int i = 0; i < UPDATES; i++)
        rows[i] = (int32_t)rng_between(random, -1, ROWS);

    weir_buffer *whole = new_buffer(device, c->memory, c->misalignment + ROWS * row + 4);
    weir_buffer *buffers[] = {NULL, new_buffer(device, WEIR_MEMORY_DEVICE, sizeof rows),
                              new_buffer(device, WEIR_MEMORY_DEVICE, UPDATES * row)};
    CHECK_OK(weir_buffer_slice(whole, c->misalignment, ROWS * row, &buffers[0]));
    write_buffer(buffers[0], 0, x, ROWS * row);
    write_buffer(buffers[1], 0, rows, sizeof rows);
    write_buffer(buffers[2], 0, updates, UPDATES * row);

    weir_plan *plan = lower_scatter(c->combiner->opcode, c->type, c->width, c->swapped);
    weir_stream *stream = new_stream(device);
    weir_executable *executable;
    weir_executable_info info = {.struct_size = sizeof info};
    CHECK_OK(weir_plan_prepare(plan, device, NULL, &executable));
    CHECK_OK(weir_executable_describe(executable, &info));
    CHECK_OK(weir_stream_run(stream, executable, &(weir_run){sizeof(weir_run), buffers, 3}));
    CHECK_OK(weir_stream_synchronize(stream));
    read_buffer(buffers[0], 0, got, ROWS * row);
    combine_naively(c, x, rows, updates);
    CHECK_BYTES(got, x, ROWS * row);

    weir_executable_release(executable);
    weir_stream_release(stream);
    weir_plan_release(plan);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        weir_buffer_release(buffers[i]);
    weir_buffer_release(whole);
    free(got);
    free(updates);
    free(x);
    return info.launches;
}

static void rows_of_any_width_take_one_launch(weir_device *device)
{
    static const weir_type types[] = {WEIR_PRED, WEIR_S8,  WEIR_U8,  WEIR_S16, WEIR_U16,
                                      WEIR_S32,  WEIR_U32, WEIR_S64, WEIR_U64};
    static const int widths[] = {1, 3, 5, 64, 301};
    const bool has_kernels = wr_device_has(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    rng random = {1};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        const size_t count = types[t] == WEIR_PRED ? 5 : COUNT_OF(combiners);
        for (const combiner *f = combiners; f < combiners + count; f++) {
            const scatter_case c = {f, types[t], widths[rng_below(&random, COUNT_OF(widths))],
                                    f->op != WEIR_OP_SUBTRACT && rng_chance(&random, 50)};
            tap_context("%s of %s[%d]", f->opcode, weir_type_name(c.type), c.width);
            const uint64_t launches = check_scatter(device, &random, &c);
            if (has_kernels)
                CHECK_EQUAL(launches, 1);
        }
    }
}

static void the_array_may_be_anywhere(weir_device *device)
{
    static const weir_memory memories[] = {WEIR_MEMORY_DEVICE, WEIR_MEMORY_PINNED,
                                           WEIR_MEMORY_PAGEABLE};
    rng random = {2};
    for (size_t i = 0; i < 4 * COUNT_OF(memories); i++) {
        const scatter_case c = {&combiners[5], i % 2 ? WEIR_S32 : WEIR_U8, 9,
                                .memory = memories[i / 4], .misalignment = i / 2 % 2};
        tap_context("case %zu", i);
        check_scatter(device, &random, &c);
    }
}

/* `update - element` depends on the order. */
static void other_combiners_keep_their_order(weir_device *device)
{
    rng random = {3};
    for (int width = 2; width <= 8; width *= 2)
        check_scatter(device, &random, &(scatter_case){&combiners[7], WEIR_S32, width, true});
}

int main(void)
{
    RUN_ON_DEVICES(rows_of_any_width_take_one_launch);
    RUN_ON_DEVICES(the_array_may_be_anywhere);
    RUN_ON_DEVICES(other_combiners_keep_their_order);
    return tap_finish();
}
