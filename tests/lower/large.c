/* Selects, and gathers and scatters of columns, on arrays large enough to fill a GPU. */
#include "tests/lower/harness.h"
#include "tests/support/random.h"

#include <stdio.h>
#include <string.h>

enum {
    ROWS = 301,
    COLUMNS = 523,
    CHOSEN = 277
};

static const weir_type types[] = {WEIR_U8, WEIR_F16, WEIR_S32, WEIR_F64};

static unsigned char *add_random(array_list *inputs, size_t size)
{
    unsigned char *bytes = add_array(inputs, size);
    rng_fill(&(rng){size + inputs->count}, bytes, size);
    return bytes;
}

/* Frees the inputs. */
static void check_run(weir_device *device, const char *text, array_list *inputs, array expected)
{
    tap_context("%s", text);
    weir_plan *plan = lower(text, NULL);
    array_list results = run_plan(plan, device, NULL, inputs);
    CHECK_EQUAL(results.items[0].size, expected.size);
    CHECK_BYTES(results.items[0].bytes, expected.bytes, expected.size);
    free_arrays(&results);
    free_arrays(inputs);
    weir_plan_release(plan);
}

static void check_select(weir_device *device, weir_type type)
{
    const size_t size = weir_type_size(type), count = (size_t)ROWS * COLUMNS;
    char shape[32], text[512];
    (void)snprintf(shape, sizeof shape, "%s[%d,%d]", weir_type_name(type), ROWS, COLUMNS);
    (void)snprintf(text, sizeof text,
                   "HloModule m\nENTRY e { m = pred[%d,%d] parameter(0) x = %s parameter(1)\n"
                   "  row = %s[%d] parameter(2) y = %s broadcast(row), dimensions={1}\n"
                   "  ROOT r = %s select(m, x, y) }",
                   ROWS, COLUMNS, shape, weir_type_name(type), COLUMNS, shape, shape);
    array_list inputs = {0}, expected = {0};
    unsigned char *mask = add_random(&inputs, count);
    const unsigned char *x = add_random(&inputs, count * size);
    const unsigned char *row = add_random(&inputs, COLUMNS * size);
    unsigned char *out = add_array(&expected, count * size);
    for (size_t at = 0; at < count; at++) {
        mask[at] %= 2;
        memcpy(out + at * size, mask[at] ? x + at * size : row + at % COLUMNS * size, size);
    }
    check_run(device, text, &inputs, expected.items[0]);
    free_arrays(&expected);
}

static void elements_are_selected(weir_device *device)
{
    for (size_t at = 0; at < COUNT_OF(types); at++)
        check_select(device, types[at]);
}

/* `x[:, i, :]`, or `x[:, i, :] = u`, in which the last of equal indices wins. */
static void check_columns(weir_device *device, weir_type type, int depth, bool scatters)
{
    const size_t size = weir_type_size(type) * (size_t)depth;
    const int rows = ROWS / depth;
    char whole[32], part[32], root[256], text[768];
    (void)snprintf(whole, sizeof whole, "%s[%d,%d,%d]", weir_type_name(type), rows, COLUMNS, depth);
    (void)snprintf(part, sizeof part, "%s[%d,%d,%d]", weir_type_name(type), rows, CHOSEN, depth);
    if (scatters)
        (void)snprintf(root, sizeof root,
                       "%s scatter(x, i, u), update_window_dims={0,2}, inserted_window_dims={1}, "
                       "scatter_dims_to_operand_dims={1}, to_apply=f",
                       whole);
    else
        (void)snprintf(root, sizeof root,
                       "%s gather(x, i), offset_dims={0,2}, collapsed_slice_dims={1}, "
                       "start_index_map={1}, slice_sizes={%d,1,%d}",
                       part, rows, depth);
    (void)snprintf(text, sizeof text,
                   "HloModule m\nf { a = %s[] parameter(0) ROOT b = %s[] parameter(1) }\n"
                   "ENTRY e { x = %s parameter(0) i = s32[%d] parameter(1) u = %s parameter(2)\n"
                   "  ROOT r = %s, index_vector_dim=1 }",
                   weir_type_name(type), weir_type_name(type), whole, CHOSEN, part, root);
    array_list inputs = {0}, expected = {0};
    const unsigned char *x = add_random(&inputs, size * COLUMNS * (size_t)rows);
    uint32_t *indices = (void *)add_random(&inputs, CHOSEN * sizeof *indices);
    const unsigned char *u = add_random(&inputs, size * CHOSEN * (size_t)rows);
    unsigned char *out = add_array(&expected, inputs.items[scatters ? 0 : 2].size);
    memcpy(out, x, expected.items[0].size);
    for (size_t at = 0; at < CHOSEN * (size_t)rows; at++) {
        const size_t chosen = at / CHOSEN * COLUMNS + (indices[at % CHOSEN] %= COLUMNS);
        if (scatters)
            memcpy(out + chosen * size, u + at * size, size);
        else
            memcpy(out + at * size, x + chosen * size, size);
    }
    check_run(device, text, &inputs, expected.items[0]);
    free_arrays(&expected);
}

static void columns_are_gathered_and_scattered(weir_device *device)
{
    static const int depths[] = {1, 3, 8, 21};
    for (size_t at = 0; at < COUNT_OF(types); at++) {
        for (size_t i = 0; i < COUNT_OF(depths); i++) {
            check_columns(device, types[at], depths[i], false);
            check_columns(device, types[at], depths[i], true);
        }
    }
}

int main(void)
{
    RUN_ON_DEVICES(elements_are_selected);
    RUN_ON_DEVICES(columns_are_gathered_and_scattered);
    return tap_finish();
}
