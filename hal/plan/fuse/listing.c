/* Runs a nest's loops on the host, noting offsets and moving nothing. */
#include "hal/plan/fuse/listing.h"

#include "hal/plan/steps/formula.h"

enum {
    MAX_PIECES = 2 * WR_MAX_LISTED,
    MAX_CELL_VISITS = 32 * WR_MAX_LISTED,
    TRACK_BITS = 50 /* Of an offset within a track. The track's number is above them. */
};

/* A storage that the nest writes. All its positions have the same part that is constant within the
 * nest, so they can be compared without it. */
typedef struct track {
    uint32_t storage;
    uint32_t space;
    wr_index fixed;
} track;

/* One side of a statement, as pieces in a track. It has none if it is not tracked. */
typedef struct tracked_side {
    wr_region block;
    wr_formula offset;
} tracked_side;

typedef struct recipe {
    tracked_side dst;
    tracked_side src;
    wr_formula guard;
    bool guarded;
    bool certain;
} recipe;

typedef struct lister {
    weir_executable *executable;
    const wr_statement *statements;
    size_t count;
    wr_listing *listing;
    recipe *recipes;
    WR_ARRAY(track) tracks;
    wr_block_accesses accesses;
    wr_arena arena;
    double pieces; /* At most. */
    bool refused;
    int64_t counters[WR_MAX_LOOP_DEPTH];
} lister;

static const track *find_track(const lister *work, uint32_t space)
{
    for (size_t i = 0; i < work->tracks.count; i++)
        if (work->tracks.items[i].space == space)
            return &work->tracks.items[i];
    return NULL;
}

static weir_status open_track(lister *work, const wr_statement *statement)
{
    const wr_block_access write = wr_move_write(work->executable, &statement->move);
    const wr_parts parts =
        wr_index_split(&work->executable->indices, write.location.position, statement->depth);
    if (find_track(work, write.space))
        return WEIR_OK;
    return WR_APPEND(&work->tracks, (track){write.location.storage, write.space, parts.fixed});
}

/* Where blocks are the same or disjoint, the first byte of each can stand for it. */
static bool is_tiled(const lister *work)
{
    const wr_symbolic_move *move = &work->statements->move;
    const wr_block_access write = wr_move_write(work->executable, move);
    if (work->count > 1 || !wr_same_or_disjoint(work->executable, &write, &write))
        return false;
    if (move->kind != WEIR_DESCRIPTOR_COPY)
        return true;
    const wr_block_access read = wr_move_read(work->executable, move);
    return wr_same_or_disjoint(work->executable, &write, &read);
}

static weir_status make_side(lister *work, const wr_statement *statement,
                             const wr_block_access *access, tracked_side *out)
{
    wr_indices *pool = &work->executable->indices;
    const track *found = find_track(work, access->space);
    if (!found)
        return WEIR_OK;
    const wr_parts parts = wr_index_split(pool, access->location.position, statement->depth);
    WR_TRY(pool->status);
    const wr_range range = wr_index_node(pool, parts.varying)->range;
    const int64_t most = INT64_C(1) << (TRACK_BITS - 3);
    if (access->is_load || found->storage != access->location.storage ||
        found->fixed != parts.fixed || !wr_index_is_static(pool, parts.varying, statement->depth) ||
        range.low < -most || range.high > most ||
        wr_storage_of(work->executable, found->storage)->size > most) {
        work->refused = true;
        return WEIR_OK;
    }
    out->block = is_tiled(work) ? (wr_region){.extent = 1}
                                : wr_region_strided(0, access->element_size, access->rank,
                                                    access->shape, access->location.strides);
    out->block.offset += ((found - work->tracks.items) << TRACK_BITS) + 4 * most;
    work->refused |= out->block.widened;
    work->pieces += wr_piece_count(&out->block) * wr_instance_count(work->executable, statement, 0);
    return wr_formula_compile(pool, parts.varying, &work->arena, &out->offset);
}

