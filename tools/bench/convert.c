/* The group "convert": copies that change the element type, within the device and in a swap. Values
 * are random, and exact in every type, so that the right bytes are known without any rounding. */
#include "tools/bench/swap.h"

#include <string.h>

enum {
    CALLS_IN_FLIGHT = 20,
    VALUES = 128, /* A sign, eight exponents, and three bits of mantissa. */
    COLUMNS = 8192,
    PAGE_ELEMENTS = 16 * KIB /* A block of one layer. */
};

DEFINE_RELEASE(pages)

/* One of four types: the bytes of an element, and the code of each value and of its double. */
typedef struct code_table {
    size_t size;
    uint32_t codes[2][VALUES];
} code_table;

static code_table codes_of(weir_type type)
{
    const uint32_t bits = weir_type_bits(type);
    const uint32_t exponent_bits = type == WEIR_F8E4M3FN ? 4 : type == WEIR_F16 ? 5 : 8;
    const uint32_t bias = (UINT32_C(1) << (exponent_bits - 1)) - 1;
    code_table table = {bits / 8};
    for (uint32_t i = 0; i < 2 * VALUES; i++) {
        const uint32_t magnitude = ((bias - 4 + i / VALUES) << 3) + i % 64;
        table.codes[i / VALUES][i % VALUES] =
            (i >> 6 & 1) << (bits - 1) | magnitude << (bits - exponent_bits - 4);
    }
    return table;
}

static inline size_t value_at(size_t number)
{
    return (random_word(number / 8) >> number % 8 * 8) % VALUES;
}

static inline void put_code(uint8_t *out, uint32_t code, size_t size)
{
    if (size == sizeof code)
        memcpy(out, &code, sizeof code);
    else if (size == sizeof(uint16_t))
        memcpy(out, &(uint16_t){(uint16_t)code}, sizeof(uint16_t));
    else
        *out = (uint8_t)code;
}

typedef struct matrix {
    weir_type type;
    size_t rows;
    bool transposed; /* It holds the values of a source that has its axes the other way. */
    bool scaled;     /* Those of its odd rows are doubled. */
} matrix;

static void generate_matrix(const void *context, size_t offset, size_t size, uint8_t *out)
{
    const matrix *m = context;
    const code_table table = codes_of(m->type);
    const size_t element = table.size;
    for (size_t i = offset / element; size > 0; i++, size -= element, out += element) {
        const size_t number = m->transposed ? i % COLUMNS * m->rows + i / COLUMNS : i;
        put_code(out, table.codes[m->scaled ? i / COLUMNS % 2 : 0][value_at(number)], element);
    }
}

static void generate_factors(const void *unused, size_t offset, size_t size, uint8_t *out)
{
    (void)unused;
    for (size_t at = 0; at < size; at += sizeof(float))
        memcpy(out + at, &(float){(offset + at) / sizeof(float) % 2 ? 2.0F : 1.0F}, sizeof(float));
}

typedef struct matrix_copy {
    weir_conversion types;
    bool transposed, scaled;
    weir_view dst, src, scale;
} matrix_copy;

static weir_status enqueue_matrix(bench *b, void *work)
{
    const matrix_copy *copy = work;
    const weir_copy_options options = {sizeof options, .convert = &copy->types};
    return weir_stream_copy_view(b->stream, &copy->dst, &copy->src, &options);
}

static weir_status new_matrix(bench *b, weir_type type, size_t rows, size_t columns,
                              weir_view *out_view)
{
    weir_buffer *buffer = NULL;
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, rows * columns * weir_type_size(type), &buffer));
    return weir_view_dense(buffer, 0, weir_type_size(type), 2,
                           (int64_t[]){(int64_t)rows, (int64_t)columns}, out_view);
}

static weir_status make_operands(bench *b, matrix_copy *copy, size_t rows)
{
    const weir_type type = copy->types.src_type;
    TRY(new_matrix(b, copy->types.dst_type, rows, COLUMNS, &copy->dst));
    TRY(new_matrix(b, type, copy->transposed ? COLUMNS : rows, copy->transposed ? rows : COLUMNS,
                   &copy->src));
    TRY(write_content(b, &(content){&copy->src.buffer, 1, generate_matrix, &(matrix){type}}));
    if (copy->transposed)
        TRY(weir_view_permute(&copy->src, (uint32_t[]){1, 0}));
    if (!copy->scaled)
        return WEIR_OK;
    copy->types.scale = &copy->scale;
    TRY(new_matrix(b, WEIR_F32, rows, 1, &copy->scale));
    return write_content(b, &(content){&copy->scale.buffer, 1, generate_factors});
}

