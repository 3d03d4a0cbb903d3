/* The accesses of one stream that are not yet known to be over, indexed by address and by age. */
#ifndef WEIR_DEBUG_ACCESSES_H
#define WEIR_DEBUG_ACCESSES_H

#include "hal/base/map.h"
#include "hal/tensor/region.h"

/* The position of what the host's own code does, which is on no stream. */
#define WR_ON_HOST UINT64_MAX

/* An operation as a report names it. Its accesses share it. */
typedef struct wr_operation {
    size_t references;
    uint64_t position;
    const char *stream_name;
    char name[];
} wr_operation;

/* Regions are of addresses, so that two buffers that wrap the same memory meet. */
typedef struct wr_access {
    wr_operation *operation;
    const weir_buffer *root; /* Never dereferenced. NULL if it was wrapped without a deleter. */
    uint64_t space;          /* The id of the device whose addresses they are; 0 for the host's. */
    bool writes;
    bool exact; /* If not, it touches some of the region, chosen by data on the device. */
    wr_region region;
} wr_access;

/* Zero is an empty set. */
typedef struct wr_accesses {
    struct wr_access_node *tree;
    struct wr_access_node *oldest;
    struct wr_access_node *newest;
    wr_map by_root; /* The newest node of each root buffer. */
    size_t count;
} wr_accesses;

/* NULL without memory. */
wr_operation *wr_operation_create(const char *name, const char *stream_name, uint64_t position);
void wr_operation_release(wr_operation *operation);

/* Positions must not fall. An equal, older access is forgotten, since whatever would race with it
 * also races with this one. */
weir_status wr_accesses_add(wr_accesses *set, const wr_access *access);

/* Returns true to end a search. */
typedef bool (*wr_access_test)(void *context, const wr_access *access);

/* Tries the accesses after `position` that may conflict with `later`: their spans meet, and one of
 * the two writes. */
void wr_accesses_search(const wr_accesses *set, const wr_access *later, uint64_t position,
                        wr_access_test test, void *context);

/* Forgets the accesses up to `position`. */
void wr_accesses_forget(wr_accesses *set, uint64_t position);

/* For memory that has ended: forgets the accesses through `root`, and those within its `span`
 * through buffers that were wrapped without a deleter. */
void wr_accesses_forget_buffer(wr_accesses *set, const weir_buffer *root, wr_span span);

void wr_accesses_free(wr_accesses *set);

#endif
