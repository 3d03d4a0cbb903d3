#include "hal/hlo/module.h"

#include "hal/base/memory.h"
#include "hal/base/options.h"

void wr_hlo_locate_error(const weir_hlo_instruction *instruction)
{
    wr_error_prefix("%s:%u: %.200s", instruction->computation->module->file, instruction->line,
                    instruction->name);
}

weir_hlo_module *weir_hlo_module_retain(weir_hlo_module *module)
{
    return WR_RETAIN(module);
}

void weir_hlo_module_release(weir_hlo_module *module)
{
    if (!module || !wr_reference_drop(&module->references))
        return;
    wr_arena_free(&module->arena);
    free(module);
}

weir_status weir_hlo_module_describe(const weir_hlo_module *module, weir_hlo_module_info *out_info)
{
    WR_REQUIRE(module);
    const weir_hlo_module_info info = {
        .name = module->name,
        .entry = module->entry,
        .computations = module->computations,
        .computation_count = module->written_count,
        .parameter_shapes = module->parameter_shapes,
        .result_shape = module->result_shape,
    };
    return WR_WRITE_STRUCT(out_info, &info);
}

weir_status weir_hlo_computation_describe(const weir_hlo_computation *computation,
                                          weir_hlo_computation_info *out_info)
{
    WR_REQUIRE(computation);
    const weir_hlo_computation_info info = {
        .name = computation->name,
        .root = computation->root,
        .instructions = computation->instructions,
        .instruction_count = computation->instruction_count,
        .parameters = computation->parameters,
        .parameter_count = computation->parameter_count,
    };
    return WR_WRITE_STRUCT(out_info, &info);
}

weir_status weir_hlo_instruction_describe(const weir_hlo_instruction *instruction,
                                          weir_hlo_instruction_info *out_info)
{
    WR_REQUIRE(instruction);
    const wr_hlo_opcode opcode = instruction->opcode;
    const weir_hlo_instruction_info info = {
        .name = instruction->name,
        .opcode = opcode == WR_HLO_UNKNOWN ? instruction->opcode_text : wr_hlo_opcode_text(opcode),
        .shape = instruction->shape,
        .computation = instruction->computation,
        .index = instruction->position,
        .line = instruction->line,
        .operands = instruction->operands,
        .operand_count = instruction->operand_count,
        .control_predecessors = instruction->predecessors,
        .control_predecessor_count = instruction->predecessor_count,
        .callees = instruction->callees,
        .callee_count = instruction->callee_count,
        .attributes = instruction->attributes,
        .attribute_count = instruction->attribute_count,
        .parameter_number =
            opcode == WR_HLO_PARAMETER ? (int64_t)instruction->parameter_number : -1,
    };
    return WR_WRITE_STRUCT(out_info, &info);
}
