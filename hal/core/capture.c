#include "hal/core/capture.h"

#include "hal/base/map.h"
#include "hal/base/memory.h"
#include "hal/core/stream.h"

typedef struct release_call {
    weir_release_fn release;
    void *user;
} release_call;

/* Under the core lock. */
typedef struct graph {
    struct graph *next;
    uint64_t capture;
    weir_device *device; /* Retained. */
    weir_stream *origin; /* With a weak reference. */
    WR_ARRAY(release_call) releases;
    wr_map resources; /* The addresses of the resources that it has a reference to. */
    wr_job ending;
} graph;

static graph *graphs;

static void free_graph(wr_job *ending)
{
    graph *gone = WR_CONTAINER(ending, graph, ending);
    for (size_t i = 0; i < gone->releases.count; i++)
        gone->releases.items[i].release(gone->releases.items[i].user);
    free(gone->releases.items);
    wr_map_free(&gone->resources);
    wr_stream_weak_release(gone->origin);
    wr_device_drop(gone->device);
    free(gone);
}

/* The driver calls this on a thread that must not call the driver, so a job does the releasing. */
static void graph_destroyed(void *user)
{
    graph *gone = user;
    wr_lock();
    graph **link = &graphs;
    while (*link != gone)
        link = &(*link)->next;
    *link = gone->next;
    wr_job_queue_post(&gone->device->deleters, &gone->ending, gone->device);
    wr_unlock();
}

static weir_status create_graph(wr_submission *submission, graph **out_graph)
{
    weir_stream *stream = submission->stream;
    graph *created = wr_allocate(1, sizeof *created);
    if (!created)
        return WEIR_OUT_OF_MEMORY;
    *created = (graph){.capture = submission->capture,
                       .device = weir_device_retain(stream->device),
                       .origin = wr_stream_weak_retain(stream),
                       .ending.run = free_graph};
    const weir_status status = submission->backend->capture_attach(
        submission->native_device, submission->native_stream, graph_destroyed, created);
    if (status != WEIR_OK) {
        free_graph(&created->ending);
        /* Where graphs cannot own things, the work is of a kind that cannot be captured. */
        return status == WEIR_UNSUPPORTED ? WEIR_FAILED_PRECONDITION : status;
    }
    wr_lock();
    created->next = graphs;
    graphs = created;
    wr_unlock();
    *out_graph = created;
    return WEIR_OK;
}

/* Two threads may each create one for the same capture; the graph then owns both. */
static weir_status find_graph(wr_submission *submission, graph **out_graph)
{
    const weir_device *device = submission->stream->device;
    wr_lock();
    graph *found = graphs;
    while (found && (found->capture != submission->capture || found->device != device))
        found = found->next;
    wr_unlock();
    *out_graph = found;
    return found ? WEIR_OK : create_graph(submission, out_graph);
}

static void release_resource(void *resource)
{
    wr_resource_release(resource);
}

static weir_status own_resource(graph *owner, wr_resource *resource)
{
    if (wr_map_get(&owner->resources, (uintptr_t)resource) != WR_MAP_NONE)
        return WEIR_OK;
    WR_TRY(WR_APPEND(&owner->releases, (release_call){release_resource, resource}));
    wr_reference_add(&resource->references);
    return wr_map_add(&owner->resources, (uintptr_t)resource, 0);
}

weir_status wr_capture_keep(wr_submission *submission, wr_resource *resource)
{
    graph *owner;
    WR_TRY(find_graph(submission, &owner));
    wr_lock();
    const weir_status status = own_resource(owner, resource);
    wr_unlock();
    return status;
}

weir_status wr_capture_defer(wr_submission *submission, weir_release_fn release, void *user)
{
    graph *owner;
    WR_TRY(find_graph(submission, &owner));
    wr_lock();
    const weir_status status = WR_APPEND(&owner->releases, (release_call){release, user});
    wr_unlock();
    return status;
}

weir_status wr_capture_origin(wr_submission *submission, weir_stream **out_stream)
{
    graph *owner;
    WR_TRY(find_graph(submission, &owner));
    *out_stream = owner->origin;
    return WEIR_OK;
}

void wr_captures_forget_after_fork(void)
{
    graphs = NULL;
}
