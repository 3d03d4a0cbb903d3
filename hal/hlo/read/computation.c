/* Reads computations, and makes the hidden ones that short asynchronous forms stand for. */
#include "hal/hlo/read/reader.h"

#include <stdio.h>

static const weir_hlo_instruction *find_hashed(const wr_read_scope *scope, wr_word name,
                                               uint64_t hash)
{
    size_t cursor = 0;
    for (uint64_t at; (at = wr_map_next(&scope->names, hash, &cursor)) != WR_MAP_NONE;)
        if (wr_word_is(name, scope->instructions.items[at]->name))
            return scope->instructions.items[at];
    return NULL;
}

const weir_hlo_instruction *wr_read_find_instruction(const wr_read_scope *scope, wr_word name)
{
    return find_hashed(scope, name, wr_hash_bytes(0, name.text, name.length));
}

static weir_status append(wr_reader *r, wr_read_scope *scope, weir_hlo_instruction *instruction)
{
    instruction->computation = scope->computation;
    instruction->position = (uint32_t)scope->instructions.count;
    instruction->id = r->module->instruction_count++;
    scope->computation->parameter_count += instruction->opcode == WR_HLO_PARAMETER;
    return WR_APPEND(&scope->instructions, instruction);
}

weir_status wr_read_add_instruction(wr_reader *reader, wr_read_scope *scope,
                                    weir_hlo_instruction *instruction)
{
    const wr_word name = {instruction->name, strlen(instruction->name)};
    const uint64_t hash = wr_hash_bytes(0, name.text, name.length);
    const weir_hlo_instruction *other = find_hashed(scope, name, hash);
    if (other)
        return wr_read_fail_at(reader, instruction->line, WEIR_MALFORMED,
                               "%.*s is already defined on line %u", WR_WORD(name), other->line);
    WR_TRY(append(reader, scope, instruction));
    return wr_map_add(&scope->names, hash, instruction->position);
}

static weir_status open_scope(wr_reader *r, const char *name, uint32_t line,
                              wr_read_scope *out_scope)
{
    weir_hlo_computation *computation = wr_arena_allocate(r->arena, 1, sizeof *computation);
    if (!computation || !name)
        return WEIR_OUT_OF_MEMORY;
    *computation = (weir_hlo_computation){.name = name, .module = r->module, .line = line};
    *out_scope = (wr_read_scope){.computation = computation};
    return WEIR_OK;
}

static weir_status number_parameters(wr_reader *r, weir_hlo_computation *computation)
{
    const uint32_t count = computation->parameter_count;
    const weir_hlo_instruction **parameters =
        wr_arena_allocate(r->arena, count, sizeof *parameters);
    if (!parameters)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < computation->instruction_count; i++) {
        const weir_hlo_instruction *instruction = computation->instructions[i];
        if (instruction->opcode != WR_HLO_PARAMETER)
            continue;
        const uint32_t number = instruction->parameter_number;
        if (number >= count || parameters[number])
            return wr_read_fail_at(r, instruction->line, WEIR_MALFORMED,
                                   "parameter number %u %s: they must count from 0 to %u", number,
                                   number >= count ? "leaves a gap" : "is used twice", count - 1);
        parameters[number] = instruction;
    }
    computation->parameters = parameters;
    return WEIR_OK;
}

static weir_status finish_computation(wr_reader *r, wr_read_scope *scope)
{
    weir_hlo_computation *computation = scope->computation;
    computation->instruction_count = (uint32_t)scope->instructions.count;
    if (computation->instruction_count == 0)
        return wr_fail(WEIR_MALFORMED, "computation %.200s has no instructions", computation->name);
    computation->instructions = WR_READ_POP(r, &scope->instructions, 0);
    if (!computation->instructions)
        return WEIR_OUT_OF_MEMORY;
    if (!computation->root)
        computation->root = computation->instructions[computation->instruction_count - 1];
    return number_parameters(r, computation);
}

/* Frees the scope, and completes its computation unless `status` is a failure. */
static weir_status close_scope(wr_reader *r, wr_read_scope *scope, weir_status status)
{
    if (status == WEIR_OK)
        status = finish_computation(r, scope);
    free(scope->instructions.items);
    wr_map_free(&scope->names);
    return status;
}

static weir_status add_written(wr_reader *r, weir_hlo_computation *computation)
{
    const wr_word name = {computation->name, strlen(computation->name)};
    const weir_hlo_computation *other = wr_read_find_computation(r, name);
    if (other)
        return wr_read_fail_at(r, computation->line, WEIR_MALFORMED,
                               "computation %.*s is already defined on line %u", WR_WORD(name),
                               other->line);
    WR_TRY(WR_APPEND(&r->written, computation));
    return wr_map_add(&r->computation_names, wr_hash_bytes(0, name.text, name.length),
                      r->written.count - 1);
}

