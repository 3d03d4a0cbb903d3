/* Modules that lowering must refuse, its limits, and its allocations. */
#include "hal/base/text.h"
#include "tests/lower/harness.h"
#include "tests/support/faults.h"

#include <stdio.h>
#include <string.h>

/* The instruction is named "bad", on line 12. */
static weir_status lower_instruction(const char *instruction, const char *root)
{
    char text[2048];
    weir_plan *plan = NULL;
    snprintf(text, sizeof text,
             "HloModule m\n"
             "second { a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }\n"
             "sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }\n"
             "same { ROOT x = f32[4,6] parameter(0) }\n"
             "wave { x = f32[4,6] parameter(0)  ROOT inner = f32[4,6] sine(x) }\n"
             "ENTRY e {\n x = f32[4,6] parameter(0)\n k = s32[] parameter(1)\n"
             " i = s32[3] parameter(2)\n s = f32[] parameter(3)\n u = f32[3,6] parameter(4)\n"
             " bad = %s\n%s}\n",
             instruction, root);
    const weir_status status = try_lower(text, NULL, &plan);
    weir_plan_release(plan);
    return status;
}

typedef struct refusal {
    const char *instruction, *cause;
} refusal;

#define GATHER(result, window, sizes)                                                              \
    result                                                                                         \
        " gather(x, i), offset_dims=" window                                                       \
        ", collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes=" sizes
#define SCATTER(updates, combiner)                                                                 \
    "f32[4,6] scatter(x, i, " updates                                                              \
    "), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "      \
    "index_vector_dim=1, to_apply=" combiner

static const refusal malformed[] = {
    {"f32[5,6] slice(x), slice={[0:5],[0:6]}",
     "[0:5:1] does not fit dimension 0 of its operand, of size 4"},
    {"f32[2,6] slice(x), slice={[0:3],[0:6]}", "the result is f32[2,6], but should be f32[3,6]"},
    {"f32[3] slice(x), slice={[0:3]}", "slice should have 2 entries, not 1"},
    {"s32[4,6] slice(x), slice={[0:4],[0:6]}", "is s32[4,6], but should be f32[4,6]"},
    {"f32[1,7] dynamic-slice(x, k, k), dynamic_slice_sizes={1,7}",
     "size 7 does not fit dimension 1"},
    {"f32[1,6] dynamic-slice(x, k), dynamic_slice_sizes={1,6}", "takes 3 operands, not 2"},
    {"f32[1,6] dynamic-slice(x, k, s), dynamic_slice_sizes={1,6}",
     "operand 2 is f32[], but should be s32[]"},
    {"f32[3,6] dynamic-update-slice(u, x, k, k)", "size 4 does not fit dimension 0"},
    {"f32[4,6] dynamic-update-slice(x, i, k, k)", "an update of s32[3] does not suit f32[4,6]"},
    {"f32[4,4] transpose(x), dimensions={0,0}", "dimension 0 twice"},
    {"f32[4,6] reverse(x), dimensions={2}", "dimension 2, but the rank is 2"},
    {"f32[4,5,6] broadcast(x), dimensions={0,1}",
     "has size 6, but dimension 1 of the result has 5"},
    {"(s32[4], s32[4]) topk(i), k=4", "k=4 does not give (s32[4], s32[4]) of s32[3]"},
    {"f32[25] reshape(x)", "differ in size"},
    {"f64[24] bitcast(x)", "differ in size"},
    {"f64[12] bitcast-convert(x)", "its operand is f32[4,6], but should be f32[12,2]"},
    {"f6e3m2fn[3,5] bitcast-convert(i)", "s32 is not made of pieces of f6e3m2fn"},
    {"f32[4,12] concatenate(x, u), dimensions={1}",
     "operand 1 is f32[3,6], but should be f32[4,6]"},
    {"f32[0,6] pad(x, s), padding=-3_-2x0_0", "padding -3_-2_0 does not suit dimension 0"},
    {"f32[4,6] pad(x, s), padding=0_0_9223372036854775807x0_0", "does not suit dimension 0"},
    {"f32[4,6] pad(x, k), padding=0_0x0_0", "operand 1 is s32[], but should be f32[]"},
    {"f32[4,6] select(k, x, x)", "operand 0 is s32[], but should be pred[4,6]"},
    {"s32[3] add(i, k)", "operand 1 is s32[], but should be s32[3]"},
    {"s32[3] add(i)", "add takes 2 operands, not 1"},
    {"pred[] compare(k, k), direction=UP", "direction should be"},
    {"s32[3] iota(), iota_dimension=1", "iota_dimension is 1, but the rank is 1"},
    {GATHER("f32[3,6]", "{1}", "{2,6}"), "slice_sizes has 2 for dimension 0"},
    {GATHER("f32[3,7]", "{1}", "{1,7}"), "a window of size 7 does not fit dimension 1"},
    {GATHER("f32[3,6]", "{0}", "{1,6}"), "f32[3,6] does not match indices of s32[3]"},
    {SCATTER("x", "second"), "f32[4,6] does not match indices of s32[3]"},
    {SCATTER("u", "sum"), "its combiner's result is s32[], but should be f32[]"},
    {"s32[3] reduce(i, k), dimensions={0}, to_apply=sum", "is s32[3], but should be s32[]"},
    {"s32[3] reduce-window(i, k), window={size=0}, to_apply=sum",
     "its window does not suit dimension 0 of s32[3]"},
    {"s32[3] reduce-window(i, k), window={size=1 pad=0_0x0_0}, to_apply=sum",
     "pad should have an entry for each of 1 dimensions"},
    {"s32[3] sort(i), dimensions={0}, to_apply=sum", "its comparator's result is s32[]"},
    {"s32[] dot(i, i), lhs_contracting_dims={0}", "rhs_contracting_dims should have 1 entries"},
    {"f32[] get-tuple-element(x), index=0", "f32[4,6], has no element 0"},
    {"(f32[], f32[]) tuple(s, k)", "is f32[], but should be s32[]"},
    {"f32[4,6] call(u), to_apply=same", "parameter 0 of same is f32[4,6], but is given f32[3,6]"},
    {"f32[3,6] fusion(x), kind=kLoop, calls=same",
     "same returns f32[4,6], but should return f32[3,6]"},
    {"f32[4,6] while(x), condition=same, body=same", "should return pred[]"},
    {"f32[4,6] conditional(s, x), branch_computations={same}",
     "operand 0 is f32[], but should be s32[]"},
    {"f32[4,6] copy-start(x)", "should be a tuple with its operands at 1"},
};

