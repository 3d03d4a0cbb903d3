/* What lowering makes of modules: which thunks, buffers, names and streams. */
#include "tests/lower/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct outline {
    char text[512];
} outline;

/* Appends a word for each thunk, with its children in brackets. */
static void add_outline(const weir_thunk *thunk, outline *out)
{
    static const char *const names[] = {"",        "while", "if",    "copy",   "memcpy", "strided",
                                        "indexed", "fill",  "store", "launch", "call"};
    weir_thunk_info info = {.struct_size = sizeof info};
    CHECK_OK(weir_thunk_describe(thunk, &info));
    CHECK(info.kind <= WEIR_THUNK_FOREIGN_CALL && strlen(out->text) < sizeof out->text - 32);
    const bool is_sequence = info.kind == WEIR_THUNK_SEQUENCE;
    snprintf(strchr(out->text, '\0'), 16, "%s", is_sequence ? "[" : names[info.kind]);
    for (size_t i = 0; i < info.child_count; i++) {
        snprintf(strchr(out->text, '\0'), 2, "%s", i > 0 && is_sequence ? " " : "");
        add_outline(weir_thunk_child(thunk, i), out);
    }
    snprintf(strchr(out->text, '\0'), 2, "%s", is_sequence ? "]" : "");
}

/* The thunks, and then a letter for each buffer's role; a capital if it is pinned. */
static outline outline_of(weir_plan *plan)
{
    outline out = {""};
    add_outline(weir_plan_root(plan), &out);
    char *end = strchr(out.text, '\0');
    *end++ = ' ';
    CHECK(weir_plan_buffer_count(plan) < 16);
    for (size_t i = 0; i < weir_plan_buffer_count(plan); i++) {
        weir_plan_buffer_info info = {.struct_size = sizeof info};
        CHECK_OK(weir_plan_describe_buffer(plan, i, &info));
        *end++ = (info.memory == WEIR_MEMORY_PINNED ? "IOBSC" : "iobsc")[info.role];
    }
    weir_plan_release(plan);
    return out;
}

static weir_plan *lower_data(const char *name, const char *form)
{
    char path[128];
    snprintf(path, sizeof path, "tests/data/%s/%s.hlo", name, form);
    const array text = read_file(tap_source_path(path));
    weir_plan *plan = lower((char *)text.bytes, NULL);
    free(text.bytes);
    return plan;
}

