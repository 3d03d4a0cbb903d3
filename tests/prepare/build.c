/* Writes a model with the public builder, and supplies the targets of its calls. */
#include "tests/prepare/model.h"
#include "tests/support/tap.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct writer {
    const model *plan;
    weir_builder *b;
    weir_slice buffers[MODEL_MAX_BUFFERS];
    weir_index parameters[MODEL_PARAMETERS];
    weir_index counters[MODEL_MAX_DEPTH];
    int depth;
    weir_index item;
} writer;

/* What a kernel is told of its slice. */
typedef struct geometry {
    int64_t shape[2];
    int64_t strides[2];
    int64_t element_size;
} geometry;

static weir_slice reshaped(writer *w, int buffer, uint32_t rank)
{
    const int64_t shape[] = {1, w->plan->buffers[buffer].rows * w->plan->buffers[buffer].columns};
    return weir_slice_reshape(w->b, w->buffers[buffer], rank, shape + 2 - rank);
}

static weir_index write_term(writer *w, const model_term *term)
{
    weir_builder *b = w->b;
    const weir_index x = term->x ? write_term(w, term->x) : (weir_index){0};
    const weir_index y = term->y ? write_term(w, term->y) : (weir_index){0};
    switch (term->kind) {
    case TERM_CONSTANT:
        return weir_index_constant(b, term->a);
    case TERM_PARAMETER:
        return w->parameters[term->a];
    case TERM_COUNTER:
        return w->counters[term->a];
    case TERM_ITEM:
        return w->item;
    case TERM_AFFINE:
        return weir_index_affine(b, x, term->a, term->b);
    case TERM_MODULO:
        return weir_index_modulo(b, x, term->a);
    case TERM_DIVIDE:
        return weir_index_binary(b, WEIR_OP_DIVIDE, x, weir_index_constant(b, term->a));
    case TERM_ADD:
        return weir_index_binary(b, WEIR_OP_ADD, x, y);
    case TERM_MINIMUM:
        return weir_index_binary(b, WEIR_OP_MINIMUM, x, y);
    case TERM_LESS:
        return weir_index_convert(b, weir_index_binary(b, WEIR_OP_LT, x, y), WEIR_S64);
    case TERM_SELECT:
        return weir_index_select(b, x, y, weir_index_constant(b, term->a));
    case TERM_TABLE:
        return weir_index_table(b, term->table, MODEL_TABLE_SIZE, x);
    default:
        return weir_index_convert(
            b, weir_index_load(b, weir_slice_at(b, reshaped(w, (int)term->a, 1), 0, x)), WEIR_S64);
    }
}

static weir_slice write_slice(writer *w, const model_node *node, const model_slice *slice)
{
    weir_builder *b = w->b;
    const weir_index row = write_term(w, slice->row);
    weir_slice made = slice->flat ? reshaped(w, slice->buffer, 2) : w->buffers[slice->buffer];
    made = weir_slice_window(b, made, 1, write_term(w, slice->column),
                             slice->transposed ? node->rows : node->columns);
    if (slice->repeated)
        made = weir_slice_broadcast(b, weir_slice_at(b, made, 0, row), 0, node->rows);
    else
        made = weir_slice_window(b, made, 0, row, slice->transposed ? node->columns : node->rows);
    if (slice->transposed)
        made = weir_slice_permute(b, made, (const uint32_t[]){1, 0});
    return slice->reversed ? weir_slice_range(b, made, 1, node->columns - 1, node->columns, -1)
                           : made;
}

static void write_move(writer *w, const model_node *node)
{
    weir_move_options options = {sizeof options, .flags = node->unique ? WEIR_MOVE_UNIQUE : 0};
    if (node->items)
        options.item = w->item = weir_builder_items(w->b, write_term(w, node->items));
    if (node->when)
        options.when = write_term(w, node->when);
    const weir_slice dst = write_slice(w, node, &node->dst);
    if (node->kind == NODE_COPY)
        weir_builder_copy(w->b, dst, write_slice(w, node, &node->src), &options);
    else if (node->kind == NODE_FILL)
        weir_builder_fill(w->b, dst, node->pattern, &options);
    else
        weir_builder_store(w->b, dst, write_term(w, node->value), &options);
}

static geometry geometry_of(const model *plan, const model_node *node)
{
    const int64_t size = plan->element_size;
    const int64_t pitch = plan->buffers[node->dst.buffer].columns * size;
    geometry found = {{node->rows, node->columns},
                      {node->dst.transposed ? size : pitch, node->dst.transposed ? pitch : size},
                      size};
    found.strides[1] *= node->dst.reversed ? -1 : 1;
    return found;
}

static void write_call(writer *w, const model_node *node)
{
    const geometry shape = geometry_of(w->plan, node);
    weir_operand operands[] = {
        {write_slice(w, node, &node->dst)}, {{0}}, {.bytes = &shape, sizeof shape}};
    weir_call_options call = {sizeof call, "add", .operands = operands, 2};
    if (node->kind == NODE_FOREIGN) {
        call.name = "exchange";
        operands[0].access = WEIR_WRITE;
        operands[1] = (weir_operand){write_slice(w, node, &node->src), WEIR_READ};
        weir_builder_foreign_call(w->b, &call);
        return;
    }
    operands[1].index = write_term(w, node->value);
    call.operand_count += node->kind == NODE_LAUNCH;
    (node->kind == NODE_LAUNCH ? weir_builder_launch : weir_builder_host_callback)(w->b, &call);
}

static void write_nodes(writer *w, const model_node *node);

