/* Stream.run. */
#include "bindings/python/borrow.h"
#include "bindings/python/executable.h"
#include "bindings/python/integers.h"
#include "bindings/python/operation.h"
#include "bindings/python/wait.h"

/* What a run binds to one buffer. The operation has the references. */
typedef struct run_argument {
    PyObject *given;   /* NULL for an output that is ours to allocate. */
    wp_tensor *tensor; /* What was given or allocated. */
    wp_tensor *bound;  /* The same, or a temporary with the plan's layout. */
    bool is_spared;    /* An in-out that must not be written, so `bound` is the result. */
} run_argument;

typedef struct run_state {
    const wp_executable *executable;
    run_argument *arguments;
    weir_buffer **buffers;
    wp_integers parameters;
} run_state;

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
    weir_tensor_info layout = {sizeof layout, .shape = wanted->shape, .lanes = 1};
    for (uint32_t axis = 0; axis < wanted->shape.rank; axis++)
        layout.strides[axis] = wanted->strides[axis] / weir_type_size(wanted->shape.type);
    const wp_stream *stream = operation->stream;
    wp_tensor *tensor = wp_tensor_allocate(stream->device, wanted->memory, stream->handle, &layout);
    const bool added = tensor && wp_operation_add_new(operation, tensor);
    Py_XDECREF((PyObject *)tensor);
    return added ? tensor : NULL;
}

static wp_tensor *borrow_given(wp_operation *operation, weir_role role, run_argument *given)
{
    wp_tensor *tensor = wp_require_tensor_like(given->given)
                            ? wp_borrow_for_work(given->given, operation->stream)
                            : NULL;
    if (!tensor)
        return NULL;
    given->is_spared =
        role == WEIR_ROLE_IN_OUT &&
        (tensor->read_only || (tensor->is_plain && tensor->owner_flags & WP_OWNER_NOT_DONATED));
    const bool added =
        wp_operation_add(operation, tensor, role != WEIR_ROLE_INPUT && !given->is_spared);
    Py_DECREF((PyObject *)tensor);
    return added ? tensor : NULL;
}

static bool bind(wp_operation *operation, const weir_plan_buffer_info *wanted, run_argument *next,
                 weir_buffer **out_buffer)
{
    next->tensor =
        next->given ? borrow_given(operation, wanted->role, next) : allocate(operation, wanted);
    if (!next->tensor ||
        (!has_shape(next->tensor, &wanted->shape) && !refuse(next->tensor, wanted)))
        return false;
    next->bound = has_layout(next->tensor, wanted) && !next->is_spared
                      ? next->tensor
                      : allocate(operation, wanted);
    return next->bound &&
           wp_check(weir_buffer_slice(next->bound->info.view.buffer, next->bound->info.view.offset,
                                      wanted->size, out_buffer));
}

static bool check_counts(const wp_executable *executable, Py_ssize_t inputs, PyObject *outputs)
{
    const Py_ssize_t input_count = (Py_ssize_t)executable->input_count;
    const Py_ssize_t output_count = (Py_ssize_t)executable->binding_count - input_count;
    if (inputs != input_count)
        return wp_fail(PyExc_TypeError, "the executable takes %zd input%s, not %zd", input_count,
                       wp_plural(input_count), inputs);
    if (!outputs || PyTuple_Size(outputs) == output_count)
        return true;
    const char *aliased = NULL;
    for (size_t i = executable->binding_count; i-- > 0;)
        if (executable->bindings[i].info.role == WEIR_ROLE_IN_OUT)
            aliased = executable->bindings[i].info.name;
    if (aliased)
        return wp_fail(PyExc_TypeError,
                       "the executable has %zd output%s, not %zd: a result that is an alias of an "
                       "input, as of '%s' by input_output_alias, takes no entry of `out`",
                       output_count, wp_plural(output_count), PyTuple_Size(outputs), aliased);
    return wp_fail(PyExc_TypeError, "the executable has %zd output%s, not %zd", output_count,
                   wp_plural(output_count), PyTuple_Size(outputs));
}

/* `args` is the executable and the inputs. `outputs` is a tuple or NULL. */
static bool bind_all(wp_operation *operation, run_state *state, PyObject *args, PyObject *outputs)
{
    const wp_executable *executable = state->executable;
    const size_t count = executable->binding_count;
    if (!check_counts(executable, PyTuple_Size(args) - 1, outputs) ||
        !(state->arguments = wp_allocate(count, sizeof *state->arguments)) ||
        !(state->buffers = wp_allocate(count, sizeof(weir_buffer *))))
        return false;
    Py_ssize_t input = 0;
    Py_ssize_t output = 0;
    for (size_t i = 0; i < count; i++) {
        const weir_plan_buffer_info *wanted = &executable->bindings[i].info;
        const bool is_input = wanted->role != WEIR_ROLE_OUTPUT;
        if (is_input)
            state->arguments[i].given = PyTuple_GetItem(args, 1 + input);
        else if (outputs && PyTuple_GetItem(outputs, output) != Py_None)
            state->arguments[i].given = PyTuple_GetItem(outputs, output);
        if (!bind(operation, wanted, &state->arguments[i], &state->buffers[i]))
            return is_input ? wp_blame("input %zd", input) : wp_blame("output %zd", output);
        ++*(is_input ? &input : &output);
    }
    return true;
}

static bool is_copied_back(const run_state *state, size_t index)
{
    const run_argument *given = &state->arguments[index];
    return given->bound != given->tensor && !given->is_spared &&
           state->executable->bindings[index].info.role != WEIR_ROLE_INPUT;
}

