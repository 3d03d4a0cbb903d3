/* The peers' way to the device: its driver, called directly. */
#ifndef WEIR_BENCH_DRIVER_H
#define WEIR_BENCH_DRIVER_H

#include <weir/weir.h>

typedef int (*driver_copy_fn)(void *dst, const void *src, size_t size, void *stream);

/* CUDA and HIP agree on these signatures. A function that the driver lacks is NULL; on the host,
 * only the plain copies are there. */
typedef struct driver {
    void *context;
    void *stream;
    int ordinal;
    driver_copy_fn copy_on_device, copy_up, copy_down;
    int (*synchronize)(void *stream);
    int (*copy_batch)(void **dsts, void **srcs, size_t *sizes, size_t count, void *attributes,
                      size_t *attribute_starts, size_t attribute_count, void *stream);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  void *stream, void **arguments, void **extra);
    int (*event_create)(void **event, unsigned flags);
    int (*event_record)(void *event, void *stream);
    int (*event_destroy)(void *event);
    int (*begin_capture)(void *stream, int mode);
    int (*end_capture)(void *stream, void **graph);
    int (*graph_instantiate)(void **executable, void *graph, unsigned long long flags);
    int (*graph_launch)(void *executable, void *stream);
    int (*graph_destroy)(void *graph);
    int (*executable_destroy)(void *executable);
    int (*set_device)(int ordinal);
    int (*context_retain)(void **context, int ordinal);
    int (*context_set)(void *context);
    int (*context_release)(int ordinal);
} driver;

/* One contiguous copy, with nothing left to look up. */
typedef struct raw_copy {
    driver_copy_fn function;
    char *dst;
    char *src;
    size_t size;
} raw_copy;

/* The arguments of the driver's batched copy. */
typedef struct raw_batch {
    void **dsts;
    void **srcs;
    size_t *sizes;
    size_t count;
} raw_batch;

/* Opens the driver of the stream's device, and makes that device the thread's. `d` starts zeroed,
 * and is to be closed even on failure. */
weir_status driver_open(driver *d, weir_stream *stream);
void driver_close(driver *d);

/* Turns a driver's result into a status. `what` completes "the driver could not". */
weir_status driver_status(int result, const char *what);

weir_status driver_synchronize(const driver *d);

/* Gives the driver the pieces in batches of the length with which it is fastest. */
weir_status driver_copy_batch(const driver *d, const raw_batch *batch);

void set_raw_piece(raw_batch *batch, size_t index, const weir_piece *piece);
raw_copy raw_copy_between(const driver *d, weir_buffer *dst, weir_buffer *src, size_t size);

/* Opens the first of the libraries that is there. `names` ends with NULL. It is never closed,
 * since vendors' libraries leave threads and exit handlers behind. */
void *open_library(const char *const *names);

/* Stores a library's function, or NULL, in the function pointer at `slot`. */
bool find_function(void *library, const char *name, void *slot);

#endif
