/* Reading what a plan declares, and the definitions that its thunks refer to. */
#include "hal/plan/wire/reader.h"

#include <inttypes.h>
#include <string.h>

void wr_wire_reader_free(wr_wire_reader *reader)
{
    free(reader->defined.items);
    free(reader->starts.items);
    wr_arena_free(&reader->arena);
}

weir_status wr_wire_read_string(wr_wire_reader *reader, wr_pb_bytes bytes, const char **out_string)
{
    *out_string = wr_arena_string(&reader->arena, bytes.data, bytes.size);
    if (!*out_string)
        return WEIR_OUT_OF_MEMORY;
    if (strlen(*out_string) != bytes.size)
        return wr_fail(WEIR_MALFORMED, "a name has a NUL in it");
    return WEIR_OK;
}

/* Gives what a definition that has been made became. */
static weir_status look_up(const wr_wire_reader *reader, int64_t number, uint32_t kind,
                           uint32_t *out_id)
{
    if (number < 1 || (uint64_t)number > reader->defined.count)
        return wr_fail(WEIR_MALFORMED, "there is no definition %" PRId64 " before this", number);
    const wr_pb_definition *definition = reader->message.definitions.items[number - 1];
    if (definition->kind.number != kind)
        return wr_fail(WEIR_MALFORMED, "definition %" PRId64 " is not %s", number,
                       kind == WR_PB_INDEX ? "an index" : "a slice");
    *out_id = reader->defined.items[number - 1];
    return WEIR_OK;
}

static weir_status check_number(int64_t number, size_t count, const char *what)
{
    if (number < 0 || (uint64_t)number >= count)
        return wr_fail(WEIR_MALFORMED, "there is no %s %" PRId64, what, number);
    return WEIR_OK;
}

static weir_status make_leaf(weir_builder *builder, const wr_pb_index *saved, weir_index *out)
{
    const weir_plan *plan = builder->plan;
    switch (saved->opcode) {
    case WEIR_OPCODE_CONSTANT:
        *out = weir_index_convert(builder, weir_index_constant(builder, saved->value),
                                  wr_wire_read_small(saved->type));
        return WEIR_OK;
    case WR_OPCODE_PARAMETER:
        WR_TRY(check_number(saved->value, plan->parameters.count, "parameter"));
        out->id = plan->parameters.items[saved->value].index;
        return WEIR_OK;
    case WR_OPCODE_COUNTER:
        WR_TRY(check_number(saved->value, builder->loop_depth, "enclosing loop at depth"));
        out->id = builder->loops[saved->value]->repeat.counter;
        return WEIR_OK;
    default:
        return wr_fail(WEIR_MALFORMED, "opcode %" PRId64 " has no operands", saved->opcode);
    }
}

static weir_status make_unary(weir_builder *builder, const wr_pb_index *saved, uint32_t operand,
                              weir_index *out)
{
    wr_indices *pool = &builder->plan->indices;
    const weir_index x = {operand};
    switch (saved->opcode) {
    case WEIR_OPCODE_LOAD:
        *out = weir_index_load(builder, (weir_slice){operand});
        if (out->id && wr_plan_slice(builder->plan, operand)->type == WEIR_PRED)
            out->id = wr_index_node(pool, out->id)->operands[0]; /* The byte, not its test. */
        break;
    case WEIR_OPCODE_ITEM:
        *out = weir_builder_items(builder, x);
        break;
    case WEIR_OPCODE_CONVERT:
        *out = weir_index_convert(builder, x, wr_wire_read_small(saved->type));
        break;
    case WR_OPCODE_TABLE:
        WR_TRY(check_number(saved->value, pool->tables.count, "table"));
        WR_TRY(wr_builder_check_index(builder, x, "a table's position"));
        *out = wr_builder_index(builder, wr_index_entry(pool, (size_t)saved->value, operand));
        break;
    default:
        *out = weir_index_unary(builder, wr_wire_read_small(saved->opcode), x);
    }
    return WEIR_OK;
}

static weir_status make_index(wr_wire_reader *reader, const wr_pb_index *saved, uint32_t *out_id)
{
    weir_builder *builder = reader->builder;
    const size_t count = saved->operands.count;
    const uint32_t kind =
        saved->opcode == WEIR_OPCODE_LOAD && count == 1 ? WR_PB_SLICE : WR_PB_INDEX;
    weir_index in[3] = {{0}};
    weir_index made = {0};
    if (count > (saved->opcode == WEIR_OPCODE_SELECT ? 3 : 2))
        return wr_fail(WEIR_MALFORMED, "opcode %" PRId64 " has %zu operands", saved->opcode, count);
    for (size_t i = 0; i < count; i++)
        WR_TRY(look_up(reader, saved->operands.items[i], kind, &in[i].id));

    if (saved->opcode == WEIR_OPCODE_SELECT)
        made = weir_index_select(builder, in[0], in[1], in[2]);
    else if (count == 2)
        made = weir_index_binary(builder, wr_wire_read_small(saved->opcode), in[0], in[1]);
    else
        WR_TRY(count ? make_unary(builder, saved, in[0].id, &made)
                     : make_leaf(builder, saved, &made));
    WR_TRY(weir_builder_status(builder));
    const weir_type type = wr_index_node(&builder->plan->indices, made.id)->type;
    if (type != saved->type)
        return wr_fail(WEIR_MALFORMED, "an index of type %s claims type %" PRId64,
                       weir_type_name(type), saved->type);
    *out_id = made.id;
    return WEIR_OK;
}

