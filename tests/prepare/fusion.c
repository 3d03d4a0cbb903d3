/* What fuses into how many launches. Each plan also has to leave the bytes of the in-order run. */
#include "tests/prepare/rig.h"

#define TRILLION INT64_C(1000000000000)

static const weir_index NONE = {0};

/* Ends the rig. */
static void expect_launches(rig *r, uint64_t launches)
{
    rig_compare(r, 0);
    CHECK_EQUAL(r->info.launches, launches);
    CHECK_EQUAL(r->info.read_backs, 0);
    rig_end(r);
}

static void copy(rig *r, weir_slice dst, weir_slice src)
{
    weir_builder_copy(r->b, dst, src, NULL);
}

static weir_slice wrapped_row(rig *r, weir_slice array, weir_index x, int64_t rows)
{
    return rig_row(r, array, weir_index_modulo(r->b, x, rows), 1, 0);
}

static void zeros_then_a_permutation_through_scratch(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 1024, 16);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 1024, 16);
    const weir_slice row = rig_array(&r, WEIR_ROLE_SCRATCH, 1, 16);
    weir_builder_fill(r.b, y, NULL, NULL);
    const weir_index i = rig_loop(&r, 1024);
    copy(&r, row, rig_row(&r, x, i, 1, 0));
    copy(&r, wrapped_row(&r, y, weir_index_affine(r.b, i, 389, 3), 1024), row);
    weir_builder_end(r.b);
    rig_prepare(&r, WEIR_PREPARE_IN_ORDER);
    CHECK_EQUAL(r.info.launches, 2049);
    rig_prepare(&r, 0);
    CHECK_EQUAL(r.info.scratch_size, 0);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "dropped thunk 1: all that it writes is overwritten"));
    expect_launches(&r, 1);
}

static void a_fill_stays_if_one_row_of_it_does(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 64, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 64, 4);
    weir_builder_fill(r.b, y, NULL, NULL);
    const weir_index i = rig_loop(&r, 63);
    copy(&r, wrapped_row(&r, y, weir_index_affine(r.b, i, 5, 3), 64), rig_row(&r, x, i, 1, 0));
    weir_builder_end(r.b);
    expect_launches(&r, 2);
}

static void halves_side_by_side_cover_a_fill(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 8, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 8, 8);
    weir_builder_fill(r.b, y, NULL, NULL);
    copy(&r, weir_slice_range(r.b, y, 1, 0, 4, 1), x);
    copy(&r, weir_slice_range(r.b, y, 1, 7, 4, -1), x);
    expect_launches(&r, 1);
}

static void a_million_affine_iterations_need_no_table(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 1000000, 1);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 1000000, 1);
    const weir_index i = rig_loop(&r, 1000);
    const weir_index j = rig_loop(&r, 1000);
    const weir_index at =
        weir_index_binary(r.b, WEIR_OP_ADD, weir_index_affine(r.b, i, 1000, 0), j);
    copy(&r, rig_row(&r, y, at, 1, 0), rig_row(&r, x, at, 1, 0));
    weir_builder_end(r.b);
    weir_builder_end(r.b);
    rig_prepare(&r, WEIR_PREPARE_IN_ORDER);
    CHECK(r.info.iterations == 1001000 && r.info.items == 1000000 && r.info.bytes == 4000000);
    rig_prepare(&r, 0);
    CHECK(r.info.iterations == 0 && r.info.items == 1 && r.info.bytes == 4000000);
    CHECK_EQUAL(r.info.launches, 1);
    CHECK_EQUAL(r.info.table_entries, 0);
    rig_run(&r);
    for (int64_t word = 0; word < 1000000; word += 111111)
        CHECK_EQUAL(rig_read(&r, 1, word), rig_word(0, word));
    rig_end(&r);
}

static void only_the_last_lap_of_a_trillion_is_run(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 101, 1);
    const weir_slice ring = rig_array(&r, WEIR_ROLE_IN_OUT, 7, 1);
    const weir_slice clamped = rig_array(&r, WEIR_ROLE_IN_OUT, 5, 1);
    const weir_index i = rig_loop(&r, TRILLION);
    copy(&r, wrapped_row(&r, ring, i, 7), wrapped_row(&r, x, i, 101));
    copy(&r, rig_row(&r, clamped, i, 1, 0), wrapped_row(&r, x, i, 101));
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    CHECK_EQUAL(r.info.launches, 1);
    rig_run(&r);
    for (int64_t last = TRILLION - 7; last < TRILLION; last++)
        CHECK_EQUAL(rig_read(&r, 1, last % 7), rig_word(0, last % 101));
    CHECK_EQUAL(rig_read(&r, 2, 3), rig_word(0, 3));
    CHECK_EQUAL(rig_read(&r, 2, 4), rig_word(0, (TRILLION - 1) % 101));
    rig_end(&r);
}

