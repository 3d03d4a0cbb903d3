#include "hal/copy/wave.h"

#include "hal/base/memory.h"
#include "hal/copy/describe.h"
#include "hal/copy/driver.h"
#include "hal/copy/route.h"
#include "hal/copy/tuning.h"

/* The pieces of a wave that go one way go together. */
typedef enum way {
    KERNEL_WITHIN,
    KERNEL_ACROSS,
    DRIVER,
    HOST,
    ELSEWHERE,   /* On a stream of another device. */
    STAGED_UP,   /* Through pinned memory, to a device. */
    STAGED_DOWN, /* And from one, to pageable memory. */
    ALONE
} way;

/* The way of pieces between two buffers: one below a size, and another from it on. */
typedef struct rule {
    const weir_buffer *dst;
    const weir_buffer *src;
    uint64_t size;
    way below;
    way above;
} rule;

static rule rule_for(const wr_copier *copier, const weir_buffer *dst, const weir_buffer *src)
{
    const wr_place to = wr_place_of(dst, copier->device);
    const wr_place from = wr_place_of(src, copier->device);
    const way plain = wr_driver_reaches(copier->device, dst, src) ? DRIVER : ALONE;
    const uint32_t remote = wr_remote_flags(copier->device, dst, src);
    if (wr_is_on_host(to) && wr_is_on_host(from))
        return (rule){dst, src, WR_MIN_HOST_COPY, HOST, ALONE};
    if (copier->kernels && wr_kernels_reach(to) && wr_kernels_reach(from)) {
        const uint64_t size = (uint64_t)wr_driver_run(copier, to, from, false);
        const way small = remote != 0 ? KERNEL_ACROSS : KERNEL_WITHIN;
        return size < WR_LOCAL_CALL_RUN && plain == DRIVER
                   ? (rule){dst, src, size, small, DRIVER}
                   : (rule){dst, src, WR_LOCAL_CALL_RUN, small, ALONE};
    }
    if (plain == DRIVER)
        return (rule){dst, src, 0, DRIVER, DRIVER};
    if (wr_device_in_charge(copier->device, dst, src))
        return (rule){dst, src, 0, ELSEWHERE, ELSEWHERE};
    return (rule){dst, src, copier->options.staging_bytes / WR_STAGING_LANES,
                  to == WR_PAGEABLE ? STAGED_DOWN : STAGED_UP, ALONE};
}

static inline way way_of(const wr_copier *copier, const weir_piece *piece, rule *latest)
{
    if (piece->dst != latest->dst || piece->src != latest->src)
        *latest = rule_for(copier, piece->dst, piece->src);
    return piece->size < latest->size ? latest->below : latest->above;
}

/* Moves the pieces that go the way of the first to the front, and counts them. */
static size_t gather(const wr_copier *copier, weir_piece *pieces, size_t count, way *out_way)
{
    rule latest = rule_for(copier, pieces->dst, pieces->src);
    const way wanted = way_of(copier, pieces, &latest);
    size_t gathered = 1;
    while (gathered < count && way_of(copier, &pieces[gathered], &latest) == wanted)
        gathered++;
    for (size_t i = gathered + 1; i < count; i++) {
        if (way_of(copier, &pieces[i], &latest) != wanted)
            continue;
        const weir_piece other = pieces[gathered];
        pieces[gathered++] = pieces[i];
        pieces[i] = other;
    }
    *out_way = wanted;
    return gathered;
}

static size_t count_entries(const weir_piece *pieces, size_t count)
{
    size_t entries = count;
    for (size_t i = 0; i < count; i++)
        entries += (pieces[i].size - 1) / WEIR_DESCRIPTOR_MAX_PIECE;
    return entries;
}

/* A move of pieces, and what goes with it. */
typedef struct listing {
    weir_descriptor_move move;
    weir_descriptor_piece *entries;
    bool on_host;
    uint32_t flags;
    size_t listed;
    uint64_t bits;    /* Of all addresses and sizes. */
    uint64_t total;   /* Bytes. */
    uint64_t largest; /* Of the pieces, before they are cut. */
} listing;

static uint64_t base_of(const wr_copier *copier, const weir_buffer *buffer, const listing *list)
{
    return (uintptr_t)(list->on_host ? buffer->host_address
                                     : wr_kernel_address(buffer, copier->device));
}

