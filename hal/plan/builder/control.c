/*
 * The tree of thunks: sequences, loops, conditionals and asynchronous work. The innermost open
 * thunk is always a sequence. The builder opens those of loops and branches itself, with id 0.
 */
#include "hal/base/arithmetic.h"
#include "hal/base/options.h"
#include "hal/plan/builder/builder.h"

#include <inttypes.h>

static weir_thunk *open_thunk(const weir_builder *builder, size_t outwards)
{
    return builder->open.items[builder->open.count - 1 - outwards].thunk;
}

/* The thunk that the innermost sequence is a part of, or that sequence if it was begun itself. */
static weir_thunk *innermost_begun(const weir_builder *builder)
{
    if (builder->open.count == 1)
        return NULL;
    return open_thunk(builder, open_thunk(builder, 1)->kind == WEIR_THUNK_SEQUENCE ? 0 : 1);
}

static weir_status add_child(weir_builder *builder, weir_thunk_kind kind, weir_thunk **out_thunk)
{
    weir_thunk *thunk = wr_arena_allocate(&builder->plan->arena, 1, sizeof *thunk);
    if (!thunk)
        return WEIR_OUT_OF_MEMORY;
    thunk->plan = builder->plan;
    thunk->kind = kind;
    thunk->annotation = "";
    thunk->loop_depth = builder->loop_depth;
    thunk->loop = builder->loop_depth ? builder->loops[builder->loop_depth - 1] : NULL;
    if (builder->open.count > 0) {
        thunk->stream = open_thunk(builder, 0)->stream;
        thunk->pinned = open_thunk(builder, 0)->pinned;
    }
    *out_thunk = thunk;
    return WR_APPEND(&builder->pending, thunk);
}

weir_status wr_builder_append(weir_builder *builder, weir_thunk_kind kind, weir_thunk **out_thunk)
{
    const weir_thunk_options next = builder->next;
    weir_thunk *thunk;
    if (!next.id && builder->highest_id == INT64_MAX)
        return wr_fail(WEIR_OUT_OF_RANGE, "no thunk id is left above %" PRId64, INT64_MAX);
    WR_TRY(add_child(builder, kind, &thunk));
    thunk->id = next.id ? next.id : builder->highest_id + 1;
    builder->highest_id = WR_MAX(builder->highest_id, thunk->id);
    if (next.annotation)
        thunk->annotation = next.annotation;
    if (next.stream || next.flags) {
        thunk->stream = next.stream;
        thunk->pinned = next.flags & WEIR_THUNK_PINNED;
    }
    builder->next = (weir_thunk_options){0};
    *out_thunk = thunk;
    return WEIR_OK;
}

static weir_status annotate(weir_builder *builder, const weir_thunk_options *options)
{
    weir_thunk_options *next = &builder->next;
    WR_TRY(WR_READ_STRUCT(next, options));
    WR_TRY(wr_check_flags(next->flags, WEIR_THUNK_PINNED, "the thunk"));
    if (next->stream > WR_MAX_STREAM_ID)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "stream %" PRIu32 " is above the limit of %d",
                       next->stream, WR_MAX_STREAM_ID);
    return wr_builder_string(builder, next->annotation, &next->annotation);
}

weir_status weir_builder_annotate(weir_builder *builder, const weir_thunk_options *options)
{
    return WR_BUILD(builder, annotate(builder, options));
}

static weir_status push(weir_builder *builder, weir_thunk *thunk)
{
    return WR_APPEND(&builder->open, (wr_open_thunk){thunk, builder->pending.count});
}

