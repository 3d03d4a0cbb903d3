/* Capture, graphs and the objects that they keep. A graph replays in the order of its capture. */
#include "tests/drivers/stand_in/simulator.h"
#include <stdlib.h>

enum {
    MODE_GLOBAL,
    MODE_THREAD_LOCAL,
    MODE_RELAXED,

    STATE_NONE = 0,
    STATE_ACTIVE,
    STATE_INVALIDATED,

    OBJECT_NO_SYNC = 1,
    OBJECT_MOVE = 1
};

typedef struct user_object {
    object_kind kind;
    struct user_object *next;
    void (*destroy)(void *);
    void *user;
} user_object;

typedef struct graph {
    object_kind kind;
    size_t references; /* Its handle, its executables, and their launches. */
    work *first, **end;
    user_object *objects;
} graph;

typedef struct executable {
    object_kind kind;
    graph *graph;
} executable;

/* What a stream's next work would depend on, at one time. */
typedef struct node_set {
    struct node_set *next;
    capture_clock clock;
} node_set;

struct capture {
    capture *next;
    uint64_t id;
    unsigned mode;
    pthread_t thread;
    bool invalid;
    graph *graph;
    stream *streams[MAX_CAPTURED_STREAMS]; /* The first is where it began. */
    size_t stream_count;
    uint64_t
        children[MAX_CAPTURED_STREAMS]; /* Of each stream, a bit for each that waited for it. */
    node_set *node_sets;
};

static capture *captures;
static _Thread_local unsigned thread_mode;

static void destroy_object(user_object *object)
{
    call_unlocked(object->destroy, object->user);
    end_object(object);
    free(object);
}