static void malformed_instructions_are_named(void)
{
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        tap_context("%s", malformed[i].instruction);
        CHECK_FAILS(lower_instruction(malformed[i].instruction, ""), WEIR_MALFORMED,
                    malformed[i].cause);
        CHECK_FAILS(lower_instruction(malformed[i].instruction, "ROOT r = f32[] copy(s)"),
                    WEIR_MALFORMED, "test.hlo:12: bad: ");
    }
}

static const refusal unsupported[] = {
    {"f32[4,6] tanh(x)", "test.hlo:12: bad: this tanh computes f32[4,6], and no binder was given"},
    {"f32[4,6] fusion(x), kind=kLoop, calls=wave",
     "test.hlo:12: bad: this fusion holds inner (sine, line 5)"},
    {"f32[4,6] call(x), to_apply=wave", "test.hlo:5: inner: this sine computes"},
    {"f32[] custom-call(s), custom_call_target=\"mine\"",
     "bad: this custom-call of \"mine\" computes"},
    {"f32[] frobnicate(s)", "bad: this frobnicate computes"},
    {"f64[] convert(s)", "bad: this convert computes f64[]"},
    {"f32[] convert(k)", "bad: this convert computes f32[]"},
    {"f32[] reduce-precision(s), exponent_bits=5, mantissa_bits=10", "computes"},
    {"pred[4,6] compare(x, x), direction=GT",
     "pred[4,6] from f32, where weir lowers only integers"},
    {"s32[1025] sort(s32[1025] broadcast(k)), dimensions={0}, to_apply=sum",
     "this sort computes s32[1025] in 1050625 pairs of elements, where weir lowers at most "
     "1048576"},
    {"(s32[2], s32[2]) topk(s32[2000] broadcast(k)), k=2", "in 4000000 pairs of elements"},
    {"s4[24] bitcast(i)", "s4, whose layout is not packed"},
    {"f32[24]{0:T(128)} bitcast(x)", "no layouts such as T(128)"},
    {"f32[<=4,6] copy(x)", "has a dynamic dimension"},
};

static void what_computes_needs_a_binder(void)
{
    for (size_t i = 0; i < sizeof unsupported / sizeof *unsupported; i++) {
        tap_context("%s", unsupported[i].instruction);
        CHECK_FAILS(lower_instruction(unsupported[i].instruction, ""), WEIR_UNSUPPORTED,
                    unsupported[i].cause);
    }
    CHECK_FAILS(
        lower_instruction(
            "f32[] custom-call(s), custom_call_target=\"print\", custom_call_has_side_effect=true",
            "ROOT r = f32[] copy(s)"),
        WEIR_UNSUPPORTED, "print");
    CHECK_FAILS(lower_instruction("f32[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1] reshape(s)", ""),
                WEIR_LIMIT_EXCEEDED, "rank 17 is above the limit of 16");
}

static weir_status lower_text(wr_text *text)
{
    char *module;
    weir_plan *plan = NULL;
    CHECK_OK(wr_text_finish(text, &module, NULL));
    const weir_status status = try_lower(module, NULL, &plan);
    weir_plan_release(plan);
    free(module);
    return status;
}