static weir_status make_slice(wr_wire_reader *reader, const wr_pb_slice *saved, uint32_t *out_id)
{
    wr_term terms[WR_MAX_SLICE_TERMS];
    if (saved->strides.count != saved->shape.count)
        return wr_fail(WEIR_MALFORMED, "a slice has %zu sizes but %zu strides", saved->shape.count,
                       saved->strides.count);
    if (saved->terms.count > WR_MAX_SLICE_TERMS)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "a slice has more than %d dynamic offsets",
                       WR_MAX_SLICE_TERMS);
    for (size_t i = 0; i < saved->terms.count; i++) {
        const wr_pb_term *term = saved->terms.items[i];
        terms[i] = (wr_term){.limit = term->limit, .stride = term->stride};
        WR_TRY(look_up(reader, term->index, WR_PB_INDEX, &terms[i].index));
    }
    const wr_slice slice = {
        .buffer = wr_wire_read_small(saved->buffer),
        .type = wr_wire_read_small(saved->type),
        .rank = (uint32_t)saved->shape.count,
        .term_count = (uint32_t)saved->terms.count,
        .shape = saved->shape.items,
        .strides = saved->strides.items,
        .terms = terms,
        .offset = saved->offset,
    };
    *out_id = wr_builder_slice(reader->builder, &slice).id;
    return weir_builder_status(reader->builder);
}

static weir_status make_next_definition(wr_wire_reader *reader)
{
    const wr_pb_definition *next = reader->message.definitions.items[reader->defined.count];
    uint32_t id = 0;
    if (!next->kind.number)
        return wr_fail(WEIR_MALFORMED, "it is neither an index nor a slice");
    WR_TRY(next->kind.number == WR_PB_INDEX ? make_index(reader, next->kind.message, &id)
                                            : make_slice(reader, next->kind.message, &id));
    return WR_APPEND(&reader->defined, id);
}

static weir_status read_definition(wr_wire_reader *reader, int64_t number, uint32_t kind,
                                   uint32_t *out_id)
{
    *out_id = 0;
    if (number == 0)
        return WEIR_OK;
    WR_TRY(check_number(number, reader->message.definitions.count + 1, "definition"));
    while (reader->defined.count < (uint64_t)number) {
        const weir_status status = make_next_definition(reader);
        if (status != WEIR_OK)
            return wr_fail_in(status, "definition %zu", reader->defined.count + 1);
    }
    return look_up(reader, number, kind, out_id);
}

weir_status wr_wire_read_index(wr_wire_reader *reader, int64_t number, weir_index *out_index)
{
    return read_definition(reader, number, WR_PB_INDEX, &out_index->id);
}

weir_status wr_wire_read_slice(wr_wire_reader *reader, int64_t number, weir_slice *out_slice)
{
    return read_definition(reader, number, WR_PB_SLICE, &out_slice->id);
}

static weir_status read_buffer(wr_wire_reader *reader, const wr_pb_buffer *saved)
{
    uint32_t minor_to_major[WEIR_MAX_RANK];
    weir_plan_buffer_options options = {sizeof options, .minor_to_major = minor_to_major};
    weir_shape shape;
    const char *name;
    size_t size;
    WR_TRY(wr_wire_read_string(reader, saved->name, &name));
    WR_TRY(wr_wire_read_shape(saved->shape, &shape, minor_to_major));
    WR_TRY(weir_shape_size(&shape, &size));
    if (saved->data.size != (saved->role == WEIR_ROLE_CONSTANT ? size : 0))
        return wr_fail(WEIR_MALFORMED,
                       "buffer \"%s\" has %zu bytes of data, which it does not take", name,
                       saved->data.size);
    const int64_t space = saved->shape->layout ? saved->shape->layout->memory_space : 0;
    if (space != 0 && space != WR_PB_PINNED_MEMORY_SPACE)
        return wr_fail(WEIR_MALFORMED, "buffer \"%s\" is in memory space %" PRId64, name, space);
    options.memory = space ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE;
    options.flags = saved->may_overlap ? WEIR_PLAN_BUFFER_MAY_OVERLAP : 0;
    options.data = saved->data.size ? saved->data.data : NULL;
    weir_builder_buffer(reader->builder, name, wr_wire_read_small(saved->role), &shape, &options);
    return weir_builder_status(reader->builder);
}

static weir_status read_parameter(wr_wire_reader *reader, const wr_pb_parameter *saved)
{
    const char *name;
    WR_TRY(wr_wire_read_string(reader, saved->name, &name));
    weir_builder_parameter(reader->builder, name, saved->min, saved->max);
    return weir_builder_status(reader->builder);
}

static weir_status read_table(weir_plan *plan, const wr_pb_table *saved)
{
    const int64_t *entries = wr_arena_duplicate(&plan->arena, saved->entries.items,
                                                saved->entries.count, sizeof *entries);
    return entries ? wr_indices_add_table(&plan->indices, entries, saved->entries.count)
                   : WEIR_OUT_OF_MEMORY;
}

static weir_status read_results(wr_wire_reader *reader, const wr_pb_integers *saved)
{
    size_t *results = wr_arena_allocate(&reader->arena, saved->count, sizeof *results);
    if (!results)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < saved->count; i++)
        results[i] = (size_t)saved->items[i];
    return wr_builder_set_results(reader->builder, results, saved->count);
}

weir_status wr_wire_read_plan(wr_wire_reader *reader)
{
    const wr_pb_plan *saved = &reader->message;
    for (size_t i = 0; i < saved->buffers.count; i++)
        WR_TRY(read_buffer(reader, saved->buffers.items[i]));
    for (size_t i = 0; i < saved->parameters.count; i++)
        WR_TRY(read_parameter(reader, saved->parameters.items[i]));
    for (size_t i = 0; i < saved->tables.count; i++)
        WR_TRY(read_table(reader->builder->plan, saved->tables.items[i]));
    WR_TRY(read_results(reader, &saved->results));
    return wr_wire_read_sequence(reader, saved->thunks);
}
