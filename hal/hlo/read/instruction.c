/* Reads an instruction's name, shape, opcode and operands. */
#include "hal/base/arithmetic.h"
#include "hal/hlo/literal.h"
#include "hal/hlo/read/reader.h"

#include <inttypes.h>
#include <stdio.h>

static weir_status read_operation(wr_reader *r, wr_read_scope *scope,
                                  weir_hlo_instruction *instruction);

static weir_hlo_instruction *new_instruction(wr_reader *r, wr_word name)
{
    weir_hlo_instruction *instruction = wr_arena_allocate(r->arena, 1, sizeof *instruction);
    if (!instruction)
        return NULL;
    instruction->line = wr_read_line(r);
    instruction->name = wr_arena_string(r->arena, name.text, name.length);
    return instruction->name ? instruction : NULL;
}

/* Adds the get-tuple-element that `tuple#part` stands for. */
static weir_status add_element(wr_reader *r, wr_read_scope *scope, wr_word name, int64_t part,
                               const weir_hlo_instruction **tuple)
{
    weir_hlo_instruction *element = new_instruction(r, name);
    if (!element)
        return WEIR_OUT_OF_MEMORY;
    const weir_hlo_attribute attribute = {"index", strrchr(element->name, '#') + 1};
    element->opcode = WR_HLO_GET_TUPLE_ELEMENT;
    element->opcode_text = wr_hlo_opcode_text(element->opcode);
    WR_TRY(wr_hlo_shape_part((*tuple)->shape, part, &element->shape));
    element->operand_count = element->attribute_count = 1;
    element->operands = wr_arena_duplicate(r->arena, tuple, 1, sizeof *tuple);
    element->attributes = wr_arena_duplicate(r->arena, &attribute, 1, sizeof attribute);
    if (!element->operands || !element->attributes)
        return WEIR_OUT_OF_MEMORY;
    *tuple = element;
    return wr_read_add_instruction(r, scope, element);
}

weir_status wr_read_reference(wr_reader *reader, wr_read_scope *scope,
                              const weir_hlo_instruction **out_instruction)
{
    wr_scanner *in = &reader->in;
    wr_word name;
    WR_TRY(wr_scan_name(in, "an operand", &name));
    *out_instruction = wr_read_find_instruction(scope, name);
    if (!*out_instruction)
        return wr_fail(WEIR_MALFORMED, "%.*s is not defined before its use in computation %.200s",
                       WR_WORD(name), scope->computation->name);
    while (wr_scan_here(in) == '#') {
        int64_t part;
        in->at++;
        if (!wr_is_digit(wr_scan_here(in)))
            return wr_scan_fail(in, "a number straight after '#'");
        WR_TRY(wr_scan_integer(in, &part));
        name.length = (size_t)(in->at - name.text);
        const weir_hlo_instruction *known = wr_read_find_instruction(scope, name);
        if (known)
            *out_instruction = known;
        else
            WR_TRY(add_element(reader, scope, name, part, out_instruction));
    }
    return WEIR_OK;
}

/* An instruction in the place of an operand, as in negate(f32[] constant(1)). */
static weir_status read_nested(wr_reader *r, wr_read_scope *scope, const weir_hlo_shape *shape,
                               const weir_hlo_instruction **out_operand)
{
    char name[sizeof "#4294967295.4294967295"];
    const int length =
        snprintf(name, sizeof name, "#%zu.%u", scope->instructions.count, r->nesting);
    weir_hlo_instruction *instruction = new_instruction(r, (wr_word){name, (size_t)length});
    if (!instruction)
        return WEIR_OUT_OF_MEMORY;
    instruction->shape = shape;
    *out_operand = instruction;
    return read_operation(r, scope, instruction);
}

typedef enum upcoming {
    A_SHAPE,
    AN_OPCODE,
    A_NAME
} upcoming;

static upcoming look_ahead(wr_scanner in)
{
    const wr_word word = wr_scan_word(&in);
    const char next = wr_scan_peek(&in);
    if (next == '(') /* A tuple, or a buffer: b(f32[8]). */
        return word.length == 0 || wr_word_is(word, "b") ? A_SHAPE : AN_OPCODE;
    return next == '[' ? A_SHAPE : A_NAME;
}

static weir_status read_operand(wr_reader *r, wr_read_scope *scope,
                                const weir_hlo_instruction **out_operand)
{
    const weir_hlo_shape *shape = NULL;
    upcoming next = look_ahead(r->in);
    if (next == A_SHAPE) {
        WR_TRY(wr_read_shape(r, &shape));
        next = look_ahead(r->in);
    }
    if (next == AN_OPCODE)
        return read_nested(r, scope, shape, out_operand);
    WR_TRY(wr_read_reference(r, scope, out_operand));
    const weir_hlo_instruction *operand = *out_operand;
    if (shape && !wr_hlo_shape_compatible(shape, operand->shape))
        return wr_fail(WEIR_MALFORMED,
                       "shapes disagree: operand %.200s is %s here and %s on line %u",
                       operand->name, wr_hlo_shape_format(shape).text,
                       wr_hlo_shape_format(operand->shape).text, operand->line);
    return WEIR_OK;
}

