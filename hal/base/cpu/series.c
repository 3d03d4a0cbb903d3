/*
 * Most offsets rise in even steps along a row of an array, and an operation on such a series costs
 * the same for any number of items. So a strip ends where a long row does. Any other series is
 * listed, and an operation on it is one of the loops of list.h.
 *
 * Short rows share a strip. What rises evenly along each is worked out for the rows' first items
 * alone, and is spread over the others only for an operation that needs them all.
 */
#include "hal/base/cpu/series.h"

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/list.h"

#include <string.h>

/* A call that passes series in memory costs more than most operations do. */
#define INLINE static inline __attribute__((always_inline))
#define WR_EVALUATOR INLINE
#include "hal/base/evaluate.h"

enum {
    MIN_STRIP = 64 /* Fewer items are not worth a strip of their own. */
};

INLINE int64_t *list_of(wr_series_registers *r, unsigned number)
{
    return r->room + number * r->capacity;
}

INLINE wr_series get(const wr_series_registers *r, unsigned number)
{
    return (wr_series){r->values[number], r->first[number], r->step[number]};
}

INLINE void put(wr_series_registers *r, unsigned number, wr_series series)
{
    r->values[number] = series.values;
    r->first[number] = series.first;
    r->step[number] = series.step;
    r->by_rows &= ~(UINT64_C(1) << number);
}

INLINE int64_t apply_at(weir_index_instruction step, wr_series x, wr_series y, int64_t i)
{
    return wr_apply(step.opcode, step.bits, step.is_signed, wr_series_at(x, i), wr_series_at(y, i));
}

/* Whether x < y is the same for all items. Two straight lines cross only once. */
INLINE bool keep_order(wr_series x, wr_series y, bool is_signed, int64_t count)
{
    const int64_t last_x = wr_series_at(x, count - 1), last_y = wr_series_at(y, count - 1);
    return (is_signed || (x.first | y.first | last_x | last_y) >= 0) &&
           (x.first < y.first) == (last_x < last_y);
}

/* Whether x / y is the same for all items, once the strip is cut at the end of a long row. */
INLINE bool keep_quotient(wr_series x, wr_series y, int64_t *count)
{
    const uint64_t pace = wr_magnitude(x.step);
    if (y.step != 0 || y.first <= 0 || (x.first | wr_series_at(x, *count - 1)) < 0 ||
        (uint64_t)y.first / MIN_STRIP < pace)
        return false;
    const int64_t within = x.first - (int64_t)wr_quotient(x.first, y.first, true) * y.first;
    const int64_t left = x.step > 0 ? y.first - 1 - within : within;
    *count = WR_MIN(*count, (int64_t)wr_quotient(left, (int64_t)pace, false) + 1);
    return true;
}

/* Whether it only adds or negates its operands, apart from wrapping. */
INLINE bool is_sum(weir_index_instruction step)
{
    return step.opcode == WEIR_OPCODE_CONVERT || step.opcode == WEIR_OP_NEGATE ||
           step.opcode == WEIR_OP_NOT || step.opcode == WEIR_OP_ADD ||
           step.opcode == WEIR_OP_SUBTRACT;
}

/* Whether an operation on series in even steps, not both constant, gives another, unless it wraps.
 */
INLINE bool stays_even(weir_index_instruction step, wr_series x, wr_series y, int64_t *count)
{
    switch (step.opcode) {
    case WEIR_OP_MULTIPLY:
        return x.step == 0 || y.step == 0;
    case WEIR_OP_DIVIDE:
    case WEIR_OP_REMAINDER:
        return keep_quotient(x, y, count);
    case WEIR_OP_MINIMUM:
    case WEIR_OP_MAXIMUM:
    case WEIR_OP_LT:
    case WEIR_OP_GE:
        return keep_order(x, y, step.is_signed, *count);
    case WEIR_OP_GT:
    case WEIR_OP_LE:
        return keep_order(y, x, step.is_signed, *count);
    case WEIR_OP_EQ:
    case WEIR_OP_NE:
        return keep_order(x, y, step.is_signed, *count) && keep_order(y, x, step.is_signed, *count);
    default:
        return is_sum(step);
    }
}

