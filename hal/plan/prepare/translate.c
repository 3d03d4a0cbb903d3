/*
 * Turns thunks into steps, one for one. Sequences and asynchronous pairs leave only the streams
 * that they ask for.
 */
#include "hal/plan/prepare/compile.h"
#include "hal/plan/steps/accumulation.h"
#include "hal/plan/steps/dependence.h"

static weir_status add_storage(weir_executable *executable, const wr_plan_buffer *buffer)
{
    const bool pinned = buffer->memory != WEIR_MEMORY_DEVICE;
    const wr_heap_kind heap = buffer->role == WEIR_ROLE_CONSTANT
                                  ? (pinned ? WR_HEAP_PINNED_CONSTANTS : WR_HEAP_CONSTANTS)
                                  : (pinned ? WR_HEAP_PINNED_SCRATCH : WR_HEAP_SCRATCH);
    const bool bound = wr_role_is_bound(buffer->role);
    const wr_plan_storage storage = {
        .name = buffer->name,
        .role = buffer->role,
        .memory = buffer->memory,
        .size = buffer->size,
        .data = buffer->data,
        .may_overlap = bound && (buffer->flags & WEIR_PLAN_BUFFER_MAY_OVERLAP),
        .written = buffer->written,
        .binding = (uint32_t)executable->bound.count,
        .heap = heap,
        .copies = 1,
    };
    if (buffer->size > WR_MAX_STORAGE_SIZE)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "\"%.200s\" has %lld bytes; the limit is %lld",
                       buffer->name, (long long)buffer->size, (long long)WR_MAX_STORAGE_SIZE);
    if (bound)
        WR_TRY(WR_APPEND(&executable->bound, (uint32_t)executable->storage.count));
    return WR_APPEND(&executable->storage, storage);
}

static bool loads_change(const weir_executable *executable)
{
    for (size_t i = 1; i < executable->indices.nodes.count; i++) {
        const wr_node *node = &executable->indices.nodes.items[i];
        if (node->opcode != WEIR_OPCODE_LOAD)
            continue;
        const wr_plan_storage *storage = wr_storage_of(
            executable, wr_plan_slice(executable->plan, (uint32_t)node->value)->buffer);
        if (storage->written || storage->may_overlap)
            return true;
    }
    return false;
}

static wr_block_location location_of(const wr_slice *slice)
{
    return (wr_block_location){slice->buffer, slice->position, slice->strides};
}

static weir_status add_move(weir_executable *executable, wr_sequence *sequence,
                            const weir_thunk *thunk, wr_stream_request request)
{
    const wr_move_thunk *written = &thunk->move;
    const wr_slice *dst = wr_plan_slice(executable->plan, written->dst);
    if (wr_slice_size(dst) == 0)
        return WEIR_OK;
    wr_symbolic_move move = {
        .thunk = thunk,
        .kind = thunk->kind == WEIR_THUNK_STORE ? WEIR_DESCRIPTOR_STORE : WEIR_DESCRIPTOR_FILL,
        .element_size = weir_type_size(dst->type),
        .rank = dst->rank,
        .shape = dst->shape,
        .dst = location_of(dst),
        .pattern = written->pattern,
        .value = written->value,
        .when = written->when,
        .item = written->item,
        .count =
            written->item ? (wr_index)wr_node_of(executable, written->item)->value : WR_NO_INDEX,
    };
    if (wr_thunk_is_copy(thunk)) {
        move.kind = WEIR_DESCRIPTOR_COPY;
        move.src = location_of(wr_plan_slice(executable->plan, written->src));
    }
    if (move.item && !written->unique) {
        const wr_block_access write = wr_move_write(executable, &move);
        move.order = wr_same_or_disjoint(executable, &write, &write) ? WEIR_ORDER_LAST_WINS
                                                                     : WEIR_ORDER_SERIAL;
    }
    WR_TRY(wr_move_find_overlaps(executable, &move, sequence->depth));
    WR_TRY(wr_move_find_accumulation(executable, &move));
    return wr_sequence_add_move(executable, sequence, &move, request);
}

static weir_status add_thunk(weir_executable *executable, wr_sequence *sequence,
                             const weir_thunk *thunk, wr_stream_request request);