static void a_trillion_without_a_pattern_prepare_in_strips(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 16, 1);
    const weir_slice y = rig_array(&r, WEIR_ROLE_IN_OUT, 16, 1);
    const weir_index i = weir_builder_begin_loop(r.b, rig_parameter(&r, TRILLION, 300));
    copy(&r, wrapped_row(&r, y, weir_index_unary(r.b, WEIR_OP_POPCOUNT, i), 16),
         wrapped_row(&r, x, i, 16));
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    CHECK(r.info.counts_are_max && r.info.launches < TRILLION / 100000);
    CHECK_EQUAL(r.info.table_entries, 0);
    rig_end(&r);
}

/* Row `i + to` becomes row `i + from`. */
static void check_shift(weir_device *device, int64_t trips, int64_t to, int64_t from, uint64_t most)
{
    rig r;
    rig_begin(&r, device);
    tap_context("%d iterations, from %d to %d", (int)trips, (int)from, (int)to);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, trips + to + from, 3);
    const weir_index i = rig_loop(&r, trips);
    copy(&r, rig_row(&r, x, i, 1, to), rig_row(&r, x, i, 1, from));
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    CHECK(r.info.launches <= most);
    CHECK(trips < 20000 || r.info.table_entries == 0);
    rig_run(&r);
    for (int64_t row = trips - 1; row >= 0; row -= trips / 7)
        CHECK_EQUAL(rig_read(&r, 0, (row + to) * 3 + 1),
                    rig_word(0, (to ? row % to : row + from) * 3 + 1));
    rig_end(&r);
}

static void rows_shift_in_place_either_way(weir_device *device)
{
    check_shift(device, 500, 0, 1, 2);
    check_shift(device, 500, 1, 0, 1);
    check_shift(device, 20000, 0, 3, 2);
    check_shift(device, 20000, 1, 0, 1);
    check_shift(device, 20001, 4000, 0, 6);
}

/* Each row takes over part of the one before, so no instance just repeats another. */
static void check_chain(weir_device *device, int64_t columns, uint64_t launches)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 9, columns + 1);
    const weir_index i = rig_loop(&r, 8);
    copy(&r, weir_slice_range(r.b, rig_row(&r, x, i, 1, 1), 1, 0, columns, 1),
         weir_slice_range(r.b, rig_row(&r, x, i, 1, 0), 1, 1, columns, 1));
    weir_builder_end(r.b);
    expect_launches(&r, launches);
}

static void a_chain_is_serial_if_small_and_in_waves_if_large(weir_device *device)
{
    check_chain(device, 16, 1);
    check_chain(device, 1 << 16, 8);
}

static void a_row_onto_itself_hides_no_other_row(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 9, 2);
    const weir_index i = rig_loop(&r, 3);
    copy(&r, rig_row(&r, x, i, 4, 0), rig_row(&r, x, i, 1, 0));
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    CHECK_EQUAL(rig_read(&r, 0, 16), rig_word(0, 4));
    expect_launches(&r, 1);
}

/* Trying every item that there could be, one by one, would take far longer than asking. */
static void the_length_of_a_long_chain_is_read_back(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice count = rig_array(&r, WEIR_ROLE_INPUT, 1, 1);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 5000, 1);
    r.words[0][0] = 3;
    const weir_index i =
        weir_builder_begin_loop(r.b, weir_index_modulo(r.b, rig_load(&r, count), 5000));
    copy(&r, rig_row(&r, x, i, 1, 1), rig_row(&r, x, i, 1, 0));
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    CHECK_EQUAL(r.info.launches, 1);
    CHECK_EQUAL(r.info.read_backs, 1);
    rig_end(&r);
}

static void a_strip_has_only_the_items_that_exist(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice count = rig_array(&r, WEIR_ROLE_INPUT, 1, 1);
    const weir_slice y = rig_array(&r, WEIR_ROLE_IN_OUT, 16, 1);
    r.words[0][0] = 5;
    const weir_index i = weir_builder_begin_loop(r.b, rig_load(&r, count));
    weir_builder_store(r.b, wrapped_row(&r, y, weir_index_unary(r.b, WEIR_OP_POPCOUNT, i), 16), i,
                       NULL);
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    CHECK_EQUAL(rig_read(&r, 1, 1), 4);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "in strips"));
    CHECK(!rig_says(&r, WEIR_EXPLAIN_TEXT, "store 1048576 items"));
    rig_end(&r);
}

