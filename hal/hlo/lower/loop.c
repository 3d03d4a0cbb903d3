/*
 * Lowers a while. If its trip count is known when it starts, it is a counted loop. What it carries
 * is invariant, a formula in its counter, a few integers with a history, or data that has its own
 * storage for the whole loop.
 */
#include "hal/hlo/lower/opcodes.h"

#include "hal/hlo/lower/history.h"
#include "hal/hlo/lower/recurrence.h"
#include "hal/plan/index/range.h"
#include "hal/tensor/type.h"

enum {
    MAX_SHARED_HISTORY = 6, /* Scalars. Each item of their launch works out all of them. */
    MAX_VECTOR_HISTORY = 256
};

/* What the body does to one leaf, whatever its arguments are. */
typedef struct wr_carry {
    bool changes;
    bool pinned;
} wr_carry;

/* A leaf that changes, but that no iteration overwrites, so that more of the loop can be fused. */
typedef struct progression {
    wr_lazy *start;      /* Of an array. */
    wr_lazy *step;       /* What it gains in each iteration, if that is always the same. */
    bool is_independent; /* It is a short array of integers that no other changing array affects. */
    wr_lazy *history;
    int64_t column;
} progression;

typedef struct while_loop {
    wr_lowering *l;
    wr_hlo_step *step;
    const weir_hlo_computation *body;
    const weir_hlo_computation *condition;
    uint32_t count;
    const wr_carry *carries;
    wr_lazy **storage;           /* For each leaf that is data. */
    wr_recurrence **recurrences; /* For each leaf that is a scalar and changes, until it is data. */
    progression *progressions;
    wr_lazy **lazies;   /* Room for one of each leaf. A probe leaves its arguments here. */
    wr_value **values;  /* Room for a computation's arguments, */
    wr_value **results; /* and for its results. */
    wr_index trip_count;
} while_loop;

/* Makes a value for a probe, of which nothing is known. */
static wr_value *probe_value(wr_lowering *l, const weir_hlo_shape *leaf)
{
    const bool was_probing = l->probing;
    l->probing = true;
    wr_value *value = wr_value_create(l, wr_storage_for(l, leaf));
    l->probing = was_probing;
    return value;
}

static weir_status find_carries(const while_loop *p, wr_carry *carries)
{
    wr_lazy **before = p->lazies;
    for (uint32_t i = 0; i < p->count; i++) {
        p->values[i] = probe_value(p->l, p->step->leaves[i]);
        before[i] = p->values[i]->lazy;
    }
    WR_TRY(wr_probe(p->l, p->body, p->values, p->results));
    for (uint32_t i = 0; i < p->count; i++)
        carries[i] = (wr_carry){before[i]->count != 0 && p->results[i]->lazy != before[i],
                                p->results[i]->pinned};
    return WEIR_OK;
}

static bool is_scalar(const weir_hlo_shape *leaf)
{
    return leaf->element_count == 1 && wr_type_is_integer(leaf->type);
}

static bool is_pinned(const while_loop *p, uint32_t leaf)
{
    return p->carries[leaf].pinned || p->step->operands[leaf]->pinned;
}

static void take_storage(const while_loop *p, uint32_t leaf)
{
    const wr_placement placement = wr_placement_of(p->step->leaves[leaf], is_pinned(p, leaf));
    wr_value *holder = p->step->operands[leaf];
    p->storage[leaf] = wr_value_take(p->l, &holder, placement, true);
    p->recurrences[leaf] = NULL;
}

/* Gives data its storage, and stores what would else be put together again in each iteration. */
static weir_status settle_arrays(const while_loop *p)
{
    wr_lowering *l = p->l;
    for (uint32_t i = 0; i < p->count; i++) {
        if (!p->carries[i].changes || is_scalar(p->step->leaves[i]))
            continue;
        WR_TRY(wr_values_check_converted(l, &p->step->operands[i], 1));
        take_storage(p, i);
    }
    for (uint32_t i = 0; i < p->count && !l->probing; i++) {
        wr_value *value = p->step->operands[i];
        wr_lazy *settled = p->carries[i].changes ? value->lazy : wr_lazy_settle(l, value->lazy);
        if (settled != value->lazy)
            wr_value_replace(l, value, settled);
    }
    return WEIR_OK;
}

static wr_value *scalar_value(const while_loop *p, uint32_t leaf, wr_index index)
{
    const weir_hlo_shape *shape = p->step->leaves[leaf];
    return wr_value_create(p->l, wr_lazy_scalar(p->l, index, shape->rank, shape->dimensions));
}

