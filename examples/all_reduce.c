/*
 * A collective in a plan, as a foreign call: a function of yours that enqueues work. NCCL, or RCCL
 * on AMD cards, sums the gradients while the next batch is uploaded. The plan lists one after the
 * other; weir sees that they share no memory, and runs them on two streams.
 *
 * This has run with one rank only, where the sum is the input. For more, start one process for each
 * GPU and make the communicator with ncclCommInitRank().
 *
 *     all_reduce [DEVICE]
 */
#include "example.h"

enum {
    COUNT = 1 << 24,
    NCCL_FLOAT = 7,
    NCCL_SUM = 0,
    EXIT_SKIPPED = 77
};

/* It is opened at run time, so that this builds anywhere. Your program would just link it. */
static struct {
    int (*init_all)(void **communicators, int count, const int *devices);
    int (*all_reduce)(const void *from, void *to, size_t count, int type, int operation,
                      void *communicator, void *stream);
    int (*destroy)(void *communicator);
} nccl;

static bool open_nccl(weir_device *device)
{
    const char *backend;
    check(weir_device_query_text(device, WEIR_DEVICE_BACKEND, &backend));
    void *library = strcmp(backend, "cuda") == 0  ? dlopen("libnccl.so.2", RTLD_NOW)
                    : strcmp(backend, "hip") == 0 ? dlopen("librccl.so.1", RTLD_NOW)
                                                  : NULL;
    return library && find_function(library, "ncclCommInitAll", &nccl.init_all) &&
           find_function(library, "ncclAllReduce", &nccl.all_reduce) &&
           find_function(library, "ncclCommDestroy", &nccl.destroy);
}

/* It only enqueues, on whichever stream weir has picked. */
static weir_status sum_over_ranks(void *communicator, const weir_call *call)
{
    const int result = nccl.all_reduce(call->operands[0].address, call->operands[1].address, COUNT,
                                       NCCL_FLOAT, NCCL_SUM, communicator, call->native_stream);
    return result == 0 ? WEIR_OK
                       : weir_error_set(WEIR_DRIVER_ERROR, result, "ncclAllReduce failed");
}

static weir_plan *build_step(void *communicator)
{
    const weir_shape shape = {WEIR_F32, 1, {COUNT}};
    const weir_plan_buffer_options pinned = {sizeof pinned, .memory = WEIR_MEMORY_PINNED};
    weir_builder *b;
    weir_plan *plan;
    check(weir_builder_create(&b));
    const weir_slice gradients = weir_builder_buffer(b, "gradients", WEIR_ROLE_INPUT, &shape, NULL);
    const weir_slice sum = weir_builder_buffer(b, "sum", WEIR_ROLE_OUTPUT, &shape, NULL);
    const weir_slice next = weir_builder_buffer(b, "next batch", WEIR_ROLE_INPUT, &shape, &pinned);
    const weir_slice batch = weir_builder_buffer(b, "batch", WEIR_ROLE_OUTPUT, &shape, NULL);

    const weir_operand operands[] = {{gradients, WEIR_READ}, {sum, WEIR_WRITE}};
    const weir_call_options call = {
        sizeof call, "all-reduce", {.function = sum_over_ranks, .user = communicator}, operands, 2};
    weir_builder_foreign_call(b, &call);
    weir_builder_copy(b, batch, next, NULL);
    check(weir_builder_finish(b, &plan));
    return plan;
}

static void run_step(weir_device *device, weir_executable *step)
{
    const size_t size = COUNT * sizeof(float);
    weir_stream *stream;
    weir_buffer *buffers[4];
    check(weir_stream_create(device, NULL, &stream));
    for (uint8_t i = 0; i < 4; i++) {
        check(weir_buffer_allocate(device, i == 2 ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE, size,
                                   &buffers[i]));
        check(weir_stream_fill8(stream, buffers[i], 0, size, i + 1));
    }
    check(weir_stream_run(stream, step, &(weir_run){sizeof(weir_run), buffers, 4}));

    uint8_t summed, uploaded;
    check(weir_stream_download(stream, &summed, buffers[1], size - 1, 1));
    check(weir_stream_download(stream, &uploaded, buffers[3], size - 1, 1));
    if (summed != 1 || uploaded != 3)
        fail("a result is wrong");
    for (size_t i = 0; i < 4; i++)
        weir_buffer_release(buffers[i]);
    weir_stream_release(stream);
}

int main(int argc, char **argv)
{
    weir_device *device;
    int64_t ordinal;
    void *communicator;
    check(weir_device_open(argc > 1 ? argv[1] : NULL, NULL, &device));
    check(weir_device_query(device, WEIR_DEVICE_ORDINAL, &ordinal));
    if (!open_nccl(device)) {
        printf("there is no NCCL or RCCL for %s\n", weir_device_name(device));
        weir_device_release(device);
        return EXIT_SKIPPED;
    }
    if (nccl.init_all(&communicator, 1, &(int){(int)ordinal}) != 0)
        fail("ncclCommInitAll failed");

    weir_plan *plan = build_step(communicator);
    weir_executable *step;
    char *explanation;
    check(weir_plan_prepare(plan, device, NULL, &step));
    run_step(device, step);
    check(weir_executable_explain(step, WEIR_EXPLAIN_TEXT, &explanation));
    fputs(explanation, stdout);

    weir_free(explanation);
    weir_executable_release(step);
    weir_plan_release(plan);
    nccl.destroy(communicator);
    weir_device_release(device);
}