/* Lists the pieces that have the buffers of the first, up to one that has not, and returns that. */
static const weir_piece *list_stretch(const wr_copier *copier, const weir_piece *piece,
                                      const weir_piece *end, listing *list)
{
    const weir_buffer *const dst = piece->dst;
    const weir_buffer *const src = piece->src;
    const uint64_t dst_base = base_of(copier, dst, list);
    const uint64_t src_base = base_of(copier, src, list);
    weir_descriptor_piece *entry = list->entries + list->listed;
    uint64_t bits = 0;
    uint64_t total = 0;
    uint64_t largest = list->largest;
    for (; piece < end && piece->dst == dst && piece->src == src; piece++) {
        weir_descriptor_piece rest = {dst_base + piece->dst_offset, src_base + piece->src_offset,
                                      piece->size};
        bits |= rest.dst | rest.src | rest.size;
        total += rest.size;
        largest = WR_MAX(largest, rest.size);
        for (; rest.size > WEIR_DESCRIPTOR_MAX_PIECE; rest.size -= WEIR_DESCRIPTOR_MAX_PIECE) {
            *entry++ = (weir_descriptor_piece){rest.dst, rest.src, WEIR_DESCRIPTOR_MAX_PIECE};
            rest.dst += WEIR_DESCRIPTOR_MAX_PIECE;
            rest.src += WEIR_DESCRIPTOR_MAX_PIECE;
        }
        *entry++ = rest;
    }
    list->listed = (size_t)(entry - list->entries);
    list->bits |= bits;
    list->total += total;
    list->largest = largest;
    return piece;
}

static weir_status list_pieces(wr_copier *copier, const weir_piece *pieces, size_t count,
                               listing *list)
{
    WR_TRY(wr_copier_submit(copier));
    for (const weir_piece *piece = pieces; piece < pieces + count;) {
        WR_TRY(wr_submit_keep(&copier->submission, piece->dst));
        WR_TRY(wr_submit_keep(&copier->submission, piece->src));
        list->flags |= wr_remote_flags(copier->device, piece->dst, piece->src);
        piece = list_stretch(copier, piece, pieces + count, list);
    }
    const uint64_t bits = list->bits | WR_MAX_ALIGNMENT;
    list->move.placement = WEIR_PLACE_PIECES;
    list->move.alignment = (uint32_t)(bits & (0 - bits));
    list->move.view_count = 1;
    list->move.run = (int64_t)wr_divide_up(list->total, WR_MAX(list->listed, 1));
    list->move.max_piece = (int64_t)WR_MIN(list->largest, WEIR_DESCRIPTOR_MAX_PIECE);
    return WEIR_OK;
}

/*
 * The few blocks that work a link read the list where it is. Within a device each of many blocks
 * would stall on its entries, so the list goes ahead of them.
 */
static weir_status launch_long_list(wr_copier *copier, weir_buffer *pinned, listing *list)
{
    const wr_list entries = {.buffer = pinned, .size = list->move.dst.table.inline_size};
    weir_buffer *snapshot = NULL;
    if (list->flags == 0)
        WR_TRY(wr_list_snapshot(copier, &entries, WEIR_MEMORY_DEVICE, &snapshot));
    weir_buffer *table = snapshot ? snapshot : pinned;
    list->move.dst.table = (weir_descriptor_list){wr_kernel_address(table, copier->device)};
    weir_status status = wr_submit_keep(&copier->submission, table);
    if (status == WEIR_OK)
        status = wr_copier_launch(copier, &list->move, 1, list->flags, false);
    weir_buffer_release(snapshot);
    return status;
}

static weir_status copy_by_kernel(wr_copier *copier, const weir_piece *pieces, size_t count)
{
    weir_descriptor_piece few[WEIR_DESCRIPTOR_MAX_INLINE / sizeof(weir_descriptor_piece)];
    const size_t entries = count_entries(pieces, count);
    listing list = {{.count = (int64_t)entries, .dst.table = {few, entries * sizeof *few}}, few};
    weir_buffer *pinned = NULL;
    if (entries > WR_COUNT(few)) {
        WR_TRY(
            wr_stream_scratch(copier->stream, WEIR_MEMORY_PINNED, entries * sizeof *few, &pinned));
        list.entries = (void *)pinned->host_address;
    }
    weir_status status = list_pieces(copier, pieces, count, &list);
    if (status == WEIR_OK)
        status = pinned ? launch_long_list(copier, pinned, &list)
                        : wr_copier_launch(copier, &list.move, 1, list.flags, false);
    weir_buffer_release(pinned);
    return status;
}

