#include "hal/hlo/module.h"

#include "hal/base/memory.h"
#include "hal/base/options.h"

#include <string.h>

void wr_hlo_locate_error(const weir_hlo_instruction *instruction)
{
    wr_error_prefix("%s:%u: %.200s", instruction->computation->module->file, instruction->line,
                    instruction->name);
}

weir_hlo_module *weir_hlo_retain(weir_hlo_module *module)
{
    if (module)
        wr_reference_add(&module->references);
    return module;
}

void weir_hlo_release(weir_hlo_module *module)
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
        .index = instruction->index,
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

static const weir_hlo_computation *find_computation(const weir_hlo_module *module, const char *name)
{
    for (uint32_t i = 0; i < module->written_count; i++)
        if (strcmp(module->computations[i]->name, name) == 0)
            return module->computations[i];
    return NULL;
}

weir_status weir_hlo_find(const weir_hlo_module *module, const char *computation, const char *name,
                          const weir_hlo_instruction **out_instruction)
{
    WR_REQUIRE(module);
    WR_REQUIRE(name);
    WR_REQUIRE(out_instruction);
    const weir_hlo_computation *holder =
        computation ? find_computation(module, computation) : module->entry;
    if (!holder)
        return wr_fail(WEIR_NOT_FOUND, "%s has no computation %s", module->file, computation);
    for (uint32_t i = 0; i < holder->instruction_count; i++) {
        if (strcmp(holder->instructions[i]->name, name) == 0) {
            *out_instruction = holder->instructions[i];
            return WEIR_OK;
        }
    }
    return wr_fail(WEIR_NOT_FOUND, "computation %s has no instruction %s", holder->name, name);
}
