/* Stream.run. */
#include "bindings/python/executable.h"
#include "bindings/python/integers.h"
#include "bindings/python/operation.h"
#include "bindings/python/wait.h"

/* What a run binds to one buffer. The operation has the references. */
typedef struct argument {
    PyObject *given;   /* NULL for an output that is ours to allocate. */
    wp_tensor *tensor; /* What was given or allocated. */
    wp_tensor *bound;  /* The same, or a stand-in with the plan's layout. */
} argument;

typedef struct run {
    const wp_executable *executable;
    argument *arguments;
    weir_buffer **buffers;
    wp_integers parameters;
} run;

static bool has_shape(const wp_tensor *tensor, const weir_shape *shape)
{
    const weir_tensor_info *info = &tensor->info;
    return info->shape.type == shape->type && info->lanes == 1 &&
           !(info->flags & WEIR_TENSOR_PACKED) && info->shape.rank == shape->rank &&
           memcmp(info->shape.dimensions, shape->dimensions, shape->rank * sizeof(int64_t)) == 0;
}

static bool has_layout(const wp_tensor *tensor, const weir_plan_buffer_info *wanted)
{
    const weir_view *view = &tensor->info.view;
    for (uint32_t axis = 0; wanted->size > 0 && axis < view->rank; axis++)
        if (view->shape[axis] > 1 && view->strides[axis] != wanted->strides[axis])
            return false;
    return true;
}

static bool refuse(const wp_tensor *tensor, const weir_plan_buffer_info *wanted)
{
    PyObject *dtype = wp_from_type(wanted->shape.type, 1);
    PyObject *shape = dtype ? wp_from_integers(wanted->shape.dimensions, wanted->shape.rank) : NULL;
    if (shape)
        PyErr_Format(PyExc_ValueError, "'%s' must be %U%R, not %R", wanted->name, dtype, shape,
                     tensor);
    Py_XDECREF(dtype);
    Py_XDECREF(shape);
    return false;
}

static wp_tensor *allocate(wp_operation *operation, const weir_plan_buffer_info *wanted)
{
    wp_tensor *tensor = wp_tensor_allocate(operation->stream->device, wanted->memory,
                                           &wanted->shape, wanted->strides);
    const bool added = tensor && wp_operation_add(operation, tensor, true);
    Py_XDECREF((PyObject *)tensor);
    return added ? tensor : NULL;
}

static bool bind(wp_operation *operation, const weir_plan_buffer_info *wanted, argument *slot,
                 weir_buffer **out_buffer)
{
    slot->tensor =
        slot->given ? wp_operation_borrow(operation, slot->given, wanted->role != WEIR_ROLE_INPUT)
                    : allocate(operation, wanted);
    if (!slot->tensor ||
        (!has_shape(slot->tensor, &wanted->shape) && !refuse(slot->tensor, wanted)))
        return false;
    slot->bound = has_layout(slot->tensor, wanted) ? slot->tensor : allocate(operation, wanted);
    return slot->bound &&
           wp_check(weir_buffer_slice(slot->bound->info.view.buffer, slot->bound->info.view.offset,
                                      wanted->size, out_buffer));
}

/* `args` is the executable and the inputs. `outputs` is a tuple or NULL. */
static bool bind_all(wp_operation *operation, run *state, PyObject *args, PyObject *outputs)
{
    const wp_executable *executable = state->executable;
    const size_t count = executable->binding_count;
    if ((size_t)PyTuple_Size(args) - 1 != executable->input_count)
        return wp_fail(PyExc_TypeError, "the executable takes %zu inputs, not %zd",
                       executable->input_count, PyTuple_Size(args) - 1);
    if (outputs && (size_t)PyTuple_Size(outputs) != count - executable->input_count)
        return wp_fail(PyExc_TypeError, "the executable has %zu outputs, not %zd",
                       count - executable->input_count, PyTuple_Size(outputs));
    bool bound = (state->arguments = wp_allocate(count, sizeof *state->arguments)) &&
                 (state->buffers = wp_allocate(count, sizeof(weir_buffer *)));
    Py_ssize_t input = 1;
    Py_ssize_t output = 0;
    for (size_t i = 0; bound && i < count; i++) {
        const weir_plan_buffer_info *wanted = &executable->bindings[i].info;
        if (wanted->role != WEIR_ROLE_OUTPUT)
            state->arguments[i].given = PyTuple_GetItem(args, input++);
        else if (outputs)
            state->arguments[i].given = PyTuple_GetItem(outputs, output++);
        bound = bind(operation, wanted, &state->arguments[i], &state->buffers[i]);
    }
    return bound;
}

