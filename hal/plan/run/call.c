/* Runs launches, foreign calls and host callbacks. */
#include "hal/core/buffer.h"
#include "hal/core/observer.h"
#include "hal/plan/run/runner.h"

#include <string.h>

/* One call with its operands worked out. A callback keeps it until it can run no more. */
typedef struct invocation {
    weir_executable *executable;
    const wr_step *step;
    weir_call call;
    int64_t counters[WR_MAX_LOOP_DEPTH];
    weir_use *uses;
    size_t use_count;
    weir_argument *arguments;
    weir_call_operand operands[];
} invocation;

static void describe_slice(const wr_runner *runner, const wr_slice *slice, int64_t position,
                           bool on_host, weir_call_operand *out)
{
    out->type = slice->type;
    out->view.element_size = weir_type_size(slice->type);
    out->view.rank = slice->rank;
    for (uint32_t axis = 0; axis < slice->rank; axis++) {
        out->view.shape[axis] = slice->shape[axis];
        out->view.strides[axis] = slice->strides[axis];
    }
    if (wr_slice_size(slice) == 0)
        return;
    const wr_binding start = wr_runner_find(runner, slice->buffer);
    out->view.buffer = start.buffer;
    out->view.offset = (size_t)(start.offset + position);
    out->address = (on_host ? start.buffer->host_address
                            : wr_buffer_address_for(start.buffer, runner->executable->device)) +
                   out->view.offset;
}

static weir_status find_operand(wr_runner *runner, weir_stream *stream, invocation *work, size_t i)
{
    const weir_thunk *thunk = work->step->thunk;
    const weir_operand *operand = &thunk->call->operands[i];
    weir_call_operand *found = &work->operands[i];
    int64_t value;
    WR_TRY(wr_runner_value(runner, stream, &work->step->site->values[i], &value));
    if (operand->slice.id) {
        describe_slice(runner, wr_plan_slice(thunk->plan, operand->slice.id), value,
                       thunk->kind == WEIR_THUNK_HOST_CALLBACK, found);
        if (found->view.buffer)
            work->uses[work->use_count++] = (weir_use){found->view, operand->access};
    } else if (operand->index.id) {
        found->type = wr_node_of(runner->executable, operand->index.id)->type;
        found->value = value;
    } else {
        found->address = (void *)operand->bytes;
    }
    return WEIR_OK;
}

static invocation *create_invocation(const wr_runner *runner, const wr_step *step)
{
    const weir_call_options *call = step->thunk->call;
    const size_t count = call->operand_count;
    invocation *work =
        wr_allocate(1, sizeof *work + count * (sizeof(weir_call_operand) + sizeof(weir_use) +
                                               sizeof(weir_argument)));
    if (!work)
        return NULL;
    work->executable = runner->executable;
    work->step = step;
    work->uses = (weir_use *)(work->operands + count);
    work->arguments = (weir_argument *)(work->uses + count);
    memcpy(work->counters, runner->variables, step->sequence->depth * sizeof(int64_t));
    work->call = (weir_call){.struct_size = sizeof work->call,
                             .name = call->name,
                             .operands = work->operands,
                             .operand_count = count,
                             .counters = work->counters,
                             .counter_count = step->sequence->depth,
                             .payload = call->payload,
                             .payload_size = call->payload_size,
                             .run_user = runner->run->user};
    return work;
}

/* An index is passed in the width of its type: on a little-endian host, its first bytes. */
static weir_argument make_argument(const weir_operand *operand, const weir_call_operand *found)
{
    if (found->view.buffer)
        return (weir_argument){.buffer = found->view.buffer,
                               .offset = found->view.offset,
                               .size = found->view.element_size,
                               .access = operand->access};
    if (operand->slice.id)
        return (weir_argument){.value = &found->address, .size = sizeof found->address};
    if (operand->index.id)
        return (weir_argument){.value = &found->value, .size = weir_type_size(found->type)};
    return (weir_argument){.value = operand->bytes, .size = operand->size};
}

static weir_status launch_kernel(wr_runner *runner, weir_stream *stream, invocation *work)
{
    const weir_call_options *call = work->step->thunk->call;
    weir_launch launch = {.struct_size = sizeof launch,
                          .shared_bytes = call->shared_bytes,
                          .arguments = work->arguments,
                          .argument_count = call->operand_count,
                          .uses = work->uses,
                          .use_count = work->use_count};
    for (size_t axis = 0; axis < WR_COUNT(launch.grid); axis++) {
        int64_t blocks;
        WR_TRY(wr_runner_value(runner, stream, &work->step->site->grid[axis], &blocks));
        if (blocks <= 0)
            return WEIR_OK;
        launch.grid[axis] = (uint32_t)blocks;
        launch.block[axis] = call->block[axis];
        launch.cluster[axis] = call->cluster[axis];
    }
    for (size_t i = 0; i < call->operand_count; i++)
        work->arguments[i] = make_argument(&call->operands[i], &work->operands[i]);
    return weir_stream_launch(stream, work->step->site->target.kernel, &launch);
}

