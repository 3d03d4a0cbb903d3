/*
 * Reads attributes. All are kept as text; those that name instructions or computations are also
 * resolved.
 */
#include "hal/base/arithmetic.h"
#include "hal/hlo/read/reader.h"

enum {
    MAX_ATTRIBUTES = 256
};

typedef struct callee_attribute {
    const char *name;
    bool is_list;
    bool is_second; /* In XLA's order of an instruction's callees. */
} callee_attribute;

static const callee_attribute callee_attributes[] = {
    {"calls"},
    {"to_apply"},
    {"body"},
    {"condition", .is_second = true},
    {"true_computation"},
    {"false_computation", .is_second = true},
    {"select"},
    {"scatter", .is_second = true},
    {"branch_computations", .is_list = true},
    {"called_computations", .is_list = true},
};

static const callee_attribute *find_callee_attribute(wr_word name)
{
    for (size_t i = 0; i < WR_COUNT(callee_attributes); i++)
        if (callee_attributes[i].name[0] == name.text[0] &&
            wr_word_is(name, callee_attributes[i].name))
            return &callee_attributes[i];
    return NULL;
}

static weir_status read_name(wr_scanner *in, wr_word *out_name)
{
    *out_name = wr_scan_word(in);
    if (out_name->length == 0)
        return wr_scan_fail(in, "an attribute");
    WR_TRY(wr_scan_expect(in, '='));
    wr_scan_peek(in);
    return WEIR_OK;
}

static weir_status skip_value(wr_scanner *in, wr_word name)
{
    wr_word value;
    WR_TRY(wr_scan_value(in, &value));
    /* A scalar literal is two values, its shape and its number: literal=f32[] 1. */
    if (wr_word_is(name, "literal") && value.text[0] != '(' &&
        memmem(value.text, value.length, "[]", 2))
        return wr_scan_value(in, &value);
    return WEIR_OK;
}

weir_status wr_read_attribute(wr_reader *reader, wr_word *out_name, wr_word *out_value)
{
    WR_TRY(read_name(&reader->in, out_name));
    out_value->text = reader->in.at;
    WR_TRY(skip_value(&reader->in, *out_name));
    out_value->length = (size_t)(reader->in.at - out_value->text);
    return WEIR_OK;
}

/* A computation's name, or its instructions in braces. */
static weir_status read_callee(wr_reader *r, const weir_hlo_instruction *caller, bool is_second)
{
    wr_call call = {.caller = caller, .is_second = is_second};
    if (wr_scan_peek(&r->in) == '{') {
        weir_hlo_computation *callee;
        WR_TRY(wr_read_body(r, (wr_word){0}, &callee));
        call.callee = callee;
    } else {
        WR_TRY(wr_scan_name(&r->in, "a computation", &call.name));
    }
    return WR_APPEND(&r->open_calls, call);
}

static weir_status read_callees(wr_reader *r, const weir_hlo_instruction *caller,
                                const callee_attribute *attribute)
{
    if (!attribute->is_list)
        return read_callee(r, caller, attribute->is_second);
    weir_status status;
    WR_TRY(wr_scan_expect(&r->in, '{'));
    for (size_t i = 0; wr_scan_next_item(&r->in, '}', i, &status); i++)
        WR_TRY(read_callee(r, caller, false));
    return status;
}

static weir_status check_new(const wr_reader *r, uint32_t count, wr_word name)
{
    if (count == MAX_ATTRIBUTES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "an instruction has more than %d attributes",
                       MAX_ATTRIBUTES);
    for (size_t i = r->open_attributes.count - count; i < r->open_attributes.count; i++) {
        const char *other = r->open_attributes.items[i].name;
        if (strncmp(other, name.text, name.length) == 0 && other[name.length] == '\0')
            return wr_fail(WEIR_MALFORMED, "attribute %.*s is given twice", WR_WORD(name));
    }
    return WEIR_OK;
}

static weir_status read_one(wr_reader *r, wr_read_scope *scope, weir_hlo_instruction *instruction)
{
    wr_word name;
    WR_TRY(read_name(&r->in, &name));
    WR_TRY(check_new(r, instruction->attribute_count, name));
    const char *const value = r->in.at;
    const callee_attribute *callees = find_callee_attribute(name);
    if (callees)
        WR_TRY(read_callees(r, instruction, callees));
    else if (wr_word_is(name, "control-predecessors"))
        WR_TRY(wr_read_list(r, scope, "{}", wr_read_reference, &instruction->predecessors,
                            &instruction->predecessor_count));
    else
        WR_TRY(skip_value(&r->in, name));
    const weir_hlo_attribute attribute = {
        wr_arena_string(r->arena, name.text, name.length),
        wr_arena_string(r->arena, value, (size_t)(r->in.at - value)),
    };
    if (!attribute.name || !attribute.value)
        return WEIR_OUT_OF_MEMORY;
    instruction->attribute_count++;
    return WR_APPEND(&r->open_attributes, attribute);
}

/* Gives each of the calls from `base` up its position among the caller's callees. */
static weir_status number_callees(wr_reader *r, weir_hlo_instruction *caller, size_t base)
{
    const size_t end = r->open_calls.count;
    const weir_hlo_computation **callees = wr_arena_allocate(r->arena, end - base, sizeof *callees);
    if (!callees)
        return WEIR_OUT_OF_MEMORY;
    for (int second = 0; second <= 1; second++) {
        for (size_t i = base; i < end; i++) {
            wr_call *call = &r->open_calls.items[i];
            if (call->is_second != second)
                continue;
            call->result = &callees[caller->callee_count++];
            WR_TRY(WR_APPEND(&r->calls, *call));
        }
    }
    caller->callees = callees;
    r->open_calls.count = base;
    return WEIR_OK;
}

weir_status wr_read_attributes(wr_reader *reader, wr_read_scope *scope,
                               weir_hlo_instruction *instruction)
{
    const size_t attribute_base = reader->open_attributes.count;
    const size_t call_base = reader->open_calls.count;
    while (wr_scan_accept(&reader->in, ','))
        WR_TRY(read_one(reader, scope, instruction));
    instruction->attributes = WR_READ_POP(reader, &reader->open_attributes, attribute_base);
    if (!instruction->attributes)
        return WEIR_OUT_OF_MEMORY;
    return number_callees(reader, instruction, call_base);
}
