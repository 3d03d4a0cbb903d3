#include "hal/base/cpu/strip.h"

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/list.h"

#include <limits.h>
#include <string.h>

/* Sizes must reach the loops as constants. */
#define SPECIALISED static inline __attribute__((always_inline))
#define WR_EVALUATOR SPECIALISED
#include "hal/base/evaluate.h"

enum {
    MAX_STRIP = 1024,
    MAX_ELEMENT = 16,
    MIN_ACROSS = 16, /* A loop over fewer items costs more to start than it saves. */
    UNROLLED = 4
};

/* On each side, item i is at `address + i * stride`, plus `offsets[i]` unless that is NULL. */
typedef struct side {
    uint64_t address;
    int64_t stride;
    const int64_t *offsets;
} side;

typedef struct strip {
    side dst;
    side src; /* For a store, the values. */
    wr_series when;
    int64_t count;
} strip;

static inline uint64_t address_at(side of, int64_t i)
{
    return of.address + (uint64_t)i * (uint64_t)of.stride +
           (of.offsets ? (uint64_t)of.offsets[i] : 0);
}

static side place_side(const weir_descriptor_side *of, int64_t first, wr_series added)
{
    return (side){of->address + (uint64_t)first * (uint64_t)of->item_stride + (uint64_t)added.first,
                  (int64_t)((uint64_t)of->item_stride + (uint64_t)added.step), added.values};
}

static side place_by_table(const weir_descriptor_side *of, int64_t first)
{
    const int64_t *table = of->table.address;
    return place_side(of, first, (wr_series){.values = table ? table + first : NULL});
}

static wr_series output(wr_series_registers *registers, uint8_t number, int64_t otherwise)
{
    return number != WEIR_DESCRIPTOR_NO_REGISTER ? wr_series_in(registers, number)
                                                 : (wr_series){.first = otherwise};
}

static strip locate(const weir_descriptor_move *move, int64_t first, int64_t count,
                    wr_series_registers *registers)
{
    const weir_descriptor_program *program = &move->program;
    if (move->placement == WEIR_PLACE_OFFSETS)
        return (strip){place_by_table(&move->dst, first),
                       place_by_table(&move->src, first),
                       {.first = 1},
                       count};
    count = wr_series_evaluate(program, first, count, registers);
    return (strip){place_side(&move->dst, first, output(registers, program->dst_register, 0)),
                   place_side(&move->src, first, output(registers, program->src_register, 0)),
                   output(registers, program->when_register, 1), count};
}

static inline int64_t page_address(const weir_descriptor_side *of, int64_t item, int64_t page)
{
    return (int64_t)(of->address + wr_view_base(of, 0) +
                     (uint64_t)item * (uint64_t)of->item_stride +
                     (uint64_t)page * (uint64_t)of->pages.outer_stride);
}

/* Whether the only table is a mask, and that skips none of these pages. */
static bool has_no_gaps(const weir_descriptor_move *move, int64_t first, int64_t count)
{
    const unsigned char *mask = move->src.table.address;
    return !move->dst.table.address && mask && move->src.pages.entry_size == 1 &&
           !memchr(mask + first + move->src.pages.skip, UCHAR_MAX, (size_t)count);
}

/* Lists the pages that are not skipped. Sets `*too_large` if an entry is. */
static strip list_pages(const weir_descriptor_move *move, int64_t first, int64_t count,
                        int64_t lists[2][MAX_STRIP], bool *too_large)
{
    const weir_descriptor_side dst = move->dst, src = move->src; /* Which no store can change. */
    if (has_no_gaps(move, first, count))
        return (strip){{(uint64_t)page_address(&dst, first, first + dst.pages.skip),
                        dst.item_stride + dst.pages.outer_stride},
                       {(uint64_t)page_address(&src, first, 0), src.item_stride},
                       {.first = 1},
                       count};
    int64_t kept = 0;
    for (int64_t item = first; item < first + count; item++) {
        const int64_t to = wr_page_entry(&dst, item + dst.pages.skip);
        const int64_t from = wr_page_entry(&src, item + src.pages.skip);
        if ((uint64_t)to < (uint64_t)dst.pages.limit &&
            (uint64_t)from < (uint64_t)src.pages.limit) {
            lists[0][kept] = page_address(&dst, item, to);
            lists[1][kept++] = page_address(&src, item, from);
        } else if (to >= 0 && from >= 0) {
            *too_large = true;
        }
    }
    return (strip){{.offsets = lists[0]}, {.offsets = lists[1]}, {.first = 1}, kept};
}

/* Lists the items that are not skipped. It has no branch, since a mask cannot be predicted. */
static void list_items(strip *s, int64_t *dst, int64_t *src)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < s->count; i++) {
        dst[kept] = (int64_t)address_at(s->dst, i);
        src[kept] = (int64_t)address_at(s->src, i);
        kept += wr_series_at(s->when, i) != 0;
    }
    *s = (strip){{.offsets = dst}, {.offsets = src}, {.first = 1}, kept};
}