/* The limit is a plain copy that reads and writes as many bytes in all. */
static weir_status run_matrix(bench *b, void *given)
{
    matrix_copy *copy = given;
    const size_t rows = bench_scale(b, 16384, 4096);
    TRY(make_operands(b, copy, rows));
    const size_t written = weir_buffer_size(copy->dst.buffer);
    const size_t mean = (written + weir_buffer_size(copy->src.buffer)) / 2;
    weir_buffer *from = NULL, *to = NULL;
    TRY(random_buffer(b, WEIR_MEMORY_DEVICE, mean, &from));
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, mean, &to));

    const matrix result = {copy->types.dst_type, rows, copy->transposed, copy->scaled};
    raw_copy whole = raw_copy_between(&b->driver, to, from, mean);
    contender ways[] = {
        {"weir", enqueue_matrix, copy,
         .result = &(content){&copy->dst.buffer, 1, generate_matrix, &result}},
        plain_copy("one copy", &whole),
    };
    TRY(measure(b, &(timing){written, .calls = bench_scale(b, CALLS_IN_FLIGHT, 1), .budget = 0.05},
                ways, COUNT(ways)));
    report_ratio(&b->report, "share of one copy", ways[1].seconds / ways[0].seconds);
    return WEIR_OK;
}

typedef struct block_tables {
    uint64_t seed;
    size_t blocks; /* That are moved. Each side has twice as many. */
    int32_t dst[SWAP_BLOCKS], src[SWAP_BLOCKS];
    size_t origins[SWAP_POOL]; /* Of each block of the destination, or UNTOUCHED. */
} block_tables;

static void draw_tables(void *work)
{
    block_tables *tables = work;
    size_t to[SWAP_POOL], from[SWAP_POOL];
    random_order(&tables->seed, to, 2 * tables->blocks);
    random_order(&tables->seed, from, 2 * tables->blocks);
    for (size_t i = 0; i < 2 * tables->blocks; i++)
        tables->origins[to[i]] = i < tables->blocks ? from[i] : UNTOUCHED;
    for (size_t i = 0; i < tables->blocks; i++) {
        tables->dst[i] = (int32_t)to[i];
        tables->src[i] = (int32_t)from[i];
    }
}

/* The cache, which is layer-major, or a host pool, which is block-major. */
typedef struct paged {
    weir_type type;
    const block_tables *tables;
    bool on_host, is_dst;
    weir_pages *pages;
    weir_buffer *buffer;
    content content;
} paged;

static void generate_pages(const void *context, size_t offset, size_t size, uint8_t *out)
{
    const paged *side = context;
    const code_table table = codes_of(side->type);
    const size_t blocks = 2 * side->tables->blocks;
    for (size_t i = offset / table.size, end = (offset + size) / table.size; i < end;) {
        const size_t page = i / PAGE_ELEMENTS;
        const size_t layer = side->on_host ? page % SWAP_LAYERS : page / blocks;
        const size_t block = side->on_host ? page / SWAP_LAYERS : page % blocks;
        const size_t origin = side->is_dst ? side->tables->origins[block] : block;
        const size_t first = (origin * SWAP_LAYERS + layer) * PAGE_ELEMENTS;
        for (; i < end && i / PAGE_ELEMENTS == page; i++, out += table.size)
            put_code(out,
                     origin != UNTOUCHED ? table.codes[0][value_at(first + i % PAGE_ELEMENTS)]
                                         : POISON * 0x0101U,
                     table.size);
    }
}

static weir_status adopt_pages(bench *b, paged *side)
{
    weir_view first;
    TRY(bench_own(b, side->pages, release_pages));
    TRY(weir_pages_view(side->pages, 0, &first));
    side->buffer = first.buffer;
    side->content = (content){&side->buffer, 1, generate_pages, side};
    return side->is_dst ? WEIR_OK : write_content(b, &side->content);
}