static void triangles(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 40, 40);
    const weir_index i = rig_loop(&r, 40);
    const weir_index j = weir_builder_begin_loop(r.b, i);
    copy(&r, weir_slice_at(r.b, rig_row(&r, x, j, 1, 0), 1, i),
         weir_slice_at(r.b, rig_row(&r, x, i, 1, 0), 1, j));
    weir_builder_end(r.b);
    weir_builder_end(r.b);
    expect_launches(&r, 1);
}

static void windows_that_overlap_run_at_once(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 300, 64);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 150, 64);
    weir_builder_fill(r.b, y, NULL, NULL);
    const weir_index i = rig_loop(&r, 90);
    copy(&r, weir_slice_window(r.b, y, 0, weir_index_affine(r.b, i, 2, 0), 5),
         weir_slice_window(r.b, x, 0, weir_index_affine(r.b, i, 3, -4), 5));
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    CHECK(!rig_says(&r, WEIR_EXPLAIN_TEXT, "item by item"));
    expect_launches(&r, 1);
}

static void a_trip_count_and_an_offset_from_parameters(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 64, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_IN_OUT, 96, 4);
    const weir_index start = rig_parameter(&r, 32, 9);
    const weir_index i = weir_builder_begin_loop(r.b, rig_parameter(&r, 64, 0));
    copy(&r, rig_row(&r, y, weir_index_binary(r.b, WEIR_OP_ADD, start, i), 1, 0),
         rig_row(&r, x, i, -1, 63));
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    r.parameters[1] = 37;
    expect_launches(&r, 1);
}

static void pages_by_a_table_on_the_device(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice table = rig_array(&r, WEIR_ROLE_INPUT, 48, 1);
    const weir_slice pool = rig_array(&r, WEIR_ROLE_INPUT, 32, 8);
    const weir_slice gathered = rig_array(&r, WEIR_ROLE_OUTPUT, 48, 8);
    const weir_slice scattered = rig_array(&r, WEIR_ROLE_IN_OUT, 32, 8);
    for (int32_t at = 0; at < 48; at++)
        r.words[0][at] = at * 11 % 37 - 2;
    weir_builder_fill(r.b, gathered, NULL, NULL);
    const weir_index i = rig_loop(&r, 48);
    const weir_index page = rig_load(&r, rig_row(&r, table, i, 1, 0));
    copy(&r, rig_row(&r, gathered, i, 1, 0), rig_row(&r, pool, page, 1, 0));
    copy(&r, rig_row(&r, scattered, page, 1, 0), rig_row(&r, pool, i, 1, 0));
    weir_builder_end(r.b);
    expect_launches(&r, 1);
}

static void a_trip_count_on_the_device_is_not_read_back(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice count = rig_array(&r, WEIR_ROLE_INPUT, 1, 1);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 64, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_IN_OUT, 32, 4);
    const weir_index i = weir_builder_begin_loop(r.b, rig_load(&r, count));
    copy(&r, rig_row(&r, y, i, -1, 31), rig_row(&r, x, i, 1, 0));
    weir_builder_end(r.b);
    for (r.words[0][0] = -20; r.words[0][0] < 100; r.words[0][0] += 17)
        rig_compare(&r, 0);
    r.words[0][0] = INT32_MAX;
    rig_run(&r);
    CHECK_EQUAL(rig_read(&r, 2, 0), rig_word(1, 252));
    r.words[0][0] = 32;
    expect_launches(&r, 1);
}

static void add_three_branches(rig *r, weir_index selector, weir_slice dst, weir_slice src)
{
    weir_builder_begin_conditional(r->b, selector);
    copy(r, dst, src);
    weir_builder_next_branch(r->b);
    copy(r, dst, weir_slice_range(r->b, src, 1, 3, 4, -1));
    weir_builder_next_branch(r->b);
    weir_builder_fill(r->b, dst, &(int32_t){7}, NULL);
    weir_builder_end(r->b);
}

static void branches_by_a_counter_and_by_device_data(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice selector = rig_array(&r, WEIR_ROLE_INPUT, 1, 1);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 30, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 30, 4);
    add_three_branches(&r, rig_load(&r, selector), rig_array(&r, WEIR_ROLE_OUTPUT, 30, 4), x);
    const weir_index i = rig_loop(&r, 30);
    add_three_branches(&r, weir_index_modulo(r.b, i, 3), rig_row(&r, y, i, 1, 0),
                       rig_row(&r, x, i, 1, 0));
    weir_builder_end(r.b);
    for (r.words[0][0] = -1; r.words[0][0] < 3; r.words[0][0]++)
        rig_compare(&r, 0);
    expect_launches(&r, 1);
}

