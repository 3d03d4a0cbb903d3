/*
 * How a test steers a stand-in driver, which exports one such table as `stand_in`. Programs that
 * know nothing of it can be given a version in WEIR_STAND_IN_VERSION.
 */
#ifndef WEIR_TESTS_STAND_IN_CONTROLS_H
#define WEIR_TESTS_STAND_IN_CONTROLS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    STAND_IN_DEVICES = 3,

    /* Results, which have these numbers in both drivers. */
    RESULT_OK = 0,
    RESULT_INVALID_VALUE = 1,
    RESULT_OUT_OF_MEMORY = 2,
    RESULT_STUB = 34,
    RESULT_NO_DEVICE = 100,
    RESULT_INVALID_DEVICE = 101,
    RESULT_NO_PEER_ACCESS = 217,
    RESULT_INVALID_PTX = 218,
    RESULT_INVALID_HANDLE = 400,
    RESULT_ILLEGAL_STATE = 401,
    RESULT_NOT_FOUND = 500,
    RESULT_NOT_READY = 600,
    RESULT_ILLEGAL_ADDRESS = 700,
    RESULT_PEER_ENABLED = 704,
    RESULT_ALREADY_REGISTERED = 712,
    RESULT_NOT_REGISTERED = 713,
    RESULT_LAUNCH_FAILED = 719,
    RESULT_NOT_SUPPORTED = 801,
    RESULT_CAPTURE_UNSUPPORTED = 900,
    RESULT_CAPTURE_INVALIDATED = 901,
    RESULT_CAPTURE_MERGE = 902,
    RESULT_CAPTURE_UNMATCHED = 903,
    RESULT_CAPTURE_UNJOINED = 904,
    RESULT_CAPTURE_ISOLATION = 905,
    RESULT_CAPTURED_EVENT = 907,
    RESULT_UNKNOWN = 999
};

typedef struct stand_in_controls {
    /* Set these before weir opens the driver. */
    int version;              /* In the vendor's encoding. */
    unsigned start_result;    /* What initialising answers. */
    const char *missing;      /* A function that the driver lacks. */
    const char *architecture; /* On HIP. */
    bool unlinked;            /* The devices cannot reach each other's memory. */
    bool no_read_only;        /* Memory cannot be pinned for reading alone. */
    bool finds_any_kernel;    /* Kernels that are not simulated are found, and do nothing. */

    /* Has the call after the next `skip` answer `result`. Calls that give back are not counted. */
    void (*fail)(long skip, unsigned result);
    /* Ends that, and names the call that failed, or gives NULL if none did. */
    const char *(*stop_failing)(void);
    /* As after a kernel's fault: queued work is dropped, and every call fails. */
    void (*lose)(int ordinal);
    /* Contexts, memory, streams, events, modules and graphs that have not been given back. */
    long (*live_objects)(void);
    /* How often a function of the simulator, such as "copy_batch", has been called. */
    long (*calls)(const char *name);

    /* For a stand-in library. Enqueues `function` as a kernel, which may wait for anything. */
    unsigned (*launch_function)(void *stream, void (*function)(void *), void *argument);
    /* The bytes behind a range of device memory, for such a kernel. */
    void *(*device_bytes)(const void *address, size_t size);
    unsigned (*get_device)(int *out_ordinal);
} stand_in_controls;

#endif
