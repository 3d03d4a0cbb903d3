/*
 * Lowers a conditional. A result that all branches agree on, or a scalar that each can say as an
 * expression, needs no thunk. The others get storage, an operand's if a branch would update it.
 */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"
#include "hal/tensor/type.h"

typedef struct branching {
    wr_lowering *l;
    wr_hlo_step *step;
    uint32_t branch_count;
    wr_index branch;    /* The number of the one that runs, an s64. */
    wr_value *operands; /* The step's, as they were before any was moved out of the way. */
    wr_value **values;  /* Room for a branch's arguments. */
    wr_value **results; /* What each branch gave when probed, one branch after another. */
    wr_lazy **storage;  /* For each result that needs it. */
} branching;

static weir_status check_conditional(const weir_hlo_instruction *instruction)
{
    const uint32_t count = instruction->callee_count;
    const bool by_predicate = count == 2 && wr_operand_shape(instruction, 0)->type == WEIR_PRED;
    WR_TRY(wr_check_operand_count(instruction, count + 1, count + 1));
    WR_TRY(wr_check_scalar_operand(instruction, 0, by_predicate ? WEIR_PRED : WEIR_S32));
    for (uint32_t i = 0; i < count; i++)
        WR_TRY(wr_check_call(instruction, i, i + 1, 1, instruction->shape));
    return WEIR_OK;
}

/* True runs the first branch, and a number out of range the last. */
static wr_index branch_number(const branching *b, wr_index selector)
{
    wr_indices *pool = b->l->pool;
    const wr_index number = wr_index_convert(pool, selector, WEIR_S64);
    const wr_index last = wr_index_constant(pool, WEIR_S64, b->branch_count - 1);
    if (wr_index_node(pool, selector)->type == WEIR_PRED)
        return wr_index_binary(pool, WEIR_OP_SUBTRACT, last, number);
    return wr_index_select(pool, wr_index_with(pool, WEIR_OP_LT, number, 0), last,
                           wr_index_binary(pool, WEIR_OP_MINIMUM, number, last));
}

/* Gives a branch values of its own, from the operands at `*first`, and moves that past them. */
static weir_status pass_arguments(const branching *b, uint32_t branch, size_t *first)
{
    const uint32_t count = wr_operand_shape(b->step->instruction, branch + 1)->leaf_count;
    for (uint32_t i = 0; i < count; i++)
        b->values[i] = wr_value_clone(b->l, &b->operands[(*first)++]);
    return wr_hlo_step_status(b->l, b->step);
}

static wr_value **results_of(const branching *b, uint32_t branch)
{
    return b->results + (size_t)branch * b->step->result_count;
}

static weir_status probe_branches(const branching *b)
{
    size_t first = 1;
    for (uint32_t i = 0; i < b->branch_count; i++) {
        WR_TRY(pass_arguments(b, i, &first));
        WR_TRY(wr_probe(b->l, b->step->instruction->callees[i], b->values, results_of(b, i)));
    }
    return WEIR_OK;
}

static weir_status take_branch(const branching *b, uint32_t branch)
{
    wr_hlo_step *step = b->step;
    size_t first = 1;
    for (uint32_t i = 0; i < branch; i++)
        first += wr_operand_shape(step->instruction, i + 1)->leaf_count;
    WR_TRY(pass_arguments(b, branch, &first));
    wr_values_drop(step->operands, step->operand_count);
    return wr_walk(b->l, step->instruction->callees[branch], b->values, step->results);
}

/* A result's value, if it can be expressed without running a branch; else NULL. */
static wr_value *foresee(const branching *b, uint32_t leaf)
{
    wr_lowering *l = b->l;
    const wr_value *last = results_of(b, b->branch_count - 1)[leaf];
    bool agree = true;
    for (uint32_t i = 0; i < b->branch_count; i++) {
        const wr_lazy *lazy = results_of(b, i)[leaf]->lazy;
        if (lazy->probe_only && lazy->count != 0 && !l->probing)
            return NULL;
        agree &= lazy == last->lazy;
    }
    if (last->lazy->count == 0 && last->lazy != l->nothing)
        return wr_value_create(l, wr_lazy_undefined(l, b->step->leaves[leaf]->type,
                                                    last->lazy->rank, last->lazy->dimensions));
    if (agree)
        return wr_value_clone(l, last);
    if (last->lazy->count != 1 || !wr_type_is_integer(last->lazy->type))
        return NULL;
    wr_lazy *chosen = last->lazy;
    for (uint32_t i = b->branch_count - 1; i-- > 0;) {
        wr_lazy *runs =
            wr_lazy_scalar(l, wr_index_with(l->pool, WEIR_OP_EQ, b->branch, i), 0, NULL);
        chosen = wr_lazy_select(l, runs, results_of(b, i)[leaf]->lazy, chosen);
    }
    return wr_value_create(l, chosen);
}

