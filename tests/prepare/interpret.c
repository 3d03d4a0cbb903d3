/* What a model means: every thunk in order, byte by byte. */
#include "tests/prepare/model.h"
#include "tests/support/tap.h"

#include <stdlib.h>

enum {
    MAX_WRITES = 1 << 14 /* Bytes that one thunk writes. */
};

typedef struct machine {
    const model *plan;
    int16_t *memory[MODEL_MAX_BUFFERS];
    const int64_t *parameters;
    int64_t counters[MODEL_MAX_DEPTH];
    int depth;
    int64_t item;
    bool undefined;
    int16_t shared[8];
    unsigned callbacks;
    size_t write_count; /* A thunk's writes wait here until all its reads are done. */
    int16_t *addresses[MAX_WRITES];
    int16_t values[MAX_WRITES];
} machine;

static int64_t clamp(int64_t value, int64_t limit)
{
    return value < 0 ? 0 : value > limit ? limit : value;
}

static int64_t load(machine *m, int buffer, int64_t at)
{
    const int64_t size = m->plan->element_size;
    const int64_t last = (int64_t)model_buffer_size(m->plan, buffer) / size - 1;
    const int16_t *bytes = m->memory[buffer] + clamp(at, last) * size;
    uint64_t value = bytes[size - 1] & 0x80 ? UINT64_MAX : 0;
    for (int64_t i = size; i-- > 0;) {
        m->undefined |= bytes[i] == MODEL_UNDEFINED;
        value = value << 8 | (uint8_t)bytes[i];
    }
    return (int64_t)value;
}

static int64_t evaluate(machine *m, const model_term *term)
{
    const int64_t x = term->x ? evaluate(m, term->x) : 0;
    const int64_t y = term->y ? evaluate(m, term->y) : 0;
    switch (term->kind) {
    case TERM_CONSTANT:
        return term->a;
    case TERM_PARAMETER:
        return m->parameters[term->a];
    case TERM_COUNTER:
        return m->counters[term->a];
    case TERM_ITEM:
        return m->item;
    case TERM_AFFINE:
        return x * term->a + term->b;
    case TERM_MODULO:
        return (x % term->a + term->a) % term->a;
    case TERM_DIVIDE:
        return x / term->a;
    case TERM_ADD:
        return x + y;
    case TERM_MINIMUM:
        return x < y ? x : y;
    case TERM_LESS:
        return x < y;
    case TERM_SELECT:
        return x ? y : term->a;
    case TERM_TABLE:
        return term->table[clamp(x, MODEL_TABLE_SIZE - 1)];
    default:
        return load(m, (int)term->a, x);
    }
}

/* Where a slice's first element is, and the steps along its node's rows and columns. */
typedef struct window {
    int16_t *first;
    int64_t row_step;
    int64_t column_step;
} window;

static window locate(machine *m, const model_node *node, const model_slice *slice)
{
    const model_buffer *buffer = &m->plan->buffers[slice->buffer];
    const int64_t size = m->plan->element_size;
    const int64_t rows = slice->flat ? 1 : buffer->rows;
    const int64_t columns = slice->flat ? buffer->rows * buffer->columns : buffer->columns;
    const int64_t height = slice->repeated ? 1 : slice->transposed ? node->columns : node->rows;
    const int64_t width = slice->transposed ? node->rows : node->columns;
    const int64_t row = clamp(evaluate(m, slice->row), rows - height);
    const int64_t column = clamp(evaluate(m, slice->column), columns - width);
    window found = {m->memory[slice->buffer] + (row * columns + column) * size,
                    slice->repeated ? 0 : columns * size, size};
    if (slice->transposed)
        found = (window){found.first, size, columns * size};
    if (slice->reversed)
        found = (window){found.first + (node->columns - 1) * found.column_step, found.row_step,
                         -found.column_step};
    return found;
}

static int16_t new_byte(const model_node *node, int16_t old, int16_t source, int64_t value,
                        int64_t at)
{
    switch (node->kind) {
    case NODE_FILL:
        return node->pattern[at];
    case NODE_STORE:
        return (uint8_t)((uint64_t)value >> 8 * at);
    case NODE_LAUNCH:
    case NODE_CALLBACK:
        return (int16_t)(old == MODEL_UNDEFINED ? old : (uint8_t)(old + value));
    default:
        return source;
    }
}