static weir_status pop(weir_builder *builder)
{
    const wr_open_thunk top = builder->open.items[--builder->open.count];
    top.thunk->child_count = builder->pending.count - top.first_child;
    top.thunk->children =
        wr_arena_duplicate(&builder->plan->arena, builder->pending.items + top.first_child,
                           top.thunk->child_count, sizeof(weir_thunk *));
    builder->pending.count = top.first_child;
    return top.thunk->children ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

weir_status wr_builder_open_sequence(weir_builder *builder)
{
    weir_thunk *sequence;
    WR_TRY(add_child(builder, WEIR_THUNK_SEQUENCE, &sequence));
    return push(builder, sequence);
}

static weir_status next_part(weir_builder *builder)
{
    WR_TRY(pop(builder));
    return wr_builder_open_sequence(builder);
}

weir_status wr_builder_close_root(weir_builder *builder)
{
    const weir_thunk *unfinished = innermost_begun(builder);
    if (unfinished)
        return wr_fail(WEIR_FAILED_PRECONDITION, "the %s with id %" PRId64 " has not ended",
                       wr_thunk_kind_name(unfinished->kind), unfinished->id);
    builder->plan->root = open_thunk(builder, 0);
    return pop(builder);
}

static weir_status begin(weir_builder *builder, weir_thunk_kind kind, weir_thunk **out_thunk)
{
    if (builder->nesting == WR_MAX_NESTING)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "thunks are nested more than %d deep", WR_MAX_NESTING);
    builder->nesting++;
    WR_TRY(wr_builder_append(builder, kind, out_thunk));
    return push(builder, *out_thunk);
}

weir_status weir_builder_begin_sequence(weir_builder *builder)
{
    weir_thunk *sequence;
    return WR_BUILD(builder, begin(builder, WEIR_THUNK_SEQUENCE, &sequence));
}

/* Begins a loop and its condition. `trip_count` is WR_NO_INDEX if it is not known ahead. */
static weir_status begin_while(weir_builder *builder, wr_index trip_count, weir_index *out_counter)
{
    wr_indices *pool = &builder->plan->indices;
    const int64_t most = trip_count ? wr_index_node(pool, trip_count)->range.high : INT64_MAX;
    weir_thunk *loop;
    if (builder->loop_depth == WR_MAX_LOOP_DEPTH)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "loops are nested more than %d deep",
                       WR_MAX_LOOP_DEPTH);
    WR_TRY(begin(builder, WEIR_THUNK_WHILE, &loop));
    loop->repeat.trip_count = trip_count;
    loop->repeat.counter = wr_index_variable(pool, WR_OPCODE_COUNTER, builder->loop_depth,
                                             (wr_range){0, WR_MAX(most - 1, 0)});
    WR_TRY(wr_builder_made(builder, loop->repeat.counter));
    builder->loops[builder->loop_depth++] = loop;
    WR_TRY(wr_builder_open_sequence(builder));
    if (trip_count)
        WR_TRY(next_part(builder));
    out_counter->id = loop->repeat.counter;
    return WEIR_OK;
}

static weir_status begin_loop(weir_builder *builder, weir_index trip_count, weir_index *out_counter)
{
    WR_TRY(wr_builder_check_operand(builder, trip_count, WR_NO_INDEX, "the trip count"));
    const wr_index trips = wr_index_clamp(&builder->plan->indices, trip_count.id, INT64_MAX);
    WR_TRY(wr_builder_made(builder, trips));
    return begin_while(builder, trips, out_counter);
}

weir_index weir_builder_begin_loop(weir_builder *builder, weir_index trip_count)
{
    weir_index counter = {0};
    (void)WR_BUILD(builder, begin_loop(builder, trip_count, &counter));
    return counter;
}

weir_index weir_builder_begin_while(weir_builder *builder)
{
    weir_index counter = {0};
    (void)WR_BUILD(builder, begin_while(builder, WR_NO_INDEX, &counter));
    return counter;
}

static bool awaits_body(const weir_thunk *thunk)
{
    return thunk && thunk->kind == WEIR_THUNK_WHILE && !thunk->repeat.trip_count &&
           !thunk->repeat.test;
}

static weir_status begin_body(weir_builder *builder, weir_index test)
{
    weir_thunk *loop = innermost_begun(builder);
    if (!awaits_body(loop))
        return wr_fail(WEIR_FAILED_PRECONDITION, "a body must follow the condition of a loop");
    WR_TRY(wr_builder_check_operand(builder, test, WR_NO_INDEX, "the loop's test"));
    loop->repeat.test = wr_index_convert(&builder->plan->indices, test.id, WEIR_PRED);
    WR_TRY(wr_builder_made(builder, loop->repeat.test));
    return next_part(builder);
}

weir_status weir_builder_begin_body(weir_builder *builder, weir_index test)
{
    return WR_BUILD(builder, begin_body(builder, test));
}

