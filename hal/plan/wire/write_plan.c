/* Writing what a plan declares, and the definitions that its thunks refer to. */
#include "hal/base/arithmetic.h"
#include "hal/plan/wire/writer.h"

void wr_wire_writer_free(wr_wire_writer *writer)
{
    wr_map_free(&writer->indices);
    wr_map_free(&writer->slices);
    wr_map_free(&writer->tables);
    wr_map_free(&writer->starts);
    for (size_t i = 0; i < writer->offsets.count; i++)
        weir_free(writer->offsets.items[i]);
    free(writer->offsets.items);
    wr_arena_free(&writer->arena);
}

/* Gives the number that `key` has in `numbers`, or 0 for key 0. False if it has none yet. */
static bool is_defined(const wr_map *numbers, uint32_t key, int64_t *out_number)
{
    const uint64_t number = key ? wr_map_get(numbers, key) : 0;
    *out_number = (int64_t)number;
    return number != WR_MAP_NONE;
}

static weir_status define(wr_wire_writer *writer, wr_map *numbers, uint32_t key, wr_pb_choice kind,
                          int64_t *out_number)
{
    wr_pb_messages *definitions = &writer->message.definitions;
    wr_pb_definition *definition;
    WR_ADD_MESSAGE(writer, definitions, definition);
    definition->kind = kind;
    *out_number = (int64_t)definitions->count;
    return wr_map_add(numbers, key, definitions->count);
}

static weir_status write_table(wr_wire_writer *writer, int64_t table, int64_t *out_number)
{
    wr_pb_messages *tables = &writer->message.tables;
    if (wr_map_get(&writer->tables, (uint64_t)table) == WR_MAP_NONE) {
        const wr_table *known = &writer->plan->indices.tables.items[table];
        wr_pb_table *saved;
        WR_ADD_MESSAGE(writer, tables, saved);
        saved->entries = (wr_pb_integers){known->entries, known->count};
        WR_TRY(wr_map_add(&writer->tables, (uint64_t)table, tables->count - 1));
    }
    *out_number = (int64_t)wr_map_get(&writer->tables, (uint64_t)table);
    return WEIR_OK;
}

static weir_status write_operands(wr_wire_writer *writer, const wr_node *node, wr_pb_index *saved)
{
    int64_t number;
    if (node->opcode == WEIR_OPCODE_LOAD || node->opcode == WEIR_OPCODE_ITEM) {
        WR_TRY(node->opcode == WEIR_OPCODE_LOAD
                   ? wr_wire_write_slice(writer, (uint32_t)node->value, &number)
                   : wr_wire_write_index(writer, (wr_index)node->value, &number));
        return wr_pb_append_integer(&writer->arena, &saved->operands, number);
    }
    for (size_t i = 0; i < WR_COUNT(node->operands) && node->operands[i]; i++) {
        WR_TRY(wr_wire_write_index(writer, node->operands[i], &number));
        WR_TRY(wr_pb_append_integer(&writer->arena, &saved->operands, number));
    }
    saved->value = node->value;
    return node->opcode == WR_OPCODE_TABLE ? write_table(writer, node->value, &saved->value)
                                           : WEIR_OK;
}

weir_status wr_wire_write_index(wr_wire_writer *writer, wr_index index, int64_t *out_number)
{
    const wr_node *node = wr_index_node(&writer->plan->indices, index);
    wr_pb_index *saved;
    if (is_defined(&writer->indices, index, out_number))
        return WEIR_OK;
    WR_NEW_MESSAGE(writer, saved);
    saved->opcode = node->opcode;
    saved->type = node->type;
    WR_TRY(write_operands(writer, node, saved));
    return define(writer, &writer->indices, index, (wr_pb_choice){WR_PB_INDEX, saved}, out_number);
}

weir_status wr_wire_write_slice(wr_wire_writer *writer, uint32_t slice, int64_t *out_number)
{
    const wr_slice *known = wr_plan_slice(writer->plan, slice);
    wr_pb_slice *saved;
    if (is_defined(&writer->slices, slice, out_number))
        return WEIR_OK;
    WR_NEW_MESSAGE(writer, saved);
    *saved = (wr_pb_slice){known->buffer,
                           known->type,
                           known->offset,
                           {known->shape, known->rank},
                           {known->strides, known->rank}};
    for (uint32_t i = 0; i < known->term_count; i++) {
        wr_pb_term *term;
        WR_ADD_MESSAGE(writer, &saved->terms, term);
        term->limit = known->terms[i].limit;
        term->stride = known->terms[i].stride;
        WR_TRY(wr_wire_write_index(writer, known->terms[i].index, &term->index));
    }
    return define(writer, &writer->slices, slice, (wr_pb_choice){WR_PB_SLICE, saved}, out_number);
}

static weir_status write_buffer(wr_wire_writer *writer, const wr_plan_buffer *buffer)
{
    wr_pb_buffer *saved;
    WR_ADD_MESSAGE(writer, &writer->message.buffers, saved);
    saved->name = wr_wire_write_string(buffer->name);
    saved->role = buffer->role;
    saved->may_overlap = (buffer->flags & WEIR_PLAN_BUFFER_MAY_OVERLAP) != 0;
    saved->data = (wr_pb_bytes){buffer->data, buffer->data ? (size_t)buffer->size : 0};
    return wr_wire_write_shape(writer, buffer->whole, &saved->shape);
}

static weir_status write_parameter(wr_wire_writer *writer, const wr_parameter *parameter)
{
    const wr_range range = wr_index_node(&writer->plan->indices, parameter->index)->range;
    wr_pb_parameter *saved;
    WR_ADD_MESSAGE(writer, &writer->message.parameters, saved);
    *saved = (wr_pb_parameter){wr_wire_write_string(parameter->name), range.low, range.high};
    return WEIR_OK;
}

weir_status wr_wire_write_plan(wr_wire_writer *writer)
{
    const weir_plan *plan = writer->plan;
    wr_pb_thunk root = {0};
    for (size_t i = 0; i < plan->buffers.count; i++)
        WR_TRY(write_buffer(writer, &plan->buffers.items[i]));
    for (size_t i = 0; i < plan->parameters.count; i++)
        WR_TRY(write_parameter(writer, &plan->parameters.items[i]));
    for (size_t i = 0; i < plan->results.count; i++)
        WR_TRY(wr_pb_append_integer(&writer->arena, &writer->message.results,
                                    (int64_t)plan->results.items[i]));
    WR_TRY(wr_wire_write_thunk(writer, plan->root, &root));
    writer->message.thunks = root.impl.message;
    return WEIR_OK;
}
