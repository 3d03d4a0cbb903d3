/*
 * Hands an instruction that computes to the caller's binder, and adds the thunk that it asks for.
 */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"

enum {
    OPERAND_ALIGNMENT = 16
};

/* Whether a kernel can be given the view's address, and the host knows it without waiting. */
static bool can_pass(wr_lowering *l, const wr_lazy *lazy, wr_placement placement)
{
    if (!wr_lazy_is_dense(lazy, placement) || lazy->view.storage->memory != placement.memory)
        return false;
    uint64_t offsets = (uint64_t)lazy->view.offset;
    for (uint32_t i = 0; i < lazy->view.term_count; i++) {
        const wr_lazy_term *term = &lazy->view.terms[i];
        if (wr_index_node(l->pool, wr_lazy_element(l, term->index, NULL))->uses_load)
            return false;
        offsets |= (uint64_t)term->stride;
    }
    const uint64_t size = (uint64_t)lazy->count * weir_type_size(lazy->type);
    return offsets % wr_gcd(size, OPERAND_ALIGNMENT) == 0;
}

static wr_lazy *pass_operand(wr_lowering *l, wr_value *value, const weir_hlo_shape *shape)
{
    const wr_placement placement = wr_placement_of(shape, false);
    wr_lazy *lazy = value->lazy;
    if (can_pass(l, lazy, placement))
        return lazy;
    const wr_site site = l->site;
    l->site = value->site;
    wr_lazy *copy = wr_lazy_copy(l, lazy, placement);
    l->site = site;
    /* Later uses share the copy, unless that would hide what is known or where it is kept. */
    if (!lazy->constant && !wr_lazy_is_formula(lazy) && !wr_lazy_is_whole(lazy))
        wr_value_replace(l, value, copy);
    return copy;
}

/* Reads `{PATH}: (OPERAND, {PATH})` as leaves of the step's results and operands. */
static bool read_alias(wr_scanner *in, const weir_hlo_instruction *instruction, size_t *out_result,
                       size_t *out_operand)
{
    const weir_hlo_shape *shape = instruction->shape;
    uint32_t leaf;
    int64_t operand;
    if (wr_scan_shape_path(in, &shape, &leaf) != WEIR_OK || shape->kind != WEIR_HLO_ARRAY)
        return false;
    *out_result = leaf;
    if (!wr_scan_accept(in, ':') || !wr_scan_accept(in, '(') ||
        wr_scan_integer(in, &operand) != WEIR_OK || !wr_scan_accept(in, ',') || operand < 0 ||
        operand >= instruction->operand_count)
        return false;
    shape = wr_operand_shape(instruction, (uint32_t)operand);
    if (wr_scan_shape_path(in, &shape, &leaf) != WEIR_OK || shape->kind != WEIR_HLO_ARRAY)
        return false;
    *out_operand = leaf;
    for (uint32_t i = 0; i < operand; i++)
        *out_operand += wr_operand_shape(instruction, i)->leaf_count;
    return wr_scan_accept(in, ')');
}

/* The arrays that a bound instruction works on: its operands' leaves, and then its results. */
typedef struct call_arrays {
    const weir_hlo_shape **shapes;
    wr_lazy **views;
    weir_operand *operands;
} call_arrays;

/* A custom call may count on finding an operand in a result. For a fusion that is only a hint. */
static weir_status pass_aliases(wr_lowering *l, wr_hlo_step *step, const call_arrays *arrays)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const char *text = weir_hlo_attribute_text(instruction, "output_to_operand_aliasing");
    if (!text || *text != '{' || instruction->opcode != WR_HLO_CUSTOM_CALL)
        return WEIR_OK;
    wr_scanner in = wr_scanner_of(text + 1);
    for (; !wr_scan_accept(&in, '}'); wr_scan_accept(&in, ',')) {
        size_t result;
        size_t operand;
        if (!read_alias(&in, instruction, &result, &operand) || arrays->views[operand] ||
            arrays->views[step->operand_count + result] ||
            !wr_hlo_shape_compatible(step->leaves[result], arrays->shapes[operand]))
            return wr_malformed(instruction, "output_to_operand_aliasing should pair arrays of the "
                                             "same shape, each at most once");
        wr_lazy *view = wr_value_take(l, &step->operands[operand],
                                      wr_placement_of(arrays->shapes[operand], false), true);
        arrays->views[operand] = view;
        arrays->views[step->operand_count + result] = view;
    }
    return WEIR_OK;
}

