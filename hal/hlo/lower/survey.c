/* Learns what does not depend on a computation's arguments: uses, effects, and what computes. */
#include "hal/hlo/lower/opcodes.h"

#include <inttypes.h>

const weir_hlo_shape **wr_shape_list_leaves(const weir_hlo_shape *shape, const weir_hlo_shape **out)
{
    if (shape->kind != WEIR_HLO_TUPLE)
        *out++ = shape;
    for (uint32_t i = 0; i < shape->part_count; i++)
        out = wr_shape_list_leaves(shape->parts[i], out);
    return out;
}

static weir_status forward_part(wr_hlo_step *step, int64_t part)
{
    const weir_hlo_instruction *instruction = step->instruction;
    WR_TRY(wr_check_operand_count(instruction, 1, 1));
    const weir_hlo_shape *tuple = wr_operand_shape(instruction, 0);
    if (part < 0 || part >= tuple->part_count)
        return wr_malformed(instruction, "its operand, %s, has no element %" PRId64,
                            wr_hlo_shape_format(tuple).text, part);
    step->first = tuple->first_leaves[part];
    return wr_check_same(instruction, "the result", instruction->shape, tuple->parts[part]);
}

static weir_status forward_whole(const weir_hlo_instruction *instruction, uint32_t operand_count)
{
    WR_TRY(wr_check_operand_count(instruction, operand_count, operand_count));
    return wr_check_same(instruction, "the result", instruction->shape,
                         wr_operand_shape(instruction, 0));
}

static weir_status forward_all(const weir_hlo_instruction *tuple)
{
    if (tuple->shape->kind != WEIR_HLO_TUPLE || tuple->shape->part_count != tuple->operand_count)
        return wr_malformed(tuple, "the result is %s, but should be a tuple of %u",
                            wr_hlo_shape_format(tuple->shape).text, tuple->operand_count);
    for (uint32_t i = 0; i < tuple->operand_count; i++)
        WR_TRY(wr_check_same(tuple, "an element of the result", tuple->shape->parts[i],
                             wr_operand_shape(tuple, i)));
    return WEIR_OK;
}

/* An asynchronous pair does its work at its start, so its end only picks out the result. */
static weir_status find_forwarding(wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    int64_t part;
    step->forwards = true;
    switch (instruction->opcode) {
    case WR_HLO_TUPLE:
        return forward_all(instruction);
    case WR_HLO_GET_TUPLE_ELEMENT:
        WR_TRY(wr_hlo_attribute_integer(instruction, "index", &part));
        return forward_part(step, part);
    case WR_HLO_COPY_DONE:
        return forward_part(step, 0);
    case WR_HLO_ASYNC_DONE:
        return forward_part(step, 1);
    case WR_HLO_ASYNC_UPDATE:
    case WR_HLO_DOMAIN:
    case WR_HLO_OPT_BARRIER:
        return forward_whole(instruction, 1);
    case WR_HLO_ADD_DEPENDENCY:
        return forward_whole(instruction, 2);
    default:
        step->forwards = false;
        return WEIR_OK;
    }
}

static bool has_effect(const weir_hlo_instruction *instruction)
{
    switch (instruction->opcode) {
    case WR_HLO_CUSTOM_CALL:
        return wr_hlo_attribute_is(instruction, "custom_call_has_side_effect", "true") &&
               !wr_is_built_in_call(instruction);
    case WR_HLO_INFEED:
    case WR_HLO_OUTFEED:
    case WR_HLO_RECV:
    case WR_HLO_RECV_DONE:
    case WR_HLO_RNG:
    case WR_HLO_RNG_GET_AND_UPDATE_STATE:
    case WR_HLO_SEND:
    case WR_HLO_SEND_DONE:
    case WR_HLO_UNKNOWN:
        return true;
    default: /* Other devices wait for a collective. */
        return weir_hlo_attribute_text(instruction, "channel_id") != NULL;
    }
}