/* Appends a step whose bodies are the last `body_count` of the thunk's children. */
static weir_status add_step(weir_executable *executable, wr_sequence *sequence,
                            const weir_thunk *thunk, wr_stream_request request, wr_step_kind kind,
                            wr_index control, size_t body_count)
{
    wr_step *step = wr_step_create(executable, kind, thunk, sequence->depth, body_count);
    if (!step)
        return WEIR_OUT_OF_MEMORY;
    step->request = request;
    step->control = control;
    step->counter = thunk->kind == WEIR_THUNK_WHILE ? thunk->repeat.counter : WR_NO_INDEX;
    wr_sequence_insert(sequence, NULL, step);
    for (size_t i = 0; i < body_count; i++)
        WR_TRY(add_thunk(executable, &step->bodies[i],
                         thunk->children[thunk->child_count - body_count + i], request));
    return WEIR_OK;
}

static weir_status add_thunk(weir_executable *executable, wr_sequence *sequence,
                             const weir_thunk *thunk, wr_stream_request request)
{
    if (thunk->pinned || !request.pinned) {
        request.number = thunk->stream;
        request.pinned = thunk->pinned;
    }
    request.asynchronous |= thunk->kind == WEIR_THUNK_ASYNC_START;
    if (wr_thunk_is_move(thunk))
        return add_move(executable, sequence, thunk, request);
    if (wr_thunk_is_call(thunk))
        return add_step(executable, sequence, thunk, request, WR_STEP_CALL, WR_NO_INDEX, 0);
    if (thunk->kind == WEIR_THUNK_CONDITIONAL)
        return add_step(executable, sequence, thunk, request, WR_STEP_BRANCH,
                        thunk->conditional.branch, thunk->child_count);
    if (thunk->kind == WEIR_THUNK_WHILE && thunk->repeat.trip_count)
        return add_step(executable, sequence, thunk, request, WR_STEP_LOOP,
                        thunk->repeat.trip_count, 1);
    if (thunk->kind == WEIR_THUNK_WHILE)
        return add_step(executable, sequence, thunk, request, WR_STEP_WHILE, thunk->repeat.test, 2);
    for (size_t i = 0; i < thunk->child_count; i++)
        WR_TRY(add_thunk(executable, sequence, thunk->children[i], request));
    return WEIR_OK;
}

/* Turns a constant into scratch that each run first fills from the constant's bytes. */
static weir_status copy_constant(weir_executable *executable, const weir_thunk *thunk,
                                 uint32_t number)
{
    static const int64_t byte_stride = 1;
    const wr_plan_buffer *buffer = &executable->plan->buffers.items[number];
    const wr_index start = wr_index_constant(&executable->indices, WEIR_S64, 0);
    const wr_symbolic_move copy = {
        .thunk = thunk,
        .kind = WEIR_DESCRIPTOR_COPY,
        .element_size = 1,
        .rank = 1,
        .shape = &buffer->size,
        .dst = {number, start, &byte_stride},
        .src = {(uint32_t)executable->storage.count, start, &byte_stride}};
    WR_TRY(add_storage(executable, buffer));
    wr_plan_storage *storage = wr_storage_of(executable, number);
    storage->role = WEIR_ROLE_SCRATCH;
    storage->heap = buffer->memory == WEIR_MEMORY_DEVICE ? WR_HEAP_SCRATCH : WR_HEAP_PINNED_SCRATCH;
    storage->written = true;
    return wr_sequence_add_move(executable, &executable->root, &copy, (wr_stream_request){0});
}

/* Nothing can stop a function from writing through an operand's address, and some frameworks ignore
 * a read-only flag. So functions see a copy of each constant, which lasts for one run. */
static weir_status protect_constants(weir_executable *executable, const weir_thunk *thunk)
{
    const bool calls_function =
        thunk->kind == WEIR_THUNK_FOREIGN_CALL || thunk->kind == WEIR_THUNK_HOST_CALLBACK;
    for (size_t i = 0; calls_function && i < thunk->call->operand_count; i++) {
        const uint32_t slice = thunk->call->operands[i].slice.id;
        const uint32_t number = wr_plan_slice(executable->plan, slice)->buffer;
        if (slice && wr_storage_of(executable, number)->role == WEIR_ROLE_CONSTANT)
            WR_TRY(copy_constant(executable, thunk, number));
    }
    for (size_t i = 0; i < thunk->child_count; i++)
        WR_TRY(protect_constants(executable, thunk->children[i]));
    return WEIR_OK;
}

weir_status wr_translate(weir_executable *executable)
{
    const weir_plan *plan = executable->plan;
    WR_TRY(wr_indices_clone(&plan->indices, &executable->indices));
    for (size_t i = 0; i < plan->buffers.count; i++)
        WR_TRY(add_storage(executable, &plan->buffers.items[i]));
    executable->loads_change = loads_change(executable);
    WR_TRY(protect_constants(executable, plan->root));
    return add_thunk(executable, &executable->root, plan->root, (wr_stream_request){0});
}
