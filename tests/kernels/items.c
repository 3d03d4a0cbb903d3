/* The GPU kernels on moves of many items: pieces, offsets, programs and pages. */
#include "backends/gpu/kernels/arguments.h"
#include "tests/kernels/blocks.h"
#include "tests/support/tap.h"

enum {
    MAX_ITEMS = 1500,
    MAX_VIEWS = 3,
    MAX_INLINE = WEIR_DESCRIPTOR_MAX_INLINE / 3
};

static _Alignas(16) unsigned char scratch[MAX_ITEMS * WEIR_DESCRIPTOR_ITEM_SCRATCH];

static weir_descriptor_list list_of(trial *test, const void *entries, size_t size)
{
    const bool is_inline = size <= MAX_INLINE && rng_chance(&test->random, 50);
    return (weir_descriptor_list){entries, is_inline ? size : 0};
}

/* Numbers below `count`: each once, unless the order lets them repeat. */
static void pick(trial *test, int64_t *numbers, int64_t count, weir_descriptor_order order)
{
    for (int64_t at = 0; at < count; at++) {
        const int64_t other = rng_between(&test->random, 0, at);
        numbers[at] = numbers[other];
        numbers[other] = at;
    }
    for (int64_t at = 0; at < count && order != WEIR_ORDER_ANY; at++)
        numbers[at] /= 3;
}

/* Begins a trial of few large items, or of many small ones. */
static block begin_items(trial *test, uint64_t seed, weir_descriptor_placement placement)
{
    trial_begin(test, seed);
    rng *random = &test->random;
    if (rng_chance(random, 15))
        test->descriptor.max_multiprocessors = 1 + rng_below(random, 3);
    const int64_t count = rng_between(random, 1, MAX_ITEMS >> rng_below(random, 9));
    const int64_t total = count < 40 && rng_chance(random, 40) ? 250000 : 12000;
    block shape = random_block(random, total / count);
    shape.move.placement = placement;
    shape.move.count = count;
    shape.move.scratch = (uintptr_t)scratch;
    rng_fill(random, scratch, (size_t)count * WEIR_DESCRIPTOR_ITEM_SCRATCH);
    return shape;
}

static int64_t size_of(wr_span span)
{
    return span.end - span.first;
}

/* Memory for `count` blocks, one after another. Returns where the first begins. */
static uint64_t memory_for(trial *test, const block *shape, wr_span span, int64_t count)
{
    return trial_memory(test, size_of(span) * count, shape->move.alignment) - (uint64_t)span.first;
}

static weir_descriptor_piece new_piece(trial *test, int64_t units, uint32_t alignment)
{
    const int64_t size = units * alignment;
    const uint64_t dst = trial_memory(test, size, alignment);
    return (weir_descriptor_piece){dst, trial_memory(test, size, alignment), (uint64_t)size};
}

static void list_pieces(trial *test, const weir_descriptor_piece *pieces,
                        weir_descriptor_move *move)
{
    uint64_t total = 0;
    for (int64_t at = 0; at < move->count; at++) {
        total += pieces[at].size;
        move->max_piece = WR_MAX(move->max_piece, (int64_t)pieces[at].size);
    }
    move->extent = (int64_t)wr_divide_up(total, (uint64_t)move->count);
    move->dst.table = list_of(test, pieces, (size_t)move->count * sizeof *pieces);
}

static void pieces_of_any_size_and_alignment(void)
{
    static weir_descriptor_piece pieces[MAX_ITEMS];
    for (unsigned seed = 0; seed < tap_cases(100); seed++) {
        trial test;
        weir_descriptor_move move = begin_items(&test, seed, WEIR_PLACE_PIECES).move;
        move.rank = 0;
        move.alignment = 1U << seed % 5;
        for (int64_t at = 0; at < move.count; at++) {
            const int64_t most = rng_below(&test.random, (uint64_t)move.count) == 0
                                     ? WEIR_DESCRIPTOR_MAX_PIECE / move.alignment
                                     : 1 + seed % 4 * 15;
            pieces[at] = new_piece(&test, rng_between(&test.random, 1, most), move.alignment);
        }
        if (move.count > 1 && move.count < 50 && seed % 2) {
            move.order = WEIR_ORDER_SERIAL;
            pieces[1] = (weir_descriptor_piece){pieces[1].dst, pieces[0].dst, move.alignment};
        }
        list_pieces(&test, pieces, &move);
        trial_check(&test, &move, 1);
    }
}

