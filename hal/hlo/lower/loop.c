/*
 * Lowers a while. If its trip count is known when it starts, it is a counted loop. What it carries
 * is invariant, a formula in its counter, a scalar with an element for each iteration, or data that
 * has its own storage for the whole loop.
 */
#include "hal/hlo/lower/opcodes.h"

#include "hal/hlo/lower/recurrence.h"
#include "hal/plan/index/range.h"
#include "hal/tensor/type.h"

/* Limits on a history: its rows, if their number is known and if it is only bounded. */
enum {
    MAX_HISTORY = 1 << 24,
    MAX_PADDED_HISTORY = 1 << 16,
    MAX_HISTORY_COLUMNS = 6
};

/* What the body does to one leaf, whatever its arguments are. */
typedef struct wr_carry {
    bool changes;
    bool pinned;
} wr_carry;

/* A leaf that changes, but that no iteration overwrites, so that more of the loop can be fused. */
typedef struct progression {
    wr_lazy *start; /* Of an array of integers that gains */
    wr_lazy *step;  /* this in each iteration. */
    bool in_history;
    int64_t column;
} progression;

typedef struct loop {
    wr_lowering *l;
    wr_hlo_step *step;
    const weir_hlo_computation *body;
    const weir_hlo_computation *condition;
    uint32_t count;
    const wr_carry *carries;
    wr_lazy **storage;           /* For each leaf that is data. */
    wr_recurrence **recurrences; /* For each leaf that is a scalar and changes, until it is data. */
    progression *progressions;
    /* A row of scalars that are not known ahead, for each iteration and for after the last. */
    wr_lazy *history;
    wr_lazy **probed;   /* The arguments of the latest probe. */
    wr_value **values;  /* Room for a computation's arguments, */
    wr_value **results; /* and for its results. */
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
    wr_lazy **before = p->probed;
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
        p->probed[i] = p->values[i]->lazy;
    }
    l->probing = was_probing;
    WR_TRY(wr_hlo_step_status(l, p->step));
    return wr_probe(l, computation, p->values, p->results);
}

/* What the body, which has just been probed, adds to an array in every iteration; or NULL. */
static wr_lazy *find_step(const loop *p, uint32_t leaf)
{
    const wr_lazy *next = p->results[leaf]->lazy;
    if (!p->storage[leaf] || next->kind != WR_LAZY_OPERATED || next->type == WEIR_PRED ||
        (next->opcode != WEIR_OP_ADD && next->opcode != WEIR_OP_SUBTRACT))
        return NULL;
    const bool is_second = next->opcode == WEIR_OP_ADD && next->operands[1] == p->probed[leaf];
    wr_lazy *step = next->operands[!is_second];
    if (next->operands[is_second] != p->probed[leaf] || step->probe_only)
        return NULL;
    return next->opcode == WEIR_OP_ADD ? step : wr_lazy_operate(p->l, WEIR_OP_NEGATE, step, NULL);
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
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->recurrences[i])
            p->recurrences[i]->next = wr_lazy_element(l, p->results[i]->lazy, NULL);
        p->progressions[i].step = find_step(p, i);
    }
    WR_TRY(probe_iteration(p, p->condition));
    const wr_index test = wr_lazy_element(l, p->results[0]->lazy, NULL);
    if (!l->surveys[p->condition->id].has_effect && !wr_lowering_failed(l))
        p->trip_count = wr_recurrences_solve(l, &all, test);
    return wr_hlo_step_status(l, p->step);
}

/* Some columns of the history's row for after some iterations. */
static wr_lazy *history_at(const loop *p, wr_lazy *history, wr_index iterations, int64_t first,
                           int64_t count)
{
    if (wr_lowering_failed(p->l))
        return p->l->nothing;
    const wr_axis_map map[] = {
        {.index = wr_lazy_scalar(p->l, iterations, 0, NULL), .limit = history->dimensions[0] - 1},
        {.start = first, .step = 1}};
    return wr_lazy_target(p->l, history, 1, &count, map);
}

