/* Stream.record_use. */
#include "bindings/python/operation.h"

typedef struct declaration {
    const char *name;
    weir_use *uses;
    size_t count;
} declaration;

/* Another library's object would be ordered only now, after the work that it is meant for. */
static bool add_tensors(wp_operation *operation, PyObject *iterable, bool written)
{
    PyObject *tensors = iterable ? PySequence_Tuple(iterable) : PyTuple_New(0);
    bool added = tensors != NULL;
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(tensors); i++) {
        PyObject *item = PyTuple_GetItem(tensors, i);
        added = wp_is(item, &wp_tensor_class)
                    ? wp_operation_add(operation, (wp_tensor *)item, written)
                    : wp_fail(PyExc_TypeError, "expected a weir.Tensor, not %R", Py_TYPE(item));
    }
    Py_XDECREF(tensors);
    return added;
}

static bool list_uses(const wp_operation *operation, declaration *work)
{
    work->uses = wp_allocate(operation->count, sizeof *work->uses);
    for (; work->uses && work->count < operation->count; work->count++) {
        const wp_operand *operand = &operation->operands[work->count];
        work->uses[work->count] =
            (weir_use){operand->tensor->info.view, operand->written ? WEIR_WRITE : WEIR_READ};
    }
    return work->uses != NULL;
}

static weir_status declare(weir_stream *stream, void *argument)
{
    const declaration *work = argument;
    return weir_stream_record_use(stream, work->name, work->uses, work->count);
}

PyObject *wp_stream_record_use(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *reads = NULL;
    PyObject *writes = NULL;
    declaration work = {0};
    wp_operation operation = {(wp_stream *)self};
    const bool declared =
        wp_parse(args, kwargs, "|OOz:record_use", WP_KEYWORDS("reads", "writes", "name"), &reads,
                 &writes, &work.name) &&
        add_tensors(&operation, reads, false) && add_tensors(&operation, writes, true) &&
        list_uses(&operation, &work) && wp_operation_perform(&operation, declare, &work);
    free(work.uses);
    wp_operation_free(&operation);
    return wp_none_if(declared);
}