static void place_side(trial *test, const block *shape, wr_span span, int64_t *table,
                       weir_descriptor_side *side)
{
    const int64_t count = shape->move.count;
    side->address = memory_for(test, shape, span, count);
    side->item_stride = size_of(span);
    if (rng_chance(&test->random, 25))
        return;
    pick(test, table, count, WEIR_ORDER_ANY);
    for (int64_t at = 0; at < count; at++)
        table[at] = (table[at] - at) * side->item_stride;
    side->table = list_of(test, table, (size_t)count * sizeof *table);
}

static void offsets_from_tables_and_strides(void)
{
    static int64_t tables[2][MAX_ITEMS];
    for (unsigned seed = 0; seed < tap_cases(120); seed++) {
        trial test;
        block shape = begin_items(&test, seed, WEIR_PLACE_OFFSETS);
        place_side(&test, &shape, shape.dst, tables[0], &shape.move.dst);
        if (seed % 5 == 0)
            make_pattern(&test.random, &shape, WEIR_DESCRIPTOR_FILL);
        else
            place_side(&test, &shape, shape.src, tables[1], &shape.move.src);
        trial_check(&test, &shape.move, 1);
    }
}

static void aligned_rows_take_the_row_kernel(void)
{
    static int64_t tables[2][MAX_ITEMS];
    for (unsigned seed = 0; seed < tap_cases(30); seed++) {
        trial test;
        trial_begin(&test, seed);
        const int64_t count = rng_between(&test.random, 1, MAX_ITEMS >> seed % 10);
        const wr_span row = {0, 16 * rng_between(&test.random, 1, MAX_ITEMS / count)};
        block shape = {.move = {.placement = WEIR_PLACE_OFFSETS,
                                .alignment = 16,
                                .count = count,
                                .view_count = 1,
                                .extent = row.end}};
        place_side(&test, &shape, row, tables[0], &shape.move.dst);
        place_side(&test, &shape, row, tables[1], &shape.move.src);
        shape.move.dst.table.inline_size = shape.move.src.table.inline_size = 0;
        trial_check(&test, &shape.move, 1);
        CHECK_EQUAL(test.machine.launches[WR_KERNEL_ROWS], 1);
    }
}

/* Each item loads its two block numbers, and is skipped if the source's is scalar 2. */
static const weir_index_instruction lookup[] = {
    {.opcode = WEIR_OPCODE_ITEM, .bits = 64, .result = 1},
    {.opcode = WEIR_OPCODE_CONSTANT, .bits = 64, .result = 2, .value = sizeof(int64_t)},
    {.opcode = WEIR_OP_MULTIPLY, .bits = 64, .result = 1, .a = 1, .b = 2},
    {.opcode = WEIR_OPCODE_LOAD, .bits = 64, .result = 3, .a = 1, .value = 0},
    {.opcode = WEIR_OPCODE_LOAD, .bits = 32, .result = 4, .a = 1, .value = 1},
    {.opcode = WEIR_OPCODE_SCALAR, .bits = 64, .result = 2, .value = 2},
    {.opcode = WEIR_OP_NE, .bits = 64, .result = 5, .a = 4, .b = 2},
    {.opcode = WEIR_OPCODE_SCALAR, .bits = 64, .result = 2, .value = 0},
    {.opcode = WEIR_OP_MULTIPLY, .bits = 64, .result = 3, .a = 3, .b = 2},
    {.opcode = WEIR_OPCODE_SCALAR, .bits = 64, .result = 2, .value = 1},
    {.opcode = WEIR_OP_MULTIPLY, .bits = 64, .result = 4, .a = 4, .b = 2},
};

