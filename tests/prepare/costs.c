/* Plans that are cheap in order, and that fusion must not make endless or too large for memory. */
#include "tests/prepare/rig.h"

static const weir_index NONE = {0};

static weir_slice word_at(rig *r, weir_slice array, weir_index row, weir_index column)
{
    return weir_slice_window(r->b, weir_slice_window(r->b, array, 0, row, 1), 1, column, 1);
}

/* Padded to the bounds of its counts, this would be a million items in place of 24. */
static void short_loops_with_loose_bounds_are_not_all_padded(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_OUTPUT, 2048, 512);
    const weir_index i = rig_loop(&r, 4);
    const weir_index j = weir_builder_begin_loop(r.b, rig_parameter(&r, 512, 2));
    const weir_index k = weir_builder_begin_loop(r.b, rig_parameter(&r, 512, 3));
    const weir_index row =
        weir_index_binary(r.b, WEIR_OP_ADD, weir_index_affine(r.b, i, 512, 0), j);
    weir_builder_store(r.b, word_at(&r, x, row, k), k, NULL);
    for (int loop = 0; loop < 3; loop++)
        weir_builder_end(r.b);
    rig_compare(&r, 0);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "too long to pad"));
    rig_end(&r);
}

/* Rows of a sparse matrix: by its range alone, each might have all the entries. */
static void ragged_loops_are_not_padded_to_their_sum(weir_device *device)
{
    static const int64_t starts[] = {0, 3, 70000, 70001, 140000};
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_OUTPUT, 4, 140000);
    const weir_index i = rig_loop(&r, 4);
    const weir_index end = weir_index_table(r.b, starts, 5, weir_index_affine(r.b, i, 1, 1));
    const weir_index j = weir_builder_begin_loop(
        r.b, weir_index_binary(r.b, WEIR_OP_SUBTRACT, end, weir_index_table(r.b, starts, 5, i)));
    weir_builder_store(r.b, word_at(&r, x, i, j), j, NULL);
    weir_builder_end(r.b);
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "too long to pad"));
    rig_run(&r);
    CHECK_EQUAL(rig_read(&r, 0, 140000 + 69996), 69996);
    CHECK_EQUAL(rig_read(&r, 0, 140000 + 69997), rig_word(0, 140000 + 69997));
    rig_end(&r);
}

static weir_status stop(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return WEIR_CANCELLED;
}

/* The count means nothing unless the flag is set, and may then be anything. */
static void a_loop_in_a_branch_that_is_not_taken_takes_no_time(weir_device *device)
{
    for (int32_t taken = 0; taken < 2; taken++) {
        rig r;
        rig_begin(&r, device);
        const weir_slice control = rig_array(&r, WEIR_ROLE_INPUT, 2, 1);
        const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 4, 4);
        const weir_index flag = rig_load(&r, rig_row(&r, control, NONE, 0, 0));
        r.words[0][0] = taken;
        r.words[0][1] = taken ? 3 : INT32_MAX;
        weir_builder_begin_conditional(r.b, weir_index_convert(r.b, flag, WEIR_PRED));
        const weir_index i =
            weir_builder_begin_loop(r.b, rig_load(&r, rig_row(&r, control, NONE, 0, 1)));
        weir_builder_copy(r.b, rig_row(&r, x, i, 1, 1), rig_row(&r, x, i, 1, 0), NULL);
        weir_builder_end(r.b);
        weir_builder_end(r.b);
        r.run.progress = stop; /* A run of a few steps reports none. */
        rig_compare(&r, 0);
        CHECK_EQUAL(rig_read(&r, 1, 12), rig_word(1, taken ? 0 : 12));
        rig_end(&r);
    }
}

