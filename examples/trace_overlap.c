/*
 * Traces a loop that uploads a layer and then runs a kernel on it, on the host. The timeline shows
 * what weir made of that order: the uploads run ahead on a stream of their own.
 *
 *     trace_overlap TRACE.json
 */
#include "example.h"

enum {
    LAYERS = 8,
    COUNT = 1 << 20, /* Of floats in a layer. */
    BUFFERS = 2
};

static weir_status add_up(const weir_block *block, void *const *arguments)
{
    const float *layer = *(const float **)arguments[0];
    float sum = 0;
    (void)block;
    for (size_t i = 0; i < COUNT; i++)
        sum += layer[i];
    **(float **)arguments[1] = sum;
    return WEIR_OK;
}

static weir_plan *build_plan(weir_kernel *kernel)
{
    const weir_plan_buffer_options pinned = {sizeof pinned, .memory = WEIR_MEMORY_PINNED};
    weir_builder *b;
    weir_plan *plan;
    check(weir_builder_create(&b));
    const weir_slice layers = weir_builder_buffer(
        b, "layers", WEIR_ROLE_INPUT, &(weir_shape){WEIR_F32, 2, {LAYERS, COUNT}}, &pinned);
    const weir_slice sums = weir_builder_buffer(b, "sums", WEIR_ROLE_OUTPUT,
                                                &(weir_shape){WEIR_F32, 1, {LAYERS}}, NULL);
    const weir_slice layer = weir_builder_buffer(b, "layer", WEIR_ROLE_SCRATCH,
                                                 &(weir_shape){WEIR_F32, 1, {COUNT}}, NULL);

    const weir_index i = weir_builder_begin_loop(b, weir_index_constant(b, LAYERS));
    weir_builder_annotate(b, &(weir_thunk_options){sizeof(weir_thunk_options), "upload"});
    weir_builder_copy(b, layer, weir_slice_at(b, layers, 0, i), NULL);
    const weir_operand operands[] = {{layer, WEIR_READ},
                                     {weir_slice_at(b, sums, 0, i), WEIR_WRITE}};
    const weir_call_options launch = {sizeof launch, "add up", {kernel}, operands, 2};
    weir_builder_launch(b, &launch);
    weir_builder_end(b);
    check(weir_builder_finish(b, &plan));
    return plan;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: trace_overlap TRACE.json\n", stderr);
        return 2;
    }
    weir_device *device;
    weir_stream *stream;
    weir_kernel *kernel;
    weir_executable *executable;
    weir_buffer *buffers[BUFFERS];
    check(weir_device_open("host", NULL, &device));
    check(weir_kernel_create_host(device, "add up", add_up, &kernel));
    weir_plan *plan = build_plan(kernel);
    check(weir_plan_prepare(plan, device, NULL, &executable));
    check(weir_stream_create(device, &(weir_stream_options){sizeof(weir_stream_options), "compute"},
                             &stream));
    for (size_t i = 0; i < BUFFERS; i++) {
        weir_plan_buffer_info info = {sizeof info};
        check(weir_plan_describe_buffer(plan, i, &info));
        check(weir_buffer_allocate(device, info.memory, info.size, &buffers[i]));
        check(weir_stream_zero(stream, buffers[i], 0, info.size));
    }

    /* The first run also makes streams and touches new memory, so trace the second. */
    const weir_run run = {sizeof run, buffers, BUFFERS};
    weir_trace *trace;
    check(weir_stream_run(stream, executable, &run));
    check(weir_stream_synchronize(stream));
    check(weir_trace_start(device, &trace));
    check(weir_stream_run(stream, executable, &run));
    check(weir_trace_save(trace, argv[1]));
    weir_trace_release(trace);

    check(weir_stream_synchronize(stream));
    for (size_t i = 0; i < BUFFERS; i++)
        weir_buffer_release(buffers[i]);
    weir_stream_release(stream);
    weir_executable_release(executable);
    weir_plan_release(plan);
    weir_kernel_release(kernel);
    weir_device_release(device);
}