static int64_t leaf_value(machine *m, const model_node *node)
{
    if (node->kind == NODE_COPY || node->kind == NODE_FILL || node->kind == NODE_FOREIGN)
        return 0;
    int64_t value = evaluate(m, node->value);
    for (int depth = 0; node->kind == NODE_CALLBACK && depth < m->depth; depth++)
        value += (depth + 1) * m->counters[depth];
    return value + (node->kind == NODE_CALLBACK ? m->callbacks++ : 0);
}

static void plan_writes(machine *m, const model_node *node)
{
    const bool copies = node->kind == NODE_COPY || node->kind == NODE_FOREIGN;
    const window dst = locate(m, node, &node->dst);
    const window src = copies ? locate(m, node, &node->src) : dst;
    const int64_t value = leaf_value(m, node);
    for (int64_t row = 0; row < node->rows; row++) {
        for (int64_t column = 0; column < node->columns; column++) {
            int16_t *to = dst.first + row * dst.row_step + column * dst.column_step;
            const int16_t *from = src.first + row * src.row_step + column * src.column_step;
            for (int64_t at = 0; at < m->plan->element_size; at++) {
                CHECK(m->write_count < MAX_WRITES);
                m->addresses[m->write_count] = to + at;
                m->values[m->write_count++] = new_byte(node, to[at], from[at], value, at);
            }
        }
    }
}

static void run_leaf(machine *m, const model_node *node)
{
    const int64_t count = node->items ? evaluate(m, node->items) : 1;
    m->write_count = 0;
    for (m->item = 0; m->item < count; m->item++)
        if (!node->when || evaluate(m, node->when))
            plan_writes(m, node);
    for (size_t i = 0; i < m->write_count; i++)
        *m->addresses[i] = m->values[i];
    const size_t swapped = node->kind == NODE_FOREIGN ? (size_t)m->plan->element_size : 0;
    for (size_t at = 0; at < swapped && at < m->write_count; at++) {
        *m->addresses[at] = m->shared[at];
        m->shared[at] = m->values[at];
    }
}

static void run_nodes(machine *m, const model_node *node);

static void run_loop(machine *m, const model_node *node)
{
    const int64_t trips = node->kind == NODE_LOOP ? evaluate(m, node->value) : INT64_MAX;
    int64_t *counter = &m->counters[m->depth++];
    for (*counter = 0; *counter < trips; ++*counter) {
        run_nodes(m, node->bodies[0]);
        if (node->kind == NODE_WHILE && *counter >= evaluate(m, node->value))
            break;
        run_nodes(m, node->bodies[1]);
    }
    m->depth--;
}

static void run_nodes(machine *m, const model_node *node)
{
    for (; node; node = node->next) {
        if (node->kind == NODE_LOOP || node->kind == NODE_WHILE) {
            run_loop(m, node);
        } else if (node->kind == NODE_BRANCH) {
            const int64_t branch = evaluate(m, node->value);
            run_nodes(
                m, node->bodies[branch >= 0 && branch < node->body_count ? branch
                                                                         : node->body_count - 1]);
        } else if (node->kind == NODE_ASYNC) {
            run_nodes(m, node->bodies[0]);
        } else {
            run_leaf(m, node);
        }
    }
}

static int16_t *own_memory(const model *plan, int buffer)
{
    const size_t size = model_buffer_size(plan, buffer);
    int16_t *memory = malloc(size * sizeof *memory);
    unsigned char *bytes = malloc(size);
    CHECK(memory && bytes);
    model_constant(plan, buffer, bytes);
    for (size_t at = 0; at < size; at++)
        memory[at] = (int16_t)(plan->buffers[buffer].role == WEIR_ROLE_CONSTANT ? bytes[at]
                                                                                : MODEL_UNDEFINED);
    free(bytes);
    return memory;
}

bool model_interpret(const model *plan, int16_t *const *bound, const int64_t *parameters)
{
    machine *m = calloc(1, sizeof *m);
    CHECK(m);
    m->plan = plan;
    m->parameters = parameters;
    for (int i = 0; i < plan->buffer_count; i++)
        m->memory[i] = plan->buffers[i].role <= WEIR_ROLE_IN_OUT ? *bound++ : own_memory(plan, i);
    run_nodes(m, plan->first);
    const bool defined = !m->undefined;
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].role > WEIR_ROLE_IN_OUT)
            free(m->memory[i]);
    free(m);
    return defined;
}
