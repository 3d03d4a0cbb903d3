/* Random models. They lean towards what fuses, and towards what only just does not. */
#include "tests/prepare/model.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"

#include <stdlib.h>

enum {
    INDEX_BUFFER = 0, /* An input, which most loads read. */
    SPARE_NODES = 16  /* Kept for the bodies that are open when the others run out. */
};

typedef struct generator {
    rng random;
    model *plan;
    unsigned features;
    unsigned wildness; /* Percent: how often it leaves the beaten path. */
    int general_count; /* Buffers that any node may use. The rest are temporaries. */
    int term_count;
    int node_count;
    int depth;
    bool in_item;
} generator;

static int64_t between(generator *g, int64_t low, int64_t high)
{
    return rng_between(&g->random, low, high);
}

static bool chance(generator *g, unsigned percent)
{
    return rng_chance(&g->random, percent);
}

static bool wild(generator *g)
{
    return chance(g, g->wildness);
}

static model_term *term(generator *g, term_kind kind, const model_term *x, int64_t a, int64_t b)
{
    CHECK(g->term_count < MODEL_MAX_TERMS);
    model_term *made = &g->plan->terms[g->term_count++];
    *made = (model_term){kind, x, NULL, a, b};
    return made;
}

static const model_term *constant(generator *g, int64_t value)
{
    return term(g, TERM_CONSTANT, NULL, value, 0);
}

static const model_term *variable(generator *g)
{
    if (g->in_item && chance(g, 75))
        return term(g, TERM_ITEM, NULL, 0, 0);
    if (g->depth > 0 && !wild(g))
        return term(g, TERM_COUNTER, NULL,
                    chance(g, 60) ? g->depth - 1 : between(g, 0, g->depth - 1), 0);
    return wild(g) ? term(g, TERM_PARAMETER, NULL, between(g, 0, MODEL_PARAMETERS - 1), 0)
                   : constant(g, between(g, -1, 6));
}

static const model_term *load(generator *g, const model_term *at, int64_t limit)
{
    const int64_t buffer = wild(g) ? between(g, 0, g->general_count - 1) : INDEX_BUFFER;
    return term(g, TERM_MODULO, term(g, TERM_LOAD, at, buffer, 0), limit, 0);
}

/* An index that is often within [0, limit). */
static const model_term *index_below(generator *g, int64_t limit, int levels)
{
    const model_term *x = levels > 0 && wild(g) ? index_below(g, limit, levels - 1) : variable(g);
    model_term *made;
    switch (between(g, 0, wild(g) ? 11 : 6)) {
    case 0:
        return term(g, TERM_AFFINE, x, -1, limit - 1);
    case 1:
        return term(g, TERM_AFFINE, x, between(g, 1, 3), between(g, -1, 2));
    case 2:
        return term(g, TERM_MODULO,
                    term(g, TERM_AFFINE, x, chance(g, 60) ? 1 : 5, between(g, 0, 3)),
                    between(g, 1, limit), 0);
    case 3:
        made = term(g, TERM_ADD, term(g, TERM_AFFINE, variable(g), between(g, 1, 4), 0), 0, 0);
        made->y = x;
        return made;
    case 7:
        made = term(g, TERM_TABLE, x, 0, 0);
        for (int i = 0; i < MODEL_TABLE_SIZE; i++)
            made->table[i] = between(g, -1, limit);
        return made;
    case 8:
        return term(g, TERM_DIVIDE, x, between(g, 2, 3), 0);
    case 9:
        made =
            term(g, (term_kind)between(g, TERM_MINIMUM, TERM_SELECT), x, between(g, 0, limit), 0);
        made->y = variable(g);
        return made;
    case 10:
    case 11:
        return term(g, TERM_AFFINE, load(g, x, limit + 2), 1, -1);
    default:
        return x;
    }
}

/* A count of iterations or items, which is never large. */
static const model_term *count(generator *g)
{
    const int64_t most = g->depth < 2 ? 12 : 4;
    if (!wild(g))
        return constant(g, between(g, chance(g, 10) ? 0 : 2, most));
    if (chance(g, 50))
        return term(g, TERM_AFFINE, variable(g), 1, between(g, -1, 1));
    model_term *bounded = term(g, TERM_MINIMUM, index_below(g, most, 1), 0, 0);
    bounded->y = constant(g, most);
    return bounded;
}

static int pick_buffer(generator *g, bool written, bool pinned)
{
    for (;;) {
        const int number = (int)between(g, 1, g->general_count - 1);
        const model_buffer *buffer = &g->plan->buffers[number];
        const bool read_only =
            buffer->role == WEIR_ROLE_INPUT || buffer->role == WEIR_ROLE_CONSTANT;
        if ((!written || !read_only) && (!pinned || buffer->memory == WEIR_MEMORY_PINNED) &&
            (written || read_only || chance(g, 30)))
            return number;
    }
}

