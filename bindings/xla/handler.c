/* Binds the arrays of one call to a plan's buffers, and runs it. */
#include "bindings/xla/handler.h"

#include "bindings/xla/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/pool.h>

/* The memory of one of the buffers that a run binds. A plan from HLO has those first. */
typedef struct binding {
    uintptr_t address;
    size_t size;
    weir_role role;
    bool is_result;
} binding;

static weir_status refuse(const char *cause)
{
    weir_error_set(WEIR_INVALID_ARGUMENT, 0, cause);
    return WEIR_INVALID_ARGUMENT;
}

static bool equals(wr_xla_string string, const char *text)
{
    return string.size == strlen(text) && memcmp(string.text, text, string.size) == 0;
}

static const wr_xla_string *find_string(const wr_xla_attributes *attributes, const char *name)
{
    for (int64_t i = 0; i < attributes->count; i++)
        if (attributes->kinds[i] == WR_XLA_STRING_ATTRIBUTE && equals(*attributes->names[i], name))
            return attributes->values[i];
    return NULL;
}

static bool has_shape(const wr_xla_array *array, const weir_shape *shape)
{
    bool same = array->rank == shape->rank;
    for (uint32_t axis = 0; same && axis < shape->rank; axis++)
        same = array->dimensions[axis] == shape->dimensions[axis];
    return same;
}

static weir_status describe(const weir_plan *plan, size_t number, const wr_xla_array *array,
                            binding *out_binding)
{
    weir_plan_buffer_info info = {sizeof info};
    WR_XLA_TRY(weir_plan_describe_buffer(plan, number, &info));
    *out_binding = (binding){(uintptr_t)array->data, info.size, info.role};
    return has_shape(array, &info.shape) ? WEIR_OK
                                         : refuse("an array has another shape than in the program");
}

/* `bindings` has room for all operands and results. A result that is in an operand needs none. */
static weir_status list_bindings(const wr_xla_frame *frame, const weir_plan *plan,
                                 binding *bindings, size_t *out_count)
{
    size_t count = 0;
    size_t result_count;
    const size_t *results = weir_plan_results(plan, &result_count);
    if (result_count != (size_t)frame->results.count)
        return refuse("the call and its program differ in their number of results");
    for (; count < (size_t)frame->operands.count; count++)
        WR_XLA_TRY(describe(plan, count, frame->operands.items[count], &bindings[count]));
    for (size_t i = 0; i < result_count; i++) {
        binding result;
        WR_XLA_TRY(describe(plan, results[i], frame->results.items[i], &result));
        if (result.role == WEIR_ROLE_OUTPUT && results[i] == count)
            bindings[count++] = result;
        else if (result.role != WEIR_ROLE_IN_OUT || results[i] >= count ||
                 (result.size > 0 && bindings[results[i]].address != result.address))
            return refuse("the call and its program differ in their operands or aliases");
        bindings[results[i]].is_result = true;
    }
    for (size_t i = 0; i < count; i++)
        if (bindings[i].role != WEIR_ROLE_INPUT && !bindings[i].is_result)
            return refuse("the program writes an operand that is no result of the call");
    *out_count = count;
    return WEIR_OK;
}

static bool is_overwritten(const binding *input, const binding *bindings, size_t count)
{
    for (const binding *other = bindings; other < bindings + count; other++)
        if (other->is_result && other->address < input->address + input->size &&
            input->address < other->address + other->size)
            return true;
    return false;
}

static weir_status replace_with_copy(weir_stream *stream, weir_buffer **buffer)
{
    const size_t size = weir_buffer_size(*buffer);
    weir_buffer *original = *buffer;
    weir_buffer *copy;
    WR_XLA_TRY(weir_buffer_allocate_cached(weir_stream_device(stream), WEIR_MEMORY_DEVICE, stream,
                                           size, &copy));
    const weir_status status = weir_stream_copy(stream, copy, 0, original, 0, size);
    weir_buffer_release(original);
    *buffer = copy;
    return status;
}

static weir_status enqueue(weir_stream *stream, weir_executable *executable,
                           const binding *bindings, weir_buffer **buffers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const binding *next = &bindings[i];
        WR_XLA_TRY(weir_buffer_wrap(weir_stream_device(stream), (void *)next->address, next->size,
                                    NULL, &buffers[i]));
        /* Of a value that is two operands, XLA may update one in place under the other. */
        if (!next->is_result && is_overwritten(next, bindings, count))
            WR_XLA_TRY(replace_with_copy(stream, &buffers[i]));
    }
    return weir_stream_run(stream, executable, &(weir_run){sizeof(weir_run), buffers, count});
}