/* Probes a computation in any one iteration. */
static weir_status probe_iteration(const while_loop *p, const weir_hlo_computation *computation)
{
    wr_lowering *l = p->l;
    const bool was_probing = l->probing;
    l->probing = true;
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->recurrences[i])
            p->values[i] = scalar_value(p, i, p->recurrences[i]->current);
        else if (p->storage[i])
            p->values[i] = probe_value(l, p->step->leaves[i]);
        else
            p->values[i] = wr_value_clone(l, p->step->operands[i]);
        p->lazies[i] = p->values[i]->lazy;
    }
    l->probing = was_probing;
    WR_TRY(wr_hlo_step_status(l, p->step));
    return wr_probe(l, computation, p->values, p->results);
}

/* What the body, which has just been probed, adds to an array in every iteration; or NULL. */
static wr_lazy *find_step(const while_loop *p, uint32_t leaf)
{
    const wr_lazy *next = p->results[leaf]->lazy;
    if (!p->storage[leaf] || next->kind != WR_LAZY_OPERATED || next->type == WEIR_PRED ||
        (next->opcode != WEIR_OP_ADD && next->opcode != WEIR_OP_SUBTRACT))
        return NULL;
    const bool is_second = next->opcode == WEIR_OP_ADD && next->operands[1] == p->lazies[leaf];
    wr_lazy *step = next->operands[!is_second];
    if (next->operands[is_second] != p->lazies[leaf] || step->probe_only)
        return NULL;
    return next->opcode == WEIR_OP_ADD ? step : wr_lazy_operate(p->l, WEIR_OP_NEGATE, step, NULL);
}

/* Likewise after a probe. An array that is updated in place has a view as its next value. */
static bool is_independent(const while_loop *p, uint32_t leaf)
{
    const wr_lazy *next = p->results[leaf]->lazy;
    if (!p->storage[leaf] || !wr_type_is_integer(p->step->leaves[leaf]->type) ||
        next->count > MAX_VECTOR_HISTORY || !wr_lazy_is_formula(next))
        return false;
    for (uint32_t i = 0; i < next->read_count; i++)
        if (next->reads[i]->probe_only && next->reads[i] != p->lazies[leaf]->view.storage)
            return false;
    return true;
}

static weir_status solve_scalars(while_loop *p)
{
    wr_lowering *l = p->l;
    wr_recurrences all = {wr_lowering_allocate(l, p->count, sizeof *all.items)};
    if (!all.items)
        return wr_hlo_step_status(l, p->step);
    for (uint32_t i = 0; i < p->count; i++) {
        if (!p->carries[i].changes || p->storage[i])
            continue;
        p->recurrences[i] = &all.items[all.count++];
        p->recurrences[i]->initial = wr_lazy_element(l, wr_hlo_step_operand(p->step, i), NULL);
    }
    /* A `probe_only` invariant is read first, so that its index is older than the placeholders. */
    for (uint32_t i = 0; i < p->count; i++)
        if (!p->carries[i].changes && is_scalar(p->step->leaves[i]))
            wr_lazy_element(l, wr_hlo_step_operand(p->step, i), NULL);
    all.first_placeholder = (wr_index)l->pool->nodes.count;
    for (uint32_t i = 0; i < p->count; i++) {
        wr_recurrence *recurrence = p->recurrences[i];
        if (!recurrence)
            continue;
        const weir_type type = p->step->leaves[i]->type;
        recurrence->variable = wr_placeholder(l, wr_range_of_type(type));
        recurrence->current =
            wr_lowering_index(l, wr_index_convert(l->pool, recurrence->variable, type));
    }
    WR_TRY(probe_iteration(p, p->body));
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->recurrences[i])
            p->recurrences[i]->next = wr_lazy_element(l, p->results[i]->lazy, NULL);
        p->progressions[i].step = find_step(p, i);
        p->progressions[i].is_independent = is_independent(p, i);
    }
    WR_TRY(probe_iteration(p, p->condition));
    const wr_index test = wr_lazy_element(l, p->results[0]->lazy, NULL);
    if (!l->surveys[p->condition->id].has_effect && !wr_lowering_failed(l))
        p->trip_count = wr_recurrences_solve(l, &all, test);
    return wr_hlo_step_status(l, p->step);
}

