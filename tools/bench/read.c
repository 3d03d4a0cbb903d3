/* The group "read": each step from HLO text to a scheduled plan, on 10,000 and on 100,000
 * instructions, and reading 5 and 50 MB. An instruction should cost about the same in both. */
#include "tools/bench/plans.h"

#include <stdlib.h>

enum {
    ROW_SIZE = 16,
    INSTRUCTIONS_PER_ROW = 5,
    GROWTH = 10,
    SMALL_TEXT = 5000000
};

/* A module that reverses rows, each through an asynchronous copy, in all of its forms. */
typedef struct sample {
    size_t rows;
    char *text;
    size_t size;
    weir_hlo_module *module;
    weir_plan *plan;
} sample;

typedef struct timed_stage {
    const char *name;
    weir_status (*take)(bench *b, void *sample);
    bool needs_plan;
} timed_stage;

typedef void (*writer)(FILE *file, size_t amount);

static void write_reversal(FILE *file, size_t rows)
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

/* About `size` bytes of the shortest lines that XLA prints, which cost the most for their size. */
static void write_bare(FILE *file, size_t size)
{
    enum {
        ROW_TEXT = 330
    };
    write_reversal(file, size / ROW_TEXT + 1);
}

/* About `size` bytes as in a compiler's dump: fusions, with layouts, metadata and configurations.
 */
static void write_dump(FILE *file, size_t size)
{
    static const char shape[] = "bf16[8,128,512]{2,1,0}";
    static const char metadata[] = "metadata={op_name=\"jit(step)/transpose(jvp(layer))/mul\" "
                                   "scheduling_name=\"multiply\" stack_frame_id=57}";
    size_t count = 0;
    fputs("HloModule dump, is_scheduled=true\n", file);
    for (; count == 0 || (size_t)ftell(file) < size / 3 * 2; count++)
        fprintf(file,
                "\n%%fused.%zu (param_0: bf16[8,128,512]) -> bf16[8,128,512] {\n"
                "  %%param_0 = %s parameter(0)\n"
                "  %%negate.%zu = %s negate(%%param_0), %s\n"
                "  ROOT %%mul.%zu = %s multiply(%%param_0, %%negate.%zu), %s\n}\n",
                count, shape, count, shape, metadata, count, shape, count, metadata);
    fprintf(file, "\nENTRY %%main {\n  %%fusion.0 = %s parameter(0)\n", shape);
    for (size_t i = 0; i < count; i++)
        fprintf(file,
                "  %%fusion.%zu = %s fusion(%%fusion.%zu), kind=kLoop, calls=%%fused.%zu, %s, "
                "backend_config={\"operation_queue_id\":\"0\",\"wait_on_operation_queues\":[]}\n",
                i + 1, shape, i, i, metadata);
    fputs("}\n", file);
}

static weir_status make_text(bench *b, writer write, size_t amount, sample *p)
{
    FILE *file = open_memstream(&p->text, &p->size);
    if (!file)
        return fail(WEIR_OUT_OF_MEMORY, "out of memory");
    write(file, amount);
    bool incomplete = ferror(file);
    incomplete |= fclose(file) != 0;
    TRY(bench_own(b, p->text, free));
    return incomplete ? fail(WEIR_OUT_OF_MEMORY, "out of memory") : WEIR_OK;
}

static weir_status make_program(bench *b, size_t rows, bool with_plan, sample *p)
{
    *p = (sample){rows};
    TRY(make_text(b, write_reversal, rows, p));
    TRY(read_module(b, p->text, p->size, &p->module));
    return with_plan ? lower_module(b, p->module, &p->plan) : WEIR_OK;
}

static weir_status take_reading(bench *b, void *work)
{
    (void)b;
    const sample *p = work;
    weir_hlo_module *module = NULL;
    TRY(weir_hlo_read(p->text, p->size, NULL, &module));
    weir_hlo_module_release(module);
    return WEIR_OK;
}

static weir_status take_numbering(bench *b, void *work)
{
    (void)b;
    const sample *p = work;
    weir_hlo_streams *streams = NULL;
    TRY(weir_hlo_streams_create(p->module, NULL, &streams));
    weir_hlo_streams_release(streams);
    return WEIR_OK;
}

static weir_status take_lowering(bench *b, void *work)
{
    (void)b;
    const sample *p = work;
    weir_plan *plan = NULL;
    TRY(weir_hlo_lower(p->module, NULL, &plan));
    weir_plan_release(plan);
    return WEIR_OK;
}

static weir_status take_scheduling(bench *b, void *work)
{
    const sample *p = work;
    return prepare_and_release(b, p->plan);
}

static weir_status run_step(bench *b, void *given)
{
    const timed_stage *s = given;
    const size_t rows = bench_scale(b, 10000 / INSTRUCTIONS_PER_ROW, 10000 / INSTRUCTIONS_PER_ROW);
    sample small, large;
    TRY(make_program(b, rows, s->needs_plan, &small));
    TRY(make_program(b, GROWTH * rows, s->needs_plan, &large));
    if (s->needs_plan)
        TRY(verify_reversal(b, large.plan, large.rows, ROW_SIZE, &(plan_run){0}));
    contender ways[] = {{"100,000 instructions", s->take, &large}, {"10,000", s->take, &small}};
    TRY(measure(b, &(timing){.enqueue_only = true}, ways, COUNT(ways)));
    report_ratio(&b->report, "growth of an instruction's cost",
                 ways[0].seconds / ways[1].seconds / GROWTH);
    return WEIR_OK;
}

static weir_status run_rate(bench *b, void *given)
{
    const writer *write = given;
    const size_t size = bench_scale(b, SMALL_TEXT, SMALL_TEXT);
    sample small = {0}, large = {0};
    TRY(make_text(b, *write, size, &small));
    TRY(make_text(b, *write, GROWTH * size, &large));
    contender ways[] = {{"50 MB", take_reading, &large}, {"5 MB", take_reading, &small}};
    TRY(measure(b, &(timing){.enqueue_only = true}, ways, COUNT(ways)));
    const double rate = (double)large.size / ways[0].seconds;
    report_ratio(&b->report, "MB/s", rate * 1e-6);
    report_ratio(&b->report, "growth of a byte's cost",
                 (double)small.size / ways[1].seconds / rate);
    return WEIR_OK;
}

void bench_read(bench *b)
{
    timed_stage steps[] = {
        {"text", take_reading, false},
        {"number", take_numbering, false},
        {"lower", take_lowering, false},
        {"schedule", take_scheduling, true},
    };
    for (size_t i = 0; i < COUNT(steps); i++)
        bench_case(b, run_step, &steps[i], "read/%s", steps[i].name);
    bench_case(b, run_rate, &(writer){write_dump}, "read/rate/dump");
    bench_case(b, run_rate, &(writer){write_bare}, "read/rate/bare");
}
