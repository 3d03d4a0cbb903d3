/* What the builder makes of its calls, and what it refuses. */
#include "tests/support/tap.h"

#include <weir/builder.h>

/* A builder with `in` and `out`, both f32[8,16]. */
typedef struct fixture {
    weir_builder *b;
    weir_slice in;
    weir_slice out;
} fixture;

static fixture start(void)
{
    static const weir_shape shape = {WEIR_F32, 2, {8, 16}};
    fixture f;
    CHECK_OK(weir_builder_create(&f.b));
    f.in = weir_builder_buffer(f.b, "in", WEIR_ROLE_INPUT, &shape, NULL);
    f.out = weir_builder_buffer(f.b, "out", WEIR_ROLE_OUTPUT, &shape, NULL);
    return f;
}

static weir_index begin_loop(fixture f, int64_t trips)
{
    return weir_builder_begin_loop(f.b, weir_index_constant(f.b, trips));
}

static weir_plan *finish(fixture f)
{
    weir_plan *plan;
    CHECK_OK(weir_builder_finish(f.b, &plan));
    return plan;
}

#define CHECK_REFUSED(f, status, words)                                                            \
    CHECK_FAILS(weir_builder_finish((f).b, &(weir_plan *){NULL}), status, words)

static weir_thunk_info describe(const weir_thunk *thunk)
{
    weir_thunk_info info = {sizeof info};
    CHECK_OK(weir_thunk_describe(thunk, &info));
    return info;
}

/* The first thunk within the innermost of the loops that the plan begins with. */
static const weir_thunk *first_leaf(const weir_plan *plan)
{
    const weir_thunk *thunk = weir_thunk_child(weir_plan_root(plan), 0);
    while (describe(thunk).kind == WEIR_THUNK_WHILE)
        thunk = weir_thunk_child(weir_thunk_child(thunk, 1), 0);
    return thunk;
}

static void check_offsets(const weir_thunk *thunk, const weir_offsets *expected)
{
    weir_offsets *offsets;
    CHECK_OK(weir_thunk_offsets(thunk, &offsets));
    CHECK(weir_offsets_equal(offsets, expected));
    weir_free(offsets);
}

static void offsets_clamp_to_size_minus_slice_size(void)
{
    const fixture f = start();
    const weir_index row = weir_index_table(f.b, (int64_t[]){-1, 2, 6, 100}, 4, begin_loop(f, 4));
    const weir_dynamic_offset moving = {row, 8, 3, 64};
    weir_builder_dynamic_memcpy(f.b, &(weir_memcpy_side){f.out, 64},
                                &(weir_memcpy_side){f.in, 0, &moving, 1}, 192);
    weir_builder_end(f.b);
    weir_plan *plan = finish(f);
    const weir_thunk *copy = first_leaf(plan);
    CHECK(describe(copy).kind == WEIR_THUNK_DYNAMIC_MEMCPY && describe(copy).size == 192);
    check_offsets(copy, &(weir_offsets){true, (int64_t[]){0, 128, 320, 320}, 4,
                                        (int64_t[]){64, 64, 64, 64}, 4});

    weir_shaped_slice source;
    CHECK_OK(weir_thunk_source(copy, &source));
    CHECK(source.buffer == 0 && source.size == 512 && source.shape.dimensions[1] == 16);
    weir_plan_release(plan);
}

static void fixed_offsets_have_one_entry(void)
{
    const fixture f = start();
    const weir_slice lower_half = weir_slice_range(f.b, f.out, 0, 4, 4, 1);
    const weir_dynamic_offset fixed[] = {{weir_index_constant(f.b, 9), 8, 1, 64},
                                         {weir_index_constant(f.b, 2), 16, 4, 4}};
    begin_loop(f, 5);
    weir_builder_dynamic_memcpy(f.b, &(weir_memcpy_side){lower_half, 4},
                                &(weir_memcpy_side){f.in, 0, fixed, 2}, 16);
    weir_builder_end(f.b);
    weir_plan *plan = finish(f);
    weir_shaped_slice destination;
    check_offsets(first_leaf(plan), &(weir_offsets){false, (int64_t[]){456}, 1, (int64_t[]){4}, 1});
    CHECK_OK(weir_thunk_destination(first_leaf(plan), &destination));
    CHECK(destination.buffer == 1 && destination.offset == 256 && destination.size == 256);
    weir_plan_release(plan);
}

