/** weir_device - backends and their devices
 *
 * A backend is a kind of device: "cuda", "hip", "host", or one that is loaded from a shared
 * library. A backend's driver is opened when it is first used, so loading libweir initialises no
 * GPU. There is no current device: each stream, buffer and event knows its own. Calls here work
 * from any thread.
 *
 * Guide: streams.md, backends.md. Examples: time_copy.c, own_backend.c.
 */
#ifndef WEIR_DEVICE_H
#define WEIR_DEVICE_H

#include <weir/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A GPU, or the host's processors. Its buffers, streams and events keep it open. */
typedef struct weir_device weir_device;

/** Flags of weir_device_options. */
enum {
    /** Check the device's work for races while it is open. WEIR_CHECK=1 in the environment sets
     * this. */
    WEIR_DEVICE_CHECK_RACES = 1 << 0
};

/** How to open a device. */
typedef struct weir_device_options {
    size_t struct_size;
    uint64_t flags; /**< WEIR_DEVICE_* flags. */
} weir_device_options;

/** A number that describes a device. Keys that begin WEIR_DEVICE_HAS_ give 0 or 1. */
typedef enum weir_device_key {
    WEIR_DEVICE_ORDINAL = 0,            /**< The N of "cuda:N". */
    WEIR_DEVICE_TOTAL_MEMORY = 1,       /**< In bytes. */
    WEIR_DEVICE_FREE_MEMORY = 2,        /**< In bytes, at the time of the call. */
    WEIR_DEVICE_MULTIPROCESSORS = 3,    /**< On the host, the most threads that weir uses. */
    WEIR_DEVICE_WARP_SIZE = 4,          /**< Threads that run in step. */
    WEIR_DEVICE_MAX_BLOCK_THREADS = 5,  /**< Threads in one block of a launch. */
    WEIR_DEVICE_MAX_SHARED_MEMORY = 6,  /**< Bytes of dynamic shared memory for one block. */
    WEIR_DEVICE_LOWEST_PRIORITY = 7,    /**< The number of the least urgent streams. */
    WEIR_DEVICE_HIGHEST_PRIORITY = 8,   /**< The number of the most urgent streams. */
    WEIR_DEVICE_DRIVER_VERSION = 9,     /**< In the vendor's own encoding. */
    WEIR_DEVICE_HAS_HOST_MEMORY = 10,   /**< Device memory is ordinary host memory. */
    WEIR_DEVICE_HAS_HOST_KERNELS = 11,  /**< Kernels are C functions. */
    WEIR_DEVICE_HAS_MODULES = 12,       /**< Kernels are loaded from images. */
    WEIR_DEVICE_HAS_CLUSTERS = 13,      /**< A launch can group blocks into clusters. */
    WEIR_DEVICE_HAS_TIMING = 14,        /**< Events can be timed. */
    WEIR_DEVICE_HAS_CAPTURE = 15,       /**< A caller's graph can capture a stream. */
    WEIR_DEVICE_HAS_REGISTRATION = 16,  /**< Existing host memory can be pinned. */
    WEIR_DEVICE_HAS_COPY_KERNELS = 17,  /**< weir's own copy kernels run here. */
    WEIR_DEVICE_HAS_BATCHED_COPIES = 18 /**< The driver takes a list of copies in one call. */
} weir_device_key;

/** A string that describes a device. */
typedef enum weir_device_text_key {
    WEIR_DEVICE_BACKEND = 0,      /**< Such as "cuda". */
    WEIR_DEVICE_PRODUCT = 1,      /**< Such as "NVIDIA H200". */
    WEIR_DEVICE_ARCHITECTURE = 2, /**< Such as "sm_90", "gfx90a" or "x86_64". */
    WEIR_DEVICE_PCI_ID = 3,       /**< Such as "0000:1b:00.0". */
    WEIR_DEVICE_COPY_KERNELS = 4  /**< Which copy kernels are in use, or why there are none. */
} weir_device_text_key;

/** Loads a backend from a shared library that defines weir_backend_entry(). Its devices then open
 * as "NAME:N". `path` is given to dlopen(), and the library stays loaded. Loading it again does
 * nothing. It returns WEIR_UNAVAILABLE if the library cannot be opened, WEIR_NOT_FOUND if it lacks
 * that function, WEIR_UNSUPPORTED if it was built for another release of weir, and
 * WEIR_FAILED_PRECONDITION if another backend has its name. May block.
 *
 * The environment variable WEIR_BACKENDS lists such paths, separated by colons. They are loaded
 * when a backend is first counted, named or opened. A set-uid or set-gid program ignores it. */
WEIR_NODISCARD
WEIR_API weir_status weir_backend_load(const char *path);

/** Returns the number of backends. It counts those that were left out of this build, and each
 * library in WEIR_BACKENDS that failed to load. It blocks only to load those libraries. */
WEIR_API size_t weir_backend_count(void);

/** Returns a backend's name as a static string, or NULL past the last. A library that failed to
 * load is named by its path. It blocks only as weir_backend_count() does. */
WEIR_API const char *weir_backend_name(size_t index);

/** Counts a backend's devices. Blocks while the driver is opened. WEIR_UNAVAILABLE says why there
 * are none: not built, not loaded, no driver, too old a driver, or no device. */
WEIR_NODISCARD
WEIR_API weir_status weir_backend_count_devices(const char *backend, int *out_count);

/** Opens "host", "cuda:N", "hip:N" or a device of a loaded backend; ":0" may be left out. NULL
 * opens the first CUDA or HIP device, else the host. A device that is already open gives another
 * reference to the same handle. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_open(const char *name, const weir_device_options *options,
                                      weir_device **out_device);

/** Adds a reference and returns `device`. Does not block. */
WEIR_API weir_device *weir_device_retain(weir_device *device);

/** Drops a reference. The last one closes the device: it blocks until the work of the streams that
 * were released is done, and their callbacks and deleters have run. In a callback or a deleter it
 * does not block. */
WEIR_API void weir_device_release(weir_device *device);

/** Returns the name that opens this device, such as "cuda:0". The device owns the string. */
WEIR_API const char *weir_device_name(const weir_device *device);

/** Gives a number that describes the device. It returns WEIR_UNSUPPORTED if the device has no such
 * number. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_query(weir_device *device, weir_device_key key,
                                       int64_t *out_value);

/** Gives a string that describes the device, and is valid while the device is open. It returns
 * WEIR_UNSUPPORTED if the device has no such string. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_query_text(weir_device *device, weir_device_text_key key,
                                            const char **out_text);

/** Lets kernels on `device` reach the memory of `peer`, or returns WEIR_UNSUPPORTED. Copies between
 * devices work without it, through the host where they must. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_enable_peer(weir_device *device, weir_device *peer);

/** Waits for all of weir's streams on this device, as cudaDeviceSynchronize does: it blocks until
 * the work that they have been given so far is done, also that of streams which have been released,
 * and until the completion callbacks and deleters that waited for this work have run.
 *
 * If a stream that you still hold has failed, it returns that failure, and does so each time until
 * weir_stream_clear_failure() is called. The failure of a stream that you have released is not
 * returned, with one exception. Work that was captured into a graph can fail when the graph is
 * launched, and by then its stream may have been released; the next drain returns that failure,
 * once. It returns WEIR_RACE if the race checker has found a race. In a callback or a deleter it
 * would wait for itself, and returns WEIR_FAILED_PRECONDITION. */
WEIR_NODISCARD
WEIR_API weir_status weir_device_drain(weir_device *device);

#ifdef __cplusplus
}
#endif

#endif
