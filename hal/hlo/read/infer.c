/* Supplies a shape that was left out, where it is plainly that of an operand or made of theirs. XLA
 * always prints shapes, but people who write modules by hand often do not. */
#include "hal/base/arithmetic.h"
#include "hal/hlo/read/reader.h"

enum {
    MAX_IMPLIED_LEAVES = 1 << 20
};

/* The operand whose shape the result has, or -1. */
static int model_operand(wr_hlo_opcode opcode)
{
    static const wr_hlo_opcode like_first[] = {
        WR_HLO_ABS,         WR_HLO_ADD,
        WR_HLO_AND,         WR_HLO_CEIL,
        WR_HLO_COMPARE,     WR_HLO_COPY,
        WR_HLO_COSINE,      WR_HLO_DIVIDE,
        WR_HLO_EXPONENTIAL, WR_HLO_EXPONENTIAL_MINUS_ONE,
        WR_HLO_FLOOR,       WR_HLO_IMAG,
        WR_HLO_LOG,         WR_HLO_MAXIMUM,
        WR_HLO_MINIMUM,     WR_HLO_MULTIPLY,
        WR_HLO_NEGATE,      WR_HLO_NOT,
        WR_HLO_OPT_BARRIER, WR_HLO_OR,
        WR_HLO_POWER,       WR_HLO_REAL,
        WR_HLO_REMAINDER,   WR_HLO_REVERSE,
        WR_HLO_RSQRT,       WR_HLO_SIGN,
        WR_HLO_SINE,        WR_HLO_SQRT,
        WR_HLO_SUBTRACT,    WR_HLO_TANH,
        WR_HLO_WHILE,       WR_HLO_XOR,
    };
    for (size_t i = 0; i < WR_COUNT(like_first); i++)
        if (like_first[i] == opcode)
            return 0;
    return opcode == WR_HLO_SELECT || opcode == WR_HLO_CLAMP ? 1 : -1;
}

static weir_type result_type(wr_hlo_opcode opcode, weir_type operand)
{
    if (opcode == WR_HLO_COMPARE)
        return WEIR_PRED;
    if (opcode != WR_HLO_ABS && opcode != WR_HLO_REAL && opcode != WR_HLO_IMAG)
        return operand;
    if (operand == WEIR_C64)
        return WEIR_F32;
    return operand == WEIR_C128 ? WEIR_F64 : operand;
}

static weir_status fail_to_infer(const weir_hlo_instruction *instruction)
{
    return wr_fail(WEIR_MALFORMED, "this %.200s needs its shape written before it",
                   instruction->opcode_text);
}

/* Only a flat tuple is inferred: tuples of tuples could double in size with each line. */
static weir_status infer_tuple(wr_reader *r, weir_hlo_instruction *tuple)
{
    const size_t base = r->open_parts.count;
    for (uint32_t i = 0; i < tuple->operand_count; i++) {
        if (tuple->operands[i]->shape->kind == WEIR_HLO_TUPLE)
            return fail_to_infer(tuple);
        WR_TRY(WR_APPEND(&r->open_parts, tuple->operands[i]->shape));
    }
    return wr_read_close_tuple(r, base, &tuple->shape);
}

static weir_status infer_element(weir_hlo_instruction *element)
{
    const char *text = weir_hlo_attribute_text(element, "index");
    wr_scanner in = wr_scanner_of(text ? text : "");
    int64_t part;
    if (element->operand_count != 1 || wr_scan_integer(&in, &part) != WEIR_OK)
        return fail_to_infer(element);
    return wr_hlo_shape_part(element->operands[0]->shape, part, &element->shape);
}

static weir_status infer_shape(wr_reader *reader, weir_hlo_instruction *instruction)
{
    const wr_hlo_opcode opcode = instruction->opcode;
    if (opcode == WR_HLO_TUPLE)
        return infer_tuple(reader, instruction);
    if (opcode == WR_HLO_GET_TUPLE_ELEMENT)
        return infer_element(instruction);
    if (opcode == WR_HLO_AFTER_ALL)
        return wr_read_intern(reader, &(weir_hlo_shape){.kind = WEIR_HLO_TOKEN},
                              &instruction->shape);
    const int model = model_operand(opcode);
    if (model < 0 || (uint32_t)model >= instruction->operand_count)
        return fail_to_infer(instruction);
    instruction->shape = instruction->operands[model]->shape;
    if (instruction->shape->kind != WEIR_HLO_ARRAY)
        return WEIR_OK;
    weir_hlo_shape shape = *instruction->shape;
    shape.type = result_type(opcode, shape.type);
    return wr_read_intern(reader, &shape, &instruction->shape);
}

weir_status wr_read_infer_shape(wr_reader *reader, weir_hlo_instruction *instruction)
{
    WR_TRY(infer_shape(reader, instruction));
    /* Work is done for each array of each instruction, so short lines must not stand for many. */
    if (instruction->shape->kind == WEIR_HLO_TUPLE)
        reader->implied_leaves += instruction->shape->leaf_count;
    if (reader->implied_leaves > MAX_IMPLIED_LEAVES)
        return wr_fail(WEIR_LIMIT_EXCEEDED,
                       "the tuples whose shapes are left out hold more than %d arrays in all",
                       MAX_IMPLIED_LEAVES);
    return WEIR_OK;
}
