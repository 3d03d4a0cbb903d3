/* Compiles indices for the host, with their scalars bound to a run's variables. */
#include "hal/plan/steps/formula.h"

#include "hal/base/evaluate.h"
#include "hal/plan/index/program.h"

static weir_status keep_program(const wr_indices *pool, const wr_program *program, wr_arena *arena,
                                wr_formula *out_formula)
{
    weir_index_instruction *code =
        wr_arena_duplicate(arena, program->code.items, program->code.count, sizeof *code);
    const unsigned char **tables = wr_arena_allocate(arena, program->tables.count, sizeof *tables);
    if (!code || !tables)
        return WEIR_OUT_OF_MEMORY;
    for (size_t at = 0; at < program->code.count; at++) {
        if (code[at].opcode != WEIR_OPCODE_SCALAR)
            continue;
        const wr_node *variable = wr_index_node(pool, program->scalars.items[code[at].value]);
        code[at].value =
            variable->value + (variable->opcode == WR_OPCODE_PARAMETER ? WR_FIRST_PARAMETER : 0);
    }
    wr_program_tables(pool, program, tables);
    *out_formula = (wr_formula){.code = code,
                                .tables = tables,
                                .length = (uint32_t)program->code.count,
                                .result = program->outputs[0]};
    return WEIR_OK;
}

weir_status wr_formula_compile(const wr_indices *pool, wr_index index, wr_arena *arena,
                               wr_formula *out_formula)
{
    *out_formula = (wr_formula){0};
    WR_TRY(pool->status);
    if (index == WR_NO_INDEX || wr_index_is_constant(pool, index, &out_formula->constant))
        return WEIR_OK;
    wr_program program;
    WR_TRY(wr_program_compile(pool, &index, 1, wr_index_node(pool, index)->item, &program));
    const weir_status status = keep_program(pool, &program, arena, out_formula);
    wr_program_free(&program);
    return status;
}

int64_t wr_formula_run(const wr_formula *formula, const int64_t *variables, int64_t item)
{
    int64_t registers[WEIR_PROGRAM_MAX_REGISTERS];
    wr_evaluate(formula->code, formula->length, variables, formula->tables, item, registers);
    return registers[formula->result];
}
