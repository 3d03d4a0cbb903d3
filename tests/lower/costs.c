/* Programs that work on each element: their values, and that their work keeps in step with them. */
#include "hal/base/text.h"
#include "hal/core/device.h"
#include "tests/lower/harness.h"
#include "tests/support/random.h"

#include <stdlib.h>
#include <string.h>

/* A module takes two arrays, x and y, and gives one. Its text may have the marks of expand(). */
typedef struct program {
    const char *name;
    void (*reference)(int32_t *out, const int32_t *x, const int32_t *y, int32_t n);
    uint64_t max_launches;
    uint64_t max_operations; /* For each element. */
    const char *text;        /* Of the entry or, if there are `trips`, of a loop's body. */
    const char *trips;
    bool has_vectors; /* The loop carries four integers in each of c and d, and not one. */
    bool is_chain;    /* It carries several integers. On a GPU they take a launch an iteration. */
} program;

static const char computations[] =
    "HloModule m\n"
    "sum { a = s32[] parameter(0) b = s32[] parameter(1) ROOT c = s32[] add(a, b) }\n"
    "second { a = s32[] parameter(0) ROOT b = s32[] parameter(1) }\n"
    "put { a = $A parameter(0) old = $A parameter(1)\n"
    "  to = s32[] parameter(2) from = s32[] parameter(3)\n"
    "  e = s32[1] dynamic-slice(old, from), dynamic_slice_sizes={1}\n"
    "  ROOT r = $A dynamic-update-slice(a, e, to) }\n";

/* The body makes c2, d2 and a2 from c, d, the array a, which starts as y, and v, which is x[i]. */
static const char loop[] =
    "test { $U ROOT t = pred[] compare(i, s32[] constant($T)), direction=LT }\n"
    "body { $U $P\n ROOT t = $S tuple(s32[] add(i, s32[] constant(1)), c2, d2, a2, x) }\n"
    "ENTRY e { $E c = $C $I\n s = $S tuple(zero, c, c, y, x)\n"
    "  w = $S while(s), condition=test, body=body\n"
    "  ROOT r = $A get-tuple-element(w), index=3 }";

static const char by_single_elements[] = "update_window_dims={}, inserted_window_dims={0}, "
                                         "scatter_dims_to_operand_dims={0}, index_vector_dim=1";

static const char unpack[] =
    "s = $S parameter(0) i = s32[] get-tuple-element(s), index=0\n"
    "c = $C get-tuple-element(s), index=1\n d = $C get-tuple-element(s), index=2\n"
    "a = $A get-tuple-element(s), index=3\n x = $A get-tuple-element(s), index=4\n"
    "u = s32[1] dynamic-slice(x, i), dynamic_slice_sizes={1}\n v = s32[] reshape(u)\n";

static void expand(wr_text *out, const char *text, const program *p, int32_t n)
{
    const char *const marks[128] = {
        ['A'] = "s32[$N]",
        ['C'] = p->has_vectors ? "s32[4]" : "s32[]",
        ['E'] = "x = $A parameter(0) y = $A parameter(1) zero = s32[] constant(0)\n",
        ['I'] = p->has_vectors ? "slice(x), slice={[0:4]}" : "copy(zero)",
        ['P'] = p->text,
        ['S'] = "(s32[], $C, $C, $A, $A)",
        ['T'] = p->trips,
        ['U'] = unpack,
        ['X'] = by_single_elements};
    for (; *text; text++) {
        if (*text != '$')
            wr_text_append(out, text, 1);
        else if (marks[(unsigned char)*++text])
            expand(out, marks[(unsigned char)*text], p, n);
        else /* The arrays' length, one less, or an eighth of it. */
            wr_text_format(out, "%d", *text == 'N' ? n : *text == 'M' ? n - 1 : n / 8);
    }
}

static weir_plan *lower_for(const program *p, int32_t n)
{
    wr_text out = {0};
    char *text;
    expand(&out, computations, p, n);
    expand(&out, p->trips ? loop : "ENTRY e { $E $P }", p, n);
    CHECK_OK(wr_text_finish(&out, &text, NULL));
    weir_plan *plan = lower(text, NULL);
    free(text);
    return plan;
}