static void drop(graph *recorded)
{
    if (--recorded->references > 0)
        return;
    for (work *node = recorded->first, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    for (user_object *object = recorded->objects, *next; object; object = next) {
        next = object->next;
        destroy_object(object);
    }
    free(recorded);
}

capture *find_capture(uint64_t id)
{
    capture *found = captures;
    while (found && found->id != id)
        found = found->next;
    return found;
}

unsigned break_capture(capture *broken_capture, unsigned result)
{
    if (broken_capture)
        broken_capture->invalid = true;
    return result;
}

unsigned refuse_unsafe_call(void)
{
    unsigned result = RESULT_OK;
    for (capture *other = captures; other && thread_mode != MODE_RELAXED; other = other->next) {
        const bool own = pthread_equal(other->thread, pthread_self());
        if (own ? other->mode != MODE_RELAXED
                : other->mode == MODE_GLOBAL && thread_mode == MODE_GLOBAL)
            result = break_capture(other, RESULT_CAPTURE_UNSUPPORTED);
    }
    return result;
}

static void join(capture *joined, stream *queue)
{
    RULE(joined->stream_count < MAX_CAPTURED_STREAMS, "the simulator cannot capture more streams");
    queue->capture = joined;
    queue->member = joined->stream_count;
    queue->clock = (capture_clock){0};
    joined->streams[joined->stream_count++] = queue;
}

unsigned capture_work(stream *queue, work item)
{
    if (queue->capture->invalid)
        return RESULT_CAPTURE_INVALIDATED;
    graph *recorded = queue->capture->graph;
    work *node = allocate(sizeof *node);
    *node = item;
    node->next = NULL;
    *recorded->end = node;
    recorded->end = &node->next;
    queue->clock.nodes[queue->member]++;
    return RESULT_OK;
}

unsigned capture_record(stream *queue, event *marker)
{
    marker->capture_id = queue->capture->id;
    marker->clock = queue->clock;
    return queue->capture->invalid ? RESULT_CAPTURE_INVALIDATED : RESULT_OK;
}

static void follow(stream *queue, const capture_clock *clock)
{
    for (size_t i = 0; i < queue->capture->stream_count; i++)
        if (queue->clock.nodes[i] < clock->nodes[i])
            queue->clock.nodes[i] = clock->nodes[i];
}

unsigned capture_wait(stream *queue, const event *marker)
{
    capture *source = find_capture(marker->capture_id);
    if (!source)
        return break_capture(queue->capture, RESULT_CAPTURED_EVENT);
    if (queue->is_legacy)
        return break_capture(source, RESULT_CAPTURE_UNSUPPORTED);
    if (queue->capture && queue->capture != source)
        return break_capture(queue->capture, break_capture(source, RESULT_CAPTURE_MERGE));
    if (!queue->capture)
        join(source, queue);
    follow(queue, &marker->clock);
    if (queue->member != 0)
        source->children[stream_by_id(marker->stream_id)->member] |= UINT64_C(1) << queue->member;
    return RESULT_OK;
}

unsigned capture_exchange_mode(unsigned *mode)
{
    ENTER(NEEDS_NO_DEVICE | GIVES_BACK);
    RULE(*mode <= MODE_RELAXED, "there is no such mode");
    const unsigned previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return leave(RESULT_OK);
}

unsigned capture_begin(void *handle, unsigned mode)
{
    static uint64_t last_id;
    ENTER(0);
    stream *queue = as_stream(handle);
    if (queue->is_legacy || queue->capture)
        return leave(queue->is_legacy ? RESULT_CAPTURE_UNSUPPORTED : RESULT_ILLEGAL_STATE);
    graph *recorded = new_object(OBJECT_GRAPH, sizeof *recorded);
    recorded->references = 1;
    recorded->end = &recorded->first;
    capture *begun = allocate(sizeof *begun);
    *begun = (capture){captures, ++last_id, mode, pthread_self(), .graph = recorded};
    captures = begun;
    join(begun, queue);
    return leave(RESULT_OK);
}

/* Strikes out streams without children, until none is left or a cycle is. */
static bool has_cycle(const capture *ended)
{
    uint64_t left = UINT64_MAX;
    for (size_t round = 0; round < ended->stream_count; round++)
        for (size_t i = 0; i < MAX_CAPTURED_STREAMS; i++)
            if (!(ended->children[i] & left))
                left &= ~(UINT64_C(1) << i);
    return left != 0;
}

/* Lets the capture's streams go, and says whether it made a graph. */
static unsigned conclude(capture *ended)
{
    RULE(!has_quirk(FORK_CYCLE_CRASHES) || !has_cycle(ended),
         "two forked streams have waited for each other");
    for (node_set *set; (set = ended->node_sets); free(set))
        ended->node_sets = set->next;
    unsigned result = ended->invalid ? RESULT_CAPTURE_INVALIDATED : RESULT_OK;
    for (size_t i = 0; i < ended->stream_count; i++) {
        if (result == RESULT_OK &&
            ended->streams[0]->clock.nodes[i] != ended->streams[i]->clock.nodes[i])
            result = RESULT_CAPTURE_UNJOINED;
        ended->streams[i]->capture = NULL;
    }
    capture **link = &captures;
    while (*link != ended)
        link = &(*link)->next;
    *link = ended->next;
    return result;
}

unsigned capture_end(void *handle, void **out)
{
    ENTER(GIVES_BACK);
    const stream *queue = as_stream(handle);
    capture *ended = queue->capture;
    if (!ended || ended->streams[0] != queue)
        return leave(ended ? RESULT_CAPTURE_UNMATCHED : RESULT_ILLEGAL_STATE);
    RULE(ended->mode == MODE_RELAXED || pthread_equal(ended->thread, pthread_self()),
         "another thread began the capture");
    graph *recorded = ended->graph;
    const unsigned result = conclude(ended);
    free(ended);
    *out = result == RESULT_OK ? recorded : NULL;
    if (result != RESULT_OK) {
        end_object(recorded);
        drop(recorded);
    }
    return leave(result);
}

unsigned capture_info(void *handle, unsigned *state, uint64_t *id, void **out_graph,
                      const void ***nodes, size_t *count)
{
    ENTER(0);
    stream *queue = as_stream(handle);
    capture *current = queue->capture;
    *state = !current ? STATE_NONE : current->invalid ? STATE_INVALIDATED : STATE_ACTIVE;
    if (*state == STATE_ACTIVE && id)
        *id = current->id;
    if (*state == STATE_ACTIVE && out_graph)
        *out_graph = current->graph;
    if (*state == STATE_ACTIVE && nodes) {
        node_set *set = allocate(sizeof *set);
        *set = (node_set){current->node_sets, queue->clock};
        queue->last_node = current->node_sets = set;
        *nodes = &queue->last_node;
        *count = 1;
    }
    return leave(RESULT_OK);
}

unsigned capture_add_dependencies(void *handle, const void *const *nodes, size_t count,
                                  unsigned flags)
{
    ENTER(0);
    RULE(flags == 0, "only adding is simulated");
    stream *queue = as_stream(handle);
    if (!queue->capture)
        return leave(RESULT_ILLEGAL_STATE);
    for (size_t i = 0; i < count; i++)
        follow(queue, &((const node_set *)nodes[i])->clock);
    return leave(RESULT_OK);
}

unsigned graph_destroy(void *handle)
{
    ENTER(GIVES_BACK);
    end_object(as_object(OBJECT_GRAPH, handle));
    drop(handle);
    return leave(RESULT_OK);
}

unsigned graph_instantiate(void **out, void *handle, unsigned long long flags)
{
    ENTER(0);
    RULE(flags == 0, "flags are not simulated");
    executable *ready = new_object(OBJECT_EXECUTABLE, sizeof *ready);
    ready->graph = as_object(OBJECT_GRAPH, handle);
    ready->graph->references++;
    *out = ready;
    return leave(RESULT_OK);
}

static void end_launch(const work *item)
{
    drop(item->argument);
}

unsigned executable_launch(void *handle, void *stream_handle)
{
    ENTER(0);
    const executable *ready = as_object(OBJECT_EXECUTABLE, handle);
    stream *queue = as_stream(stream_handle);
    if (queue->capture)
        return leave(break_capture(queue->capture, RESULT_CAPTURE_UNSUPPORTED));
    for (const work *node = ready->graph->first; node; node = node->next)
        submit(queue, *node);
    ready->graph->references++;
    return leave(submit(queue, (work){.end = end_launch, .argument = ready->graph}));
}

unsigned executable_destroy(void *handle)
{
    ENTER(GIVES_BACK);
    executable *ready = as_object(OBJECT_EXECUTABLE, handle);
    drop(ready->graph);
    end_object(ready);
    free(ready);
    return leave(RESULT_OK);
}

unsigned object_create(void **out, void *user, void (*destroy)(void *), unsigned count,
                       unsigned flags)
{
    ENTER(0);
    RULE(count == 1 && flags == OBJECT_NO_SYNC, "only one reference is simulated");
    user_object *object = new_object(OBJECT_USER, sizeof *object);
    object->destroy = destroy;
    object->user = user;
    *out = object;
    return leave(RESULT_OK);
}

unsigned graph_retain_object(void *handle, void *object, unsigned count, unsigned flags)
{
    ENTER(0);
    RULE(count == 1 && flags == OBJECT_MOVE, "only handing over the reference is simulated");
    graph *owner = as_object(OBJECT_GRAPH, handle);
    user_object *kept = as_object(OBJECT_USER, object);
    kept->next = owner->objects;
    owner->objects = kept;
    return leave(RESULT_OK);
}

unsigned object_release(void *handle, unsigned count)
{
    ENTER(GIVES_BACK);
    RULE(count == 1, "only one reference is simulated");
    destroy_object(as_object(OBJECT_USER, handle));
    return leave(RESULT_OK);
}