/* Each side has a stride or offsets, and not both. An element may be its own source. */
SPECIALISED void copy_sized(side dst, side src, int64_t first, int64_t end, size_t size)
{
#define EACH(to, from)                                                                             \
    _Pragma("GCC unroll 4") for (int64_t i = first; i < end; i++)                                  \
        memmove(wr_pointer(dst.address + (uint64_t)(to)),                                          \
                wr_pointer(src.address + (uint64_t)(from)), size)
    if (dst.offsets && src.offsets)
        EACH(dst.offsets[i], src.offsets[i]);
    else if (dst.offsets)
        EACH(dst.offsets[i], i * src.stride);
    else if (src.offsets)
        EACH(i * dst.stride, src.offsets[i]);
    else
        EACH(i * dst.stride, i * src.stride);
#undef EACH
}

/* The source of a store is a list of 64-bit values, whose low bytes come first. */
SPECIALISED void move_sized(side dst, side src, int64_t count, bool stores, size_t size)
{
    const bool is_dense = !dst.offsets && dst.stride == (int64_t)size;
    const int64_t narrowed = is_dense && stores ? count & -WR_VECTOR_BYTES : 0;
    if (narrowed > 0)
        wr_list_narrow(wr_pointer(dst.address), wr_pointer(src.address), narrowed, size);
    if (is_dense && !src.offsets && src.stride == dst.stride)
        memmove(wr_pointer(dst.address), wr_pointer(src.address), (size_t)count * size);
    else
        copy_sized(dst, src, narrowed, count, size);
}

/* Moves one element of each item. */
static void move_elements(side dst, side src, int64_t count, bool stores, int64_t size)
{
    if (size == 1)
        move_sized(dst, src, count, stores, 1);
    else if (size == 2)
        move_sized(dst, src, count, stores, 2);
    else if (size == 4)
        move_sized(dst, src, count, stores, 4);
    else if (size == 8)
        move_sized(dst, src, count, false, 8);
    else
        move_sized(dst, src, count, false, (size_t)size);
}

static bool is_mixed(side of)
{
    return of.offsets && of.stride != 0;
}

/* Goes through all items for each of elements `first` to `end` - 1 of the block. */
static void move_across(const weir_descriptor_move *move, strip s, int64_t first, int64_t end)
{
    const bool stores = move->kind == WEIR_DESCRIPTOR_STORE;
    int64_t lists[2][MAX_STRIP];
    unsigned char pattern[MAX_ELEMENT];
    if (!wr_series_is_constant(s.when) || is_mixed(s.dst) || is_mixed(s.src) ||
        (stores && (!s.src.offsets || s.src.address != 0)))
        list_items(&s, lists[0], lists[1]);
    if (stores)
        s.src = (side){(uintptr_t)s.src.offsets, sizeof(int64_t)};
    if (move->kind == WEIR_DESCRIPTOR_FILL) {
        for (int64_t i = 0; i < move->extent; i++)
            pattern[i] = move->pattern[i % WR_MAX(move->pattern_size, 1)];
        s.src = (side){(uintptr_t)pattern};
    }
    wr_cursor at;
    wr_cursor_seek(&at, move->axes, move->rank, first);
    for (; first < end; first++, wr_cursor_next(&at, move->axes, move->rank)) {
        side dst = s.dst, src = s.src;
        dst.address += (uint64_t)at.dst;
        src.address += move->kind == WEIR_DESCRIPTOR_COPY ? (uint64_t)at.src : 0;
        move_elements(dst, src, s.count, stores, move->extent);
    }
}

/* Judges a side by its first items. */
static bool has_closer_items(side of, int64_t axis_stride)
{
    const uint64_t apart = wr_magnitude((int64_t)(address_at(of, 1) - address_at(of, 0)));
    return apart != 0 && apart < wr_magnitude(axis_stride);
}

/* If a block is one element, or items are closer together than its elements, as columns are. */
static bool goes_across(const weir_descriptor_move *move, const strip *s)
{
    if (move->extent > MAX_ELEMENT ||
        (move->kind == WEIR_DESCRIPTOR_STORE && move->extent != move->pattern_size))
        return false;
    return move->rank == 0 ||
           (s->count >= MIN_ACROSS && (has_closer_items(s->dst, move->axes[0].dst_stride) ||
                                       has_closer_items(s->src, move->axes[0].src_stride)));
}

static void move_strip(const wr_block_plan *plan, const strip *s, wr_band band)
{
    if (wr_series_is_constant(s->when) && s->when.first == 0)
        return;
    if (goes_across(plan->move, s)) {
        move_across(plan->move, *s, band.first,
                    plan->tiled ? wr_block_size(plan->move) / plan->move->extent : band.end);
        return;
    }
    for (int64_t i = 0; i < s->count; i++) {
        const wr_item item = {address_at(s->dst, i), address_at(s->src, i), plan->move->extent};
        if (wr_series_at(s->when, i) != 0)
            wr_block_move(plan, &item, band.first, band.end);
    }
}

