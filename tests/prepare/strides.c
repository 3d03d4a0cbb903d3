/*
 * Random plans of a kind that the models lack: blocks of any type, rank and strides over the same
 * bytes, placed by narrow indices that wrap. The run in order is the reference.
 */
#include "tests/prepare/rig.h"
#include "tests/support/random.h"

#include <inttypes.h>

enum {
    WORDS = 4096,
    ARRAYS = 3,
    MAX_LOOPS = 4,
    MAX_RANK = 3,  /* Of a block. */
    MAX_MOVING = 2 /* Axes that indices move it along. */
};

typedef struct author {
    rig *r;
    rng random;
    weir_slice arrays[ARRAYS];
    weir_slice indices;
    weir_index variables[MAX_LOOPS + 2]; /* A parameter, the counters, and perhaps an item. */
    int variable_count;
    weir_shape usual; /* Blocks that are alike meet exactly, which fusion makes more of. */
} author;

static int64_t between(author *a, int64_t low, int64_t high)
{
    return rng_between(&a->random, low, high);
}

static bool chance(author *a, unsigned percent)
{
    return rng_chance(&a->random, percent);
}

static weir_index any_index(author *a, int levels)
{
    static const weir_type types[] = {WEIR_S4, WEIR_U4, WEIR_S8, WEIR_U8, WEIR_S32, WEIR_U64};
    weir_builder *b = a->r->b;
    if (levels == 0 || chance(a, 35))
        return a
            ->variables[between(a, a->variable_count > 1 && chance(a, 90), a->variable_count - 1)];
    const weir_index x = any_index(a, levels - 1);
    const int64_t number = between(a, 1, 5);
    switch (between(a, 0, 6)) {
    case 0:
        return weir_index_modulo(b, x, number);
    case 1:
        return weir_index_convert(
            b, weir_index_convert(b, weir_index_affine(b, x, number, 0), types[between(a, 0, 5)]),
            WEIR_S64);
    case 2:
        return weir_index_binary(
            b, (weir_operator)between(a, WEIR_OP_ADD, WEIR_OP_SHIFT_RIGHT_ARITHMETIC), x,
            weir_index_constant(b, number));
    case 3:
        return weir_index_binary(b, chance(a, 50) ? WEIR_OP_ADD : WEIR_OP_SUBTRACT, x,
                                 any_index(a, 0));
    case 4: {
        const weir_slice from = chance(a, 70) ? a->indices : a->arrays[between(a, 0, ARRAYS - 1)];
        const weir_index word = rig_load(a->r, rig_row(a->r, from, x, 1, 0));
        return weir_index_modulo(b, weir_index_convert(b, word, WEIR_S64), number + 1);
    }
    default:
        return weir_index_affine(b, x, chance(a, 70) ? 1 : -1, between(a, -2, 4));
    }
}

static weir_shape any_shape(author *a)
{
    static const weir_type types[] = {WEIR_U8, WEIR_S16, WEIR_S32, WEIR_S64};
    weir_shape shape = {types[between(a, 0, 3)], (uint32_t)between(a, 0, MAX_RANK)};
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.dimensions[axis] = between(a, 1, 3);
    return shape;
}

/* Lays out a block that does not overlap itself, and returns the bytes that it spans. */
static int64_t lay_out(author *a, const weir_shape *block, bool plain, int64_t *strides)
{
    const uint32_t turn = plain ? 0 : (uint32_t)between(a, 0, MAX_RANK);
    int64_t size = weir_type_size(block->type);
    for (uint32_t at = block->rank; at-- > 0;) {
        const uint32_t axis = (at + turn) % block->rank;
        size += plain || chance(a, 60) ? 0 : between(a, 1, 4);
        strides[axis] = plain || chance(a, 70) ? size : -size;
        size *= block->dimensions[axis];
    }
    return size;
}

static weir_slice any_slice(author *a, const weir_shape *block)
{
    const uint32_t moving = (uint32_t)between(a, 0, MAX_MOVING);
    const bool plain = chance(a, 60);
    weir_shape shape = {block->type, moving + block->rank};
    int64_t strides[MAX_MOVING + MAX_RANK];
    const int64_t size = lay_out(a, block, plain, strides + moving);
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.dimensions[axis] =
            axis < moving ? between(a, 2, 6) : block->dimensions[axis - moving];
    for (uint32_t axis = 0; axis < moving; axis++)
        strides[axis] = plain ? size * between(a, -1, 1 + axis) : between(a, -size, size);
    const int64_t offset = 2 * WORDS + (plain ? size * between(a, -1, 1) : between(a, -8, 8));
    weir_slice slice = weir_slice_reinterpret(a->r->b, a->arrays[between(a, 0, ARRAYS - 1)], offset,
                                              &shape, strides);
    for (uint32_t axis = 0; axis < moving; axis++)
        slice = weir_slice_at(a->r->b, slice, 0, any_index(a, 2));
    return slice;
}