static weir_status make_recipe(lister *work, const wr_statement *statement, recipe *out)
{
    wr_indices *pool = &work->executable->indices;
    const wr_index guard = wr_statement_guard(work->executable, statement, 0);
    work->refused |= statement->simultaneous;
    work->accesses.count = 0;
    WR_TRY(wr_list_move(work->executable, &statement->move, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++) {
        const wr_block_access *access = &work->accesses.items[i];
        WR_TRY(make_side(work, statement, access, access->writes ? &out->dst : &out->src));
    }
    out->certain = wr_index_is_static(pool, guard, statement->depth);
    out->guarded = guard && out->certain;
    return wr_formula_compile(pool, out->guarded ? guard : WR_NO_INDEX, &work->arena, &out->guard);
}

static weir_status add_side(lister *work, const tracked_side *own, wr_piece_range *out_pieces)
{
    wr_cells *cells = &work->listing->cells;
    out_pieces->first = (uint32_t)(cells->cuts.count / 2);
    if (own->block.extent > 0)
        WR_TRY(wr_cells_add(cells, &own->block, wr_formula_value(&own->offset, work->counters, 0)));
    out_pieces->end = (uint32_t)(cells->cuts.count / 2);
    return WEIR_OK;
}

static weir_status add_instance(lister *work, size_t statement, int64_t ordinal)
{
    const recipe *how = &work->recipes[statement];
    wr_instance instance = {(uint32_t)statement, (uint32_t)ordinal, .certain = how->certain};
    if (how->guarded && !wr_formula_value(&how->guard, work->counters, 0))
        return WEIR_OK;
    WR_TRY(add_side(work, &how->dst, &instance.writes));
    WR_TRY(add_side(work, &how->src, &instance.reads));
    return WR_APPEND(&work->listing->instances, instance);
}

/* Walks the statements from `first` to before `end`, which share their first `k` dimensions. */
static weir_status walk(lister *work, size_t first, size_t end, uint32_t k, int64_t ordinal)
{
    for (size_t next = first + 1; first < end; first = next++) {
        const wr_statement *statement = &work->statements[first];
        if (statement->rank == k) {
            WR_TRY(add_instance(work, first, ordinal));
            continue;
        }
        while (next < end && work->statements[next].rank > k &&
               work->statements[next].dimensions[k].counter == statement->dimensions[k].counter)
            next++;
        const int64_t trips = wr_max_trips(work->executable, statement->dimensions[k]);
        int64_t *counter = &work->counters[statement->depth + k];
        for (*counter = 0; *counter < trips; ++*counter)
            WR_TRY(walk(work, first, next, k + 1, ordinal * trips + *counter));
    }
    return WEIR_OK;
}

static bool visits_too_many(const wr_cells *cells)
{
    uint64_t visits = 0;
    for (size_t piece = 0; piece < cells->cuts.count / 2; piece++)
        visits += cells->pieces[piece].end - cells->pieces[piece].first;
    return visits > MAX_CELL_VISITS;
}

static double instructions_to_list(const lister *work)
{
    double sum = 0;
    for (size_t i = 0; i < work->count; i++) {
        const recipe *how = &work->recipes[i];
        sum += wr_instance_count(work->executable, &work->statements[i], 0) *
               (how->dst.offset.program.length + how->src.offset.program.length +
                how->guard.program.length);
    }
    return sum;
}

static weir_status list(lister *work, wr_fuser *fuser)
{
    for (size_t i = 0; i < work->count; i++)
        WR_TRY(open_track(work, &work->statements[i]));
    for (size_t i = 0; i < work->count && !work->refused; i++)
        WR_TRY(make_recipe(work, &work->statements[i], &work->recipes[i]));
    work->refused = work->refused || work->pieces > MAX_PIECES ||
                    work->pieces > (double)fuser->budget ||
                    !wr_budget_evaluate(work->executable, instructions_to_list(work));
    if (work->refused)
        return WEIR_OK;
    fuser->budget -= (int64_t)work->pieces;
    WR_TRY(walk(work, 0, work->count, 0, 0));
    WR_TRY(wr_cells_cut(&work->listing->cells));
    work->refused = visits_too_many(&work->listing->cells);
    return WEIR_OK;
}

weir_status wr_list_instances(wr_fuser *fuser, const wr_statement *statements, size_t count,
                              wr_listing *listing, bool *out_listed)
{
    double instances = 0;
    for (size_t i = 0; i < count; i++)
        instances += wr_instance_count(fuser->executable, &statements[i], 0);
    *out_listed = false;
    if (instances > WR_MAX_LISTED)
        return WEIR_OK;
    lister work = {fuser->executable, statements, count, listing,
                   wr_allocate(count, sizeof(recipe))};
    const weir_status status = work.recipes ? list(&work, fuser) : WEIR_OUT_OF_MEMORY;
    *out_listed = status == WEIR_OK && !work.refused;
    free(work.recipes);
    free(work.tracks.items);
    free(work.accesses.items);
    wr_arena_free(&work.arena);
    return status;
}

void wr_listing_free(wr_listing *listing)
{
    free(listing->instances.items);
    wr_cells_free(&listing->cells);
}
