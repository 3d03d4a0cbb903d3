/* Builds, binds and runs the plans of the directed tests. */
#include "tests/prepare/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void rig_begin(rig *r, weir_device *device)
{
    *r = (rig){device, new_stream(device)};
    r->run = (weir_run){sizeof r->run, r->bindings, 0, r->parameters};
    CHECK_OK(weir_builder_create(&r->b));
}

void rig_end(rig *r)
{
    for (size_t i = 0; i < RIG_MAX_BINDINGS; i++) {
        weir_buffer_release(r->bindings[i]);
        free(r->words[i]);
    }
    weir_executable_release(r->executable);
    weir_builder_release(r->b);
    weir_plan_release(r->plan);
    weir_stream_release(r->stream);
}

static weir_slice declare(rig *r, weir_role role, weir_memory memory, int64_t rows, int64_t columns)
{
    const weir_plan_buffer_options options = {sizeof options, .memory = memory};
    const size_t count = (size_t)(rows * columns);
    const size_t binding = r->run.buffer_count;
    char name[32] = "scratch";
    if (role != WEIR_ROLE_SCRATCH) {
        CHECK(r->run.buffer_count++ < RIG_MAX_BINDINGS);
        (void)snprintf(name, sizeof name, "array %zu", binding);
        r->bindings[binding] = new_buffer(r->device, memory, count * sizeof(int32_t));
        r->words[binding] = malloc(count * sizeof(int32_t));
        CHECK(r->words[binding]);
        for (size_t word = 0; word < count; word++)
            r->words[binding][word] = rig_word(binding, (int64_t)word);
    }
    return weir_builder_buffer(r->b, name, role, &(weir_shape){WEIR_S32, 2, {rows, columns}},
                               &options);
}

weir_slice rig_array(rig *r, weir_role role, int64_t rows, int64_t columns)
{
    return declare(r, role, WEIR_MEMORY_DEVICE, rows, columns);
}

weir_slice rig_pinned(rig *r, weir_role role, int64_t rows, int64_t columns)
{
    return declare(r, role, WEIR_MEMORY_PINNED, rows, columns);
}

weir_index rig_parameter(rig *r, int64_t max, int64_t value)
{
    r->parameters[r->run.parameter_count++] = value;
    return weir_builder_parameter(r->b, "count", 0, max);
}

weir_index rig_loop(rig *r, int64_t trips)
{
    return weir_builder_begin_loop(r->b, weir_index_constant(r->b, trips));
}

weir_slice rig_row(rig *r, weir_slice array, weir_index x, int64_t scale, int64_t offset)
{
    return weir_slice_window(
        r->b, array, 0,
        x.id ? weir_index_affine(r->b, x, scale, offset) : weir_index_constant(r->b, offset), 1);
}

weir_index rig_load(rig *r, weir_slice row)
{
    const weir_index zero = weir_index_constant(r->b, 0);
    return weir_index_load(r->b, weir_slice_at(r->b, weir_slice_at(r->b, row, 0, zero), 0, zero));
}

static weir_status copy_operands(void *user, const weir_call *call)
{
    (void)user;
    return weir_stream_copy_view(call->stream, &call->operands[0].view, &call->operands[1].view,
                                 NULL);
}

void rig_foreign_copy(rig *r, weir_slice dst, weir_slice src, uint64_t flags)
{
    const weir_operand operands[] = {{dst, WEIR_WRITE}, {src, WEIR_READ}};
    const weir_call_options call = {sizeof call, "copy", {.function = copy_operands},
                                    operands,    2,      .flags = flags};
    weir_builder_foreign_call(r->b, &call);
}

void rig_on_stream(rig *r, uint32_t stream, uint32_t flags)
{
    weir_builder_annotate(
        r->b, &(weir_thunk_options){sizeof(weir_thunk_options), .stream = stream, flags});
}

weir_plan *rig_plan(rig *r)
{
    weir_builder *builder = r->b;
    r->b = NULL;
    if (builder)
        CHECK_OK(weir_builder_finish(builder, &r->plan));
    return r->plan;
}

void rig_prepare_with(rig *r, const weir_prepare_options *options)
{
    weir_executable_release(r->executable);
    r->executable = NULL;
    r->info.struct_size = sizeof r->info;
    CHECK_OK(weir_plan_prepare(rig_plan(r), r->device, options, &r->executable));
    CHECK_OK(weir_executable_describe(r->executable, &r->info));
}

void rig_prepare(rig *r, uint64_t flags)
{
    rig_prepare_with(r, &(weir_prepare_options){sizeof(weir_prepare_options), flags});
}

void rig_reset(rig *r)
{
    for (size_t i = 0; i < r->run.buffer_count; i++)
        write_buffer(r->bindings[i], 0, r->words[i], weir_buffer_size(r->bindings[i]));
}

void rig_run(rig *r)
{
    rig_reset(r);
    CHECK_OK(weir_stream_run(r->stream, r->executable, &r->run));
    CHECK_OK(weir_stream_synchronize(r->stream));
}

static void *read_all(weir_buffer *buffer)
{
    void *bytes = malloc(weir_buffer_size(buffer));
    CHECK(bytes);
    read_buffer(buffer, 0, bytes, weir_buffer_size(buffer));
    return bytes;
}

void rig_compare(rig *r, uint64_t flags)
{
    const size_t count = r->run.buffer_count;
    void *expected[RIG_MAX_BINDINGS];
    rig_prepare(r, WEIR_PREPARE_IN_ORDER);
    rig_run(r);
    for (size_t i = 0; i < count; i++)
        expected[i] = read_all(r->bindings[i]);
    rig_prepare(r, flags);
    rig_run(r);
    for (size_t i = 0; i < count; i++) {
        void *found = read_all(r->bindings[i]);
        CHECK_BYTES(found, expected[i], weir_buffer_size(r->bindings[i]));
        free(found);
        free(expected[i]);
    }
}

int32_t rig_read(rig *r, size_t binding, int64_t word)
{
    int32_t value;
    read_buffer(r->bindings[binding], (size_t)word * sizeof value, &value, sizeof value);
    return value;
}

bool rig_says(rig *r, weir_explain_format format, const char *words)
{
    char *text;
    CHECK_OK(weir_executable_explain(r->executable, format, &text));
    const bool found = strstr(text, words) != NULL;
    weir_free(text);
    return found;
}