weir_status wr_read_list(wr_reader *reader, wr_read_scope *scope, const char *brackets,
                         wr_item_reader read_item, const weir_hlo_instruction *const **out_items,
                         uint32_t *count)
{
    const size_t base = reader->open_operands.count;
    weir_status status;
    WR_TRY(wr_scan_expect(&reader->in, brackets[0]));
    for (; wr_scan_next_item(&reader->in, brackets[1], *count, &status); ++*count) {
        const weir_hlo_instruction *item;
        WR_TRY(read_item(reader, scope, &item));
        WR_TRY(WR_APPEND(&reader->open_operands, item));
    }
    WR_TRY(status);
    *out_items = WR_READ_POP(reader, &reader->open_operands, base);
    return *out_items ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status read_parameter_number(wr_scanner *in, weir_hlo_instruction *parameter)
{
    int64_t number;
    WR_TRY(wr_scan_expect(in, '('));
    WR_TRY(wr_scan_integer(in, &number));
    if (!wr_add(number, 0, &parameter->parameter_number))
        return wr_fail(WEIR_MALFORMED, "parameter number %" PRId64 " is out of range", number);
    return wr_scan_expect(in, ')');
}

static weir_status read_literal(wr_reader *r, weir_hlo_instruction *constant)
{
    if (wr_scan_peek(&r->in) != '(')
        return wr_scan_fail(&r->in, "'('");
    const char *const first = r->in.at + 1;
    WR_TRY(wr_scan_skip_group(&r->in));
    const wr_word text = {first, (size_t)(r->in.at - 1 - first)};
    constant->literal = wr_hlo_literal_create(r->arena, constant->shape, text);
    return constant->literal ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

/* The asynchronous opcode that a word such as "fusion-done" is short for, or WR_HLO_UNKNOWN. */
static wr_hlo_opcode short_form(wr_word word, wr_hlo_opcode *out_wrapped)
{
    static const wr_hlo_opcode steps[] = {WR_HLO_ASYNC_START, WR_HLO_ASYNC_UPDATE,
                                          WR_HLO_ASYNC_DONE};
    for (size_t i = 0; i < WR_COUNT(steps); i++) {
        const char *suffix = wr_hlo_opcode_text(steps[i]) + strlen("async");
        const size_t length = strlen(suffix);
        if (word.length > length && !memcmp(word.text + word.length - length, suffix, length)) {
            *out_wrapped = wr_hlo_opcode_from_text(word.text, word.length - length);
            return steps[i];
        }
    }
    return WR_HLO_UNKNOWN;
}

static bool is_in_flight(const weir_hlo_instruction *instruction)
{
    return instruction->opcode == WR_HLO_ASYNC_START || instruction->opcode == WR_HLO_ASYNC_UPDATE;
}

static bool has_async_shape(const weir_hlo_instruction *start)
{
    return start->shape->part_count >= 2 && start->shape->parts[0]->kind == WEIR_HLO_TUPLE;
}

/* Gives a short form its opcode. If we do not know `x` in `x-start` or `x-done`, it counts as a
 * short form only if it has the shape or the operand of one. */
static weir_status settle_short_form(weir_hlo_instruction *instruction, wr_word word,
                                     wr_hlo_opcode *out_wrapped)
{
    const wr_hlo_opcode step = short_form(word, out_wrapped);
    const wr_hlo_opcode wrapped = *out_wrapped;
    if (wrapped == WR_HLO_PARAMETER || wrapped == WR_HLO_CONSTANT ||
        (wrapped >= WR_HLO_ASYNC_DONE && wrapped <= WR_HLO_ASYNC_UPDATE))
        return wr_fail(WEIR_MALFORMED, "%s cannot be asynchronous", wr_hlo_opcode_text(wrapped));
    const bool looks_right =
        step == WR_HLO_ASYNC_START
            ? has_async_shape(instruction)
            : instruction->operand_count > 0 && is_in_flight(instruction->operands[0]);
    if (looks_right || wrapped != WR_HLO_UNKNOWN)
        instruction->opcode = step;
    return WEIR_OK;
}

static weir_status check_async(weir_hlo_instruction *instruction)
{
    if (instruction->opcode == WR_HLO_ASYNC_START && !has_async_shape(instruction))
        return wr_fail(WEIR_MALFORMED, "the shape of %s must be ((operands), result, ...), not %s",
                       instruction->opcode_text, wr_hlo_shape_format(instruction->shape).text);
    if (instruction->opcode != WR_HLO_ASYNC_UPDATE && instruction->opcode != WR_HLO_ASYNC_DONE)
        return WEIR_OK;
    if (instruction->operand_count == 0)
        return wr_fail(WEIR_MALFORMED, "%s needs its start as an operand",
                       instruction->opcode_text);
    const weir_hlo_instruction *before = instruction->operands[0];
    if (is_in_flight(before))
        instruction->start = before->opcode == WR_HLO_ASYNC_START ? before : before->start;
    instruction->callee_count = 0; /* Old releases repeat the start's. */
    return WEIR_OK;
}

static weir_status check_callees(const weir_hlo_instruction *instruction, wr_hlo_opcode opcode)
{
    const uint32_t count = instruction->callee_count;
    const char *needed = NULL;
    if ((opcode == WR_HLO_FUSION || opcode == WR_HLO_ASYNC_START) && count != 1)
        needed = "one computation, as calls=";
    else if (opcode == WR_HLO_CALL && count != 1)
        needed = "one computation, as to_apply=";
    else if (opcode == WR_HLO_CONDITIONAL && count == 0)
        needed = "its branches";
    else if (opcode == WR_HLO_WHILE &&
             (count != 2 || !weir_hlo_attribute_text(instruction, "body") ||
              !weir_hlo_attribute_text(instruction, "condition")))
        needed = "a condition= and a body=";
    if (!needed)
        return WEIR_OK;
    return wr_fail(WEIR_MALFORMED, "%.200s: %s needs %s", instruction->name,
                   instruction->opcode_text, needed);
}

static weir_status read_opcode(wr_reader *r, weir_hlo_instruction *instruction, wr_word *out_word)
{
    const wr_word word = wr_scan_word(&r->in);
    if (word.length == 0)
        return wr_scan_fail(&r->in, "an opcode");
    instruction->opcode = wr_hlo_opcode_from_text(word.text, word.length);
    instruction->opcode_text = instruction->opcode != WR_HLO_UNKNOWN
                                   ? wr_hlo_opcode_text(instruction->opcode)
                                   : wr_arena_string(r->arena, word.text, word.length);
    *out_word = word;
    return instruction->opcode_text ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status read_arguments(wr_reader *r, wr_read_scope *scope,
                                  weir_hlo_instruction *instruction)
{
    if (instruction->opcode == WR_HLO_PARAMETER)
        return read_parameter_number(&r->in, instruction);
    if (instruction->opcode == WR_HLO_CONSTANT)
        return read_literal(r, instruction);
    return wr_read_list(r, scope, "()", read_operand, &instruction->operands,
                        &instruction->operand_count);
}

/* All that follows the shape. An instruction in an operand's place has no name, nor attributes. */
static weir_status read_operation(wr_reader *r, wr_read_scope *scope,
                                  weir_hlo_instruction *instruction)
{
    if (++r->nesting > WR_HLO_MAX_TUPLE_DEPTH)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "instructions are nested more than %d deep",
                       WR_HLO_MAX_TUPLE_DEPTH);
    wr_word word;
    WR_TRY(read_opcode(r, instruction, &word));
    WR_TRY(read_arguments(r, scope, instruction));
    if (instruction->name[0] != '#')
        WR_TRY(wr_read_attributes(r, scope, instruction));
    r->nesting--;

    r->error_line = instruction->line;
    if (!instruction->shape)
        WR_TRY(wr_read_infer_shape(r, instruction));
    const bool is_known = instruction->opcode != WR_HLO_UNKNOWN;
    wr_hlo_opcode wrapped = WR_HLO_UNKNOWN;
    if (!is_known)
        WR_TRY(settle_short_form(instruction, word, &wrapped));
    WR_TRY(check_async(instruction));
    const bool wraps = !is_known && instruction->opcode == WR_HLO_ASYNC_START;
    WR_TRY(check_callees(instruction, wraps ? wrapped : instruction->opcode));
    if (wraps)
        WR_TRY(wr_read_wrap_async(r, instruction));
    r->error_line = 0;
    return wr_read_add_instruction(r, scope, instruction);
}

weir_status wr_read_instruction(wr_reader *reader, wr_read_scope *scope)
{
    const weir_hlo_instruction *root = scope->computation->root;
    const bool is_root = wr_scan_accept_word(&reader->in, "ROOT");
    if (is_root && root)
        return wr_fail(WEIR_MALFORMED, "a second ROOT: the first is on line %u", root->line);
    wr_word name;
    WR_TRY(wr_scan_name(&reader->in, "an instruction or '}'", &name));
    /* The name goes into the map at the end. In a long computation that would be a cache miss. */
    wr_map_prefetch(&scope->names, wr_hash_bytes(0, name.text, name.length));
    weir_hlo_instruction *instruction = new_instruction(reader, name);
    if (!instruction)
        return WEIR_OUT_OF_MEMORY;
    if (is_root)
        scope->computation->root = instruction;
    reader->marks_roots |= is_root;
    WR_TRY(wr_scan_expect(&reader->in, '='));
    if (look_ahead(reader->in) != AN_OPCODE)
        WR_TRY(wr_read_shape(reader, &instruction->shape));
    return read_operation(reader, scope, instruction);
}