/* Unless all of the branches write it, an iteration may find what an earlier one left. */
static void scratch_that_every_branch_writes_is_not_carried(weir_device *device)
{
    for (int writers = 1; writers < 8; writers++) {
        rig r;
        rig_begin(&r, device);
        const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 32, 4);
        const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 32, 4);
        const weir_slice row = rig_array(&r, WEIR_ROLE_SCRATCH, 1, 4);
        const weir_slice keys = rig_array(&r, WEIR_ROLE_INPUT, 32, 1);
        for (int i = 0; i < 32; i++)
            r.words[2][i] = (i + __builtin_ctz((unsigned)writers)) % 3;
        const weir_index i = rig_loop(&r, 32);
        weir_builder_begin_conditional(r.b, rig_load(&r, rig_row(&r, keys, i, 1, 0)));
        for (int branch = 0; branch < 3; branch++) {
            if (branch > 0)
                weir_builder_next_branch(r.b);
            if (writers >> branch & 1)
                copy(&r, row, rig_row(&r, x, i, 1, branch));
        }
        weir_builder_end(r.b);
        copy(&r, rig_row(&r, y, i, 1, 0), row);
        weir_builder_end(r.b);
        expect_launches(&r, writers == 7 ? 4 : 64);
    }
}

static void opposite_conditions_share_a_launch(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 2, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 1, 4);
    weir_move_options options = {sizeof options};
    options.when =
        weir_index_convert(r.b, rig_load(&r, rig_array(&r, WEIR_ROLE_INPUT, 1, 1)), WEIR_PRED);
    weir_builder_copy(r.b, y, weir_slice_range(r.b, x, 0, 0, 1, 1), &options);
    options.when = weir_index_unary(r.b, WEIR_OP_NOT, options.when);
    weir_builder_copy(r.b, y, weir_slice_range(r.b, x, 0, 1, 1, 1), &options);
    expect_launches(&r, 1);
}

static void a_swap_keeps_its_scratch(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 100, 4);
    const weir_slice held = rig_array(&r, WEIR_ROLE_SCRATCH, 1, 4);
    const weir_index i = weir_builder_begin_loop(r.b, rig_parameter(&r, 50, 41));
    copy(&r, held, rig_row(&r, x, i, 1, 0));
    copy(&r, rig_row(&r, x, i, 1, 0), rig_row(&r, x, i, -1, 99));
    copy(&r, rig_row(&r, x, i, -1, 99), held);
    weir_builder_end(r.b);
    rig_prepare_with(&r,
                     &(weir_prepare_options){sizeof(weir_prepare_options), .scratch_copies = 1});
    CHECK_EQUAL(r.info.scratch_size, 256);
    expect_launches(&r, 3);
}

static void a_carried_row_ties_no_iterations_together(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 200, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 200, 4);
    const weir_slice carry = rig_array(&r, WEIR_ROLE_IN_OUT, 1, 4);
    const weir_index i = rig_loop(&r, 200);
    copy(&r, rig_row(&r, y, i, 1, 0), carry);
    copy(&r, carry, rig_row(&r, x, i, 1, 0));
    weir_builder_end(r.b);
    expect_launches(&r, 2);
}

static void rows_that_are_written_out_become_items(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 1000, 4);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 1000, 4);
    for (int64_t i = 0; i < 1000; i++) {
        const weir_slice row = rig_array(&r, WEIR_ROLE_SCRATCH, 1, 4);
        copy(&r, row, rig_row(&r, x, NONE, 0, i));
        copy(&r, rig_row(&r, y, NONE, 0, i * 389 % 1000), row);
    }
    rig_prepare(&r, 0);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "copy 1000 items of 16 bytes"));
    expect_launches(&r, 1);
}

static void columns_and_chains_that_are_written_out(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 4, 1000);
    const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 4, 1000);
    const weir_slice chain = rig_array(&r, WEIR_ROLE_IN_OUT, 1001, 2);
    for (int64_t i = 0; i < 1000; i++) {
        copy(&r, weir_slice_range(r.b, y, 1, i * 389 % 1000, 1, 1),
             weir_slice_range(r.b, x, 1, i, 1, 1));
        copy(&r, rig_row(&r, chain, NONE, 0, i + 1), rig_row(&r, chain, NONE, 0, i));
    }
    expect_launches(&r, 1);
}

