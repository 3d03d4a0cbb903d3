#include "hal/core/heap.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/stream.h"

static void free_block(wr_resource *resource)
{
    wr_block *block = WR_CONTAINER(resource, wr_block, buffer.resource);
    weir_buffer_release(block->segment);
    wr_buffer_free(&block->buffer);
}

static wr_block *create_block(weir_buffer *segment, size_t offset, size_t capacity)
{
    wr_block *block = wr_allocate(1, sizeof *block);
    if (!block)
        return NULL;
    wr_buffer_init(&block->buffer, segment->device, WR_DISPOSE_ANYWHERE, free_block);
    wr_buffer_give_to_device(&block->buffer); /* The pool keeps the device open. */
    block->segment = weir_buffer_retain(segment);
    block->offset = offset;
    block->capacity = capacity;
    return block;
}

/* Destroys a block whose usages another has taken over. */
static void discard(wr_block *block)
{
    wr_resource_forget(&block->buffer.resource);
    wr_resource_retire(&block->buffer.resource);
}

wr_block *wr_heap_wrap_segment(weir_buffer *segment)
{
    wr_buffer_give_to_device(segment);
    wr_block *block = create_block(segment, 0, segment->size);
    weir_buffer_release(segment);
    return block;
}

static size_t bin_of(size_t capacity)
{
    return 63 - (size_t)__builtin_clzll(capacity);
}

static void push(wr_block **list, wr_block *block)
{
    block->link = list;
    block->next = *list;
    if (block->next)
        block->next->link = &block->next;
    *list = block;
}

static void bin(wr_heap *heap, wr_block *block)
{
    push(&heap->bins[bin_of(block->capacity)], block);
}

static wr_block *unbin(wr_block *block)
{
    *block->link = block->next;
    if (block->next)
        block->next->link = block->link;
    block->link = NULL;
    return block;
}

static bool suits(wr_block *block, const wr_block_request *request)
{
    wr_resource *resource = &block->buffer.resource;
    wr_resource_prune(resource);
    return request->any || resource->usage_count == 0 ||
           (resource->usage_count == 1 &&
            wr_resource_usage(resource, 0)->stream == request->stream);
}

static weir_status share_usages(wr_block *to, wr_block *from)
{
    wr_resource *source = &from->buffer.resource;
    for (size_t i = 0; i < source->usage_count; i++)
        WR_TRY(wr_resource_use(&to->buffer.resource, wr_resource_usage(source, i)->stream,
                               wr_resource_usage(source, i)->waiter.position));
    return WEIR_OK;
}

/* Lets a free block take over the free one above it, which leaves its bin. If this fails they stay
 * apart, which only wastes room. */
static bool join(wr_block *block)
{
    wr_block *above = block->above;
    if (share_usages(block, above) != WEIR_OK)
        return false;
    if (above->link)
        unbin(above);
    block->capacity += above->capacity;
    block->above = above->above;
    if (block->above)
        block->above->below = block;
    discard(above);
    return true;
}

/* Whether a neighbour is free and used by the same streams. Joining then costs none its reuse. */
static bool is_alike(wr_block *block, wr_block *neighbour)
{
    if (!neighbour || !neighbour->link)
        return false;
    wr_resource *ours = &block->buffer.resource;
    wr_resource *theirs = &neighbour->buffer.resource;
    wr_resource_prune(theirs);
    for (size_t i = 0; i < ours->usage_count; i++)
        if (!wr_resource_find_usage(theirs, wr_resource_usage(ours, i)->stream))
            return false;
    return ours->usage_count == theirs->usage_count;
}

void wr_heap_put(wr_heap *heap, wr_block *block)
{
    wr_resource_prune(&block->buffer.resource);
    wr_resource_follow_joins(&block->buffer.resource);
    if (is_alike(block, block->above))
        (void)join(block);
    wr_block *below = block->below;
    if (is_alike(block, below) && join(below))
        block = unbin(below);
    bin(heap, block);
}

