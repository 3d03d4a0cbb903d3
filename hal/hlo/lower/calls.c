/* The opcodes that are looked through: calls, asynchronous wrappers, copies and annotations. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"

#include <string.h>

weir_status wr_lower_call(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    WR_TRY(wr_check_call(instruction, 0, 0, instruction->operand_count, instruction->shape));
    const weir_hlo_instruction *whole = l->whole;
    if (!whole && instruction->opcode == WR_HLO_FUSION)
        l->whole = instruction;
    const weir_status status = wr_walk(l, instruction->callees[0], step->operands, step->results);
    l->whole = whole;
    return status;
}

/* Gives results [first, end) no content. */
static void yield_undefined(wr_lowering *l, wr_hlo_step *step, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        const weir_hlo_shape *leaf = step->leaves[i];
        step->results[i] =
            wr_value_create(l, leaf->kind == WEIR_HLO_ARRAY
                                   ? wr_lazy_undefined(l, leaf->type, leaf->rank, leaf->dimensions)
                                   : l->nothing);
    }
}

/* Whether the results from `first` on can be the operands' leaves. */
static bool can_repeat_operands(const wr_lowering *l, const wr_hlo_step *step, uint32_t first)
{
    if (step->operand_count > step->result_count - first)
        return false;
    const weir_hlo_shape *const *leaf = step->leaves + first;
    for (uint32_t i = 0; i < step->instruction->operand_count; i++) {
        const wr_hlo_step *operand = wr_hlo_step_of(l, step->instruction->operands[i]);
        for (uint32_t k = 0; k < operand->result_count; k++)
            if (!wr_hlo_shape_compatible(*leaf++, operand->leaves[k]))
                return false;
    }
    return true;
}

/* Makes the results from `first` on the operands' leaves. One that is not needed holds nothing. */
static void repeat_operands(wr_lowering *l, wr_hlo_step *step, uint32_t first)
{
    for (uint32_t i = 0; i < step->operand_count; i++) {
        if (step->uses[first + i] > 0)
            step->results[first + i] = wr_value_clone(l, step->operands[i]);
        else
            yield_undefined(l, step, first + i, first + i + 1);
    }
}

/* A start gives its operands, the result and a context; a copy's has the result first. */
static weir_status check_start(const wr_lowering *l, const wr_hlo_step *step, uint32_t operand_part)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    if (shape->part_count < 2 || shape->parts[operand_part]->leaf_count != step->operand_count ||
        !can_repeat_operands(l, step, shape->first_leaves[operand_part]))
        return wr_malformed(step->instruction,
                            "the result is %s, but should be a tuple with its operands at %u",
                            wr_hlo_shape_format(shape).text, operand_part);
    return WEIR_OK;
}

weir_status wr_lower_async_start(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    WR_TRY(check_start(l, step, 0));
    const weir_hlo_shape *result = instruction->shape->parts[1];
    const uint32_t first = instruction->shape->first_leaves[1];
    WR_TRY(wr_check_call(instruction, 0, 0, instruction->operand_count, result));
    repeat_operands(l, step, 0);
    yield_undefined(l, step, first + result->leaf_count, step->result_count);
    return wr_walk(l, instruction->callees[0], step->operands, step->results + first);
}

/* A value has no layout until it is written somewhere, so a copy only says where it belongs. */
static weir_status yield_copy(wr_lowering *l, wr_hlo_step *step, const weir_hlo_shape *shape)
{
    const wr_hlo_step *operand = wr_hlo_step_of(l, step->instruction->operands[0]);
    WR_TRY(wr_check_same(step->instruction, "the result", shape, operand->instruction->shape));
    for (uint32_t i = 0; i < shape->leaf_count; i++) {
        wr_value *copy = wr_value_clone(l, step->operands[i]);
        copy->site = l->site;
        if (step->leaves[i]->memory_space != operand->leaves[i]->memory_space)
            copy->pinned = wr_placement_of(step->leaves[i], false).memory == WEIR_MEMORY_PINNED;
        step->results[i] = copy;
    }
    return WEIR_OK;
}

weir_status wr_lower_copy(wr_lowering *l, wr_hlo_step *step)
{
    return yield_copy(l, step, step->instruction->shape);
}

