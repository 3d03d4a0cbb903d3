/*
 * "discrete:0" and "discrete:1": devices that the engine treats as it does GPUs, across the bus,
 * with kernels, batches, peers and capture. They end the program when a descriptor breaks its
 * promises. Only "discrete:0" can be given access to its peer.
 */
#ifndef WEIR_TESTS_COPY_DISCRETE_H
#define WEIR_TESTS_COPY_DISCRETE_H

#include <weir/descriptor.h>

/* Their thresholds, which are lower than a GPU's so that tests can be small. */
enum {
    DISCRETE_BATCH_EXTENT = 16 << 10,
    DISCRETE_CALL_EXTENT = 512 << 10,
    DISCRETE_SHORT_EXTENT = 2 << 10,
    DISCRETE_PACKED_COPY = 256 << 10,
    DISCRETE_HOST_COPY = 64 << 10
};

weir_device *open_discrete(const char *name);

/* The descriptor that was enqueued last, without its moves. */
weir_descriptor discrete_last_descriptor(void);

/* All the memory of a kind that was ever allocated. */
size_t discrete_allocated(weir_memory memory);

/* Sets whether device memory has run out, so that there is none for a stream either. */
void discrete_set_full(bool full);

/* Sets whether streams take batches. */
void discrete_set_batches(bool batches);

/* Sets whether device memory that is wrapped again passes for managed memory. */
void discrete_set_managed(bool managed);

/* Has the work of all streams go into one graph, until the graph is first run. */
void discrete_begin_capture(weir_stream *stream);

/* The operations in the graph. */
size_t discrete_graph_size(void);

/* Runs the graph on the calling thread. */
void discrete_run_graph(void);

void discrete_destroy_graph(void);

#endif
