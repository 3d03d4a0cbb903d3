/* What the tests of lowering share. */
#include "tests/lower/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/wire.h>

enum {
    GUARD = 256,
    GUARD_BYTE = 0xa5
};

unsigned char *add_array(array_list *list, size_t size)
{
    CHECK(list->count < MAX_ARRAYS);
    unsigned char *bytes = calloc(size + 1, 1);
    CHECK(bytes);
    list->items[list->count++] = (array){bytes, size};
    return bytes;
}

void free_arrays(array_list *list)
{
    while (list->count > 0)
        free(list->items[--list->count].bytes);
}

array read_file(const char *path)
{
    array_list list = {0};
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0)
        FAIL("cannot read %s", path);
    const size_t size = (size_t)ftell(file);
    CHECK(fseek(file, 0, SEEK_SET) == 0);
    CHECK_EQUAL(fread(add_array(&list, size), 1, size, file), size);
    fclose(file);
    return list.items[0];
}

weir_status try_lower(const char *text, const weir_lower_options *options, weir_plan **out_plan)
{
    weir_hlo_module *module;
    CHECK_OK(weir_hlo_read(text, strlen(text), "test.hlo", &module));
    const weir_status status = weir_hlo_lower(module, options, out_plan);
    weir_hlo_module_release(module);
    return status;
}

weir_plan *lower(const char *text, const weir_lower_options *options)
{
    weir_plan *plan;
    CHECK_OK(try_lower(text, options, &plan));
    return plan;
}

weir_plan *reload(const weir_plan *plan)
{
    void *bytes;
    size_t size;
    weir_plan *loaded;
    CHECK_OK(weir_plan_encode(plan, &bytes, &size));
    CHECK_OK(weir_plan_decode(bytes, size, &loaded));
    weir_free(bytes);
    return loaded;
}

static weir_plan_buffer_info describe(const weir_plan *plan, size_t buffer)
{
    weir_plan_buffer_info info = {.struct_size = sizeof info};
    CHECK_OK(weir_plan_describe_buffer(plan, buffer, &info));
    return info;
}

/* Where element number `element`, in C order, lies in a buffer with its guard before it. */
static size_t position(const weir_plan_buffer_info *info, size_t element)
{
    size_t offset = GUARD;
    for (uint32_t axis = info->shape.rank; axis-- > 0;) {
        offset += element % (size_t)info->shape.dimensions[axis] * (size_t)info->strides[axis];
        element /= (size_t)info->shape.dimensions[axis];
    }
    return offset;
}

/* A buffer of a run, within a larger one, and what that held before the run. */
typedef struct binding {
    weir_buffer *guarded;
    unsigned char *before;
} binding;

static binding bind_buffer(weir_device *device, const weir_plan_buffer_info *info,
                           const array *input)
{
    const size_t size = GUARD + info->size + GUARD;
    const size_t element_size = weir_type_size(info->shape.type);
    const binding bound = {new_buffer(device, info->memory, size), malloc(size)};
    CHECK(bound.before);
    memset(bound.before, GUARD_BYTE, size);
    if (input)
        CHECK_EQUAL(input->size, info->size);
    for (size_t at = 0; input && at < info->size; at += element_size)
        memcpy(bound.before + position(info, at / element_size), input->bytes + at, element_size);
    write_buffer(bound.guarded, 0, bound.before, size);
    return bound;
}

/* Checks a buffer after the run, and leaves what it holds in `before`. */
static void read_back(const weir_plan_buffer_info *info, const binding *bound)
{
    const size_t size = GUARD + info->size + GUARD;
    unsigned char *after = malloc(size);
    CHECK(after);
    read_buffer(bound->guarded, 0, after, size);
    if (info->role != WEIR_ROLE_INPUT)
        memcpy(bound->before + GUARD, after + GUARD, info->size);
    CHECK_BYTES(after, bound->before, size);
    free(after);
}

static void run_once(weir_plan *plan, weir_device *device, const weir_prepare_options *options,
                     const weir_run *run)
{
    weir_executable *executable;
    weir_stream *stream = new_stream(device);
    CHECK_OK(weir_plan_prepare(plan, device, options, &executable));
    CHECK_OK(weir_stream_run(stream, executable, run));
    CHECK_OK(weir_stream_synchronize(stream));
    weir_executable_release(executable);
    weir_stream_release(stream);
}

array_list run_plan(weir_plan *plan, weir_device *device, const weir_prepare_options *options,
                    const array_list *inputs)
{
    binding bindings[2 * MAX_ARRAYS];
    weir_buffer *buffers[2 * MAX_ARRAYS];
    size_t count = 0;
    for (; count < weir_plan_buffer_count(plan); count++) {
        const weir_plan_buffer_info info = describe(plan, count);
        if (info.role > WEIR_ROLE_IN_OUT)
            break;
        CHECK(count < 2 * (size_t)MAX_ARRAYS &&
              (count < inputs->count) == (info.role != WEIR_ROLE_OUTPUT));
        bindings[count] =
            bind_buffer(device, &info, count < inputs->count ? &inputs->items[count] : NULL);
        CHECK_OK(weir_buffer_slice(bindings[count].guarded, GUARD, info.size, &buffers[count]));
    }
    run_once(plan, device, options, &(weir_run){sizeof(weir_run), buffers, count});
    for (size_t i = 0; i < count; i++) {
        const weir_plan_buffer_info info = describe(plan, i);
        read_back(&info, &bindings[i]);
    }

    array_list outputs = {0};
    size_t result_count;
    const size_t *results = weir_plan_results(plan, &result_count);
    for (size_t i = 0; i < result_count; i++) {
        const weir_plan_buffer_info info = describe(plan, results[i]);
        const size_t element_size = weir_type_size(info.shape.type);
        unsigned char *bytes = add_array(&outputs, info.size);
        CHECK(results[i] < count);
        for (size_t at = 0; at < info.size; at += element_size)
            memcpy(bytes + at, bindings[results[i]].before + position(&info, at / element_size),
                   element_size);
    }
    for (size_t i = 0; i < count; i++) {
        weir_buffer_release(buffers[i]);
        weir_buffer_release(bindings[i].guarded);
        free(bindings[i].before);
    }
    return outputs;
}
