/* XLA's numbering of streams. */
#include "hal/base/text.h"
#include "tests/hlo/modules.h"

#include <inttypes.h>
#include <stdio.h>

#define PARAMETER " p = f32[4] parameter(0)\n"
#define LEAF(name) name " {" PARAMETER " n = f32[4] negate(p) }\n"
#define PAIR "((f32[4]), f32[4], u32[])"
#define COPY(name) " " name " = (f32[4], f32[4], u32[]) copy-start(p)\n"
#define START(name, callee) " " name " = " PAIR " async-start(p), calls=" callee "\n"
#define ANNOTATED(stream) ", frontend_attributes={_xla_stream_annotation=\"" stream "\"}\n"

static weir_hlo_streams *number(const weir_hlo_module *module, uint64_t stream_count)
{
    const weir_hlo_streams_options options = {sizeof options, .stream_count = stream_count};
    weir_hlo_streams *streams;
    CHECK_OK(weir_hlo_streams_create(module, &options, &streams));
    return streams;
}

static void list_instruction(wr_text *out, const weir_hlo_streams *streams,
                             const weir_hlo_instruction *instruction)
{
    uint64_t source;
    uint64_t destination;
    const bool is_async = weir_hlo_is_async(instruction);
    const weir_status status =
        is_async ? weir_hlo_streams_get_async(streams, instruction, &source, &destination)
                 : weir_hlo_streams_get_sync(streams, instruction, &source);
    CHECK(status == WEIR_OK || status == WEIR_NOT_FOUND);
    if (status == WEIR_NOT_FOUND)
        wr_text_format(out, " -");
    else if (is_async)
        wr_text_format(out, " %" PRIu64 ">%" PRIu64, source, destination);
    else
        wr_text_format(out, " %" PRIu64, source);
}

/* `expected` lists each computation's streams: "f: - -; e: 0 0>1;", where - is not found. */
static void check_streams(const char *text, uint64_t stream_count, const char *expected)
{
    weir_hlo_module *module = read_module(text);
    weir_hlo_streams *streams = number(module, stream_count);
    weir_hlo_module_info info = {sizeof info};
    CHECK_OK(weir_hlo_module_describe(module, &info));
    weir_hlo_module_release(module); /* The streams keep it. */
    wr_text listing = {0};
    for (size_t i = 0; i < info.computation_count; i++) {
        const weir_hlo_computation_info computation = about_computation(info.computations[i]);
        wr_text_format(&listing, "%s%s:", i > 0 ? " " : "", computation.name);
        for (size_t k = 0; k < computation.instruction_count; k++)
            list_instruction(&listing, streams, computation.instructions[k]);
        wr_text_format(&listing, ";");
    }
    char *actual;
    CHECK_OK(wr_text_finish(&listing, &actual, NULL));
    CHECK_TEXT(actual, expected);
    free(actual);
    weir_hlo_streams_release(streams);
}

/* clang-format off */

static void async_fusions_take_turns(void)
{
    check_streams(LEAF("f") LEAF("g") LEAF("h")
                  "wrap_f {" PARAMETER " r = f32[4] fusion(p), kind=kLoop, calls=f }\n"
                  "wrap_g {" PARAMETER " r = f32[4] fusion(p), kind=kLoop, calls=g }\n"
                  "e {" PARAMETER START("a", "wrap_f") START("b", "wrap_g")
                  " c = " PAIR " fusion-start(p), kind=kLoop, calls=h\n"
                  " cu = " PAIR " fusion-update(c)\n"
                  " bu = " PAIR " async-update(b)\n"
                  " ad = f32[4] async-done(a)\n"
                  " bd = f32[4] async-done(bu)\n"
                  " cd = f32[4] fusion-done(cu)\n"
                  " r = f32[4] custom-call(ad, bd, cd), custom_call_target=\"join\" }",
                  2, "f: - -; g: - -; h: - -; wrap_f: 1 1; wrap_g: 2 2; "
                     "e: 0 0>1 0>2 0>1 0>1 0>2 0>1 0>2 0>1 0;");
}

