#include "tests/kernels/trial.h"

#include "hal/base/evaluate.h"
#include "tests/support/tap.h"

enum {
    MEMORY_BYTES = 16 << 20,
    GUARD_BYTES = 64
};

static _Alignas(GUARD_BYTES) unsigned char memory[MEMORY_BYTES];
static unsigned char before[MEMORY_BYTES];
static unsigned char expected[MEMORY_BYTES];
static unsigned char allowed[MEMORY_BYTES];

void trial_begin(trial *test, uint64_t seed)
{
    *test = (trial){.random = {seed}, .descriptor.version = WEIR_DESCRIPTOR_VERSION};
    tap_context("seed %llu", (unsigned long long)seed);
}

uint64_t trial_memory(trial *test, int64_t size, uint32_t alignment)
{
    const size_t skew = rng_chance(&test->random, 50) ? 0 : rng_below(&test->random, GUARD_BYTES);
    const size_t start = test->used + GUARD_BYTES + skew / alignment * alignment;
    const size_t end = ((start + (size_t)size) / GUARD_BYTES + 2) * GUARD_BYTES;
    CHECK(end <= MEMORY_BYTES);
    rng_fill(&test->random, memory + test->used, end - test->used);
    test->used = end;
    return (uintptr_t)memory + start;
}

static unsigned char *byte_at(uint64_t address)
{
    return memory + (address - (uintptr_t)memory);
}

/* Where the naive copy finds an item. */
typedef struct item {
    uint64_t dst;
    uint64_t src;
    int64_t extent;
} item;

static int64_t page_entry(const weir_descriptor_side *side, int64_t number)
{
    const int64_t index = (number + side->pages.skip) / side->pages.span;
    if (!side->table.address)
        return index;
    return side->pages.entry_size == 4 ? ((const int32_t *)side->table.address)[index]
                                       : ((const int64_t *)side->table.address)[index];
}

static uint64_t page_address(const weir_descriptor_side *side, int64_t view, int64_t number)
{
    const weir_descriptor_pages *pages = &side->pages;
    const int64_t n = page_entry(side, number) * pages->span + (number + pages->skip) % pages->span;
    return ((const uint64_t *)pages->views.address)[view] +
           (uint64_t)(n / pages->group * pages->outer_stride +
                      n % pages->group * pages->inner_stride);
}

static item find_page(const weir_descriptor_move *move, int64_t view, int64_t number, bool *fault)
{
    const int64_t dst = page_entry(&move->dst, number);
    const int64_t src = page_entry(&move->src, number);
    if (dst < 0 || src < 0)
        return (item){0};
    if (dst >= move->dst.pages.limit || src >= move->src.pages.limit) {
        *fault = true;
        return (item){0};
    }
    return (item){page_address(&move->dst, view, number), page_address(&move->src, view, number),
                  move->extent};
}

static item run_program(const weir_descriptor_move *move, int64_t number)
{
    const weir_descriptor_program *program = &move->program;
    int64_t registers[WEIR_DESCRIPTOR_NO_REGISTER + 1] = {0};
    wr_evaluate(program->code.address, program->length, program->scalars.address,
                program->tables.address, program->first_item + number, registers);
    const bool moves = program->when_register == WEIR_DESCRIPTOR_NO_REGISTER ||
                       registers[program->when_register] != 0;
    return (item){(uint64_t)registers[program->dst_register],
                  (uint64_t)registers[program->src_register], moves ? move->extent : 0};
}

static uint64_t table_offset(const weir_descriptor_side *side, int64_t number)
{
    return side->table.address ? ((const uint64_t *)side->table.address)[number] : 0;
}

static item find_item(const weir_descriptor_move *move, int64_t view, int64_t number, bool *fault)
{
    const weir_descriptor_piece *pieces = move->dst.table.address;
    item found;
    if (move->placement == WEIR_PLACE_PIECES)
        found = (item){pieces[number].dst, pieces[number].src, (int64_t)pieces[number].size};
    else if (move->placement == WEIR_PLACE_PAGES)
        found = find_page(move, view, number, fault);
    else if (move->placement == WEIR_PLACE_PROGRAM)
        found = run_program(move, number);
    else
        found = (item){table_offset(&move->dst, number), table_offset(&move->src, number),
                       move->extent};
    found.dst += move->dst.address + (uint64_t)(number * move->dst.item_stride);
    found.src += move->src.address + (uint64_t)(number * move->src.item_stride);
    return found;
}

static void allow(uint64_t first, uint64_t end)
{
    memset(allowed + (byte_at(first) - memory), 1, end - first);
}

static void write_extent(const weir_descriptor_move *move, item extent)
{
    for (int64_t at = 0; at < extent.extent; at++) {
        unsigned char *dst = byte_at(extent.dst) + at;
        if (move->kind == WEIR_DESCRIPTOR_COPY)
            *dst = byte_at(extent.src)[at];
        else if (move->kind == WEIR_DESCRIPTOR_FILL)
            *dst = move->pattern[at % move->pattern_size];
        else
            *dst = (unsigned char)(extent.src >> at % move->pattern_size * 8);
    }
    allow(extent.dst, extent.dst + (uint64_t)extent.extent);
}

static void write_item(const weir_descriptor_move *move, item block)
{
    uint64_t first = block.src;
    uint64_t last = block.src;
    for (int64_t number = 0;; number++) {
        item extent = block;
        int64_t rest = number;
        for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank;
             axis++) {
            extent.dst += (uint64_t)(rest % axis->count * axis->dst_stride);
            extent.src += (uint64_t)(rest % axis->count * axis->src_stride);
            rest /= axis->count;
        }
        if (rest != 0)
            break;
        write_extent(move, extent);
        first = extent.src < first ? extent.src : first;
        last = extent.src > last ? extent.src : last;
    }
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        allow(first, last + (uint64_t)block.extent);
}

/* Returns whether an entry was too large. */
static bool move_naively(const weir_descriptor_move *move)
{
    bool fault = false;
    for (int64_t view = 0; view < move->view_count; view++) {
        for (int64_t number = 0; number < move->count; number++) {
            const item block = find_item(move, view, number, &fault);
            if (block.extent != 0)
                write_item(move, block);
        }
    }
    return fault;
}

void trial_check(trial *test, const weir_descriptor_move *moves, uint32_t count)
{
    bool fault = false;
    memset(allowed, 0, test->used);
    memcpy(before, memory, test->used);
    for (uint32_t at = 0; at < count; at++)
        fault |= move_naively(&moves[at]);
    memcpy(expected, memory, test->used);
    memcpy(memory, before, test->used);

    test->machine = (emulator){.watched = memory, .allowed = allowed, .size = test->used};
    test->descriptor.moves = moves;
    test->descriptor.move_count = count;
    test->descriptor.fault_word = (uintptr_t)&test->fault_word;
    const wr_kernels kernels = emulator_kernels(&test->machine, 1 + rng_below(&test->random, 8));
    CHECK_OK(wr_kernels_copy(&kernels, NULL, &test->descriptor));
    CHECK_BYTES(memory, expected, test->used);
    CHECK_EQUAL(test->fault_word, fault);
    if (test->descriptor.max_multiprocessors)
        CHECK(test->machine.most_blocks <= test->descriptor.max_multiprocessors);
}
