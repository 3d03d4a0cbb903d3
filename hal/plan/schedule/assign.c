/*
 * Picks lanes by what a step occupies: the link in either direction, the host, or the device. Steps
 * that compete for one of them would gain nothing from separate streams, unless a hint says so.
 */
#include "hal/plan/schedule/schedule.h"

#include <string.h>

enum {
    LONG_TRANSFER = 256 << 10, /* Bytes over the link: several times the cost of a wait. */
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
    const bool local = wr_move_route(executable, step->moves) == WR_ROUTE_LOCAL;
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
static wr_lane_plan natural_lane(const weir_executable *executable, const wr_step *step)
{
    const wr_route route = step->moves ? wr_move_route(executable, step->moves) : WR_ROUTE_LOCAL;
    if (route != WR_ROUTE_LOCAL)
        return (wr_lane_plan){route == WR_ROUTE_UP ? WR_LANE_UPLOADS : WR_LANE_DOWNLOADS};
    if (step->thunk->kind == WEIR_THUNK_HOST_CALLBACK)
        return (wr_lane_plan){WR_LANE_CALLBACKS};
    if (step->wish.asynchronous && wr_step_is_long(executable, step))
        return (wr_lane_plan){WR_LANE_ASYNCHRONOUS, step->wish.stream};
    return (wr_lane_plan){WR_LANE_NUMBERED};
}

static bool is_callers(wr_lane_plan lane)
{
    return lane.purpose == WR_LANE_NUMBERED && lane.number == 0;
}

/* Whether a sequence holds a long step that would leave the caller's stream. */
static bool is_worth_spreading(const weir_executable *executable, const wr_sequence *sequence)
{
    for (const wr_step *step = sequence->first; step; step = step->next) {
        if (step->body_count == 0 && !step->wish.pinned && wr_step_is_long(executable, step) &&
            !is_callers(natural_lane(executable, step)))
            return true;
        for (size_t i = 0; i < step->body_count; i++)
            if (is_worth_spreading(executable, &step->bodies[i]))
                return true;
    }
    return false;
}

/* When the lanes run out they are shared, which only orders more. */
static uint32_t open_lane(weir_executable *executable, wr_lane_plan wanted)
{
    for (uint32_t lane = 0; lane < executable->lane_count; lane++)
        if (executable->lanes[lane].purpose == wanted.purpose &&
            executable->lanes[lane].number == wanted.number)
            return lane;
    if (executable->lane_count == WR_MAX_LANES)
        return 1 + (wanted.number + wanted.purpose) % (WR_MAX_LANES - 1);
    executable->lanes[executable->lane_count] = wanted;
    return executable->lane_count++;
}

static uint32_t pick_lane(assigner *work, const wr_step *step, bool spreading)
{
    weir_executable *executable = work->executable;
    if (executable->flags & WEIR_PREPARE_ONE_STREAM)
        return 0;
    if (step->wish.pinned || (executable->flags & WEIR_PREPARE_NUMBERED_STREAMS))
        return open_lane(executable, (wr_lane_plan){WR_LANE_NUMBERED, step->wish.stream});
    const uint32_t lane = spreading ? open_lane(executable, natural_lane(executable, step)) : 0;
    work->chose |= lane != 0;
    return lane;
}

static bool leaves_lane_0(const wr_sequence *sequence)
{
    for (const wr_step *step = sequence->first; step; step = step->next)
        if (step->lane != 0)
            return true;
    return false;
}

/* Returns a bit for each lane that the sequence uses. */
static uint32_t assign_sequence(assigner *work, wr_sequence *sequence)
{
    const bool spreading = work->automatic && is_worth_spreading(work->executable, sequence);
    uint32_t all = 0;
    sequence->forks = false;
    sequence->joins = 0;
    for (wr_step *step = sequence->first; step; step = step->next) {
        uint32_t used = step->body_count == 0 ? 1U << pick_lane(work, step, spreading) : 0;
        for (size_t i = 0; i < step->body_count; i++)
            used |= assign_sequence(work, &step->bodies[i]);
        step->fences = (used & (used - 1)) != 0;
        step->lane = step->fences || used == 0 ? 0 : (uint32_t)__builtin_ctz(used);
        step->records = false;
        step->wait_count = 0;
        for (size_t i = 0; i < step->body_count; i++)
            step->bodies[i].spread = step->fences && leaves_lane_0(&step->bodies[i]);
        all |= used == 0 ? 1 : used;
    }
    return all;
}

bool wr_assign_lanes(weir_executable *executable, bool automatic)
{
    assigner work = {executable, automatic};
    memset(executable->lanes, 0, sizeof executable->lanes);
    executable->lane_count = 1;
    (void)assign_sequence(&work, &executable->root);
    executable->root.spread = leaves_lane_0(&executable->root);
    return work.chose;
}