static weir_status begin_conditional(weir_builder *builder, weir_index selector)
{
    weir_thunk *thunk;
    WR_TRY(wr_builder_check_operand(builder, selector, WR_NO_INDEX, "the selector"));
    WR_TRY(begin(builder, WEIR_THUNK_CONDITIONAL, &thunk));
    thunk->conditional.selector = selector.id;
    return wr_builder_open_sequence(builder);
}

weir_status weir_builder_begin_conditional(weir_builder *builder, weir_index selector)
{
    return WR_BUILD(builder, begin_conditional(builder, selector));
}

static bool selects_by_predicate(const weir_builder *builder, const weir_thunk *thunk)
{
    return wr_index_node(&builder->plan->indices, thunk->conditional.selector)->type == WEIR_PRED;
}

/* The branches of the innermost conditional, the one that is open included. */
static size_t branches_so_far(const weir_builder *builder)
{
    const wr_open_thunk *open = &builder->open.items[builder->open.count - 2];
    return open[1].first_child - open[0].first_child;
}

static weir_status next_branch(weir_builder *builder)
{
    const weir_thunk *thunk = innermost_begun(builder);
    if (!thunk || thunk->kind != WEIR_THUNK_CONDITIONAL)
        return wr_fail(WEIR_FAILED_PRECONDITION, "a branch must be directly in a conditional");
    if (selects_by_predicate(builder, thunk) && branches_so_far(builder) == 2)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a predicate selects between two branches only");
    return next_part(builder);
}

weir_status weir_builder_next_branch(weir_builder *builder)
{
    return WR_BUILD(builder, next_branch(builder));
}

static weir_status end_branches(weir_builder *builder, weir_thunk *thunk)
{
    wr_indices *pool = &builder->plan->indices;
    wr_index number = thunk->conditional.selector;
    if (selects_by_predicate(builder, thunk)) {
        number = wr_index_unary(pool, WEIR_OP_NOT, number);
        if (branches_so_far(builder) == 1)
            WR_TRY(next_part(builder));
    }
    /* As a u64, a negative selector is past the last branch too. */
    thunk->conditional.branch = wr_index_clamp(pool, wr_index_convert(pool, number, WEIR_U64),
                                               (int64_t)branches_so_far(builder) - 1);
    return wr_builder_made(builder, thunk->conditional.branch);
}

static weir_status begin_async(weir_builder *builder, weir_thunk **out_start)
{
    WR_TRY(begin(builder, WEIR_THUNK_ASYNC_START, out_start));
    return wr_builder_open_sequence(builder);
}

const weir_thunk *weir_builder_begin_async(weir_builder *builder)
{
    weir_thunk *start = NULL;
    return WR_BUILD(builder, begin_async(builder, &start)) == WEIR_OK ? start : NULL;
}

static weir_status async_done(weir_builder *builder, const weir_thunk *start)
{
    weir_thunk *done;
    if (!start || start->plan != builder->plan || start->kind != WEIR_THUNK_ASYNC_START)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the start is not asynchronous work of this builder");
    if (start->child_count == 0)
        return wr_fail(WEIR_FAILED_PRECONDITION, "asynchronous work cannot be done within itself");
    WR_TRY(wr_builder_append(builder, WEIR_THUNK_ASYNC_DONE, &done));
    done->start = start;
    return WEIR_OK;
}

weir_status weir_builder_async_done(weir_builder *builder, const weir_thunk *start)
{
    return WR_BUILD(builder, async_done(builder, start));
}

static weir_status end(weir_builder *builder)
{
    weir_thunk *thunk = innermost_begun(builder);
    if (!thunk)
        return wr_fail(WEIR_FAILED_PRECONDITION, "there is an end without a beginning");
    if (awaits_body(thunk))
        return wr_fail(WEIR_FAILED_PRECONDITION, "the loop ends before weir_builder_begin_body()");
    if (thunk->kind == WEIR_THUNK_CONDITIONAL)
        WR_TRY(end_branches(builder, thunk));
    if (thunk->kind != WEIR_THUNK_SEQUENCE)
        WR_TRY(pop(builder));
    builder->loop_depth = thunk->loop_depth;
    builder->nesting--;
    return pop(builder);
}

weir_status weir_builder_end(weir_builder *builder)
{
    return WR_BUILD(builder, end(builder));
}