static void mask(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    for (int32_t i = 0; i < n; i++)
        out[i] = x[i] < y[i] ? x[i] : 0;
}

static void totals(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    (void)y;
    for (int32_t i = 0; i < n; i++)
        out[i] = x[i] + (i > 0 ? out[i - 1] : 0);
}

static void totals_from_the_end(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    (void)y;
    for (int32_t i = n; i-- > 0;)
        out[i] = x[i] + (i < n - 1 ? out[i + 1] : 0);
}

static void weighted_counts(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    memcpy(out, y, (size_t)n * sizeof *out);
    for (int32_t i = 0; i < n; i++)
        out[x[i]] += x[i];
}

static void sums_before(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    totals(out + 1, x, y, n - 1);
    out[0] = 0;
}

static void coupled_carries(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    (void)y;
    for (int32_t i = 0, c = 0, d = 0; i < n; i++) {
        out[i] = c;
        c = d + x[i];
        d = out[i] ^ x[i];
    }
}

static void write_positions(int32_t *out, const int32_t *x, const int32_t *y, int32_t n, bool even)
{
    memcpy(out, y, (size_t)n * sizeof *out);
    for (int32_t i = 0, gained = 0; i < n / 8; gained += even ? 3 : x[i] % 4, i++)
        for (int32_t k = 0; k < 4; k++)
            out[x[k] + gained] = i;
}

static void even_positions(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    write_positions(out, x, y, n, true);
}

static void uneven_positions(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    write_positions(out, x, y, n, false);
}

static const program programs[] = {
    {"a loop that adds to bins", weighted_counts, 2, 32,
     "c2 = $C copy(c) d2 = $C copy(d) old = s32[1] dynamic-slice(a, v), dynamic_slice_sizes={1}\n"
     "a2 = $A dynamic-update-slice(a, s32[1] add(old, u), v)",
     "$N"},
    {"a scatter that adds", weighted_counts, 2, 32,
     "ROOT r = $A scatter(y, x, x), $X, to_apply=sum"},
    {"a select of reals by a mask", mask, 1, 24,
     "m = pred[$N] compare(x, y), direction=LT\n z = f32[$N] broadcast(f32[] constant(0))\n"
     "ROOT r = $A bitcast-convert(f32[$N] select(m, f32[$N] bitcast-convert(x), z))"},
    {"cumsum", totals, 20, 48,
     "ROOT r = $A reduce-window(x, zero), window={size=$N pad=$M_0}, to_apply=sum"},
    {"cumsum from the end", totals_from_the_end, 20, 64,
     "ROOT r = $A reduce-window(x, zero), window={size=$N pad=0_$M}, to_apply=sum"},
    {"a scalar carry", sums_before, 3, 16,
     "c2 = $C add(c, v) d2 = $C copy(d) a2 = $A dynamic-update-slice(a, s32[1] reshape(c), i)",
     "$N"},
    {"scalar carries that depend on each other", coupled_carries, 3, 80,
     "c2 = $C add(d, v) d2 = $C xor(c, v) a2 = $A dynamic-update-slice(a, s32[1] reshape(c), i)",
     "$N", false, true},
    {"positions that rise evenly", even_positions, 2, 24,
     "c2 = $C add(c, $C broadcast(s32[] constant(3))) d2 = $C copy(d)\n"
     "a2 = $A scatter(a, c, $C broadcast(i)), $X, to_apply=second",
     "$H", true},
    {"positions that rise by data", uneven_positions, 3, 32,
     "c2 = $C add(c, $C broadcast(s32[] remainder(v, s32[] constant(4)))) d2 = $C copy(d)\n"
     "a2 = $A scatter(a, c, $C broadcast(i)), $X, to_apply=second",
     "$H", true, true},
};

