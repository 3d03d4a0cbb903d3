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

static weir_status visit_call_indices(const weir_thunk *thunk, wr_roots_visitor visit,
                                      void *context)
{
    const weir_call_options *call = thunk->call;
    const wr_index grid[] = {call->grid[0].id, call->grid[1].id, call->grid[2].id};
    WR_TRY(visit(context, grid, WR_COUNT(grid)));
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_operand *operand = &call->operands[i];
        const wr_index roots[] = {operand->index.id,
                                  wr_plan_slice(thunk->plan, operand->slice.id)->position};
        WR_TRY(visit(context, roots, WR_COUNT(roots)));
    }
    return WEIR_OK;
}

weir_status wr_thunk_visit_indices(const weir_thunk *thunk, wr_roots_visitor visit, void *context)
{
    const weir_plan *plan = thunk->plan;
    if (wr_thunk_is_move(thunk)) {
        const wr_move_thunk *move = &thunk->move;
        const wr_index roots[] = {
            wr_plan_slice(plan, move->dst)->position,
            wr_plan_slice(plan, move->src)->position,
            move->value,
            move->when,
            (wr_index)wr_index_node(&plan->indices, move->item)->value,
        };
        return visit(context, roots, WR_COUNT(roots));
    }
    if (wr_thunk_is_call(thunk))
        return visit_call_indices(thunk, visit, context);
    if (thunk->kind == WEIR_THUNK_WHILE)
        return visit(context, thunk->repeat.test ? &thunk->repeat.test : &thunk->repeat.trip_count,
                     1);
    if (thunk->kind == WEIR_THUNK_CONDITIONAL)
        return visit(context, &thunk->conditional.branch, 1);
    return WEIR_OK;
}