static void copy_starts_come_first_and_their_dones_are_synchronous(void)
{
    check_streams(LEAF("f")
                  "e {" PARAMETER START("a", "f") COPY("c1") COPY("c2") COPY("c3") COPY("c4")
                  " d = f32[4] copy-done(c1)\n"
                  " s = f32[4] all-reduce-start(p), to_apply=f\n"
                  " r = f32[4] all-reduce-done(s) }",
                  0, "f: 1 1; e: 0 0>1 0>1 0>2 0>3 0>4 0 0 0;");
}

static void embedded_and_unreachable_computations_have_none(void)
{
    check_streams(LEAF("sum") LEAF("unused") LEAF("called")
                  "fused {" PARAMETER COPY("c") " r = f32[] reduce(p), to_apply=sum }\n"
                  "e {" PARAMETER
                  " f = f32[] fusion(p), kind=kInput, calls=fused\n"
                  " x = f32[] custom-call(p), called_computations={called}\n" COPY("c") "}",
                  0, "sum: - -; unused: - -; called: - -; fused: - - -; e: 0 0 0 0>1;");
}

static void an_annotation_is_the_destination_and_takes_no_turn(void)
{
    check_streams(LEAF("f") LEAF("g") LEAF("h")
                  "e {" PARAMETER
                  " a = " PAIR " call-start(p), to_apply=f" ANNOTATED("9")
                  " b = " PAIR " async-start(p), calls=g" ANNOTATED("2")
                  START("c", "h")
                  " d = f32[4] call-done(a)" ANNOTATED("3")
                  " k = (f32[4], f32[4], u32[]) copy-start(p)" ANNOTATED("7")
                  " n = f32[4] negate(p)" ANNOTATED("x") "}",
                  4, "f: 9 9; g: 2 2; h: 2 2; e: 0 0>9 0>2 0>2 0>9 0>1 0;");
}

static void loops_and_branches_are_visited_breadth_first(void)
{
    check_streams("deep {" PARAMETER COPY("c") "}\n"
                  "cond {" PARAMETER COPY("c") "}\n"
                  "body {" PARAMETER " k = f32[4] call(p), to_apply=deep\n" COPY("c") "}\n"
                  "no {" PARAMETER COPY("c") "}\n"
                  "yes {" PARAMETER COPY("c") "}\n"
                  "e {" PARAMETER
                  " w = f32[4] while(p), condition=cond, body=body\n"
                  " b = f32[4] conditional(p, p, p), false_computation=no, true_computation=yes\n"
                  COPY("c") "}",
                  8, "deep: 0 0>6; cond: 0 0>3; body: 0 0 0>2; no: 0 0>5; yes: 0 0>4; e: 0 0 0 0>1;");
}

static void nested_starts_leave_from_their_own_stream(void)
{
    const char *text = LEAF("inner")
                       "outer {" PARAMETER START("s", "inner") " d = f32[4] async-done(s) }\n"
                       "e {" PARAMETER START("s", "outer") " d = f32[4] async-done(s) }";
    check_streams(text, 4, "inner: 2 2; outer: 1 1>2 1>2; e: 0 0>1 0>1;");
    check_streams(text, 1, "inner: 1 1; outer: 1 1>1 1>1; e: 0 0>1 0>1;");
}

static void a_short_form_is_one_level_deeper_than_it_looks(void)
{
    check_streams("wrapped {" PARAMETER COPY("c") "}\n"
                  "plain {" PARAMETER COPY("c") "}\n"
                  "e {" PARAMETER
                  " s = " PAIR " call-start(p), to_apply=wrapped\n"
                  " k = f32[4] call(p), to_apply=plain }",
                  4, "wrapped: 1 1>3; plain: 0 0>2; e: 0 0>1 0;");
}

static void the_first_of_several_callers_decides(void)
{
    check_streams("shared {" PARAMETER COPY("c") "}\n"
                  "e {" PARAMETER
                  " f = f32[4] fusion(p), calls=shared\n"
                  START("a", "shared") " k = f32[4] call(p), to_apply=shared\n" START("b", "shared") "}",
                  4, "shared: 1 1>3; e: 0 0 0>1 0 0>2;");
}

