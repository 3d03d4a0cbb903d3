/*
 * Simulates a sequence with vector clocks, for as many iterations as a hazard reaches back, and
 * adds a wait for each hazard that nothing else orders. Every iteration has the same hazards, so a
 * wait that is implied in the last one is implied in all.
 */
#include "hal/plan/schedule/schedule.h"

/* A moment is a step in an iteration, counted from FIRST_STEP. The entry is on stream 0. */
enum {
    NEVER = 0,
    ENTRY = 1,
    FIRST_STEP = 2
};

typedef struct player {
    weir_executable *executable;
    wr_sequence *sequence;
    wr_hazards hazards;
    size_t *clocks; /* For each moment and stream: the latest there that is known to be over. */
    size_t latest[WR_MAX_RUN_STREAMS];
    size_t latest_long[WR_MAX_RUN_STREAMS];
    size_t *recorded; /* For each step: the steps before it that record on its stream. */
    bool overlaps;
} player;

static size_t *clock_of(const player *work, size_t moment)
{
    return &work->clocks[moment * work->hazards.streams];
}

/* Drops each wanted moment that is already known to be over: at the moment `own`, or at another
 * wanted one. */
static void prune(const player *work, size_t own, size_t *wanted)
{
    for (uint32_t stream = 0; stream < work->hazards.streams; stream++) {
        bool implied = clock_of(work, own)[stream] >= wanted[stream];
        for (uint32_t other = 0; other < work->hazards.streams; other++)
            implied |= other != stream && clock_of(work, wanted[other])[stream] >= wanted[stream];
        if (implied)
            wanted[stream] = NEVER;
    }
}

/* Until count_back(), a wait's `back` is the position of the awaited step in the sequence. */
static weir_status keep_wait(player *work, size_t moment, uint32_t stream, size_t awaited)
{
    const wr_hazards *hazards = &work->hazards;
    const size_t iteration = (moment - FIRST_STEP) / hazards->count;
    wr_step *step = hazards->steps[(moment - FIRST_STEP) % hazards->count];
    wr_wait wait = {.stream = stream};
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
        step->waits = wr_arena_allocate(&work->executable->arena, hazards->streams, sizeof wait);
    if (!step->waits)
        return WEIR_OUT_OF_MEMORY;
    step->waits[step->wait_count++] = wait;
    return WEIR_OK;
}

static void note_overlap(player *work, size_t moment, const wr_step *step)
{
    if (work->overlaps || !wr_step_is_long(work->executable, step))
        return;
    for (uint32_t stream = 0; stream < work->hazards.streams; stream++)
        work->overlaps |= clock_of(work, moment)[stream] < work->latest_long[stream];
    work->latest_long[step->stream] = moment;
}

static weir_status play_moment(player *work, size_t moment)
{
    const wr_hazards *hazards = &work->hazards;
    const size_t at = (moment - FIRST_STEP) % hazards->count;
    const wr_step *step = hazards->steps[at];
    size_t wanted[WR_MAX_RUN_STREAMS] = {ENTRY};
    for (uint32_t stream = 0; stream < hazards->streams; stream++) {
        const size_t behind = hazards->behind[at * hazards->streams + stream];
        if (behind != 0 && behind + FIRST_STEP <= moment)
            wanted[stream] = moment - behind;
    }
    prune(work, work->latest[step->stream], wanted);

    size_t *clock = clock_of(work, moment);
    for (uint32_t stream = 0; stream < hazards->streams; stream++) {
        clock[stream] = clock_of(work, work->latest[step->stream])[stream];
        for (uint32_t other = 0; other < hazards->streams; other++)
            clock[stream] = WR_MAX(clock[stream], clock_of(work, wanted[other])[stream]);
        if (wanted[stream] != NEVER)
            WR_TRY(keep_wait(work, moment, stream, wanted[stream]));
    }
    clock[step->stream] = work->latest[step->stream] = moment;
    note_overlap(work, moment, step);
    return WEIR_OK;
}

static void add_joins(const player *work)
{
    size_t wanted[WR_MAX_RUN_STREAMS];
    for (uint32_t stream = 0; stream < work->hazards.streams; stream++)
        wanted[stream] = work->latest[stream];
    prune(work, work->latest[0], wanted);
    for (uint32_t stream = 1; stream < work->hazards.streams; stream++)
        work->sequence->joins |= (uint32_t)(wanted[stream] != NEVER) << stream;
}

/* Says for each wait how many records go back to its event, and sizes the rings for that. */
static void count_back(const player *work)
{
    const wr_hazards *hazards = &work->hazards;
    size_t totals[WR_MAX_RUN_STREAMS] = {0};
    size_t so_far[WR_MAX_RUN_STREAMS] = {0};
    for (size_t at = 0; at < hazards->count; at++) {
        work->recorded[at] = totals[hazards->steps[at]->stream];
        totals[hazards->steps[at]->stream] += hazards->steps[at]->records;
    }
    for (size_t at = 0; at < hazards->count; at++) {
        const wr_step *step = hazards->steps[at];
        for (uint32_t i = 0; i < step->wait_count; i++) {
            wr_wait *wait = &step->waits[i];
            wr_planned_stream *stream = &work->executable->streams[wait->stream];
            const size_t now = so_far[wait->stream] + wait->distance * totals[wait->stream];
            wait->back = (uint32_t)(wait->step ? now - work->recorded[wait->back] : now + 1);
            stream->event_count = WR_MAX(stream->event_count, wait->back);
        }
        so_far[step->stream] += step->records;
    }
}

static weir_status play(player *work)
{
    WR_TRY(wr_find_hazards(work->executable, work->sequence, &work->hazards));
    const size_t end = FIRST_STEP + (work->hazards.reach + 1) * work->hazards.count;
    work->clocks = wr_allocate(end, work->hazards.streams * sizeof *work->clocks);
    work->recorded = wr_allocate(work->hazards.count, sizeof *work->recorded);
    if (!work->clocks || !work->recorded)
        return WEIR_OUT_OF_MEMORY;
    clock_of(work, ENTRY)[0] = work->latest[0] = ENTRY;
    for (size_t moment = FIRST_STEP; moment < end; moment++)
        WR_TRY(play_moment(work, moment));
    add_joins(work);
    count_back(work);
    return WEIR_OK;
}

weir_status wr_add_waits(weir_executable *executable, wr_sequence *sequence, bool *overlaps)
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
