/* Makes one move of the listed instances of each wave and statement. */
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/fuse/listing.h"

enum {
    MAX_GROUPS = 1 << 14 /* Moves that one nest may become. */
};

/* Instances of one wave and one statement, whose origins are of one statement too. */
typedef struct group {
    uint32_t wave;
    uint32_t statement;
    uint32_t origin; /* That statement plus 1, or 0 if they read their own sources. */
    uint32_t count;
    int64_t *ordinals; /* Theirs, then those of their origins. The pool borrows them. */
    uint32_t filled;
} group;

typedef struct grouper {
    weir_executable *executable;
    const wr_statement *statements;
    const wr_listing *listing;
    WR_ARRAY(group) groups;
    wr_map known;
} grouper;

static uint64_t key_of(const group *some)
{
    return (uint64_t)some->wave << 32 | some->statement << 16 | some->origin;
}

static int compare_groups(const void *left, const void *right)
{
    return (key_of(left) > key_of(right)) - (key_of(left) < key_of(right));
}

static weir_status find_group(grouper *work, const wr_instance *instance, group **out_group)
{
    const wr_instance *origin = &work->listing->instances.items[instance->origin];
    const group wanted = {instance->wave, instance->statement,
                          origin == instance ? 0 : origin->statement + 1};
    uint64_t at = wr_map_get(&work->known, key_of(&wanted));
    if (at >= work->groups.count) {
        at = work->groups.count;
        WR_TRY(WR_APPEND(&work->groups, wanted));
        WR_TRY(wr_map_add(&work->known, key_of(&wanted), at));
    }
    *out_group = &work->groups.items[at];
    return WEIR_OK;
}

/* Stops once there are too many groups. */
static weir_status count_groups(grouper *work)
{
    const wr_instance *instances = work->listing->instances.items;
    for (size_t i = 0; i < work->listing->instances.count && work->groups.count <= MAX_GROUPS;
         i++) {
        group *own;
        if (!instances[i].wave)
            continue;
        WR_TRY(find_group(work, &instances[i], &own));
        own->count++;
    }
    return WEIR_OK;
}

static weir_status fill_groups(grouper *work)
{
    const wr_instance *instances = work->listing->instances.items;
    for (size_t i = 0; i < work->listing->instances.count; i++) {
        group *own;
        if (!instances[i].wave)
            continue;
        WR_TRY(find_group(work, &instances[i], &own));
        if (!own->ordinals)
            own->ordinals = wr_arena_allocate(&work->executable->arena, own->count,
                                              (own->origin ? 2 : 1) * sizeof(int64_t));
        if (!own->ordinals)
            return WEIR_OUT_OF_MEMORY;
        if (own->origin)
            own->ordinals[own->count + own->filled] = instances[instances[i].origin].ordinal;
        own->ordinals[own->filled++] = instances[i].ordinal;
    }
    return WEIR_OK;
}

/* Makes `move` do, for each value of `item`, the instance of a statement that a table gives. */
static void pick_listed(weir_executable *executable, const wr_statement *statement,
                        const int64_t *ordinals, size_t count, wr_index item,
                        wr_symbolic_move *move)
{
    wr_indices *pool = &executable->indices;
    const wr_index ordinal = item ? wr_index_table(pool, ordinals, count, item)
                                  : wr_index_constant(pool, WEIR_S64, ordinals[0]);
    wr_statement_pick(executable, statement, ordinal, WR_NO_INDEX, move);
}

static weir_status make_move(const grouper *work, const group *own, wr_symbolic_move *out)
{
    weir_executable *executable = work->executable;
    wr_indices *pool = &executable->indices;
    const wr_statement *statement = &work->statements[own->statement];
    const wr_index guard = wr_statement_guard(executable, statement, 0);
    *out = statement->move;
    WR_TRY(wr_move_find_overlaps(executable, out, statement->depth + statement->rank));
    out->when = wr_index_is_static(pool, guard, statement->depth) ? WR_NO_INDEX : guard;
    out->order = WEIR_ORDER_ANY;
    if (statement->rank > 0)
        out->note = "its iterations were listed; these are alive, and independent";
    if (own->count > 1)
        wr_move_set_count(pool, out, wr_index_constant(pool, WEIR_S64, own->count));
    pick_listed(executable, statement, own->ordinals, own->count, out->item, out);
    if (own->origin) {
        const wr_statement *origin = &work->statements[own->origin - 1];
        wr_symbolic_move source = {.src = origin->move.src};
        pick_listed(executable, origin, own->ordinals + own->count, own->count, out->item, &source);
        out->src = source.src;
        out->flags = 0;
        out->note = "its iterations were listed; these read what their sources were copied from";
    }
    return pool->status;
}

/* Joins the last step of a wave to the one before, if they can share a launch. */
static void join_last(const weir_executable *executable, wr_sequence *wave)
{
    wr_step *last = wave->last;
    wr_step *before = last ? last->previous : NULL;
    if (!before || !last->moves || !before->moves ||
        wr_launch_kind(executable, last) != wr_launch_kind(executable, before))
        return;
    wr_symbolic_move **tail = &before->moves;
    while (*tail)
        tail = &(*tail)->next;
    *tail = last->moves;
    wr_step_unlink(last);
}

static weir_status emit_groups(grouper *work, wr_sequence *out)
{
    wr_sequence wave = {.depth = out->depth};
    group *groups = work->groups.items;
    WR_TRY(fill_groups(work));
    if (work->groups.count > 1)
        qsort(groups, work->groups.count, sizeof *groups, compare_groups);
    for (size_t i = 0; i < work->groups.count; i++) {
        wr_symbolic_move move;
        WR_TRY(make_move(work, &groups[i], &move));
        WR_TRY(wr_sequence_add_move(work->executable, &wave, &move,
                                    work->statements[groups[i].statement].request));
        join_last(work->executable, &wave);
        if (i + 1 == work->groups.count || groups[i + 1].wave != groups[i].wave)
            wr_sequence_splice(out, NULL, &wave);
    }
    return WEIR_OK;
}

static weir_status emit_listing(grouper *work, wr_listing *listing, double max_waves,
                                wr_sequence *out, bool *out_done)
{
    uint32_t waves;
    WR_TRY(wr_find_waves(work->executable, work->statements, listing, &waves));
    if (waves > max_waves)
        return WEIR_OK;
    WR_TRY(count_groups(work));
    *out_done = work->groups.count <= MAX_GROUPS;
    return *out_done ? emit_groups(work, out) : WEIR_OK;
}

weir_status wr_emit_waves(wr_fuser *fuser, const wr_statement *statements, size_t count,
                          double max_waves, wr_sequence *out, bool *out_done)
{
    wr_listing listing = {0};
    grouper work = {fuser->executable, statements, &listing};
    bool listed;
    *out_done = false;
    weir_status status = wr_list_instances(fuser, statements, count, &listing, &listed);
    if (listed)
        status = emit_listing(&work, &listing, max_waves, out, out_done);
    free(work.groups.items);
    wr_map_free(&work.known);
    wr_listing_free(&listing);
    return status;
}
