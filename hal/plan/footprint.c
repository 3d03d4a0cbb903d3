#include "hal/plan/footprint.h"

#include "hal/base/error.h"
#include "hal/plan/index/analysis.h"

/* Spreads a region over the values of one term. Those of `3 * i + 1` are 3 apart. */
static void spread(const wr_indices *pool, const wr_term *term, wr_region *region)
{
    const wr_range range = wr_index_node(pool, term->clamped)->range;
    const wr_affine form = wr_index_affine_form(pool, term->clamped);
    const uint64_t width = (uint64_t)(range.high - range.low);
    uint64_t step = width;
    for (uint32_t i = 0; i < form.count; i++)
        step = wr_gcd(step, wr_magnitude(form.terms[i].factor));
    step = wr_gcd(step, wr_magnitude(form.constant % (int64_t)step - range.low % (int64_t)step));
    region->offset += range.low * term->stride;
    wr_region_repeat(region, (int64_t)(width / step) + 1, term->stride * (int64_t)step);
}

wr_region wr_slice_reach(const weir_plan *plan, const wr_slice *slice)
{
    wr_region region = wr_region_strided(slice->offset, weir_type_size(slice->type), slice->rank,
                                         slice->shape, slice->strides);
    for (uint32_t i = 0; i < slice->term_count; i++)
        spread(&plan->indices, &slice->terms[i], &region);
    return region;
}

typedef struct load_search {
    const wr_indices *pool;
    wr_access_visitor visit;
    void *context;
} load_search;

static weir_status visit_load(void *context, wr_index index)
{
    const load_search *search = context;
    const wr_node *node = wr_index_node(search->pool, index);
    if (node->opcode != WEIR_OPCODE_LOAD)
        return WEIR_OK;
    return search->visit(search->context, (uint32_t)node->value, WEIR_READ);
}

weir_status wr_loads_visit(const wr_indices *pool, const wr_index *roots, size_t count,
                           wr_access_visitor visit, void *context)
{
    load_search search = {pool, visit, context};
    for (size_t i = 0; i < count; i++)
        if (wr_index_node(pool, roots[i])->uses_load)
            return wr_index_visit(pool, roots + i, count - i, visit_load, &search);
    return WEIR_OK;
}

static weir_status visit_move(const weir_thunk *thunk, wr_access_visitor visit, void *context)
{
    const weir_plan *plan = thunk->plan;
    const wr_move_thunk *move = &thunk->move;
    const wr_index indices[] = {
        wr_plan_slice(plan, move->dst)->position,
        wr_plan_slice(plan, move->src)->position,
        move->value,
        move->when,
        (wr_index)wr_index_node(&plan->indices, move->item)->value,
    };
    WR_TRY(wr_loads_visit(&plan->indices, indices, WR_COUNT(indices), visit, context));
    if (move->src)
        WR_TRY(visit(context, move->src, WEIR_READ));
    return visit(context, move->dst, WEIR_WRITE);
}

static weir_status visit_call(const weir_thunk *thunk, wr_access_visitor visit, void *context)
{
    const weir_plan *plan = thunk->plan;
    const weir_call_options *call = thunk->call;
    const wr_index grid[] = {call->grid[0].id, call->grid[1].id, call->grid[2].id};
    WR_TRY(wr_loads_visit(&plan->indices, grid, WR_COUNT(grid), visit, context));
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_operand *operand = &call->operands[i];
        const wr_index indices[] = {operand->index.id,
                                    wr_plan_slice(plan, operand->slice.id)->position};
        WR_TRY(wr_loads_visit(&plan->indices, indices, WR_COUNT(indices), visit, context));
        if (operand->slice.id)
            WR_TRY(visit(context, operand->slice.id, operand->access));
    }
    return WEIR_OK;
}

weir_status wr_thunk_visit_accesses(const weir_thunk *thunk, wr_access_visitor visit, void *context)
{
    wr_index control = WR_NO_INDEX;
    if (wr_thunk_is_move(thunk))
        return visit_move(thunk, visit, context);
    if (wr_thunk_is_call(thunk))
        return visit_call(thunk, visit, context);
    if (thunk->kind == WEIR_THUNK_WHILE)
        control = thunk->repeat.test ? thunk->repeat.test : thunk->repeat.trip_count;
    else if (thunk->kind == WEIR_THUNK_CONDITIONAL)
        control = thunk->conditional.branch;
    return wr_loads_visit(&thunk->plan->indices, &control, 1, visit, context);
}

weir_status wr_tree_visit_accesses(const weir_thunk *thunk, wr_access_visitor visit, void *context)
{
    WR_TRY(wr_thunk_visit_accesses(thunk, visit, context));
    for (size_t i = 0; i < thunk->child_count; i++)
        WR_TRY(wr_tree_visit_accesses(thunk->children[i], visit, context));
    return WEIR_OK;
}
