#include "tests/wire/specimen.h"

#include "tests/support/tap.h"

#include <string.h>
#include <weir/builder.h>

enum {
    ROW_BYTES = SPECIMEN_COLUMNS * sizeof(int32_t)
};

static const int64_t shuffle[SPECIMEN_ROWS] = {5, 0, 7, 2, 2, 6, 1, 3};
static const int32_t constants[2][SPECIMEN_COLUMNS] = {{1, 0, 3, 4}, {-5, 6, -7, 8}};

typedef struct specimen {
    weir_builder *b;
    weir_slice rows, order, out, constant, flag;
    weir_index n;
} specimen;

static weir_index number(const specimen *s, int64_t value)
{
    return weir_index_constant(s->b, value);
}

static weir_slice part(const specimen *s, int64_t which)
{
    return weir_slice_at(s->b, s->out, 0, number(s, which));
}

static weir_slice row(const specimen *s, weir_slice array, weir_index which)
{
    return weir_slice_at(s->b, array, 0, which);
}

static void declare(specimen *s)
{
    const weir_shape matrix = {WEIR_S32, 2, {SPECIMEN_ROWS, SPECIMEN_COLUMNS}};
    weir_plan_buffer_options options = {sizeof options, WEIR_PLAN_BUFFER_MAY_OVERLAP};
    s->rows = weir_builder_buffer(s->b, "rows", WEIR_ROLE_INPUT, &matrix, &options);
    options = (weir_plan_buffer_options){sizeof options, .memory = WEIR_MEMORY_PINNED};
    s->order = weir_builder_buffer(s->b, "order \xff", WEIR_ROLE_INPUT,
                                   &(weir_shape){WEIR_S32, 1, {SPECIMEN_ROWS}}, &options);
    s->out = weir_builder_buffer(
        s->b, "out", WEIR_ROLE_OUTPUT,
        &(weir_shape){WEIR_S32, 3, {SPECIMEN_PARTS, SPECIMEN_ROWS, SPECIMEN_COLUMNS}}, NULL);
    options = (weir_plan_buffer_options){sizeof options, 0, (uint32_t[]){0, 1}, constants};
    s->constant = weir_builder_buffer(s->b, "constant", WEIR_ROLE_CONSTANT,
                                      &(weir_shape){WEIR_S32, 2, {SPECIMEN_COLUMNS, 2}}, &options);
    s->flag = weir_builder_buffer(s->b, "flag", WEIR_ROLE_SCRATCH, &(weir_shape){WEIR_PRED}, NULL);
    s->n = weir_builder_parameter(s->b, "n", 0, SPECIMEN_ROWS);
}

/* Parts 0 and 1, all in XLA's own messages. */
static void add_xla_thunks(const specimen *s)
{
    weir_builder_fill(s->b, s->out, NULL, NULL);
    weir_builder_fill(s->b, part(s, 1), &(int32_t){-2}, NULL);
    weir_builder_annotate(s->b,
                          &(weir_thunk_options){sizeof(weir_thunk_options), "shuffle", 100, 2});
    const weir_index i = weir_builder_begin_loop(s->b, number(s, SPECIMEN_ROWS));
    weir_builder_copy(s->b, row(s, part(s, 0), i),
                      row(s, s->rows, weir_index_table(s->b, shuffle, SPECIMEN_ROWS, i)), NULL);
    weir_builder_end(s->b);
    weir_builder_begin_conditional(s->b, weir_index_load(s->b, row(s, s->order, number(s, 0))));
    weir_builder_copy(s->b, row(s, part(s, 1), number(s, 0)), row(s, s->rows, number(s, 1)), NULL);
    weir_builder_next_branch(s->b);
    weir_builder_copy(s->b, row(s, part(s, 1), number(s, 1)),
                      weir_slice_range(s->b, s->order, 0, 4, SPECIMEN_COLUMNS, 1), NULL);
    weir_builder_end(s->b);
}

/* Part 2: a gather of the rows that are in range, and part 3: a loop that a parameter counts. */
static void add_indexed_thunks(const specimen *s)
{
    const weir_index item = weir_builder_items(s->b, number(s, SPECIMEN_ROWS));
    const weir_index from = weir_index_load(s->b, row(s, s->order, item));
    const weir_index valid =
        weir_index_binary(s->b, WEIR_OP_LT, weir_index_convert(s->b, from, WEIR_U64),
                          weir_index_convert(s->b, number(s, SPECIMEN_ROWS), WEIR_U64));
    weir_builder_copy(
        s->b, row(s, part(s, 2), item), row(s, s->rows, from),
        &(weir_move_options){sizeof(weir_move_options), item, valid, WEIR_MOVE_UNIQUE});

    const weir_index i = weir_builder_begin_loop(s->b, s->n);
    const weir_dynamic_offset to = {i, SPECIMEN_ROWS, 1, ROW_BYTES};
    const weir_dynamic_offset at = {weir_index_table(s->b, shuffle, SPECIMEN_ROWS, s->n),
                                    SPECIMEN_ROWS, 1, ROW_BYTES};
    weir_builder_dynamic_memcpy(s->b, &(weir_memcpy_side){part(s, 3), 4, &to, 1},
                                &(weir_memcpy_side){s->rows, 0, &at, 1}, 8);
    weir_builder_end(s->b);
}