static weir_index any_count(author *a)
{
    return chance(a, 70) ? weir_index_constant(a->r->b, between(a, 1, 7))
                         : weir_index_modulo(a->r->b, any_index(a, 2), 6);
}

static void add_leaf(author *a)
{
    weir_builder *b = a->r->b;
    const weir_shape block = chance(a, 70) ? a->usual : any_shape(a);
    const uint64_t pattern = rng_next(&a->random);
    const int64_t kind = between(a, 0, 9);
    weir_move_options options = {sizeof options};
    rig_on_stream(a->r, (uint32_t)between(a, 0, 2), 0);
    if (kind > 0 && chance(a, 15)) {
        options.item = weir_builder_items(b, any_count(a));
        a->variables[a->variable_count++] = options.item;
    }
    if (chance(a, 10))
        options.when = any_index(a, 2);
    const weir_slice dst = any_slice(a, &block);
    if (kind == 0)
        rig_foreign_copy(a->r, dst, any_slice(a, &block), WEIR_CALL_INDEPENDENT);
    else if (kind == 1)
        weir_builder_fill(b, dst, &pattern, &options);
    else if (kind == 2)
        weir_builder_store(b, dst, any_index(a, 1), &options);
    else
        weir_builder_copy(b, dst, any_slice(a, &block), &options);
    a->variable_count -= options.item.id != 0;
}

static void add_sequence(author *a, int levels)
{
    for (int64_t left = chance(a, 50) ? 1 : between(a, 2, 4); left > 0; left--) {
        if (levels == 0 || chance(a, 100 - 15 * (unsigned)levels)) {
            add_leaf(a);
            continue;
        }
        const bool loops = chance(a, 85);
        if (loops) {
            const weir_index counter = weir_builder_begin_loop(a->r->b, any_count(a));
            a->variables[a->variable_count++] = counter;
        } else {
            weir_builder_begin_conditional(a->r->b, any_index(a, 2));
            add_leaf(a);
            weir_builder_next_branch(a->r->b);
        }
        add_sequence(a, levels - 1);
        weir_builder_end(a->r->b);
        a->variable_count -= loops;
    }
}

/* The last array is scratch, which starts as a copy of the first and ends in an output. */
static void add_plan(rig *r, uint64_t seed)
{
    author a = {r, {seed}, .variable_count = 1};
    a.indices = rig_array(r, WEIR_ROLE_INPUT, 8, 1);
    for (int i = 0; i < ARRAYS; i++)
        a.arrays[i] = rig_array(r, i + 1 < ARRAYS ? WEIR_ROLE_IN_OUT : WEIR_ROLE_SCRATCH, WORDS, 1);
    for (size_t i = 0; i < r->run.buffer_count; i++)
        rng_fill(&a.random, r->words[i], weir_buffer_size(r->bindings[i]));
    a.variables[0] = rig_parameter(r, 9, between(&a, 0, 9));
    a.usual = any_shape(&a);
    weir_builder_copy(r->b, a.arrays[ARRAYS - 1], a.arrays[0], NULL);
    add_sequence(&a, MAX_LOOPS);
    if (chance(&a, 50))
        weir_builder_copy(r->b, rig_array(r, WEIR_ROLE_OUTPUT, WORDS, 1), a.arrays[ARRAYS - 1],
                          NULL);
}

static void any_strides_give_the_bytes_of_the_run_in_order(void)
{
    weir_device *device = open_device("host");
    for (uint64_t seed = 0; seed < tap_cases(500); seed++) {
        rig r;
        tap_context("seed %" PRIu64, seed);
        rig_begin(&r, device);
        add_plan(&r, seed);
        rig_compare(&r, seed % 4 ? 0 : WEIR_PREPARE_NUMBERED_STREAMS);
        rig_end(&r);
    }
    weir_device_release(device);
}

int main(void)
{
    RUN(any_strides_give_the_bytes_of_the_run_in_order);
    return tap_finish();
}