/* Writes a row of each history. The leaves that share one have its columns in order. */
static void write_histories(const while_loop *p, wr_index row, wr_lazy *const *leaves)
{
    for (uint32_t first = 0; first < p->count; first++) {
        const wr_lazy *history = p->progressions[first].history;
        if (!history || p->progressions[first].column != 0)
            continue;
        wr_lazy *parts[MAX_SHARED_HISTORY];
        uint32_t count = 0;
        for (uint32_t i = first; i < p->count && !wr_lowering_failed(p->l); i++)
            if (p->progressions[i].history == history)
                parts[count++] = leaves[i];
        wr_history_write(p->l, history, row, parts, count);
    }
}

static wr_lazy *progression_at(const while_loop *p, uint32_t leaf, wr_index iterations)
{
    wr_lowering *l = p->l;
    const progression *own = &p->progressions[leaf];
    const weir_hlo_shape *shape = p->step->leaves[leaf];
    if (own->history)
        return wr_history_read(l, own->history, iterations, own->column, shape);
    wr_lazy *count = wr_lazy_scalar(l, iterations, 0, NULL);
    wr_lazy *gained =
        wr_lazy_operate(l, WEIR_OP_MULTIPLY, own->step, wr_lazy_cast(l, count, shape->type));
    return wr_lazy_operate(l, WEIR_OP_ADD, own->start, gained);
}

/* The values of all leaves after some iterations. */
static void values_after(const while_loop *p, wr_index iterations, wr_value **out_values)
{
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->recurrences[i]) {
            out_values[i] =
                scalar_value(p, i, wr_recurrence_at(p->l, p->recurrences[i], iterations));
        } else if (p->progressions[i].start || p->progressions[i].history) {
            out_values[i] = wr_value_create(p->l, progression_at(p, i, iterations));
        } else if (p->storage[i]) {
            out_values[i] = wr_value_create(p->l, p->storage[i]);
            out_values[i]->pinned = is_pinned(p, i);
        } else {
            out_values[i] = wr_value_clone(p->l, p->step->operands[i]);
        }
    }
}

static void hand_storage_to(const while_loop *p, const wr_scope *owner)
{
    for (uint32_t i = 0; i < p->count; i++)
        if (p->storage[i] && p->storage[i]->kind == WR_LAZY_VIEW)
            p->storage[i]->view.storage->owner = owner;
}

static weir_status lower_condition(const while_loop *p)
{
    wr_lowering *l = p->l;
    weir_builder_begin_while(l->builder);
    wr_scope *scope = wr_scope_create(l);
    wr_scope_enter(l, scope);
    values_after(p, WR_NO_INDEX, p->values);
    WR_TRY(wr_hlo_step_status(l, p->step));
    WR_TRY(wr_walk(l, p->condition, p->values, p->results));
    weir_builder_begin_body(l->builder,
                            (weir_index){wr_lazy_element(l, p->results[0]->lazy, NULL)});
    wr_value_drop(&p->results[0]);
    wr_scope_leave(l, scope);
    return WEIR_OK;
}

static weir_status add_thunks(const while_loop *p)
{
    wr_lowering *l = p->l;
    weir_index counter = {0};
    wr_lowering_annotate(l);
    if (p->trip_count != WR_NO_INDEX)
        counter = weir_builder_begin_loop(l->builder, (weir_index){p->trip_count});
    else
        WR_TRY(lower_condition(p));
    WR_TRY(wr_hlo_step_status(l, p->step));

    wr_scope *scope = wr_scope_create(l);
    wr_scope_enter(l, scope);
    hand_storage_to(p, scope);
    values_after(p, counter.id, p->values);
    WR_TRY(wr_hlo_step_status(l, p->step));
    WR_TRY(wr_walk(l, p->body, p->values, p->results));
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->storage[i])
            WR_TRY(wr_values_check_converted(l, &p->results[i], 1));
        p->lazies[i] = p->results[i]->lazy;
    }
    if (counter.id)
        write_histories(p, wr_index_with(l->pool, WEIR_OP_ADD, counter.id, 1), p->lazies);
    wr_values_assign(l, p->storage, p->results, p->count);
    wr_scope_leave(l, scope);
    hand_storage_to(p, l->scope);
    weir_builder_end(l->builder);
    return WEIR_OK;
}

static bool can_keep_history(const while_loop *p, int64_t columns)
{
    return !p->l->surveys[p->body->id].computes && wr_history_fits(p->l, p->trip_count, columns);
}

/* Gives new storage to the scalars that are not known ahead: the trip count and closed forms may
 * still read their old. Without a trip count the host waits for each test, so nothing is gained by
 * knowing any. */
