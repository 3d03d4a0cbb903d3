/* Writing XLA's shapes and slices, and the copies and fills that its messages can say. */
#include "hal/base/arithmetic.h"
#include "hal/plan/index/program.h"
#include "hal/plan/offsets.h"
#include "hal/plan/wire/writer.h"

/* A longer table in a saved plan would cost far more than the expression that it comes from. */
enum {
    MOST_TABULATED_EACH = 1 << 16,
    MOST_TABULATED_IN_ALL = 1 << 22,
    OPERATIONS_PER_ENTRY = 256 /* An entry that takes more to work out counts as several. */
};

/* Orders the axes of a dense array from the fastest. Two axes have the same stride only if one of
 * them has a single entry, and then their order does not matter. */
static void find_layout(const wr_slice *array, int64_t *minor_to_major)
{
    for (uint32_t placed = 0; placed < array->rank; placed++) {
        const uint32_t axis = array->rank - 1 - placed;
        uint32_t at = placed;
        for (; at > 0 && array->strides[minor_to_major[at - 1]] > array->strides[axis]; at--)
            minor_to_major[at] = minor_to_major[at - 1];
        minor_to_major[at] = axis;
    }
}

weir_status wr_wire_write_shape(wr_wire_writer *writer, uint32_t array, wr_pb_shape **out)
{
    const wr_slice *slice = wr_plan_slice(writer->plan, array);
    const wr_plan_buffer *buffer = &writer->plan->buffers.items[slice->buffer];
    int64_t *order = wr_arena_allocate(&writer->arena, slice->rank, sizeof *order);
    wr_pb_layout *layout;
    if (!order)
        return WEIR_OUT_OF_MEMORY;
    find_layout(slice, order);
    for (uint32_t i = 0; array == buffer->whole && buffer->minor_to_major && i < slice->rank; i++)
        order[i] = buffer->minor_to_major[i];
    WR_NEW_MESSAGE(writer, layout);
    layout->minor_to_major = (wr_pb_integers){order, slice->rank};
    layout->memory_space = buffer->memory == WEIR_MEMORY_PINNED ? WR_PB_PINNED_MEMORY_SPACE : 0;
    WR_NEW_MESSAGE(writer, *out);
    **out = (wr_pb_shape){slice->type, {slice->shape, slice->rank}, layout};
    return WEIR_OK;
}

weir_status wr_wire_write_allocation_slice(wr_wire_writer *writer, uint32_t array,
                                           wr_pb_allocation_slice **out)
{
    const wr_slice *slice = wr_plan_slice(writer->plan, array);
    WR_NEW_MESSAGE(writer, *out);
    **out = (wr_pb_allocation_slice){slice->offset, wr_slice_size(slice), slice->buffer};
    return WEIR_OK;
}

weir_status wr_wire_write_shaped_slice(wr_wire_writer *writer, uint32_t array,
                                       wr_pb_shaped_slice **out)
{
    WR_NEW_MESSAGE(writer, *out);
    WR_TRY(wr_wire_write_allocation_slice(writer, array, &(*out)->slice));
    return wr_wire_write_shape(writer, array, &(*out)->shape);
}

static weir_status write_sides(wr_wire_writer *writer, const wr_move_thunk *move, wr_pb_copy **out)
{
    WR_NEW_MESSAGE(writer, *out);
    (*out)->mem_size = wr_slice_size(wr_plan_slice(writer->plan, move->dst));
    WR_TRY(wr_wire_write_shaped_slice(writer, move->src_array, &(*out)->source));
    return wr_wire_write_shaped_slice(writer, move->dst_array, &(*out)->destination);
}

static bool is_on_host(const weir_plan *plan, uint32_t slice)
{
    return plan->buffers.items[wr_plan_slice(plan, slice)->buffer].memory == WEIR_MEMORY_PINNED;
}

static weir_status write_copy(wr_wire_writer *writer, const wr_move_thunk *move, wr_pb_choice *out)
{
    static const uint32_t members[2][2] = {
        {WR_PB_DEVICE_TO_DEVICE_THUNK, WR_PB_DEVICE_TO_HOST_THUNK},
        {WR_PB_HOST_TO_DEVICE_THUNK, WR_PB_COPY_THUNK}};
    wr_pb_directed_copy *directed;
    WR_NEW_MESSAGE(writer, directed);
    WR_TRY(write_sides(writer, move, &directed->copy));
    out->number = members[is_on_host(writer->plan, move->src)][is_on_host(writer->plan, move->dst)];
    out->message = out->number == WR_PB_COPY_THUNK ? (void *)directed->copy : directed;
    return WEIR_OK;
}