static void tables_differ_in_any_field(void)
{
    const int64_t entries[] = {0, 8, 9};
    const weir_offsets table = {true, entries, 2, entries, 2};
    CHECK(weir_offsets_equal(&table, &(weir_offsets){true, (int64_t[]){0, 8}, 2, entries, 2}));
    CHECK(!weir_offsets_equal(&table, &(weir_offsets){false, entries, 2, entries, 2}));
    CHECK(!weir_offsets_equal(&table, &(weir_offsets){true, entries, 3, entries, 2}));
    CHECK(!weir_offsets_equal(&table, &(weir_offsets){true, entries, 2, entries + 1, 2}));
}

static fixture loop_over_table(int64_t trips, const weir_offsets *table)
{
    const fixture f = start();
    begin_loop(f, trips);
    weir_builder_dynamic_memcpy_table(f.b, f.out, f.in, 12, table);
    weir_builder_end(f.b);
    return f;
}

static void a_table_is_checked_and_kept(void)
{
    int64_t src[] = {500, 3, 40};
    const weir_offsets table = {true, src, 3, (int64_t[]){7, 7, 7}, 3};
    weir_plan *plan = finish(loop_over_table(3, &table));
    check_offsets(first_leaf(plan), &table);
    weir_plan_release(plan);
    CHECK_REFUSED(loop_over_table(4, &table), WEIR_INVALID_ARGUMENT, "has 3 offsets, but needs 4");
    src[1] = 501;
    CHECK_REFUSED(loop_over_table(3, &table), WEIR_OUT_OF_RANGE, "offset 1 of the source is 501");

    const fixture f = start();
    weir_builder_dynamic_memcpy_table(f.b, f.out, f.in, 4, &table);
    CHECK_REFUSED(f, WEIR_INVALID_ARGUMENT, "depend on a loop");
}

static void check_no_table(fixture f, weir_index row, int loops, weir_status status,
                           const char *why)
{
    weir_offsets *offsets;
    weir_builder_copy(f.b, weir_slice_at(f.b, f.out, 0, row), weir_slice_at(f.b, f.in, 0, row),
                      NULL);
    while (loops-- > 0)
        weir_builder_end(f.b);
    weir_plan *plan = finish(f);
    CHECK_FAILS(weir_thunk_offsets(first_leaf(plan), &offsets), status, why);
    weir_plan_release(plan);
}

static void offsets_beyond_xlas_have_no_table(void)
{
    fixture f = start();
    const weir_index outer = begin_loop(f, 2);
    begin_loop(f, 3);
    check_no_table(f, outer, 2, WEIR_FAILED_PRECONDITION, "other than the innermost");
    f = start();
    check_no_table(f, weir_builder_parameter(f.b, "n", 0, 9), 0, WEIR_FAILED_PRECONDITION,
                   "parameter");
    f = start();
    check_no_table(f, begin_loop(f, INT64_C(1) << 40), 1, WEIR_LIMIT_EXCEEDED, "limit");
}

static void uses_are_strided_and_include_loads(void)
{
    const fixture f = start();
    const weir_slice where =
        weir_builder_buffer(f.b, "where", WEIR_ROLE_INPUT, &(weir_shape){WEIR_S16, 1, {5}}, NULL);
    const weir_index i = begin_loop(f, 4);
    const weir_index loaded = weir_index_load(f.b, weir_slice_at(f.b, where, 0, i));
    weir_builder_copy(f.b, weir_slice_at(f.b, f.out, 0, weir_index_affine(f.b, i, 2, 1)),
                      weir_slice_at(f.b, f.in, 0, loaded), NULL);
    weir_builder_end(f.b);
    weir_plan *plan = finish(f);
    weir_thunk_use *uses;
    size_t count;
    CHECK_OK(weir_thunk_uses(weir_plan_root(plan), &uses, &count));
    CHECK_EQUAL(count, 3);
    CHECK(uses[0].buffer == 2 && uses[0].access == WEIR_READ && uses[0].view.shape[0] == 8);
    CHECK(uses[1].buffer == 0 && uses[1].access == WEIR_READ && uses[1].view.shape[0] == 512);
    CHECK(uses[2].buffer == 1 && uses[2].access == WEIR_WRITE);
    CHECK_BYTES(&uses[2].view, &((weir_view){NULL, 64, 1, 2, {4, 64}, {128, 1}}),
                sizeof(weir_view));
    weir_free(uses);
    weir_plan_release(plan);
}

