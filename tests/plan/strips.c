/* The host's evaluation of strips of items, against the evaluation of each item alone. */
#include "hal/base/cpu/execute.h"
#include "hal/base/cpu/item.h"
#include "hal/base/cpu/series.h"
#include "hal/base/evaluate.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"

enum {
    REGISTERS = 64,
    CELLS = 4096, /* Of 8 bytes, in a table. */
    TABLE_SIZE = 8 * CELLS
};

typedef struct type {
    uint8_t bits;
    bool is_signed;
} type;

static const type S64 = {64, true};
static const type PRED = {1, false};

/* Each instruction has a register of its own, or that of an operand. */
typedef struct program {
    weir_index_instruction code[4 * REGISTERS];
    type types[REGISTERS];
    weir_descriptor_program described;
    unsigned char memory[2][TABLE_SIZE];
    const unsigned char *tables[2];
    rng random;
} program;

static uint8_t emit(program *p, unsigned opcode, type of, uint8_t a, uint8_t b, int64_t value)
{
    const uint8_t result = p->described.register_count++;
    CHECK(result < REGISTERS);
    p->types[result] = opcode >= WEIR_OP_EQ && opcode <= WEIR_OP_GE ? PRED : of;
    p->code[p->described.length++] = (weir_index_instruction){
        (uint8_t)opcode, of.bits, of.is_signed, result, a, b, .value = value};
    return result;
}

static uint8_t constant(program *p, type of, int64_t value)
{
    return emit(p, WEIR_OPCODE_CONSTANT, of, 0, 0, wr_wrap((uint64_t)value, of.bits, of.is_signed));
}

static uint8_t with(program *p, unsigned opcode, uint8_t x, int64_t value)
{
    return emit(p, opcode, p->types[x], x, constant(p, p->types[x], value), 0);
}

static uint8_t any_as(program *p, type of)
{
    const unsigned count = p->described.register_count;
    const unsigned back =
        rng_below(&p->random, rng_chance(&p->random, 50) ? LESSER(count, 3) : count);
    return emit(p, WEIR_OPCODE_CONVERT, of, (uint8_t)(count - 1 - back), 0, 0);
}

/* One of `cells` offsets, `size` apart. */
static uint8_t any_offset(program *p, int64_t cells, int64_t size)
{
    const uint8_t cell = with(p, WEIR_OP_REMAINDER, any_as(p, (type){64, false}), cells);
    return with(p, WEIR_OP_MULTIPLY, cell, size);
}

