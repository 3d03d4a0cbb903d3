/*
 * Plays a sequence through with vector clocks, for as many iterations as a hazard reaches back, and
 * keeps the hazards that nothing else orders. Each iteration has the same hazards, so a wait that
 * the last can do without is implied in every iteration in which it would be issued.
 */
#include "hal/plan/schedule/schedule.h"

/* A moment is a step in an iteration, counted from FIRST_STEP. The entry is on lane 0. */
enum {
    NEVER = 0,
    ENTRY = 1,
    FIRST_STEP = 2
};

typedef struct player {
    weir_executable *executable;
    wr_sequence *sequence;
    wr_hazards hazards;
    size_t *clocks; /* For each moment and lane: the latest there that is known to be over. */
    size_t latest[WR_MAX_LANES];
    size_t latest_long[WR_MAX_LANES];
    size_t *recorded; /* For each step: the steps before it that record on its lane. */
    bool overlaps;
} player;

static size_t *clock_of(const player *work, size_t moment)
{
    return &work->clocks[moment * work->hazards.lanes];
}

/* Leaves only the moments that neither `own` nor one of the others has seen. */
static void prune(const player *work, size_t own, size_t *wanted)
{
    for (uint32_t lane = 0; lane < work->hazards.lanes; lane++) {
        bool implied = clock_of(work, own)[lane] >= wanted[lane];
        for (uint32_t other = 0; other < work->hazards.lanes; other++)
            implied |= other != lane && clock_of(work, wanted[other])[lane] >= wanted[lane];
        if (implied)
            wanted[lane] = NEVER;
    }
}

/* Until count_back(), a wait's `back` is the place of the awaited step in the sequence. */
static weir_status keep_wait(player *work, size_t moment, uint32_t lane, size_t awaited)
{
    const wr_hazards *hazards = &work->hazards;
    const size_t iteration = (moment - FIRST_STEP) / hazards->count;
    wr_step *step = hazards->steps[(moment - FIRST_STEP) % hazards->count];
    wr_wait wait = {.lane = lane};
    if (awaited == ENTRY) {
        work->sequence->forks = true;
    } else if (iteration == hazards->reach) {
        wait.back = (uint32_t)((awaited - FIRST_STEP) % hazards->count);
        wait.distance = (uint32_t)(iteration - (awaited - FIRST_STEP) / hazards->count);
        wait.step = hazards->steps[wait.back];
        hazards->steps[wait.back]->records = true;
    } else {
        return WEIR_OK;
    }
    if (step->wait_count == 0)
        step->waits = wr_arena_allocate(&work->executable->arena, hazards->lanes, sizeof wait);
    if (!step->waits)
        return WEIR_OUT_OF_MEMORY;
    step->waits[step->wait_count++] = wait;
    return WEIR_OK;
}

static void note_overlap(player *work, size_t moment, const wr_step *step)
{
    if (work->overlaps || !wr_step_is_long(work->executable, step))
        return;
    for (uint32_t lane = 0; lane < work->hazards.lanes; lane++)
        work->overlaps |= clock_of(work, moment)[lane] < work->latest_long[lane];
    work->latest_long[step->lane] = moment;
}

static weir_status play_moment(player *work, size_t moment)
{
    const wr_hazards *hazards = &work->hazards;
    const size_t at = (moment - FIRST_STEP) % hazards->count;
    const wr_step *step = hazards->steps[at];
    size_t wanted[WR_MAX_LANES] = {ENTRY};
    for (uint32_t lane = 0; lane < hazards->lanes; lane++) {
        const size_t behind = hazards->behind[at * hazards->lanes + lane];
        if (behind != 0 && behind + FIRST_STEP <= moment)
            wanted[lane] = moment - behind;
    }
    prune(work, work->latest[step->lane], wanted);

    size_t *clock = clock_of(work, moment);
    for (uint32_t lane = 0; lane < hazards->lanes; lane++) {
        clock[lane] = clock_of(work, work->latest[step->lane])[lane];
        for (uint32_t other = 0; other < hazards->lanes; other++)
            clock[lane] = WR_MAX(clock[lane], clock_of(work, wanted[other])[lane]);
        if (wanted[lane] != NEVER)
            WR_TRY(keep_wait(work, moment, lane, wanted[lane]));
    }
    clock[step->lane] = work->latest[step->lane] = moment;
    note_overlap(work, moment, step);
    return WEIR_OK;
}

static void place_joins(const player *work)
{
    size_t wanted[WR_MAX_LANES];
    for (uint32_t lane = 0; lane < work->hazards.lanes; lane++)
        wanted[lane] = work->latest[lane];
    prune(work, work->latest[0], wanted);
    for (uint32_t lane = 1; lane < work->hazards.lanes; lane++)
        work->sequence->joins |= (uint32_t)(wanted[lane] != NEVER) << lane;
}

/* Says for each wait how many records go back to its event, and sizes the rings for that. */
static void count_back(const player *work)
{
    const wr_hazards *hazards = &work->hazards;
    size_t totals[WR_MAX_LANES] = {0};
    size_t so_far[WR_MAX_LANES] = {0};
    for (size_t at = 0; at < hazards->count; at++) {
        work->recorded[at] = totals[hazards->steps[at]->lane];
        totals[hazards->steps[at]->lane] += hazards->steps[at]->records;
    }
    for (size_t at = 0; at < hazards->count; at++) {
        const wr_step *step = hazards->steps[at];
        for (uint32_t i = 0; i < step->wait_count; i++) {
            wr_wait *wait = &step->waits[i];
            wr_lane_plan *lane = &work->executable->lanes[wait->lane];
            const size_t now = so_far[wait->lane] + wait->distance * totals[wait->lane];
            wait->back = (uint32_t)(wait->step ? now - work->recorded[wait->back] : now + 1);
            lane->event_count = WR_MAX(lane->event_count, wait->back);
        }
        so_far[step->lane] += step->records;
    }
}

static weir_status play(player *work)
{
    WR_TRY(wr_find_hazards(work->executable, work->sequence, &work->hazards));
    const size_t end = FIRST_STEP + (work->hazards.reach + 1) * work->hazards.count;
    work->clocks = wr_allocate(end, work->hazards.lanes * sizeof *work->clocks);
    work->recorded = wr_allocate(work->hazards.count, sizeof *work->recorded);
    if (!work->clocks || !work->recorded)
        return WEIR_OUT_OF_MEMORY;
    clock_of(work, ENTRY)[0] = work->latest[0] = ENTRY;
    for (size_t moment = FIRST_STEP; moment < end; moment++)
        WR_TRY(play_moment(work, moment));
    place_joins(work);
    count_back(work);
    return WEIR_OK;
}

weir_status wr_place_waits(weir_executable *executable, wr_sequence *sequence, bool *overlaps)
{
    player work = {executable, sequence};
    const weir_status status = play(&work);
    *overlaps |= work.overlaps;
    free(work.hazards.steps);
    free(work.hazards.behind);
    free(work.clocks);
    free(work.recorded);
    return status;
}
