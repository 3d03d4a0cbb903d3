/*
 * A model too large for the device: 32 layers stay in pinned host memory, and each is uploaded just
 * before it is multiplied. build_plan() writes that as a plain loop, and weir overlaps the next
 * upload with this product. double_buffer() does the same by hand, for comparison.
 */
#include "example.h"
#include "matmul.h"

#include <math.h>

enum {
    LAYERS = 32,
    MAX_WIDTH = 3072,
    MAX_TOKENS = 8192,
    RUNS = 9
};

typedef struct model {
    matmul *matmul;
    weir_stream *stream;
    int64_t width, tokens;
    size_t layer_size;
    weir_buffer *weights;     /* Pinned: [LAYERS][width][width]. */
    weir_buffer *activations; /* [2][tokens][width]: a layer reads one half, writes the other. */
    float input[MAX_WIDTH];   /* All tokens have the same, so one product on the host checks all. */
    double expected[MAX_WIDTH];
    weir_executable *executable;
    /* Only for the versions without a plan. */
    weir_stream *upload_stream;
    weir_buffer *resident; /* [2][width][width]. */
    weir_event *uploaded[2], *used[2];
} model;

static weir_status call_multiply(void *user, const weir_call *call)
{
    const weir_call_operand *operands = call->operands;
    return matmul_enqueue(user, call->stream, &operands[0].view, &operands[1].view,
                          &operands[2].view);
}

/* No streams and no events: the operands say what each step touches, and that is enough. */
static weir_plan *build_plan(const model *m)
{
    const weir_plan_buffer_options pinned = {sizeof pinned, .memory = WEIR_MEMORY_PINNED};
    const weir_shape all_layers = {WEIR_F32, 3, {LAYERS, m->width, m->width}};
    const weir_shape one_layer = {WEIR_F32, 2, {m->width, m->width}};
    const weir_shape halves = {WEIR_F32, 3, {2, m->tokens, m->width}};
    weir_builder *b;
    check(weir_builder_create(&b));
    weir_slice weights = weir_builder_buffer(b, "weights", WEIR_ROLE_INPUT, &all_layers, &pinned);
    weir_slice x = weir_builder_buffer(b, "activations", WEIR_ROLE_IN_OUT, &halves, NULL);
    weir_slice layer = weir_builder_buffer(b, "layer", WEIR_ROLE_SCRATCH, &one_layer, NULL);

    weir_index i = weir_builder_begin_loop(b, weir_index_constant(b, LAYERS));
    weir_index next = weir_index_affine(b, i, 1, 1);
    weir_builder_copy(b, layer, weir_slice_at(b, weights, 0, i), NULL);
    const weir_operand operands[] = {
        {layer, WEIR_READ},
        {weir_slice_at(b, x, 0, weir_index_modulo(b, i, 2)), WEIR_READ},
        {weir_slice_at(b, x, 0, weir_index_modulo(b, next, 2)), WEIR_WRITE},
    };
    const weir_call_options multiply = {
        .struct_size = sizeof multiply,
        .name = "multiply",
        .target = {.function = call_multiply, .user = m->matmul},
        .operands = operands,
        .operand_count = 3,
    };
    weir_builder_foreign_call(b, &multiply);
    weir_builder_end(b);

    weir_plan *plan;
    check(weir_builder_finish(b, &plan));
    return plan;
}

static void run_plan(model *m)
{
    weir_buffer *const buffers[] = {m->weights, m->activations};
    const weir_run run = {.struct_size = sizeof run, .buffers = buffers, .buffer_count = 2};
    check(weir_stream_run(m->stream, m->executable, &run));
}

/* One of the two matrices of `rows` x width in a buffer. */
static weir_view half_of(const model *m, weir_buffer *buffer, int64_t rows, size_t half)
{
    weir_view view;
    check(weir_view_dense(buffer, 0, sizeof(float), 3, (int64_t[]){2, rows, m->width}, &view));
    check(weir_view_at(&view, 0, (int64_t)(half % 2)));
    return view;
}

