#include "bindings/python/grid.h"

enum {
    FEWEST_PIECES = 256,  /* For fewer, describing the pages costs more than it saves. */
    LONGEST_PIECE = 2048, /* The host lists a longer one in less time than the bus carries it. */
    AHEAD = 512 /* Entries. A processor's own prefetching stops at the end of each page. */
};

/* The number whose product with `odd` is 1, modulo 2^64. Each step doubles the bits that are right.
 */
static uint64_t inverse_of(uint64_t odd)
{
    uint64_t inverse = odd;
    while (odd * inverse != 1)
        inverse *= 2 - odd * inverse;
    return inverse;
}

/* Divides each offset by `size`, with a product and a rotation. One that is negative, or no
 * multiple of `size`, gives a number above any count of pages, so one comparison checks everything.
 */
static bool list_pages(const wp_tensor *tensor, const wp_integers *offsets, int64_t size,
                       wp_grid_side *side)
{
    const weir_view *view = &tensor->info.view;
    const uint64_t page_count = wp_tensor_size(tensor) / (uint64_t)size;
    const int shift = __builtin_ctzll((uint64_t)size);
    const uint64_t inverse = inverse_of((uint64_t)size >> shift);
    if (page_count > INT32_MAX)
        return false;
    side->pages =
        (weir_view){view->buffer, view->offset, 1, 2, {(int64_t)page_count, size}, {size, 1}};
    const int64_t *const items = offsets->items;
    for (size_t i = 0, count = offsets->count; i < count; i++) {
        if (i + AHEAD < count) {
            __builtin_prefetch(items + i + AHEAD);
            __builtin_prefetch(side->table + i + AHEAD, 1);
        }
        const uint64_t product = (uint64_t)items[i] * inverse;
        const uint64_t page = product >> shift | product << (-shift & 63);
        if (page >= page_count)
            return false;
        side->table[i] = (int32_t)page;
    }
    return true;
}

static uintptr_t first_byte(const wp_tensor *tensor)
{
    const weir_view *view = &tensor->info.view;
    return (uintptr_t)wp_buffer_address(view->buffer) + view->offset;
}

/* Pieces are copied one after another, but pages as if all at once, so the two differ where the
 * sides overlap. Files have no addresses to compare. */
static bool may_overlap(const wp_tensor *a, const wp_tensor *b)
{
    if (weir_buffer_memory(a->info.view.buffer) == WEIR_MEMORY_FILE ||
        weir_buffer_memory(b->info.view.buffer) == WEIR_MEMORY_FILE)
        return true;
    return first_byte(a) < first_byte(b) + wp_tensor_size(b) &&
           first_byte(b) < first_byte(a) + wp_tensor_size(a);
}

void wp_grid_find(wp_grid *grid, const wp_tensor *dst, const wp_integers *dst_offsets,
                  const wp_tensor *src, const wp_integers *src_offsets, int64_t size)
{
    const size_t count = dst_offsets->count;
    if (size <= 0 || size > LONGEST_PIECE || count < FEWEST_PIECES || src_offsets->count != count ||
        may_overlap(dst, src) || !(grid->dst.table = malloc(2 * count * sizeof(int32_t))))
        return;
    grid->src.table = grid->dst.table + count;
    if (list_pages(dst, dst_offsets, size, &grid->dst) &&
        list_pages(src, src_offsets, size, &grid->src))
        grid->count = count;
}

weir_status wp_grid_copy(weir_stream *stream, const wp_grid *grid, const weir_copy_options *options)
{
    weir_pages *dst = NULL;
    weir_pages *src = NULL;
    weir_status status = weir_pages_create(&grid->dst.pages, 1, 0, WEIR_NO_AXIS, &dst);
    if (status == WEIR_OK)
        status = weir_pages_create(&grid->src.pages, 1, 0, WEIR_NO_AXIS, &src);
    const weir_page_copy copy = {sizeof copy,
                                 dst,
                                 src,
                                 .dst_table = {.entries = grid->dst.table, .type = WEIR_S32},
                                 .src_table = {.entries = grid->src.table, .type = WEIR_S32},
                                 .count = grid->count};
    if (status == WEIR_OK)
        status = weir_stream_copy_pages(stream, &copy, options);
    weir_pages_release(dst);
    weir_pages_release(src);
    return status;
}

void wp_grid_free(wp_grid *grid)
{
    free(grid->dst.table);
}