/* The run checks what is bound to it, but cannot see the tensors behind our temporaries. */
static bool require_disjoint_results(const run_state *state)
{
    const size_t count = state->executable->binding_count;
    bool has_temporaries = false;
    for (size_t i = 0; i < count; i++)
        has_temporaries |= is_copied_back(state, i);
    if (!has_temporaries)
        return true;
    weir_view *views = wp_allocate(count, sizeof *views);
    size_t written = 0;
    for (size_t i = 0; views && i < count; i++)
        if (state->executable->bindings[i].info.role != WEIR_ROLE_INPUT &&
            !state->arguments[i].is_spared)
            views[written++] = state->arguments[i].tensor->info.view;
    const bool disjoint = views && (WP_CALL(weir_views_check_disjoint(views, written)) ||
                                    wp_blame("the tensors that the run writes"));
    free(views);
    return disjoint;
}

static weir_status check_signals(void *Py_UNUSED(user), uint64_t Py_UNUSED(done),
                                 uint64_t Py_UNUSED(total))
{
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool interrupted = PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return interrupted ? WEIR_CANCELLED : WEIR_OK;
}

static weir_status copy_to_temporaries(weir_stream *stream, const run_state *state)
{
    for (size_t i = 0; i < state->executable->binding_count; i++) {
        const run_argument *given = &state->arguments[i];
        if (given->bound != given->tensor &&
            state->executable->bindings[i].info.role != WEIR_ROLE_OUTPUT)
            WP_TRY(weir_stream_copy_view(stream, &given->bound->info.view,
                                         &given->tensor->info.view, NULL));
    }
    return WEIR_OK;
}

static weir_status copy_from_temporaries(weir_stream *stream, const run_state *state)
{
    for (size_t i = 0; i < state->executable->binding_count; i++)
        if (is_copied_back(state, i))
            WP_TRY(weir_stream_copy_view(stream, &state->arguments[i].tensor->info.view,
                                         &state->arguments[i].bound->info.view, NULL));
    return WEIR_OK;
}

static weir_status enqueue(weir_stream *stream, void *user)
{
    const run_state *state = user;
    const weir_run asked = {sizeof asked,
                            state->buffers,
                            state->executable->binding_count,
                            state->parameters.items,
                            state->parameters.count,
                            .progress = check_signals};
    WP_TRY(copy_to_temporaries(stream, state));
    WP_TRY(weir_stream_run(stream, state->executable->handle, &asked));
    return copy_from_temporaries(stream, state);
}

/* Every result is an output or an in-out, and so has a binding. */
static PyObject *list_results(const run_state *state)
{
    size_t count;
    const size_t *numbers = weir_plan_results(state->executable->plan, &count);
    PyObject *results = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; results && i < count; i++) {
        const run_argument *result =
            &state->arguments[wp_executable_find_binding(state->executable, numbers[i])];
        PyTuple_SetItem(results, (Py_ssize_t)i,
                        Py_NewRef(result->given && !result->is_spared ? result->given
                                                                      : (PyObject *)result->bound));
    }
    return results;
}

static void release_buffers(const run_state *state)
{
    for (size_t i = 0; state->buffers && i < state->executable->binding_count; i++)
        weir_buffer_release(state->buffers[i]);
}

static void free_run(run_state *state)
{
    WP_RELEASE(release_buffers(state));
    free(state->buffers);
    free(state->arguments);
    wp_integers_free(&state->parameters);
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
    run_state state = {(wp_executable *)PyTuple_GetItem(args, 0)};
    wp_operation operation = {stream};
    const bool enqueued = (!parameters || wp_read_integers(parameters, &state.parameters) ||
                           wp_blame("parameters")) &&
                          bind_all(&operation, &state, args, outputs) &&
                          require_disjoint_results(&state) &&
                          let_stream_catch_up(stream, state.executable) &&
                          wp_operation_perform(&operation, enqueue, &state);
    PyObject *results = enqueued ? list_results(&state) : NULL;
    free_run(&state);
    wp_operation_free(&operation);
    return results;
}

/* The signature turns a JAX function's arguments into inputs, and the results into its own. */
static PyObject *run_function(PyObject *stream, PyObject *signature, PyObject *args,
                              PyObject *kwargs)
{
    PyObject *flat =
        PyObject_CallMethod(signature, "flatten", "OO", args, kwargs ? kwargs : Py_None);
    PyObject *inputs;
    PyObject *outputs;
    PyObject *out;
    PyObject *results =
        flat && PyArg_ParseTuple(flat, "O!OO", &PyTuple_Type, &inputs, &outputs, &out)
            ? run_executable((wp_stream *)stream, inputs, outputs == Py_None ? NULL : outputs, NULL)
            : NULL;
    PyObject *tree =
        results ? PyObject_CallMethod(signature, "unflatten", "OOO", stream, results, out) : NULL;
    Py_XDECREF(results);
    Py_XDECREF(flat);
    return tree;
}

PyObject *wp_stream_run(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *out = Py_None;
    PyObject *parameters = NULL;
    if (PyTuple_Size(args) == 0 || !wp_is(PyTuple_GetItem(args, 0), &wp_executable_class))
        return PyErr_Format(PyExc_TypeError, "run() takes an Executable, then its inputs");
    PyObject *signature = ((wp_executable *)PyTuple_GetItem(args, 0))->signature;
    if (signature)
        return run_function(self, signature, args, kwargs);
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
