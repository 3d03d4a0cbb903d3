/** weir_status - status codes, error messages and the library's version
 *
 * Every call that can fail returns a weir_status, and leaves a message that names the cause in the
 * calling thread. No call here blocks. <weir/weir.h> has the rules that hold for every call: which
 * threads may make it, what a failure leaves behind, and who owns what.
 *
 * Guide: streams.md. Examples: time_copy.c.
 */
#ifndef WEIR_STATUS_H
#define WEIR_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define WEIR_API __attribute__((visibility("default")))
#else
#define WEIR_API
#endif

/* Warns of a call whose result is ignored. gcc's own attribute would not be silenced by a cast to
 * void, so gcc is given the standard one, which before C23 it takes as an extension. */
#if defined(__clang__)
#define WEIR_NODISCARD __attribute__((__warn_unused_result__))
#elif defined(__GNUC__) && __GNUC__ >= 11 && !defined(__cplusplus)
#define WEIR_NODISCARD __extension__ [[__nodiscard__]]
#elif defined(__GNUC__) && __GNUC__ >= 7 && defined(__cplusplus) && __cplusplus >= 201103L
#define WEIR_NODISCARD [[__nodiscard__]]
#else
#define WEIR_NODISCARD
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** The release that these headers belong to. */
#define WEIR_VERSION_MAJOR 0
#define WEIR_VERSION_MINOR 2
#define WEIR_VERSION_PATCH 0

/** The outcome of a call. The compiler warns if one is ignored, except from the calls of a builder,
 * which remembers its first failure. To ignore one on purpose, cast the call to void. */
typedef enum weir_status {
    WEIR_OK = 0,
    WEIR_INVALID_ARGUMENT = 1,    /**< An argument is wrong, whatever the state. */
    WEIR_OUT_OF_RANGE = 2,        /**< An offset, size or index leaves what it refers to. */
    WEIR_NOT_FOUND = 3,           /**< No such device, kernel, symbol or entry. */
    WEIR_FAILED_PRECONDITION = 4, /**< Not possible in this state, such as during a capture. */
    WEIR_UNSUPPORTED = 5,         /**< Valid, but beyond this device or this release. */
    WEIR_UNAVAILABLE = 6,         /**< The backend has no driver or no device here. */
    WEIR_OUT_OF_MEMORY = 7,       /**< Host or device memory ran out. */
    WEIR_LIMIT_EXCEEDED = 8,      /**< The input is larger than a documented limit. */
    WEIR_MALFORMED = 9,           /**< A module, saved plan or foreign tensor is not valid. */
    WEIR_IO_ERROR = 10,           /**< A file could not be read or written. */
    WEIR_NOT_READY = 11,          /**< A query found work that is not done yet. */
    WEIR_TIMED_OUT = 12,          /**< A wait gave up; the work goes on. */
    WEIR_CANCELLED = 13,          /**< The caller asked to stop. */
    WEIR_RACE = 14,               /**< The race checker found unordered accesses. */
    WEIR_DRIVER_ERROR = 15,       /**< The driver refused; see weir_error_native_code(). */
    WEIR_DEVICE_LOST = 16,        /**< The device is unusable until the process ends. */
    WEIR_INTERNAL = 17            /**< A fault in weir. */
} weir_status;

/** A function by which weir says that it no longer needs something of the caller's, such as wrapped
 * memory. It runs exactly once, on any thread. weir holds none of its locks meanwhile, so it may
 * call weir; the one exception is a deleter that the caller has marked WEIR_BUFFER_QUICK_DELETER.
 */
typedef void (*weir_release_fn)(void *user);

/** Returns the version of the library in use, such as "0.2.0", as a static string. */
WEIR_API const char *weir_version(void);

/** Returns a code's name, such as "out of range", as a static string. */
WEIR_API const char *weir_status_name(weir_status status);

/** Returns the cause of the calling thread's latest failure. The string belongs to the thread and
 * is valid until its next call into weir. */
WEIR_API const char *weir_error_message(void);

/** Returns the driver's own code for the calling thread's latest failure, or 0 if it had none. */
WEIR_API int64_t weir_error_native_code(void);

/** Records the cause of a failure in the calling thread and returns `status`. A callback, a host
 * kernel or a backend calls it to explain its own failure; it is the one call that is allowed in
 * all of them. `message` is copied. */
WEIR_API weir_status weir_error_set(weir_status status, int64_t native_code, const char *message);

/** Frees text or bytes that a call handed to its caller. NULL is ignored. */
WEIR_API void weir_free(void *memory);

#ifdef __cplusplus
}
#endif

#endif
