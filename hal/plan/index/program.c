#include "hal/plan/index/program.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/base/evaluate.h"
#include "hal/tensor/type.h"

_Static_assert(WEIR_PROGRAM_MAX_REGISTERS == 64, "the busy registers are one 64-bit word");
_Static_assert(WEIR_PROGRAM_MAX_INSTRUCTIONS > 5 * WR_MAX_PROGRAM_OPERATIONS,
               "an operation takes up to four instructions, and preparing adds a few");

/* Nodes, numbered in the order of their first use. */
typedef struct numbering {
    WR_ARRAY(wr_index) nodes;
    wr_map numbers;
} numbering;

/* A leaf is loaded again for each use, so that only operations hold a register for long. */
typedef struct compiler {
    const wr_indices *pool;
    WR_ARRAY(weir_index_instruction) code;
    wr_map uses;      /* Of each operation, those that are not yet compiled. */
    wr_map registers; /* Of each operation that is. */
    numbering scalars;
    numbering tables;
    uint64_t busy;
} compiler;

/* A select takes any value but 0 as true, so it need not compare a mask that it loads. */
static wr_node node_to_compile(const wr_indices *pool, wr_index index)
{
    wr_node node = *wr_index_node(pool, index);
    if (node.opcode != WEIR_OPCODE_SELECT)
        return node;
    const wr_node *test = wr_index_node(pool, node.operands[0]);
    int64_t value;
    if (test->opcode == WEIR_OP_NE && wr_index_is_constant(pool, test->operands[1], &value) &&
        value == 0 && wr_index_node(pool, test->operands[0])->opcode == WEIR_OPCODE_LOAD)
        node.operands[0] = test->operands[0];
    return node;
}

/* The first use of a node is also one of each of its operands. */
static weir_status add_use(compiler *state, wr_index index)
{
    const uint64_t uses = wr_map_get(&state->uses, index);
    if (uses != WR_MAP_NONE)
        return wr_map_set(&state->uses, index, uses + 1);
    const wr_node node = node_to_compile(state->pool, index);
    for (size_t i = 0; i < WR_COUNT(node.operands) && node.operands[i]; i++)
        WR_TRY(add_use(state, node.operands[i]));
    return wr_map_add(&state->uses, index, 1);
}

static void release(compiler *state, uint8_t reg)
{
    state->busy &= ~(UINT64_C(1) << reg);
}

static weir_status finish_use(compiler *state, wr_index index, uint8_t reg)
{
    const uint64_t left =
        wr_index_node(state->pool, index)->operands[0] ? wr_map_get(&state->uses, index) - 1 : 0;
    if (left == 0)
        release(state, reg);
    return wr_map_set(&state->uses, index, left);
}

/* Appends an instruction whose result goes to a free register. */
static weir_status emit(compiler *state, weir_index_instruction step, uint8_t *out_register)
{
    if (state->busy == UINT64_MAX)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "an index needs more than %d values at once",
                       WEIR_PROGRAM_MAX_REGISTERS);
    if (state->code.count == WEIR_PROGRAM_MAX_INSTRUCTIONS)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "an index has more than %d operations",
                       WR_MAX_PROGRAM_OPERATIONS);
    step.result = (uint8_t)__builtin_ctzll(~state->busy);
    state->busy |= UINT64_C(1) << step.result;
    *out_register = step.result;
    return WR_APPEND(&state->code, step);
}

/* Nodes with one key, such as the loads of one slice, share a number. */
static weir_status find_number(numbering *list, uint64_t key, wr_index index, int64_t *out_number)
{
    if (wr_map_get(&list->numbers, key) == WR_MAP_NONE) {
        WR_TRY(wr_map_add(&list->numbers, key, list->nodes.count));
        WR_TRY(WR_APPEND(&list->nodes, index));
    }
    *out_number = (int64_t)wr_map_get(&list->numbers, key);
    return WEIR_OK;
}

static weir_status compile_leaf(compiler *state, wr_index index, uint8_t *out_register)
{
    const wr_node *node = wr_index_node(state->pool, index);
    weir_index_instruction step = {WEIR_OPCODE_CONSTANT, 64, true};
    if (!wr_index_is_constant(state->pool, index, &step.value))
        step.opcode = node->opcode == WEIR_OPCODE_ITEM ? WEIR_OPCODE_ITEM : WEIR_OPCODE_SCALAR;
    if (step.opcode == WEIR_OPCODE_SCALAR)
        WR_TRY(find_number(&state->scalars, index, index, &step.value));
    return emit(state, step, out_register);
}

/* Turns a position in a table into bytes, in a register of its own. */
static weir_status scale_position(compiler *state, uint8_t position, uint8_t *out_register)
{
    weir_index_instruction step = {WEIR_OPCODE_CONSTANT, 64, true, .value = sizeof(int64_t)};
    uint8_t size;
    WR_TRY(emit(state, step, &size));
    release(state, size);
    step = (weir_index_instruction){WEIR_OP_MULTIPLY, 64, true, .a = position, .b = size};
    return emit(state, step, out_register);
}

static weir_status compile_node(compiler *state, wr_index index, uint8_t *out_register);

