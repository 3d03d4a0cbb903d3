/* Goes through a computation's instructions, and keeps count of the uses that are still to come. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"

#include <string.h>

wr_value **wr_values_create(wr_lowering *l, size_t count)
{
    return wr_lowering_allocate(l, count, sizeof(wr_value *));
}

wr_lazy **wr_lazies_create(wr_lowering *l, size_t count)
{
    return wr_lowering_allocate(l, count, sizeof(wr_lazy *));
}

weir_status wr_hlo_step_status(wr_lowering *l, const wr_hlo_step *step)
{
    if (!wr_lowering_failed(l))
        return WEIR_OK;
    if (!l->located) {
        const weir_status status = weir_builder_status(l->builder);
        wr_error_save(&l->builder->failure, wr_hlo_fail_in(step->instruction, status));
        l->located = true;
    }
    return weir_builder_status(l->builder);
}

weir_status wr_hlo_step_yield_leaf(wr_lowering *l, wr_hlo_step *step, uint32_t leaf, wr_lazy *lazy)
{
    const weir_hlo_shape *shape = step->leaves[leaf];
    WR_TRY(wr_hlo_step_status(l, step));
    if (!l->mapping)
        WR_TRY(wr_check_array(step->instruction, "the result", shape, shape->type, lazy->rank,
                              lazy->dimensions));
    wr_value *value = wr_value_create(l, lazy);
    if (wr_rule_of(step->instruction)->flags & WR_KEEPS_SITE) {
        value->site = step->operands[0]->site;
        value->pinned = step->operands[0]->pinned;
    }
    for (size_t i = 0; i < step->operand_count && lazy->type != shape->type; i++)
        if (step->operands[i] && step->operands[i]->widening)
            value->widening = step->operands[i]->widening;
    step->results[leaf] = value;
    return WEIR_OK;
}

weir_status wr_hlo_step_yield(wr_lowering *l, wr_hlo_step *step, wr_lazy *lazy)
{
    return wr_hlo_step_yield_leaf(l, step, 0, lazy);
}

static weir_status check_rule(const wr_lowering *l, const wr_hlo_step *step, const wr_rule *rule)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_shape *shape = instruction->shape;
    WR_TRY(wr_check_operand_count(instruction, rule->least_operands, rule->most_operands));
    for (uint32_t i = 0; i < instruction->operand_count && rule->flags & WR_TAKES_ARRAYS; i++)
        if (wr_operand_shape(instruction, i)->kind != WEIR_HLO_ARRAY)
            return wr_malformed(instruction, "operand %u is %s, but should be an array", i,
                                wr_hlo_shape_format(wr_operand_shape(instruction, i)).text);
    if (rule->flags & WR_GIVES_ARRAY && shape->kind != WEIR_HLO_ARRAY)
        return wr_malformed(instruction, "the result is %s, but should be an array",
                            wr_hlo_shape_format(shape).text);
    if (rule->flags & WR_KEEPS_TYPE && !step->computes)
        WR_TRY(wr_check_array(instruction, "the result", shape,
                              wr_operand_shape(instruction, 0)->type, shape->rank,
                              shape->dimensions));
    return rule->flags & WR_NEEDS_BITS
               ? wr_values_check_converted(l, step->operands, step->operand_count)
               : WEIR_OK;
}

static bool has_constant_operands(const wr_hlo_step *step)
{
    for (size_t i = 0; i < step->operand_count; i++)
        if (!step->operands[i]->lazy->constant)
            return false;
    return true;
}

/* An instruction that computes needs no binder if it folds, or is a convert that another
 * cancels. */
static weir_status lower_by_rule(wr_lowering *l, wr_hlo_step *step)
{
    const wr_rule *rule = wr_rule_of(step->instruction);
    const bool may_try = rule->flags & WR_ON_SCALARS;
    if (step->computes && !may_try)
        return wr_refuse_computing(l, step->instruction);
    WR_TRY(check_rule(l, step, rule));
    return rule->lower(l, step);
}

static weir_status lower_or_bind(wr_lowering *l, wr_hlo_step *step)
{
    if (!step->computes || !l->options.bind || l->whole)
        return lower_by_rule(l, step);
    if (step->instruction->opcode != WR_HLO_FUSION && has_constant_operands(step)) {
        const weir_status status = lower_by_rule(l, step);
        if (status != WEIR_UNSUPPORTED)
            return status;
    }
    if (l->probing)
        return WEIR_UNSUPPORTED;
    const weir_status status = wr_lower_bound(l, step);
    return status == WEIR_NOT_FOUND ? lower_by_rule(l, step) : status;
}

static wr_site site_of(const wr_lowering *l, const weir_hlo_instruction *instruction)
{
    uint64_t source;
    uint64_t stream;
    const weir_status status =
        weir_hlo_is_async(instruction)
            ? weir_hlo_streams_get_async(l->streams, instruction, &source, &stream)
            : weir_hlo_streams_get_sync(l->streams, instruction, &stream);
    return (wr_site){instruction,
                     status == WEIR_OK ? (uint32_t)WR_MIN(stream, UINT32_MAX) : l->site.stream};
}

