/*
 * Exact data flow among listed instances: where each one's bytes began, which are dead, and how
 * early the rest can run.
 */
#include "hal/plan/fuse/listing.h"

typedef struct cell_state {
    uint32_t writer;     /* The latest instance to write it, plus 1. */
    uint32_t write_wave; /* The latest waves to touch it, or 0. */
    uint32_t read_wave;
    bool overwritten; /* Going backwards: it is overwritten before it is read. */
} cell_state;

typedef struct flow {
    const weir_executable *executable;
    const wr_statement *statements;
    wr_instance *instances;
    const wr_cell_range *pieces;
    cell_state *cells;
} flow;

/* Goes through the cells of some pieces, none of which is empty. */
typedef struct cell_cursor {
    cell_state *at; /* NULL at the end. */
    const cell_state *end;
    wr_piece_range left;
} cell_cursor;

static cell_cursor first_cell(const flow *work, wr_piece_range pieces)
{
    if (pieces.first == pieces.end)
        return (cell_cursor){NULL};
    const wr_cell_range cells = work->pieces[pieces.first++];
    return (cell_cursor){work->cells + cells.first, work->cells + cells.end, pieces};
}

static void next_cell(const flow *work, cell_cursor *each)
{
    if (++each->at == each->end)
        *each = first_cell(work, each->left);
}

/* Whether a copy reads a block of the very form that another copy writes. */
static bool reads_as_written(const wr_symbolic_move *reader, const wr_symbolic_move *writer)
{
    if (writer->kind != WEIR_DESCRIPTOR_COPY || reader->element_size != writer->element_size ||
        reader->rank != writer->rank)
        return false;
    for (uint32_t axis = 0; axis < reader->rank; axis++)
        if (reader->shape[axis] != writer->shape[axis] ||
            (reader->shape[axis] > 1 && reader->src.strides[axis] != writer->dst.strides[axis]))
            return false;
    return true;
}

/* The copy that wrote exactly what an instance reads, or NULL. */
static const wr_instance *find_writer(const flow *work, const wr_instance *reader)
{
    if (reader->reads.first == reader->reads.end)
        return NULL;
    const uint32_t start = work->pieces[reader->reads.first].first;
    const uint32_t number = work->cells[start].writer;
    for (cell_cursor c = first_cell(work, reader->reads); c.at; next_cell(work, &c))
        if (c.at->writer != number || number == 0)
            return NULL;
    const wr_instance *writer = &work->instances[number - 1];
    const bool exact = writer->certain && work->pieces[writer->writes.first].first == start &&
                       reads_as_written(&work->statements[reader->statement].move,
                                        &work->statements[writer->statement].move);
    return exact ? writer : NULL;
}

/* Lets an instance read the source of its source, if that is unchanged, also by itself. */
static void trace_origin(const flow *work, uint32_t number)
{
    wr_instance *reader = &work->instances[number];
    const wr_instance *writer = find_writer(work, reader);
    reader->origin = number;
    for (cell_cursor c = first_cell(work, reader->writes); c.at; next_cell(work, &c))
        c.at->writer = number + 1;
    if (!writer)
        return;
    wr_instance *origin = &work->instances[writer->origin];
    for (cell_cursor c = first_cell(work, origin->reads); c.at; next_cell(work, &c))
        if (c.at->writer > writer->origin)
            return;
    if (origin->lent &&
        wr_move_direction(work->executable, &work->statements[origin->statement].move) ==
            WR_DIRECTION_UP)
        return; /* Each reader would fetch it over the bus again. */
    origin->lent = true;
    reader->origin = writer->origin;
    reader->reads = origin->reads;
}

/* Marks an instance as live, with wave 1, if something needs what it writes. */
static void judge(const flow *work, wr_instance *instance)
{
    for (cell_cursor c = first_cell(work, instance->writes); c.at; next_cell(work, &c)) {
        instance->wave |= !c.at->overwritten;
        c.at->overwritten |= instance->certain;
    }
    if (instance->wave)
        for (cell_cursor c = first_cell(work, instance->reads); c.at; next_cell(work, &c))
            c.at->overwritten = false;
}

static void choose_wave(const flow *work, wr_instance *instance)
{
    uint32_t latest = 0;
    for (cell_cursor c = first_cell(work, instance->writes); c.at; next_cell(work, &c))
        latest = WR_MAX(latest, WR_MAX(c.at->write_wave, c.at->read_wave));
    for (cell_cursor c = first_cell(work, instance->reads); c.at; next_cell(work, &c))
        latest = WR_MAX(latest, c.at->write_wave);
    instance->wave = latest + 1;
    for (cell_cursor c = first_cell(work, instance->writes); c.at; next_cell(work, &c))
        c.at->write_wave = instance->wave;
    for (cell_cursor c = first_cell(work, instance->reads); c.at; next_cell(work, &c))
        c.at->read_wave = WR_MAX(c.at->read_wave, instance->wave);
}

weir_status wr_find_waves(const weir_executable *executable, const wr_statement *statements,
                          wr_listing *listing, uint32_t *out_waves)
{
    const uint32_t count = (uint32_t)listing->instances.count;
    const flow work = {executable, statements, listing->instances.items, listing->cells.pieces,
                       wr_allocate(listing->cells.cell_count, sizeof(cell_state))};
    if (!work.cells)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        trace_origin(&work, i);
    for (uint32_t i = count; i-- > 0;)
        judge(&work, &work.instances[i]);
    *out_waves = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (work.instances[i].wave)
            choose_wave(&work, &work.instances[i]);
        *out_waves = WR_MAX(*out_waves, work.instances[i].wave);
    }
    free(work.cells);
    return WEIR_OK;
}
