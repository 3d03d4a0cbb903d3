/* The group "prepare": a loop with affine offsets needs no table, so its trip count should not show
 * in the time that preparing takes. */
#include "tools/bench/plans.h"

enum {
    ROW_SIZE = 16
};

static weir_status build_reversal(bench *b, size_t rows, weir_plan **out_plan)
{
    return build_row_loop(b, &(row_loop){rows, ROW_SIZE, -1, (int64_t)rows - 1}, out_plan);
}

static weir_status run_affine(bench *b, void *unused)
{
    (void)unused;
    const size_t many = 1000 * bench_scale(b, 1000, 1000);
    weir_plan *small = NULL, *large = NULL;
    TRY(build_reversal(b, 1000, &small));
    TRY(build_reversal(b, many, &large));
    plan_run run;
    TRY(verify_reversal(b, large, many, ROW_SIZE, &run));
    contender ways[] = {
        {"a million iterations", prepare_and_release, large},
        {"a thousand", prepare_and_release, small},
    };
    TRY(measure(b, &(timing){.enqueue_only = true}, ways, COUNT(ways)));
    report_ratio(&b->report, "time over a thousand", ways[0].seconds / ways[1].seconds);
    report_ratio(&b->report, "table entries", (double)run.info.table_entries);
    return WEIR_OK;
}

void bench_prepare(bench *b)
{
    bench_case(b, run_affine, NULL, "prepare/affine");
}