/* Works an operation out from the first two items alone, if they decide the rest. */
INLINE bool extrapolate(weir_index_instruction step, wr_series x, wr_series y, int64_t *count,
                        wr_series *out)
{
    if (x.values || y.values)
        return false;
    const bool varies = (x.step | y.step) != 0;
    if (varies && !stays_even(step, x, y, count))
        return false;
    *out = (wr_series){.first = apply_at(step, x, y, 0)};
    int64_t last;
    return !varies || *count == 1 ||
           (wr_subtract(apply_at(step, x, y, 1), out->first, &out->step) &&
            wr_multiply(out->step, *count - 1, &last) && wr_add(last, out->first, &last) &&
            last == wr_wrap((uint64_t)last, step.bits, step.is_signed));
}

/* Writes out the operands that are even and not constant, each in the room of its register. */
INLINE void list_operands(wr_series_registers *r, weir_index_instruction step, wr_series *in,
                          int64_t count)
{
    const uint8_t numbers[] = {step.a, step.b, step.c};
#pragma GCC unroll 3
    for (size_t i = 0; i < WR_COUNT(numbers); i++) {
        if (in[i].step == 0)
            continue;
        int64_t *list = list_of(r, numbers[i]);
        wr_list_spread(&(wr_series_rows){{.first = in[i].first}, in[i].step}, count, list, count);
        in[i] = (wr_series){.values = list};
    }
}

/* Carries out an operation on `*count` values of each operand. It may lower that count. */
INLINE wr_series operate(const weir_descriptor_program *program, wr_series_registers *r,
                         weir_index_instruction step, wr_series *in, int64_t *count)
{
    const unsigned char *const *tables = program->tables.address;
    const wr_series x = in[0];
    int64_t *list = list_of(r, step.result);
    wr_series result;
    if (step.opcode == WEIR_OPCODE_LOAD) {
        if (wr_series_is_constant(x))
            return (wr_series){
                .first = wr_load_integer(tables[step.value] + x.first, step.bits, step.is_signed)};
        wr_list_load(step, tables[step.value], &(wr_series_rows){x, x.step}, x.values ? 1 : *count,
                     list, *count);
    } else if (step.opcode == WEIR_OPCODE_SELECT) {
        result = x.first != 0 ? in[1] : in[2];
        if (wr_series_is_constant(x) && (!result.values || result.values == list))
            return result;
        list_operands(r, step, in, *count);
        wr_list_select(in, list, *count);
    } else {
        if (extrapolate(step, x, in[1], count, &result))
            return result;
        list_operands(r, step, in, *count);
        wr_list_apply(step, in, list, *count);
    }
    return (wr_series){.values = list};
}

INLINE bool is_by_rows(const wr_series_registers *r, unsigned number)
{
    return r->by_rows >> number & 1;
}

INLINE int64_t row_count(const wr_series_registers *r)
{
    return (int64_t)((uint32_t)(r->count + r->columns - 1) / (uint32_t)r->columns);
}

INLINE bool get_rows(const wr_series_registers *r, unsigned number, wr_series_rows *out)
{
    *out = (wr_series_rows){get(r, number), r->step[number]};
    if (!is_by_rows(r, number))
        return !out->starts.values && wr_multiply(out->across, r->columns, &out->starts.step);
    out->across = r->across[number];
    return true;
}

/* Rows that carry on from each other are one even series again, unless that overflows. */
INLINE void put_rows(wr_series_registers *r, unsigned number, wr_series_rows series)
{
    int64_t rise;
    if (!series.starts.values && wr_multiply(series.across, r->columns, &rise) &&
        rise == series.starts.step && wr_multiply(series.across, r->count - 1, &rise) &&
        wr_add(series.starts.first, rise, &rise)) {
        put(r, number, (wr_series){.first = series.starts.first, .step = series.across});
        return;
    }
    put(r, number, series.starts);
    r->across[number] = series.across;
    r->by_rows |= UINT64_C(1) << number;
}

