/* Checking and enqueueing launches. */
#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/core/callback.h"
#include "hal/core/failure.h"
#include "hal/core/kernel.h"

#include <inttypes.h>

enum {
    USUAL_ARGUMENTS = 64 /* More than these need an allocation. */
};

/* A hidden first argument of a host kernel, so that no backend has to pass its failures on. */
typedef struct host_call {
    const weir_kernel *kernel;
    wr_failure_site site;
} host_call;

/* A launch on its way to the backend. */
typedef struct launch_request {
    weir_stream *stream;
    weir_kernel *kernel;
    weir_launch launch;
    void *const *args; /* The caller's own array, in place of launch.arguments. */
    size_t count;      /* Of arguments; 0 if only the driver knows how many `args` has. */
} launch_request;

/* Each array has room for the hidden argument, then the caller's. */
typedef struct argument_arrays {
    void **values;
    size_t *sizes;
    char **addresses;
} argument_arrays;

static weir_status call_host_kernel(const weir_block *block, void *const *arguments)
{
    const host_call *call = arguments[0];
    wr_set_in_callback(true);
    const weir_status status = call->kernel->host_function(block, arguments + 1);
    wr_set_in_callback(false);
    if (status != WEIR_OK)
        wr_failure_latch(&call->site, status, "the kernel", call->kernel->name);
    return status;
}

static weir_status check_limit(const weir_device *device, weir_device_key key, uint64_t asked,
                               const char *what)
{
    const int64_t limit = device->numbers[key];
    if (!(device->answered >> key & 1) || asked <= (uint64_t)limit)
        return WEIR_OK;
    return wr_fail(WEIR_LIMIT_EXCEEDED, "a block has %" PRIu64 " %s, and %s allows %" PRId64, asked,
                   what, device->name, limit);
}

static weir_status check_clusters(const weir_device *device, const weir_backend_launch *launch)
{
    if (!wr_device_has(device, WEIR_DEVICE_HAS_CLUSTERS))
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot group blocks into clusters", device->name);
    for (int axis = 0; axis < 3; axis++)
        if (launch->grid[axis] % launch->cluster[axis] != 0)
            return wr_fail(WEIR_INVALID_ARGUMENT,
                           "%" PRIu32 " blocks on axis %d are not whole clusters of %" PRIu32,
                           launch->grid[axis], axis, launch->cluster[axis]);
    return WEIR_OK;
}

static weir_status read_shape(const weir_device *device, const weir_launch *launch,
                              weir_backend_launch *out)
{
    for (int axis = 0; axis < 3; axis++) {
        out->grid[axis] = WR_MAX(launch->grid[axis], 1U);
        out->block[axis] = WR_MAX(launch->block[axis], 1U);
        out->cluster[axis] = WR_MAX(launch->cluster[axis], 1U);
    }
    if ((launch->cluster[0] | launch->cluster[1] | launch->cluster[2]) > 1)
        WR_TRY(check_clusters(device, out));
    uint64_t threads;
    if (!wr_multiply((uint64_t)out->block[0] * out->block[1], out->block[2], &threads))
        threads = UINT64_MAX;
    out->shared_bytes = launch->shared_bytes;
    WR_TRY(check_limit(device, WEIR_DEVICE_MAX_BLOCK_THREADS, threads, "threads"));
    return check_limit(device, WEIR_DEVICE_MAX_SHARED_MEMORY, launch->shared_bytes,
                       "bytes of shared memory");
}

static weir_status read_argument(const launch_request *request, const argument_arrays *arrays,
                                 size_t index)
{
    const weir_device *device = request->stream->device;
    const weir_argument *argument = &request->launch.arguments[index];
    const weir_buffer *buffer = argument->buffer;
    const size_t at = index + 1;
    if (!buffer) {
        if (!argument->value || argument->size == 0)
            return wr_fail(WEIR_INVALID_ARGUMENT,
                           "it has neither a buffer nor a value with a size");
        arrays->values[at] = (void *)argument->value;
        arrays->sizes[at] = argument->size;
        return WEIR_OK;
    }
    WR_TRY(wr_buffer_check(buffer, argument->offset, argument->size,
                           request->launch.use_count > 0 ? WEIR_READ : argument->access,
                           "its range"));
    char *base = wr_buffer_address_for(buffer, device);
    if (!base && buffer->size > 0)
        return wr_fail(
            WEIR_INVALID_ARGUMENT,
            "kernels on %s cannot reach \"%s\": it is pageable, a file, or another device's",
            device->name, wr_buffer_name(buffer));
    arrays->addresses[at] = base ? base + argument->offset : NULL;
    arrays->values[at] = (void *)&arrays->addresses[at];
    arrays->sizes[at] = sizeof base;
    return WEIR_OK;
}

static weir_status read_arguments(const launch_request *request, const argument_arrays *arrays)
{
    WR_TRY(wr_kernel_check_count(request->kernel, request->count));
    for (size_t i = 0; i < request->count; i++) {
        const weir_status status = read_argument(request, arrays, i);
        if (status != WEIR_OK)
            return wr_fail_in(status, "argument %zu", i);
        WR_TRY(wr_kernel_check_size(request->kernel, i, arrays->sizes[i + 1]));
    }
    return WEIR_OK;
}

static weir_status read_args(const launch_request *request, const argument_arrays *arrays)
{
    if (request->launch.argument_count > 0)
        WR_TRY(wr_kernel_check_count(request->kernel, request->launch.argument_count));
    for (size_t i = 0; i < request->count; i++) {
        if (!request->args[i])
            return wr_fail(WEIR_INVALID_ARGUMENT, "args[%zu] is NULL", i);
        arrays->values[i + 1] = request->args[i];
        arrays->sizes[i + 1] = request->kernel->parameters->sizes[i];
    }
    return WEIR_OK;
}

