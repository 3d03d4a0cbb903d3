/* XLA's dynamic memcpy, from a descriptor or from a table of offsets. */
#include "hal/plan/builder/builder.h"
#include "hal/plan/footprint.h"

#include <inttypes.h>

static weir_status check_array(const weir_builder *builder, weir_slice handle, const char *name)
{
    WR_TRY(wr_builder_check_slice(builder, handle, name));
    const wr_slice *array = wr_plan_slice(builder->plan, handle.id);
    const wr_region reach = wr_slice_reach(builder->plan, array);
    if (array->term_count > 0 || reach.rank > 0 || reach.offset != array->offset ||
        reach.extent != wr_slice_size(array))
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s is not a dense array at a fixed offset", name);
    return WEIR_OK;
}

static weir_status read_terms(const weir_memcpy_side *side, const char *name, wr_term *terms)
{
    if (side->dynamic_offset_count > WR_MAX_SLICE_TERMS)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "%s has more than %d dynamic offsets", name,
                       WR_MAX_SLICE_TERMS);
    if (side->dynamic_offset_count > 0 && !side->dynamic_offsets)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the dynamic offsets of %s are NULL", name);
    for (size_t i = 0; i < side->dynamic_offset_count; i++) {
        const weir_dynamic_offset *offset = &side->dynamic_offsets[i];
        if (offset->slice_size < 0 || offset->slice_size > offset->size)
            return wr_fail(WEIR_OUT_OF_RANGE,
                           "%s takes %" PRId64 " entries of a dimension that has %" PRId64, name,
                           offset->slice_size, offset->size);
        terms[i] = (wr_term){offset->index.id, .limit = offset->size - offset->slice_size,
                             .stride = offset->byte_stride};
    }
    return WEIR_OK;
}

/* Makes the slice of the `size` bytes that one side of the copy touches. */
static weir_status locate(weir_builder *builder, const weir_memcpy_side *side, size_t size,
                          const char *name, uint32_t *out_slice)
{
    wr_term terms[WR_MAX_SLICE_TERMS];
    const int64_t extent = (int64_t)size;
    const int64_t stride = 1;
    WR_TRY(check_array(builder, side->slice, name));
    WR_TRY(read_terms(side, name, terms));

    const wr_slice array = *wr_plan_slice(builder->plan, side->slice.id);
    wr_slice bytes = {array.buffer, WEIR_U8, 1,    (uint32_t)side->dynamic_offset_count,
                      &extent,      &stride, terms};
    if (size > INT64_MAX || !wr_add(array.offset, side->static_offset, &bytes.offset))
        return wr_fail(WEIR_OUT_OF_RANGE, "the size or the offset of %s overflows", name);
    const weir_slice slice = wr_builder_slice(builder, &bytes);
    WR_TRY(wr_builder_check_slice_operand(builder, slice, WR_NO_INDEX, name));

    const wr_region reach = wr_slice_reach(builder->plan, wr_plan_slice(builder->plan, slice.id));
    const wr_span span = wr_region_span(&reach);
    if (size > 0 && (span.first < array.offset || span.end - array.offset > wr_slice_size(&array)))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "%s reaches bytes %" PRId64 " to %" PRId64 " of a slice that has %" PRId64,
                       name, span.first - array.offset, span.end - array.offset,
                       wr_slice_size(&array));
    *out_slice = slice.id;
    return WEIR_OK;
}

static weir_status add_memcpy(weir_builder *builder, const weir_memcpy_side *dst,
                              const weir_memcpy_side *src, size_t size, const weir_offsets *table)
{
    if (!dst || !src)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a side of the dynamic memcpy is NULL");
    wr_move_thunk move = {.dst_array = dst->slice.id, .src_array = src->slice.id, .table = table};
    weir_thunk *thunk;
    WR_TRY(locate(builder, dst, size, "the destination", &move.dst));
    WR_TRY(locate(builder, src, size, "the source", &move.src));
    WR_TRY(wr_builder_check_write(builder, dst->slice, "the destination"));
    WR_TRY(wr_builder_append(builder, WEIR_THUNK_DYNAMIC_MEMCPY, &thunk));
    thunk->move = move;
    return WEIR_OK;
}

weir_status weir_builder_dynamic_memcpy(weir_builder *builder, const weir_memcpy_side *dst,
                                        const weir_memcpy_side *src, size_t size)
{
    return WR_BUILD(builder, add_memcpy(builder, dst, src, size, NULL));
}

static weir_status set_iteration(weir_builder *builder, weir_index iteration)
{
    WR_TRY(wr_builder_check_operand(builder, iteration, WR_NO_INDEX, "the iteration"));
    const wr_range range = wr_index_node(&builder->plan->indices, iteration.id)->range;
    if (range.low < 0 || range.high >= WR_MAX_TABLE_ENTRIES)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the iteration can be from %" PRId64 " to %" PRId64
                       ", but a table's entries are numbered from 0 to at most %d",
                       range.low, range.high, WR_MAX_TABLE_ENTRIES - 1);
    builder->iteration = iteration.id;
    return WEIR_OK;
}

