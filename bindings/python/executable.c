/* weir.compile and weir.Executable. */
#include "bindings/python/executable.h"

#include "bindings/python/binder.h"

#include <weir/wire.h>

static bool copy_calls(PyObject *given, wp_executable *executable)
{
    PyObject *name;
    PyObject *function;
    if (given != Py_None && !PyObject_HasAttrString(given, "keys"))
        return wp_fail(PyExc_TypeError, "calls maps names to functions, and is not %R", given);
    if (!(executable->calls = PyDict_New()) ||
        (given != Py_None && PyDict_Update(executable->calls, given) != 0))
        return false;
    for (Py_ssize_t position = 0; PyDict_Next(executable->calls, &position, &name, &function);)
        if (!PyCallable_Check(function))
            return wp_fail(PyExc_TypeError, "calls[%R] is %R, not a function", name, function);
    return true;
}

static weir_status prepare(wp_executable *executable, wp_binder *binder, bool in_order)
{
    const weir_prepare_options options = {sizeof options, in_order ? WEIR_PREPARE_IN_ORDER : 0,
                                          wp_binder_resolve, binder};
    weir_executable_info info = {sizeof info};
    WP_TRY(weir_plan_prepare(executable->plan, executable->device->handle, &options,
                             &executable->handle));
    WP_TRY(weir_executable_describe(executable->handle, &info));
    executable->reads_back = info.read_backs > 0;
    return WEIR_OK;
}

static bool build(wp_executable *executable, const char *text, size_t size, bool in_order)
{
    wp_binder binder = {executable->calls, PyDict_Copy(executable->calls)};
    const bool built = binder.unused &&
                       (weir_plan_recognize(text, size)
                            ? WP_CALL(weir_plan_decode(text, size, &executable->plan))
                            : wp_binder_lower(&binder, text, size, &executable->plan)) &&
                       WP_CALL(prepare(executable, &binder, in_order)) &&
                       wp_binder_require_all_used(&binder);
    Py_XDECREF(binder.unused);
    return built;
}

static bool list_bindings(wp_executable *executable)
{
    const size_t count = weir_plan_buffer_count(executable->plan);
    if (!(executable->bindings = wp_allocate(count, sizeof *executable->bindings)))
        return false;
    for (size_t number = 0; number < count; number++) {
        wp_binding *next = &executable->bindings[executable->binding_count];
        *next = (wp_binding){number, {sizeof next->info}};
        if (!wp_check(weir_plan_describe_buffer(executable->plan, number, &next->info)))
            return false;
        const weir_role role = next->info.role;
        executable->input_count += role == WEIR_ROLE_INPUT || role == WEIR_ROLE_IN_OUT;
        executable->binding_count += role != WEIR_ROLE_SCRATCH && role != WEIR_ROLE_CONSTANT;
    }
    return true;
}

static int compare_numbers(const void *number, const void *binding)
{
    const size_t a = *(const size_t *)number;
    const size_t b = ((const wp_binding *)binding)->number;
    return (a > b) - (a < b);
}

size_t wp_executable_find_binding(const wp_executable *executable, size_t number)
{
    const wp_binding *found = bsearch(&number, executable->bindings, executable->binding_count,
                                      sizeof *found, compare_numbers);
    return (size_t)(found - executable->bindings);
}

/* Refuses what looks like a file's name: every module has a brace, and hardly any path does. */
static bool require_program(const char *text, size_t size)
{
    if (size == 0 || size > PATH_MAX || weir_plan_recognize(text, size) || strlen(text) != size ||
        strpbrk(text, "{\n") || strncmp(text, "HloModule ", strlen("HloModule ")) == 0)
        return true;
    return wp_fail(PyExc_ValueError,
                   "compile() takes HLO text or the bytes of a saved plan, not a file's name such "
                   "as '%s'; read the file first",
                   text);
}

/* Gives the text of what jax.jit(f).lower() or its compile() made, or else `program` itself. */
static PyObject *to_text(PyObject *program)
{
    if (PyUnicode_Check(program) || PyObject_CheckBuffer(program))
        return Py_NewRef(program);
    PyObject *helpers = PyImport_ImportModule("weir._jax");
    PyObject *text = helpers ? PyObject_CallMethod(helpers, "text_of", "(O)", program) : NULL;
    Py_XDECREF(helpers);
    return text;
}