static void collect(const wr_lowering *l, const wr_hlo_step *step, wr_value **to, size_t count)
{
    for (uint32_t i = 0; count > 0; i++) {
        const wr_hlo_step *operand = wr_hlo_step_of(l, step->instruction->operands[i]);
        const size_t taken = WR_MIN(count, operand->result_count - step->first);
        memcpy(to, operand->results + step->first, taken * sizeof(wr_value *));
        to += taken;
        count -= taken;
    }
}

/* Turns the one hold that each result came with into one for each use. */
static void hold_results(const wr_hlo_step *step)
{
    for (uint32_t i = 0; i < step->result_count; i++)
        step->results[i]->holds += step->uses[i] - 1;
}

/* One whose results are not needed is probed, so that it is checked all the same. */
static weir_status lower_step(wr_lowering *l, wr_hlo_step *step)
{
    for (uint32_t i = 0; i < step->result_count; i++)
        WR_TRY(wr_check_leaf(step->instruction, step->leaves[i]));
    collect(l, step, step->operands, step->operand_count);
    for (size_t i = 0; i < step->operand_count && !step->live; i++)
        step->operands[i]->holds++;

    const wr_site site = l->site;
    const bool was_probing = l->probing;
    l->probing |= !step->live;
    if (!l->whole)
        l->site = site_of(l, step->instruction);
    weir_status status = lower_or_bind(l, step);
    if (status == WEIR_UNSUPPORTED && l->probing) {
        for (uint32_t i = 0; i < step->result_count; i++)
            step->results[i] = wr_value_create(l, wr_storage_for(l, step->leaves[i]));
        status = WEIR_OK;
    }
    l->probing = was_probing;
    l->site = site;
    WR_TRY(wr_hlo_step_status(l, step));
    WR_TRY(status);
    wr_values_drop(step->operands, step->operand_count);
    hold_results(step);
    return WEIR_OK;
}

weir_status wr_walk(wr_lowering *l, const weir_hlo_computation *computation, wr_value **arguments,
                    wr_value **out_results)
{
    for (uint32_t i = 0; i < computation->parameter_count; i++) {
        const wr_hlo_step *step = wr_hlo_step_of(l, computation->parameters[i]);
        for (uint32_t leaf = 0; leaf < step->result_count; leaf++) {
            WR_TRY(wr_check_leaf(step->instruction, step->leaves[leaf]));
            step->results[leaf] = *arguments;
            *arguments++ = NULL;
        }
        hold_results(step);
    }
    for (uint32_t i = 0; i < computation->instruction_count; i++) {
        wr_hlo_step *step = l->surveys[computation->id].order[i];
        if (!wr_lowering_spend(l, 1 + step->operand_count + step->result_count))
            return wr_hlo_step_status(l, step);
        if (step->forwards)
            collect(l, step, step->results, step->result_count);
        else if (step->instruction->opcode != WR_HLO_PARAMETER)
            WR_TRY(lower_step(l, step));
    }
    const wr_hlo_step *root = wr_hlo_step_of(l, computation->root);
    memcpy(out_results, root->results, root->result_count * sizeof(wr_value *));
    return WEIR_OK;
}

weir_status wr_probe(wr_lowering *l, const weir_hlo_computation *computation, wr_value **arguments,
                     wr_value **out_results)
{
    const bool was_probing = l->probing;
    l->probing = true;
    const weir_status status = wr_walk(l, computation, arguments, out_results);
    l->probing = was_probing;
    /* The results are only inspected, so they must not keep storage from being overwritten. */
    for (uint32_t i = 0; status == WEIR_OK && i < computation->root->shape->leaf_count; i++)
        out_results[i]->holds = 0;
    return status;
}

weir_status wr_walk_elements(wr_lowering *l, const weir_hlo_computation *computation,
                             wr_lazy *const *arguments, wr_lazy **out_results)
{
    const uint32_t result_count = computation->root->shape->leaf_count;
    const wr_lazy *like = arguments[0];
    wr_value **values = wr_values_create(l, (size_t)computation->parameter_count + result_count);
    if (!values)
        return weir_builder_status(l->builder);
    wr_value **results = values + computation->parameter_count;
    for (uint32_t i = 0; i < computation->parameter_count; i++)
        values[i] = wr_value_create(l, arguments[i]);

    const weir_hlo_instruction *whole = l->whole;
    l->whole = l->site.instruction;
    l->mapping = true;
    const weir_status status = wr_walk(l, computation, values, results);
    l->mapping = false;
    l->whole = whole;
    WR_TRY(status);
    WR_TRY(wr_values_check_converted(l, results, result_count));
    for (uint32_t i = 0; i < result_count; i++)
        out_results[i] = wr_lazy_spread(l, results[i]->lazy, like->rank, like->dimensions);
    wr_values_drop(results, result_count);
    return weir_builder_status(l->builder);
}
