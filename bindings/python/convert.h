/* Converting arguments and results between Python and C, and raising exceptions. */
#ifndef WEIR_PYTHON_CONVERT_H
#define WEIR_PYTHON_CONVERT_H

#include "bindings/python/interpreter.h"

#include <weir/dlpack.h>

#define WP_COUNT(array) (sizeof(array) / sizeof *(array))

#define WP_FUNCTION(function) ((PyCFunction)(void (*)(void))(function))

/* An entry of a table of methods, for a function that takes keywords. */
#define WP_METHOD(name, function, doc)                                                             \
    {                                                                                              \
        name, WP_FUNCTION(function), METH_VARARGS | METH_KEYWORDS, doc                             \
    }

/* The list of keywords for wp_parse(). */
#define WP_KEYWORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Imports the package's own Python modules. */
bool wp_import_helpers(void);

/* The modules weir._frameworks, weir._owners and weir._dtypes. */
extern PyObject *wp_owners;
extern PyObject *wp_frameworks;
extern PyObject *wp_dtypes;

/* Makes the exception for this thread's latest failure, with a function of weir._errors. */
PyObject *wp_exception(weir_status status, const char *factory);

/* Raises that, unless Python code that weir called has raised something already. */
void wp_raise(weir_status status, const char *factory);

/* Raises the failure, if any, of a call that was made with the GIL since it cannot block. */
bool wp_check(weir_status status);

/* As PyErr_Format(), but returns false. */
bool wp_fail(PyObject *type, const char *format, ...);

/* Begins the message of the exception that is set with an argument's name. Returns false. */
bool wp_blame(const char *format, ...);

/* Makes the strings for names that are looked up often. */
bool wp_intern(const char *const *texts, size_t count, PyObject **out_names);

/* Zeroed memory for free(). */
void *wp_allocate(size_t count, size_t size);

/* Makes a zeroed instance of one of our types, and ends one. */
void *wp_new(PyTypeObject *type);
void wp_free(void *object);

bool wp_parse(PyObject *args, PyObject *kwargs, const char *format, const char *const *keywords,
              ...);

/* Converters for "O&". */
int wp_to_integer(PyObject *object, void *out_int64);
int wp_to_size(PyObject *object, void *out_size);
int wp_to_timeout(PyObject *seconds_or_none, void *out_ns);
int wp_to_copy_policy(PyObject *bool_or_none, void *out_policy);

/* Refuses booleans and arrays with axes, which Python would take as integers. */
int wp_to_index(PyObject *object, void *out_int64);

/* Into the type and the lanes of a weir_tensor_info. */
int wp_to_type(PyObject *dtype, void *out_info);

/* The bytes of such an element, unless it is packed. */
static inline uint32_t wp_element_size(const weir_tensor_info *info)
{
    return (weir_type_bits(info->shape.type) * info->lanes + 7) / 8;
}

/* An integer or a sequence of them, into the rank and dimensions of a weir_shape. */
int wp_to_extents(PyObject *object, void *out_shape);

/* Counts a negative axis from the end, and checks it. */
bool wp_to_axis(int64_t axis, uint32_t rank, uint32_t *out_axis);

PyObject *wp_from_integers(const int64_t *values, size_t count);

/* NumPy's and PyTorch's name for a type. */
PyObject *wp_from_type(weir_type type, uint32_t lanes);

/* Text from weir, which may quote bytes that are not UTF-8. */
PyObject *wp_from_text(const char *text);

/* The address by which a library knows the memory: the host's, if it has one. */
static inline void *wp_buffer_address(const weir_buffer *buffer)
{
    void *host = weir_buffer_host_address(buffer);
    return host ? host : weir_buffer_device_address(buffer);
}

static inline const char *wp_plural(Py_ssize_t count)
{
    return count == 1 ? "" : "s";
}

static inline PyObject *wp_none_if(bool succeeded)
{
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

/* Drops the result of a call, and tells whether there was one. */
static inline bool wp_drop(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

#endif