static bool add_signature(wp_executable *executable, PyObject *program)
{
    PyObject *helpers = PyImport_ImportModule("weir._jax");
    if (helpers)
        executable->signature =
            PyObject_CallMethod(helpers, "Signature", "OO", program, executable);
    Py_XDECREF(helpers);
    return executable->signature != NULL;
}

PyObject *wp_compile(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    PyObject *program;
    PyObject *name = Py_None;
    PyObject *calls = Py_None;
    int in_order = false;
    if (!wp_parse(args, kwargs, "O|O$Op:compile", WP_KEYWORDS("", "device", "calls", "in_order"),
                  &program, &name, &calls, &in_order))
        return NULL;
    PyObject *source = to_text(program);
    const char *text = NULL;
    Py_ssize_t size = 0;
    const bool is_read =
        source && PyArg_Parse(source, "s#", &text, &size) && require_program(text, (size_t)size);
    wp_executable *executable = is_read ? wp_new(wp_executable_class.type) : NULL;
    if (executable &&
        !(wp_to_device(name, &executable->device) && copy_calls(calls, executable) &&
          build(executable, text, (size_t)size, in_order) && list_bindings(executable) &&
          (source == program || add_signature(executable, program))))
        Py_CLEAR(executable);
    Py_XDECREF(source);
    return (PyObject *)executable;
}

static int traverse(wp_executable *executable, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)executable));
    Py_VISIT(executable->calls);
    Py_VISIT(executable->signature);
    return 0;
}

static void destroy(wp_executable *executable)
{
    PyObject_GC_UnTrack(executable);
    WP_RELEASE(weir_executable_release(executable->handle));
    WP_RELEASE(weir_plan_release(executable->plan));
    Py_XDECREF(executable->calls);
    Py_XDECREF(executable->signature);
    free(executable->bindings);
    wp_free(executable);
}

/* Lists the shape and type of each output if `outputs` is not NULL, else of each input. */
static PyObject *get_signature(PyObject *self, void *outputs)
{
    const wp_executable *executable = (wp_executable *)self;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < executable->binding_count; i++) {
        const weir_plan_buffer_info *info = &executable->bindings[i].info;
        if ((info->role == WEIR_ROLE_OUTPUT) != (outputs != NULL))
            continue;
        PyObject *entry =
            Py_BuildValue("NN", wp_from_integers(info->shape.dimensions, info->shape.rank),
                          wp_from_type(info->shape.type, 1));
        if (!entry || PyList_Append(list, entry) != 0)
            Py_CLEAR(list);
        Py_XDECREF(entry);
    }
    return list;
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef((PyObject *)((wp_executable *)self)->device);
}

static PyObject *explain(PyObject *self, PyObject *Py_UNUSED(unused))
{
    char *explanation;
    if (!WP_CALL(weir_executable_explain(((wp_executable *)self)->handle, WEIR_EXPLAIN_TEXT,
                                         &explanation)))
        return NULL;
    PyObject *text = wp_from_text(explanation);
    weir_free(explanation);
    return text;
}

static PyGetSetDef properties[] = {
    {"device", get_device, NULL, "The Device whose streams can run it."},
    {"inputs", get_signature, NULL, "The shape and dtype of each input of a run."},
    {"outputs", get_signature, NULL, "The shape and dtype of each entry of a run's `out`.",
     (void *)1},
    {NULL},
};

static PyMethodDef methods[] = {
    {"explain", explain, METH_NOARGS,
     "explain($self, /)\n--\n\nSay what a run enqueues, what was fused, and why the rest was not."},
    {NULL},
};

static const char documentation[] =
    "What compile() makes and Stream.run() runs. Any number of threads may run it at once.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation}, {Py_tp_dealloc, destroy}, {Py_tp_traverse, traverse},
    {Py_tp_getset, properties},         {Py_tp_methods, methods}, {0},
};

wp_class wp_executable_class = {
    {"weir.Executable", sizeof(wp_executable), 0,
     WP_TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC, slots}};
