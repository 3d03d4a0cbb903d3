/*
 * Buffers of every kind beside a model of their bytes. A test changes the model by naive loops and
 * the buffers through weir; every byte is then compared, so all that is not copied is a guard.
 */
#ifndef WEIR_TESTS_COPY_WORLD_H
#define WEIR_TESTS_COPY_WORLD_H

#include "tests/support/devices.h"
#include "tests/support/random.h"

#include <weir/copy.h>

/* As RUN_ON_DEVICES(), and also on the device of discrete.h. */
#define RUN_EVERYWHERE(test) run_everywhere(#test, test)
void run_everywhere(const char *name, void (*test)(weir_device *device));

typedef enum memory_kind {
    ON_DEVICE,
    PINNED,
    PAGEABLE,
    ON_SIBLING,  /* Another device of the same backend, where there is one. */
    ON_STRANGER, /* A device of another backend. */
    MEMORY_KINDS
} memory_kind;

typedef struct area {
    weir_buffer *buffer;
    unsigned char *model;
    size_t size;
} area;

enum {
    MAX_AREAS = 160
};

typedef struct world {
    weir_device *device;
    weir_stream *stream;
    rng random;
    area areas[MAX_AREAS];
    size_t area_count;
    weir_copy_report report;
} world;

/* A failure of the running test then names the seed. */
void world_begin(world *place, weir_device *device, uint64_t seed);

/* Adds a buffer of random bytes. */
area *world_add(world *place, memory_kind kind, size_t size);

/* Adds a buffer of the given bytes. */
area *world_add_bytes(world *place, memory_kind kind, const void *bytes, size_t size);

/* The model of one of the world's buffers. */
unsigned char *world_model(const world *place, const weir_buffer *buffer);

/* Waits for the stream, and compares each buffer with its model. */
void world_check(world *place);

/* Checks, and releases all. */
void world_end(world *place);

/* Mostly the device's own memory and pinned memory. */
memory_kind random_kind(world *place);

/* The defaults, with the world's report. */
weir_copy_options plain_options(world *place);

/* Limits that change how a copy goes, but not what it does. */
weir_copy_options random_options(world *place);

/* Lays out a shape with shuffled axes, gaps and reversals. Returns the bytes that it needs. */
size_t random_layout(rng *random, weir_view *view, bool may_repeat);

/* Copies a view into dense row-major bytes, or back if `scatter`. `base` is the buffer's model. */
void walk_view(const weir_view *view, unsigned char *base, unsigned char *dense, bool scatter);

size_t view_size(const weir_view *view);

/* Makes the models what a copy of a view makes the buffers. */
void model_view_copy(const world *place, const weir_view *dst, const weir_view *src);

/* malloc() that fails the test rather than return NULL. */
void *must_allocate(size_t size);

#endif
