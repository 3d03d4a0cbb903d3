/*
 * A vendor's driver, as the shared code sees it: the functions that have one shape in CUDA and HIP,
 * found at run time, and hooks for what differs.
 */
#ifndef WEIR_GPU_DRIVER_H
#define WEIR_GPU_DRIVER_H

#include "backends/gpu/image.h"
#include "hal/base/error.h"
#include <weir/backend.h>

typedef struct wr_gpu wr_gpu;

/* A CUresult or a hipError_t. Zero is success. */
typedef unsigned wr_gpu_result;

/* Numbers that both drivers give one meaning. Each vendor asserts that against its header. */
enum {
    WR_GPU_STREAM_NON_BLOCKING = 1,
    WR_GPU_EVENT_NO_TIMING = 2,
    WR_GPU_HOST_PORTABLE_MAPPED = 3,
    WR_GPU_HOST_READ_ONLY = 8,
    WR_GPU_IPC_LAZY_PEERS = 1,
    WR_GPU_CAPTURE_NONE = 0,
    WR_GPU_CAPTURE_ACTIVE = 1,
    WR_GPU_CAPTURE_RELAXED = 2,
    WR_GPU_OBJECT_NO_SYNC = 1,
    WR_GPU_OBJECT_MOVE = 1,
    WR_GPU_LEGACY_STREAM = 1,
    WR_GPU_PER_THREAD_STREAM = 2
};

#define WR_GPU_ASSERT_SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #theirs)

/*
 * The shared functions, over the handle types whose names begin with T. The shared code calls them
 * with plain pointers. A vendor declares them again over its own types, so that WR_GPU_FUNCTION can
 * have the compiler compare each with the prototype in the vendor's header.
 */
