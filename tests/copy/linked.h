/*
 * "linked:0" and "linked:1": devices that the engine treats as it does GPUs, across a link, with
 * kernels, batches, peers and capture. They end the program when a descriptor breaks its promises.
 * Only "linked:0" can be given access to its peer.
 */
#ifndef WEIR_TESTS_COPY_LINKED_H
#define WEIR_TESTS_COPY_LINKED_H

#include <weir/descriptor.h>

weir_device *open_linked(const char *name);

/* The descriptor that was enqueued last, without its moves. */
weir_descriptor linked_last_descriptor(void);

/* All the pinned memory that was ever allocated. */
size_t linked_pinned_size(void);

/* Sets whether device memory has run out. */
void linked_set_full(bool full);

/* Sets whether device memory that is wrapped again passes for managed memory. */
void linked_set_managed(bool managed);

/* Has the work of all streams go into one graph, until the graph is first run. */
void linked_begin_capture(weir_stream *stream);

/* Runs the graph on the calling thread. */
void linked_run_graph(void);

void linked_destroy_graph(void);

#endif