static weir_status run(const wr_xla_frame *frame, weir_stream *stream, wr_xla_string text)
{
    wr_xla_program program;
    WR_XLA_TRY(wr_xla_find_program(weir_stream_device(stream), text, &program));
    const size_t room = (size_t)(frame->operands.count + frame->results.count) + 1;
    binding *bindings = calloc(room, sizeof *bindings);
    weir_buffer **buffers = calloc(room, sizeof(weir_buffer *));
    size_t count = 0;
    weir_status status = bindings && buffers ? list_bindings(frame, program.plan, bindings, &count)
                                             : wr_xla_out_of_memory();
    if (status == WEIR_OK)
        status = enqueue(stream, program.executable, bindings, buffers, count);
    for (size_t i = 0; i < count; i++)
        weir_buffer_release(buffers[i]);
    free(buffers);
    free(bindings);
    wr_xla_program_release(program);
    return status;
}

/* Hands this thread's latest failure to XLA. */
static void *to_error(const wr_xla_frame *frame, weir_status status)
{
    if (status == WEIR_OK)
        return NULL;
    char message[1024];
    snprintf(message, sizeof message, "weir: %s", weir_error_message());
    wr_xla_error_args args = {{sizeof args},
                              message,
                              status == WEIR_OUT_OF_MEMORY      ? WR_XLA_RESOURCE_EXHAUSTED
                              : status == WEIR_INVALID_ARGUMENT ? WR_XLA_INVALID_ARGUMENT
                                                                : WR_XLA_INTERNAL};
    return frame->api->create_error(&args);
}

/* Each call has a stream to itself, since XLA's threads may call at once. */
static void *run_on_host(const wr_xla_frame *frame, wr_xla_string text)
{
    weir_stream *parent;
    weir_stream *stream;
    weir_status status = wr_xla_find_stream("host", NULL, &parent);
    if (status != WEIR_OK || (status = weir_stream_substream(parent, &stream)) != WEIR_OK)
        return to_error(frame, status);
    void *error = to_error(frame, run(frame, stream, text));
    status = weir_stream_synchronize(stream); /* Also after a failure: XLA will free the arrays. */
    if (!error)
        error = to_error(frame, status);
    weir_stream_release(stream);
    return error;
}

static void do_nothing(void *user, weir_status status)
{
    (void)user;
    (void)status;
}

static void *run_on_gpu(const wr_xla_frame *frame, wr_xla_string backend, wr_xla_string text)
{
    wr_xla_ordinal_args device = {{sizeof device}, frame->context};
    wr_xla_stream_args native = {{sizeof native}, frame->context};
    void *error = frame->api->get_ordinal(&device);
    if (error || (error = frame->api->get_stream(&native)))
        return error;
    char name[64];
    snprintf(name, sizeof name, "%.*s:%d", (int)backend.size, backend.text, (int)device.ordinal);
    weir_stream *stream;
    weir_status status = wr_xla_find_stream(name, native.stream, &stream);
    if (status != WEIR_OK)
        return to_error(frame, status);
    error = to_error(frame, run(frame, stream, text));
    /* This records an event after the work. Otherwise weir would do so when it frees something that
     * the work used, and by then XLA may have destroyed its stream. */
    status = weir_stream_on_completion(stream, do_nothing, NULL);
    return error ? error : to_error(frame, status);
}

/* It claims no traits, so XLA never captures it in a command buffer. A run is a launch or a few,
 * and XLA would capture it anew whenever an array's address changed. */
static void introduce(wr_xla_metadata *metadata)
{
    metadata->version = (wr_xla_version){{sizeof metadata->version}, WR_XLA_MAJOR, WR_XLA_MINOR};
    metadata->traits = 0;
}

void *wr_xla_handle(wr_xla_frame *frame)
{
    wr_xla_extension *extension = frame->head.extensions;
    if (extension && extension->type == WR_XLA_METADATA_EXTENSION) {
        introduce(((wr_xla_metadata_extension *)extension)->metadata);
        return NULL;
    }
    const wr_xla_string *backend = find_string(&frame->attributes, "backend");
    const wr_xla_string *text = find_string(&frame->attributes, "program");
    if (!backend || !text)
        return to_error(frame, refuse("the call needs the strings `backend` and `program`"));
    return equals(*backend, "host") ? run_on_host(frame, *text)
                                    : run_on_gpu(frame, *backend, *text);
}