/* Each layer makes a large temporary, of which one row is kept until the end. */
static void forwarding_keeps_few_large_temporaries_alive(weir_device *device)
{
    enum {
        LAYERS = 16,
        ROWS = 1 << 22 /* Of 64 bytes. */
    };
    weir_slice kept[LAYERS];
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, LAYERS, 16);
    for (int64_t layer = 0; layer < LAYERS; layer++) {
        const weir_slice row = rig_row(&r, rig_array(&r, WEIR_ROLE_SCRATCH, ROWS, 16), NONE, 0, 7);
        kept[layer] = rig_array(&r, WEIR_ROLE_SCRATCH, 1, 16);
        rig_foreign_copy(&r, row, rig_row(&r, x, NONE, 0, layer), 0);
        weir_builder_copy(r.b, kept[layer], row, NULL);
    }
    for (int64_t layer = 0; layer < LAYERS; layer++)
        weir_builder_copy(r.b, rig_row(&r, x, NONE, 0, layer), kept[layer], NULL);
    rig_prepare(&r, WEIR_PREPARE_IN_ORDER);
    const uint64_t in_order = r.info.scratch_size;
    rig_prepare(&r, 0);
    CHECK(r.info.scratch_size <= in_order * 2);
    rig_end(&r);
}

/* Forwarded, each of the items that there may be would set a row aside before any is written. */
static void forwarding_sets_no_more_aside_than_it_spares(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 4, 1 << 18);
    const weir_slice row = rig_array(&r, WEIR_ROLE_SCRATCH, 1, 1 << 18);
    const weir_index count = rig_load(&r, rig_array(&r, WEIR_ROLE_INPUT, 1, 1));
    const weir_slice targets = rig_array(&r, WEIR_ROLE_INPUT, 1 << 16, 1);
    const weir_index item = weir_builder_items(r.b, weir_index_modulo(r.b, count, 1 << 16));
    r.words[1][0] = 2;
    r.words[2][0] = 0;
    weir_builder_copy(r.b, row, rig_row(&r, x, NONE, 0, 1), NULL);
    weir_builder_copy(r.b, rig_row(&r, x, rig_load(&r, rig_row(&r, targets, item, 1, 0)), 1, 0),
                      row, &(weir_move_options){sizeof(weir_move_options), item});
    rig_prepare(&r, 0);
    CHECK_EQUAL(r.info.scratch_size, 1 << 20);
    rig_compare(&r, 0);
    rig_end(&r);
}

/* An index that depends on `x` through three operations for each round. */
static weir_index scrambled(rig *r, weir_index x, int rounds)
{
    for (int i = 0; i < rounds; i++)
        x = weir_index_binary(r->b, WEIR_OP_XOR, x, weir_index_affine(r->b, x, 5, 2 * i + 1));
    return x;
}

static void a_large_index_in_very_many_thunks_is_refused(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_OUTPUT, 4, 1);
    const weir_slice row = rig_row(&r, x, scrambled(&r, rig_parameter(&r, 9, 1), 300), 1, 0);
    for (int i = 0; i < 10000; i++)
        weir_builder_fill(r.b, row, NULL, NULL);
    CHECK_FAILS(weir_builder_finish(r.b, &r.plan), WEIR_LIMIT_EXCEEDED, "once for each thunk");
    r.b = NULL;
    rig_end(&r);
}

static void a_large_index_is_not_worked_out_for_a_million_iterations(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_OUTPUT, 64, 1);
    const weir_slice y = rig_array(&r, WEIR_ROLE_INPUT, 64, 1);
    const weir_index at = weir_index_modulo(r.b, scrambled(&r, rig_loop(&r, 1 << 20), 300), 64);
    weir_builder_copy(r.b, rig_row(&r, x, at, 1, 0), rig_row(&r, y, at, 1, 0), NULL);
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "1048576 items"));
    CHECK_EQUAL(r.info.table_entries, 0);
    rig_end(&r);
}

int main(void)
{
    RUN_ON_DEVICES(short_loops_with_loose_bounds_are_not_all_padded);
    RUN_ON_DEVICES(ragged_loops_are_not_padded_to_their_sum);
    RUN_ON_DEVICES(a_loop_in_a_branch_that_is_not_taken_takes_no_time);
    RUN_ON_DEVICES(forwarding_keeps_few_large_temporaries_alive);
    RUN_ON_DEVICES(forwarding_sets_no_more_aside_than_it_spares);
    RUN_ON_DEVICES(a_large_index_in_very_many_thunks_is_refused);
    RUN_ON_DEVICES(a_large_index_is_not_worked_out_for_a_million_iterations);
    return tap_finish();
}
