#include "hal/copy/page_table.h"

#include "hal/base/cpu/block.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/base/workers.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/overlap.h"
#include "hal/copy/touch.h"
#include "hal/copy/tuning.h"

#include <inttypes.h>
#include <limits.h>

static size_t entry_count(const wr_page_table *table)
{
    return table->list.size / table->entry_size;
}

static int64_t entry_at(const wr_page_table *table, size_t index)
{
    const void *entry = (const char *)table->list.host + (int64_t)index * table->stride;
    return table->entry_size == sizeof(int32_t) ? *(const int32_t *)entry : *(const int64_t *)entry;
}

/* Where the copy of a table in host memory goes. */
typedef struct table_room {
    wr_arena *arena;
    weir_stream *stream; /* Whose pinned scratch a long one takes; or NULL. */
} table_room;

/* A long table would be copied to pinned memory in any case. Without any, it is tried again then.
 */
static void *make_room(table_room room, size_t count, size_t size, weir_buffer **out_pinned)
{
    if (room.stream && count >= WR_LONG_TABLE &&
        wr_stream_scratch(room.stream, WEIR_MEMORY_PINNED, count * size, out_pinned) == WEIR_OK)
        return (*out_pinned)->host_address;
    *out_pinned = NULL;
    return wr_arena_allocate(room.arena, count, size);
}

typedef struct entry_range {
    int64_t bits; /* Of all entries together, and so negative if any is. */
    int64_t highest;
} entry_range;

static inline entry_range join_ranges(entry_range a, entry_range b)
{
    return (entry_range){a.bits | b.bits, WR_MAX(a.highest, b.highest)};
}

/* The compiler makes vectors of this loop, since `count` is a multiple of their length. */
static inline entry_range copy_vectors(int32_t *restrict dst, const int32_t *restrict src,
                                       size_t count)
{
    int32_t bits = 0, highest = -1;
    for (size_t i = 0; i < count; i++) {
        const int32_t entry = dst[i] = src[i];
        bits |= entry;
        highest = WR_MAX(highest, entry);
    }
    return (entry_range){bits, highest};
}

/* Copies entries. Negative ones stay so. The sizes must reach the loop as constants. */
static inline __attribute__((always_inline)) entry_range
copy_entries(void *dst, size_t dst_size, wr_page_table src, size_t src_size, size_t count)
{
    const bool is_dense = src_size == sizeof(int32_t) && src.stride == sizeof(int32_t);
    const size_t first = (is_dense ? count : 0) & ~(size_t)15;
    entry_range range = copy_vectors(dst, src.list.host, first);
    src.entry_size = src_size;
    for (size_t i = first; i < count; i++) {
        const int64_t entry = WR_MAX(entry_at(&src, i), -1);
        range = join_ranges(range, (entry_range){entry, entry});
        if (dst_size == sizeof(int32_t))
            ((int32_t *)dst)[i] = (int32_t)entry;
        else
            ((int64_t *)dst)[i] = entry;
    }
    return range;
}

static entry_range copy_some(const wr_page_table *table, size_t first, size_t count, void *dst,
                             size_t dst_size)
{
    wr_page_table src = *table;
    src.list.host = (const char *)src.list.host + (int64_t)first * src.stride;
    return src.entry_size == 4 ? copy_entries(dst, 4, src, 4, count)
           : dst_size == 4     ? copy_entries(dst, 4, src, 8, count)
                               : copy_entries(dst, 8, src, 8, count);
}

/* The copy of a very long table, which threads share, since one core reads memory too slowly. */
typedef struct shared_copy {
    const wr_page_table *table;
    unsigned char *entries;
    size_t entry_size;
    entry_range seen[WR_STAGING_THREADS];
} shared_copy;

/* A device would read the entries several times more slowly from the cores' caches. */
static void copy_part(void *context, size_t index, unsigned worker)
{
    shared_copy *copy = context;
    union {
        int32_t narrow[WR_TABLE_PART];
        int64_t wide[WR_TABLE_PART];
        unsigned char bytes[sizeof(int64_t) * WR_TABLE_PART];
    } part;
    const size_t first = index * WR_TABLE_PART;
    const size_t count = WR_MIN(entry_count(copy->table) - first, WR_TABLE_PART);
    const entry_range seen = copy_some(copy->table, first, count, &part, copy->entry_size);
    wr_copy_uncached(copy->entries + first * copy->entry_size, part.bytes,
                     count * copy->entry_size);
    copy->seen[worker] = join_ranges(copy->seen[worker], seen);
}