/* Makes each item read the block that the one before it wrote. */
static void chain_items(block *shape, int64_t *dst_numbers, int64_t *src_numbers)
{
    weir_descriptor_move *move = &shape->move;
    move->src.address = move->dst.address;
    shape->src = shape->dst;
    for (uint32_t at = 0; at < move->rank; at++)
        move->axes[at].src_stride = move->axes[at].dst_stride;
    for (int64_t at = 1; at < move->count; at++)
        src_numbers[at] = dst_numbers[at - 1];
}

static void programs_in_every_order(void)
{
    enum {
        FIRST_ITEM = 2,
        MAX_SERIAL = 40
    };
    static int64_t numbers[2][FIRST_ITEM + MAX_ITEMS];
    const uint64_t tables[] = {(uintptr_t)numbers[0], (uintptr_t)numbers[1]};
    for (unsigned seed = 0; seed < tap_cases(180); seed++) {
        trial test;
        block shape = begin_items(&test, seed, WEIR_PLACE_PROGRAM);
        weir_descriptor_move *move = &shape.move;
        move->order = (weir_descriptor_order)(seed % 3);
        if (move->order == WEIR_ORDER_SERIAL)
            move->count = WR_MIN(move->count, MAX_SERIAL);
        pick(&test, numbers[0] + FIRST_ITEM, move->count, move->order);
        pick(&test, numbers[1] + FIRST_ITEM, move->count, WEIR_ORDER_LAST_WINS);
        move->dst.address = memory_for(&test, &shape, shape.dst, move->count);
        if (seed % 4 == 0)
            make_pattern(&test.random, &shape, WEIR_DESCRIPTOR_STORE);
        else if (move->order == WEIR_ORDER_SERIAL)
            chain_items(&shape, numbers[0] + FIRST_ITEM, numbers[1] + FIRST_ITEM);
        else
            move->src.address = memory_for(&test, &shape, shape.src, move->count);

        const int64_t factor = seed % 4 ? size_of(shape.src) : (int64_t)rng_next(&test.random);
        const int64_t scalars[] = {size_of(shape.dst), factor, 1};
        move->program = (weir_descriptor_program){
            .code = list_of(&test, lookup, sizeof lookup),
            .scalars = list_of(&test, scalars, sizeof scalars),
            .tables = list_of(&test, tables, sizeof tables),
            .first_item = FIRST_ITEM,
            .length = WR_COUNT(lookup),
            .dst_register = 3,
            .src_register = 4,
            .when_register = seed % 5 ? 5 : WEIR_DESCRIPTOR_NO_REGISTER,
            .register_count = 6,
        };
        trial_check(&test, move, 1);
    }
}

enum {
    MAX_ELEMENTS = 9 * WR_BLOCK_ELEMENTS,
    RANDOM_STEPS = 12
};

/* A step on registers 2 and 3. A load is at the offset in register 1. */
static weir_index_instruction random_step(rng *random)
{
    static const uint8_t widths[] = {4, 8, 16, 32, 64};
    static const uint8_t ranges[][2] = {{WEIR_OP_NEGATE, WEIR_OP_COUNT_LEADING_ZEROS},
                                        {WEIR_OP_ADD, WEIR_OP_SHIFT_RIGHT_ARITHMETIC},
                                        {WEIR_OP_EQ, WEIR_OP_GE},
                                        {WEIR_OPCODE_CONSTANT, WEIR_OPCODE_SELECT},
                                        {WEIR_OPCODE_LOAD, WEIR_OPCODE_LOAD}};
    const uint8_t *range = ranges[rng_below(random, WR_COUNT(ranges))];
    weir_index_instruction step = {(uint8_t)rng_between(random, range[0], range[1])};
    step.bits = widths[rng_below(random, WR_COUNT(widths))];
    step.is_signed = rng_chance(random, 50);
    step.result = step.c = (uint8_t)rng_between(random, 2, 3);
    step.a = step.opcode == WEIR_OPCODE_LOAD ? 1 : (uint8_t)rng_between(random, 2, 3);
    step.b = (uint8_t)rng_between(random, 1, 3);
    step.value = step.opcode == WEIR_OPCODE_CONSTANT ? (int64_t)rng_next(random) : 0;
    return step;
}

