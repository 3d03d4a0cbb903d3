/** weir_dlpack - handing tensors to and from other libraries, through DLPack
 *
 * A weir_tensor is a typed view that keeps its buffer alive, and remembers the queued work that
 * uses it as a list of events. It is "ready" when all of those events are complete. Handing a
 * tensor to another library makes that library's stream wait for them, so the host need not wait.
 *
 * The library that exports a tensor is its "producer", and the one that imports it its "consumer".
 * Include your own dlpack.h for the two structs that are only named here. Calls work from any
 * thread. Those that return a weir_status return WEIR_OK or the reason for failing, and give a new
 * reference through an `out_tensor`, which the caller releases.
 *
 * Guide: dlpack.md.
 */
#ifndef WEIR_DLPACK_H
#define WEIR_DLPACK_H

#include <weir/event.h>
#include <weir/view.h>

#ifdef __cplusplus
extern "C" {
#endif

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/** A typed array on a device, and the queued work that uses it. */
typedef struct weir_tensor weir_tensor;

/** One of DLPack's two structs. The other is NULL. */
typedef struct weir_dlpack {
    struct DLManagedTensorVersioned *versioned;
    struct DLManagedTensor *legacy;
} weir_dlpack;

/** The fields of a DLPackVersion. */
typedef struct weir_dlpack_version {
    uint32_t major;
    uint32_t minor;
} weir_dlpack_version;

/** The fields of a DLDataType. */
typedef struct weir_dlpack_type {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} weir_dlpack_type;

/** The fields of a DLDevice. */
typedef struct weir_dlpack_device {
    int32_t type;
    int32_t id;
} weir_dlpack_device;

/** Whether a hand-over may copy. */
typedef enum weir_copy_policy {
    WEIR_COPY_IF_NEEDED = 0,
    WEIR_COPY_NEVER = 1, /**< Where a copy is needed, fail with WEIR_FAILED_PRECONDITION. */
    WEIR_COPY_ALWAYS = 2
} weir_copy_policy;

/** Flags of weir_tensor_info. */
enum {
    WEIR_TENSOR_COPIED = 1 << 0, /**< Its producer or weir made a copy for the hand-over. */
    /** Elements are not whole bytes, and share them, low bits first. The view is then of bytes. */
    WEIR_TENSOR_PACKED = 1 << 1
};

/** A tensor's description. Its buffer says whether it is read-only. */
typedef struct weir_tensor_info {
    size_t struct_size;
    weir_view view; /**< Where it is. The buffer is valid while the tensor is. */
    weir_shape shape;
    int64_t strides[WEIR_MAX_RANK]; /**< In elements. */
    weir_dlpack_device device;
    uint32_t lanes; /**< Numbers in one element; nearly always 1. */
    uint32_t flags; /**< WEIR_TENSOR_* flags. */
} weir_tensor_info;

/** Flags of weir_import_options. */
enum {
    WEIR_IMPORT_DENSE = 1 << 0,        /**< The result must be dense and row-major. */
    WEIR_IMPORT_QUICK_DELETER = 1 << 1 /**< As WEIR_BUFFER_QUICK_DELETER. */
};

/** What an import is told, and what it must deliver. */
typedef struct weir_import_options {
    size_t struct_size;
    /** The work now on this stream gives the tensor its first values. It is the producer's own
     * stream, or the one that was passed to the producer. By default the values are there already.
     */
    weir_stream *stream;
    weir_device *device; /**< Where the result must be. By default, where the tensor is. */
    size_t alignment;    /**< Of the first element: a power of two, up to 256. */
    uint64_t flags;      /**< WEIR_IMPORT_* flags. */
    weir_copy_policy copy;
    int32_t device_type; /**< A DLDeviceType that overrides the tensor's own. */
} weir_import_options;

/** What a consumer asks for: the arguments of `__dlpack__`. */
typedef struct weir_export_options {
    size_t struct_size;
    /** The consumer's stream, numbered as by the array API standard; -1 asks for no ordering. NULL
     * is its default stream or, for memory that the host can read, the host itself. */
    const int64_t *stream;
    weir_dlpack_version max_version; /**< Below 1.0, the legacy struct is made. */
    weir_dlpack_device device;       /**< Where the result must be. By default, where it is. */
    weir_copy_policy copy;
    uint32_t reserved; /**< Zero. */
    /** The consumer's stream, if the caller has it as a weir_stream. It replaces `stream`. */
    weir_stream *consumer;
} weir_export_options;

/** Who else uses a tensor, which decides what waits for weir's work on it. */
typedef enum weir_sharing {
    /** Nobody who has to wait now. The work waits for the tensor's first values and for no other
     * use of it, and the tensor is ready after the work. */
    WEIR_SHARING_NONE = 0,
    /** Nobody yet: the work gives the tensor its first values, and it is ready after the work. */
    WEIR_SHARING_NEW = 1,
    /** Another library, on `stream`. That stream is made to wait for the work. */
    WEIR_SHARING_STREAM = 2,
    /** The host, or a library whose stream is unknown. The host has to wait for the work.
     * In a capture, `stream` waits instead if there is one. */
    WEIR_SHARING_HOST = 3
} weir_sharing;

/** One of the tensors that weir_stream_enqueue_shared() orders work with. */
typedef struct weir_shared_tensor {
    weir_tensor *tensor;
    weir_stream *stream; /**< The work waits for what is now on this stream. May be NULL. */
    weir_sharing sharing;
} weir_shared_tensor;

/** Enqueues work on `stream`, through any of weir's calls, and returns their status. */
typedef weir_status (*weir_enqueue_fn)(weir_stream *stream, void *user);

/** Returns the version of DLPack that weir writes. It reads any with that major number. */
WEIR_API weir_dlpack_version weir_dlpack_current_version(void);

/** Gives the type of one number in an element of DLPack's `type`, or returns WEIR_UNSUPPORTED. Does
 * not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_type_from_dlpack(weir_dlpack_type type, weir_type *out_type);

/** Gives DLPack's type for elements that are one number of `type`. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_type_to_dlpack(weir_type type, weir_dlpack_type *out_type);

/** Opens the device that a DLDevice means. May block, as weir_device_open() does. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_open_dlpack(weir_dlpack_device device, weir_device **out_device);

/** Gives the DLDevice of one kind of a device's memory, or WEIR_UNSUPPORTED. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_to_dlpack(weir_device *device, weir_memory memory,
                                           weir_dlpack_device *out_device);

/** Gives a reference to one of a few streams that the device keeps for hand-overs: an idle one if
 * there is one, and never one that has failed or is being captured. Pass it to a producer, so that
 * your own streams need not wait for that producer's work. May block to create the stream. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_external_stream(weir_device *device, weir_stream **out_stream);

/** Gives the integer that stands for `stream` in a call of `__dlpack__`. Returns WEIR_UNSUPPORTED
 * on the host, whose producers take no stream. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_to_dlpack(weir_stream *stream, int64_t *out_number);

/** Gives the native stream, for weir_stream_wrap(), that the integer passed to `__dlpack__` stands
 * for on `device`. `number` is NULL if none was passed. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_native_from_dlpack(weir_device *device, const int64_t *number,
                                                    void **out_native);

/** Makes a tensor of a view, ready at once. Its strides must be whole elements, of a byte or more.
 * Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_create(const weir_view *view, weir_type type,
                                        weir_tensor **out_tensor);

/** Makes a tensor with undefined values, in memory from weir_buffer_allocate_cached(), which takes
 * the first three arguments. Of `layout` it reads the shape, the strides, the lanes and
 * WEIR_TENSOR_PACKED. Blocks only if the cache has to grow. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_allocate(weir_device *device, weir_memory memory,
                                          weir_stream *stream, const weir_tensor_info *layout,
                                          weir_tensor **out_tensor);

/** Makes a tensor of another view of `tensor`'s buffer. The two share one list of events, so work
 * that is recorded on either counts for both. WEIR_TYPE_INVALID keeps the type and its lanes, which
 * is refused for packed elements. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_alias(weir_tensor *tensor, const weir_view *view, weir_type type,
                                       weir_tensor **out_tensor);

/** As weir_tensor_alias(), for elements that hold `lanes` numbers of `type`. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_reinterpret(weir_tensor *tensor, const weir_view *view,
                                             weir_type type, uint32_t lanes,
                                             weir_tensor **out_tensor);

/** Pins the buffer of a tensor in host memory for `device`, as weir_buffer_register() does, and
 * gives an alias of the tensor that uses it as pinned. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_pin(weir_tensor *tensor, weir_device *device,
                                     weir_tensor **out_tensor);

/** Imports a DLPack tensor, with any strides; a copy, if one is made, is enqueued. The call owns
 * `managed` whether it succeeds or fails, even if it is malformed. Its deleter runs exactly once,
 * on any thread, when the tensor is released and weir's queued work on it is done. A struct without
 * a deleter leaves it to the caller to keep the memory until then. Memory that is labelled as the
 * CPU's, but that an open GPU knows to be pinned, is used as pinned. Blocks only to open a device
 * or to allocate. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_import(weir_dlpack managed, const weir_import_options *options,
                                        weir_tensor **out_tensor);

/** Exports a tensor, and makes the consumer's stream wait until it is ready. The caller must run
 * the deleter, on any thread. Memory that weir allocated is reused only after the work that is
 * queued on the device at that time. The legacy struct cannot say read-only, so such a tensor is
 * copied. Blocks for a consumer on the host, and to allocate. A default stream cannot wait for work
 * in a capture: that returns WEIR_FAILED_PRECONDITION, and leaves the capture valid. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_export(weir_tensor *tensor, const weir_export_options *options,
                                        weir_dlpack *out_managed);

/** Enqueues a copy of a tensor into new memory of `device`, after making `stream` wait for the
 * tensor. The copy is dense, unless it has packed elements in rows that are not whole bytes.
 * `stream` must be on `device` or, if that is the host, on the tensor's device. Blocks only to
 * allocate. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_clone_tensor(weir_stream *stream, weir_tensor *tensor,
                                              weir_device *device, weir_tensor **out_tensor);

/** Adds a reference and returns `tensor`. Does not block. */
WEIR_API weir_tensor *weir_tensor_retain(weir_tensor *tensor);

/** Drops a reference. Does not block. */
WEIR_API void weir_tensor_release(weir_tensor *tensor);

/** Describes a tensor. The caller sets `out_info->struct_size`. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_describe(const weir_tensor *tensor, weir_tensor_info *out_info);

/** Returns the address of the first element: the host's if it has one, and NULL if the tensor is
 * empty. From now on the memory counts as exported; see weir_tensor_export(). Does not block. */
WEIR_API void *weir_tensor_address(weir_tensor *tensor);

/** Calls `function` to enqueue work on tensors that other libraries may use too, and places the
 * waits before and after it that each entry of `tensors` asks for. `function` may be NULL.
 *
 * If `out_end` is given it receives an event that follows the work, or NULL in a capture, and the
 * caller waits for that event where the host has to. Otherwise the call blocks for
 * WEIR_SHARING_HOST. It returns the first failure. Even then, each WEIR_SHARING_STREAM waits for
 * what was enqueued, so memory that is freed in the order of that stream may be freed as soon as
 * the call returns. Where the host or a default stream would have to wait for captured work,
 * `function` is not called, and the result is WEIR_FAILED_PRECONDITION. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_enqueue_shared(weir_stream *stream,
                                                const weir_shared_tensor *tensors, size_t count,
                                                weir_enqueue_fn function, void *user,
                                                weir_event **out_end);

/** Records an event on `stream`, and adds it to those that the tensor waits for. Call it after
 * enqueueing work that a consumer must wait for. An event in a capture is dropped when the capture
 * ends. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_record_tensor(weir_stream *stream, weir_tensor *tensor);

/** Adds an event that weir has recorded to those that the tensor waits for, so that one event can
 * serve many tensors. The tensor retains the event; do not record it again. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_add_event(weir_tensor *tensor, weir_event *event);

/** Makes later work on `stream` wait until the tensor is ready. The host does not wait. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_wait_tensor(weir_stream *stream, weir_tensor *tensor);

/** Returns WEIR_OK if the tensor is ready, WEIR_NOT_READY if not, or the failure of the work that
 * it waits for. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_query(weir_tensor *tensor);

/** Blocks until the tensor is ready. Returns the failure of the work that it waited for, if any, or
 * WEIR_RACE if the race checker has found one. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_synchronize(weir_tensor *tensor);

/** As weir_tensor_synchronize(), but gives up with WEIR_TIMED_OUT after `timeout_ns`. */
WEIR_NODISCARD
WEIR_API weir_status weir_tensor_synchronize_for(weir_tensor *tensor, uint64_t timeout_ns);

#ifdef __cplusplus
}
#endif

#endif