static weir_status copy_by_host(wr_copier *copier, const weir_piece *pieces, size_t count)
{
    const size_t entries = count_entries(pieces, count);
    listing list = {{.count = (int64_t)entries}, .on_host = true};
    list.entries = wr_allocate(entries, sizeof *list.entries);
    if (!list.entries)
        return WEIR_OUT_OF_MEMORY;
    list.move.dst.table = (weir_descriptor_list){list.entries, entries * sizeof *list.entries};
    weir_status status = list_pieces(copier, pieces, count, &list);
    if (status == WEIR_OK)
        status = wr_copier_run_on_host(copier, &list.move, false);
    free(list.entries);
    return status;
}

static weir_status copy_by_driver(wr_copier *copier, const weir_piece *pieces, size_t count)
{
    wr_driver_runs runs;
    weir_status status = WEIR_OK;
    wr_driver_runs_begin(&runs, copier, false);
    for (size_t i = 0; status == WEIR_OK && i < count; i++)
        status = wr_driver_runs_add(&runs, &pieces[i]);
    return wr_driver_runs_end(&runs, status);
}

/* The other pieces may be for other devices, which that one then hands on in its turn. */
static weir_status copy_elsewhere(wr_copier *copier, weir_piece *pieces, size_t count)
{
    wr_copier *helper;
    WR_TRY(wr_copier_hand_over(
        copier, wr_device_in_charge(copier->device, pieces->dst, pieces->src), &helper));
    return wr_copier_join(copier, helper, wr_copy_wave(helper, pieces, count));
}

/* Only one half keeps to a rate. */
static weir_status copy_unpaced(wr_copier *copier, weir_piece *pieces, size_t count)
{
    const uint64_t rate = wr_copier_exchange_rate(copier, 0);
    const weir_status status = wr_copy_wave(copier, pieces, count);
    wr_copier_exchange_rate(copier, rate);
    return status;
}

/* Splits each piece into the half that keeps to a rate, and the other one in `others`. */
static weir_status copy_through(wr_copier *copier, weir_buffer *staging, bool up,
                                weir_piece *pieces, weir_piece *others, size_t count)
{
    size_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        weir_piece *first = up ? &others[i] : &pieces[i];
        weir_piece *second = up ? &pieces[i] : &others[i];
        others[i] = pieces[i];
        first->dst = second->src = staging;
        first->dst_offset = second->src_offset = offset;
        offset += pieces[i].size;
    }
    if (up)
        WR_TRY(copy_unpaced(copier, others, count));
    WR_TRY(wr_copy_wave(copier, pieces, count));
    return up ? WEIR_OK : copy_unpaced(copier, others, count);
}

static weir_status copy_staged(wr_copier *copier, bool up, weir_piece *pieces, size_t count)
{
    weir_piece *others = wr_allocate(count, sizeof *others);
    weir_status status = others ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    for (size_t first = 0, end = 0; status == WEIR_OK && first < count; first = end) {
        weir_buffer *staging;
        size_t size = 0;
        while (end < count && size + pieces[end].size <= copier->options.staging_bytes)
            size += pieces[end++].size;
        if (end < count)
            size = copier->options.staging_bytes;
        status = wr_copier_take_staging(copier, WEIR_MEMORY_PINNED, size, &staging);
        if (status != WEIR_OK)
            break;
        status = copy_through(copier, staging, up, pieces + first, others, end - first);
        wr_copier_return_staging(copier, staging);
    }
    free(others);
    return status;
}

static weir_status copy_together(wr_copier *copier, way how, weir_piece *pieces, size_t count)
{
    switch (count > 1 ? how : ALONE) {
    case KERNEL_WITHIN:
    case KERNEL_ACROSS:
        return copy_by_kernel(copier, pieces, count);
    case DRIVER:
        return copy_by_driver(copier, pieces, count);
    case HOST:
        return copy_by_host(copier, pieces, count);
    case ELSEWHERE:
        return copy_elsewhere(copier, pieces, count);
    case STAGED_UP:
    case STAGED_DOWN:
        return copy_staged(copier, how == STAGED_UP, pieces, count);
    case ALONE:
        break;
    }
    for (size_t i = 0; i < count; i++)
        WR_TRY(wr_copy_piece(copier, &pieces[i]));
    return WEIR_OK;
}

weir_status wr_copy_wave(wr_copier *copier, weir_piece *pieces, size_t count)
{
    for (size_t first = 0, gathered; first < count; first += gathered) {
        way how;
        gathered = gather(copier, pieces + first, count - first, &how);
        WR_TRY(copy_together(copier, how, pieces + first, gathered));
    }
    return WEIR_OK;
}