static void a_done_finds_its_start_through_a_loop(void)
{
    check_streams(LEAF("f")
                  "cond { t = (f32[4], " PAIR ") parameter(0) }\n"
                  "body { t = (f32[4], " PAIR ") parameter(0)\n"
                  " p = f32[4] async-done(t#1)\n" START("s", "f")
                  " r = (f32[4], " PAIR ") tuple(p, s) }\n"
                  "e {" PARAMETER START("s", "f")
                  " t = (f32[4], " PAIR ") tuple(p, s)\n"
                  " w = (f32[4], " PAIR ") while(t), condition=cond, body=body\n"
                  " d = f32[4] async-done(w#1) }",
                  4, "f: 1 1; cond: 0; body: 0 0 0>1 0>2 0; e: 0 0>1 0 0 0 0>2;");
}

static void what_upstream_aborts_on_is_an_error(void)
{
    static const char *const faults[][2] = {
        {LEAF("f") "e {" PARAMETER " a = " PAIR " async-start(p), calls=f" ANNOTATED("fast") "}",
         "m.hlo:4: a: _xla_stream_annotation must be a stream's number, not \"fast\""},
        {LEAF("f") "e {" PARAMETER " a = " PAIR " async-start(p), calls=f" ANNOTATED("-1") "}",
         "not \"-1\""},
        {"e {" PARAMETER " d = f32[4] async-done(p) }", "m.hlo:2: d: the operand of async-done"},
    };
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        weir_hlo_module *module = read_module(faults[i][0]);
        weir_hlo_streams *streams;
        CHECK_FAILS(weir_hlo_streams_create(module, NULL, &streams), WEIR_MALFORMED, faults[i][1]);
        weir_hlo_module_release(module);
    }
}

/* clang-format on */

static void a_query_of_the_wrong_kind_fails(void)
{
    const char *text = LEAF("f") "e {" PARAMETER START("a", "f") COPY("c") "}";
    weir_hlo_module *module = read_module(text);
    weir_hlo_module *other = read_module(text);
    weir_hlo_streams *streams = number(module, 0);
    uint64_t id;
    CHECK_FAILS(weir_hlo_streams_get_sync(streams, find(module, NULL, "a"), &id),
                WEIR_INVALID_ARGUMENT, "async-start is asynchronous");
    CHECK_FAILS(weir_hlo_streams_get_sync(streams, find(module, NULL, "c"), &id), WEIR_NOT_FOUND,
                "copy-start is asynchronous");
    CHECK_FAILS(weir_hlo_streams_get_async(streams, find(module, "f", "n"), &id, &id),
                WEIR_INVALID_ARGUMENT, "negate is synchronous");
    CHECK_FAILS(weir_hlo_streams_get_sync(streams, find(other, NULL, "p"), &id),
                WEIR_INVALID_ARGUMENT, "another module");
    weir_hlo_streams_release(streams);
    weir_hlo_module_release(other);
    weir_hlo_module_release(module);
}

static void a_chain_of_100000_updates_keeps_its_pair(void)
{
    wr_text text = {0};
    wr_text_format(&text, LEAF("f") "e {" PARAMETER COPY("c") START("u0", "f"));
    for (int i = 1; i <= 100000; i++)
        wr_text_format(&text, "u%d = " PAIR " async-update(u%d)\n", i, i - 1);
    wr_text_format(&text, "}");
    char *string;
    CHECK_OK(wr_text_finish(&text, &string, NULL));
    weir_hlo_module *module = read_module(string);
    free(string);
    weir_hlo_streams *streams = number(module, 0);
    uint64_t source;
    uint64_t destination;
    CHECK_OK(
        weir_hlo_streams_get_async(streams, find(module, NULL, "u100000"), &source, &destination));
    CHECK(source == 0 && destination == 2);
    weir_hlo_streams_release(streams);
    weir_hlo_module_release(module);
}

int main(void)
{
    RUN(async_fusions_take_turns);
    RUN(copy_starts_come_first_and_their_dones_are_synchronous);
    RUN(embedded_and_unreachable_computations_have_none);
    RUN(an_annotation_is_the_destination_and_takes_no_turn);
    RUN(loops_and_branches_are_visited_breadth_first);
    RUN(nested_starts_leave_from_their_own_stream);
    RUN(a_short_form_is_one_level_deeper_than_it_looks);
    RUN(the_first_of_several_callers_decides);
    RUN(a_done_finds_its_start_through_a_loop);
    RUN(what_upstream_aborts_on_is_an_error);
    RUN(a_query_of_the_wrong_kind_fails);
    RUN(a_chain_of_100000_updates_keeps_its_pair);
    return tap_finish();
}
