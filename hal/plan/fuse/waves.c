/* Exact dependences between listed instances: which are dead, and how early each can run. */
#include "hal/plan/fuse/listing.h"

enum {
    MAX_GROUPS = 1 << 14 /* Motions that one nest may become. */
};

/* The latest waves to touch a cell, or 0. */
typedef struct cell {
    uint32_t written;
    uint32_t read;
    bool doomed; /* Going backwards: it is overwritten before it is read. */
} cell;

/* Visits each cell of some runs. */
#define FOR_EACH_CELL(each, cells, runs, first_run, end_run)                                       \
    for (uint32_t run = (first_run); run < (end_run); run++)                                       \
        for (cell *each = (cells) + (runs)[run].first; each < (cells) + (runs)[run].end; each++)

/* Gives each live instance wave 1. */
static void find_live(wr_listing *listing, cell *cells)
{
    const wr_cell_range *runs = listing->cells.runs;
    for (size_t i = listing->instances.count; i-- > 0;) {
        wr_instance *instance = &listing->instances.items[i];
        FOR_EACH_CELL(each, cells, runs, instance->writes, instance->reads)
        {
            instance->wave |= !each->doomed;
            each->doomed |= instance->certain;
        }
        if (instance->wave)
            FOR_EACH_CELL(each, cells, runs, instance->reads, instance->end)
        each->doomed = false;
    }
}

static void place_instance(wr_instance *instance, cell *cells, const wr_cell_range *runs)
{
    uint32_t latest = 0;
    FOR_EACH_CELL(each, cells, runs, instance->writes, instance->reads)
    latest = WR_MAX(latest, WR_MAX(each->written, each->read));
    FOR_EACH_CELL(each, cells, runs, instance->reads, instance->end)
    latest = WR_MAX(latest, each->written);
    instance->wave = latest + 1;
    FOR_EACH_CELL(each, cells, runs, instance->writes, instance->reads)
    each->written = instance->wave;
    FOR_EACH_CELL(each, cells, runs, instance->reads, instance->end)
    each->read = WR_MAX(each->read, instance->wave);
}

static weir_status find_waves(wr_listing *listing, uint32_t *out_waves)
{
    cell *cells = wr_allocate(listing->cells.cell_count, sizeof *cells);
    if (!cells)
        return WEIR_OUT_OF_MEMORY;
    find_live(listing, cells);
    *out_waves = 0;
    for (size_t i = 0; i < listing->instances.count; i++) {
        wr_instance *instance = &listing->instances.items[i];
        if (instance->wave)
            place_instance(instance, cells, listing->cells.runs);
        *out_waves = WR_MAX(*out_waves, instance->wave);
    }
    free(cells);
    return WEIR_OK;
}

/* The motion that does some instances of a statement. The pool borrows `ordinals`. */
static weir_status make_motion(weir_executable *executable, const wr_statement *statement,
                               const int64_t *ordinals, size_t count, wr_motion *out)
{
    wr_indices *pool = &executable->indices;
    const wr_index guard = wr_statement_guard(executable, statement, 0);
    wr_index ordinal = wr_index_constant(pool, WEIR_S64, ordinals[0]);
    *out = statement->motion;
    WR_TRY(wr_motion_find_overlaps(executable, out, statement->depth + statement->rank));
    out->when = wr_index_is_static(pool, guard, statement->depth) ? WR_NO_INDEX : guard;
    out->order = WR_ITEMS_INDEPENDENT;
    if (count > 1) {
        wr_motion_set_count(pool, out, wr_index_constant(pool, WEIR_S64, (int64_t)count));
        ordinal = wr_index_table(pool, ordinals, count, out->item);
    }
    wr_statement_pick(executable, statement, ordinal, WR_NO_INDEX, out);
    return pool->status;
}

/* Joins the last step to the one before, of the same wave, if they can share a launch. */
static void join_last(const weir_executable *executable, wr_sequence *wave)
{
    wr_step *last = wave->last;
    wr_step *before = last ? last->previous : NULL;
    if (!before || !last->motions || !before->motions || last->wish.pinned != before->wish.pinned ||
        last->wish.stream != before->wish.stream ||
        wr_motion_route(executable, last->motions) != wr_motion_route(executable, before->motions))
        return;
    wr_motion **tail = &before->motions;
    while (*tail)
        tail = &(*tail)->next;
    *tail = last->motions;
    wr_step_unlink(last);
}

/* Group g, of wave g / count + 1 and statement g % count, ends at `ends[g]` of `ordinals`. */
static weir_status emit_groups(weir_executable *executable, const wr_statement *statements,
                               size_t count, size_t groups, const int64_t *ordinals,
                               const size_t *ends, wr_sequence *out)
{
    wr_sequence wave = {.depth = out->depth};
    for (size_t group = 0, first = 0; group < groups; first = ends[group++]) {
        const wr_statement *statement = &statements[group % count];
        wr_motion motion;
        if (ends[group] > first) {
            WR_TRY(
                make_motion(executable, statement, ordinals + first, ends[group] - first, &motion));
            motion.note = groups > count ? "its live iterations were listed, and run in waves"
                                         : "its live iterations were listed, and are independent";
            WR_TRY(wr_sequence_add_motion(executable, &wave, &motion, statement->wish));
            join_last(executable, &wave);
        }
        if (group % count == count - 1)
            wr_sequence_splice(out, NULL, &wave);
    }
    return WEIR_OK;
}

static size_t group_of(const wr_instance *instance, size_t count)
{
    return (instance->wave - 1) * count + instance->statement;
}

static weir_status emit_listing(weir_executable *executable, const wr_statement *statements,
                                size_t count, const wr_listing *listing, size_t groups,
                                wr_sequence *out)
{
    const wr_instance *instances = listing->instances.items;
    size_t *ends = wr_allocate(groups + 1, sizeof *ends); /* Starts, until they are filled. */
    if (!ends)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < listing->instances.count; i++)
        if (instances[i].wave)
            ends[group_of(&instances[i], count) + 1]++;
    for (size_t group = 0; group < groups; group++)
        ends[group + 1] += ends[group];
    int64_t *ordinals = wr_arena_allocate(&executable->arena, ends[groups], sizeof *ordinals);
    for (size_t i = 0; ordinals && i < listing->instances.count; i++)
        if (instances[i].wave)
            ordinals[ends[group_of(&instances[i], count)]++] = instances[i].ordinal;
    const weir_status status =
        ordinals ? emit_groups(executable, statements, count, groups, ordinals, ends, out)
                 : WEIR_OUT_OF_MEMORY;
    free(ends);
    return status;
}

weir_status wr_emit_waves(wr_fuser *fuser, const wr_statement *statements, size_t count,
                          double max_waves, wr_sequence *out, bool *out_done)
{
    wr_listing listing = {0};
    uint32_t waves = 0;
    weir_status status = wr_list_instances(fuser, statements, count, &listing, out_done);
    if (*out_done)
        status = find_waves(&listing, &waves);
    *out_done &= status == WEIR_OK && waves <= max_waves && waves * count <= MAX_GROUPS;
    if (*out_done)
        status = emit_listing(fuser->executable, statements, count, &listing, waves * count, out);
    wr_listing_free(&listing);
    return status;
}