weir_status wr_read_body(wr_reader *reader, wr_word name, weir_hlo_computation **out_computation)
{
    char made_up[sizeof "#4294967295.4294967295"];
    if (name.length == 0) /* No written name has a #. */
        name = (wr_word){made_up,
                         (size_t)snprintf(made_up, sizeof made_up, "#%u.%u",
                                          reader->module->instruction_count, reader->nesting)};
    WR_TRY(wr_scan_expect(&reader->in, '{'));
    wr_read_scope scope;
    WR_TRY(open_scope(reader, wr_arena_string(reader->arena, name.text, name.length),
                      wr_read_line(reader), &scope));
    weir_status status = WEIR_OK;
    while (status == WEIR_OK && !wr_scan_accept(&reader->in, '}'))
        status = wr_read_instruction(reader, &scope);
    WR_TRY(close_scope(reader, &scope, status));
    *out_computation = scope.computation;
    return add_written(reader, scope.computation);
}

/* `(name: shape, ...) -> shape`. As in XLA, the parameters that count are the instructions. */
static weir_status read_signature(wr_reader *r, const weir_hlo_shape **out_result)
{
    weir_status status;
    for (size_t i = 0; wr_scan_next_item(&r->in, ')', i, &status); i++) {
        wr_word name;
        const weir_hlo_shape *shape;
        WR_TRY(wr_scan_name(&r->in, "a parameter's name", &name));
        wr_scan_accept(&r->in, ':');
        WR_TRY(wr_read_shape(r, &shape));
    }
    WR_TRY(status);
    if (!wr_scan_accept_text(&r->in, "->"))
        return wr_scan_fail(&r->in, "'->'");
    return wr_read_shape(r, out_result);
}

weir_status wr_read_computation(wr_reader *reader)
{
    const weir_hlo_computation *entry = reader->module->entry;
    const bool is_entry = wr_scan_accept_word(&reader->in, "ENTRY");
    if (is_entry && entry)
        return wr_fail(WEIR_MALFORMED, "a second ENTRY: the first is on line %u", entry->line);
    wr_word name = {0};
    if (wr_scan_peek(&reader->in) != '{')
        WR_TRY(wr_scan_name(&reader->in, "a computation", &name));
    const weir_hlo_shape *result = NULL;
    if (wr_scan_accept(&reader->in, '('))
        WR_TRY(read_signature(reader, &result));
    weir_hlo_computation *computation;
    WR_TRY(wr_read_body(reader, name, &computation));
    const weir_hlo_instruction *root = computation->root;
    if (result && !wr_hlo_shape_compatible(result, root->shape))
        return wr_read_fail_at(reader, root->line, WEIR_MALFORMED,
                               "shapes disagree: %.*s returns %s, but its root %.200s is %s",
                               WR_WORD(name), wr_hlo_shape_format(result).text, root->name,
                               wr_hlo_shape_format(root->shape).text);
    if (is_entry)
        reader->module->entry = computation;
    for (wr_word value; wr_scan_accept(&reader->in, ',');)
        WR_TRY(wr_read_attribute(reader, &name, &value));
    return WEIR_OK;
}

/* Adds a parameter for each of the start's operands, and then the operation itself. */
static weir_status fill_wrapper(wr_reader *r, wr_read_scope *scope,
                                const weir_hlo_instruction *start)
{
    const uint32_t count = start->operand_count;
    const size_t length = strlen(start->opcode_text) - strlen("-start");
    const char *opcode_text = wr_arena_string(r->arena, start->opcode_text, length);
    weir_hlo_instruction *made = wr_arena_allocate(r->arena, count + 1, sizeof *made);
    const weir_hlo_instruction **operands = wr_arena_allocate(r->arena, count, sizeof *operands);
    if (!opcode_text || !made || !operands)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < count; i++) {
        made[i] = (weir_hlo_instruction){.name = start->operands[i]->name,
                                         .opcode_text = wr_hlo_opcode_text(WR_HLO_PARAMETER),
                                         .opcode = WR_HLO_PARAMETER,
                                         .line = start->line,
                                         .shape = start->operands[i]->shape,
                                         .parameter_number = i};
        operands[i] = &made[i];
        WR_TRY(append(r, scope, &made[i]));
    }
    weir_hlo_instruction *root = &made[count];
    *root = *start;
    root->opcode_text = opcode_text;
    root->opcode = wr_hlo_opcode_from_text(opcode_text, length);
    root->shape = start->shape->parts[1];
    root->operands = operands;
    root->predecessor_count = 0;
    return append(r, scope, root);
}

weir_status wr_read_wrap_async(wr_reader *reader, weir_hlo_instruction *start)
{
    const weir_hlo_computation **callees = wr_arena_allocate(reader->arena, 1, sizeof *callees);
    if (!callees)
        return WEIR_OUT_OF_MEMORY;
    wr_read_scope scope;
    WR_TRY(open_scope(reader, start->name, start->line, &scope));
    WR_TRY(close_scope(reader, &scope, fill_wrapper(reader, &scope, start)));
    callees[0] = scope.computation;
    start->callees = callees;
    start->callee_count = 1;
    return WR_APPEND(&reader->hidden, scope.computation);
}
