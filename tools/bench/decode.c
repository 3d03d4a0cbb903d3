/* The group "decode": what a swap of 64 MiB costs a decoding step whose own thread starts it. The
 * step is the matrix products of 16 Llama-3-8B layers for 32 tokens, replayed as a graph. */
#include "tools/bench/blas.h"
#include "tools/bench/swap.h"

enum {
    LAYERS = 16,
    TOKENS = 32
};

/* A layer's weights are far larger than the device's cache, so all layers can share them. */
static const product layer[] = {
    {6144, TOKENS, 4096}, {4096, TOKENS, 4096}, {28672, TOKENS, 4096}, {4096, TOKENS, 14336}};

typedef struct turn {
    const raw_graph *step;
    const contender *transfer; /* Or NULL. */
    bool step_first;
} turn;

static weir_status enqueue_step(bench *b, void *library)
{
    (void)b;
    for (size_t i = 0; i < LAYERS; i++)
        TRY(blas_multiply(library, layer, COUNT(layer)));
    return WEIR_OK;
}

static weir_status take_turn(bench *b, void *work)
{
    const turn *t = work;
    if (t->step_first)
        TRY(launch_graph(t->step));
    if (t->transfer)
        TRY(t->transfer->enqueue(b, t->transfer->work));
    if (!t->step_first)
        TRY(launch_graph(t->step));
    return driver_status(b->driver.synchronize(t->step->stream), "synchronise");
}

static weir_status run_decode(bench *b, void *kind)
{
    blas *library = NULL;
    raw_graph *step = NULL;
    swap *s = NULL;
    TRY(blas_start(b, layer, COUNT(layer), &library));
    if (!library)
        return WEIR_OK;
    TRY(enqueue_step(b, library)); /* cuBLAS loads its kernels outside the capture. */
    TRY(record_graph(b, weir_stream_native(library->stream), enqueue_step, library, &step));
    TRY(swap_create(b, kind, &s));

    const contender ours = {"weir", swap_enqueue, s}, limit = plain_copy("one copy", &s->whole);
    contender ways[] = {
        {"weir, then the step", take_turn, &(turn){step, &ours}, .result = &s->result},
        {"one copy, then the step", take_turn, &(turn){step, &limit}, .is_raw = true},
        {"the step, then weir", take_turn, &(turn){step, &ours, true}, .result = &s->result},
        {"the step, then one copy", take_turn, &(turn){step, &limit, true}, .is_raw = true},
        {"the step alone", take_turn, &(turn){step}, .is_raw = true},
        ours,
        limit,
    };
    TRY(measure(b, &(timing){s->whole.size, .budget = 0.5, .refresh = swap_refresh, .work = s},
                ways, COUNT(ways)));
    report_ratio(&b->report, "time over one copy, swap first", ways[0].seconds / ways[1].seconds);
    report_ratio(&b->report, "time over one copy, step first", ways[2].seconds / ways[3].seconds);
    report_ratio(&b->report, "share of one copy, idle", ways[6].seconds / ways[5].seconds);
    return WEIR_OK;
}

void bench_decode(bench *b)
{
    swap_cases_by_page(b, run_decode, "decode");
}
