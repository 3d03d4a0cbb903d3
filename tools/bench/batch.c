/* The group "batch": scattered pieces between pinned memory and the device. */
#include "tools/bench/measure.h"

typedef struct batch_case {
    bool up;
    size_t piece_size;
} batch_case;

typedef struct piece_list {
    weir_piece whole; /* That is cut into pieces. */
    uint64_t seed;
    weir_piece *pieces;
    size_t *order, *origins;
    raw_batch raw;
} piece_list;

static weir_status enqueue_batch(bench *b, void *work)
{
    const piece_list *list = work;
    return weir_stream_copy_batch(b->stream, list->pieces, list->raw.count, NULL);
}

/* Lists the pieces anew, in an order that is random on both sides. */
static void scatter(void *work)
{
    piece_list *list = work;
    const size_t size = list->whole.size / list->raw.count;
    random_order(&list->seed, list->order, list->raw.count);
    random_order(&list->seed, list->origins, list->raw.count);
    for (size_t i = 0; i < list->raw.count; i++) {
        const size_t place = list->order[i];
        list->pieces[i] = (weir_piece){list->whole.dst, place * size, list->whole.src,
                                       list->origins[place] * size, size};
        set_raw_piece(&list->raw, i, &list->pieces[i]);
    }
}

static weir_status allocate_batch(bench *b, size_t count, piece_list *list)
{
    list->order = bench_array(b, count, sizeof *list->order);
    list->pieces = bench_array(b, count, sizeof *list->pieces);
    list->origins = bench_array(b, count, sizeof *list->origins);
    if (!list->order || !list->pieces || !list->origins)
        return WEIR_OUT_OF_MEMORY;
    return allocate_raw_batch(b, count, &list->raw);
}

static weir_status run_batch(bench *b, void *given)
{
    const batch_case *c = given;
    const size_t bytes =
        c->piece_size * bench_scale(b, 64 * MIB / c->piece_size, 64 * MIB / c->piece_size);
    weir_buffer *src = NULL, *dst = NULL;
    TRY(random_buffer(b, c->up ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE, bytes, &src));
    TRY(bench_buffer(b, c->up ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PINNED, bytes, &dst));
    piece_list list = {{dst, 0, src, 0, bytes}};
    TRY(allocate_batch(b, bytes / c->piece_size, &list));
    scatter(&list);

    const content result = {&dst, 1, generate_pieces, &(piece_map){c->piece_size, list.origins}};
    raw_copy whole = raw_copy_between(&b->driver, dst, src, bytes);
    contender ways[] = {
        {"weir", enqueue_batch, &list, .result = &result},
        plain_copy("one copy", &whole),
        batched_copy(b, &list.raw, &result),
    };
    TRY(measure(b, &(timing){bytes, .refresh = scatter, .work = &list}, ways, COUNT(ways)));
    report_ratio(&b->report, "share of one copy", ways[1].seconds / ways[0].seconds);
    report_ratio(&b->report, "time over the driver's batch", ways[0].seconds / ways[2].seconds);
    return WEIR_OK;
}

void bench_batch(bench *b)
{
    static const size_t sizes[] = {4 * KIB, 32 * KIB, 256 * KIB, MIB, 8 * MIB};
    for (int up = 1; up >= 0; up--)
        for (size_t i = 0; i < COUNT(sizes); i++)
            bench_case(b, run_batch, &(batch_case){up, sizes[i]}, "batch/%s/%zuKiB",
                       up ? "up" : "down", sizes[i] / KIB);
}
