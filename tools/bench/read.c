/* The group "read": each step from HLO text to a scheduled plan, on 10,000 and on 100,000
 * instructions. An instruction should cost about the same in both. */
#include "tools/bench/plans.h"

#include <stdlib.h>

enum {
    ROW_SIZE = 16,
    INSTRUCTIONS_PER_ROW = 5,
    GROWTH = 10
};

/* A module that reverses rows, each through an asynchronous copy, in all of its forms. */
typedef struct program {
    size_t rows;
    char *text;
    size_t size;
    weir_hlo_module *module;
    weir_plan *plan;
} program;

typedef struct step {
    const char *name;
    weir_status (*take)(bench *b, void *program);
    bool needs_plan;
} step;

static void write_module(FILE *file, size_t rows)
{
    fprintf(file,
            "HloModule reversal\n\nENTRY main {\n"
            "  x = u8[%zu,16] parameter(0)\n"
            "  zero = s32[] constant(0)\n"
            "  nothing = u8[] constant(0)\n"
            "  y.0 = u8[%zu,16] broadcast(nothing), dimensions={}\n",
            rows, rows);
    for (size_t i = 0; i < rows; i++) {
        fprintf(file, "  at.%zu = s32[] constant(%zu)\n", i, i);
        fprintf(file, "  row.%zu = u8[1,16] slice(x), slice={[%zu:%zu], [0:16]}\n", i, rows - 1 - i,
                rows - i);
        fprintf(file, "  start.%zu = (u8[1,16], u8[1,16], u32[]) copy-start(row.%zu)\n", i, i);
        fprintf(file, "  done.%zu = u8[1,16] copy-done(start.%zu)\n", i, i);
        fprintf(file, "  y.%zu = u8[%zu,16] dynamic-update-slice(y.%zu, done.%zu, at.%zu, zero)\n",
                i + 1, rows, i, i, i);
    }
    fputs("}\n", file);
}

static weir_status make_program(bench *b, size_t rows, bool with_plan, program *p)
{
    *p = (program){rows};
    FILE *file = open_memstream(&p->text, &p->size);
    if (!file)
        return fail(WEIR_OUT_OF_MEMORY, "out of memory");
    write_module(file, rows);
    bool incomplete = ferror(file);
    incomplete |= fclose(file) != 0;
    TRY(bench_own(b, p->text, free));
    if (incomplete)
        return fail(WEIR_OUT_OF_MEMORY, "out of memory");
    TRY(read_module(b, p->text, p->size, &p->module));
    return with_plan ? lower_module(b, p->module, &p->plan) : WEIR_OK;
}

static weir_status take_reading(bench *b, void *work)
{
    (void)b;
    const program *p = work;
    weir_hlo_module *module = NULL;
    TRY(weir_hlo_read(p->text, p->size, NULL, &module));
    weir_hlo_module_release(module);
    return WEIR_OK;
}

static weir_status take_numbering(bench *b, void *work)
{
    (void)b;
    const program *p = work;
    weir_hlo_streams *streams = NULL;
    TRY(weir_hlo_streams_create(p->module, NULL, &streams));
    weir_hlo_streams_release(streams);
    return WEIR_OK;
}

static weir_status take_lowering(bench *b, void *work)
{
    (void)b;
    const program *p = work;
    weir_plan *plan = NULL;
    TRY(weir_hlo_lower(p->module, NULL, &plan));
    weir_plan_release(plan);
    return WEIR_OK;
}

static weir_status take_scheduling(bench *b, void *work)
{
    const program *p = work;
    return prepare_and_release(b, p->plan);
}

static weir_status run_step(bench *b, void *given)
{
    const step *s = given;
    const size_t rows = bench_scale(b, 10000 / INSTRUCTIONS_PER_ROW, 10000 / INSTRUCTIONS_PER_ROW);
    program small, large;
    TRY(make_program(b, rows, s->needs_plan, &small));
    TRY(make_program(b, GROWTH * rows, s->needs_plan, &large));
    if (s->needs_plan)
        TRY(verify_reversal(b, large.plan, large.rows, ROW_SIZE, &(plan_run){0}));
    contender ways[] = {{"100,000 instructions", s->take, &large}, {"10,000", s->take, &small}};
    TRY(measure(b, &(trial){.enqueue_only = true}, ways, COUNT(ways)));
    report_ratio(&b->report, "growth of an instruction's cost",
                 ways[0].seconds / ways[1].seconds / GROWTH, (target){AT_MOST, 2});
    return WEIR_OK;
}

void bench_read(bench *b)
{
    step steps[] = {
        {"text", take_reading, false},
        {"number", take_numbering, false},
        {"lower", take_lowering, false},
        {"schedule", take_scheduling, true},
    };
    for (size_t i = 0; i < COUNT(steps); i++)
        bench_case(b, run_step, &steps[i], "read/%s", steps[i].name);
}
