/* Making, linking and walking steps. */
#include "hal/plan/steps/step.h"

#include "hal/core/device.h"

#include <stdio.h>

enum {
    MAX_EVALUATED = 1 << 30,         /* Instructions that are run to work offsets out ahead. */
    MAX_GUARDED_SNAPSHOT = 64 << 20, /* Bytes set aside for items that may not exist. */
    MAX_GUARDED_IN_ORDER = 1024      /* Such items that are tried one after another. */
};

wr_step *wr_step_create(weir_executable *executable, wr_step_kind kind, const weir_thunk *thunk,
                        uint32_t depth, size_t body_count)
{
    wr_step *step = wr_arena_allocate(&executable->arena, 1, sizeof *step);
    if (!step)
        return NULL;
    *step = (wr_step){.kind = kind, .thunk = thunk, .body_count = body_count};
    if (body_count == 0)
        return step;
    step->bodies = wr_arena_allocate(&executable->arena, body_count, sizeof *step->bodies);
    if (!step->bodies)
        return NULL;
    for (size_t i = 0; i < body_count; i++)
        step->bodies[i] = (wr_sequence){.parent = step, .depth = depth + (kind != WR_STEP_BRANCH)};
    return step;
}

void wr_sequence_insert(wr_sequence *sequence, wr_step *next, wr_step *step)
{
    step->sequence = sequence;
    step->next = next;
    step->previous = next ? next->previous : sequence->last;
    *(step->previous ? &step->previous->next : &sequence->first) = step;
    *(next ? &next->previous : &sequence->last) = step;
}

void wr_step_unlink(wr_step *step)
{
    *(step->previous ? &step->previous->next : &step->sequence->first) = step->next;
    *(step->next ? &step->next->previous : &step->sequence->last) = step->previous;
}

void wr_sequence_splice(wr_sequence *sequence, wr_step *next, wr_sequence *from)
{
    while (from->first) {
        wr_step *step = from->first;
        wr_step_unlink(step);
        wr_sequence_insert(sequence, next, step);
    }
}

bool wr_loads_in_place(const weir_executable *executable)
{
    return wr_device_has(executable->device, WEIR_DEVICE_HAS_COPY_KERNELS) &&
           !(executable->copy_options.flags & WEIR_COPY_NO_KERNELS);
}

/* The most items that are worth trying, where few of them may exist. */
static int64_t guard_limit(const weir_executable *executable, const wr_symbolic_move *move)
{
    const weir_device *device = executable->device;
    if (move->reads_count_back || (executable->flags & WR_PREPARE_INDICES_AS_WRITTEN))
        return 0;
    if (move->order == WEIR_ORDER_SERIAL && !move->accumulates)
        return MAX_GUARDED_IN_ORDER;
    const bool by_host = wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) ||
                         !wr_device_has(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    return by_host ? WR_FEW_LISTED : WR_MAX_GUARDED;
}

/* Lets the kernel try every item that there can be, so that the host need not learn the count. */
static void guard_count(weir_executable *executable, wr_symbolic_move *move)
{
    wr_indices *pool = &executable->indices;
    const int64_t most = wr_move_max_count(executable, move);
    if (!wr_uses_load(executable, move->count) || most > guard_limit(executable, move))
        return;
    if ((move->flags & WR_MOVE_SOURCE_OVERLAPS) && most > MAX_GUARDED_SNAPSHOT / wr_move_size(move))
        return;
    const wr_index exists = wr_index_binary(pool, WEIR_OP_LT, move->item, move->count);
    move->when = wr_both(pool, move->when, exists);
    move->count = wr_index_constant(pool, WEIR_S64, most);
}

/* Appends a branch whose first body runs if `when` holds, and gives that body. */
static weir_status add_gate(weir_executable *executable, wr_sequence **sequence,
                            const weir_thunk *thunk, wr_index when)
{
    wr_indices *pool = &executable->indices;
    wr_step *gate = wr_step_create(executable, WR_STEP_BRANCH, thunk, (*sequence)->depth, 2);
    if (!gate)
        return WEIR_OUT_OF_MEMORY;
    gate->control = wr_index_convert(pool, wr_index_unary(pool, WEIR_OP_NOT, when), WEIR_S64);
    wr_sequence_insert(*sequence, NULL, gate);
    *sequence = &gate->bodies[0];
    return pool->status;
}