wr_block *wr_heap_take(wr_heap *heap, const wr_block_request *request, size_t largest_segment,
                       size_t tries)
{
    for (size_t i = bin_of(request->capacity); i < WR_COUNT(heap->bins); i++) {
        wr_block *block = heap->bins[i];
        for (size_t tried = 0; block && tried < tries; block = block->next, tried++)
            if (block->capacity >= request->capacity && block->segment->size <= largest_segment &&
                suits(block, request)) {
                block->idle_since = 0;
                return unbin(block);
            }
    }
    return NULL;
}

weir_status wr_heap_shrink(wr_heap *heap, wr_block *block, size_t capacity)
{
    if (block->capacity == capacity)
        return WEIR_OK;
    wr_block *rest =
        create_block(block->segment, block->offset + capacity, block->capacity - capacity);
    if (!rest || share_usages(rest, block) != WEIR_OK) {
        if (rest)
            discard(rest);
        bin(heap, block);
        return WEIR_OUT_OF_MEMORY;
    }
    rest->below = block;
    rest->above = block->above;
    if (rest->above)
        rest->above->below = rest;
    block->above = rest;
    block->capacity = capacity;
    bin(heap, rest);
    return WEIR_OK;
}

/* Joins a block that is in no bin with all the free ones above it that suit. */
static void join_upwards(wr_block *block, const wr_block_request *request)
{
    while (block->above && block->above->link && suits(block->above, request) && join(block)) {
    }
}

void wr_heap_sweep(wr_heap *heap, const wr_block_request *request)
{
    /* A joined block changes its bin, so all leave theirs, and come back one by one. */
    wr_block *pending = NULL;
    for (size_t i = 0; i < WR_COUNT(heap->bins); i++)
        while (heap->bins[i])
            push(&pending, unbin(heap->bins[i]));
    while (pending) {
        wr_block *block = unbin(pending);
        if (suits(block, request))
            join_upwards(block, request);
        else
            wr_resource_expect(&block->buffer.resource);
        bin(heap, block);
    }
}

static bool is_whole_segment(const wr_block *block)
{
    return !block->below && !block->above;
}

static bool has_idled(wr_block *block, uint64_t now, uint64_t idle_ns)
{
    if (block->idle_since == 0)
        block->idle_since = now;
    return now - block->idle_since >= idle_ns;
}

size_t wr_heap_release_segments(wr_heap *heap, const wr_block_request *request)
{
    const uint64_t now = wr_now();
    size_t released = 0;
    wr_heap_sweep(heap, request);
    for (size_t i = WR_COUNT(heap->bins); i-- > 0;) {
        for (wr_block *block = heap->bins[i], *next; block && released < request->capacity;
             block = next) {
            next = block->next;
            if (is_whole_segment(block) && suits(block, request) &&
                has_idled(block, now, request->idle_ns)) {
                released += block->capacity;
                wr_resource_retire(&unbin(block)->buffer.resource);
            }
        }
    }
    return released;
}

wr_heap_totals wr_heap_count(wr_heap *heap, size_t largest_segment)
{
    wr_heap_totals totals = {0};
    for (size_t i = 0; i < WR_COUNT(heap->bins); i++) {
        for (wr_block *block = heap->bins[i]; block; block = block->next) {
            if (block->segment->size > largest_segment)
                continue;
            const bool may_join = block->above && block->above->link;
            totals.busy += suits(block, &(wr_block_request){0}) ? 0 : block->capacity;
            totals.releasable += is_whole_segment(block) || may_join ? block->capacity : 0;
        }
    }
    return totals;
}

void wr_heap_free(wr_heap *heap)
{
    for (size_t i = 0; i < WR_COUNT(heap->bins); i++)
        while (heap->bins[i])
            wr_resource_retire(&unbin(heap->bins[i])->buffer.resource);
}