static weir_status make_cache(bench *b, paged *cache)
{
    const size_t blocks = 2 * cache->tables->blocks;
    weir_view all, layers[SWAP_LAYERS];
    TRY(new_matrix(b, cache->type, SWAP_LAYERS * blocks, PAGE_ELEMENTS, &all));
    for (size_t i = 0; i < SWAP_LAYERS; i++) {
        layers[i] = all;
        TRY(weir_view_range(&layers[i], 0, (int64_t)(i * blocks), (int64_t)blocks, 1));
    }
    TRY(weir_pages_create(layers, SWAP_LAYERS, 0, WEIR_NO_AXIS, &cache->pages));
    return adopt_pages(b, cache);
}

static weir_status make_pool(bench *b, const paged *cache, weir_type type, paged *pool)
{
    *pool = (paged){type, cache->tables, true, !cache->is_dst};
    TRY(weir_pages_allocate_host_pool(cache->pages, 2 * cache->tables->blocks, weir_type_size(type),
                                      &pool->pages));
    return adopt_pages(b, pool);
}

typedef struct page_swap {
    const paged *dst, *src;
} page_swap;

static weir_status enqueue_swap(bench *b, void *work)
{
    const page_swap *s = work;
    const block_tables *tables = s->dst->tables;
    const weir_conversion types = {sizeof types, 0, s->dst->type, s->src->type};
    const weir_page_copy copy = {
        .struct_size = sizeof copy,
        .dst = s->dst->pages,
        .src = s->src->pages,
        .dst_table = {.entries = tables->dst, .type = WEIR_S32},
        .src_table = {.entries = tables->src, .type = WEIR_S32},
        .count = tables->blocks,
    };
    const weir_copy_options options = {sizeof options, .convert = &types};
    return weir_stream_copy_pages(b->stream, &copy, &options);
}

static weir_status run_swap(bench *b, void *given)
{
    static const weir_type types[] = {WEIR_F8E4M3FN, WEIR_BF16};
    static const char *const names[] = {"as fp8", "as bf16"};
    const bool up = *(const bool *)given;
    block_tables tables = {.blocks = bench_scale(b, SWAP_BLOCKS, SWAP_BLOCKS / 8)};
    paged cache = {WEIR_BF16, &tables, false, up};
    paged pools[COUNT(types)];
    page_swap swaps[COUNT(types)];
    contender ways[COUNT(types)];
    draw_tables(&tables);
    TRY(make_cache(b, &cache));
    for (size_t i = 0; i < COUNT(types); i++) {
        TRY(make_pool(b, &cache, types[i], &pools[i]));
        swaps[i] = up ? (page_swap){&cache, &pools[i]} : (page_swap){&pools[i], &cache};
        ways[i] = (contender){names[i], enqueue_swap, &swaps[i], .result = &swaps[i].dst->content};
    }
    const size_t bytes = tables.blocks * SWAP_LAYERS * PAGE_ELEMENTS * weir_type_size(cache.type);
    TRY(measure(b, &(timing){bytes, .refresh = draw_tables, .work = &tables}, ways, COUNT(ways)));
    report_ratio(&b->report, "pages a second over bf16", ways[1].seconds / ways[0].seconds);
    return WEIR_OK;
}

void bench_convert(bench *b)
{
    static const struct {
        weir_type src, dst;
        bool scaled; /* By a factor for each row. */
    } pairs[] = {{WEIR_F32, WEIR_BF16},      {WEIR_BF16, WEIR_F32},
                 {WEIR_BF16, WEIR_F16},      {WEIR_BF16, WEIR_F8E4M3FN},
                 {WEIR_F8E4M3FN, WEIR_BF16}, {WEIR_BF16, WEIR_F8E4M3FN, true}};
    for (int transposed = 0; transposed <= 1; transposed++) {
        for (size_t i = 0; i < COUNT(pairs); i++) {
            matrix_copy copy = {
                {sizeof copy.types, 0, pairs[i].dst, pairs[i].src}, transposed, pairs[i].scaled};
            bench_case(b, run_matrix, &copy, "convert/%s/%s-to-%s%s",
                       transposed ? "transposed" : "contiguous", weir_type_name(pairs[i].src),
                       weir_type_name(pairs[i].dst), copy.scaled ? "-scaled" : "");
        }
    }
    for (int up = 1; up >= 0; up--)
        bench_case(b, run_swap, &(bool){up}, "convert/swap/%s", up ? "up" : "down");
}