/* Moves a list of the rows' starts out of its register, whose room is to hold all the items. */
INLINE wr_series set_aside(wr_series_registers *r, wr_series starts)
{
    if (starts.values)
        starts.values = memcpy(r->aside, starts.values, (size_t)row_count(r) * sizeof *r->aside);
    return starts;
}

/* Lists all the items of a register that is by rows. */
INLINE void spread(wr_series_registers *r, unsigned number)
{
    const wr_series_rows series = {set_aside(r, get(r, number)), r->across[number]};
    int64_t *list = list_of(r, number);
    wr_list_spread(&series, r->columns, list, r->count);
    put(r, number, (wr_series){.values = list});
}

INLINE bool divides(weir_index_instruction step)
{
    return step.opcode == WEIR_OP_DIVIDE || step.opcode == WEIR_OP_REMAINDER;
}

/* The first division of consecutive items by a small constant gives a strip its rows. A strip that
 * begins within a row ends with it, so that the next does not. */
INLINE void find_rows(wr_series_registers *r, wr_series x, wr_series y)
{
    if (x.values || x.step != 1 || x.first < 0 || !wr_series_is_constant(y) || y.first < 2 ||
        y.first > r->count / 2)
        return;
    const int64_t within = x.first % y.first;
    /* Spreading writes whole vectors, and so past the end of a row that has a part of one. */
    const int64_t most =
        WR_MIN(r->count, r->capacity - (y.first % WR_LIST_WIDTH != 0) * WR_LIST_WIDTH);
    r->count = within != 0 ? y.first - within : most - most % y.first;
    r->columns = within != 0 ? 1 : y.first;
}

/* Whether x / y is the same along each row. */
INLINE bool has_whole_rows(const wr_series_registers *r, unsigned number, wr_series y)
{
    const wr_series x = get(r, number);
    return !is_by_rows(r, number) && x.step == 1 && x.first >= 0 && x.first % r->columns == 0 &&
           y.first > 0 && y.first % r->columns == 0;
}

/* Whether an operation's result rises evenly along each row, and by how much. */
INLINE bool find_across(const wr_series_registers *r, weir_index_instruction step, wr_series_rows a,
                        wr_series_rows b, int64_t *out)
{
    *out = 0;
    if ((a.across | b.across) == 0)
        return true;
    if (step.opcode == WEIR_OPCODE_LOAD || step.opcode == WEIR_OPCODE_SELECT)
        return false;
    const bool is_fixed[2] = {wr_series_is_constant(a.starts), wr_series_is_constant(b.starts)};
    const wr_series x = {.first = a.starts.first, .step = a.across};
    const wr_series y = {.first = b.starts.first, .step = b.across};
    if (divides(step)) {
        *out = step.opcode == WEIR_OP_REMAINDER;
        return is_fixed[1] && y.step == 0 && has_whole_rows(r, step.a, y);
    }
    const bool scales = step.opcode == WEIR_OP_MULTIPLY &&
                        ((is_fixed[0] && x.step == 0) || (is_fixed[1] && y.step == 0));
    if (!scales && !is_sum(step))
        return false;
    /* These are even in arithmetic that wraps at 64 bits. A narrower type must not wrap. */
    const uint64_t start = (uint64_t)apply_at(step, x, y, 0);
    *out = (int64_t)((uint64_t)apply_at(step, x, y, 1) - start);
    int64_t last;
    return step.bits == 64 ||
           (is_fixed[0] && is_fixed[1] && wr_multiply(*out, r->columns - 1, &last) &&
            wr_add(last, (int64_t)start, &last) &&
            last == wr_wrap((uint64_t)last, step.bits, step.is_signed));
}

INLINE void load_rows(const weir_descriptor_program *program, wr_series_registers *r,
                      weir_index_instruction step)
{
    const unsigned char *const *tables = program->tables.address;
    const wr_series_rows at = {set_aside(r, get(r, step.a)), r->across[step.a]};
    wr_list_load(step, tables[step.value], &at, r->columns, list_of(r, step.result), r->count);
    put(r, step.result, (wr_series){.values = list_of(r, step.result)});
}