/* Register 1 gets the item times scalar 0, and register 0 a sum of what random steps give. */
static uint32_t random_program(rng *random, weir_index_instruction *code)
{
    uint32_t length = 0;
    code[length++] = (weir_index_instruction){WEIR_OPCODE_ITEM, 64, .result = 0};
    code[length++] = (weir_index_instruction){WEIR_OPCODE_SCALAR, 64, .result = 2};
    code[length++] = (weir_index_instruction){WEIR_OP_MULTIPLY, 64, .result = 1, .b = 2};
    code[length++] = (weir_index_instruction){WEIR_OPCODE_LOAD, 64, .result = 3, .a = 1};
    for (unsigned at = 0; at < RANDOM_STEPS; at++) {
        const weir_index_instruction step = code[length++] = random_step(random);
        code[length++] = (weir_index_instruction){WEIR_OP_ADD, 64, .b = step.result};
    }
    code[length++] = (weir_index_instruction){WEIR_OPCODE_LOAD, 1, .result = 3, .a = 1};
    return length;
}

static void many_single_elements_take_the_element_kernel(void)
{
    static _Alignas(16) unsigned char table[(MAX_ELEMENTS + 2) * WR_VECTOR];
    weir_index_instruction code[2 * RANDOM_STEPS + 5];
    for (unsigned seed = 0; seed < tap_cases(60); seed++) {
        trial test;
        trial_begin(&test, seed);
        rng *random = &test.random;
        rng_fill(random, table, sizeof table);
        const uint64_t address = (uintptr_t)table + rng_chance(random, 25);
        const weir_descriptor_kind kind = (weir_descriptor_kind)(seed % 3);
        const uint32_t size = 1U << rng_below(random, 4);
        const int64_t count = MAX_ELEMENTS - rng_below(random, WR_BLOCK_ELEMENTS), scalar = size;
        weir_descriptor_move move = {kind, WEIR_PLACE_PROGRAM, WEIR_ORDER_ANY, size, count, 1,
                                     size};
        move.dst.address = trial_memory(&test, count * size, size) + (uint64_t)(count - 1) * size;
        move.dst.item_stride = -scalar;
        move.program =
            (weir_descriptor_program){.first_item = 1,
                                      .length = random_program(random, code),
                                      .dst_register = WEIR_DESCRIPTOR_NO_REGISTER,
                                      .src_register = kind == WEIR_DESCRIPTOR_COPY,
                                      .when_register = seed % 2 ? 3 : WEIR_DESCRIPTOR_NO_REGISTER,
                                      .register_count = 4};
        move.program.code = list_of(&test, code, sizeof code);
        move.program.scalars = list_of(&test, &scalar, sizeof scalar);
        move.program.tables = list_of(&test, &address, sizeof address);
        if (kind == WEIR_DESCRIPTOR_COPY)
            move.src.address = trial_memory(&test, count * size, size) - size;
        else
            move.pattern_size = size;
        rng_fill(random, move.pattern, size);
        trial_check(&test, &move, 1);
        CHECK_EQUAL(test.machine.launches[WR_KERNEL_ELEMENTS], 1);
    }
}