weir_status weir_builder_set_iteration(weir_builder *builder, weir_index iteration)
{
    return WR_BUILD(builder, set_iteration(builder, iteration));
}

/* Gives the entries that a table needs here, and the index that picks among them. */
static weir_status table_position(weir_builder *builder, bool depends_on_loop, int64_t *out_needed,
                                  wr_index *out_position)
{
    wr_indices *pool = &builder->plan->indices;
    if (!depends_on_loop) {
        *out_needed = 1;
        *out_position = wr_index_constant(pool, WEIR_S64, 0);
        return wr_builder_made(builder, *out_position);
    }
    if (builder->loop_depth == 0 && builder->iteration) {
        *out_needed = wr_index_node(pool, builder->iteration)->range.high + 1;
        *out_position = builder->iteration;
        return WEIR_OK;
    }
    const weir_thunk *loop = builder->loop_depth ? builder->loops[builder->loop_depth - 1] : NULL;
    if (!loop || !loop->repeat.trip_count)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "offsets that depend on a loop must be in one that has a trip count, or "
                       "follow weir_builder_set_iteration()");
    *out_needed = wr_index_node(pool, loop->repeat.trip_count)->range.high;
    *out_position = loop->repeat.counter;
    return WEIR_OK;
}

/* One side of a table, on its way to a descriptor. */
typedef struct table_side {
    const char *name;
    const int64_t *entries;
    size_t count;
    weir_memcpy_side side;
    weir_dynamic_offset offset;
} table_side;

/* Checks every entry, since a table's offsets are exact and must not be clamped. */
static weir_status describe_side(weir_builder *builder, table_side *table, bool depends_on_loop,
                                 size_t size)
{
    int64_t needed;
    wr_index position;
    WR_TRY(check_array(builder, table->side.slice, table->name));
    WR_TRY(table_position(builder, depends_on_loop, &needed, &position));
    if (table->count > WR_MAX_TABLE_ENTRIES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "%s has %zu offsets; the limit is %d", table->name,
                       table->count, WR_MAX_TABLE_ENTRIES);
    if ((int64_t)table->count < needed || (table->count > 0 && !table->entries))
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has %zu offsets, but needs %" PRId64, table->name,
                       table->entries ? table->count : 0, needed);

    const int64_t bytes = wr_slice_size(wr_plan_slice(builder->plan, table->side.slice.id));
    for (size_t i = 0; i < table->count; i++)
        if (table->entries[i] < 0 || !wr_range_fits((size_t)table->entries[i], size, (size_t)bytes))
            return wr_fail(WEIR_OUT_OF_RANGE,
                           "offset %zu of %s is %" PRId64
                           ": %zu bytes from there leave its %" PRId64,
                           i, table->name, table->entries[i], size, bytes);
    table->entries =
        wr_arena_duplicate(&builder->plan->arena, table->entries, table->count, sizeof(int64_t));
    if (!table->entries)
        return WEIR_OUT_OF_MEMORY;
    if (needed == 0)
        return WEIR_OK;

    const wr_index entry =
        wr_index_table(&builder->plan->indices, table->entries, (size_t)needed, position);
    table->offset = (weir_dynamic_offset){{entry}, bytes, (int64_t)size, 1};
    table->side.dynamic_offsets = &table->offset;
    table->side.dynamic_offset_count = 1;
    return wr_builder_made(builder, entry);
}

static weir_status add_table(weir_builder *builder, weir_slice dst, weir_slice src, size_t size,
                             const weir_offsets *offsets)
{
    if (!offsets)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the offsets of the dynamic memcpy are NULL");
    table_side to = {"the destination", offsets->dst, offsets->dst_count, {dst}};
    table_side from = {"the source", offsets->src, offsets->src_count, {src}};
    WR_TRY(describe_side(builder, &to, offsets->depends_on_loop, size));
    WR_TRY(describe_side(builder, &from, offsets->depends_on_loop, size));
    weir_offsets *kept = wr_arena_duplicate(&builder->plan->arena, offsets, 1, sizeof *kept);
    if (!kept)
        return WEIR_OUT_OF_MEMORY;
    kept->dst = to.entries;
    kept->src = from.entries;
    return add_memcpy(builder, &to.side, &from.side, size, kept);
}

weir_status weir_builder_dynamic_memcpy_table(weir_builder *builder, weir_slice dst, weir_slice src,
                                              size_t size, const weir_offsets *offsets)
{
    return WR_BUILD(builder, add_table(builder, dst, src, size, offsets));
}
