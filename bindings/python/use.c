/* Stream.record_use and Device.record_host_use: declaring accesses that weir does not make. */
#include "bindings/python/borrow.h"
#include "bindings/python/operation.h"

#include <weir/debug.h>

enum {
    DECLARED_TENSORS = 256
};

typedef struct declaration {
    const char *name;
    wp_operation operation;
    weir_use *uses;
} declaration;

/*
 * The race checker forgets the uses of an import when it is released. So a device that is checked
 * keeps the latest imports that were made only to declare a use.
 */
static bool keep_for_checker(wp_device *device, wp_tensor *tensor)
{
    if (!weir_device_is_checked(device->handle))
        return true;
    if (!device->declared && !(device->declared = PyList_New(0)))
        return false;
    return PyList_Append(device->declared, (PyObject *)tensor) == 0 &&
           (PyList_Size(device->declared) <= DECLARED_TENSORS ||
            PySequence_DelItem(device->declared, 0) == 0);
}

/* The access is made already, or is not weir's, so a plain tensor gets no waits. */
static bool add_tensor(wp_operation *operation, PyObject *object, bool written)
{
    wp_tensor *tensor = wp_require_tensor_like(object) ? wp_borrow(object, NULL) : NULL;
    const bool is_plain = tensor && tensor->is_plain;
    if (is_plain) {
        WP_RELEASE(weir_stream_release(tensor->producer));
        tensor->producer = NULL;
    }
    const bool added =
        tensor && wp_adopt(tensor) && wp_operation_add(operation, tensor, written) &&
        (!is_plain || !operation->stream || keep_for_checker(operation->stream->device, tensor));
    Py_XDECREF((PyObject *)tensor);
    return added;
}

static bool add_tensors(wp_operation *operation, PyObject *given, bool written)
{
    if (!given)
        return true;
    const char *name = written ? "writes" : "reads";
    PyObject *tensors = wp_is_tensor_like(given) ? PyTuple_Pack(1, given) : PySequence_Tuple(given);
    bool added = tensors || wp_blame(name);
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(tensors); i++)
        added = add_tensor(operation, PyTuple_GetItem(tensors, i), written) ||
                wp_blame("%s[%zd]", name, i);
    Py_XDECREF(tensors);
    return added;
}

static bool read_declaration(PyObject *args, PyObject *kwargs, const char *format, declaration *out)
{
    wp_operation *operation = &out->operation;
    PyObject *reads = NULL;
    PyObject *writes = NULL;
    if (!wp_parse(args, kwargs, format, WP_KEYWORDS("reads", "writes", "name"), &reads, &writes,
                  &out->name) ||
        !add_tensors(operation, reads, false) || !add_tensors(operation, writes, true) ||
        !(out->uses = wp_allocate(operation->count, sizeof *out->uses)))
        return false;
    for (size_t i = 0; i < operation->count; i++) {
        const wp_operand *operand = &operation->operands[i];
        out->uses[i] =
            (weir_use){operand->tensor->info.view, operand->written ? WEIR_WRITE : WEIR_READ};
    }
    return true;
}

static PyObject *finish(declaration *made, bool declared)
{
    free(made->uses);
    wp_operation_free(&made->operation);
    return wp_none_if(declared);
}

static weir_status declare(weir_stream *stream, void *user)
{
    const declaration *made = user;
    return weir_stream_record_use(stream, made->name, made->uses, made->operation.count);
}

PyObject *wp_stream_record_use(PyObject *self, PyObject *args, PyObject *kwargs)
{
    declaration made = {.operation = {(wp_stream *)self}};
    return finish(&made, read_declaration(args, kwargs, "|OOz:record_use", &made) &&
                             wp_operation_perform(&made.operation, declare, &made));
}

bool wp_declare_host_uses(const wp_device *device, const char *name, const weir_use *uses,
                          size_t count)
{
    for (const wp_device *each = wp_first_device(); each; each = each->next)
        if ((!device || each == device) &&
            !wp_check(weir_device_record_host_use(each->handle, name, uses, count)))
            return false;
    return true;
}

PyObject *wp_device_record_host_use(PyObject *self, PyObject *args, PyObject *kwargs)
{
    declaration made = {0};
    return finish(&made, read_declaration(args, kwargs, "|OOz:record_host_use", &made) &&
                             wp_declare_host_uses((wp_device *)self, made.name, made.uses,
                                                  made.operation.count));
}
