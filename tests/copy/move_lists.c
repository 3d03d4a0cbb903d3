/* Moves as plans give them, against a naive copy of one item after another. */
#include "hal/base/arithmetic.h"
#include "hal/copy/move_list.h"
#include "tests/copy/world.h"

#include <stdlib.h>
#include <weir/descriptor.h>

enum {
    MAX_MOVES = 20,
    MAX_ITEMS = 600,
    MAX_CODE = 260,
    BASE = 32, /* Where each binding begins in its buffer. */
    NONE = WEIR_DESCRIPTOR_NO_REGISTER
};

/* Each side is a row of cells with a block in each. Item i goes from cell `src[i]` to `dst[i]`. */
typedef struct script {
    weir_view blocks[2];
    unsigned char element[WEIR_DESCRIPTOR_MAX_PATTERN];
    int64_t cell_sizes[2];
    int64_t offsets[2][MAX_ITEMS];
    int32_t cells[MAX_ITEMS][2]; /* A negative destination skips the item. */
    int64_t count;
    weir_index_instruction code[MAX_CODE];
    wr_program_table table;
    uint32_t length;
} script;

static script scripts[MAX_MOVES];
static wr_unbound_task moves[MAX_MOVES];
static wr_binding bindings[3 * MAX_MOVES];
static int64_t scalars[MAX_MOVES + 1];

static void emit(script *plan, unsigned opcode, uint8_t result, uint8_t a, uint8_t b, int64_t value)
{
    const uint8_t bits = opcode == WEIR_OPCODE_LOAD ? 32 : 64;
    plan->code[plan->length++] =
        (weir_index_instruction){(uint8_t)opcode, bits, 1, result, a, b, 0, 0, value};
}

/* Loads an item's two cells from the table. Scalar 0 is the distance between its entries. */
static void write_program(script *plan, weir_descriptor_kind kind, uint32_t padding)
{
    plan->length = 0;
    emit(plan, WEIR_OPCODE_ITEM, 1, 0, 0, 0);
    emit(plan, WEIR_OPCODE_SCALAR, 2, 0, 0, 0);
    emit(plan, WEIR_OP_MULTIPLY, 1, 1, 2, 0);
    emit(plan, WEIR_OPCODE_LOAD, 3, 1, 0, 0);
    emit(plan, WEIR_OP_GE, 5, 3, 0, 0);
    emit(plan, WEIR_OPCODE_CONSTANT, 2, 0, 0, 4);
    emit(plan, WEIR_OP_ADD, 1, 1, 2, 0);
    emit(plan, WEIR_OPCODE_LOAD, 4, 1, 0, 0);
    emit(plan, WEIR_OPCODE_CONSTANT, 2, 0, 0, plan->cell_sizes[0]);
    emit(plan, WEIR_OP_MULTIPLY, 3, 3, 2, 0);
    emit(plan, WEIR_OPCODE_CONSTANT, 2, 0, 0,
         kind == WEIR_DESCRIPTOR_STORE ? -0x123456789abcd : plan->cell_sizes[1]);
    emit(plan, WEIR_OP_MULTIPLY, 4, 4, 2, 0);
    while (padding-- > 0)
        emit(plan, WEIR_OP_ADD, 3, 3, 0, 0);
}

static void set_program(wr_unbound_task *move, script *plan, uint8_t src_register,
                        uint8_t when_register)
{
    move->tables = &plan->table;
    move->task.table_count = 1;
    move->task.move.program = (weir_descriptor_program){
        .dst_register = 3, .src_register = src_register, .when_register = when_register};
    wr_task_set_program(&move->task, plan->code, plan->length);
}

/* Items of `size` contiguous bytes, from binding 1 to binding 0. */
static wr_unbound_task plain_move(weir_descriptor_kind kind, int64_t count, int64_t size)
{
    return (wr_unbound_task){.task.move = {kind, .count = count, .view_count = 1, .extent = size},
                             .src_binding = 1};
}