static weir_executable_info describe(weir_plan *plan, weir_device *device, uint64_t flags,
                                     const char *words)
{
    weir_executable *executable;
    weir_executable_info info = {.struct_size = sizeof info};
    char *explanation;
    CHECK_OK(weir_plan_prepare(
        plan, device, &(weir_prepare_options){sizeof(weir_prepare_options), flags}, &executable));
    CHECK_OK(weir_executable_describe(executable, &info));
    CHECK_OK(weir_executable_explain(executable, WEIR_EXPLAIN_TEXT, &explanation));
    if (!strstr(explanation, words))
        FAIL("no \"%s\" in %s", words, explanation);
    weir_free(explanation);
    weir_executable_release(executable);
    return info;
}

static void check_values(const program *p, weir_plan *plan, weir_device *device, int32_t n)
{
    rng random = {(uint64_t)n};
    const size_t size = (size_t)n * sizeof(int32_t);
    array_list inputs = {0};
    array_list wanted = {0};
    int32_t *x = (int32_t *)add_array(&inputs, size);
    int32_t *y = (int32_t *)add_array(&inputs, size);
    for (int32_t i = 0; i < n; i++) {
        x[i] = (int32_t)rng_below(&random, 100);
        y[i] = (int32_t)rng_below(&random, 100);
    }
    p->reference((int32_t *)add_array(&wanted, size), x, y, n);
    array_list outputs = run_plan(plan, device, NULL, &inputs);
    CHECK_BYTES(outputs.items[0].bytes, wanted.items[0].bytes, size);
    free_arrays(&outputs);
    free_arrays(&wanted);
    free_arrays(&inputs);
}

static void work_keeps_in_step_with_the_input(weir_device *device)
{
    const bool on_host = wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY);
    for (const program *p = programs; p < programs + COUNT_OF(programs); p++) {
        tap_context("%s", p->name);
        weir_plan *plan = lower_for(p, 1003);
        check_values(p, plan, device, 1003);
        weir_plan_release(plan);

        const int32_t longer = 40001;
        plan = lower_for(p, longer);
        const weir_executable_info info = describe(plan, device, 0, "element by element: ");
        const uint64_t chained = p->is_chain && !on_host ? info.iterations : 0;
        if (info.launches > p->max_launches + chained || info.read_backs > 0 ||
            info.index_operations > p->max_operations * (uint64_t)longer)
            FAIL("%d launches, and %d operations for each element", (int)info.launches,
                 (int)(info.index_operations / (uint64_t)longer));
        weir_plan_release(plan);
    }
}

static void an_unfused_update_takes_no_copy_of_its_array(weir_device *device)
{
    weir_plan *plan = lower_for(&programs[0], 1000);
    CHECK_EQUAL(describe(plan, device, WEIR_PREPARE_IN_ORDER, "").launches, 1 + 1000);
    weir_plan_release(plan);
}

static void swaps(int32_t *out, const int32_t *x, const int32_t *y, int32_t n)
{
    memcpy(out, y, (size_t)n * sizeof *out);
    for (int32_t i = 0; i < 50; i++) {
        const int32_t old = out[i];
        out[i] = out[x[i]];
        out[x[i]] = old;
    }
}

/* As XLA writes it for the CPU: the second fusion takes its element from the whole old array. */
static void a_swap_copies_only_what_it_swaps(weir_device *device)
{
    static const program swap = {
        .reference = swaps,
        .text =
            "c2 = $C copy(c) d2 = $C copy(d) a1 = $A fusion(a, a, i, v), kind=kLoop, calls=put\n"
            "a2 = $A fusion(a1, a, v, i), kind=kLoop, calls=put",
        .trips = "50"};
    weir_plan *plan = lower_for(&swap, 8192);
    check_values(&swap, plan, device, 8192);
    CHECK_EQUAL(describe(plan, device, 0, "").bytes, (8192 + 50 * 3) * sizeof(int32_t));
    weir_plan_release(plan);
}

int main(void)
{
    RUN_ON_DEVICES(work_keeps_in_step_with_the_input);
    RUN_ON_DEVICES(an_unfused_update_takes_no_copy_of_its_array);
    RUN_ON_DEVICES(a_swap_copies_only_what_it_swaps);
    return tap_finish();
}
