/* The table of one side of a paged copy: checking it, and what the host can tell from it. */
#ifndef WEIR_COPY_PAGE_TABLE_H
#define WEIR_COPY_PAGE_TABLE_H

#include "hal/base/arena.h"
#include "hal/copy/copier.h"
#include "hal/copy/pages.h"
#include "hal/copy/task.h"

/* Just the entries that a copy uses. */
typedef struct wr_page_table {
    wr_list list;   /* Empty if entry i is i. Its size is that of adjacent entries. */
    int64_t stride; /* Bytes from one entry to the next. */
    size_t entry_size;
    int64_t entry_slots; /* Slots that an entry stands for. */
    int64_t limit;       /* Of entries. */
    int64_t skip;        /* Slots. With a list, fewer than `entry_slots`. */
    weir_buffer *pinned; /* That holds the list, for the caller to release; or NULL. */
} wr_page_table;

/* Checks a table for `count` slots, at least 1. The result may borrow from `arena`. */
weir_status wr_page_table_read(const weir_page_table *table, int64_t stride,
                               const weir_pages *pages, size_t count, wr_arena *arena,
                               wr_page_table *out_table);

/* The same for a copy on `stream`. The result starts zeroed, and may get `pinned` even on failure.
 */
weir_status wr_page_table_read_for(weir_stream *stream, const weir_page_table *table,
                                   int64_t stride, const weir_pages *pages, size_t count,
                                   wr_arena *arena, wr_page_table *out_table);

/* Gives the list for tasks to read. It is a copy if the entries are in a buffer and apart, or lie
 * in the pages `dst`. */
weir_status wr_page_table_list(wr_copier *copier, const wr_page_table *table, const weir_pages *dst,
                               wr_list *out_list);

/* Whether all that the host needs of the source's table, a long one on the device, is which pages
 * it skips. That is so where the pages come from staging, and go to the host in order. */
bool wr_task_needs_only_mask(const wr_copier *copier, const wr_task *task);

/* Replaces such a table by a mask in device scratch, which has a byte for each entry. */
weir_status wr_page_table_mask(wr_copier *copier, wr_list *table, weir_descriptor_pages *pages);

/* Whether `table` may name a page or slot twice. */
bool wr_page_table_may_repeat(const wr_page_table *table);

/* Whether two tables of the same pages may name the same slot. */
bool wr_page_tables_may_meet(const wr_page_table *a, const wr_page_table *b);

#endif
