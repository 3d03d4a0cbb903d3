/* The structs of the package's types, and the functions that their files share. */
#ifndef WEIR_PYTHON_OBJECTS_H
#define WEIR_PYTHON_OBJECTS_H

#include "bindings/python/pytorch.h"

#define WP_TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)

/* A type, which the module makes from its specification. */
typedef struct wp_class {
    PyType_Spec spec;
    PyTypeObject *type;
} wp_class;

extern wp_class wp_device_class, wp_stream_class, wp_event_class, wp_tensor_class, wp_pages_class,
    wp_executable_class, wp_trace_class, wp_prefetcher_class;

static inline bool wp_is(PyObject *object, const wp_class *class)
{
    return Py_IS_TYPE(object, class->type);
}

/* There is one for each device, and it is never closed: closing would wait for queued work. */
typedef struct wp_device {
    PyObject base;
    weir_device *handle;
    bool is_host;
    PyObject *wrappers;  /* Other libraries' streams, by their native handles; see native.c. */
    PyObject *exposed;   /* Likewise, those of ours whose handles were given out. */
    void *latest_native; /* The latest handle that was looked up in those two, and its stream. */
    weir_stream *latest_stream;
    PyObject *declared; /* A list of tensors that the race checker must not forget; see use.c. */
    struct wp_device *next;
} wp_device;

/* These give borrowed references. */
wp_device *wp_device_of(weir_device *handle);
wp_device *wp_device_of_label(weir_dlpack_device label);
wp_device *wp_host_device(void);
int wp_to_device(PyObject *object, void *out_device);

/* The devices that are open, linked by `next`. */
wp_device *wp_first_device(void);

bool wp_any_gpu_is_open(void);
void wp_devices_forget_after_fork(void);
PyObject *wp_list_devices(PyObject *module, PyObject *unused);

typedef struct wp_stream {
    PyObject base;
    weir_stream *handle;
    wp_device *device;
    PyObject *owner;    /* Of a native stream that is wrapped. */
    PyObject *recorded; /* What stands for it in PyTorch's record_stream(), once that is known. */
    bool is_created;    /* By Stream(), so its native stream lasts as long as it does. */
    bool has_worked;    /* Work that keeps buffers was enqueued through it. */
    bool is_exposed;    /* Its device knows it by its native handle. */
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

/*
 * A weir.Tensor or, unseen by Python, a plain tensor: an object of another library that was passed
 * as it is, to one call or to Pages(). See borrow.h.
 */
typedef struct wp_tensor {
    PyObject base;
    weir_tensor *handle;
    weir_tensor_info info;
    wp_torch_tensor torch;  /* If the memory is PyTorch's. */
    PyObject *owner;        /* The weir._owners.Owner of another library's memory, or NULL. */
    struct wp_proxy *proxy; /* What keeps another library's memory, unless that library does. */
    long owner_flags;       /* WP_OWNER_* flags. */
    bool read_only;         /* Its buffer is, or its owner is immutable. */
    bool may_be_resized;    /* It is an import, whose bytes PyTorch can still free. */
    bool exports_copies;    /* A consumer that ignores the read-only flag must not get at it. */

    /* The rest is zero for a weir.Tensor. */
    bool is_plain;
    bool is_kept; /* By Pages, so that each call has to ask for the library's current stream. */
    weir_sharing sharing;
    weir_stream *producer;           /* The stream that its library works on, or NULL. */
    const struct wp_dl_table *table; /* Its library's exchange table, or NULL. */
} wp_tensor;

/* As in weir._owners. */
enum {
    WP_OWNER_KEEPS_BYTES = 1,
    WP_OWNER_IMMUTABLE = 2,
    WP_OWNER_NOT_DONATED = 4
};

/* Takes over the reference, also if it fails. */
wp_tensor *wp_tensor_from_handle(weir_tensor *handle);

/* Likewise for an alias of `whole`, whose owner and protection it shares. */
wp_tensor *wp_tensor_from_alias(const wp_tensor *whole, weir_tensor *handle);

/* As weir_tensor_reinterpret(). */
wp_tensor *wp_tensor_reinterpret(const wp_tensor *whole, const weir_view *view, weir_type type,
                                 uint32_t lanes);

/* As weir_tensor_allocate(). */
wp_tensor *wp_tensor_allocate(const wp_device *device, weir_memory memory, weir_stream *stream,
                              const weir_tensor_info *layout);

/* Makes a tensor of memory that has none yet. */
wp_tensor *wp_tensor_create(const weir_view *view, weir_type type);

/* The same for all of a buffer, as uint8. Takes over the reference, also if it fails. */
wp_tensor *wp_tensor_from_buffer(weir_buffer *buffer);

/* Enqueues a copy into new memory of `target`, and gives that as a Tensor. */
wp_tensor *wp_tensor_copy_to(wp_tensor *source, const wp_device *target);

/* Raises BufferError if the tensor's library has freed or moved its bytes. */
bool wp_tensor_check(const wp_tensor *tensor);

/* The storage that was asked last, and its answer. Starts zeroed. */
typedef struct wp_seen_storage {
    const PyObject *storage;
    wp_storage_range range;
} wp_seen_storage;

/* The same for one of many tensors in a call, which often share their storage. */
bool wp_tensor_check_again(const wp_tensor *tensor, wp_seen_storage *seen);

bool wp_tensor_is_dense(const wp_tensor *tensor);
size_t wp_tensor_size(const wp_tensor *tensor);

/* Whether the host can read the tensor's memory and a GPU does not own it. */
bool wp_tensor_is_on_host(const wp_tensor *tensor);

/* Fails if its packed elements share bytes with elements that are not its own. */
bool wp_require_whole_bytes(const wp_tensor *tensor);

/* As weir_device_record_host_use(). Without a `device`, tells each one that is open. */
bool wp_declare_host_uses(const wp_device *device, const char *name, const weir_use *uses,
                          size_t count);

/* The methods that make views. */
PyObject *wp_tensor_index(PyObject *self, PyObject *key);
PyObject *wp_tensor_permute(PyObject *self, PyObject *args);
PyObject *wp_tensor_transpose(PyObject *self, PyObject *args);
PyObject *wp_tensor_reverse_axes(PyObject *self, void *closure);
PyObject *wp_tensor_reshape(PyObject *self, PyObject *args);
PyObject *wp_tensor_view(PyObject *self, PyObject *dtype);

/* Functions and methods that have a file to themselves. */
PyObject *wp_empty(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_empty_cache(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_from_file(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_pin(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_from_dlpack(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_compile(PyObject *module, PyObject *args, PyObject *kwargs);
PyObject *wp_tensor_export(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *names);
PyObject *wp_stream_copy(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_copy_batch(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_copy_pages(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_fill(PyObject *self, PyObject *args);
PyObject *wp_stream_run(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_record_use(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_device_record_host_use(PyObject *self, PyObject *args, PyObject *kwargs);

#endif