/* Writes a row in one thunk, so that scalars that depend on each other are still one launch. */
static void write_history(const loop *p, wr_index iterations, wr_value *const *values)
{
    wr_lowering *l = p->l;
    wr_lazy **parts = wr_lazies_create(l, p->count);
    wr_storage *alias = wr_lowering_allocate(l, 1, sizeof *alias);
    if (!parts || !alias)
        return;
    uint32_t count = 0;
    for (uint32_t i = 0; i < p->count; i++)
        if (p->progressions[i].in_history)
            parts[count++] = wr_lazy_spread(l, wr_lazy_cast(l, values[i]->lazy, p->history->type),
                                            1, &(int64_t){1});
    /* The values read only the row before. Under another name, they are not copied aside. */
    wr_strided rows = p->history->view;
    *alias = *rows.storage;
    rows.storage = alias;
    wr_lazy *history = wr_lazy_view(l, p->history->type, 2, p->history->dimensions, &rows);
    if (!wr_lowering_failed(l))
        wr_lazy_write(l, history_at(p, history, iterations, 0, count),
                      wr_lazy_join(l, parts, count, 0));
}

static wr_lazy *progression_at(const loop *p, uint32_t leaf, wr_index iterations)
{
    wr_lowering *l = p->l;
    const progression *own = &p->progressions[leaf];
    const weir_hlo_shape *shape = p->step->leaves[leaf];
    if (own->in_history) {
        wr_lazy *entry = history_at(p, p->history, iterations, own->column, 1);
        return wr_lazy_spread(l, wr_lazy_cast(l, entry, shape->type), shape->rank,
                              shape->dimensions);
    }
    wr_lazy *count = wr_lazy_scalar(l, iterations, 0, NULL);
    wr_lazy *gained =
        wr_lazy_operate(l, WEIR_OP_MULTIPLY, own->step, wr_lazy_cast(l, count, shape->type));
    return wr_lazy_operate(l, WEIR_OP_ADD, own->start, gained);
}

/* The values of all leaves after some iterations. */
static void values_after(const loop *p, wr_index iterations, wr_value **out_values)
{
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->recurrences[i]) {
            out_values[i] =
                scalar_value(p, i, wr_recurrence_at(p->l, p->recurrences[i], iterations));
        } else if (p->progressions[i].start || p->progressions[i].in_history) {
            out_values[i] = wr_value_create(p->l, progression_at(p, i, iterations));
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
    if (p->history)
        write_history(p, wr_index_with(l->pool, WEIR_OP_ADD, counter.id, 1), p->results);
    wr_values_assign(l, p->storage, p->results, p->count);
    wr_scope_leave(l, scope);
    hand_storage_to(p, l->scope);
    weir_builder_end(l->builder);
    return WEIR_OK;
}

/* Gives new storage to the scalars that are not known ahead: the trip count and closed forms may
 * still read their old. Without a trip count the host waits for each test, so nothing is gained by
 * knowing any. */
static void store_scalars(loop *p)
{
    wr_lowering *l = p->l;
    const wr_range trips = wr_index_node(l->pool, p->trip_count)->range;
    const bool keeps_history =
        !l->surveys[p->body->id].computes && trips.high >= 2 &&
        trips.high <= (trips.low == trips.high ? MAX_HISTORY : MAX_PADDED_HISTORY);
    weir_type type = WEIR_TYPE_INVALID;
    int64_t columns = 0;
    for (uint32_t i = 0; i < p->count; i++) {
        if (!p->recurrences[i] ||
            (p->trip_count != WR_NO_INDEX && wr_recurrence_is_solved(p->recurrences[i])))
            continue;
        p->recurrences[i] = NULL;
        if (keeps_history && columns < MAX_HISTORY_COLUMNS) {
            type = columns == 0 || type == p->step->leaves[i]->type ? p->step->leaves[i]->type
                                                                    : WEIR_S64;
            p->progressions[i] = (progression){.in_history = true, .column = columns++};
        } else {
            p->storage[i] = wr_lazy_copy(l, wr_hlo_step_operand(p->step, i), (wr_placement){0});
            p->step->operands[i]->holds--;
        }
    }
    if (columns == 0)
        return;
    p->history = wr_storage_create(l, l->site.instruction->name, WEIR_ROLE_SCRATCH, type, 2,
                                   (int64_t[]){trips.high + 1, columns}, (wr_placement){0});
    write_history(p, l->zero, p->step->operands);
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
    store_scalars(p);
    for (uint32_t i = 0; i < p->count; i++) {
        if (p->trip_count != WR_NO_INDEX && p->progressions[i].step && !is_pinned(p, i)) {
            p->progressions[i].start = p->storage[i];
            p->storage[i] = NULL;
        }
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
              .progressions = wr_lowering_allocate(l, step->result_count, sizeof(progression)),
              .probed = wr_lazies_create(l, step->result_count),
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