static int64_t any_number(rng *random)
{
    static const int64_t edges[] = {0,  1,   -1,   2,         3,         7,         16,       17,
                                    64, 100, 1024, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    const uint64_t edge = (uint64_t)edges[rng_below(random, COUNT_OF(edges))];
    return (int64_t)(rng_chance(random, 70) ? edge
                                            : edge + (uint64_t)rng_between(random, -300, 300));
}

static void add_operation(program *p)
{
    static const type types[] = {{64, true}, {64, true},  {64, false}, {32, true},
                                 {32, true}, {32, false}, {16, true},  {16, false},
                                 {8, true},  {8, false},  {4, true},   {1, false}};
    rng *random = &p->random;
    const type of = types[rng_below(random, COUNT_OF(types))];
    const uint32_t kind = rng_below(random, 10);
    if (kind == 0) {
        const int64_t size = rng_chance(random, 70) ? (of.bits + 7) / 8 : 7;
        emit(p, WEIR_OPCODE_LOAD, of, any_offset(p, CELLS, size), 0, rng_below(random, 2));
        p->code[p->described.length - 1].is_stable = p->code[p->described.length - 1].value == 0;
        return;
    }
    const uint8_t x = any_as(p, of);
    const uint8_t y = rng_chance(random, 60) ? constant(p, of, any_number(random)) : any_as(p, of);
    if (kind == 1) {
        emit(p, WEIR_OPCODE_SELECT, of, (uint8_t)rng_below(random, x), x, 0);
        p->code[p->described.length - 1].c = y;
    } else if (kind == 2) {
        emit(p, (unsigned)rng_between(random, WEIR_OP_NEGATE, WEIR_OP_COUNT_LEADING_ZEROS), of, x,
             0, 0);
    } else if (kind <= 4) {
        emit(p, (unsigned)rng_between(random, WEIR_OP_EQ, WEIR_OP_GE), of, x, y, 0);
    } else {
        const int64_t last = kind <= 7 ? WEIR_OP_MAXIMUM : WEIR_OP_SHIFT_RIGHT_ARITHMETIC;
        emit(p, (unsigned)rng_between(random, WEIR_OP_ADD, last), of, x, y, 0);
    }
    if (rng_chance(random, 50)) {
        const uint8_t reused = rng_chance(random, 50) ? x : y;
        p->code[p->described.length - 1].result = reused;
        p->types[reused] = p->types[--p->described.register_count];
    }
}

static void generate(program *p, uint64_t seed)
{
    p->random = (rng){seed};
    rng_fill(&p->random, p->memory, sizeof p->memory);
    p->tables[0] = p->memory[0];
    p->tables[1] = p->memory[1];
    p->described = (weir_descriptor_program){.code = {p->code}, .tables = {p->tables}};
    p->described.first_item = rng_chance(&p->random, 70) ? 0 : any_number(&p->random) / 2;
    const uint8_t item = emit(p, WEIR_OPCODE_ITEM, S64, 0, 0, 0);
    const bool has_rows = rng_chance(&p->random, 60);
    if (has_rows) {
        const int64_t columns = rng_between(&p->random, 2, 40);
        const uint8_t row = with(p, WEIR_OP_DIVIDE, item, columns);
        const uint8_t column = with(p, WEIR_OP_REMAINDER, item, columns);
        emit(p, WEIR_OP_ADD, S64, with(p, WEIR_OP_MULTIPLY, row, any_number(&p->random)), column,
             0);
    }
    for (uint32_t count = 1 + rng_below(&p->random, has_rows ? 6 : 7); count > 0; count--)
        add_operation(p);
}

static void each_register_has_the_value_of_each_item(void)
{
    static program p;
    static wr_series_registers strip;
    for (unsigned seed = 0; seed < tap_cases(3000); seed++) {
        generate(&p, seed);
        const int64_t end = rng_between(&p.random, 1, 700);
        for (int64_t first = 0; first < end;) {
            const int64_t count = wr_series_evaluate(&p.described, first, end - first, &strip);
            tap_context("seed %u, from item %d", seed, (int)first);
            CHECK(count >= 1 && count <= end - first);
            for (int64_t i = 0; i < count; i++, first++) {
                int64_t alone[WEIR_PROGRAM_MAX_REGISTERS];
                wr_evaluate(p.code, p.described.length, NULL, p.tables,
                            p.described.first_item + first, alone);
                for (unsigned number = 0; number < p.described.register_count; number++)
                    CHECK_EQUAL(wr_series_at(wr_series_in(&strip, number), i), alone[number]);
            }
        }
    }
}

static void a_row_is_one_strip_and_is_not_listed(void)
{
    static program p;
    static wr_series_registers strip;
    p.described = (weir_descriptor_program){.code = {p.code}};
    const uint8_t item = emit(&p, WEIR_OPCODE_ITEM, S64, 0, 0, 0);
    const uint8_t row = with(&p, WEIR_OP_MULTIPLY, with(&p, WEIR_OP_DIVIDE, item, 400), 160);
    const uint8_t at = emit(&p, WEIR_OP_ADD, S64, row, with(&p, WEIR_OP_REMAINDER, item, 400), 0);
    CHECK_EQUAL(wr_series_evaluate(&p.described, 810, 5000, &strip), 390);
    CHECK(!strip.values[at]);
    CHECK_EQUAL(strip.first[at], 330);
    CHECK_EQUAL(strip.step[at], 1);
}

static void short_rows_share_a_strip_and_load_once_each(void)
{
    static program p;
    static wr_series_registers strip;
    static uint8_t bytes[256];
    for (unsigned i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = (uint8_t)(i * 7);
    p.tables[0] = bytes;
    p.described = (weir_descriptor_program){.code = {p.code}, .tables = {p.tables}};
    const uint8_t item = emit(&p, WEIR_OPCODE_ITEM, S64, 0, 0, 0);
    const type u8 = {8, false};
    const uint8_t start = emit(&p, WEIR_OPCODE_LOAD, u8, with(&p, WEIR_OP_DIVIDE, item, 20), 0, 0);
    const uint8_t at = emit(&p, WEIR_OP_ADD, S64, start, with(&p, WEIR_OP_REMAINDER, item, 20), 0);
    const uint8_t loaded = emit(&p, WEIR_OPCODE_LOAD, u8, at, 0, 0);
    CHECK_EQUAL(wr_series_evaluate(&p.described, 15, 210, &strip), 5);
    CHECK_EQUAL(wr_series_evaluate(&p.described, 20, 205, &strip), 200);
    wr_series_rows rows;
    CHECK(wr_series_get_rows(&strip, at, &rows));
    CHECK_EQUAL(rows.across, 1);
    CHECK_EQUAL(wr_series_at(rows.starts, 3), 28);
    for (int64_t i = 0; i < 200; i++)
        CHECK_EQUAL(wr_series_at(wr_series_in(&strip, loaded), i),
                    bytes[bytes[1 + i / 20] + i % 20]);
}

static void division_by_a_constant_is_exact(void)
{
    static program p;
    static wr_series_registers strip;
    rng random = {1};
    static int64_t numbers[64];
    p.tables[0] = (unsigned char *)numbers;
    for (unsigned turn = 0; turn < tap_cases(5000); turn++) {
        const int64_t divisor = rng_between(&random, 1, INT32_MAX >> rng_below(&random, 31));
        for (size_t i = 0; i < COUNT_OF(numbers); i++) /* The largest beside multiples. */
            numbers[i] =
                GREATER((INT32_MAX / divisor - (int64_t)i / 2) * divisor - (int64_t)i % 2, 0);
        p.described = (weir_descriptor_program){.code = {p.code}, .tables = {p.tables}};
        const uint8_t offset =
            with(&p, WEIR_OP_MULTIPLY, emit(&p, WEIR_OPCODE_ITEM, S64, 0, 0, 0), 8);
        const uint8_t x = emit(&p, WEIR_OPCODE_LOAD, S64, offset, 0, 0);
        const uint8_t quotient = with(&p, WEIR_OP_DIVIDE, x, divisor);
        CHECK_EQUAL(wr_series_evaluate(&p.described, 0, 64, &strip), 64);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            CHECK_EQUAL(strip.values[quotient][i], numbers[i] / divisor);
    }
}

static void move_each_item_alone(const weir_descriptor_move *move)
{
    for (int64_t i = 0; i < move->count; i++) {
        wr_item item;
        if (wr_item_locate(move, i, &item) != WR_ITEM_MOVES)
            continue;
        for (int64_t k = 0; k < (move->rank ? move->axes[0].count : 1); k++) {
            const void *src = wr_pointer(item.src + (uint64_t)(k * move->axes[0].src_stride));
            if (move->kind != WEIR_DESCRIPTOR_COPY)
                src = move->kind == WEIR_DESCRIPTOR_FILL ? (const void *)move->pattern : &item.src;
            memcpy(wr_pointer(item.dst + (uint64_t)(k * move->axes[0].dst_stride)), src,
                   (size_t)move->extent);
        }
    }
}

/* A serial move writes the second table, which its program may load from. */
static void moves_leave_the_bytes_that_single_items_do(void)
{
    static program p;
    static unsigned char apart[TABLE_SIZE], before[TABLE_SIZE], wanted[TABLE_SIZE];
    for (unsigned seed = 0; seed < tap_cases(3000); seed++) {
        tap_context("seed %u", seed);
        generate(&p, seed);
        const bool serial = seed % 2;
        unsigned char *dst = serial ? p.memory[1] : apart;
        weir_descriptor_move move = {.kind = (weir_descriptor_kind)(seed / 2 % 3),
                                     .placement = WEIR_PLACE_PROGRAM,
                                     .order = serial ? WEIR_ORDER_SERIAL : WEIR_ORDER_LAST_WINS,
                                     .count = rng_between(&p.random, 1, 1500),
                                     .view_count = 1,
                                     .rank = rng_below(&p.random, 2),
                                     .axes = {{2, TABLE_SIZE / 2, TABLE_SIZE / 2}},
                                     .dst.address = (uintptr_t)dst};
        const bool copies = move.kind == WEIR_DESCRIPTOR_COPY;
        move.extent = copies ? rng_between(&p.random, 1, 20) : 1 << rng_below(&p.random, 4);
        move.axes[0].src_stride *= copies;
        move.pattern_size = copies ? 0 : (uint32_t)move.extent;
        move.src.address = copies ? (uintptr_t)p.memory[0] : 0;
        rng_fill(&p.random, move.pattern, sizeof move.pattern);
        const int64_t cells = rng_between(&p.random, 1, TABLE_SIZE / 2 / move.extent);
        p.described.when_register = seed % 5 < 2 ? any_as(&p, PRED) : WEIR_DESCRIPTOR_NO_REGISTER;
        p.described.src_register = copies ? any_offset(&p, cells, move.extent) : any_as(&p, S64);
        p.described.dst_register = any_offset(&p, cells, move.extent);
        move.program = p.described;

        memcpy(before, dst, TABLE_SIZE);
        move_each_item_alone(&move);
        memcpy(wanted, dst, TABLE_SIZE);
        memcpy(dst, before, TABLE_SIZE);
        wr_cpu_execute(&(weir_descriptor){.move_count = 1, .moves = &move});
        CHECK_BYTES(dst, wanted, TABLE_SIZE);
    }
}

/* Sizes on both sides of a step's limits, in items and in elements. */
static void columns_are_moved_in_bands(void)
{
    static const int64_t sizes[][2] = {{4, 70001}, {40, 7000}, {1030, 300}};
    static uint16_t from[310000], to[COUNT_OF(from)];
    static program p;
    rng_fill(&(rng){1}, from, sizeof from);
    for (size_t k = 0; k < COUNT_OF(sizes); k++) {
        const int64_t width = sizes[k][0], height = sizes[k][1];
        p.described = (weir_descriptor_program){.code = {p.code}};
        const uint8_t item = emit(&p, WEIR_OPCODE_ITEM, S64, 0, 0, 0);
        p.described.dst_register = with(&p, WEIR_OP_MULTIPLY, item, 2);
        p.described.src_register = with(&p, WEIR_OP_MULTIPLY, item, -2);
        p.described.when_register = with(&p, WEIR_OP_REMAINDER, item, 3);
        const weir_descriptor_move move = {.placement = WEIR_PLACE_PROGRAM,
                                           .count = width,
                                           .view_count = 1,
                                           .extent = 2,
                                           .rank = 1,
                                           .axes = {{height, 2 * width, 2 * width}},
                                           .dst.address = (uintptr_t)to,
                                           .src.address = (uintptr_t)&from[width - 1],
                                           .program = p.described};
        memset(to, 0, sizeof to);
        wr_cpu_execute(&(weir_descriptor){.move_count = 1, .moves = &move});
        for (int64_t i = 0; i < (int64_t)COUNT_OF(to); i++) {
            const int64_t column = i % width;
            const bool moves = i < width * height && column % 3 != 0;
            CHECK_EQUAL(to[i], moves ? from[i + width - 1 - 2 * column] : 0);
        }
    }
}

int main(void)
{
    RUN(each_register_has_the_value_of_each_item);
    RUN(a_row_is_one_strip_and_is_not_listed);
    RUN(short_rows_share_a_strip_and_load_once_each);
    RUN(division_by_a_constant_is_exact);
    RUN(moves_leave_the_bytes_that_single_items_do);
    RUN(columns_are_moved_in_bands);
    return tap_finish();
}
