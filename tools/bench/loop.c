/* The group "loop": 1,024 scattered rows, device to device, as a prepared plan and as the driver
 * alone can copy them. */
#include "tools/bench/plans.h"

/* Row i of the result is row (STRIDE * i + FIRST) mod ROWS of the source. */
enum {
    ROWS = 1024,
    STRIDE = 389,
    FIRST = 3
};

typedef struct loop_case {
    const char *name;
    size_t row_size;
    weir_status (*make_plan)(bench *b, size_t row_size, weir_plan **out_plan);
} loop_case;

typedef struct loop_peer {
    raw_copy whole;
    const size_t *origins;
} loop_peer;

static weir_status build_plan(bench *b, size_t row_size, weir_plan **out_plan)
{
    return build_row_loop(b, &(row_loop){ROWS, row_size, STRIDE, FIRST, .wraps = true}, out_plan);
}

/* The demo's module, whose rows are of 4 KiB. */
static weir_status read_plan(bench *b, size_t row_size, weir_plan **out_plan)
{
    static const unsigned char text[] = {
#include "tools/bench/scattered_rows.inc"
    };
    (void)row_size;
    weir_hlo_module *module = NULL;
    TRY(read_module(b, text, sizeof text, &module));
    return lower_module(b, module, out_plan);
}

static weir_status enqueue_calls(bench *b, void *work)
{
    const loop_peer *peer = work;
    const raw_copy *whole = &peer->whole;
    const size_t size = whole->size / ROWS;
    int result = 0;
    for (size_t i = 0; i < ROWS && result == 0; i++)
        result = whole->function(whole->dst + i * size, whole->src + peer->origins[i] * size, size,
                                 b->driver.stream);
    return driver_status(result, "copy");
}

static weir_status enqueue_graph(bench *b, void *graph)
{
    (void)b;
    return launch_graph(graph);
}

static weir_status run_loop(bench *b, void *given)
{
    const loop_case *c = given;
    const size_t bytes = ROWS * c->row_size;
    if (bytes > bench_scale(b, GIB, 256 * MIB))
        return bench_skip(b, "too large to time on this device");
    size_t origins[ROWS];
    for (size_t i = 0; i < ROWS; i++)
        origins[i] = (STRIDE * i + FIRST) % ROWS;
    plan_run run;
    weir_plan *plan = NULL;
    TRY(c->make_plan(b, c->row_size, &plan));
    TRY(prepare_plan_run(b, plan, bytes, &run));
    loop_peer peer = {raw_copy_between(&b->driver, run.buffers[1], run.buffers[0], bytes), origins};
    raw_graph *graph = NULL;
    if (b->driver.graph_instantiate)
        TRY(record_graph(b, b->driver.stream, enqueue_calls, &peer, &graph));

    const content result = {&run.buffers[1], 1, generate_pieces,
                            &(piece_map){c->row_size, origins}};
    contender ways[] = {
        {"weir", enqueue_plan_run, &run, .result = &result},
        plain_copy("one copy", &peer.whole),
        {"call per piece", enqueue_calls, &peer, .is_raw = true, .result = &result},
        {"graph", graph ? enqueue_graph : NULL, graph, .is_raw = true, .result = &result},
    };
    TRY(measure(b, &(timing){bytes, .budget = 0.5}, ways, COUNT(ways)));
    const double ours = ways[0].seconds;
    report_ratio(&b->report, "launches", (double)run.info.launches);
    report_ratio(&b->report, "time over one copy", ours / ways[1].seconds);
    report_ratio(&b->report, "speed over a call per piece", ways[2].seconds / ours);
    report_ratio(&b->report, "speed over the graph", ways[3].seconds / ours);
    return WEIR_OK;
}

void bench_loop(bench *b)
{
    loop_case cases[] = {
        {"256B", 256, build_plan},         {"1KiB", KIB, build_plan},
        {"4KiB", 4 * KIB, build_plan},     {"32KiB", 32 * KIB, build_plan},
        {"256KiB", 256 * KIB, build_plan}, {"1MiB", MIB, build_plan},
        {"hlo", 4 * KIB, read_plan},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        bench_case(b, run_loop, &cases[i], "loop/%s", cases[i].name);
}
