/* Compiles indices for the host, with their scalars bound to a run's variables. */
#include "hal/plan/steps/formula.h"

weir_status wr_formula_compile(const wr_indices *pool, wr_index index, wr_arena *arena,
                               wr_formula *out_formula)
{
    *out_formula = (wr_formula){0};
    WR_TRY(pool->status);
    if (index == WR_NO_INDEX || wr_index_is_constant(pool, index, &out_formula->constant))
        return WEIR_OK;
    const wr_program *program = &out_formula->program;
    WR_TRY(wr_program_compile(pool, &index, 1, arena, &out_formula->program));
    for (weir_index_instruction *at = program->code; at < program->code + program->length; at++) {
        if (at->opcode != WEIR_OPCODE_SCALAR)
            continue;
        const wr_node *variable = wr_index_node(pool, program->scalars[at->value]);
        at->value =
            variable->value + (variable->opcode == WR_OPCODE_PARAMETER ? WR_FIRST_PARAMETER : 0);
    }
    return WEIR_OK;
}