static void upload_layer(model *m, weir_stream *stream, size_t i)
{
    const size_t size = m->layer_size;
    check(weir_stream_copy(stream, m->resident, i % 2 * size, m->weights, i * size, size));
}

static void multiply_layer(model *m, size_t i)
{
    const weir_view layer = half_of(m, m->resident, m->width, i);
    const weir_view input = half_of(m, m->activations, m->tokens, i);
    const weir_view output = half_of(m, m->activations, m->tokens, i + 1);
    check(matmul_enqueue(m->matmul, m->stream, &layer, &input, &output));
}

static void double_buffer(model *m)
{
    for (size_t i = 0; i < LAYERS; i++) {
        check(weir_stream_wait_event(m->upload_stream, m->used[i % 2]));
        upload_layer(m, m->upload_stream, i);
        check(weir_stream_record_event(m->upload_stream, m->uploaded[i % 2]));
        check(weir_stream_wait_event(m->stream, m->uploaded[i % 2]));
        multiply_layer(m, i);
        check(weir_stream_record_event(m->stream, m->used[i % 2]));
    }
}

static void only_copy(model *m)
{
    for (size_t i = 0; i < LAYERS; i++)
        upload_layer(m, m->stream, i);
}

static void only_compute(model *m)
{
    for (size_t i = 0; i < LAYERS; i++)
        multiply_layer(m, i);
}

static void reset_activations(model *m)
{
    const size_t row = (size_t)m->width * sizeof(float);
    weir_view first, all = half_of(m, m->activations, m->tokens, 0);
    check(weir_stream_upload(m->stream, m->activations, (size_t)m->tokens * row, m->input, row));
    check(weir_view_dense(m->activations, (size_t)m->tokens * row, sizeof(float), 1, &m->width,
                          &first));
    check(weir_view_broadcast(&first, 0, m->tokens));
    check(weir_stream_copy_view(m->stream, &all, &first, NULL));
    check(weir_stream_synchronize(m->stream));
}

static double time_once(model *m, void (*enqueue)(model *))
{
    reset_activations(m);
    const double start = seconds_now();
    enqueue(m);
    check(weir_stream_synchronize(m->stream));
    return seconds_now() - start;
}

/* Runs twice and times the second, since the device idles while a result is checked. */
static double time_warm(model *m, void (*enqueue)(model *))
{
    time_once(m, enqueue);
    return time_once(m, enqueue);
}

static void check_result(const model *m)
{
    const size_t width = (size_t)m->width, count = (size_t)m->tokens * width;
    float *result = malloc(count * sizeof *result);
    if (!result)
        fail("out of memory");
    check(weir_stream_download(m->stream, result, m->activations, 0, count * sizeof *result));
    for (size_t i = 0; i < count; i++)
        if (!(fabs(result[i] - m->expected[i % width]) < 1e-3))
            fail("the result is wrong");
    free(result);
}

/* Evenly spread from -1 to 1. */
static float random_float(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (float)(*state >> 40) / (1 << 23) - 1;
}

/* Draws weights that keep activations about as large as they were, and applies them on the host. */
static void draw_model(model *m)
{
    const size_t width = (size_t)m->width;
    const float scale = sqrtf(3.0f / (float)width);
    float *weight = weir_buffer_host_address(m->weights);
    uint64_t state = 1;
    for (size_t i = 0; i < width; i++)
        m->expected[i] = m->input[i] = random_float(&state);
    for (size_t layer = 0; layer < LAYERS; layer++) {
        double next[MAX_WIDTH] = {0};
        for (size_t i = 0; i < width; i++) {
            for (size_t j = 0; j < width; j++, weight++) {
                *weight = random_float(&state) * scale;
                next[i] += *weight * m->expected[j];
            }
        }
        for (size_t i = 0; i < width; i++)
            m->expected[i] = next[i];
    }
}