static void exponential_calls_hit_the_limit(void)
{
    wr_text text = {0};
    wr_text_format(&text, "HloModule m\nf0 { x = f32[4] parameter(0)\n ROOT r = f32[4] reverse(x), "
                          "dimensions={0} }\n");
    for (int i = 1; i < 100; i++)
        wr_text_format(&text,
                       "f%d { x = f32[4] parameter(0)\n a = f32[4] call(x), to_apply=f%d\n ROOT b "
                       "= f32[4] call(a), to_apply=f%d }\n",
                       i, i - 1, i - 1);
    CHECK_FAILS(lower_text(&text), WEIR_LIMIT_EXCEEDED, "steps to lower");
}

static weir_status lower_nest(int depth)
{
    wr_text text = {0};
    wr_text_format(
        &text, "HloModule m\ntest { x = s32[2] parameter(0)\n a = s32[1] slice(x), slice={[0:1]}\n"
               " ROOT p = pred[] convert(s32[] reshape(a)) }\n"
               "f0 { x = s32[2] parameter(0)\n ROOT r = s32[2] reverse(x), dimensions={0} }\n");
    for (int i = 1; i <= depth; i++)
        wr_text_format(&text,
                       "f%d { x = s32[2] parameter(0)\n ROOT w = s32[2] while(x), condition=test, "
                       "body=f%d }\n",
                       i, i - 1);
    return lower_text(&text);
}

static void loops_nest_up_to_the_limit(void)
{
    CHECK_OK(lower_nest(64));
    CHECK_FAILS(lower_nest(200), WEIR_LIMIT_EXCEEDED, "64");
}

/* Each link uses the one before twice, so a tree of the whole would be astronomical. */
static void long_chains_are_cut_and_stay_right(weir_device *device)
{
    const unsigned links = tap_cases(600);
    uint32_t expected[3] = {1, 2, 3};
    array_list inputs = {0};
    memcpy(add_array(&inputs, sizeof expected), expected, sizeof expected);
    wr_text text = {0};
    wr_text_format(&text,
                   "HloModule m\nENTRY e {\n x0 = u32[3] parameter(0)\n k0 = u32[] constant(1)\n");
    uint32_t k = 1;
    for (unsigned i = 0; i < links; i++) {
        wr_text_format(&text,
                       " r%u = u32[3] reverse(x%u), dimensions={0}\n"
                       " s%u = u32[1] dynamic-slice(x0, k%u), dynamic_slice_sizes={1}\n"
                       " k%u = u32[] add(u32[] multiply(k%u, k%u), u32[] reshape(s%u))\n"
                       " x%u = u32[3] add(u32[3] xor(x%u, u32[3] broadcast(k%u)), r%u)\n",
                       i, i, i, i, i + 1, i, i, i, i + 1, i, i + 1, i);
        k = k * k + (k < 2 ? k + 1 : 3);
        const uint32_t next[3] = {(expected[0] ^ k) + expected[2], (expected[1] ^ k) + expected[1],
                                  (expected[2] ^ k) + expected[0]};
        memcpy(expected, next, sizeof next);
    }
    wr_text_format(&text, "}\n");
    char *module;
    CHECK_OK(wr_text_finish(&text, &module, NULL));
    weir_plan *plan = lower(module, NULL);
    array_list outputs = run_plan(plan, device, NULL, &inputs);
    CHECK_BYTES(outputs.items[0].bytes, expected, sizeof expected);
    weir_plan_release(plan);
    free_arrays(&inputs);
    free_arrays(&outputs);
    free(module);
}

static weir_status lower_module(void *module)
{
    weir_binder binder = {.struct_size = sizeof binder};
    weir_plan *plan = NULL;
    CHECK_OK(weir_binder_open_v1(NULL, &binder));
    const weir_status status = weir_hlo_lower(
        module, &(weir_lower_options){sizeof(weir_lower_options), binder.bind}, &plan);
    weir_plan_release(plan);
    return status;
}

static void any_allocation_may_fail(void)
{
    static const char *const paths[] = {
        "tests/data/offloaded_grad/optimized.hlo", "tests/data/branches/lowered.hlo",
        "tests/data/scatter_pages/lowered.hlo", "tests/data/layout_changes/optimized.hlo"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        const array text = read_file(tap_source_path(paths[i]));
        weir_hlo_module *module;
        tap_context("%s", paths[i]);
        CHECK_OK(weir_hlo_read(text.bytes, text.size, NULL, &module));
        CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, lower_module, module) > 10);
        weir_hlo_module_release(module);
        free(text.bytes);
    }
}

int main(void)
{
    RUN(malformed_instructions_are_named);
    RUN(what_computes_needs_a_binder);
    RUN(exponential_calls_hit_the_limit);
    RUN(loops_nest_up_to_the_limit);
    RUN_ON_DEVICES(long_chains_are_cut_and_stay_right);
    RUN(any_allocation_may_fail);
    return tap_finish();
}