static void copies_get_the_simplest_kind(void)
{
    static const weir_thunk_kind kinds[] = {WEIR_THUNK_COPY, WEIR_THUNK_DYNAMIC_MEMCPY,
                                            WEIR_THUNK_STRIDED_COPY, WEIR_THUNK_INDEXED_COPY};
    const fixture f = start();
    const weir_index n = weir_builder_parameter(f.b, "n", 0, 100);
    const weir_index item = weir_builder_items(f.b, n);
    weir_builder_copy(f.b, f.out, f.in, NULL);
    weir_builder_copy(f.b, weir_slice_at(f.b, f.out, 0, n), weir_slice_at(f.b, f.in, 0, n), NULL);
    weir_builder_copy(f.b, weir_slice_at(f.b, f.out, 1, n), weir_slice_at(f.b, f.in, 1, n), NULL);
    weir_builder_copy(f.b, weir_slice_at(f.b, f.out, 0, item), weir_slice_at(f.b, f.in, 0, n),
                      &(weir_move_options){sizeof(weir_move_options), item});
    weir_plan *plan = finish(f);
    for (size_t i = 0; i < 4; i++)
        CHECK_EQUAL(describe(weir_thunk_child(weir_plan_root(plan), i)).kind, kinds[i]);
    weir_plan_release(plan);
}

static void thunks_inherit_streams_and_count_their_ids(void)
{
    const fixture f = start();
    weir_builder_annotate(f.b, &(weir_thunk_options){sizeof(weir_thunk_options), "load", 40, 3});
    const weir_thunk *async = weir_builder_begin_async(f.b);
    weir_builder_fill(f.b, f.out, NULL, NULL);
    weir_builder_end(f.b);
    weir_builder_async_done(f.b, async);
    weir_plan *plan = finish(f);
    const weir_thunk_info fill = describe(weir_thunk_child(weir_thunk_child(async, 0), 0));
    const weir_thunk_info done = describe(weir_thunk_child(weir_plan_root(plan), 1));
    CHECK_TEXT(describe(async).annotation, "load");
    CHECK(fill.id == 41 && fill.stream == 3 && done.id == 42 && done.stream == 0);
    weir_plan_release(plan);
}

static void slices_stay_within_their_buffers(void)
{
    fixture f = start();
    weir_slice_window(f.b, f.in, 0, weir_index_constant(f.b, 0), 9);
    CHECK_REFUSED(f, WEIR_OUT_OF_RANGE, "axis 0, which has 8");
    f = start();
    weir_slice_reinterpret(f.b, weir_slice_at(f.b, f.in, 0, begin_loop(f, 8)), 1,
                           &(weir_shape){WEIR_U8, 1, {64}}, NULL);
    CHECK_REFUSED(f, WEIR_OUT_OF_RANGE, "bytes 1 to 513 of \"in\", which has 512");
    f = start();
    const weir_dynamic_offset huge = {begin_loop(f, 8), 8, 1, INT64_MAX};
    weir_builder_dynamic_memcpy(f.b, &(weir_memcpy_side){f.out},
                                &(weir_memcpy_side){f.in, 0, &huge, 1}, 1);
    CHECK_REFUSED(f, WEIR_OUT_OF_RANGE, "overflows");
    f = start();
    weir_builder_dynamic_memcpy(f.b,
                                &(weir_memcpy_side){weir_slice_range(f.b, f.out, 0, 1, 2, 1), 100},
                                &(weir_memcpy_side){f.in}, 64);
    CHECK_REFUSED(f, WEIR_OUT_OF_RANGE, "bytes 100 to 164 of a slice that has 128");
}