static weir_status call_function(const invocation *work)
{
    const weir_target *target = &work->step->site->target;
    (void)weir_error_set(WEIR_OK, 0, "its function failed"); /* Unless it says more. */
    return target->function(target->user, &work->call);
}

/* Gives the function read-only slices of the buffers that it may not write, so that weir's own
 * calls refuse them as destinations. */
static weir_status call_with_read_only_operands(invocation *work)
{
    const weir_operand *declared = work->step->thunk->call->operands;
    weir_status status = WEIR_OK;
    size_t count = 0;
    for (; count < work->call.operand_count; count++) {
        weir_buffer **buffer = &work->operands[count].view.buffer;
        if (!*buffer || declared[count].access != WEIR_READ)
            continue;
        status = weir_buffer_slice(*buffer, 0, (*buffer)->size, buffer);
        if (status != WEIR_OK)
            break;
        (*buffer)->read_only = true;
    }
    if (status == WEIR_OK)
        status = call_function(work);
    for (size_t i = 0; i < count; i++)
        if (declared[i].access == WEIR_READ)
            weir_buffer_release(work->operands[i].view.buffer);
    return status;
}

static weir_status call_foreign(weir_stream *stream, invocation *work)
{
    const char *name = work->step->site->name;
    wr_device_scope scope;
    WR_TRY(wr_stream_admit(stream));
    work->call.stream = stream;
    work->call.native_stream = weir_stream_native(stream);
    if (wr_device_is_observed(work->executable->device)) /* Marks where the native work starts. */
        WR_TRY(weir_stream_record_use(stream, NULL, NULL, 0));
    WR_TRY(wr_device_enter(work->executable->device, &scope));
    const weir_status status = call_with_read_only_operands(work);
    (void)wr_device_leave(&scope, WEIR_OK);
    if (status == WEIR_OK)
        return weir_stream_record_use(stream, name, work->uses, work->use_count);

    /* It may have enqueued some of its work, which must keep its operands alive. */
    wr_error failure;
    wr_error_save(&failure, status);
    (void)weir_stream_record_use(stream, name, work->uses, work->use_count);
    return wr_error_raise(&failure);
}

static weir_status run_callback(void *user)
{
    const invocation *work = user;
    const weir_status status = call_function(work);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in_thunk(status, work->step->thunk);
}

static void end_callback(void *user)
{
    invocation *work = user;
    weir_executable_release(work->executable);
    free(work);
}

static weir_status submit_callback(wr_submission *submission, invocation **work)
{
    WR_TRY(wr_submit_uses(submission, (*work)->uses, (*work)->use_count));
    weir_executable *executable = weir_executable_retain((*work)->executable);
    const weir_status status =
        wr_submit_user_callback(submission, run_callback, *work, end_callback);
    if (status == WEIR_OK)
        *work = NULL;
    else
        weir_executable_release(executable); /* Never the last: the run's caller has one. */
    return status;
}

/* Sets `*work` to NULL if the stream takes it over. */
static weir_status dispatch(wr_runner *runner, weir_stream *stream, invocation **work)
{
    const wr_step *step = (*work)->step;
    wr_submission submission;
    for (size_t i = 0; i < step->thunk->call->operand_count; i++)
        WR_TRY(find_operand(runner, stream, *work, i));
    if (step->thunk->kind == WEIR_THUNK_LAUNCH)
        return launch_kernel(runner, stream, *work);
    if (step->thunk->kind == WEIR_THUNK_FOREIGN_CALL)
        return call_foreign(stream, *work);
    WR_TRY(wr_submit_begin(&submission, stream, WR_WORK_CALLBACK, step->site->name));
    return wr_submit_end(&submission, submit_callback(&submission, work));
}

weir_status wr_run_call(wr_runner *runner, weir_stream *stream, const wr_step *step)
{
    invocation *work = create_invocation(runner, step);
    const weir_status status = work ? dispatch(runner, stream, &work) : WEIR_OUT_OF_MEMORY;
    free(work);
    return status;
}
