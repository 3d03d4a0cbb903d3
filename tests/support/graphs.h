/*
 * Graphs, as a program makes them with the driver that weir has opened. Streams are native handles.
 * Each call fails the running test on an error.
 */
#ifndef WEIR_TESTS_GRAPHS_H
#define WEIR_TESTS_GRAPHS_H

#include <weir/device.h>

typedef void driver_entry(void);

/* The driver's function that is named "cu" or "hip", then `stem`. */
driver_entry *driver_function(const weir_device *device, const char *stem);

/* In the strictest mode, which is the drivers' default. */
void begin_capture(weir_device *device, void *stream);

/* Each ends a capture that must still be valid. The first gives a graph to launch and destroy. */
void *end_capture(weir_device *device, void *stream);
void discard_capture(weir_device *device, void *stream);

/* Launches the graph, and waits for it without weir's knowledge. */
void replay_graph(weir_device *device, void *graph, void *stream);

void destroy_graph(weir_device *device, void *graph);

#endif