static void accumulations_take_all_blocks(void)
{
    static const uint8_t opcodes[] = {WEIR_OP_ADD, WEIR_OP_SUBTRACT, WEIR_OP_MULTIPLY,
                                      WEIR_OP_MINIMUM, WEIR_OP_XOR};
    for (unsigned seed = 0; seed < tap_cases(40); seed++) {
        trial test;
        trial_begin(&test, seed);
        const uint8_t size = (uint8_t)(1 << seed % 4), bits = (uint8_t)(8 * size);
        const uint8_t opcode = opcodes[seed % WR_COUNT(opcodes)], is_signed = seed % 3 == 0;
        const int64_t bins = 12;
        const uint64_t table = trial_memory(&test, bins * size, sizeof(uint64_t));
        const weir_index_instruction code[] = {
            {WEIR_OPCODE_ITEM, 64, .result = 1},
            {WEIR_OPCODE_CONSTANT, 64, .result = 2, .value = size},
            {WEIR_OP_MULTIPLY, 64, .result = 3, .a = 1, .b = 2},
            {WEIR_OPCODE_CONSTANT, 64, .result = 2, .value = bins * size},
            {WEIR_OP_REMAINDER, 64, .result = 3, .a = 3, .b = 2},
            {WEIR_OPCODE_CONSTANT, 64, .result = 2, .value = (int64_t)rng_next(&test.random)},
            {WEIR_OP_MULTIPLY, bits, is_signed, .result = 1, .a = 1, .b = 2},
            {WEIR_OPCODE_LOAD, bits, is_signed, .result = 2, .a = 3},
            {opcode, bits, is_signed, .result = 2, .a = 2, .b = 1}};
        const weir_descriptor_move move = {
            WEIR_DESCRIPTOR_STORE,
            WEIR_PLACE_PROGRAM,
            WEIR_ORDER_SERIAL,
            size,
            MAX_ITEMS,
            1,
            size,
            .pattern_size = size,
            .dst.address = table,
            .program = {.code = list_of(&test, code, sizeof code),
                        .tables = list_of(&test, &table, sizeof table),
                        .length = WR_COUNT(code),
                        .dst_register = 3,
                        .src_register = 2,
                        .when_register = WEIR_DESCRIPTOR_NO_REGISTER,
                        .register_count = 4,
                        .accumulation = {WR_COUNT(code) - 2, opcode, bits, is_signed, 1}}};
        trial_check(&test, &move, 1);
        CHECK(test.machine.most_blocks > 1);
    }
}

/* What one side of a paged move points to. */
typedef struct paged {
    uint64_t views[MAX_VIEWS];
    int64_t wide[MAX_ITEMS + 1];
    int32_t narrow[MAX_ITEMS + 1];
} paged;

static void page_side(trial *test, const block *shape, wr_span span, paged *lists,
                      weir_descriptor_side *side)
{
    rng *random = &test->random;
    weir_descriptor_pages *pages = &side->pages;
    pages->span = rng_chance(random, 70) ? 1 : rng_between(random, 2, 4);
    pages->skip = rng_between(random, 0, pages->span - 1);
    pages->limit = (shape->move.count + pages->skip - 1) / pages->span + 1;
    pages->group = rng_chance(random, 70) ? 1 : rng_between(random, 2, 3);
    const int64_t groups = (pages->limit * pages->span - 1) / pages->group + 1;
    pages->outer_stride = size_of(span);
    pages->inner_stride = groups * size_of(span);
    for (int64_t view = 0; view < shape->move.view_count; view++)
        lists->views[view] = memory_for(test, shape, span, groups * pages->group);
    pages->views = list_of(test, lists->views, sizeof lists->views);
    if (rng_chance(random, 20))
        return;

    pick(test, lists->wide, pages->limit, shape->move.order);
    if (rng_chance(random, 50))
        lists->wide[rng_between(random, 0, pages->limit - 1)] = -1;
    if (rng_chance(random, 20))
        lists->wide[rng_between(random, 0, pages->limit - 1)] = pages->limit;
    for (int64_t at = 0; at < pages->limit; at++)
        lists->narrow[at] = (int32_t)lists->wide[at];
    const bool wide = rng_chance(random, 50);
    pages->entry_size = wide ? sizeof *lists->wide : sizeof *lists->narrow;
    side->table = list_of(test, wide ? (void *)lists->wide : (void *)lists->narrow,
                          (size_t)pages->limit * pages->entry_size);
}

static void pages_with_skips_faults_and_repeats(void)
{
    static paged sides[2];
    for (unsigned seed = 0; seed < tap_cases(120); seed++) {
        trial test;
        block shape = begin_items(&test, seed, WEIR_PLACE_PAGES);
        shape.move.order = seed % 2 ? WEIR_ORDER_LAST_WINS : WEIR_ORDER_ANY;
        shape.move.view_count = 1 + seed % MAX_VIEWS;
        page_side(&test, &shape, shape.dst, &sides[0], &shape.move.dst);
        page_side(&test, &shape, shape.src, &sides[1], &shape.move.src);
        trial_check(&test, &shape.move, 1);
    }
}

