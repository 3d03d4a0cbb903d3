/* The memory of a trial: what it holds before a run, and what it must hold after. */
#include "tests/prepare/trial.h"

#include "tests/support/devices.h"
#include "tests/support/random.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    GUARD = 32,
    MAX_SHIFT = 64 /* Between two bindings that overlap. */
};

/* An allocation, which holds one binding, or two that may overlap. */
typedef struct region {
    weir_buffer *buffer;
    size_t size;
    unsigned char *before;
    int16_t *after;
} region;

struct model_trial {
    weir_stream *stream;
    weir_kernel *kernel;
    model_shared shared;
    size_t region_count;
    region regions[MODEL_MAX_BUFFERS];
    size_t binding_count;
    weir_buffer *bindings[MODEL_MAX_BUFFERS];
    int64_t parameters[MODEL_PARAMETERS];
};

unsigned trial_features(weir_device *device)
{
    int64_t has = 0;
    (void)weir_device_query(device, WEIR_DEVICE_HAS_HOST_KERNELS, &has);
    return MODEL_CALLS | MODEL_STREAMS | (has ? MODEL_LAUNCHES : 0);
}

static void add_region(model_trial *test, rng *random, weir_memory memory, size_t size)
{
    region *added = &test->regions[test->region_count++];
    *added = (region){new_buffer(weir_stream_device(test->stream), memory, size), size,
                      malloc(size), malloc(size * sizeof(int16_t))};
    CHECK(added->before && added->after);
    rng_fill(random, added->before, size);
    for (size_t at = 0; at < size; at++)
        added->after[at] = added->before[at];
}

/* Returns the interpreter's memory for the binding. */
static int16_t *add_binding(model_trial *test, rng *random, const model *plan, int number)
{
    const model_buffer *buffer = &plan->buffers[number];
    const size_t size = model_buffer_size(plan, number);
    const bool free_kind = !buffer->is_operand && !buffer->may_overlap && rng_chance(random, 10);
    size_t offset = GUARD + (rng_chance(random, 50) ? 0 : rng_below(random, 16));
    if (buffer->may_overlap && plan->buffers[number - 1].may_overlap)
        offset += rng_below(random, MAX_SHIFT);
    else
        add_region(test, random, free_kind ? (weir_memory)rng_below(random, 3) : buffer->memory,
                   size +
                       (buffer->may_overlap ? model_buffer_size(plan, number + 1) + MAX_SHIFT : 0) +
                       3 * (size_t)GUARD);
    const region *around = &test->regions[test->region_count - 1];
    CHECK_OK(
        weir_buffer_slice(around->buffer, offset, size, &test->bindings[test->binding_count++]));
    return around->after + offset;
}

model_trial *trial_begin(weir_stream *stream, const model *plan, uint64_t seed)
{
    rng random = {~seed};
    int16_t *memory[MODEL_MAX_BUFFERS];
    model_trial *test = calloc(1, sizeof *test);
    CHECK(test);
    test->stream = stream;
    test->shared.element =
        new_buffer(weir_stream_device(stream), WEIR_MEMORY_DEVICE, 2 * sizeof(int64_t));
    for (int i = 0, bound = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].role <= WEIR_ROLE_IN_OUT)
            memory[bound++] = add_binding(test, &random, plan, i);
    for (int i = 0; i < MODEL_PARAMETERS; i++)
        test->parameters[i] = rng_between(&random, 0, MODEL_MAX_PARAMETER);
    if (model_interpret(plan, memory, test->parameters))
        return test;
    trial_end(test);
    return NULL;
}

weir_executable *trial_prepare(model_trial *test, weir_plan *plan, uint64_t flags, uint64_t copies)
{
    const weir_prepare_options options = {sizeof options, flags, model_resolve, &test->kernel,
                                          .scratch_copies = copies};
    weir_executable *executable;
    CHECK_OK(weir_plan_prepare(plan, weir_stream_device(test->stream), &options, &executable));
    return executable;
}

weir_status trial_run(model_trial *test, weir_executable *executable)
{
    const weir_run run = {sizeof run,       test->bindings,   test->binding_count,
                          test->parameters, MODEL_PARAMETERS, &test->shared};
    for (size_t i = 0; i < test->region_count; i++)
        write_buffer(test->regions[i].buffer, 0, test->regions[i].before, test->regions[i].size);
    write_buffer(test->shared.element, 0, &(int64_t){0}, sizeof(int64_t));
    test->shared.callbacks = 0;
    const weir_status status = weir_stream_run(test->stream, executable, &run);
    return status == WEIR_OK ? weir_stream_synchronize(test->stream) : status;
}

static void explain(const weir_executable *executable)
{
    char *text;
    CHECK_OK(weir_executable_explain(executable, WEIR_EXPLAIN_TEXT, &text));
    (void)fputs(text, stderr);
    weir_free(text);
}

void trial_check(model_trial *test, weir_executable *executable)
{
    CHECK_OK(trial_run(test, executable));
    for (const region *next = test->regions; next < test->regions + test->region_count; next++) {
        unsigned char *found = malloc(next->size);
        size_t at = 0;
        CHECK(found);
        read_buffer(next->buffer, 0, found, next->size);
        while (at < next->size &&
               (next->after[at] == MODEL_UNDEFINED || next->after[at] == found[at]))
            at++;
        free(found);
        if (at < next->size) {
            explain(executable);
            FAIL("byte %zu of allocation %td is wrong", at, next - test->regions);
        }
    }
}

void trial_end(model_trial *test)
{
    for (size_t i = 0; i < test->binding_count; i++)
        weir_buffer_release(test->bindings[i]);
    for (size_t i = 0; i < test->region_count; i++) {
        weir_buffer_release(test->regions[i].buffer);
        free(test->regions[i].before);
        free(test->regions[i].after);
    }
    weir_buffer_release(test->shared.element);
    weir_kernel_release(test->kernel);
    free(test);
}