static int64_t most_operations(const weir_plan *plan, uint32_t slice)
{
    const wr_node *position = wr_index_node(&plan->indices, wr_plan_slice(plan, slice)->position);
    return WR_MIN(position->cost, WR_MAX_PROGRAM_OPERATIONS);
}

/* Whether to write a dynamic memcpy as XLA's table of offsets. A thunk that is saved by itself has
 * no other form, so for that the table is always tried. */
static bool wants_table(wr_wire_writer *writer, const weir_thunk *thunk)
{
    int64_t iterations;
    if (writer->xla_only)
        return true;
    if (thunk->move.table) /* XLA's message cannot say which index gives the caller's iteration. */
        return thunk->loop || !thunk->move.table->depends_on_loop;
    if (wr_offsets_iterations(thunk, &iterations) != WEIR_OK || iterations > MOST_TABULATED_EACH)
        return false;
    const int64_t operations = most_operations(thunk->plan, thunk->move.src) +
                               most_operations(thunk->plan, thunk->move.dst);
    const int64_t entries = WR_MAX(iterations, 0) * (1 + operations / OPERATIONS_PER_ENTRY);
    if (writer->tabulated + entries > MOST_TABULATED_IN_ALL)
        return false;
    writer->tabulated += entries;
    return true;
}

static weir_status write_dynamic_memcpy(wr_wire_writer *writer, const weir_thunk *thunk,
                                        wr_pb_choice *out)
{
    wr_pb_copy *copy;
    weir_offsets *table;
    WR_TRY(write_sides(writer, &thunk->move, &copy));
    *out = (wr_pb_choice){WR_PB_DYNAMIC_MEMCPY_THUNK, copy};
    WR_NEW_MESSAGE(writer, copy->offsets);
    WR_TRY(WR_RESERVE(&writer->offsets, 1));
    WR_TRY(weir_thunk_offsets(thunk, &table));
    writer->offsets.items[writer->offsets.count++] = table;
    *copy->offsets = (wr_pb_offsets){
        table->depends_on_loop, {table->src, table->src_count}, {table->dst, table->dst_count}};
    return WEIR_OK;
}

/* Whether a fill repeats one little-endian word, which it then gives. */
static bool find_word(const wr_move_thunk *move, size_t element_size, uint32_t *out_word)
{
    *out_word = 0;
    for (size_t i = 0; i < sizeof *out_word; i++)
        *out_word |= (uint32_t)move->pattern[i % element_size] << 8 * i;
    for (size_t i = sizeof *out_word; i < element_size; i++)
        if (move->pattern[i] != move->pattern[i % sizeof *out_word])
            return false;
    return true;
}

static weir_status write_fill(wr_wire_writer *writer, const wr_move_thunk *move, wr_pb_choice *out)
{
    const wr_slice *dst = wr_plan_slice(writer->plan, move->dst);
    wr_pb_memzero *zero;
    wr_pb_memset32 *set;
    uint32_t word;
    if (move->item || move->when || move->dst_array != move->dst ||
        !find_word(move, weir_type_size(dst->type), &word))
        return WEIR_OK;
    if (word == 0) {
        WR_NEW_MESSAGE(writer, zero);
        *out = (wr_pb_choice){WR_PB_MEMZERO_THUNK, zero};
        return wr_wire_write_shaped_slice(writer, move->dst, &zero->destination);
    }
    if ((size_t)(dst->offset | wr_slice_size(dst)) % sizeof word != 0)
        return WEIR_OK;
    WR_NEW_MESSAGE(writer, set);
    set->value = word;
    *out = (wr_pb_choice){WR_PB_MEMSET32_THUNK, set};
    return wr_wire_write_allocation_slice(writer, move->dst, &set->destination);
}

weir_status wr_wire_write_xla_move(wr_wire_writer *writer, const weir_thunk *thunk,
                                   wr_pb_choice *out)
{
    if (thunk->kind == WEIR_THUNK_COPY)
        return write_copy(writer, &thunk->move, out);
    if (thunk->kind == WEIR_THUNK_DYNAMIC_MEMCPY && wants_table(writer, thunk))
        return write_dynamic_memcpy(writer, thunk, out);
    return thunk->kind == WEIR_THUNK_FILL ? write_fill(writer, &thunk->move, out) : WEIR_OK;
}