/* Part 4: two loops that end by their tests, and a choice by a parameter. */
static void add_control_thunks(const specimen *s)
{
    const weir_index i = weir_builder_begin_while(s->b);
    weir_builder_store(s->b, s->flag, weir_index_binary(s->b, WEIR_OP_LT, i, s->n), NULL);
    weir_builder_begin_body(s->b, weir_index_load(s->b, s->flag));
    const weir_index j = weir_builder_begin_while(s->b);
    weir_builder_begin_body(s->b, weir_index_binary(s->b, WEIR_OP_LT, j, number(s, 2)));
    const weir_index value = weir_index_select(s->b, j, weir_index_unary(s->b, WEIR_OP_NEGATE, i),
                                               weir_index_affine(s->b, i, 3, 1));
    weir_builder_store(s->b, row(s, row(s, part(s, 4), i), j), value, NULL);
    weir_builder_end(s->b);
    weir_builder_end(s->b);

    weir_builder_begin_conditional(s->b, weir_index_binary(s->b, WEIR_OP_GT, s->n, number(s, 3)));
    weir_builder_fill(s->b, weir_slice_at(s->b, part(s, 4), 1, number(s, 3)), &(int32_t){9}, NULL);
    weir_builder_end(s->b);
}

/* Part 5: the constant, transposed, with its second row doubled. */
static void add_calls(const specimen *s)
{
    const weir_operand operands[] = {
        {row(s, part(s, 5), number(s, 1))}, {.index = s->n}, {.bytes = "abc", .size = 3}};
    weir_builder_annotate(s->b, &(weir_thunk_options){sizeof(weir_thunk_options), "side",
                                                      .stream = 1, .flags = WEIR_THUNK_PINNED});
    const weir_thunk *start = weir_builder_begin_async(s->b);
    weir_builder_copy(s->b, weir_slice_range(s->b, part(s, 5), 0, 0, 2, 1),
                      weir_slice_permute(s->b, s->constant, (uint32_t[]){1, 0}), NULL);
    weir_builder_end(s->b);
    weir_builder_async_done(s->b, start);
    weir_builder_begin_sequence(s->b);
    weir_builder_launch(s->b, &(weir_call_options){sizeof(weir_call_options), "double",
                                                   .operands = operands, .operand_count = 1,
                                                   .block = {SPECIMEN_COLUMNS}});
    weir_builder_foreign_call(s->b, &(weir_call_options){sizeof(weir_call_options),
                                                         "mark",
                                                         {0},
                                                         operands,
                                                         3,
                                                         "payload",
                                                         7,
                                                         WEIR_CALL_INDEPENDENT});
    weir_builder_host_callback(
        s->b,
        &(weir_call_options){sizeof(weir_call_options), "note", {0}, &(weir_operand){s->order}, 1});
    weir_builder_end(s->b);
}

weir_plan *specimen_build(void)
{
    specimen s;
    weir_plan *plan;
    CHECK_OK(weir_builder_create(&s.b));
    declare(&s);
    add_xla_thunks(&s);
    add_indexed_thunks(&s);
    add_control_thunks(&s);
    add_calls(&s);
    CHECK_OK(weir_builder_finish(s.b, &plan));
    return plan;
}

void specimen_expect(const int32_t *rows, const int32_t *order, int64_t n,
                     int32_t out[SPECIMEN_PARTS][SPECIMEN_ROWS][SPECIMEN_COLUMNS])
{
    const int64_t chosen = shuffle[n < SPECIMEN_ROWS ? n : SPECIMEN_ROWS - 1];
    memset(out, 0, SPECIMEN_PARTS * sizeof *out);
    for (int32_t i = 0; i < SPECIMEN_ROWS; i++) {
        memcpy(out[0][i], rows + shuffle[i] * SPECIMEN_COLUMNS, ROW_BYTES);
        memcpy(out[1][i], (int32_t[]){-2, -2, -2, -2}, ROW_BYTES);
        if (order[i] >= 0 && order[i] < SPECIMEN_ROWS)
            memcpy(out[2][i], rows + (ptrdiff_t)order[i] * SPECIMEN_COLUMNS, ROW_BYTES);
        if (i < n) {
            memcpy(&out[3][i][1], rows + chosen * SPECIMEN_COLUMNS, 8);
            memcpy(out[4][i], (int32_t[]){3 * i + 1, -i}, 8);
        }
        out[4][i][3] = n > 3 ? 9 : 0;
    }
    memcpy(out[1][order[0] != 0], order[0] != 0 ? order + 4 : rows + SPECIMEN_COLUMNS, ROW_BYTES);
    for (int column = 0; column < SPECIMEN_COLUMNS; column++) {
        out[5][0][column] = constants[0][column];
        out[5][1][column] = 2 * constants[1][column];
    }
}
