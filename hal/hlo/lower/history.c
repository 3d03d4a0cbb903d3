#include "hal/hlo/lower/history.h"

/* The most elements, if the trip count is known, and if it is only bounded. */
enum {
    MAX_ELEMENTS = 1 << 25,
    MAX_PADDED_ELEMENTS = 1 << 18
};

bool wr_history_fits(const wr_lowering *l, wr_index trip_count, int64_t columns)
{
    const wr_range trips = wr_index_node(l->pool, trip_count)->range;
    return trips.high >= 2 &&
           trips.high <= (trips.low == trips.high ? MAX_ELEMENTS : MAX_PADDED_ELEMENTS) / columns;
}

wr_lazy *wr_history_create(wr_lowering *l, wr_index trip_count, int64_t columns, weir_type type)
{
    const int64_t dimensions[] = {wr_index_node(l->pool, trip_count)->range.high + 1, columns};
    return wr_storage_create(l, l->site.instruction->name, WEIR_ROLE_SCRATCH, type, 2, dimensions,
                             (wr_placement){0});
}

static wr_lazy *part_of_row(wr_lowering *l, wr_lazy *history, wr_index row, int64_t column,
                            int64_t count)
{
    if (wr_lowering_failed(l))
        return l->nothing;
    const wr_axis_map map[] = {
        {.index = wr_lazy_scalar(l, row, 0, NULL), .limit = history->dimensions[0] - 1},
        {.start = column, .step = 1}};
    return wr_lazy_target(l, history, 1, &count, map);
}

wr_lazy *wr_history_read(wr_lowering *l, wr_lazy *history, wr_index row, int64_t column,
                         const weir_hlo_shape *shape)
{
    wr_lazy *part = part_of_row(l, history, row, column, shape->element_count);
    return wr_lazy_cast(l, wr_lazy_reshape(l, part, shape->rank, shape->dimensions), shape->type);
}

/* One thunk writes the row, so that integers that depend on each other still take one launch. */
void wr_history_write(wr_lowering *l, const wr_lazy *history, wr_index row, wr_lazy **parts,
                      uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        parts[i] =
            wr_lazy_reshape(l, wr_lazy_cast(l, parts[i], history->type), 1, &parts[i]->count);
    wr_storage *alias = wr_lowering_allocate(l, 1, sizeof *alias);
    if (!alias)
        return;
    /* A write copies aside what reads its storage. Under another name, it does not. */
    wr_strided rows = history->view;
    *alias = *rows.storage;
    rows.storage = alias;
    wr_lazy *target = wr_lazy_view(l, history->type, 2, history->dimensions, &rows);
    target = part_of_row(l, target, row, 0, history->dimensions[1]);
    wr_lazy_write(l, target, wr_lazy_join(l, parts, count, 0));
}
