/* The groups "layout", "small" and "permute": a transposed view copied to a dense array on the
 * device, in common cases that are large, in small ones, and in seeded random ones. */
#include "tools/bench/permutation.h"

#include <math.h>
#include <string.h>

enum {
    PERMUTATIONS = 50,
    CALLS_IN_FLIGHT = 20,
    CALLS_IN_GRAPH = 500
};

/* A series of cases, and the share of a plain copy that each has reached. */
typedef struct series {
    permutation current;
    double budget;
    size_t calls;
    bool in_graph;
    size_t planned, count;
    double shares[PERMUTATIONS];
    double least_lead; /* The lowest speed over cuTENSOR's, or NaN. */
} series;

typedef struct view_copy {
    weir_stream *stream;
    weir_view dst, src;
} view_copy;

/* No exponent in it is all ones, since cuTENSOR changes the bits of a NaN. */
static inline uint64_t finite_word(size_t index)
{
    return random_word(index) & UINT64_C(0xbfffbfffbfffbfff);
}

static size_t size_of(const permutation *p)
{
    size_t size = weir_type_size(p->type);
    for (uint32_t i = 0; i < p->rank; i++)
        size *= (size_t)p->shape[i];
    return size;
}

/* The size is a constant in each caller, so that no element costs a call of memcpy. */
static inline void gather_row(size_t origin, size_t stride, size_t count, size_t size, uint8_t *out)
{
    for (size_t i = 0; i < count; i++, origin += stride) {
        const uint64_t word = finite_word(origin / sizeof word);
        memcpy(out + i * size, (const uint8_t *)&word + origin % sizeof word, size);
    }
}

static void generate_source(const void *unused, size_t offset, size_t size, uint8_t *out)
{
    (void)unused;
    const size_t word = sizeof(uint64_t);
    const size_t head = -offset % word < size ? -offset % word : size;
    const size_t body = (size - head) / word * word;
    gather_row(offset, 1, head, 1, out);
    gather_row(offset + head, word, body / word, word, out + head);
    gather_row(offset + head + body, 1, size - head - body, 1, out + head + body);
}

/* Works from the permutation alone, and so also checks weir's views. */
static void generate_permuted(const void *context, size_t offset, size_t size, uint8_t *out)
{
    const permutation *p = context;
    const size_t element_size = weir_type_size(p->type);
    const uint32_t last = p->rank - 1;
    size_t strides[MAX_RANK], index[MAX_RANK] = {0}, origin = 0;
    for (size_t i = p->rank, stride = element_size; i-- > 0; stride *= (size_t)p->shape[i])
        strides[i] = stride;
    for (size_t i = p->rank, rest = offset / element_size; i-- > 0;) {
        index[i] = rest % (size_t)p->shape[p->order[i]];
        rest /= (size_t)p->shape[p->order[i]];
        origin += index[i] * strides[p->order[i]];
    }
    for (size_t left = size / element_size; left > 0;) {
        const size_t stride = strides[p->order[last]];
        const size_t in_row = (size_t)p->shape[p->order[last]] - index[last];
        const size_t count = in_row < left ? in_row : left;
        if (element_size == 1)
            gather_row(origin, stride, count, 1, out);
        else if (element_size == 2)
            gather_row(origin, stride, count, 2, out);
        else if (element_size == 4)
            gather_row(origin, stride, count, 4, out);
        else
            gather_row(origin, stride, count, 8, out);
        out += count * element_size;
        left -= count;
        origin += count * stride;
        index[last] += count;
        for (uint32_t i = last; i > 0 && index[i] == (size_t)p->shape[p->order[i]]; i--) {
            origin += strides[p->order[i - 1]] - index[i] * strides[p->order[i]];
            index[i] = 0;
            index[i - 1]++;
        }
    }
}

static weir_status enqueue_view_copy(bench *b, void *work)
{
    const view_copy *copy = work;
    (void)b;
    return weir_stream_copy_view(copy->stream, &copy->dst, &copy->src, NULL);
}

