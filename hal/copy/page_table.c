#include "hal/copy/page_table.h"

#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/copy/place.h"

#include <inttypes.h>

static size_t entry_count(const wr_page_table *table)
{
    return table->list.size / table->entry_size;
}

static int64_t entry_at(const wr_page_table *table, size_t index)
{
    return table->entry_size == sizeof(int32_t) ? ((const int32_t *)table->list.host)[index]
                                                : ((const int64_t *)table->list.host)[index];
}

static weir_status check_entries(const wr_page_table *table, size_t passed, const char *unit)
{
    for (size_t i = 0, count = entry_count(table); i < count; i++)
        if (entry_at(table, i) >= table->limit)
            return wr_fail(WEIR_OUT_OF_RANGE,
                           "entry %zu is %" PRId64 ", and there are %" PRId64 " %s", passed + i,
                           entry_at(table, i), table->limit, unit);
    return WEIR_OK;
}

/* Twice as many entries of 32 bits fit in a launch's arguments. */
static weir_status narrow(wr_page_table *table, wr_arena *arena)
{
    const size_t count = entry_count(table);
    if (table->entry_size == sizeof(int32_t) || table->limit > INT32_MAX)
        return WEIR_OK;
    int32_t *entries = wr_arena_allocate(arena, count, sizeof *entries);
    if (!entries)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++)
        entries[i] = (int32_t)WR_MAX(entry_at(table, i), -1);
    table->list = (wr_list){entries, .size = count * sizeof *entries};
    table->entry_size = sizeof *entries;
    return WEIR_OK;
}

static weir_status read_buffer(const weir_page_table *table, size_t size, size_t passed_size,
                               wr_page_table *ours)
{
    WR_TRY(wr_buffer_check(table->buffer, table->offset, size, WEIR_READ, "the entries"));
    if (wr_byte_number(table->buffer, table->offset) % ours->entry_size != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the entries at offset %zu are not aligned to %zu bytes", table->offset,
                       ours->entry_size);
    ours->list.buffer = table->buffer;
    ours->list.offset = table->offset + passed_size;
    return WEIR_OK;
}

static weir_status read_list(const weir_page_table *table, size_t end, wr_arena *arena,
                             wr_page_table *ours)
{
    const size_t passed = table->skip / (size_t)ours->entry_slots;
    size_t size;
    if (table->type != WEIR_S32 && table->type != WEIR_S64)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the entries have type %d, not WEIR_S32 or WEIR_S64",
                       (int)table->type);
    ours->entry_size = weir_type_size(table->type);
    ours->skip %= ours->entry_slots;
    if (!wr_multiply(wr_divide_up(end, (uint64_t)ours->entry_slots), ours->entry_size, &size))
        return wr_fail(WEIR_OUT_OF_RANGE, "no table has entries for %zu slots", end);
    ours->list.size = size - passed * ours->entry_size;
    if (!table->entries)
        return read_buffer(table, size, passed * ours->entry_size, ours);
    if ((uintptr_t)table->entries % ours->entry_size != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the entries are not aligned to %zu bytes",
                       ours->entry_size);
    ours->list.host = (const char *)table->entries + passed * ours->entry_size;
    WR_TRY(check_entries(ours, passed, table->flags & WEIR_TABLE_OF_SLOTS ? "slots" : "pages"));
    return narrow(ours, arena);
}

weir_status wr_page_table_read(const weir_page_table *table, const weir_pages *pages, size_t count,
                               wr_arena *arena, wr_page_table *out_table)
{
    const bool listed = table->entries || table->buffer;
    const bool of_slots = listed && (table->flags & WEIR_TABLE_OF_SLOTS);
    const int64_t slots = pages->page_count * pages->slot_count;
    int64_t end;
    WR_TRY(wr_check_flags(table->flags, WEIR_TABLE_OF_SLOTS, "table"));
    if (!wr_add(table->skip, count, &end) || (!listed && end > slots))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "%zu slots after %zu leave the %" PRId64 " that there are", count,
                       table->skip, slots);
    *out_table = (wr_page_table){.entry_size = sizeof(int32_t),
                                 .entry_slots = of_slots ? 1 : pages->slot_count,
                                 .limit = of_slots ? slots : pages->page_count,
                                 .skip = (int64_t)table->skip};
    return listed ? read_list(table, (size_t)end, arena, out_table) : WEIR_OK;
}

/* Looks for each entry of `table` among the marks, which it adds to if `marking`. */
static bool find_marked(const wr_page_table *table, uint64_t *marks, bool marking)
{
    uint64_t found = 0;
    for (size_t i = 0, count = entry_count(table); i < count; i++) {
        const int64_t entry = entry_at(table, i);
        if (entry < 0)
            continue;
        const uint64_t bit = UINT64_C(1) << (entry % 64);
        found |= marks[entry / 64] & bit;
        marks[entry / 64] |= marking ? bit : 0;
    }
    return found != 0;
}

/* Without memory to find out, the answer is the safe one. */
static bool may_share_entries(const wr_page_table *a, const wr_page_table *b)
{
    uint64_t *marks = wr_allocate((size_t)a->limit / 64 + 1, sizeof *marks);
    if (!marks)
        return true;
    const bool repeats = find_marked(a, marks, true);
    const bool shared = b ? find_marked(b, marks, false) : repeats;
    free(marks);
    return shared;
}

bool wr_page_table_may_repeat(const wr_page_table *table)
{
    return entry_count(table) > 1 && (!table->list.host || may_share_entries(table, NULL));
}

bool wr_page_tables_may_meet(const wr_page_table *a, const wr_page_table *b)
{
    return !a->list.host || !b->list.host || a->entry_slots != b->entry_slots ||
           may_share_entries(a, b);
}
