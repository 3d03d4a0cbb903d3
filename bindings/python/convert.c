#include "bindings/python/convert.h"

#include <math.h>

static const char *const type_names[] = {
    [WEIR_PRED] = "bool",
    [WEIR_S1] = "int1",
    [WEIR_S2] = "int2",
    [WEIR_S4] = "int4",
    [WEIR_S8] = "int8",
    [WEIR_S16] = "int16",
    [WEIR_S32] = "int32",
    [WEIR_S64] = "int64",
    [WEIR_U1] = "uint1",
    [WEIR_U2] = "uint2",
    [WEIR_U4] = "uint4",
    [WEIR_U8] = "uint8",
    [WEIR_U16] = "uint16",
    [WEIR_U32] = "uint32",
    [WEIR_U64] = "uint64",
    [WEIR_F16] = "float16",
    [WEIR_F32] = "float32",
    [WEIR_F64] = "float64",
    [WEIR_BF16] = "bfloat16",
    [WEIR_C64] = "complex64",
    [WEIR_C128] = "complex128",
    [WEIR_F8E3M4] = "float8_e3m4",
    [WEIR_F8E4M3] = "float8_e4m3",
    [WEIR_F8E4M3B11FNUZ] = "float8_e4m3b11fnuz",
    [WEIR_F8E4M3FN] = "float8_e4m3fn",
    [WEIR_F8E4M3FNUZ] = "float8_e4m3fnuz",
    [WEIR_F8E5M2] = "float8_e5m2",
    [WEIR_F8E5M2FNUZ] = "float8_e5m2fnuz",
    [WEIR_F8E8M0FNU] = "float8_e8m0fnu",
    [WEIR_F6E2M3FN] = "float6_e2m3fn",
    [WEIR_F6E3M2FN] = "float6_e3m2fn",
    [WEIR_F4E2M1FN] = "float4_e2m1fn",
};

PyObject *wp_frameworks;
PyObject *wp_owners;
PyObject *wp_dtypes;
static PyObject *errors;

bool wp_import_helpers(void)
{
    return (errors = PyImport_ImportModule("weir._errors")) &&
           (wp_frameworks = PyImport_ImportModule("weir._frameworks")) &&
           (wp_owners = PyImport_ImportModule("weir._owners")) &&
           (wp_dtypes = PyImport_ImportModule("weir._dtypes"));
}

PyObject *wp_exception(weir_status status, const char *factory)
{
    const long long native_code = weir_error_native_code();
    PyObject *message = wp_from_text(weir_error_message());
    return message ? PyObject_CallMethod(errors, factory, "iNL", (int)status, message, native_code)
                   : NULL;
}

void wp_raise(weir_status status, const char *factory)
{
    PyObject *exception = PyErr_Occurred() ? NULL : wp_exception(status, factory);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
}

bool wp_check(weir_status status)
{
    if (status != WEIR_OK)
        wp_raise(status, "from_status");
    return status == WEIR_OK;
}

bool wp_fail(PyObject *type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
    return false;
}

bool wp_blame(const char *format, ...)
{
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    va_list arguments;
    va_start(arguments, format);
    Py_XDECREF(PyObject_CallMethod(errors, "name_argument", "ON", value,
                                   PyUnicode_FromFormatV(format, arguments)));
    va_end(arguments);
    PyErr_Restore(type, value, traceback);
    return false;
}

bool wp_intern(const char *const *texts, size_t count, PyObject **out_names)
{
    for (size_t i = 0; i < count; i++)
        if (!(out_names[i] = PyUnicode_InternFromString(texts[i])))
            return false;
    return true;
}

void *wp_allocate(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    return memory ? memory : PyErr_NoMemory();
}

void *wp_new(PyTypeObject *type)
{
    return PyType_GenericAlloc(type, 0);
}

void wp_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
}

bool wp_parse(PyObject *args, PyObject *kwargs, const char *format, const char *const *keywords,
              ...)
{
    va_list outputs;
    va_start(outputs, keywords);
    const bool parsed =
        PyArg_VaParseTupleAndKeywords(args, kwargs, format, (char **)keywords, outputs);
    va_end(outputs);
    return parsed;
}