static void wrong_moves_are_refused(void)
{
    fixture f = start();
    weir_builder_copy(f.b, f.in, f.out, NULL);
    CHECK_REFUSED(f, WEIR_INVALID_ARGUMENT, "\"in\", which is an input");
    f = start();
    weir_builder_copy(f.b, f.out, weir_slice_permute(f.b, f.in, (uint32_t[]){1, 0}), NULL);
    CHECK_REFUSED(f, WEIR_INVALID_ARGUMENT, "cannot copy f32[16,8] to f32[8,16]");
    f = start();
    weir_builder_fill(f.b, weir_slice_broadcast(f.b, f.out, 0, 2), NULL, NULL);
    CHECK_REFUSED(f, WEIR_INVALID_ARGUMENT, "overlap each other");
    f = start();
    weir_builder_store(f.b, f.out, weir_index_constant(f.b, 1), NULL);
    CHECK_REFUSED(f, WEIR_INVALID_ARGUMENT, "f32, which is not an integer");
    f = start();
    const weir_index item = weir_builder_items(f.b, weir_index_constant(f.b, 4));
    weir_builder_fill(f.b, weir_slice_at(f.b, f.out, 0, item), NULL, NULL);
    CHECK_REFUSED(f, WEIR_INVALID_ARGUMENT, "item that the thunk is not given");
}

static void a_counter_ends_with_its_loop(void)
{
    const fixture f = start();
    const weir_slice row = weir_slice_at(f.b, f.out, 0, begin_loop(f, 8));
    weir_builder_end(f.b);
    begin_loop(f, 1000);
    weir_builder_fill(f.b, row, NULL, NULL);
    CHECK_REFUSED(f, WEIR_INVALID_ARGUMENT, "a loop that has ended");
}

static void control_must_nest(void)
{
    fixture f = start();
    weir_builder_end(f.b);
    CHECK_REFUSED(f, WEIR_FAILED_PRECONDITION, "end without a beginning");
    f = start();
    begin_loop(f, 2);
    CHECK_REFUSED(f, WEIR_FAILED_PRECONDITION, "the loop with id 1 has not ended");
    f = start();
    weir_builder_begin_while(f.b);
    weir_builder_end(f.b);
    CHECK_REFUSED(f, WEIR_FAILED_PRECONDITION, "weir_builder_begin_body");
    f = start();
    weir_builder_begin_conditional(f.b, weir_index_constant(f.b, 0));
    weir_builder_begin_sequence(f.b);
    weir_builder_next_branch(f.b);
    CHECK_REFUSED(f, WEIR_FAILED_PRECONDITION, "directly in a conditional");
    f = start();
    for (int depth = 0; depth < 1000; depth++)
        weir_builder_begin_sequence(f.b);
    CHECK_REFUSED(f, WEIR_LIMIT_EXCEEDED, "nested more than 256 deep");
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void a_target_is_released_once_whatever_happens(void)
{
    int releases = 0;
    const fixture f = start();
    const fixture broken = start();
    const weir_call_options call = {sizeof call,
                                    "norm",
                                    {.user = &releases, .release = count_release},
                                    &(weir_operand){f.in},
                                    1};
    CHECK_OK(weir_builder_foreign_call(f.b, &call));
    weir_plan *plan = finish(f);
    CHECK_EQUAL(releases, 0);
    weir_plan_release(plan);
    CHECK_EQUAL(releases, 1);

    weir_builder_host_callback(broken.b, &call);
    weir_builder_foreign_call(broken.b, &call);
    CHECK_REFUSED(broken, WEIR_INVALID_ARGUMENT,
                  "host callback \"norm\": operand 0: \"in\" is not in pinned memory");
    CHECK_EQUAL(releases, 3);
}

int main(void)
{
    RUN(offsets_clamp_to_size_minus_slice_size);
    RUN(fixed_offsets_have_one_entry);
    RUN(tables_differ_in_any_field);
    RUN(a_table_is_checked_and_kept);
    RUN(offsets_beyond_xlas_have_no_table);
    RUN(uses_are_strided_and_include_loads);
    RUN(copies_get_the_simplest_kind);
    RUN(thunks_inherit_streams_and_count_their_ids);
    RUN(slices_stay_within_their_buffers);
    RUN(wrong_moves_are_refused);
    RUN(a_counter_ends_with_its_loop);
    RUN(control_must_nest);
    RUN(a_target_is_released_once_whatever_happens);
    return tap_finish();
}