static void write_loop(writer *w, const model_node *node)
{
    const weir_index counter = node->kind == NODE_LOOP
                                   ? weir_builder_begin_loop(w->b, write_term(w, node->value))
                                   : weir_builder_begin_while(w->b);
    w->counters[w->depth++] = counter;
    write_nodes(w, node->bodies[0]);
    if (node->kind == NODE_WHILE) {
        weir_builder_begin_body(
            w->b, weir_index_binary(w->b, WEIR_OP_LT, counter, write_term(w, node->value)));
        write_nodes(w, node->bodies[1]);
    }
    w->depth--;
    weir_builder_end(w->b);
}

static void write_branch(writer *w, const model_node *node)
{
    weir_builder_begin_conditional(w->b, write_term(w, node->value));
    for (int i = 0; i < node->body_count; i++) {
        if (i > 0)
            weir_builder_next_branch(w->b);
        write_nodes(w, node->bodies[i]);
    }
    weir_builder_end(w->b);
}

static void write_nodes(writer *w, const model_node *node)
{
    for (; node; node = node->next) {
        const weir_thunk_options options = {sizeof options, .stream = node->stream,
                                            .flags = node->pinned ? WEIR_THUNK_PINNED : 0};
        weir_builder_annotate(w->b, &options);
        if (node->kind <= NODE_STORE) {
            write_move(w, node);
        } else if (node->kind <= NODE_FOREIGN) {
            write_call(w, node);
        } else if (node->kind <= NODE_WHILE) {
            write_loop(w, node);
        } else if (node->kind == NODE_BRANCH) {
            write_branch(w, node);
        } else {
            const weir_thunk *start = weir_builder_begin_async(w->b);
            write_nodes(w, node->bodies[0]);
            weir_builder_end(w->b);
            weir_builder_async_done(w->b, start);
        }
    }
}

static weir_slice declare(writer *w, int number)
{
    const model_buffer *buffer = &w->plan->buffers[number];
    unsigned char *data = malloc(model_buffer_size(w->plan, number));
    const weir_shape shape = {w->plan->type, 2, {buffer->rows, buffer->columns}};
    const weir_plan_buffer_options options = {
        sizeof options, buffer->may_overlap ? WEIR_PLAN_BUFFER_MAY_OVERLAP : 0,
        .data = buffer->role == WEIR_ROLE_CONSTANT ? data : NULL, buffer->memory};
    char name[16];
    CHECK(data);
    model_constant(w->plan, number, data);
    (void)snprintf(name, sizeof name, "b%d", number);
    const weir_slice whole = weir_builder_buffer(w->b, name, buffer->role, &shape, &options);
    free(data);
    return whole;
}

weir_plan *model_build(const model *plan)
{
    writer w = {plan};
    weir_plan *built;
    CHECK_OK(weir_builder_create(&w.b));
    for (int i = 0; i < plan->buffer_count; i++)
        w.buffers[i] = declare(&w, i);
    for (int i = 0; i < MODEL_PARAMETERS; i++)
        w.parameters[i] = weir_builder_parameter(w.b, i ? "q" : "p", 0, MODEL_MAX_PARAMETER);
    write_nodes(&w, plan->first);
    CHECK_OK(weir_builder_finish(w.b, &built));
    return built;
}

static void add_to_bytes(unsigned char *first, const geometry *shape, int64_t value)
{
    for (int64_t row = 0; row < shape->shape[0]; row++)
        for (int64_t column = 0; column < shape->shape[1]; column++)
            for (int64_t at = 0; at < shape->element_size; at++)
                first[row * shape->strides[0] + column * shape->strides[1] + at] +=
                    (unsigned char)value;
}

static weir_status add_kernel(const weir_block *block, void *const *arguments)
{
    (void)block;
    add_to_bytes(*(void **)arguments[0], arguments[2], *(const int64_t *)arguments[1]);
    return WEIR_OK;
}

static weir_status add_callback(void *user, const weir_call *call)
{
    const weir_view *view = &call->operands[0].view;
    const geometry shape = {
        {view->shape[0], view->shape[1]}, {view->strides[0], view->strides[1]}, view->element_size};
    int64_t value = call->operands[1].value + ((model_shared *)call->run_user)->callbacks++;
    (void)user;
    for (size_t depth = 0; depth < call->counter_count; depth++)
        value += (int64_t)(depth + 1) * call->counters[depth];
    add_to_bytes(call->operands[0].address, &shape, value);
    return WEIR_OK;
}

static weir_status exchange(void *user, const weir_call *call)
{
    weir_buffer *shared = ((model_shared *)call->run_user)->element;
    const weir_view *dst = &call->operands[0].view;
    const size_t size = dst->element_size;
    weir_status status = weir_stream_copy_view(call->stream, dst, &call->operands[1].view, NULL);
    (void)user;
    if (status == WEIR_OK)
        status = weir_stream_copy(call->stream, shared, size, dst->buffer, dst->offset, size);
    if (status == WEIR_OK)
        status = weir_stream_copy(call->stream, dst->buffer, dst->offset, shared, 0, size);
    return status == WEIR_OK ? weir_stream_copy(call->stream, shared, 0, shared, size, size)
                             : status;
}

weir_status model_resolve(void *user, weir_device *device, weir_thunk_kind kind, const char *name,
                          const void *payload, size_t payload_size, weir_target *out_target)
{
    weir_kernel **kernel = user;
    (void)payload;
    (void)payload_size;
    if (kind != WEIR_THUNK_LAUNCH) {
        out_target->function = kind == WEIR_THUNK_FOREIGN_CALL ? exchange : add_callback;
        return WEIR_OK;
    }
    const weir_status status =
        *kernel ? WEIR_OK : weir_kernel_create_host(device, name, add_kernel, kernel);
    out_target->kernel = *kernel;
    return status;
}