/* General buffers have room for any node's shape, either way round. */
static model_slice slice_of(generator *g, const model_node *node, int buffer, bool written)
{
    const model_buffer *whole = &g->plan->buffers[buffer];
    model_slice slice = {buffer, index_below(g, whole->rows, 2)};
    slice.column = wild(g) ? index_below(g, whole->columns, 1) : constant(g, between(g, 0, 1));
    slice.flat = node->rows == 1 && wild(g) && chance(g, 50);
    slice.transposed = !slice.flat && wild(g) && chance(g, 40);
    slice.reversed = wild(g) && chance(g, 30);
    slice.repeated = !written && !slice.transposed && wild(g) && chance(g, 30);
    if (slice.flat)
        slice.column = index_below(g, whole->rows * whole->columns, 2);
    return slice;
}

static model_slice whole_slice(generator *g, int buffer)
{
    return (model_slice){buffer, constant(g, 0), constant(g, 0)};
}

static model_node *add_node(generator *g, const model_node ***tail, node_kind kind)
{
    CHECK(g->node_count < MODEL_MAX_NODES);
    model_node *node = &g->plan->nodes[g->node_count++];
    const int64_t columns = g->plan->buffers[1].columns;
    *node = (model_node){kind, .rows = wild(g) ? between(g, 1, 3) : 1};
    node->columns = wild(g) ? between(g, 1, columns) : columns;
    rng_fill(&g->random, node->pattern, chance(g, 50) ? sizeof node->pattern : 0);
    if (g->features & MODEL_STREAMS) {
        node->stream = (uint32_t)between(g, 0, 3);
        node->pinned = chance(g, 10);
    }
    **tail = node;
    *tail = &node->next;
    return node;
}

static node_kind leaf_kind(generator *g)
{
    if ((g->features & MODEL_CALLS) && chance(g, 20))
        return chance(g, 60) ? NODE_FOREIGN : NODE_CALLBACK;
    if ((g->features & MODEL_LAUNCHES) && chance(g, 10))
        return NODE_LAUNCH;
    return chance(g, 80) ? NODE_COPY : chance(g, 60) ? NODE_FILL : NODE_STORE;
}

static void fill_in_leaf(generator *g, model_node *node)
{
    if (node->kind <= NODE_STORE && wild(g) && chance(g, 60)) {
        node->items = count(g);
        g->in_item = true;
    }
    node->dst = slice_of(g, node, pick_buffer(g, true, node->kind == NODE_CALLBACK), true);
    node->src =
        slice_of(g, node, chance(g, 20) ? node->dst.buffer : pick_buffer(g, false, false), false);
    node->value = index_below(g, 100, 1);
    if (node->kind <= NODE_STORE && wild(g) && chance(g, 40))
        node->when = index_below(g, 2, 1);
    if (node->items && node->items->kind == TERM_CONSTANT && node->rows == 1 &&
        node->items->a <= g->plan->buffers[node->dst.buffer].rows && chance(g, 30)) {
        node->dst =
            (model_slice){node->dst.buffer, term(g, TERM_ITEM, NULL, 0, 0), node->dst.column};
        node->unique = true;
    }
    g->in_item = false;
}

static const model_node *sequence(generator *g, int levels);
static void add_any(generator *g, const model_node ***tail, int levels);

/* Fills a temporary, perhaps does something else, and then uses it, as lowered code does. */
static void add_temporary(generator *g, const model_node ***tail)
{
    model_node *fill = add_node(g, tail,
                                (g->features & MODEL_CALLS) && chance(g, 20) ? NODE_FOREIGN
                                : chance(g, 85)                              ? NODE_COPY
                                                                             : NODE_FILL);
    const int number = g->plan->buffer_count++;
    g->plan->buffers[number] =
        (model_buffer){WEIR_ROLE_SCRATCH, chance(g, 15) ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE,
                       fill->rows, fill->columns};
    fill->dst = whole_slice(g, number);
    fill->dst.reversed = wild(g);
    fill->src = slice_of(g, fill, pick_buffer(g, false, false), false);
    if (chance(g, 40))
        add_any(g, tail, 0);
    for (int64_t uses = between(g, 1, 2); uses > 0; uses--) {
        model_node *use = add_node(
            g, tail, (g->features & MODEL_CALLS) && chance(g, 40) ? NODE_FOREIGN : NODE_COPY);
        use->rows = wild(g) ? between(g, 1, fill->rows) : fill->rows;
        use->columns = wild(g) ? between(g, 1, fill->columns) : fill->columns;
        fill_in_leaf(g, use);
        use->src = slice_of(g, use, number, false);
        use->src.transposed = false;
        use->unique = false;
    }
}