static void columns_are_gathered_and_scattered(void)
{
    static int64_t entries[MAX_ITEMS];
    static uint64_t views[2][MAX_VIEWS];
    for (unsigned seed = 0; seed < tap_cases(40); seed++) {
        trial test;
        trial_begin(&test, seed);
        const uint32_t alignment = 1U << seed % 5;
        const int64_t size =
            alignment * (seed % 3 ? rng_between(&test.random, 1, 127 / alignment) : 1);
        const int64_t count = rng_between(&test.random, 2, WR_MIN(600, 5000 / size));
        const int64_t rows = rng_between(&test.random, 2, 40);
        weir_descriptor_move move = {.placement = WEIR_PLACE_PAGES,
                                     .order = seed % 3 ? WEIR_ORDER_ANY : WEIR_ORDER_LAST_WINS,
                                     .alignment = alignment,
                                     .count = count,
                                     .view_count = 1 + seed % 2,
                                     .extent = size,
                                     .rank = 1,
                                     .scratch = (uintptr_t)scratch,
                                     .axes = {{rows, count * size, count * size}}};
        weir_descriptor_side *const sides[] = {&move.dst, &move.src};
        for (size_t side = 0; side < 2; side++) {
            for (int64_t view = 0; view < move.view_count; view++)
                views[side][view] = trial_memory(&test, rows * count * size, move.alignment);
            sides[side]->pages = (weir_descriptor_pages){{views[side]}, 0, 1, count, 1, size, 0, 8};
        }
        pick(&test, entries, count, move.order);
        entries[count / 2] = -1;
        sides[seed / 4 % 2]->table = (weir_descriptor_list){entries};
        trial_check(&test, &move, 1);
    }
}

static void long_items_on_few_blocks_take_the_bus_kernel(void)
{
    enum {
        MAX_COUNT = 40
    };
    static weir_descriptor_piece pieces[MAX_COUNT];
    static paged sides[2];
    for (unsigned seed = 0; seed < tap_cases(60); seed++) {
        trial test;
        trial_begin(&test, seed);
        rng *random = &test.random;
        test.descriptor.flags = WEIR_DESCRIPTOR_REMOTE_DST;
        test.descriptor.max_multiprocessors = rng_below(random, 4);
        const int64_t most = rng_between(random, 1, 3) * WR_STRETCH / WR_VECTOR;
        block shape = {.move = {.placement = seed % 2 ? WEIR_PLACE_PAGES : WEIR_PLACE_PIECES,
                                .alignment = WR_VECTOR,
                                .count = rng_between(random, 1, MAX_COUNT),
                                .view_count = seed % 2 ? 1 + seed % MAX_VIEWS : 1}};
        if (seed % 2) {
            shape.move.extent = rng_between(random, most / 2, most) * WR_VECTOR;
            const int64_t extent = shape.move.extent, more = seed % 4 == 3;
            shape.move.rank = (uint32_t)more; /* As a page has keys and values. */
            shape.move.axes[0] = (weir_descriptor_axis){2, 2 * extent, -3 * extent};
            page_side(&test, &shape, (wr_span){0, (1 + 2 * more) * extent}, &sides[0],
                      &shape.move.dst);
            page_side(&test, &shape, (wr_span){-3 * more * extent, extent}, &sides[1],
                      &shape.move.src);
        } else {
            for (int64_t at = 0; at < shape.move.count; at++)
                pieces[at] = new_piece(&test, rng_between(random, most / 2, most), WR_VECTOR);
            list_pieces(&test, pieces, &shape.move);
        }
        trial_check(&test, &shape.move, 1);
        CHECK_EQUAL(test.machine.launches[WR_KERNEL_BUS], 1);
    }
}

int main(void)
{
    RUN(pieces_of_any_size_and_alignment);
    RUN(offsets_from_tables_and_strides);
    RUN(aligned_rows_take_the_row_kernel);
    RUN(programs_in_every_order);
    RUN(many_single_elements_take_the_element_kernel);
    RUN(accumulations_take_all_blocks);
    RUN(pages_with_skips_faults_and_repeats);
    RUN(columns_are_gathered_and_scattered);
    RUN(long_items_on_few_blocks_take_the_bus_kernel);
    return tap_finish();
}