weir_status wr_sequence_add_move(weir_executable *executable, wr_sequence *sequence,
                                 const wr_symbolic_move *move, wr_stream_request request)
{
    wr_symbolic_move own = *move;
    int64_t holds;
    own.next = NULL;
    if (own.when && wr_index_is_constant(&executable->indices, own.when, &holds)) {
        if (!holds)
            return WEIR_OK;
        own.when = WR_NO_INDEX;
    }
    if (wr_move_size(&own) == 0 || wr_move_max_count(executable, &own) == 0)
        return WEIR_OK;
    if (own.when && !wr_uses_load(executable, own.when) &&
        !wr_node_of(executable, own.when)->item) {
        WR_TRY(add_gate(executable, &sequence, own.thunk, own.when));
        own.when = WR_NO_INDEX;
    }
    guard_count(executable, &own);
    if (!own.item && wr_move_is_scalar(&own))
        own.flags &= ~(unsigned)WR_MOVE_TABLES_OVERLAP;

    wr_step *step = wr_step_create(executable, WR_STEP_MOVES, own.thunk, sequence->depth, 0);
    if (!step || !(step->moves = wr_arena_duplicate(&executable->arena, &own, 1, sizeof own)))
        return WEIR_OUT_OF_MEMORY;
    step->request = request;
    wr_sequence_insert(sequence, NULL, step);
    return executable->indices.status;
}

/* The first step in `body` or a later body of the same step. */
static wr_step *first_from(const wr_step *step, const wr_sequence *body)
{
    for (; body < step->bodies + step->body_count; body++)
        if (body->first)
            return body->first;
    return NULL;
}

wr_step *wr_step_following(const wr_step *step)
{
    wr_step *found = step->body_count > 0 ? first_from(step, step->bodies) : NULL;
    while (!found && step) {
        const wr_sequence *sequence = step->sequence;
        found = step->next;
        step = sequence->parent;
        if (!found && step)
            found = first_from(step, sequence + 1);
    }
    return found;
}

wr_sequence *wr_sequence_following(const wr_sequence *sequence)
{
    const wr_step *step = sequence->first;
    for (;;) {
        for (; step; step = step->next)
            if (step->body_count > 0)
                return step->bodies;
        wr_step *parent = sequence->parent;
        if (!parent)
            return NULL;
        const size_t next = (size_t)(sequence - parent->bodies) + 1;
        if (next < parent->body_count)
            return &parent->bodies[next];
        step = parent->next;
        sequence = parent->sequence;
    }
}

static void number_sequence(wr_sequence *sequence, uint64_t *latest)
{
    for (wr_step *step = sequence->first; step; step = step->next) {
        step->number = ++*latest;
        for (size_t i = 0; i < step->body_count; i++)
            number_sequence(&step->bodies[i], latest);
        step->last_number = *latest;
    }
}

void wr_steps_number(weir_executable *executable)
{
    uint64_t latest = 0;
    number_sequence(&executable->root, &latest);
}

wr_stream_label wr_planned_stream_name(wr_planned_stream stream)
{
    static const wr_stream_label names[] = {[WR_STREAM_NUMBERED] = {"the caller's"},
                                            [WR_STREAM_UPLOADS] = {"uploads"},
                                            [WR_STREAM_DOWNLOADS] = {"downloads"},
                                            [WR_STREAM_CALLBACKS] = {"host callbacks"},
                                            [WR_STREAM_ASYNCHRONOUS] = {"asynchronous work"}};
    wr_stream_label name = names[stream.purpose];
    if (stream.purpose == WR_STREAM_NUMBERED && stream.number != 0)
        (void)snprintf(name.text, sizeof name.text, "the plan's stream %u", stream.number);
    return name;
}

void wr_events_free(const weir_executable *executable, weir_event **events)
{
    for (uint32_t i = 0; events && i < executable->event_count; i++)
        weir_event_release(events[i]);
    free(events);
}

weir_status wr_omit(weir_executable *executable, const weir_thunk *thunk, const char *reason)
{
    return WR_APPEND(&executable->omissions, (wr_omission){thunk, reason});
}

bool wr_budget_evaluate(weir_executable *executable, double instructions)
{
    if (executable->evaluated + instructions > MAX_EVALUATED)
        return false;
    executable->evaluated += instructions;
    return true;
}