/* Replaces the operands by the starts of their rows, if those decide the result's other items. */
INLINE bool take_row_starts(const wr_series_registers *r, weir_index_instruction step,
                            wr_series *in, int64_t *out_across)
{
    const unsigned count = wr_operand_count(step.opcode);
    wr_series_rows x, y = {0}, z = {0};
    if (!get_rows(r, step.a, &x) || (count > 1 && !get_rows(r, step.b, &y)) ||
        (count > 2 && !get_rows(r, step.c, &z)) || z.across != 0 ||
        !find_across(r, step, x, y, out_across))
        return false;
    in[0] = x.starts;
    in[1] = y.starts;
    in[2] = z.starts;
    return true;
}

INLINE void execute(const weir_descriptor_program *program, wr_series_registers *r,
                    weir_index_instruction step)
{
    const unsigned operands = wr_operand_count(step.opcode);
    const uint64_t used = UINT64_C(1) << step.a | (uint64_t)(operands > 1) << step.b |
                          (uint64_t)(operands > 2) << step.c;
    wr_series in[3];
    int64_t across = 0;
    if (r->columns == 1 && divides(step))
        find_rows(r, get(r, step.a), get(r, step.b));
    const bool in_rows = r->columns > 1 && ((r->by_rows & used) != 0 || divides(step)) &&
                         take_row_starts(r, step, in, &across);
    if (!in_rows) {
        if (step.opcode == WEIR_OPCODE_LOAD && is_by_rows(r, step.a)) {
            load_rows(program, r, step);
            return;
        }
        while (r->by_rows & used)
            spread(r, (unsigned)__builtin_ctzll(r->by_rows & used));
        in[0] = get(r, step.a);
        in[1] = operands > 1 ? get(r, step.b) : (wr_series){0};
        in[2] = operands > 2 ? get(r, step.c) : (wr_series){0};
    }
    int64_t count = in_rows ? row_count(r) : r->count;
    const wr_series result = operate(program, r, step, in, &count);
    r->count = in_rows ? WR_MIN(r->count, count * r->columns) : count;
    if (in_rows)
        put_rows(r, step.result, (wr_series_rows){result, across});
    else
        put(r, step.result, result);
}

INLINE void evaluate(const weir_descriptor_program *program, int64_t first, wr_series_registers *r)
{
    const weir_index_instruction *code = program->code.address;
    const int64_t *scalars = program->scalars.address;
    for (uint32_t at = 0; at < program->length; at++) {
        const weir_index_instruction step = code[at];
        if (step.opcode == WEIR_OPCODE_CONSTANT)
            put(r, step.result, (wr_series){.first = step.value});
        else if (step.opcode == WEIR_OPCODE_SCALAR)
            put(r, step.result, (wr_series){.first = scalars[step.value]});
        else if (step.opcode == WEIR_OPCODE_ITEM)
            put(r, step.result, (wr_series){.first = program->first_item + first, .step = 1});
        else
            execute(program, r, step);
    }
}

int64_t wr_series_evaluate(const weir_descriptor_program *program, int64_t first, int64_t count,
                           wr_series_registers *registers)
{
    registers->capacity = WR_SERIES_ROOM / WR_MAX(program->register_count, 4) & -WR_LIST_WIDTH;
    registers->count = WR_MIN(count, registers->capacity);
    registers->columns = 1;
    registers->by_rows = 0;
    put(registers, 0, (wr_series){0});
    evaluate(program, first, registers);
    return registers->count;
}

wr_series wr_series_in(wr_series_registers *registers, unsigned number)
{
    if (is_by_rows(registers, number))
        spread(registers, number);
    return get(registers, number);
}

bool wr_series_get_rows(const wr_series_registers *registers, unsigned number, wr_series_rows *out)
{
    return get_rows(registers, number, out);
}
