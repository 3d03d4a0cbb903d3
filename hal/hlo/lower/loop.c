/*
 * Lowers a while. What it carries is invariant, a scalar that is known ahead, or data that has its
 * own storage for the whole loop. If its trip count is known when it starts, it is a counted loop.
 */
#include "hal/hlo/lower/opcodes.h"

#include "hal/hlo/lower/recurrence.h"
#include "hal/plan/index/range.h"
#include "hal/tensor/type.h"

/* What the body does to one leaf, whatever its arguments are. */
typedef struct wr_carry {
    bool changes;
    bool pinned;
} wr_carry;

typedef struct loop {
    wr_lowering *l;
    wr_hlo_step *step;
    const weir_hlo_computation *body;
    const weir_hlo_computation *condition;
    uint32_t count;
    const wr_carry *carries;
    wr_lazy **storage;           /* For each leaf that is data. */
    wr_recurrence **recurrences; /* For each leaf that is a scalar and changes, until it is data. */
    wr_value **values;           /* Room for a computation's arguments, */
    wr_value **results;          /* and for its results. */
    wr_index trip_count;
} loop;

/* Makes a value for a probe, of which nothing is known. */
static wr_value *probe_value(wr_lowering *l, const weir_hlo_shape *leaf)
{
    const bool was_probing = l->probing;
    l->probing = true;
    wr_value *value = wr_value_create(l, wr_storage_for(l, leaf));
    l->probing = was_probing;
    return value;
}

static weir_status find_carries(const loop *p, wr_carry *carries)
{
    wr_lazy **before = wr_lazies_create(p->l, p->count);
    if (!before)
        return wr_hlo_step_status(p->l, p->step);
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

static bool is_pinned(const loop *p, uint32_t leaf)
{
    return p->carries[leaf].pinned || p->step->operands[leaf]->pinned;
}

static void take_storage(const loop *p, uint32_t leaf)
{
    const wr_placement placement = wr_placement_of(p->step->leaves[leaf], is_pinned(p, leaf));
    wr_value *holder = p->step->operands[leaf];
    p->storage[leaf] = wr_value_take(p->l, &holder, placement, true);
    p->recurrences[leaf] = NULL;
}

/* Gives data its storage, and stores what would else be put together again in each iteration. */
static weir_status settle_arrays(const loop *p)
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

static wr_value *scalar_value(const loop *p, uint32_t leaf, wr_index index)
{
    const weir_hlo_shape *shape = p->step->leaves[leaf];
    return wr_value_create(p->l, wr_lazy_scalar(p->l, index, shape->rank, shape->dimensions));
}

/* Probes a computation in any one iteration. */
static weir_status probe_iteration(const loop *p, const weir_hlo_computation *computation)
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
    }
    l->probing = was_probing;
    WR_TRY(wr_hlo_step_status(l, p->step));
    return wr_probe(l, computation, p->values, p->results);
}

static weir_status solve_scalars(loop *p)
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
    for (uint32_t i = 0; i < p->count; i++)
        if (p->recurrences[i])
            p->recurrences[i]->next = wr_lazy_element(l, p->results[i]->lazy, NULL);
    WR_TRY(probe_iteration(p, p->condition));
    const wr_index test = wr_lazy_element(l, p->results[0]->lazy, NULL);
    if (!l->surveys[p->condition->id].has_effect && !wr_lowering_failed(l))
        p->trip_count = wr_recurrences_solve(l, &all, test);
    return wr_hlo_step_status(l, p->step);
}

/* The values of all leaves after some iterations. */
static void values_after(const loop *p, wr_index iterations, wr_value **out_values)
{
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->recurrences[i]) {
            out_values[i] =
                scalar_value(p, i, wr_recurrence_at(p->l, p->recurrences[i], iterations));
        } else if (p->storage[i]) {
            out_values[i] = wr_value_create(p->l, p->storage[i]);
            out_values[i]->pinned = is_pinned(p, i);
        } else {
            out_values[i] = wr_value_clone(p->l, p->step->operands[i]);
        }
    }
}

static void hand_storage_to(const loop *p, const wr_scope *owner)
{
    for (uint32_t i = 0; i < p->count; i++)
        if (p->storage[i] && p->storage[i]->kind == WR_LAZY_VIEW)
            p->storage[i]->view.storage->owner = owner;
}

static weir_status lower_condition(const loop *p)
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

static weir_status add_thunks(const loop *p)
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
    for (uint32_t i = 0; i < p->count; i++)
        if (p->storage[i])
            WR_TRY(wr_values_check_converted(l, &p->results[i], 1));
    wr_values_assign(l, p->storage, p->results, p->count);
    wr_scope_leave(l, scope);
    hand_storage_to(p, l->scope);
    weir_builder_end(l->builder);
    return WEIR_OK;
}

static weir_status lower_loop(loop *p)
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
    /* Without a trip count the host waits for each test, so nothing is gained by knowing more.
     * These scalars get new storage: the trip count and closed forms may still read their old. */
    for (uint32_t i = 0; i < p->count; i++) {
        if (!p->recurrences[i] ||
            (p->trip_count != WR_NO_INDEX && wr_recurrence_is_solved(p->recurrences[i])))
            continue;
        p->storage[i] = wr_lazy_copy(l, wr_hlo_step_operand(p->step, i), (wr_placement){0});
        p->recurrences[i] = NULL;
        p->step->operands[i]->holds--;
    }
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
    loop p = {.l = l,
              .step = step,
              .body = instruction->callees[WR_HLO_WHILE_BODY],
              .condition = instruction->callees[WR_HLO_WHILE_CONDITION],
              .count = step->result_count,
              .storage = wr_lazies_create(l, step->result_count),
              .recurrences = wr_lowering_allocate(l, step->result_count, sizeof(wr_recurrence *)),
              .values = wr_values_create(l, step->result_count),
              .results = wr_values_create(l, (size_t)step->result_count + 1)};
    if (wr_lowering_failed(l))
        return wr_hlo_step_status(l, step);
    const weir_status status = lower_loop(&p);
    for (uint32_t i = 0; i < p.count; i++)
        if (p.storage[i]) /* Its hold was dropped when it got storage. */
            step->operands[i] = NULL;
    return status;
}
