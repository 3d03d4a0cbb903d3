/*
 * Runs a test on every device: "host", "minimal" (see minimal.h), "cuda:0" and "hip:0". One that is
 * missing is a skip, with its reason. Two variables take lists such as "cuda,hip":
 *
 *     WEIR_TEST_DEVICES   these in their place; any name that opens a device will do
 *     WEIR_TEST_REQUIRE   these must be there: a missing one fails
 */
#ifndef WEIR_TESTS_DEVICES_H
#define WEIR_TESTS_DEVICES_H

#include "tests/support/tap.h"

#include <weir/stream.h>

/* Runs `void test(weir_device *)` once for each device, as "test on cuda:0". */
#define RUN_ON_DEVICES(test) run_on_devices(#test, test)

/* The test borrows the device. Devices stay open from one test to the next. */
void run_on_devices(const char *name, void (*test)(weir_device *device));

/* Skips the running test unless the device answers 1 to a WEIR_DEVICE_HAS_* key. */
#define NEED(device, key) need_capability(device, key, #key)
void need_capability(weir_device *device, weir_device_key key, const char *key_name);

/* As weir_device_open(), which also knows "minimal". */
weir_status try_to_open_device(const char *name, weir_device **out_device);

/* Each of these fails the running test rather than return an error. */
weir_device *open_device(const char *name);
weir_stream *new_stream(weir_device *device);
weir_buffer *new_buffer(weir_device *device, weir_memory memory, size_t size);

/*
 * Blocking access to any buffer, straight through its backend and so independent of the copy
 * engine, except in the conformance suite. Work that uses the buffer must be over.
 */
void write_buffer(weir_buffer *buffer, size_t offset, const void *bytes, size_t size);
void read_buffer(weir_buffer *buffer, size_t offset, void *bytes, size_t size);

/* The entries of a folder, such as "/proc/self/task", with "." and "..". */
size_t count_files(const char *path);

/* A callback that fails with WEIR_IO_ERROR, code 28 and "the disk is full". */
weir_status fail_call(void *unused);

/* Holds the work that follows on a stream until it is opened, which also ends the gate. */
typedef struct gate gate;
gate *close_gate(weir_stream *stream);
void open_gate(gate *closed);

/* One that gives way after a second, for so much work that the driver's queue may fill. */
gate *close_yielding_gate(weir_stream *stream);

#endif
