/* A dynamic memcpy that the caller's own loop drives does what it does in a loop of the plan. */
#include "tests/prepare/rig.h"

enum {
    TRIPS = 5,
    WORDS = 8,
    SIZE = 2 * sizeof(int32_t)
};

/* Later iterations overwrite parts of earlier ones. The second table is in even steps. */
static const weir_offsets TABLES[] = {
    {true, (const int64_t[]){24, 0, 12, 4, 8}, TRIPS, (const int64_t[]){0, 20, 4, 16, 24}, TRIPS},
    {true, (const int64_t[]){16, 12, 8, 4, 0}, TRIPS, (const int64_t[]){0, 4, 8, 12, 16}, TRIPS},
};

typedef struct message {
    void *bytes;
    size_t size;
} message;

static void declare_arrays(rig *r, weir_device *device, weir_slice *out_dst, weir_slice *out_src)
{
    rig_begin(r, device);
    *out_src = rig_array(r, WEIR_ROLE_INPUT, 1, WORDS);
    *out_dst = rig_array(r, WEIR_ROLE_IN_OUT, 1, WORDS);
}

static message proto_of(const weir_thunk *thunk)
{
    message proto;
    CHECK_OK(weir_thunk_to_proto(thunk, &proto.bytes, &proto.size));
    return proto;
}

/* Runs the thunk in a loop of the plan, and gives it as a ThunkProto. */
static message run_in_a_loop(weir_device *device, const weir_offsets *table, int32_t *out_words)
{
    rig r;
    weir_slice dst, src;
    declare_arrays(&r, device, &dst, &src);
    rig_loop(&r, TRIPS);
    weir_builder_dynamic_memcpy_table(r.b, dst, src, SIZE, table);
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    read_buffer(r.bindings[1], 0, out_words, WORDS * sizeof *out_words);
    const weir_thunk *body = weir_thunk_child(weir_thunk_child(weir_plan_root(r.plan), 0), 1);
    const message proto = proto_of(weir_thunk_child(body, 0));
    rig_end(&r);
    return proto;
}

static void drive(rig *r, const weir_offsets *table, const int32_t *expected)
{
    int32_t words[WORDS];
    rig_prepare(r, 0);
    CHECK_EQUAL(r->info.launches, 1);
    CHECK_EQUAL(r->info.read_backs, 0);
    rig_reset(r);
    for (int64_t i = 0; i < TRIPS; i++) {
        r->parameters[0] = i;
        CHECK_OK(weir_stream_run(r->stream, r->executable, &r->run));
        CHECK_OK(weir_stream_synchronize(r->stream));
        CHECK_EQUAL(rig_read(r, 1, table->dst[i] / 4), rig_word(0, table->src[i] / 4));
    }
    r->parameters[0] = TRIPS;
    CHECK_FAILS(weir_stream_run(r->stream, r->executable, &r->run), WEIR_OUT_OF_RANGE, "[0, 4]");
    read_buffer(r->bindings[1], 0, words, sizeof words);
    CHECK_BYTES(words, expected, sizeof words);
}

static void check_driven(weir_device *device, const weir_offsets *table, bool from_proto)
{
    int32_t expected[WORDS];
    const message proto = run_in_a_loop(device, table, expected);
    rig r;
    weir_slice dst, src;
    declare_arrays(&r, device, &dst, &src);
    weir_builder_set_iteration(r.b, rig_parameter(&r, TRIPS - 1, 0));
    if (from_proto) {
        weir_builder_thunk_from_proto(r.b, proto.bytes, proto.size);
        const message again = proto_of(weir_thunk_child(weir_plan_root(rig_plan(&r)), 0));
        CHECK_EQUAL(again.size, proto.size);
        CHECK_BYTES(again.bytes, proto.bytes, proto.size);
        weir_free(again.bytes);
    } else {
        weir_builder_dynamic_memcpy_table(r.b, dst, src, SIZE, table);
    }
    drive(&r, table, expected);

    message saved;
    CHECK_OK(weir_plan_encode(r.plan, &saved.bytes, &saved.size));
    weir_plan_release(r.plan);
    CHECK_OK(weir_plan_decode(saved.bytes, saved.size, &r.plan));
    drive(&r, table, expected);
    weir_free(saved.bytes);
    weir_free(proto.bytes);
    rig_end(&r);
}

static void the_callers_loop_does_what_the_plans_does(weir_device *device)
{
    for (unsigned variant = 0; variant < 4; variant++)
        check_driven(device, &TABLES[variant / 2], variant % 2 != 0);
}

static void the_manuals_example_works(weir_device *device)
{
    int32_t expected[WORDS];
    const message saved = run_in_a_loop(device, TABLES, expected);
    rig r;
    weir_slice dst, src;
    declare_arrays(&r, device, &dst, &src);
    rig_reset(&r);
    const void *proto = saved.bytes;
    const size_t proto_size = saved.size;
    const int64_t trips = TRIPS;
    weir_builder *b = r.b;
    weir_stream *stream = r.stream;
    weir_buffer *const *buffers = r.bindings;
    weir_plan *plan = NULL;
    weir_executable *executable = NULL;
    r.b = NULL;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-result" /* The excerpt leaves out the checks. */
#include "tests/docs/plans-2.inc"
#pragma GCC diagnostic pop

    CHECK_OK(weir_stream_synchronize(stream));
    for (int64_t word = 0; word < WORDS; word++)
        CHECK_EQUAL(rig_read(&r, 1, word), expected[word]);
    weir_executable_release(executable);
    weir_plan_release(plan);
    weir_free(saved.bytes);
    rig_end(&r);
}

static void a_loop_of_the_plan_comes_first(weir_device *device)
{
    int32_t expected[WORDS];
    weir_free(run_in_a_loop(device, TABLES, expected).bytes);
    rig r;
    weir_slice dst, src;
    declare_arrays(&r, device, &dst, &src);
    weir_builder_set_iteration(r.b, rig_parameter(&r, TRIPS - 1, 0));
    rig_loop(&r, TRIPS);
    weir_builder_dynamic_memcpy_table(r.b, dst, src, SIZE, TABLES);
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    for (int64_t word = 0; word < WORDS; word++)
        CHECK_EQUAL(rig_read(&r, 1, word), expected[word]);
    rig_end(&r);
}

static void every_iteration_needs_an_entry(weir_device *device)
{
    static const struct {
        int64_t min, max;
        const char *cause;
    } cases[] = {{0, TRIPS, "has 5 offsets, but needs 6"},
                 {-1, 3, "can be from -1 to 3"},
                 {0, INT64_MAX, "can be from 0 to 9223372036854775807"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rig r;
        weir_slice dst, src;
        declare_arrays(&r, device, &dst, &src);
        weir_builder_set_iteration(r.b,
                                   weir_builder_parameter(r.b, "i", cases[i].min, cases[i].max));
        CHECK_FAILS(weir_builder_dynamic_memcpy_table(r.b, dst, src, SIZE, TABLES),
                    WEIR_INVALID_ARGUMENT, cases[i].cause);
        rig_end(&r);
    }
}

int main(void)
{
    RUN_ON_DEVICES(the_callers_loop_does_what_the_plans_does);
    RUN_ON_DEVICES(the_manuals_example_works);
    RUN_ON_DEVICES(a_loop_of_the_plan_comes_first);
    RUN_ON_DEVICES(every_iteration_needs_an_entry);
    return tap_finish();
}
