#include "bindings/python/xla.h"

#include "bindings/python/executable.h"
#include "bindings/xla/handler.h"

static PyObject *list_results(const weir_plan *plan)
{
    size_t count;
    const size_t *numbers = weir_plan_results(plan, &count);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *number = PyLong_FromSize_t(numbers[i]);
        if (!number || PyList_SetItem(list, (Py_ssize_t)i, number) != 0)
            Py_CLEAR(list);
    }
    return list;
}

#define FIELD(name) #name, (unsigned long long)info.name

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *object)
{
    if (!wp_is(object, &wp_executable_class))
        return PyErr_Format(PyExc_TypeError, "expected an Executable, not %R", object);
    const wp_executable *executable = (wp_executable *)object;
    weir_executable_info info = {sizeof info};
    if (!wp_check(weir_executable_describe(executable->handle, &info)))
        return NULL;
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsN}", FIELD(launches), FIELD(read_backs),
                         FIELD(scratch_size), FIELD(counts_are_max), FIELD(iterations),
                         FIELD(items), FIELD(bytes), FIELD(serial_items), FIELD(serial_bytes),
                         FIELD(index_operations), "results", list_results(executable->plan));
}

static PyMethodDef functions[] = {
    {"_describe", describe, METH_O,
     "_describe(executable, /)\n--\n\n"
     "Return the counts of weir_executable_info, and the numbers of the results' buffers."},
    {NULL},
};

bool wp_xla_add(PyObject *module)
{
    PyObject *handler = PyCapsule_New((void *)wr_xla_handle, NULL, NULL);
    const bool added = handler && PyModule_AddObjectRef(module, "_xla_handler", handler) == 0 &&
                       PyModule_AddFunctions(module, functions) == 0;
    Py_XDECREF(handler);
    return added;
}