static void jax_programs_need_no_scratch(void)
{
    static const struct {
        const char *name, *outline;
    } cases[] = {
        {"permute_rows", "[fill while[][memcpy]] io"},
        {"nested_loops", "[fill while[][while[][memcpy]]] io"},
        {"shift_in_place", "[copy while[][memcpy]] io"},
        {"page_table", "[fill while[][memcpy]] iio"},
        {"dynamic_trip_count", "[fill while[][memcpy]] iio"},
        {"kv_append", "[strided] bii"},
        {"gather_pages", "[indexed] iio"},
        {"scatter_pages", "[indexed] bii"},
        {"copy_to_host", "[copy] iO"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tap_context("%s", cases[i].name);
        CHECK_TEXT(outline_of(lower_data(cases[i].name, "lowered")).text, cases[i].outline);
        CHECK_TEXT(outline_of(lower_data(cases[i].name, "optimized")).text, cases[i].outline);
    }
    CHECK_TEXT(outline_of(lower_data("stream_from_host", "optimized")).text,
               "[fill while[][memcpy]] Io");
}

static void check_thunk(weir_plan *plan, size_t number, const char *annotation, uint32_t stream)
{
    weir_thunk_info info = {.struct_size = sizeof info};
    CHECK_OK(weir_thunk_describe(weir_thunk_child(weir_plan_root(plan), number), &info));
    CHECK_TEXT(info.annotation, annotation);
    CHECK_EQUAL(info.stream, stream);
    weir_plan_release(plan);
}

static void thunks_have_names_and_streams(void)
{
    check_thunk(lower_data("two_streams", "optimized"), 0, "input_transpose_fusion.1", 1);
    check_thunk(lower_data("two_streams", "optimized"), 1, "wrapped_reverse", 2);
    check_thunk(lower_data("copy_to_host", "optimized"), 0, "copy-start.1", 1);
    check_thunk(lower_data("permute_rows", "lowered"), 1, "while.6", 0);
}

/* A loop over a counter `i`, a position `at` and an array `x`, all updated in place, with `n`. */
static outline outline_of_loop(const char *test, const char *body)
{
    static const char unpack[] =
        "  s = (s32[], s32[], f32[8,4], s32[]) parameter(0)\n"
        "  i = s32[] get-tuple-element(s), index=0\n"
        "  at = s32[] get-tuple-element(s), index=1\n"
        "  x = f32[8,4] get-tuple-element(s), index=2\n"
        "  n = s32[] get-tuple-element(s), index=3\n"
        "  zero = s32[] constant(0)\n  one = s32[] constant(1)\n"
        "  left = s32[] subtract(n, s32[] multiply(i, s32[] constant(2)))\n"
        "  done = pred[] compare(left, zero), direction=LE\n"
        "  row = f32[1,4] dynamic-slice(x, i, zero), dynamic_slice_sizes={1,4}\n";
    char text[4096];
    snprintf(text, sizeof text,
             "HloModule m, input_output_alias={ {}: (0, {}) }\n"
             "same { ROOT x = f32[8,4] parameter(0) }\n"
             "clear { x = f32[8,4] parameter(0)\n zero = s32[] constant(0)\n"
             "  ROOT y = f32[8,4] dynamic-update-slice(x, f32[1,4] broadcast(f32[] constant(0)), "
             "zero, zero) }\n"
             "test {\n%s ROOT t = pred[] %s\n}\n"
             "body {\n%s%s\n ROOT t = (s32[], s32[], f32[8,4], s32[]) tuple(s32[] add(i, one), "
             "next, y, n)\n}\n"
             "ENTRY e {\n x = f32[8,4] parameter(0)\n n = s32[] parameter(1)\n zero = s32[] "
             "constant(0)\n"
             " s = (s32[], s32[], f32[8,4], s32[]) tuple(zero, zero, x, n)\n"
             " w = (s32[], s32[], f32[8,4], s32[]) while(s), condition=test, body=body\n"
             " ROOT r = f32[8,4] get-tuple-element(w), index=2\n}\n",
             unpack, test, unpack, body);
    return outline_of(lower(text, NULL));
}

#define BELOW_N "compare(i, n), direction=LT"
#define MOVE_ROW "\n y = f32[8,4] dynamic-update-slice(x, row, at, zero)"
#define KEEP_AT "\n next = s32[] copy(at)"

static void recurrences_are_known_ahead(void)
{
    static const char counted[] = "[while[][memcpy]] bi";
    CHECK_TEXT(outline_of_loop(BELOW_N, "next = s32[] subtract(at, n)" MOVE_ROW).text, counted);
    CHECK_TEXT(
        outline_of_loop(BELOW_N,
                        "next = s32[] remainder(s32[] add(at, one), s32[] constant(5))" MOVE_ROW)
            .text,
        counted);
    CHECK_TEXT(outline_of_loop("compare(at, s32[] constant(99)), direction=LT",
                               "next = s32[] add(at, i)" MOVE_ROW)
                   .text,
               counted);
    CHECK_TEXT(outline_of_loop("compare(i, s32[] constant(2000000000)), direction=NE",
                               "next = s32[] subtract(at, one)" MOVE_ROW)
                   .text,
               counted);
    CHECK_TEXT(outline_of_loop("not(done)", KEEP_AT MOVE_ROW).text, counted);
}

static void a_ring_may_start_anywhere(void)
{
    const char *text =
        "HloModule m\n"
        "test { s = (u32[], u32[]) parameter(0)\n"
        " ROOT t = compare(s#0, u32[] constant(100)), direction=LT }\n"
        "body { s = (u32[], u32[]) parameter(0)\n"
        " ROOT t = tuple(add(s#0, u32[] constant(1)),\n"
        "                remainder(add(s#1, u32[] constant(3)), u32[] constant(7))) }\n"
        "ENTRY e { head = u32[] parameter(0)\n"
        " w = while(tuple(u32[] constant(0), head)), condition=test, body=body\n"
        " ROOT r = get-tuple-element(w), index=1 }";
    CHECK_TEXT(outline_of(lower(text, NULL)).text, "[while[][] store] io");
}

static void other_scalars_live_on_the_device(void)
{
    CHECK_TEXT(outline_of_loop(BELOW_N, "next = s32[] xor(at, n)" MOVE_ROW).text,
               "[fill while[][memcpy store]] bis");
    CHECK_TEXT(outline_of_loop("compare(at, n), direction=LT",
                               "next = s32[] add(at, s32[] constant(3))" MOVE_ROW)
                   .text,
               "[fill fill while[][memcpy store store]] biss");
}

static void updates_stay_in_place(void)
{
    CHECK_TEXT(
        outline_of_loop(BELOW_N,
                        "other = f32[1,4] dynamic-slice(x, n, zero), dynamic_slice_sizes={1,4}\n"
                        "half = f32[8,4] dynamic-update-slice(x, other, i, zero)\n"
                        "y = f32[8,4] dynamic-update-slice(half, row, n, zero)" KEEP_AT)
            .text,
        "[while[][memcpy memcpy memcpy]] bis");
    CHECK_TEXT(outline_of_loop(
                   BELOW_N, "half = f32[8,4] dynamic-update-slice(x, row, n, zero)\n"
                            "late = f32[1,4] dynamic-slice(x, n, zero), dynamic_slice_sizes={1,4}\n"
                            "y = f32[8,4] dynamic-update-slice(half, late, i, zero)" KEEP_AT)
                   .text,
               "[while[][memcpy memcpy memcpy]] bis");
    CHECK_TEXT(outline_of_loop(BELOW_N,
                               "p = pred[] compare(i, s32[] constant(3)), direction=GT\n"
                               "top = f32[1,4] slice(x), slice={[0:1],[0:4]}\n"
                               "chosen = f32[1,4] select(p, top, row)\n"
                               "y = f32[8,4] dynamic-update-slice(x, chosen, i, zero)" KEEP_AT)
                   .text,
               "[while[][indexed]] bi");
    CHECK_TEXT(
        outline_of_loop(
            BELOW_N, "y = f32[8,4] conditional(i, x, x), branch_computations={same, clear}" KEEP_AT)
            .text,
        "[while[][if[][fill]]] bi");
}

/* XLA's form of an update that is dropped when its index is out of range. It clamps here and there.
 */
static void integers_that_are_only_moved_are_copied(void)
{
    for (int count = 1; count <= 2; count++) {
        char text[1024];
        snprintf(text, sizeof text,
                 "HloModule m, input_output_alias={ {}: (0, {}) }\nENTRY e {\n"
                 " x = s32[8] parameter(0)\n new = s32[%d] parameter(1)\n k = s32[] parameter(2)\n"
                 " inside = pred[] compare(k, s32[] constant(7)), direction=LT\n"
                 " at = clamp(s32[] constant(0), k, s32[] constant(%d))\n"
                 " old = s32[%d] dynamic-slice(x, at), dynamic_slice_sizes={%d}\n"
                 " ROOT r = s32[8] dynamic-update-slice(x, select(inside, new, old), k)\n}",
                 count, 8 - count, count, count);
        CHECK_TEXT(outline_of(lower(text, NULL)).text, "[indexed] bii");
    }
}

static void an_index_that_is_loaded_twice_is_one_index(void)
{
    const char *text = "HloModule m, input_output_alias={ {}: (0, {}) }\nENTRY e {\n"
                       " x = f32[8] parameter(0)\n table = s32[2] parameter(1)\n"
                       " a = s32[1] slice(table), slice={[1:2]}\n"
                       " b = s32[1] slice(table), slice={[1:2]}\n"
                       " old = f32[2] dynamic-slice(x, s32[] reshape(a)), dynamic_slice_sizes={2}\n"
                       " ROOT r = f32[8] dynamic-update-slice(x, old, s32[] reshape(b))\n}";
    CHECK_TEXT(outline_of(lower(text, NULL)).text, "[] bi");
}

static void widened_moves_stay_narrow(void)
{
    const char *text =
        "HloModule m\nENTRY e {\n x = bf16[4] parameter(0)\n wide = f32[4] convert(x)\n"
        " padded = f32[5] pad(wide, f32[] constant(1)), padding=1_0\n"
        " ROOT r = bf16[5] convert(padded)\n}";
    CHECK_TEXT(outline_of(lower(text, NULL)).text, "[fill copy] io");
}

static void dead_arithmetic_needs_no_binder(void)
{
    const char *text = "HloModule m\nENTRY e {\n x = f32[4] parameter(0)\n dead = f32[4] tanh(x)\n"
                       " ROOT r = f32[4] reverse(x), dimensions={0}\n}";
    CHECK_TEXT(outline_of(lower(text, NULL)).text, "[strided] io");
}

int main(void)
{
    RUN(jax_programs_need_no_scratch);
    RUN(thunks_have_names_and_streams);
    RUN(recurrences_are_known_ahead);
    RUN(a_ring_may_start_anywhere);
    RUN(other_scalars_live_on_the_device);
    RUN(updates_stay_in_place);
    RUN(integers_that_are_only_moved_are_copied);
    RUN(an_index_that_is_loaded_twice_is_one_index);
    RUN(widened_moves_stay_narrow);
    RUN(dead_arithmetic_needs_no_binder);
    return tap_finish();
}
