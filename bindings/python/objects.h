/* The package's types, and what each offers to the others. */
#ifndef WEIR_PYTHON_OBJECTS_H
#define WEIR_PYTHON_OBJECTS_H

#include "bindings/python/convert.h"

#define WP_TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)

/* A type, which the module makes from its specification. */
typedef struct wp_class {
    PyType_Spec spec;
    PyTypeObject *type;
} wp_class;

extern wp_class wp_device_class, wp_stream_class, wp_event_class, wp_tensor_class, wp_pages_class,
    wp_executable_class, wp_trace_class;

static inline bool wp_is(PyObject *object, const wp_class *class)
{
    return Py_IS_TYPE(object, class->type);
}

/* There is one for each device, and it is never closed: closing would wait for queued work. */
typedef struct wp_device {
    PyObject base;
    weir_device *handle;
    bool is_host;
    PyObject *wrappers; /* Other libraries' streams, by their native handles; see native.c. */
    PyObject *exposed;  /* Likewise, those of ours whose handles were given out. */
    struct wp_device *next;
} wp_device;

/* These give borrowed references. */
wp_device *wp_device_of(weir_device *handle);
wp_device *wp_device_of_label(weir_dlpack_device label);
int wp_to_device(PyObject *object, void *out_device);

bool wp_any_gpu_is_open(void);
void wp_devices_forget_after_fork(void);
PyObject *wp_list_devices(PyObject *module, PyObject *unused);

typedef struct wp_stream {
    PyObject base;
    weir_stream *handle;
    wp_device *device;
    PyObject *owner; /* Of a native stream that is wrapped. */
    bool has_worked; /* Work that keeps buffers was enqueued through it. */
    bool is_exposed; /* Its device knows it by its native handle. */
} wp_stream;

/* Takes over the reference, also if it fails. */
wp_stream *wp_stream_from_handle(weir_stream *handle);

/* Gives `object` if it is a Stream, else wraps it. `device` may be None. */
wp_stream *wp_stream_from_object(PyObject *object, PyObject *device);

/* Gives a reference to the one stream that stands for a native handle, which is alive now. */
weir_stream *wp_native_stream(wp_device *device, void *native);

/* Has one of our own streams stand for its native handle, until it is withdrawn. */
bool wp_native_expose(wp_stream *stream);
void wp_native_withdraw(wp_stream *stream);

/* Wraps native streams afresh from now on, since the old wrappers may have caught a failure. */
void wp_native_forget(wp_device *device);

typedef struct wp_event {
    PyObject base;
    weir_event *handle; /* NULL until it is recorded, which decides its device. */
    bool timing;
} wp_event;

bool wp_event_record(wp_event *event, weir_stream *stream);

/* What is left to do, once work on a tensor is enqueued, so that its owner sees the result. */
typedef enum wp_loan {
    WP_LOAN_NONE,   /* It is a weir.Tensor: consumers learn of the work when it is exported. */
    WP_LOAN_STREAM, /* The owner's stream, `producer`, must wait. */
    WP_LOAN_HOST,   /* The owner is the host, or has no stream that we know: the host must wait. */
    WP_LOAN_IMMUTABLE /* The owner never writes to it: as WP_LOAN_HOST if we did, else nothing. */
} wp_loan;

/* A weir.Tensor or, unseen by Python, an object of another library that is lent for one call. */
typedef struct wp_tensor {
    PyObject base;
    weir_tensor *handle;
    weir_tensor_info info;
    wp_loan loan;
    weir_stream *producer; /* Of a loan: it is ready after the work now on this stream, if any. */
    weir_tensor *arrival;  /* Has no elements, and is ready with the first values. May be NULL. */
} wp_tensor;

/* Takes over the reference, also if it fails. */
wp_tensor *wp_tensor_from_handle(weir_tensor *handle);

/* Allocates a tensor. Its `strides`, in bytes, have no gaps; NULL is row-major. */
wp_tensor *wp_tensor_allocate(wp_device *device, weir_memory memory, const weir_shape *shape,
                              const int64_t *strides);

/* Makes a tensor of memory that has none yet. */
wp_tensor *wp_tensor_create(const weir_view *view, weir_type type);

/* Has a tensor that Python has not seen yet get its first values with `event`. Needs no GIL. */
weir_status wp_tensor_set_arrival(wp_tensor *tensor, weir_event *event);

bool wp_tensor_is_dense(const wp_tensor *tensor);
size_t wp_tensor_size(const wp_tensor *tensor);

/* Whether the host can read the tensor's memory and a GPU does not own it. */
bool wp_tensor_is_on_host(const wp_tensor *tensor);

/* Fails unless two tensors have the same element type. */
bool wp_require_same_type(const wp_tensor *dst, const wp_tensor *src);

/* The methods that make views. */
PyObject *wp_tensor_index(PyObject *self, PyObject *key);
PyObject *wp_tensor_permute(PyObject *self, PyObject *args);
PyObject *wp_tensor_reshape(PyObject *self, PyObject *args);
PyObject *wp_tensor_view(PyObject *self, PyObject *dtype);

/* Functions and methods that have a file to themselves. */
PyObject *wp_empty(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_pin(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_from_dlpack(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_compile(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_tensor_export(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *names);
PyObject *wp_stream_copy(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_copy_batch(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_copy_pages(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_run(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_record_use(PyObject *self, PyObject *args, PyObject *kwargs);

#endif