static void choose_block(rng *random, script *plan, weir_descriptor_move *move, int64_t elements)
{
    weir_view *blocks = plan->blocks;
    const uint32_t size = move->kind == WEIR_DESCRIPTOR_STORE || rng_chance(random, 80)
                              ? 1U << rng_below(random, move->kind == WEIR_DESCRIPTOR_STORE ? 4 : 5)
                              : 1 + rng_below(random, sizeof plan->element);
    blocks[0] = (weir_view){.element_size = size, .rank = rng_below(random, 4)};
    for (uint32_t axis = 0; axis < blocks->rank; axis++) {
        blocks->shape[axis] = rng_between(random, 1, elements);
        elements /= blocks->shape[axis];
    }
    blocks[1] = blocks[0];
    for (int side = 0; side < 2; side++)
        plan->cell_sizes[side] = (int64_t)random_layout(random, &blocks[side], side == 1);
    rng_fill(random, plan->element, sizeof plan->element);
    if (rng_chance(random, 40))
        for (size_t i = 1U << rng_below(random, 3), at = i; at < sizeof plan->element; at++)
            plan->element[at] = plan->element[at - i];

    move->dst.address = blocks[0].offset;
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        move->src.address = blocks[1].offset;
    else if (move->kind == WEIR_DESCRIPTOR_FILL)
        CHECK(wr_move_set_pattern(move, plan->element, size));
    else
        move->pattern_size = size;
    CHECK(wr_move_set_block(move, size, blocks->rank, blocks->shape, blocks[0].strides,
                            blocks[1].strides));
}

static void choose_cells(rng *random, script *plan, const wr_unbound_task *move, bool may_skip)
{
    const weir_descriptor_order order = move->task.move.order;
    const int64_t count = plan->count;
    const int64_t step = rng_chance(random, 30) ? 1 : 601;
    const bool shares = order == WEIR_ORDER_SERIAL && !move->flags;
    for (int64_t i = 0; i < count; i++) {
        int32_t *cells = plan->cells[i];
        cells[0] = (int32_t)(order == WEIR_ORDER_ANY ? i * step % count
                                                     : rng_between(random, 0, count - 1));
        cells[1] = (int32_t)(step == 1 ? count - i : rng_between(random, 0, count));
        if (shares && cells[1] == cells[0])
            cells[1]++;
        for (int side = 0; side < 2; side++)
            plan->offsets[side][i] = cells[side] * plan->cell_sizes[side];
        if (may_skip && rng_chance(random, 10))
            cells[0] = -1;
    }
}

static void bind(world *place, wr_task_side *side, uint32_t number, int64_t size, bool to_previous)
{
    side->reach = (wr_span){0, size};
    bindings[number] = bindings[to_previous ? number - 1 : number];
    if (!to_previous)
        bindings[number] =
            (wr_binding){world_add(place, random_kind(place), (size_t)size + BASE)->buffer, BASE};
}

static void add_program(world *place, uint32_t number)
{
    script *plan = &scripts[number];
    wr_unbound_task *move = &moves[number];
    const weir_descriptor_kind kind = move->task.move.kind;
    const size_t size = (size_t)plan->count * sizeof *plan->cells;
    write_program(plan, kind, rng_chance(&place->random, 15) ? MAX_CODE - 20 : 0);
    plan->table = (wr_program_table){3 * number + 2, {0, (int64_t)size}};
    bindings[plan->table.binding] =
        (wr_binding){world_add_bytes(place, random_kind(place), plan->cells, size)->buffer, 0};
    set_program(move, plan, kind == WEIR_DESCRIPTOR_FILL ? NONE : 4, 5);
    move->count_is_scalar = rng_chance(&place->random, 30);
    if (move->count_is_scalar) {
        plan->count = rng_between(&place->random, -1, plan->count);
        move->task.move.count = number + 1;
        scalars[number + 1] = plan->count;
    }
}

static void add_move(world *place, uint32_t number)
{
    static const weir_descriptor_kind kinds[] = {WEIR_DESCRIPTOR_COPY, WEIR_DESCRIPTOR_COPY,
                                                 WEIR_DESCRIPTOR_COPY, WEIR_DESCRIPTOR_FILL,
                                                 WEIR_DESCRIPTOR_STORE};
    rng *random = &place->random;
    script *plan = &scripts[number];
    wr_unbound_task *unbound = &moves[number];
    weir_descriptor_move *move = &unbound->task.move;
    *unbound = (wr_unbound_task){.dst_binding = 3 * number, .src_binding = 3 * number + 1};
    move->kind = kinds[rng_below(random, WR_COUNT(kinds))];
    move->order = rng_below(random, 3);
    move->view_count = 1;
    const bool programmed = move->kind == WEIR_DESCRIPTOR_STORE || rng_chance(random, 45);
    const bool copies = move->kind == WEIR_DESCRIPTOR_COPY;
    const int64_t most = rng_chance(random, 25) ? 1 : rng_chance(random, 90) ? 12 : MAX_ITEMS;
    move->count = plan->count =
        rng_between(random, 1, move->order == WEIR_ORDER_SERIAL ? WR_MIN(most, 40) : most);
    unbound->flags = copies && rng_chance(random, 15) ? WR_MOVE_SOURCE_OVERLAPS : 0;
    choose_block(random, plan, move, WR_MAX(1500 / plan->count, 1));

    const bool in_one = copies && (unbound->flags || move->order == WEIR_ORDER_SERIAL);
    if (in_one)
        plan->cell_sizes[0] = plan->cell_sizes[1] =
            WR_MAX(plan->cell_sizes[0], plan->cell_sizes[1]);
    choose_cells(random, plan, unbound, programmed);
    bind(place, &unbound->task.dst, 3 * number, (plan->count + 1) * plan->cell_sizes[0], false);
    if (copies)
        bind(place, &unbound->task.src, 3 * number + 1, (plan->count + 1) * plan->cell_sizes[1],
             in_one);
    if (programmed)
        add_program(place, number);
    else
        wr_task_set_offsets(&unbound->task, plan->offsets[0], copies ? plan->offsets[1] : NULL);
}