/* The costliest operand goes first, while the most registers are free. */
static weir_status compile_operands(compiler *state, const wr_node *node, uint8_t registers[3])
{
    size_t first = 0;
    size_t count = 1;
    for (; count < WR_COUNT(node->operands) && node->operands[count]; count++)
        if (wr_index_node(state->pool, node->operands[count])->cost >
            wr_index_node(state->pool, node->operands[first])->cost)
            first = count;
    for (size_t i = 0; i < count; i++) {
        const size_t at = (first + i) % count;
        WR_TRY(compile_node(state, node->operands[at], &registers[at]));
    }
    return WEIR_OK;
}

static weir_status compile_operation(compiler *state, wr_index index, uint8_t *out_register)
{
    const wr_node operation = node_to_compile(state->pool, index);
    const wr_node *node = &operation;
    const bool compares = node->opcode >= WEIR_OP_EQ && node->opcode <= WEIR_OP_GE;
    const weir_type type =
        compares ? wr_index_node(state->pool, node->operands[0])->type : node->type;
    uint8_t in[3] = {0};
    WR_TRY(compile_operands(state, node, in));

    weir_index_instruction step = {
        node->opcode, (uint8_t)wr_index_bits(type), wr_type_is_signed(type), .a = in[0], .b = in[1],
        .c = in[2]};
    if (node->opcode == WR_OPCODE_TABLE) {
        step.opcode = WEIR_OPCODE_LOAD;
        WR_TRY(scale_position(state, in[0], &step.a));
        release(state, step.a);
    }
    if (step.opcode == WEIR_OPCODE_LOAD)
        WR_TRY(find_number(&state->tables, (uint64_t)node->value << 8 | node->opcode, index,
                           &step.value));
    for (size_t i = 0; i < WR_COUNT(node->operands) && node->operands[i]; i++)
        WR_TRY(finish_use(state, node->operands[i], in[i]));
    WR_TRY(emit(state, step, out_register));
    return wr_map_add(&state->registers, index, *out_register);
}

static weir_status compile_node(compiler *state, wr_index index, uint8_t *out_register)
{
    if (!wr_index_node(state->pool, index)->operands[0])
        return compile_leaf(state, index, out_register);
    const uint64_t known = wr_map_get(&state->registers, index);
    if (known == WR_MAP_NONE)
        return compile_operation(state, index, out_register);
    *out_register = (uint8_t)known;
    return WEIR_OK;
}

static weir_status compile_roots(compiler *state, const wr_index *roots, uint32_t count,
                                 wr_program *program)
{
    for (uint32_t i = 0; i < count; i++) /* This use never ends, so the register is kept. */
        if (roots[i])
            WR_TRY(add_use(state, roots[i]));
    for (uint32_t i = 0; i < count; i++) {
        if (roots[i])
            WR_TRY(compile_node(state, roots[i], &program->outputs[i]));
        program->ends[i] = (uint32_t)state->code.count;
    }
    return WEIR_OK;
}

static weir_status keep_program(const compiler *state, wr_arena *arena, wr_program *out)
{
    out->length = (uint32_t)state->code.count;
    out->scalar_count = (uint32_t)state->scalars.nodes.count;
    out->table_count = (uint32_t)state->tables.nodes.count;
    out->code = wr_arena_duplicate(arena, state->code.items, out->length, sizeof *out->code);
    out->scalars =
        wr_arena_duplicate(arena, state->scalars.nodes.items, out->scalar_count, sizeof(wr_index));
    out->tables =
        wr_arena_duplicate(arena, state->tables.nodes.items, out->table_count, sizeof(wr_index));
    out->entries = wr_arena_allocate(arena, out->table_count, sizeof *out->entries);
    if (!out->code || !out->scalars || !out->tables || !out->entries)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < out->table_count; i++) {
        const wr_node *node = wr_index_node(state->pool, out->tables[i]);
        if (node->opcode == WR_OPCODE_TABLE)
            out->entries[i] = (const unsigned char *)state->pool->tables.items[node->value].entries;
    }
    return WEIR_OK;
}

weir_status wr_program_compile(const wr_indices *pool, const wr_index *roots, uint32_t count,
                               wr_arena *arena, wr_program *out_program)
{
    compiler state = {pool};
    *out_program = (wr_program){0};
    weir_status status = compile_roots(&state, roots, count, out_program);
    if (status == WEIR_OK)
        status = keep_program(&state, arena, out_program);
    free(state.code.items);
    free(state.scalars.nodes.items);
    free(state.tables.nodes.items);
    wr_map_free(&state.uses);
    wr_map_free(&state.registers);
    wr_map_free(&state.scalars.numbers);
    wr_map_free(&state.tables.numbers);
    return status;
}

int64_t wr_program_evaluate(const wr_program *program, const int64_t *scalars, int64_t item)
{
    int64_t registers[WEIR_PROGRAM_MAX_REGISTERS];
    wr_evaluate(program->code, program->length, scalars, program->entries, item, registers);
    return registers[program->outputs[0]];
}

uint64_t wr_indices_cost(const wr_indices *pool, const wr_index *roots, size_t count)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < count; i++)
        cost += wr_index_node(pool, roots[i])->cost;
    return cost;
}