/* Overlap matters most, and is hardest, when computing takes as long as copying. */
static void choose_tokens(model *m)
{
    m->tokens = 1;
    time_once(m, only_copy);
    time_once(m, only_compute);
    const double copy = time_once(m, only_copy);
    int64_t best_tokens = 1;
    double best_gap = INFINITY;
    for (int step = 0; step < 10; step++) {
        const double ratio = copy / time_once(m, only_compute);
        if (fabs(log(ratio)) < best_gap) {
            best_gap = fabs(log(ratio));
            best_tokens = m->tokens;
        }
        m->tokens = llround(fmin(fmax((double)m->tokens * ratio, 1), MAX_TOKENS));
    }
    m->tokens = best_tokens;
}

static void set_up(model *m, weir_device *device)
{
    int64_t on_host;
    check(weir_device_query(device, WEIR_DEVICE_HAS_HOST_MEMORY, &on_host));
    m->width = on_host ? 256 : MAX_WIDTH;
    const size_t row = (size_t)m->width * sizeof(float);
    m->layer_size = (size_t)m->width * row;
    check(weir_stream_create(device, NULL, &m->stream));
    check(weir_stream_create(device, NULL, &m->upload_stream));
    check(weir_buffer_allocate(device, WEIR_MEMORY_PINNED, LAYERS * m->layer_size, &m->weights));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, 2 * m->layer_size, &m->resident));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, 2 * row * MAX_TOKENS, &m->activations));
    for (int i = 0; i < 2; i++) {
        check(weir_event_create(device, 0, &m->uploaded[i]));
        check(weir_event_create(device, 0, &m->used[i]));
    }
    draw_model(m);
    choose_tokens(m);

    weir_plan *plan = build_plan(m);
    check(weir_plan_prepare(plan, device, NULL, &m->executable));
    weir_plan_release(plan);
    weir_executable_info info = {.struct_size = sizeof info};
    check(weir_executable_describe(m->executable, &info));
    if (info.scratch_size > 3 * m->layer_size)
        fail("the plan needs device memory for more than three layers");
}

static void tear_down(model *m)
{
    for (int i = 0; i < 2; i++) {
        weir_event_release(m->uploaded[i]);
        weir_event_release(m->used[i]);
    }
    weir_executable_release(m->executable);
    weir_buffer_release(m->activations);
    weir_buffer_release(m->resident);
    weir_buffer_release(m->weights);
    matmul_destroy(m->matmul);
    weir_stream_release(m->upload_stream);
    weir_stream_release(m->stream);
}

int main(void)
{
    static model m;
    weir_device *device;
    m.matmul = matmul_create(&device);
    set_up(&m, device);

    double copies[RUNS], computes[RUNS], by_hands[RUNS], plans[RUNS];
    for (int i = 0; i < RUNS; i++) {
        copies[i] = time_warm(&m, only_copy);
        computes[i] = time_warm(&m, only_compute);
        by_hands[i] = time_warm(&m, double_buffer);
        check_result(&m);
        plans[i] = time_warm(&m, run_plan);
        check_result(&m);
    }
    const double copy = median(copies, RUNS), compute = median(computes, RUNS);
    const double by_hand = median(by_hands, RUNS), plan = median(plans, RUNS);
    printf("%d layers of %zu KiB and %d tokens on %s; the results are right.\n", LAYERS,
           m.layer_size / 1024, (int)m.tokens, weir_device_name(device));
    printf("  copies alone             %7.2f ms\n", copy * 1e3);
    printf("  products alone           %7.2f ms\n", compute * 1e3);
    printf("  double buffering by hand %7.2f ms\n", by_hand * 1e3);
    printf("  a plain loop in a plan   %7.2f ms: %.3f times the longer of the first two, "
           "%.3f times by hand\n",
           plan * 1e3, plan / fmax(copy, compute), plan / by_hand);

    tear_down(&m);
    weir_device_release(device);
    return 0;
}