static void walk_cell(const world *place, uint32_t number, int64_t item, int side,
                      unsigned char *dense)
{
    const script *plan = &scripts[number];
    unsigned char *base = world_model(place, bindings[3 * number + (uint32_t)side].buffer);
    walk_view(&plan->blocks[side], base + BASE + plan->offsets[side][item], dense, side == 0);
}

static void model_read(const world *place, uint32_t number, int64_t item, unsigned char *dense)
{
    const weir_descriptor_move *move = &moves[number].task.move;
    const uint32_t size = scripts[number].blocks->element_size;
    const int64_t value = scripts[number].cells[item][1] * -0x123456789abcd;
    if (move->kind == WEIR_DESCRIPTOR_COPY) {
        walk_cell(place, number, item, 1, dense);
        return;
    }
    for (size_t at = 0; at < view_size(scripts[number].blocks); at += size)
        memcpy(dense + at,
               move->kind == WEIR_DESCRIPTOR_FILL ? (const void *)scripts[number].element : &value,
               size);
}

static void model_move(const world *place, uint32_t number)
{
    const script *plan = &scripts[number];
    const size_t size = view_size(plan->blocks);
    unsigned char *dense = must_allocate(size * (size_t)WR_MAX(plan->count, 0));
    for (int64_t item = 0; moves[number].flags && item < plan->count; item++)
        model_read(place, number, item, dense + (size_t)item * size);
    for (int64_t item = 0; item < plan->count; item++) {
        if (!moves[number].flags)
            model_read(place, number, item, dense + (size_t)item * size);
        if (plan->cells[item][0] >= 0)
            walk_cell(place, number, item, 0, dense + (size_t)item * size);
    }
    free(dense);
}

static void enqueue(world *place, size_t count, const weir_copy_options *options)
{
    const wr_move_arguments arguments = {"test", bindings, scalars, options};
    wr_move_list *list;
    scalars[0] = sizeof *scripts->cells;
    CHECK_OK(wr_move_list_create(place->device, moves, count, &list));
    CHECK_OK(wr_move_list_enqueue(place->stream, list, &arguments));
    wr_move_list_destroy(list);
}

static void random_moves(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(250); seed++) {
        world place;
        world_begin(&place, device, seed);
        const uint32_t count = seed % 40 == 9 ? MAX_MOVES : 1 + rng_below(&place.random, 3);
        for (uint32_t i = 0; i < count; i++)
            add_move(&place, i);
        const weir_copy_options options = random_options(&place);
        enqueue(&place, count, &options);
        for (uint32_t i = 0; i < count; i++)
            model_move(&place, i);
        world_end(&place);
    }
}