static wr_lazy *find_storage(const branching *b, uint32_t leaf, const wr_scope *branches)
{
    wr_lowering *l = b->l;
    const weir_hlo_shape *shape = b->step->leaves[leaf];
    bool pinned = false;
    for (uint32_t i = 0; i < b->branch_count; i++)
        pinned |= results_of(b, i)[leaf]->pinned;
    const wr_placement placement = wr_placement_of(shape, pinned);
    wr_storage *origin = NULL;
    for (uint32_t i = 0; i < b->branch_count; i++) {
        const wr_lazy *result = results_of(b, i)[leaf]->lazy;
        wr_storage *old = result->type == shape->type ? wr_storage_behind(result) : NULL;
        origin = origin ? origin : old;
        if (old && !l->probing && old->memory == placement.memory && wr_storage_claim(l, old)) {
            int64_t strides[WEIR_MAX_RANK];
            wr_placement_strides(placement, shape->type, shape->rank, shape->dimensions, strides);
            old->owner = branches;
            return wr_lazy_view(l, shape->type, shape->rank, shape->dimensions,
                                &(wr_strided){.storage = old, .strides = strides});
        }
    }
    wr_lazy *fresh = wr_storage_create(l, l->site.instruction->name, WEIR_ROLE_SCRATCH, shape->type,
                                       shape->rank, shape->dimensions, placement);
    if (fresh->kind == WR_LAZY_VIEW) {
        fresh->view.storage->origin = origin;
        fresh->view.storage->owner = branches;
    }
    return fresh;
}

static weir_status add_thunks(const branching *b, wr_index selector, wr_scope *scope)
{
    wr_lowering *l = b->l;
    const wr_hlo_step *step = b->step;
    wr_lowering_annotate(l);
    weir_builder_begin_conditional(l->builder, (weir_index){selector});
    size_t first = 1;
    for (uint32_t i = 0; i < b->branch_count; i++) {
        if (i > 0)
            weir_builder_next_branch(l->builder);
        /* What one branch stores is not there for the next, so each has a scope of its own. */
        wr_scope *own = i == 0 ? scope : wr_scope_create(l);
        for (uint32_t leaf = 0; leaf < step->result_count && !wr_lowering_failed(l); leaf++)
            if (b->storage[leaf])
                b->storage[leaf]->view.storage->owner = own;
        wr_scope_enter(l, own);
        WR_TRY(pass_arguments(b, i, &first));
        WR_TRY(wr_walk(l, step->instruction->callees[i], b->values, b->results));
        for (uint32_t leaf = 0; leaf < step->result_count; leaf++)
            if (b->storage[leaf])
                WR_TRY(wr_values_check_converted(l, &b->results[leaf], 1));
        wr_values_assign(l, b->storage, b->results, step->result_count);
        wr_scope_leave(l, own);
    }
    weir_builder_end(l->builder);
    return wr_hlo_step_status(l, step);
}

static weir_status lower_branches(const branching *b, wr_index selector)
{
    wr_lowering *l = b->l;
    wr_hlo_step *step = b->step;
    bool needed = false;
    for (uint32_t i = 0; i < b->branch_count; i++)
        needed |= l->surveys[step->instruction->callees[i]->id].has_effect;
    for (uint32_t leaf = 0; leaf < step->result_count; leaf++)
        step->results[leaf] = foresee(b, leaf);
    wr_values_drop(step->operands, step->operand_count);
    wr_scope *scope = wr_scope_create(l);
    for (uint32_t leaf = 0; leaf < step->result_count; leaf++) {
        if (!step->results[leaf])
            b->storage[leaf] = find_storage(b, leaf, scope);
        needed |= !step->results[leaf];
    }
    WR_TRY(wr_hlo_step_status(l, step));
    if (needed && !l->probing)
        WR_TRY(add_thunks(b, selector, scope));
    for (uint32_t leaf = 0; leaf < step->result_count; leaf++) {
        if (!b->storage[leaf])
            continue;
        wr_storage *storage = b->storage[leaf]->view.storage;
        storage->owner = l->scope;
        step->results[leaf] = wr_value_create(l, b->storage[leaf]);
        step->results[leaf]->pinned = storage->memory == WEIR_MEMORY_PINNED;
    }
    return WEIR_OK;
}

weir_status wr_lower_conditional(wr_lowering *l, wr_hlo_step *step)
{
    WR_TRY(check_conditional(step->instruction));
    const uint32_t branch_count = step->instruction->callee_count;
    const size_t result_count = (size_t)branch_count * step->result_count;
    wr_lowering_spend(l, result_count);
    branching b = {.l = l,
                   .step = step,
                   .branch_count = branch_count,
                   .operands = wr_lowering_allocate(l, step->operand_count, sizeof(wr_value)),
                   .values = wr_values_create(l, step->operand_count),
                   .results = wr_values_create(l, result_count),
                   .storage = wr_lazies_create(l, step->result_count)};
    if (wr_lowering_failed(l))
        return wr_hlo_step_status(l, step);
    for (size_t i = 0; i < step->operand_count; i++)
        b.operands[i] = *step->operands[i];
    const wr_index selector = wr_lazy_element(l, wr_hlo_step_operand(step, 0), NULL);
    b.branch = wr_lowering_index(l, branch_number(&b, selector));
    int64_t fixed = 0;
    const bool is_fixed = wr_index_is_constant(l->pool, b.branch, &fixed);
    if (!is_fixed || !l->probing)
        WR_TRY(probe_branches(&b));
    return is_fixed ? take_branch(&b, (uint32_t)fixed) : lower_branches(&b, selector);
}