weir_status wr_lower_copy_start(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    WR_TRY(check_start(l, step, 1));
    WR_TRY(yield_copy(l, step, shape->parts[0]));
    repeat_operands(l, step, shape->first_leaves[1]);
    yield_undefined(l, step, shape->first_leaves[1] + shape->parts[1]->leaf_count,
                    step->result_count);
    return WEIR_OK;
}

/* A plan runs in order, so tokens need no thunks. */
weir_status wr_lower_token(wr_lowering *l, wr_hlo_step *step)
{
    if (step->instruction->shape->kind != WEIR_HLO_TOKEN)
        return wr_malformed(step->instruction, "the result is %s, but should be a token",
                            wr_hlo_shape_format(step->instruction->shape).text);
    yield_undefined(l, step, 0, 1);
    return WEIR_OK;
}

typedef enum built_in {
    NOT_BUILT_IN,
    ANNOTATES,
    ALLOCATES,
    CHOOSES_MEMORY,
    MOVES_TO_HOST,
    MOVES_TO_DEVICE
} built_in;

static built_in built_in_of(const weir_hlo_instruction *instruction)
{
    static const struct {
        const char *target;
        built_in kind;
    } targets[] = {
        {"AllocateBuffer", ALLOCATES},
        {"AssumeGatherIndicesInBound", ANNOTATES},
        {"CreateBuffer", ALLOCATES},
        {"InspectSharding", ANNOTATES},
        {"LayoutConstraint", ANNOTATES},
        {"MoveToDevice", MOVES_TO_DEVICE},
        {"MoveToHost", MOVES_TO_HOST},
        {"NopReturnToken", ALLOCATES},
        {"Pin", ANNOTATES},
        {"SPMDFullToShardShape", ANNOTATES},
        {"SPMDShardToFullShape", ANNOTATES},
        {"Sharding", ANNOTATES},
        {"Unpin", ANNOTATES},
        {"annotate_device_placement", CHOOSES_MEMORY},
        {"xla.sdy.FuncResultSharding", ANNOTATES},
        {"xla.sdy.GlobalToLocalShape", ANNOTATES},
        {"xla.sdy.LocalToGlobalShape", ANNOTATES},
        {"xla.sdy.PropagationBarrier", ANNOTATES},
        {"xla.sdy.ShardingGroup", ANNOTATES},
    };
    for (size_t i = 0; i < WR_COUNT(targets); i++)
        if (wr_hlo_attribute_is(instruction, "custom_call_target", targets[i].target))
            return targets[i].kind;
    return NOT_BUILT_IN;
}

bool wr_is_built_in_call(const weir_hlo_instruction *instruction)
{
    return built_in_of(instruction) != NOT_BUILT_IN;
}

static weir_status read_placement(const weir_hlo_instruction *instruction, built_in *out_kind)
{
    char *memory_kind;
    const weir_status status = weir_hlo_attribute_string(
        instruction, "frontend_attributes", "_xla_buffer_placement", &memory_kind, NULL);
    if (status == WEIR_NOT_FOUND)
        return wr_malformed(instruction, "it has no _xla_buffer_placement");
    WR_TRY(status);
    const bool on_host =
        strcmp(memory_kind, "pinned_host") == 0 || strcmp(memory_kind, "unpinned_host") == 0;
    *out_kind = on_host ? MOVES_TO_HOST : MOVES_TO_DEVICE;
    weir_free(memory_kind);
    return WEIR_OK;
}

weir_status wr_lower_custom_call(wr_lowering *l, wr_hlo_step *step)
{
    built_in kind = built_in_of(step->instruction);
    if (kind == ALLOCATES || step->result_count == 0) {
        yield_undefined(l, step, 0, step->result_count);
        return WEIR_OK;
    }
    if (kind == CHOOSES_MEMORY)
        WR_TRY(read_placement(step->instruction, &kind));
    if (step->operand_count != step->result_count || !can_repeat_operands(l, step, 0))
        return wr_hlo_fail(step->instruction, WEIR_UNSUPPORTED,
                           "on one device the result, %s, would have the shape of its operands",
                           wr_hlo_shape_format(step->instruction->shape).text);
    for (uint32_t i = 0; i < step->result_count; i++) {
        step->results[i] = wr_value_clone(l, step->operands[i]);
        if (kind != ANNOTATES)
            step->results[i]->pinned = kind == MOVES_TO_HOST;
    }
    return WEIR_OK;
}