static void store_scalars(const while_loop *p)
{
    wr_lowering *l = p->l;
    weir_type type = WEIR_TYPE_INVALID;
    uint32_t sharing[MAX_SHARED_HISTORY];
    uint32_t count = 0;
    for (uint32_t i = 0; i < p->count; i++) {
        if (!p->recurrences[i] ||
            (p->trip_count != WR_NO_INDEX && wr_recurrence_is_solved(p->recurrences[i])))
            continue;
        p->recurrences[i] = NULL;
        p->lazies[i] = wr_hlo_step_operand(p->step, i);
        if (count < MAX_SHARED_HISTORY && can_keep_history(p, count + 1)) {
            type = count == 0 || type == p->lazies[i]->type ? p->lazies[i]->type : WEIR_S64;
            sharing[count++] = i;
        } else {
            p->storage[i] = wr_lazy_copy(l, p->lazies[i], (wr_placement){0});
            p->step->operands[i]->holds--;
        }
    }
    wr_lazy *history = count > 0 ? wr_history_create(l, p->trip_count, count, type) : NULL;
    for (uint32_t i = 0; i < count; i++)
        p->progressions[sharing[i]] = (progression){.history = history, .column = i};
}

/* Leaves an array's storage with its first value, if the others can be had in a better way. */
static void find_progression(const while_loop *p, uint32_t leaf)
{
    progression *own = &p->progressions[leaf];
    const weir_hlo_shape *shape = p->step->leaves[leaf];
    if (p->trip_count == WR_NO_INDEX || is_pinned(p, leaf) ||
        (!own->step && !(own->is_independent && can_keep_history(p, shape->element_count))))
        return;
    if (!own->step)
        own->history = wr_history_create(p->l, p->trip_count, shape->element_count, shape->type);
    own->start = p->lazies[leaf] = p->storage[leaf];
    p->storage[leaf] = NULL;
}

static weir_status lower_loop(while_loop *p)
{
    wr_lowering *l = p->l;
    if (!p->step->carries) {
        wr_carry *carries = wr_lowering_allocate(l, p->count, sizeof *carries);
        if (!carries)
            return wr_hlo_step_status(l, p->step);
        WR_TRY(find_carries(p, carries));
        p->step->carries = carries;
    }
    p->carries = p->step->carries;
    WR_TRY(settle_arrays(p));
    WR_TRY(solve_scalars(p));
    store_scalars(p);
    for (uint32_t i = 0; i < p->count; i++)
        find_progression(p, i);
    write_histories(p, l->zero, p->lazies);
    const bool never_runs =
        p->trip_count != WR_NO_INDEX && wr_index_node(l->pool, p->trip_count)->range.high <= 0;
    if (!l->probing && !never_runs)
        WR_TRY(add_thunks(p));
    values_after(p, p->trip_count, p->step->results);
    return WEIR_OK;
}

weir_status wr_lower_while(wr_lowering *l, wr_hlo_step *step)
{
    static const weir_hlo_shape predicate = {
        .leaf_count = 1, .type = WEIR_PRED, .element_count = 1};
    const weir_hlo_instruction *instruction = step->instruction;
    WR_TRY(wr_check_same(instruction, "its operand", wr_operand_shape(instruction, 0),
                         instruction->shape));
    WR_TRY(wr_check_call(instruction, WR_HLO_WHILE_BODY, 0, 1, instruction->shape));
    WR_TRY(wr_check_call(instruction, WR_HLO_WHILE_CONDITION, 0, 1, &predicate));
    while_loop p = {
        .l = l,
        .step = step,
        .body = instruction->callees[WR_HLO_WHILE_BODY],
        .condition = instruction->callees[WR_HLO_WHILE_CONDITION],
        .count = step->result_count,
        .storage = wr_lazies_create(l, step->result_count),
        .recurrences = wr_lowering_allocate(l, step->result_count, sizeof(wr_recurrence *)),
        .progressions = wr_lowering_allocate(l, step->result_count, sizeof(progression)),
        .lazies = wr_lazies_create(l, step->result_count),
        .values = wr_values_create(l, step->result_count),
        .results = wr_values_create(l, (size_t)step->result_count + 1)};
    if (wr_lowering_failed(l))
        return wr_hlo_step_status(l, step);
    const weir_status status = lower_loop(&p);
    for (uint32_t i = 0; i < p.count; i++)
        if (p.storage[i] || p.progressions[i].start) /* Its hold was dropped when it got storage. */
            step->operands[i] = NULL;
    return status;
}