static weir_status run_permutation(bench *b, void *given)
{
    series *s = given;
    const permutation *p = &s->current;
    const size_t bytes = size_of(p);
    weir_buffer *src = NULL, *dst = NULL;
    view_copy copy = {s->in_graph ? b->peer_stream : b->stream};
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, bytes, &src));
    TRY(write_content(b, &(content){&src, 1, generate_source}));
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, bytes, &dst));
    TRY(weir_view_dense(src, 0, weir_type_size(p->type), p->rank, p->shape, &copy.src));
    TRY(weir_view_permute(&copy.src, p->order));
    TRY(weir_view_dense(dst, 0, copy.src.element_size, p->rank, copy.src.shape, &copy.dst));

    raw_copy whole = raw_copy_between(&b->driver, dst, src, bytes);
    const content result = {&dst, 1, generate_permuted, p};
    contender ways[3] = {
        {"weir", enqueue_view_copy, &copy, .is_raw = s->in_graph, .result = &result},
        plain_copy("one copy", &whole),
    };
    TRY(cutensor_peer(b, p, &whole, &result, &ways[2]));
    const timing t = {bytes, .calls = bench_scale(b, s->calls, 1), .in_graph = s->in_graph,
                      .budget = s->budget};
    TRY(measure(b, &t, ways, COUNT(ways)));
    const double lead = ways[2].seconds / ways[0].seconds;
    s->least_lead = fmin(s->least_lead, lead);
    s->shares[s->count] = ways[1].seconds / ways[0].seconds;
    report_ratio(&b->report, "share of one copy", s->shares[s->count++]);
    report_ratio(&b->report, "speed over cuTENSOR", lead);
    return WEIR_OK;
}

/* Names the case as in "layout/f16-64x256x96x96-0231". */
static void permutation_case(bench *b, series *s, const char *group)
{
    const permutation *p = &s->current;
    char shape[MAX_RANK * 21] = "", order[MAX_RANK + 1] = "";
    size_t length = 0;
    for (uint32_t i = 0; i < p->rank; i++) {
        length += (size_t)snprintf(shape + length, sizeof shape - length, "%s%lld", i ? "x" : "",
                                   (long long)p->shape[i]);
        order[i] = (char)('0' + p->order[i]);
    }
    bench_case(b, run_permutation, s, "%s/%s-%s-%s", group, weir_type_name(p->type), shape, order);
}

static weir_status run_geometric_mean(bench *b, void *given)
{
    const series *s = given;
    if (s->count < s->planned)
        return bench_skip(b, "not all of its cases ran");
    double sum = 0;
    for (size_t i = 0; i < s->count; i++)
        sum += log(s->shares[i]);
    report_ratio(&b->report, "share of one copy", exp(sum / (double)s->count));
    report_ratio(&b->report, "lowest speed over cuTENSOR", s->least_lead);
    return WEIR_OK;
}

static weir_status run_median(bench *b, void *given)
{
    series *s = given;
    if (s->count < s->planned)
        return bench_skip(b, "not all of its cases ran");
    report_ratio(&b->report, "share of one copy", median(s->shares, s->count));
    report_ratio(&b->report, "lowest share", s->shares[0]);
    report_ratio(&b->report, "lowest speed over cuTENSOR", s->least_lead);
    return WEIR_OK;
}

static int64_t *longest_extent(permutation *p)
{
    int64_t *longest = &p->shape[0];
    for (uint32_t i = 1; i < p->rank; i++)
        if (p->shape[i] > *longest)
            longest = &p->shape[i];
    return longest;
}

static void run_listed(bench *b, const char *group, const permutation *cases, series *s)
{
    for (size_t i = 0; i < s->planned; i++) {
        s->current = cases[i];
        while (size_of(&s->current) > bench_scale(b, 512 * MIB, 512 * MIB))
            *longest_extent(&s->current) /= 2;
        permutation_case(b, s, group);
    }
    bench_case(b, run_geometric_mean, s, "%s/geometric-mean", group);
}

