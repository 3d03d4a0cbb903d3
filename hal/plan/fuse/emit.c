/* Makes the steps that run one statement in the chosen way. */
#include "hal/plan/fuse/choice.h"

#include <string.h>

/* Appends a loop, and gives its body. */
static weir_status add_loop(weir_executable *executable, wr_sequence **sequence,
                            wr_dimension dimension, const char *note)
{
    wr_step *loop =
        wr_step_create(executable, WR_STEP_LOOP, dimension.thunk, (*sequence)->depth, 1);
    if (!loop)
        return WEIR_OUT_OF_MEMORY;
    loop->control = dimension.count;
    loop->note = note;
    wr_sequence_insert(*sequence, NULL, loop);
    *sequence = loop->bodies;
    return executable->indices.status;
}

static weir_status emit_loop(wr_fuser *fuser, wr_statement *statement, wr_dependences tied,
                             wr_sequence *out)
{
    const char *note = tied.flows      ? "an iteration may read what an earlier one wrote"
                       : tied.collides ? "iterations may write some of the same bytes"
                       : tied.ahead    ? "an iteration may overwrite what an earlier one read"
                                       : "the loops within it may be too long to pad";
    WR_TRY(add_loop(fuser->executable, &out, statement->dimensions[0], note));
    memmove(statement->dimensions, statement->dimensions + 1,
            --statement->rank * sizeof(wr_dimension));
    statement->depth++;
    return wr_statement_emit(fuser, statement, out);
}

/* Appends a loop over strips of the first dimension, and gives a strip's start and its count. */
static weir_status add_strips(weir_executable *executable, wr_sequence **sequence,
                              const wr_statement *statement, int64_t length, const char *note,
                              wr_index *out_start, wr_index *out_count)
{
    wr_indices *pool = &executable->indices;
    const wr_dimension whole = statement->dimensions[0];
    const wr_range numbers = {0, (wr_max_trips(executable, whole) - 1) / length};
    const wr_index last = wr_index_with(pool, WEIR_OP_SUBTRACT, whole.count, 1);
    const wr_index trips = wr_index_select(
        pool, wr_index_with(pool, WEIR_OP_GT, whole.count, 0),
        wr_index_with(pool, WEIR_OP_ADD, wr_index_with(pool, WEIR_OP_DIVIDE, last, length), 1),
        wr_index_constant(pool, WEIR_S64, 0));
    const wr_dimension strips = {
        wr_index_variable(pool, WR_OPCODE_COUNTER, statement->depth, numbers), trips, whole.thunk};
    *out_start = wr_index_with(pool, WEIR_OP_MULTIPLY, strips.counter, length);
    *out_count = wr_index_clamp(
        pool, wr_index_binary(pool, WEIR_OP_SUBTRACT, whole.count, *out_start), length);
    return add_loop(executable, sequence, strips, note);
}

static const char *describe(const wr_statement *statement, wr_dependences tied,
                            wr_fusion_method way)
{
    if (way == WR_ONE_BY_ONE && statement->move.accumulates)
        return "its iterations are items, which give the same result in any order";
    if (way == WR_ONE_BY_ONE)
        return "its iterations depend on each other, and run in order within one launch";
    if (statement->rank == 0)
        return "its iterations are axes of one block";
    return tied.collides ? "its iterations are items, of which the last to write a block wins"
                         : "its iterations are independent items";
}

static weir_status emit_items(weir_executable *executable, wr_statement *statement,
                              wr_choice chosen, wr_sequence *out)
{
    wr_indices *pool = &executable->indices;
    const wr_dependences tied = chosen.tied;
    const bool strips = wr_instance_count(executable, statement, 0) > chosen.most_items;
    const int64_t length =
        strips ? (int64_t)(chosen.most_items / wr_instance_count(executable, statement, 1)) : 0;
    const bool looped = statement->rank > 0;
    statement->move.flags = chosen.flags;
    if (chosen.method == WR_AT_ONCE && !tied.collides && !tied.trusted)
        WR_TRY(wr_statement_fold(executable, statement, strips));
    wr_symbolic_move move = statement->move;
    move.order = chosen.method == WR_ONE_BY_ONE ? WEIR_ORDER_SERIAL
                 : tied.collides                ? WEIR_ORDER_LAST_WINS
                                                : WEIR_ORDER_ANY;
    move.note = looped ? describe(statement, tied, chosen.method) : move.note;
    if (statement->rank == 0)
        return wr_sequence_add_move(executable, out, &move, statement->request);

    const int64_t inner = (int64_t)wr_instance_count(executable, statement, 1);
    wr_index start = WR_NO_INDEX;
    wr_index count = statement->dimensions[0].count;
    if (strips)
        WR_TRY(add_strips(executable, &out, statement, length,
                          tied.flows && chosen.method == WR_AT_ONCE
                              ? "each strip of iterations may read what an earlier one wrote"
                              : "it runs in strips, which bounds each launch and its memory",
                          &start, &count));
    else
        count = wr_index_clamp(pool, count, wr_max_trips(executable, statement->dimensions[0]));
    wr_move_set_count(pool, &move, wr_index_with(pool, WEIR_OP_MULTIPLY, count, inner));
    move.reads_count_back = strips; /* The run blocks for their number anyway. */
    move.when = wr_statement_guard(executable, statement, 1);
    wr_statement_pick(executable, statement, move.item, start, &move);
    WR_TRY(pool->status);
    return wr_sequence_add_move(executable, out, &move, statement->request);
}

weir_status wr_statement_emit(wr_fuser *fuser, const wr_statement *statement, wr_sequence *out)
{
    wr_statement own = *statement;
    wr_choice chosen;
    bool done = false;
    if (wr_instance_count(fuser->executable, &own, 0) == 0)
        return WEIR_OK;
    WR_TRY(wr_statement_choose(fuser->executable, &own, &chosen));
    if (chosen.max_waves > 0)
        WR_TRY(wr_emit_waves(fuser, &own, 1, chosen.max_waves, out, &done));
    if (done)
        return WEIR_OK;
    return chosen.method == WR_AS_LOOP ? emit_loop(fuser, &own, chosen.tied, out)
                                       : emit_items(fuser->executable, &own, chosen, out);
}