static weir_status keep_arguments(wr_submission *submission, const weir_launch *launch)
{
    for (size_t i = 0; launch->arguments && i < launch->argument_count; i++) {
        const weir_argument *argument = &launch->arguments[i];
        weir_buffer *buffer = argument->buffer;
        if (!buffer)
            continue;
        WR_TRY(wr_submit_keep(submission, buffer));
        if (submission->observed && launch->use_count == 0) {
            const size_t size = argument->size ? argument->size : buffer->size - argument->offset;
            const weir_use use = wr_use_of_range(buffer, argument->offset, size, argument->access);
            wr_submit_touch(submission, &use, true);
        }
    }
    return wr_submit_uses(submission, launch->uses, launch->use_count);
}

static weir_status enqueue(wr_submission *submission, const launch_request *request,
                           const argument_arrays *arrays, weir_backend_launch *native)
{
    weir_kernel *kernel = request->kernel;
    WR_TRY(wr_submit_keep_resource(submission,
                                   kernel->module ? &kernel->module->resource : &kernel->resource));
    WR_TRY(keep_arguments(submission, &request->launch));
    host_call call = {.kernel = kernel};
    const size_t first = kernel->host_function ? 0 : 1;
    if (kernel->host_function) {
        WR_TRY(wr_submit_fallible(submission, &call.site));
        arrays->values[0] = &call;
        arrays->sizes[0] = sizeof call;
        native->host_function = call_host_kernel;
    }
    native->function = kernel->native;
    native->argument_count = request->count + 1 - first;
    native->arguments = native->argument_count > 0 ? arrays->values + first : request->args;
    native->argument_sizes = native->argument_count > 0 ? arrays->sizes + first : NULL;
    const weir_status status =
        submission->backend->launch(submission->native_device, submission->native_stream, native);
    arrays->values[0] = NULL;
    return status;
}

static weir_status submit(const launch_request *request, const argument_arrays *arrays)
{
    weir_backend_launch native = {0};
    WR_TRY(read_shape(request->stream->device, &request->launch, &native));
    WR_TRY(wr_uses_check(request->launch.uses, request->launch.use_count));
    WR_TRY(request->args ? read_args(request, arrays) : read_arguments(request, arrays));
    if (request->launch.grid[0] == 0)
        return wr_stream_admit(request->stream);
    wr_submission submission;
    WR_TRY(wr_submit_begin(&submission, request->stream, WR_WORK_LAUNCH, request->kernel->name));
    return wr_submit_end(&submission, enqueue(&submission, request, arrays, &native));
}

static weir_status submit_with_arrays(const launch_request *request)
{
    if (request->count < USUAL_ARGUMENTS) {
        void *values[USUAL_ARGUMENTS];
        size_t sizes[USUAL_ARGUMENTS];
        char *addresses[USUAL_ARGUMENTS];
        return submit(request, &(argument_arrays){values, sizes, addresses});
    }
    const size_t room = WR_MAX(request->count + 1, request->count); /* The sum can wrap round. */
    const argument_arrays arrays = {(void **)wr_allocate(room, sizeof(void *)),
                                    wr_allocate(room, sizeof(size_t)),
                                    (char **)wr_allocate(room, sizeof(char *))};
    const weir_status status = arrays.values && arrays.sizes && arrays.addresses
                                   ? submit(request, &arrays)
                                   : WEIR_OUT_OF_MEMORY;
    free((void *)arrays.values);
    free(arrays.sizes);
    free((void *)arrays.addresses);
    return status;
}

static weir_status check_and_submit(const launch_request *request)
{
    const weir_kernel *kernel = request->kernel;
    const weir_device *device = request->stream->device;
    if (kernel->resource.device != device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the kernel \"%s\" is of %s, and the stream of %s",
                       kernel->name, kernel->resource.device->name, device->name);
    const weir_status status = submit_with_arrays(request);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in(status, "launching \"%s\"", kernel->name);
}

weir_status weir_stream_launch(weir_stream *stream, weir_kernel *kernel, const weir_launch *launch)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(kernel);
    WR_REQUIRE(launch);
    launch_request request = {stream, kernel};
    WR_TRY(WR_READ_STRUCT(&request.launch, launch));
    request.count = request.launch.argument_count;
    if (request.count > 0)
        WR_REQUIRE(launch->arguments);
    if (request.launch.use_count > 0)
        WR_REQUIRE(launch->uses);
    return check_and_submit(&request);
}

weir_status weir_stream_launch_args(weir_stream *stream, weir_kernel *kernel,
                                    const weir_launch *launch, void *const *args)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(kernel);
    WR_REQUIRE(launch);
    const wr_parameters *known = kernel->parameters;
    launch_request request = {stream, kernel, .args = args, .count = known ? known->count : 0};
    WR_TRY(WR_READ_STRUCT(&request.launch, launch));
    if (request.count > 0 || request.launch.argument_count > 0)
        WR_REQUIRE(args);
    if (request.launch.use_count > 0)
        WR_REQUIRE(launch->uses);
    if (request.launch.arguments)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "a launch cannot have both args and launch->arguments");
    if (!known && kernel->host_function)
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "the values in args cannot be copied until weir_kernel_declare_parameters() "
                       "has given their sizes for the host kernel \"%s\"",
                       kernel->name);
    return check_and_submit(&request);
}