static void add_control(generator *g, const model_node ***tail, int levels)
{
    const bool loops = g->depth < MODEL_MAX_DEPTH && chance(g, 75);
    const bool hints = (g->features & MODEL_STREAMS) && chance(g, 40);
    model_node *node = add_node(g, tail,
                                loops   ? (wild(g) && chance(g, 30) ? NODE_WHILE : NODE_LOOP)
                                : hints ? NODE_ASYNC
                                        : NODE_BRANCH);
    node->body_count = node->kind == NODE_BRANCH  ? (int)between(g, 1, 3)
                       : node->kind == NODE_WHILE ? 2
                                                  : 1;
    node->value = node->kind == NODE_LOOP    ? count(g)
                  : node->kind == NODE_WHILE ? load(g, variable(g), 5)
                                             : index_below(g, 3, 1);
    g->depth += loops;
    for (int i = 0; i < node->body_count; i++)
        node->bodies[i] = node->body_count > 1 && chance(g, 25) ? NULL : sequence(g, levels - 1);
    g->depth -= loops;
}

static void add_any(generator *g, const model_node ***tail, int levels)
{
    if (g->node_count > MODEL_MAX_NODES / 2 - SPARE_NODES || g->term_count > MODEL_MAX_TERMS / 2)
        return;
    if (levels > 0 && chance(g, g->depth == 0 ? 70 : 30))
        add_control(g, tail, levels);
    else if (g->plan->buffer_count < MODEL_MAX_BUFFERS && chance(g, 25))
        add_temporary(g, tail);
    else
        fill_in_leaf(g, add_node(g, tail, leaf_kind(g)));
}

static const model_node *sequence(generator *g, int levels)
{
    const model_node *first = NULL;
    const model_node **tail = &first;
    for (int64_t left = chance(g, 50) ? 1 : between(g, 2, 4); left > 0; left--)
        add_any(g, &tail, levels);
    return first;
}

static void declare_buffers(generator *g)
{
    static const weir_role roles[] = {WEIR_ROLE_INPUT,   WEIR_ROLE_INPUT,  WEIR_ROLE_IN_OUT,
                                      WEIR_ROLE_OUTPUT,  WEIR_ROLE_IN_OUT, WEIR_ROLE_SCRATCH,
                                      WEIR_ROLE_CONSTANT};
    const int64_t columns = between(g, 3, 9);
    const bool overlap = chance(g, 8);
    g->plan->buffer_count = g->general_count = (int)between(g, 4, 7);
    for (int i = 0; i < g->general_count; i++)
        g->plan->buffers[i] = (model_buffer){
            roles[i], i == 3 || chance(g, 15) ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE,
            between(g, columns, chance(g, 50) ? 12 : 40), columns, overlap && (i == 1 || i == 2)};
    if (overlap)
        g->plan->buffers[2].memory = g->plan->buffers[1].memory;
}

/* Whole buffers are written, so that there is something to be overwritten, or to carry. */
static void add_initial_values(generator *g, const model_node ***tail)
{
    for (int i = 2; i < g->general_count; i++) {
        const model_buffer *buffer = &g->plan->buffers[i];
        if (buffer->role == WEIR_ROLE_CONSTANT ||
            !chance(g, buffer->role == WEIR_ROLE_SCRATCH ? 90 : 20))
            continue;
        model_node *node =
            add_node(g, tail, buffer->rows <= g->plan->buffers[1].rows ? NODE_COPY : NODE_FILL);
        node->rows = buffer->rows;
        node->columns = buffer->columns;
        node->dst = whole_slice(g, i);
        node->src = whole_slice(g, 1);
    }
}

model *model_generate(uint64_t seed, unsigned features)
{
    static const weir_type types[] = {WEIR_S8, WEIR_S16, WEIR_S32, WEIR_S64};
    generator g = {{seed}, calloc(1, sizeof(model)), features};
    CHECK(g.plan);
    g.wildness = (unsigned)between(&g, 5, 45);
    g.plan->type = types[between(&g, 0, 3)];
    g.plan->element_size = weir_type_size(g.plan->type);
    declare_buffers(&g);
    const model_node **tail = &g.plan->first;
    add_initial_values(&g, &tail);
    *tail = sequence(&g, 4);
    for (const model_node *node = g.plan->nodes; node < g.plan->nodes + g.node_count; node++) {
        g.plan->buffers[node->dst.buffer].is_operand |= node->kind >= NODE_LAUNCH;
        g.plan->buffers[node->src.buffer].is_operand |= node->kind >= NODE_LAUNCH;
    }
    return g.plan;
}

void model_constant(const model *plan, int buffer, unsigned char *out_bytes)
{
    rng_fill(&(rng){(uint64_t)buffer}, out_bytes, model_buffer_size(plan, buffer));
}
