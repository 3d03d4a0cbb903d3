/* A resource is what queued work keeps alive: a buffer, a module or a kernel. It is destroyed once
 * it has no references and each stream that used it is past that use; see hal/core/stream.h. */
#ifndef WEIR_CORE_RESOURCE_H
#define WEIR_CORE_RESOURCE_H

#include "hal/core/job.h"

#include <weir/stream.h>

/* Something to do once a stream has reached a position. */
typedef struct wr_waiter {
    struct wr_waiter *next;
    uint64_t position;
    /* Called under the core lock. `device` is the stream's, or NULL if it was there already. */
    void (*reached)(struct wr_waiter *waiter, weir_device *device);
} wr_waiter;

typedef struct wr_resource wr_resource;

/* The last use of a resource on one stream, to which it has a weak reference. */
typedef struct wr_usage {
    wr_waiter waiter;
    weir_stream *stream; /* NULL if the entry is unused. Other streams read it, atomically. */
    wr_resource *resource;
} wr_usage;

/* Where a resource is destroyed. */
typedef enum wr_disposal {
    WR_DISPOSE_ANYWHERE,  /* It cannot block: by the releasing thread, if no work is left. */
    WR_DISPOSE_BY_USER,   /* It runs a deleter. */
    WR_DISPOSE_BY_DRIVER, /* By a free, which keeps clear of held streams; see hold.h. */
} wr_disposal;

enum {
    WR_FIRST_USAGES = 2
};

struct wr_resource {
    wr_references references;
    weir_device *device;
    bool keeps_open; /* It has a reference to the device. */
    wr_disposal disposal;
    void (*destroy)(wr_resource *resource);
    void (*recycle)(wr_resource *resource); /* If set, takes the resource at its last release. */

    /* While there are references the first usages stay where they are, so each is guarded by its
     * stream's lock alone. `lock` guards the rest, and adding one. */
    wr_usage first_usages[WR_FIRST_USAGES];
    pthread_mutex_t lock;
    size_t usage_count;
    wr_usage *other_usages;
    size_t other_capacity;

    size_t awaited; /* Streams that its destruction waits for. Core lock. */
    wr_job job;
};

/* Starts a zeroed resource with one reference. */
void wr_resource_init(wr_resource *resource, weir_device *device, wr_disposal disposal,
                      void (*destroy)(wr_resource *));

/* Makes the resource the device's own, so that it no longer keeps the device open. */
void wr_resource_give_to_device(wr_resource *resource);

/* Undoes that. */
void wr_resource_keep_open(wr_resource *resource);

void wr_resource_release(wr_resource *resource);

/* Destroys a resource that has no references, once its usages are over. Does not block. */
void wr_resource_retire(wr_resource *resource);

/* Notes that a submission on `stream`, which is locked, uses the resource until `position`. */
weir_status wr_resource_keep(wr_resource *resource, weir_stream *stream, uint64_t position);

/* For the next seven, the caller has the resource to itself. */

static inline wr_usage *wr_resource_usage(wr_resource *resource, size_t index)
{
    return index < WR_FIRST_USAGES ? &resource->first_usages[index]
                                   : &resource->other_usages[index - WR_FIRST_USAGES];
}

/* Notes that `stream` uses the resource until `position`. */
weir_status wr_resource_use(wr_resource *resource, weir_stream *stream, uint64_t position);

/* The usage by `stream`, or NULL. */
wr_usage *wr_resource_find_usage(wr_resource *resource, const weir_stream *stream);

/* Drops the usages that are known to be over. */
void wr_resource_prune(wr_resource *resource);

/* Passes the usages of side streams that have been joined to joiners on its own device. */
void wr_resource_follow_joins(wr_resource *resource);

/* Has a marker recorded after each usage, so that the watcher sees it end. */
void wr_resource_expect(wr_resource *resource);

/* Drops all usages. */
void wr_resource_forget(wr_resource *resource);

/* Waits, for a bounded time, until the memory of released buffers is back with the driver. */
void wr_resources_reclaim(weir_device *device);

#endif