static weir_status check_signals(void *Py_UNUSED(user), uint64_t Py_UNUSED(done),
                                 uint64_t Py_UNUSED(total))
{
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool interrupted = PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return interrupted ? WEIR_CANCELLED : WEIR_OK;
}

/* Copies to the stand-ins, or back from them. Those of the role `spared` need no such copy. */
static weir_status change_layouts(weir_stream *stream, const run *state, weir_role spared)
{
    for (size_t i = 0; i < state->executable->binding_count; i++) {
        const weir_view *given = &state->arguments[i].tensor->info.view;
        const weir_view *bound = &state->arguments[i].bound->info.view;
        if (given != bound && state->executable->bindings[i].info.role != spared)
            WP_TRY(spared == WEIR_ROLE_OUTPUT ? weir_stream_copy_view(stream, bound, given, NULL)
                                              : weir_stream_copy_view(stream, given, bound, NULL));
    }
    return WEIR_OK;
}

static weir_status enqueue(weir_stream *stream, void *user)
{
    const run *state = user;
    const weir_run asked = {sizeof asked,
                            state->buffers,
                            state->executable->binding_count,
                            state->parameters.items,
                            state->parameters.count,
                            .progress = check_signals};
    WP_TRY(change_layouts(stream, state, WEIR_ROLE_OUTPUT));
    WP_TRY(weir_stream_run(stream, state->executable->handle, &asked));
    return change_layouts(stream, state, WEIR_ROLE_INPUT);
}

/* Every result is an output or an in-out, and so has a binding. */
static PyObject *list_results(const wp_operation *operation, const run *state)
{
    const wp_executable *executable = state->executable;
    for (size_t i = 0; i < executable->binding_count; i++)
        if (!state->arguments[i].given &&
            !WP_CALL(wp_tensor_set_arrival(state->arguments[i].tensor, operation->end)))
            return NULL;
    size_t count;
    const size_t *numbers = weir_plan_results(executable->plan, &count);
    PyObject *results = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; results && i < count; i++) {
        size_t binding = 0;
        while (executable->bindings[binding].number != numbers[i])
            binding++;
        const argument *slot = &state->arguments[binding];
        PyTuple_SetItem(results, (Py_ssize_t)i,
                        Py_NewRef(slot->given ? slot->given : (PyObject *)slot->tensor));
    }
    return results;
}

static void free_run(run *state)
{
    for (size_t i = 0; state->buffers && i < state->executable->binding_count; i++)
        weir_buffer_release(state->buffers[i]);
    free(state->buffers);
    free(state->arguments);
    free(state->parameters.items);
}

/* A run that reads a value back would wait for the work before it, and not hear Ctrl-C. */
static bool let_stream_catch_up(const wp_stream *stream, const wp_executable *executable)
{
    if (!executable->reads_back)
        return true;
    wp_event *event = wp_new(wp_event_class.type);
    const bool idle = event && wp_event_record(event, stream->handle) &&
                      wp_wait((wp_awaited){.event = event->handle}, WP_FOREVER);
    Py_XDECREF((PyObject *)event);
    return idle;
}

static PyObject *run_executable(wp_stream *stream, PyObject *args, PyObject *outputs,
                                PyObject *parameters)
{
    run state = {(wp_executable *)PyTuple_GetItem(args, 0)};
    wp_operation operation = {stream};
    const bool enqueued = (!parameters || wp_read_integers(parameters, &state.parameters)) &&
                          bind_all(&operation, &state, args, outputs) &&
                          let_stream_catch_up(stream, state.executable) &&
                          wp_operation_perform(&operation, enqueue, &state);
    PyObject *results = enqueued ? list_results(&operation, &state) : NULL;
    WP_RELEASE(free_run(&state));
    wp_operation_free(&operation);
    return results;
}

PyObject *wp_stream_run(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *out = Py_None;
    PyObject *parameters = NULL;
    if (PyTuple_Size(args) == 0 || !wp_is(PyTuple_GetItem(args, 0), &wp_executable_class))
        return PyErr_Format(PyExc_TypeError, "run() takes an Executable, then its inputs");
    PyObject *no_args = PyTuple_New(0);
    const bool parsed = no_args && wp_parse(no_args, kwargs, "|$OO:run",
                                            WP_KEYWORDS("out", "parameters"), &out, &parameters);
    Py_XDECREF(no_args);
    if (!parsed)
        return NULL;
    if (out == Py_None)
        return run_executable((wp_stream *)self, args, NULL, parameters);
    PyObject *outputs =
        PyList_Check(out) || PyTuple_Check(out) ? PySequence_Tuple(out) : PyTuple_Pack(1, out);
    PyObject *results =
        outputs ? run_executable((wp_stream *)self, args, outputs, parameters) : NULL;
    Py_XDECREF(outputs);
    return results;
}
