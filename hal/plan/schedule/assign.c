/*
 * Picks streams by what a step occupies: the bus in either direction, the host, or the device.
 * Steps that compete for one of them would gain nothing from separate streams, unless a hint says
 * so.
 */
#include "hal/plan/schedule/schedule.h"

#include <string.h>

enum {
    LONG_TRANSFER = 256 << 10, /* Bytes over the bus: several times the cost of a wait. */
    LONG_COPY = 16 << 20       /* The same, within the device. */
};

typedef struct assigner {
    weir_executable *executable;
    bool automatic;
    bool chose;
} assigner;

static bool moves_are_long(const weir_executable *executable, const wr_step *step)
{
    double bytes = 0;
    for (const wr_symbolic_move *move = step->moves; move; move = move->next)
        bytes += (double)wr_move_size(move) * (double)wr_move_max_count(executable, move);
    const bool local = wr_move_direction(executable, step->moves) == WR_DIRECTION_LOCAL;
    return bytes >= (local ? LONG_COPY : LONG_TRANSFER);
}

bool wr_step_is_long(const weir_executable *executable, const wr_step *step)
{
    if (step->kind == WR_STEP_MOVES)
        return moves_are_long(executable, step);
    for (size_t i = 0; i < step->body_count; i++)
        for (const wr_step *inner = step->bodies[i].first; inner; inner = inner->next)
            if (wr_step_is_long(executable, inner))
                return true;
    return step->kind == WR_STEP_CALL; /* The caller's code may take any time. */
}

/* Where a step without bodies would go, if its sequence were worth spreading. */
static wr_planned_stream natural_stream(const weir_executable *executable, const wr_step *step)
{
    const wr_direction direction =
        step->moves ? wr_move_direction(executable, step->moves) : WR_DIRECTION_LOCAL;
    if (direction != WR_DIRECTION_LOCAL)
        return (wr_planned_stream){direction == WR_DIRECTION_UP ? WR_STREAM_UPLOADS
                                                                : WR_STREAM_DOWNLOADS};
    if (step->thunk->kind == WEIR_THUNK_HOST_CALLBACK)
        return (wr_planned_stream){WR_STREAM_CALLBACKS};
    if (step->request.asynchronous && wr_step_is_long(executable, step))
        return (wr_planned_stream){WR_STREAM_ASYNCHRONOUS, step->request.number};
    return (wr_planned_stream){WR_STREAM_NUMBERED};
}

static bool is_callers(wr_planned_stream stream)
{
    return stream.purpose == WR_STREAM_NUMBERED && stream.number == 0;
}

/* Whether a sequence holds a long step that would leave the caller's stream. */
static bool is_worth_spreading(const weir_executable *executable, const wr_sequence *sequence)
{
    for (const wr_step *step = sequence->first; step; step = step->next) {
        if (step->body_count == 0 && !step->request.pinned && wr_step_is_long(executable, step) &&
            !is_callers(natural_stream(executable, step)))
            return true;
        for (size_t i = 0; i < step->body_count; i++)
            if (is_worth_spreading(executable, &step->bodies[i]))
                return true;
    }
    return false;
}

/* When the streams run out they are shared, which only orders more. */
static uint32_t open_stream(weir_executable *executable, wr_planned_stream wanted)
{
    for (uint32_t stream = 0; stream < executable->stream_count; stream++)
        if (executable->streams[stream].purpose == wanted.purpose &&
            executable->streams[stream].number == wanted.number)
            return stream;
    if (executable->stream_count == WR_MAX_RUN_STREAMS)
        return 1 + (wanted.number + wanted.purpose) % (WR_MAX_RUN_STREAMS - 1);
    executable->streams[executable->stream_count] = wanted;
    return executable->stream_count++;
}

static uint32_t pick_stream(assigner *work, const wr_step *step, bool spreading)
{
    weir_executable *executable = work->executable;
    if (executable->flags & WEIR_PREPARE_ONE_STREAM)
        return 0;
    if (step->request.pinned || (executable->flags & WEIR_PREPARE_NUMBERED_STREAMS))
        return open_stream(executable,
                           (wr_planned_stream){WR_STREAM_NUMBERED, step->request.number});
    const uint32_t stream =
        spreading ? open_stream(executable, natural_stream(executable, step)) : 0;
    work->chose |= stream != 0;
    return stream;
}

static bool leaves_stream_0(const wr_sequence *sequence)
{
    for (const wr_step *step = sequence->first; step; step = step->next)
        if (step->stream != 0)
            return true;
    return false;
}

/* Returns a bit for each stream that the sequence uses. */
static uint32_t assign_sequence(assigner *work, wr_sequence *sequence)
{
    const bool spreading = work->automatic && is_worth_spreading(work->executable, sequence);
    uint32_t all = 0;
    sequence->forks = false;
    sequence->joins = 0;
    for (wr_step *step = sequence->first; step; step = step->next) {
        uint32_t used = step->body_count == 0 ? 1U << pick_stream(work, step, spreading) : 0;
        for (size_t i = 0; i < step->body_count; i++)
            used |= assign_sequence(work, &step->bodies[i]);
        step->fences = (used & (used - 1)) != 0;
        step->stream = step->fences || used == 0 ? 0 : (uint32_t)__builtin_ctz(used);
        step->records = false;
        step->wait_count = 0;
        for (size_t i = 0; i < step->body_count; i++)
            step->bodies[i].spread = step->fences && leaves_stream_0(&step->bodies[i]);
        all |= used == 0 ? 1 : used;
    }
    return all;
}

bool wr_assign_streams(weir_executable *executable, bool automatic)
{
    assigner work = {executable, automatic};
    memset(executable->streams, 0, sizeof executable->streams);
    executable->stream_count = 1;
    (void)assign_sequence(&work, &executable->root);
    executable->root.spread = leaves_stream_0(&executable->root);
    return work.chose;
}