/* Rows of `columns` elements to combine with operands. The last row may be cut short. */
typedef struct accumulation {
    weir_descriptor_accumulation how;
    side rows;
    wr_series when; /* For each row. */
    int64_t columns;
    int64_t across;
    wr_series operands;
    int64_t count;
} accumulation;

SPECIALISED void combine(unsigned opcode, weir_descriptor_accumulation how, uint64_t element,
                         int64_t operand, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, wr_pointer(element), size);
    value = opcode == WEIR_OP_ADD ? value + (uint64_t)operand
                                  : wr_accumulate(opcode, how.bits, how.is_signed, value, operand);
    memcpy(wr_pointer(element), &value, size);
}

SPECIALISED void accumulate_by(unsigned opcode, accumulation a, size_t size)
{
    for (int64_t row = 0, first = 0; first < a.count; row++, first += a.columns) {
        if (wr_series_at(a.when, row) == 0)
            continue;
        uint64_t element = address_at(a.rows, row);
        const int64_t end = WR_MIN(first + a.columns, a.count);
        int64_t i = first;
        for (; a.operands.values && i + UNROLLED <= end; i += UNROLLED) {
#pragma GCC unroll 4
            for (int k = 0; k < UNROLLED; k++, element += (uint64_t)a.across)
                combine(opcode, a.how, element, a.operands.values[i + k], size);
        }
        for (; i < end; i++, element += (uint64_t)a.across)
            combine(opcode, a.how, element, wr_series_at(a.operands, i), size);
    }
}

SPECIALISED void accumulate_sized(accumulation a, size_t size)
{
    if (a.how.opcode == WEIR_OP_ADD)
        accumulate_by(WEIR_OP_ADD, a, size);
    else if (a.how.opcode == WEIR_OP_MINIMUM)
        accumulate_by(WEIR_OP_MINIMUM, a, size);
    else if (a.how.opcode == WEIR_OP_MAXIMUM)
        accumulate_by(WEIR_OP_MAXIMUM, a, size);
    else
        accumulate_by(a.how.opcode, a, size);
}

static bool output_by_rows(const wr_series_registers *registers, uint8_t number, int64_t otherwise,
                           wr_series_rows *out)
{
    *out = (wr_series_rows){{.first = otherwise}};
    return number == WEIR_DESCRIPTOR_NO_REGISTER || wr_series_get_rows(registers, number, out);
}

/* Keeps the strip's rows if each is evenly spaced and is skipped as a whole. Else an item is a row.
 */
static accumulation locate_accumulation(const weir_descriptor_move *move, int64_t first,
                                        int64_t count, wr_series_registers *registers)
{
    const weir_descriptor_program *program = &move->program;
    accumulation a = {program->accumulation};
    a.count = wr_series_evaluate(program, first, count, registers);
    a.operands = output(registers, program->src_register, 0);
    a.columns = registers->columns;
    wr_series_rows dst, when;
    if (a.columns == 1 || move->dst.item_stride != 0 ||
        !output_by_rows(registers, program->dst_register, 0, &dst) ||
        !output_by_rows(registers, program->when_register, 1, &when) || when.across != 0) {
        a.columns = 1;
        dst = (wr_series_rows){output(registers, program->dst_register, 0)};
        when = (wr_series_rows){output(registers, program->when_register, 1)};
    }
    a.rows = place_side(&move->dst, first, dst.starts);
    a.across = dst.across;
    a.when = when.starts;
    return a;
}

void wr_strips_accumulate(const weir_descriptor_move *move, int64_t first, int64_t end)
{
    const weir_descriptor_move operands = wr_move_operands(move);
    wr_series_registers registers;
    while (first < end) {
        const accumulation a = locate_accumulation(&operands, first, end - first, &registers);
        first += a.count;
        if (move->extent == 1)
            accumulate_sized(a, 1);
        else if (move->extent == 2)
            accumulate_sized(a, 2);
        else if (move->extent == 4)
            accumulate_sized(a, 4);
        else
            accumulate_sized(a, 8);
    }
}

void wr_strips_move_band(const wr_block_plan *plan, int64_t first, int64_t end, wr_band band)
{
    wr_series_registers registers;
    while (first < end) {
        const strip s = locate(plan->move, first, WR_MIN(end - first, MAX_STRIP), &registers);
        first += s.count;
        move_strip(plan, &s, band);
    }
}

void wr_strips_move(const wr_block_plan *plan, int64_t first, int64_t end)
{
    wr_strips_move_band(plan, first, end, (wr_band){0, plan->units});
}

bool wr_strips_move_pages(const wr_block_plan *plan, int64_t first, int64_t end)
{
    int64_t lists[2][MAX_STRIP];
    bool too_large = false;
    for (; first < end; first += MAX_STRIP) {
        const strip s =
            list_pages(plan->move, first, WR_MIN(end - first, MAX_STRIP), lists, &too_large);
        move_strip(plan, &s, (wr_band){0, plan->units});
    }
    return !too_large;
}
