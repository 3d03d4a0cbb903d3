/* Plans with one input and one output of the same size, which belong to the running case. */
#ifndef WEIR_BENCH_PLANS_H
#define WEIR_BENCH_PLANS_H

#include "tools/bench/measure.h"

/* A loop that copies row `stride * i + first` of the input to row i of the output. */
typedef struct row_loop {
    size_t rows, row_size;
    int64_t stride, first;
    bool wraps; /* The input's row is taken modulo `rows`. */
} row_loop;

typedef struct plan_run {
    weir_executable *executable;
    weir_executable_info info;
    weir_buffer *buffers[2]; /* The input, which is random, and the output. */
} plan_run;

weir_status build_row_loop(bench *b, const row_loop *loop, weir_plan **out_plan);
weir_status read_module(bench *b, const void *text, size_t size, weir_hlo_module **out_module);
weir_status lower_module(bench *b, const weir_hlo_module *module, weir_plan **out_plan);
weir_status prepare_plan_run(bench *b, weir_plan *plan, size_t bytes, plan_run *out_run);

/* Prepares and runs a plan, and checks that it reverses its rows. */
weir_status verify_reversal(bench *b, weir_plan *plan, size_t rows, size_t row_size,
                            plan_run *out_run);

/* For contenders. */
weir_status enqueue_plan_run(bench *b, void *run);
weir_status prepare_and_release(bench *b, void *plan);

#endif