static entry_range copy_table(const wr_page_table *table, void *entries, size_t entry_size)
{
    const size_t count = entry_count(table);
    if (count < WR_SHARED_TABLE)
        return copy_some(table, 0, count, entries, entry_size);
    shared_copy copy = {table, entries, entry_size};
    entry_range seen = {0, -1};
    for (size_t i = 0; i < WR_COUNT(copy.seen); i++)
        copy.seen[i] = seen;
    wr_parallel_for(wr_divide_up(count, WR_TABLE_PART), wr_workers_up_to(WR_STAGING_THREADS),
                    copy_part, &copy);
    for (size_t i = 0; i < WR_COUNT(copy.seen); i++)
        seen = join_ranges(seen, copy.seen[i]);
    return seen;
}

/* Checks entries in host memory and makes a dense copy, which no queued work can change. It has 32
 * bits where that will do, so that twice as many fit in a launch's arguments. */
static weir_status read_entries(wr_page_table *table, size_t passed, const char *unit,
                                table_room room)
{
    const size_t count = entry_count(table);
    const size_t size = table->limit > INT32_MAX ? table->entry_size : sizeof(int32_t);
    void *entries = make_room(room, count, size, &table->pinned);
    if (!entries)
        return WEIR_OUT_OF_MEMORY;
    const entry_range seen = copy_table(table, entries, size);
    if (seen.highest >= table->limit) {
        size_t at = 0;
        while (at + 1 < count && entry_at(table, at) < table->limit)
            at++;
        return wr_fail(WEIR_OUT_OF_RANGE, "entry %zu is %" PRId64 ", and there are %" PRId64 " %s",
                       passed + at, entry_at(table, at), table->limit, unit);
    }
    table->list =
        (wr_list){entries, table->pinned, .size = count * size, .skips_none = seen.bits >= 0};
    table->entry_size = size;
    table->stride = (int64_t)size;
    return WEIR_OK;
}

static weir_view view_of_entries(const wr_page_table *table, size_t count)
{
    return (weir_view){table->list.buffer, table->list.offset, (uint32_t)table->entry_size, 1,
                       {(int64_t)count},   {table->stride}};
}

static weir_status read_list(const weir_page_table *table, int64_t stride, size_t end,
                             table_room room, wr_page_table *ours)
{
    const size_t passed = table->skip / (size_t)ours->entry_slots;
    const size_t count = wr_divide_up(end, (uint64_t)ours->entry_slots);
    int64_t reach;
    if (table->type != WEIR_S32 && table->type != WEIR_S64)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the entries have type %d, not WEIR_S32 or WEIR_S64",
                       (int)table->type);
    ours->entry_size = weir_type_size(table->type);
    if (!(table->flags & WEIR_TABLE_BROADCAST))
        ours->stride = stride != 0 ? stride : (int64_t)ours->entry_size;
    ours->skip %= ours->entry_slots;
    if (!wr_multiply(count, WR_MAX(wr_magnitude(ours->stride), ours->entry_size), &reach))
        return wr_fail(WEIR_OUT_OF_RANGE, "no table has entries for %zu slots", end);
    const uint64_t address =
        table->entries ? (uintptr_t)table->entries : wr_byte_number(table->buffer, table->offset);
    if ((address | (uint64_t)ours->stride) % ours->entry_size != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the entries are not aligned to %zu bytes",
                       ours->entry_size);
    ours->list.size = (count - passed) * ours->entry_size;
    if (table->entries) {
        ours->list.host = (const char *)table->entries + (int64_t)passed * ours->stride;
        return read_entries(ours, passed, table->flags & WEIR_TABLE_OF_SLOTS ? "slots" : "pages",
                            room);
    }
    ours->list.buffer = table->buffer;
    ours->list.offset = table->offset;
    const weir_view entries = view_of_entries(ours, count);
    ours->list.offset += (size_t)((int64_t)passed * ours->stride);
    return wr_use_check(&(weir_use){entries, WEIR_READ}, "the entries");
}

weir_status wr_page_table_read(const weir_page_table *table, int64_t stride,
                               const weir_pages *pages, size_t count, wr_arena *arena,
                               wr_page_table *out_table)
{
    return wr_page_table_read_for(NULL, table, stride, pages, count, arena, out_table);
}