/* The same bytes, read as other elements: the pattern of a fill is then another. */
static void forwarding_sees_through_other_types(weir_device *device)
{
    static const weir_shape shapes[] = {
        {WEIR_S32, 1, {6}}, {WEIR_S16, 1, {12}}, {WEIR_S64, 1, {3}}};
    for (int64_t variant = 0; variant < 60; variant++) {
        rig r;
        rig_begin(&r, device);
        tap_context("variant %d", (int)variant);
        const weir_shape *shape = &shapes[variant % 3];
        const weir_slice x = rig_array(&r, WEIR_ROLE_INPUT, 2, 4);
        const weir_slice y = rig_array(&r, WEIR_ROLE_OUTPUT, 2, 4);
        const weir_slice held = rig_array(&r, WEIR_ROLE_SCRATCH, 2, 4);
        if (variant % 2)
            weir_builder_fill(r.b, held, &(int32_t){0x04030201}, NULL);
        else
            copy(&r, held, variant % 4 ? x : weir_slice_range(r.b, x, 1, 3, 4, -1));
        copy(&r, weir_slice_reinterpret(r.b, y, 0, shape, NULL),
             weir_slice_reinterpret(r.b, held, variant % 5, shape, NULL));
        rig_compare(&r, 0);
        rig_end(&r);
    }
}

static void a_round_trip_through_scratch_does_nothing(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 4, 4);
    const weir_slice held = rig_array(&r, WEIR_ROLE_SCRATCH, 4, 4);
    const uint32_t order[] = {1, 0};
    copy(&r, held, weir_slice_permute(r.b, x, order));
    copy(&r, x, weir_slice_permute(r.b, held, order));
    expect_launches(&r, 0);
}

static void a_loop_that_changes_its_trip_count_stays_and_says_why(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 8, 1);
    r.words[0][0] = 5;
    const weir_index i = weir_builder_begin_loop(r.b, rig_load(&r, x));
    weir_builder_store(r.b, rig_row(&r, x, i, 1, 0), i, NULL);
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    CHECK_EQUAL(rig_read(&r, 0, 4), 4);
    CHECK_EQUAL(rig_read(&r, 0, 5), rig_word(0, 5));
    CHECK_EQUAL(r.info.read_backs, 1);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "not fused: it may write what its trip count"));
    rig_end(&r);
}

int main(void)
{
    RUN_ON_DEVICES(zeros_then_a_permutation_through_scratch);
    RUN_ON_DEVICES(a_fill_stays_if_one_row_of_it_does);
    RUN_ON_DEVICES(halves_side_by_side_cover_a_fill);
    RUN_ON_DEVICES(a_million_affine_iterations_need_no_table);
    RUN_ON_DEVICES(only_the_last_lap_of_a_trillion_is_run);
    RUN_ON_DEVICES(a_trillion_without_a_pattern_prepare_in_strips);
    RUN_ON_DEVICES(rows_shift_in_place_either_way);
    RUN_ON_DEVICES(a_chain_is_serial_if_small_and_in_waves_if_large);
    RUN_ON_DEVICES(a_row_onto_itself_hides_no_other_row);
    RUN_ON_DEVICES(the_length_of_a_long_chain_is_read_back);
    RUN_ON_DEVICES(a_strip_has_only_the_items_that_exist);
    RUN_ON_DEVICES(triangles);
    RUN_ON_DEVICES(windows_that_overlap_run_at_once);
    RUN_ON_DEVICES(a_trip_count_and_an_offset_from_parameters);
    RUN_ON_DEVICES(pages_by_a_table_on_the_device);
    RUN_ON_DEVICES(a_trip_count_on_the_device_is_not_read_back);
    RUN_ON_DEVICES(branches_by_a_counter_and_by_device_data);
    RUN_ON_DEVICES(scratch_that_every_branch_writes_is_not_carried);
    RUN_ON_DEVICES(opposite_conditions_share_a_launch);
    RUN_ON_DEVICES(a_swap_keeps_its_scratch);
    RUN_ON_DEVICES(a_carried_row_ties_no_iterations_together);
    RUN_ON_DEVICES(rows_that_are_written_out_become_items);
    RUN_ON_DEVICES(columns_and_chains_that_are_written_out);
    RUN_ON_DEVICES(forwarding_sees_through_other_types);
    RUN_ON_DEVICES(a_round_trip_through_scratch_does_nothing);
    RUN_ON_DEVICES(a_loop_that_changes_its_trip_count_stays_and_says_why);
    return tap_finish();
}