#define WR_GPU_FUNCTIONS(T)                                                                        \
    wr_gpu_result (*device_count)(int *);                                                          \
    wr_gpu_result (*device_attribute)(int *, unsigned attribute, int ordinal);                     \
    wr_gpu_result (*device_name)(char *, int size, int ordinal);                                   \
    wr_gpu_result (*device_pci_id)(char *, int size, int ordinal);                                 \
    wr_gpu_result (*device_reaches_peer)(int *, int ordinal, int peer);                            \
    wr_gpu_result (*priority_range)(int *lowest, int *highest);                                    \
    wr_gpu_result (*memory_info)(size_t * available, size_t * total);                              \
    wr_gpu_result (*device_allocate)(T##address *, size_t);                                        \
    wr_gpu_result (*device_free)(T##address);                                                      \
    wr_gpu_result (*host_allocate)(void **, size_t, unsigned flags);                               \
    wr_gpu_result (*host_free)(void *);                                                            \
    wr_gpu_result (*host_register)(void *, size_t, unsigned flags);                                \
    wr_gpu_result (*host_unregister)(void *);                                                      \
    wr_gpu_result (*host_device_address)(T##address *, void *, unsigned flags);                    \
    wr_gpu_result (*address_range)(T##address *, size_t *, T##address);                            \
    wr_gpu_result (*ipc_export)(T##handle *, T##address);                                          \
    wr_gpu_result (*ipc_open)(T##address *, T##handle, unsigned flags);                            \
    wr_gpu_result (*ipc_close)(T##address);                                                        \
    wr_gpu_result (*stream_create)(T##stream *, unsigned flags, int priority);                     \
    wr_gpu_result (*stream_destroy)(T##stream);                                                    \
    wr_gpu_result (*stream_priority)(T##stream, int *);                                            \
    wr_gpu_result (*stream_query)(T##stream);                                                      \
    wr_gpu_result (*stream_synchronize)(T##stream);                                                \
    wr_gpu_result (*stream_wait_event)(T##stream, T##event, unsigned flags);                       \
    wr_gpu_result (*write_word)(T##stream, T##address, uint32_t value, unsigned flags);            \
    wr_gpu_result (*host_function)(T##stream, void (*)(void *), void *);                           \
    wr_gpu_result (*fill8)(T##address, unsigned char, size_t count, T##stream);                    \
    wr_gpu_result (*fill16)(T##address, unsigned short, size_t count, T##stream);                  \
    wr_gpu_result (*fill32)(T##address, T##word, size_t count, T##stream);                         \
    wr_gpu_result (*event_create)(T##event *, unsigned flags);                                     \
    wr_gpu_result (*event_destroy)(T##event);                                                      \
    wr_gpu_result (*event_record)(T##event, T##stream);                                            \
    wr_gpu_result (*event_query)(T##event);                                                        \
    wr_gpu_result (*event_synchronize)(T##event);                                                  \
    wr_gpu_result (*event_elapsed)(float *milliseconds, T##event start, T##event stop);            \
    wr_gpu_result (*module_unload)(T##module);                                                     \
    wr_gpu_result (*module_function)(T##function *, T##module, const char *);                      \
    wr_gpu_result (*launch)(T##function, unsigned, unsigned, unsigned, unsigned, unsigned,         \
                            unsigned, unsigned shared_bytes, T##stream, void **, void **);         \
    wr_gpu_result (*capture_exchange_mode)(unsigned *);                                            \
    wr_gpu_result (*capture_info)(T##stream, unsigned *state, T##id *, T##graph *,                 \
                                  const T##node **, size_t *);                                     \
    wr_gpu_result (*graph_retain_object)(T##graph, T##object, unsigned count, unsigned flags);     \
    wr_gpu_result (*object_create)(T##object *, void *, void (*)(void *), unsigned count,          \
                                   unsigned flags);                                                \
    wr_gpu_result (*object_release)(T##object, unsigned count)

typedef void *wr_gpu_address, *wr_gpu_stream, *wr_gpu_event, *wr_gpu_module, *wr_gpu_function,
    *wr_gpu_graph, *wr_gpu_node, *wr_gpu_object;
typedef weir_backend_handle wr_gpu_handle;
typedef uint32_t wr_gpu_word;
typedef uint64_t wr_gpu_id;

/* A function to look up, and the pointer that receives it. */
typedef struct wr_gpu_symbol {
    void *destination;
    const char *name;
    int version;   /* Of the prototype, for a driver that keeps several. */
    bool optional; /* A driver without it is still usable. */
} wr_gpu_symbol;

/*
 * The address of the shared function `member` of `driver`. It compiles only if `prototype` is the
 * type of that member in `vendor_functions`, the vendor's expansion of WR_GPU_FUNCTIONS.
 */
#define WR_GPU_FUNCTION(driver, member, vendor_functions, prototype)                               \
    _Generic(((vendor_functions *)0)->member, __typeof__(prototype) : &(driver).member)

/* The vendor's numbers for the attributes that every device is asked. */
typedef struct wr_gpu_attributes {
    unsigned multiprocessors;
    unsigned warp_size;
    unsigned max_block_threads;
    unsigned max_shared_bytes;
} wr_gpu_attributes;

typedef struct wr_gpu_driver {
    WR_GPU_FUNCTIONS(wr_gpu_);
    int version;

    const char *name; /* The backend's. */
    wr_gpu_attributes attributes;
    wr_gpu_image (*kernels)(void); /* Ours, or NULL. */
    const char *kernels_text;      /* What they are compiled for, or why there are none. */
    const char *blocking_variable; /* Set in the environment, it makes a launch wait. */

    /* The status that a failed call stands for. On HIP it also clears the thread's last error. */
    weir_status (*classify)(wr_gpu_result result);
    const char *(*result_name)(wr_gpu_result result);

    /* The calling thread's current context, which is whatever makes a device current. */
    wr_gpu_result (*get_context)(void **out_context);
    wr_gpu_result (*set_context)(void *context);

    /* Sets the vendor's part of `gpu`. `detach` may be NULL. */
    weir_status (*attach)(wr_gpu *gpu);
    void (*detach)(wr_gpu *gpu);

    wr_gpu_result (*stream_ordinal)(void *stream, int *out_ordinal);
    wr_gpu_result (*await_word)(void *stream, void *address, uint32_t value);
    wr_gpu_result (*enable_peer)(const wr_gpu *peer);
    /* How `gpu`, which is current, gets at the mapping of a peer that holds `address`. */
    weir_reach (*reach)(const wr_gpu *gpu, const void *address);
    wr_gpu_result (*copy)(void *stream, weir_direction direction, void *dst, const void *src,
                          size_t size);
    wr_gpu_result (*copy_peer)(void *stream, const wr_gpu *dst_gpu, void *dst,
                               const wr_gpu *src_gpu, const void *src, size_t size);

    /* Loads an image that is whole, and that stays where it is until it is unloaded. */
    weir_status (*load_module)(const wr_gpu *gpu, wr_gpu_image image, wr_gpu_format format,
                               void **out_module);
    /* As the backend's function of this name. NULL if the driver cannot be asked. */
    weir_status (*function_parameters)(const wr_gpu *gpu, void *function, size_t **out_sizes,
                                       size_t *out_count);
    /* Does and checks what this vendor needs for a launch, and makes it. */
    weir_status (*launch_kernel)(const wr_gpu *gpu, void *stream,
                                 const weir_backend_launch *launch);
} wr_gpu_driver;

/* Finds a symbol by its name alone. */
void *wr_gpu_find_exported(void *library, const wr_gpu_symbol *symbol);

/* Fills in `symbols` through `find`, or names the first that is required and missing. */
weir_status wr_gpu_bind(const wr_gpu_symbol *symbols, size_t count, const char *library_name,
                        void *library, void *(*find)(void *library, const wr_gpu_symbol *symbol));

/* Answers WEIR_UNAVAILABLE for a call that failed while the driver was being opened. */
weir_status wr_gpu_unavailable(const wr_gpu_driver *driver, wr_gpu_result result);

#endif