static weir_status make_room(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    step->result_count = instruction->shape->leaf_count;
    for (uint32_t i = 0; i < instruction->operand_count && !step->forwards; i++)
        step->operand_count += wr_operand_shape(instruction, i)->leaf_count;
    wr_lowering_spend(l, step->operand_count);
    step->operands = wr_values_create(l, step->operand_count);
    step->results = wr_values_create(l, step->result_count);
    step->uses = wr_lowering_allocate(l, step->result_count, sizeof *step->uses);
    step->leaves = wr_lowering_allocate(l, step->result_count, sizeof(weir_hlo_shape *));
    if (step->leaves)
        wr_shape_list_leaves(instruction->shape, step->leaves);
    return wr_hlo_step_status(l, step);
}

static weir_status survey_step(wr_lowering *l, wr_hlo_step *step, wr_survey *survey)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const wr_rule *rule = wr_rule_of(instruction);
    WR_TRY(find_forwarding(step));
    WR_TRY(make_room(l, step));
    step->live = has_effect(instruction);
    step->updates = rule->flags & WR_UPDATES;
    bool calls_computing = false;
    for (uint32_t i = 0; i < instruction->callee_count; i++) {
        WR_TRY(wr_survey_computation(l, instruction->callees[i]));
        const wr_survey *callee = &l->surveys[instruction->callees[i]->id];
        step->live |= callee->has_effect;
        step->updates |= callee->updates;
        calls_computing |= callee->computes;
        survey->has_arrays |= callee->has_arrays;
    }
    survey->has_effect |= step->live;

    const bool is_plumbing = step->forwards || instruction->opcode == WR_HLO_PARAMETER;
    step->computes = !is_plumbing && wr_instruction_computes(l, instruction);
    step->constant = (rule->flags & WR_GIVES_ARRAY || instruction->opcode == WR_HLO_CONSTANT) &&
                     (!step->computes || rule->flags & WR_FOLDS);
    for (uint32_t i = 0; i < instruction->operand_count; i++)
        step->constant &= wr_hlo_step_of(l, instruction->operands[i])->constant;
    const bool needs_binder = calls_computing || (step->computes && !step->constant);
    step->is_anchored = needs_binder || step->updates || step->live;
    survey->computes |= needs_binder;
    survey->updates |= step->updates;
    survey->has_arrays |= !is_plumbing && !(rule->flags & WR_ON_SCALARS);
    for (uint32_t i = 0; i < step->result_count; i++)
        survey->has_arrays |= step->leaves[i]->rank != 0;
    return WEIR_OK;
}

/* Its users have been counted. */
static void count_uses(const wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    for (uint32_t i = 0; i < step->result_count; i++)
        step->live |= step->uses[i] > 0;
    uint32_t result = 0;
    for (uint32_t i = 0; i < instruction->operand_count && step->live; i++) {
        const wr_hlo_step *operand = wr_hlo_step_of(l, instruction->operands[i]);
        for (uint32_t leaf = step->first; leaf < operand->result_count; leaf++) {
            if (step->forwards && result == step->result_count)
                return;
            operand->uses[leaf] += step->forwards ? step->uses[result++] : 1;
        }
    }
}

weir_status wr_survey_computation(wr_lowering *l, const weir_hlo_computation *computation)
{
    wr_survey *survey = &l->surveys[computation->id];
    if (survey->done)
        return WEIR_OK;
    survey->done = true;
    for (uint32_t i = 0; i < computation->instruction_count; i++) {
        wr_hlo_step *step = wr_hlo_step_of(l, computation->instructions[i]);
        step->instruction = computation->instructions[i];
        WR_TRY(survey_step(l, step, survey));
    }
    const wr_hlo_step *root = wr_hlo_step_of(l, computation->root);
    for (uint32_t i = 0; i < root->result_count; i++)
        root->uses[i] = 1;
    for (uint32_t i = computation->instruction_count; i-- > 0;)
        count_uses(l, wr_hlo_step_of(l, computation->instructions[i]));
    survey->order = wr_order_steps(l, computation);
    return wr_hlo_step_status(l, root);
}
