/*
 * Finds what each step must follow on the other streams, in its own iteration and in earlier ones.
 */
#include "hal/plan/schedule/schedule.h"
#include "hal/plan/steps/access_log.h"

enum {
    /* Hazards with this many earlier iterations are found one by one. A hazard with a still earlier
     * iteration is treated as one with the last of those, which only orders more. */
    USUAL_REACH = 3
};

typedef struct finder {
    const weir_executable *executable;
    wr_hazards *hazards;
    uint32_t depth;
    wr_access_log log; /* Grouped by stream; step i has stamp i + 1. */
    wr_block_accesses accesses;
} finder;

static bool keeps_call_order(const wr_step *step)
{
    if (step->kind == WR_STEP_CALL)
        return step->thunk->kind != WEIR_THUNK_LAUNCH &&
               !(step->thunk->call->flags & WEIR_CALL_INDEPENDENT);
    for (size_t i = 0; i < step->body_count; i++)
        for (const wr_step *inner = step->bodies[i].first; inner; inner = inner->next)
            if (keeps_call_order(inner))
                return true;
    return false;
}

/* Lists a step's accesses as they lie in memory, where scratch shares its heap. */
static weir_status list_accesses(finder *work, const wr_step *step)
{
    work->accesses.count = 0;
    if (step->fences)
        return WEIR_OK;
    WR_TRY(wr_list_step(work->executable, step, true, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++) {
        wr_block_access *access = &work->accesses.items[i];
        const wr_plan_storage *storage = wr_storage_of(work->executable, access->location.storage);
        if (storage->role == WEIR_ROLE_SCRATCH) {
            access->space = storage->heap;
            access->shift = storage->offset;
        }
    }
    if (!keeps_call_order(step))
        return WEIR_OK;
    return WR_APPEND(&work->accesses, (wr_block_access){.writes = true, .space = WR_SPACE_CALLS});
}

static void note_hazard(const wr_hazards *hazards, size_t at, uint32_t stream, size_t behind)
{
    size_t *known = &hazards->behind[at * hazards->streams + stream];
    if (stream != hazards->steps[at]->stream && (*known == 0 || behind < *known))
        *known = behind;
}

/* Looks for conflicts with the log, as it was `gap.nearest` iterations before step `at`. */
static void search(const finder *work, size_t at, const wr_block_access *access, wr_gap gap)
{
    const wr_hazards *hazards = work->hazards;
    const size_t here = (size_t)gap.nearest * hazards->count + at + 1;
    for (uint32_t stream = 0; stream < hazards->streams; stream++) {
        const size_t known = hazards->behind[at * hazards->streams + stream];
        const uint64_t floor = known != 0 && known < here ? here - known : 0;
        if (stream == hazards->steps[at]->stream)
            continue;
        const uint64_t stamp = wr_access_log_latest(&work->log, stream, access, gap, floor);
        if (stamp > floor)
            note_hazard(hazards, at, stream, here - stamp);
    }
}

static weir_status find_within(finder *work)
{
    for (size_t at = 0; at < work->hazards->count; at++) {
        const wr_step *step = work->hazards->steps[at];
        WR_TRY(list_accesses(work, step));
        for (size_t i = 0; i < work->accesses.count; i++)
            search(work, at, &work->accesses.items[i], (wr_gap){work->depth});
        for (size_t i = 0; i < work->accesses.count; i++)
            WR_TRY(wr_access_log_add(&work->log, step->stream, &work->accesses.items[i], at + 1));
    }
    return WEIR_OK;
}

/* Scratch that rotates through n copies shares no memory with other scratch, so its nearest
 * conflict is n iterations back. */
static void search_earlier(const finder *work, size_t at, const wr_block_access *access)
{
    const uint32_t copies = access->space == WR_SPACE_CALLS
                                ? 1
                                : wr_storage_of(work->executable, access->location.storage)->copies;
    const uint32_t farthest = copies > 1 ? copies : USUAL_REACH;
    for (uint32_t distance = copies; distance <= WR_MIN(farthest, work->hazards->reach); distance++)
        search(work, at, access,
               (wr_gap){work->depth - 1, distance, distance == farthest ? INT64_MAX : distance});
}

static weir_status find_across(finder *work)
{
    for (size_t at = 0; at < work->hazards->count && work->hazards->reach > 0; at++) {
        WR_TRY(list_accesses(work, work->hazards->steps[at]));
        for (size_t i = 0; i < work->accesses.count; i++)
            search_earlier(work, at, &work->accesses.items[i]);
    }
    return WEIR_OK;
}

/* A step that fences, such as a loop on several streams, is a barrier for all other steps. */
static void find_fences(const wr_hazards *hazards)
{
    size_t latest[WR_MAX_RUN_STREAMS] = {0};
    size_t fence = 0;
    for (size_t here = 1; here <= hazards->count * (hazards->reach > 0 ? 2 : 1); here++) {
        const size_t at = (here - 1) % hazards->count;
        const wr_step *step = hazards->steps[at];
        for (uint32_t stream = 0; stream < hazards->streams && step->fences; stream++)
            if (latest[stream])
                note_hazard(hazards, at, stream, here - latest[stream]);
        if (fence)
            note_hazard(hazards, at, 0, here - fence);
        latest[step->stream] = here;
        fence = step->fences ? here : fence;
    }
}

static uint32_t find_reach(const weir_executable *executable, const wr_sequence *sequence)
{
    const wr_step *loop = sequence->parent;
    if (!loop || loop->kind != WR_STEP_LOOP)
        return 0;
    const int64_t trips = wr_node_of(executable, loop->control)->range.high;
    return (uint32_t)WR_MIN(WR_MAX(trips, 1) - 1, WR_MAX(executable->copies, USUAL_REACH));
}

weir_status wr_find_hazards(const weir_executable *executable, const wr_sequence *sequence,
                            wr_hazards *hazards)
{
    *hazards = (wr_hazards){.streams = executable->stream_count,
                            .reach = find_reach(executable, sequence)};
    for (const wr_step *step = sequence->first; step; step = step->next)
        hazards->count++;
    hazards->steps = wr_allocate(hazards->count, sizeof(wr_step *));
    hazards->behind = wr_allocate(hazards->count, hazards->streams * sizeof *hazards->behind);
    if (!hazards->steps || !hazards->behind)
        return WEIR_OUT_OF_MEMORY;
    size_t at = 0;
    for (wr_step *step = sequence->first; step; step = step->next)
        hazards->steps[at++] = step;
    find_fences(hazards);

    finder work = {executable, hazards, sequence->depth, {executable}};
    weir_status status = find_within(&work);
    if (status == WEIR_OK)
        status = find_across(&work);
    wr_access_log_free(&work.log);
    free(work.accesses.items);
    return status;
}