/* Item i stores i + 1 in entry `table[i]` of that same table. */
static void tables_are_read_first_or_in_turn(weir_device *device)
{
    static const int32_t table[] = {1, 2, 3, 0};
    static const int32_t expected[2][4] = {{4, 1, 2, 3}, {1, 2, 3, 4}};
    for (unsigned seed = 0; seed < 2 * MEMORY_KINDS; seed++) {
        const bool serial = seed % 2 != 0;
        script *plan = scripts;
        world place;
        world_begin(&place, device, seed);
        area *entries = world_add_bytes(&place, (memory_kind)(seed / 2), table, sizeof table);
        bindings[0] = (wr_binding){entries->buffer, 0};
        plan->table = (wr_program_table){0, {0, sizeof table}, .may_be_written = true};
        plan->length = 0;
        emit(plan, WEIR_OPCODE_ITEM, 1, 0, 0, 0);
        emit(plan, WEIR_OPCODE_CONSTANT, 2, 0, 0, 4);
        emit(plan, WEIR_OP_MULTIPLY, 3, 1, 2, 0);
        emit(plan, WEIR_OPCODE_LOAD, 3, 3, 0, 0);
        emit(plan, WEIR_OP_MULTIPLY, 3, 3, 2, 0);
        emit(plan, WEIR_OPCODE_CONSTANT, 2, 0, 0, 1);
        emit(plan, WEIR_OP_ADD, 1, 1, 2, 0);
        moves[0] = plain_move(WEIR_DESCRIPTOR_STORE, 4, sizeof *table);
        moves->task.move.pattern_size = sizeof *table;
        moves->task.move.order = serial ? WEIR_ORDER_SERIAL : WEIR_ORDER_LAST_WINS;
        moves->task.dst.reach = plan->table.reach;
        moves->flags = serial ? 0 : WR_MOVE_TABLES_OVERLAP;
        set_program(moves, plan, 1, NONE);
        enqueue(&place, 1, NULL);
        memcpy(entries->model, expected[serial], sizeof table);
        world_end(&place);
    }
}

static void long_fills_keep_their_phase(weir_device *device)
{
    static const uint32_t sizes[] = {1, 3, 4, 8, 13, 16};
    for (size_t seed = 0; seed < WR_COUNT(sizes); seed++) {
        world place;
        world_begin(&place, device, seed);
        weir_copy_options options = plain_options(&place);
        options.staging_bytes = 300000;
        const area *dst = world_add(&place, ON_DEVICE, 1500000);
        const int64_t shape[] = {2, 700000 / sizes[seed]};
        weir_descriptor_move *move = &moves->task.move;
        moves[0] = plain_move(WEIR_DESCRIPTOR_FILL, 1, 0);
        move->dst.address = seed;
        rng_fill(&place.random, scripts->element, sizeof scripts->element);
        CHECK(wr_move_set_pattern(move, scripts->element, sizes[seed]));
        CHECK(
            wr_move_set_block(move, sizes[seed], 2, shape, (int64_t[]){700100, sizes[seed]}, NULL));
        bindings[0] = (wr_binding){dst->buffer, 0};
        enqueue(&place, 1, &options);
        for (size_t row = 0; row < 2; row++)
            for (size_t at = 0; at < (size_t)shape[1] * sizes[seed]; at++)
                dst->model[seed + row * 700100 + at] = scripts->element[at % sizes[seed]];
        world_end(&place);
    }
}

static void scattered_rows_and_a_fill_are_one_launch(weir_device *device)
{
    world place;
    NEED(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    world_begin(&place, device, 1);
    const area *dst = world_add(&place, ON_DEVICE, (MAX_ITEMS + 1) * 256);
    const area *src = world_add(&place, ON_DEVICE, MAX_ITEMS * 256);
    for (int64_t i = 0; i < MAX_ITEMS; i++) {
        scripts->offsets[0][i] = 256 * i;
        scripts->offsets[1][i] = 256 * ((389 * i + 3) % MAX_ITEMS);
        memcpy(dst->model + 256 * i, src->model + scripts->offsets[1][i], 256);
    }
    memset(dst->model + MAX_ITEMS * 256, 0, 100);
    bindings[0] = (wr_binding){dst->buffer, 0};
    bindings[1] = (wr_binding){src->buffer, 0};
    moves[0] = plain_move(WEIR_DESCRIPTOR_COPY, MAX_ITEMS, 256);
    wr_task_set_offsets(&moves->task, scripts->offsets[0], scripts->offsets[1]);
    moves[1] = plain_move(WEIR_DESCRIPTOR_FILL, 1, 100);
    moves[1].task.move.pattern_size = 1;
    moves[1].task.move.dst.address = MAX_ITEMS * 256;
    const weir_copy_options options = plain_options(&place);
    enqueue(&place, 2, &options);
    CHECK_EQUAL(place.report.methods, WEIR_COPY_BY_KERNEL);
    CHECK_EQUAL(place.report.operations, 1);
    world_end(&place);
}

int main(void)
{
    RUN_EVERYWHERE(random_moves);
    RUN_EVERYWHERE(tables_are_read_first_or_in_turn);
    RUN_EVERYWHERE(long_fills_keep_their_phase);
    RUN_EVERYWHERE(scattered_rows_and_a_fill_are_one_launch);
    return tap_finish();
}
