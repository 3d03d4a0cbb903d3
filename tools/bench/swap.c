/* The group "swap": a KV cache's blocks to and from the host, with fresh tables in every call. */
#include "tools/bench/swap.h"

#include <stdio.h>

enum {
    ELEMENT_SIZE = 2
};

DEFINE_RELEASE(pages)

/* A block's place in the side's buffers taken together, in blocks. */
static size_t place_of(const swap_side *side, size_t layer, int32_t block)
{
    return layer * side->layer_stride + (size_t)block * side->block_stride;
}

static weir_buffer *locate(const swap_side *side, size_t place, size_t *out_offset)
{
    const size_t buffer_size = weir_buffer_size(side->buffers[0]);
    *out_offset = place * side->page_size % buffer_size;
    return side->buffers[place * side->page_size / buffer_size];
}

static weir_status create_side(bench *b, const swap *s, bool on_device, swap_side *side)
{
    const size_t pool = 2 * s->blocks;
    const bool block_major = !on_device && s->kind.block_major;
    side->page_size = s->kind.page_size;
    side->buffer_count = on_device ? SWAP_LAYERS : 1;
    side->layer_stride = block_major ? 1 : pool;
    side->block_stride = block_major ? SWAP_LAYERS : 1;
    for (size_t i = 0; i < side->buffer_count; i++)
        TRY(bench_buffer(b, on_device ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PINNED,
                         SWAP_LAYERS / side->buffer_count * pool * side->page_size,
                         &side->buffers[i]));

    weir_view views[SWAP_LAYERS];
    for (size_t layer = 0; layer < SWAP_LAYERS; layer++) {
        views[layer] =
            (weir_view){.element_size = ELEMENT_SIZE,
                        .rank = 2,
                        .shape = {(int64_t)pool, (int64_t)side->page_size / ELEMENT_SIZE},
                        .strides = {(int64_t)(side->block_stride * side->page_size), ELEMENT_SIZE}};
        views[layer].buffer = locate(side, place_of(side, layer, 0), &views[layer].offset);
    }
    TRY(weir_pages_create(views, SWAP_LAYERS, 0, WEIR_NO_AXIS, &side->pages));
    return bench_own(b, side->pages, release_pages);
}

static void draw_table(swap *s, swap_side *side)
{
    size_t order[2 * SWAP_MOST_BLOCKS];
    random_order(&s->seed, order, 2 * s->blocks);
    for (size_t i = 0; i < s->blocks; i++)
        side->table[i] = (int32_t)order[i];
}

void swap_refresh(void *work)
{
    swap *s = work;
    draw_table(s, &s->dst);
    draw_table(s, &s->src);
    for (size_t i = 0; i < COUNT(s->origins); i++)
        s->origins[i] = UNTOUCHED;
    for (size_t layer = 0; layer < SWAP_LAYERS; layer++) {
        for (size_t i = 0; i < s->blocks; i++) {
            const size_t to = place_of(&s->dst, layer, s->dst.table[i]);
            s->origins[to] = place_of(&s->src, layer, s->src.table[i]);
            weir_piece piece = {.size = s->kind.page_size};
            piece.dst = locate(&s->dst, to, &piece.dst_offset);
            piece.src = locate(&s->src, s->origins[to], &piece.src_offset);
            set_raw_piece(&s->batch, layer * s->blocks + i, &piece);
        }
    }
}

weir_status swap_create(bench *b, const swap_kind *kind, swap **out_swap)
{
    swap *s = *out_swap = bench_array(b, 1, sizeof *s);
    if (!s)
        return WEIR_OUT_OF_MEMORY;
    s->kind = *kind;
    const size_t blocks = kind->size / SWAP_LAYERS / kind->page_size;
    s->blocks = bench_scale(b, blocks, blocks / 4);
    TRY(create_side(b, s, kind->up, &s->dst));
    TRY(create_side(b, s, !kind->up, &s->src));
    TRY(write_content(b, &(content){s->src.buffers, s->src.buffer_count, generate_random, NULL}));
    for (size_t layer = 0; kind->events && layer < SWAP_LAYERS; layer++)
        TRY(bench_event(b, 0, &s->events[layer]));
    TRY(allocate_raw_batch(b, SWAP_LAYERS * s->blocks, &s->batch));
    s->map = (piece_map){kind->page_size, s->origins};
    s->result = (content){s->dst.buffers, s->dst.buffer_count, generate_pieces, &s->map};
    swap_refresh(s);

    const size_t bytes = s->batch.count * kind->page_size;
    weir_buffer *flat = NULL;
    TRY(random_buffer(b, WEIR_MEMORY_DEVICE, bytes, &flat));
    s->whole = kind->up ? raw_copy_between(&b->driver, flat, s->src.buffers[0], bytes)
                        : raw_copy_between(&b->driver, s->dst.buffers[0], flat, bytes);
    return WEIR_OK;
}

weir_status swap_enqueue(bench *b, void *work)
{
    const swap *s = work;
    weir_page_copy copy = {
        .struct_size = sizeof copy,
        .dst = s->dst.pages,
        .src = s->src.pages,
        .dst_table = {.entries = s->dst.table, .type = WEIR_S32},
        .src_table = {.entries = s->src.table, .type = WEIR_S32},
        .count = s->blocks,
    };
    if (!s->kind.events)
        return weir_stream_copy_pages(b->stream, &copy, NULL);
    for (copy.view_count = 1; copy.first_view < SWAP_LAYERS; copy.first_view++) {
        TRY(weir_stream_copy_pages(b->stream, &copy, NULL));
        TRY(weir_stream_record_event(b->stream, s->events[copy.first_view]));
    }
    return WEIR_OK;
}

void swap_cases(bench *b, case_fn run, swap_kind kind, const char *prefix)
{
    for (int way = 0; way < 4; way++) {
        kind.up = way < 2;
        kind.block_major = way % 2;
        bench_case(b, run, &kind, "%s/%s/%s-major", prefix, kind.up ? "up" : "down",
                   kind.block_major ? "block" : "layer");
    }
}

void swap_cases_by_page(bench *b, case_fn run, const char *prefix)
{
    static const size_t sizes[] = {4 * KIB, 16 * KIB, 32 * KIB, 64 * KIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        char name[REPORT_NAME_CAPACITY];
        snprintf(name, sizeof name, "%s/%zuKiB", prefix, sizes[i] / KIB);
        swap_cases(b, run, (swap_kind){.page_size = sizes[i], .size = 64 * MIB}, name);
    }
}

static weir_status run_swap(bench *b, void *kind)
{
    swap *s = NULL;
    TRY(swap_create(b, kind, &s));
    contender ways[] = {
        {"weir", swap_enqueue, s, .result = &s->result},
        plain_copy("one copy", &s->whole),
        batched_copy(b, &s->batch, &s->result),
    };
    TRY(measure(b, &(timing){s->whole.size, .refresh = swap_refresh, .work = s}, ways,
                COUNT(ways)));
    report_ratio(&b->report, "share of one copy", ways[1].seconds / ways[0].seconds);
    report_ratio(&b->report, "time over the driver's batch", ways[0].seconds / ways[2].seconds);
    return WEIR_OK;
}

void bench_swap(bench *b)
{
    swap_kind kind = {.page_size = 32 * KIB, .size = 256 * MIB};
    swap_cases(b, run_swap, kind, "swap/whole");
    kind.events = true;
    swap_cases(b, run_swap, kind, "swap/event-per-layer");
}