void bench_layout(bench *b)
{
    static const permutation cases[] = {
        {WEIR_F32, 2, {8192, 8192}, {1, 0}},
        {WEIR_F16, 2, {16384, 8192}, {1, 0}},
        {WEIR_U8, 2, {16384, 16384}, {1, 0}},
        {WEIR_F32, 2, {8191, 8193}, {1, 0}},
        {WEIR_F16, 4, {64, 256, 96, 96}, {0, 2, 3, 1}},
        {WEIR_U8, 4, {128, 1024, 1024, 3}, {0, 3, 1, 2}},
        {WEIR_F16, 4, {16, 4096, 32, 128}, {0, 2, 1, 3}},
        {WEIR_F32, 6, {24, 20, 28, 16, 18, 20}, {5, 3, 1, 4, 0, 2}},
    };
    series s = {
        .budget = 0.1, .calls = CALLS_IN_FLIGHT, .planned = COUNT(cases), .least_lead = NAN};
    run_listed(b, "layout", cases, &s);
}

/* From 64 KiB to 16 MiB, where a call takes the host longer than the copy takes a GPU. */
void bench_small(bench *b)
{
    static const permutation cases[] = {
        {WEIR_F16, 3, {32, 8, 128}, {1, 0, 2}},
        {WEIR_U8, 3, {224, 224, 3}, {2, 0, 1}},
        {WEIR_F16, 2, {256, 512}, {1, 0}},
        {WEIR_F16, 2, {333, 777}, {1, 0}},
        {WEIR_F32, 2, {512, 512}, {1, 0}},
        {WEIR_F32, 4, {4, 3, 224, 224}, {0, 2, 3, 1}},
        {WEIR_F16, 4, {8, 64, 56, 56}, {0, 2, 3, 1}},
        {WEIR_F32, 2, {1023, 1025}, {1, 0}},
        {WEIR_F16, 3, {512, 32, 128}, {1, 0, 2}},
        {WEIR_U8, 2, {2048, 2048}, {1, 0}},
        {WEIR_F16, 2, {2048, 2048}, {1, 0}},
        {WEIR_F16, 4, {8, 1024, 8, 128}, {0, 2, 3, 1}},
    };
    series s = {.budget = 0.05,
                .calls = CALLS_IN_GRAPH,
                .in_graph = !b->on_host,
                .planned = COUNT(cases),
                .least_lead = NAN};
    run_listed(b, "small", cases, &s);
}

/* Extents spread by a factor of 16 around their mean, and the last makes up `bytes`.
 * Half of them are multiples of 8, as in most models; the others are whatever they come out as. */
static void draw_shape(uint64_t *seed, size_t bytes, permutation *p)
{
    double left = (double)bytes / weir_type_size(p->type);
    for (uint32_t i = 0; i < p->rank; i++) {
        const double spread = exp2((double)random_below(seed, 4001) / 1000 - 2);
        const uint32_t axes = p->rank - i;
        int64_t extent = llround(axes == 1 ? left : pow(left, 1.0 / axes) * spread);
        if (random_below(seed, 2) && extent >= 8)
            extent = (extent + 4) / 8 * 8;
        p->shape[i] = extent > 2 ? extent : 2;
        left /= (double)p->shape[i];
    }
}

static permutation draw_permutation(uint64_t *seed, weir_type type, uint32_t rank, size_t bytes)
{
    permutation p = {type, rank};
    draw_shape(seed, bytes, &p);
    for (bool moved = false; !moved;) {
        size_t order[MAX_RANK];
        random_order(seed, order, rank);
        for (uint32_t i = 0; i < rank; i++) {
            p.order[i] = (uint32_t)order[i];
            moved |= order[i] != i;
        }
    }
    return p;
}

void bench_permute(bench *b)
{
    static const weir_type types[] = {WEIR_U8, WEIR_F16, WEIR_F32, WEIR_F64};
    for (size_t k = 0; k < COUNT(types); k++) {
        series s = {
            .budget = 0.01, .calls = CALLS_IN_FLIGHT, .planned = PERMUTATIONS, .least_lead = NAN};
        uint64_t seed = (uint64_t)k << 32;
        for (uint32_t i = 0; i < PERMUTATIONS; i++) {
            s.current = draw_permutation(&seed, types[k], 2 + i % (MAX_RANK - 1),
                                         bench_scale(b, 256 * MIB, 8 * MIB));
            permutation_case(b, &s, "permute");
        }
        bench_case(b, run_median, &s, "permute/%s-median", weir_type_name(types[k]));
    }
}