int wp_to_integer(PyObject *object, void *out_int64)
{
    int overflow;
    const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
    *(int64_t *)out_int64 = value;
    if (overflow)
        return wp_fail(PyExc_OverflowError, "%R does not fit 64 bits", object);
    return value != -1 || !PyErr_Occurred();
}

int wp_to_index(PyObject *object, void *out_int64)
{
    if (PyLong_CheckExact(object))
        return wp_to_integer(object, out_int64);
    PyObject *index = PyObject_CallMethod(wp_frameworks, "to_index", "(O)", object);
    const bool read = index && wp_to_integer(index, out_int64);
    Py_XDECREF(index);
    return read;
}

int wp_to_size(PyObject *object, void *out_size)
{
    const Py_ssize_t value = PyNumber_AsSsize_t(object, PyExc_OverflowError);
    if (value < 0)
        return !PyErr_Occurred() && wp_fail(PyExc_ValueError, "%R must not be negative", object);
    *(size_t *)out_size = (size_t)value;
    return true;
}

int wp_to_timeout(PyObject *seconds_or_none, void *out_ns)
{
    const double ns =
        seconds_or_none == Py_None ? HUGE_VAL : PyFloat_AsDouble(seconds_or_none) * 1e9;
    if (!(ns >= 0))
        return !PyErr_Occurred() &&
               wp_fail(PyExc_ValueError, "%R is not a timeout in seconds", seconds_or_none);
    *(uint64_t *)out_ns = ns < (double)INT64_MAX ? (uint64_t)ns : WP_FOREVER;
    return true;
}

int wp_to_copy_policy(PyObject *bool_or_none, void *out_policy)
{
    if (bool_or_none != Py_None && !PyBool_Check(bool_or_none))
        return wp_fail(PyExc_TypeError, "copy must be True, False or None, not %R", bool_or_none);
    *(weir_copy_policy *)out_policy = bool_or_none == Py_None   ? WEIR_COPY_IF_NEEDED
                                      : bool_or_none == Py_True ? WEIR_COPY_ALWAYS
                                                                : WEIR_COPY_NEVER;
    return true;
}

static weir_type type_of_name(const char *name)
{
    for (size_t type = 0; type < WP_COUNT(type_names); type++)
        if (type_names[type] && strcmp(name, type_names[type]) == 0)
            return (weir_type)type;
    return WEIR_TYPE_INVALID;
}

int wp_to_type(PyObject *dtype, void *out_info)
{
    weir_tensor_info *info = out_info;
    const char *name;
    PyObject *parsed = PyObject_CallMethod(wp_dtypes, "parse", "(O)", dtype);
    const bool read = parsed && PyArg_ParseTuple(parsed, "sI", &name, &info->lanes);
    if (read)
        info->shape.type = type_of_name(name);
    Py_XDECREF(parsed);
    return read && (info->shape.type != WEIR_TYPE_INVALID ||
                    wp_fail(PyExc_TypeError, "%R is not an element type that weir has", dtype));
}

int wp_to_extents(PyObject *object, void *out_shape)
{
    weir_shape *shape = out_shape;
    PyObject *extents =
        PySequence_Check(object) ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
    if (!extents)
        return false;
    const Py_ssize_t rank = PyTuple_Size(extents);
    bool read = rank <= WEIR_MAX_RANK ||
                wp_fail(PyExc_ValueError, "%zd axes are more than %d", rank, WEIR_MAX_RANK);
    for (Py_ssize_t axis = 0; read && axis < rank; axis++)
        read = wp_to_integer(PyTuple_GetItem(extents, axis), &shape->dimensions[axis]);
    shape->rank = (uint32_t)rank;
    Py_DECREF(extents);
    return read;
}

bool wp_to_axis(int64_t axis, uint32_t rank, uint32_t *out_axis)
{
    *out_axis = (uint32_t)(axis < 0 ? axis + rank : axis);
    return (axis >= -(int64_t)rank && axis < rank) ||
           wp_fail(PyExc_IndexError, "there is no axis %lld among %u", (long long)axis, rank);
}

PyObject *wp_from_integers(const int64_t *values, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *wp_from_type(weir_type type, uint32_t lanes)
{
    return PyUnicode_FromFormat(lanes == 1 ? "%s" : "%s_x%u", type_names[type], lanes);
}

PyObject *wp_from_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}