/* Gives the step its results, and lists the thunk's operands. */
static weir_status pass_arrays(wr_lowering *l, wr_hlo_step *step, weir_call_options *call)
{
    const size_t count = step->operand_count + step->result_count;
    const call_arrays arrays = {wr_lowering_allocate(l, count, sizeof(weir_hlo_shape *)),
                                wr_lazies_create(l, count),
                                wr_lowering_allocate(l, count, sizeof(weir_operand))};
    if (wr_lowering_failed(l))
        return wr_hlo_step_status(l, step);
    const weir_hlo_shape **end = arrays.shapes;
    for (uint32_t i = 0; i < step->instruction->operand_count; i++)
        end = wr_shape_list_leaves(wr_operand_shape(step->instruction, i), end);
    wr_shape_list_leaves(step->instruction->shape, end);
    WR_TRY(wr_values_check_converted(l, step->operands, step->operand_count));
    WR_TRY(pass_aliases(l, step, &arrays));

    call->operands = arrays.operands;
    for (size_t i = 0; i < count; i++) {
        const weir_hlo_shape *shape = arrays.shapes[i];
        const bool is_result = i >= step->operand_count;
        wr_lazy *view = arrays.views[i];
        weir_access access = is_result ? WEIR_WRITE : WEIR_READ;
        if (view && is_result)
            access = WEIR_READ_WRITE;
        if (shape->tiling || (shape->element_bits != 0 && shape->element_bits < 8))
            return wr_hlo_fail(step->instruction, WEIR_UNSUPPORTED,
                               "it needs %s tiled or packed, and a plan's arrays are plain",
                               wr_hlo_shape_format(shape).text);
        if (!view && (is_result || shape->kind != WEIR_HLO_ARRAY))
            view = wr_storage_for(l, shape);
        else if (!view)
            view = pass_operand(l, step->operands[i], shape);
        if (is_result)
            step->results[i - step->operand_count] = wr_value_create(l, view);
        if (shape->kind == WEIR_HLO_ARRAY)
            arrays.operands[call->operand_count++] = (weir_operand){
                .slice = wr_lazy_slice(l, view, shape->type, 0, NULL), .access = access};
    }
    return wr_hlo_step_status(l, step);
}

static weir_status check_binding(const weir_hlo_instruction *instruction, weir_hlo_binding *binding)
{
    if (binding->kind == WEIR_THUNK_SEQUENCE)
        binding->kind = binding->target.kernel ? WEIR_THUNK_LAUNCH : WEIR_THUNK_FOREIGN_CALL;
    if (binding->kind != WEIR_THUNK_LAUNCH && binding->kind != WEIR_THUNK_FOREIGN_CALL)
        return wr_hlo_fail(instruction, WEIR_INVALID_ARGUMENT,
                           "the binder should answer with a launch or a foreign call, not kind %d",
                           (int)binding->kind);
    if (binding->reserved != 0)
        return wr_hlo_fail(instruction, WEIR_INVALID_ARGUMENT, "the binder set a reserved field");
    return WEIR_OK;
}

static bool has_empty_operand(const wr_lowering *l, const weir_call_options *call)
{
    for (size_t i = 0; i < call->operand_count; i++)
        if (wr_slice_size(wr_plan_slice(l->builder->plan, call->operands[i].slice.id)) == 0)
            return true;
    return false;
}

weir_status wr_lower_bound(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    if (instruction->opcode == WR_HLO_FUSION)
        WR_TRY(wr_check_call(instruction, 0, 0, instruction->operand_count, instruction->shape));
    weir_hlo_binding binding = {.struct_size = sizeof binding};
    wr_error_format(0, "the binder failed");
    weir_status status = l->options.bind(l->options.user, instruction, &binding);
    if (status != WEIR_OK)
        return wr_hlo_fail_in(instruction, status);

    weir_call_options call = {.struct_size = sizeof call,
                              .name = binding.name ? binding.name : instruction->name,
                              .target = binding.target,
                              .payload = binding.payload,
                              .payload_size = binding.payload_size,
                              .flags = binding.flags,
                              .shared_bytes = binding.shared_bytes};
    status = check_binding(instruction, &binding);
    if (status == WEIR_OK)
        status = pass_arrays(l, step, &call);
    if (status != WEIR_OK) {
        if (binding.target.release)
            binding.target.release(binding.target.user);
        return status;
    }
    wr_lowering_annotate(l);
    if (binding.kind == WEIR_THUNK_FOREIGN_CALL) {
        weir_builder_foreign_call(l->builder, &call);
        return WEIR_OK;
    }
    for (int i = 0; i < 3; i++) {
        call.grid[i] = weir_index_constant(l->builder, WR_MAX(binding.grid[i], 1));
        call.block[i] = binding.block[i];
        call.cluster[i] = binding.cluster[i];
    }
    if (binding.grid[0] == 0 && has_empty_operand(l, &call))
        call.grid[0] = weir_index_constant(l->builder, 0);
    weir_builder_launch(l->builder, &call);
    return WEIR_OK;
}