weir_status wr_page_table_read_for(weir_stream *stream, const weir_page_table *table,
                                   int64_t stride, const weir_pages *pages, size_t count,
                                   wr_arena *arena, wr_page_table *out_table)
{
    const bool listed = table->entries || table->buffer;
    const bool of_slots = listed && (table->flags & WEIR_TABLE_OF_SLOTS);
    const int64_t slots = pages->page_count * pages->slot_count;
    int64_t end;
    WR_TRY(wr_check_flags(table->flags, WEIR_TABLE_OF_SLOTS | WEIR_TABLE_BROADCAST, "table"));
    if (!wr_add(table->skip, count, &end) || (!listed && end > slots))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "%zu slots after %zu leave the %" PRId64 " that there are", count,
                       table->skip, slots);
    *out_table = (wr_page_table){.entry_size = sizeof(int32_t),
                                 .entry_slots = of_slots ? 1 : pages->slot_count,
                                 .limit = of_slots ? slots : pages->page_count,
                                 .skip = (int64_t)table->skip};
    return listed ? read_list(table, stride, (size_t)end, (table_room){arena, stream}, out_table)
                  : WEIR_OK;
}

weir_status wr_page_table_list(wr_copier *copier, const wr_page_table *table, const weir_pages *dst,
                               wr_list *out_list)
{
    const weir_view entries = view_of_entries(table, entry_count(table));
    *out_list = table->list;
    if (wr_list_is_known(&table->list) ||
        (table->stride == (int64_t)table->entry_size && !wr_pages_meet(dst, &entries)))
        return WEIR_OK;
    const bool on_host = wr_is_in(WR_ON_HOST_SIDE, entries.buffer, copier->device);
    WR_TRY(wr_list_gather(copier, out_list, table->entry_size, table->stride,
                          on_host ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE));
    return wr_touch_use(copier, &(weir_use){entries, WEIR_READ});
}

bool wr_task_needs_only_mask(const wr_copier *copier, const wr_task *task)
{
    const weir_descriptor_pages *pages = &task->move.src.pages;
    const wr_list *table = &task->src.table;
    return task->move.placement == WEIR_PLACE_PAGES && copier->kernels && !copier->device_full &&
           task->dst.table.size == 0 && pages->outer_stride == 0 && pages->inner_stride == 0 &&
           !wr_list_is_known(table) && !table->buffer->host_address &&
           wr_is_in(WR_LOCAL, table->buffer, copier->device) &&
           table->size >= WR_MASKED_TABLE * pages->entry_size;
}

static weir_status fill_bytes(wr_copier *copier, weir_piece bytes, unsigned char value)
{
    wr_task task;
    wr_task_of_piece(&task, &bytes);
    task.move.kind = WEIR_DESCRIPTOR_FILL;
    task.unpaced = true;
    (void)wr_move_set_pattern(&task.move, &value, sizeof value);
    return wr_copy_tasks(copier, &task, 1);
}

/* A mask starts as all -1, and then gathers a 0 by the table, which leaves out what that skips. */
weir_status wr_page_table_mask(wr_copier *copier, wr_list *table, weir_descriptor_pages *pages)
{
    const size_t count = table->size / pages->entry_size;
    weir_buffer *mask;
    WR_TRY(wr_copier_scratch(copier, WEIR_MEMORY_DEVICE, count + 1, &mask));
    const wr_binding entries = {mask, 0}, zero = {mask, (int64_t)count};
    wr_task task = {{.placement = WEIR_PLACE_PAGES, .count = (int64_t)count, .view_count = 1},
                    .dst = {mask, &entries},
                    .src = {mask, &zero, *table},
                    .unpaced = true};
    task.move.extent = 1;
    task.move.dst.pages = task.move.src.pages = (weir_descriptor_pages){
        .span = 1, .limit = pages->limit, .group = 1, .entry_size = pages->entry_size};
    task.move.dst.pages.limit = INT64_MAX;
    task.move.dst.pages.outer_stride = 1;
    *table = (wr_list){.buffer = mask, .size = count};
    pages->entry_size = 1;

    const uint64_t methods = copier->report.methods; /* The report is of the caller's bytes. */
    WR_TRY(fill_bytes(copier, (weir_piece){mask, 0, .size = count}, UCHAR_MAX));
    WR_TRY(fill_bytes(copier, (weir_piece){mask, count, .size = 1}, 0));
    WR_TRY(wr_copy_tasks(copier, &task, 1));
    copier->report.methods = methods;
    return WEIR_OK;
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
