/*
 * Writing the tree of thunks. The reader makes definitions in the order of their numbers, so each
 * is written at the point where a builder could make it: a trip count before its loop, and so on.
 */
#include "hal/base/arithmetic.h"
#include "hal/plan/wire/writer.h"

#include <inttypes.h>

static weir_status write_children(wr_wire_writer *writer, const weir_thunk *sequence,
                                  wr_pb_sequence *out)
{
    for (size_t i = 0; i < sequence->child_count; i++) {
        wr_pb_thunk *child;
        WR_ADD_MESSAGE(writer, &out->thunks, child);
        WR_TRY(wr_wire_write_thunk(writer, sequence->children[i], child));
    }
    return WEIR_OK;
}

static weir_status write_sequence(wr_wire_writer *writer, const weir_thunk *sequence,
                                  wr_pb_sequence **out)
{
    WR_NEW_MESSAGE(writer, *out);
    return write_children(writer, sequence, *out);
}

static weir_status write_group(wr_wire_writer *writer, uint32_t member, const weir_thunk *sequence,
                               wr_pb_choice *out)
{
    wr_pb_sequence *saved;
    WR_NEW_MESSAGE(writer, saved);
    *out = (wr_pb_choice){member, saved};
    return write_children(writer, sequence, saved);
}

static weir_status write_branches(wr_wire_writer *writer, const weir_thunk *thunk,
                                  wr_pb_messages *out)
{
    for (size_t i = 0; i < thunk->child_count; i++) {
        wr_pb_sequence *branch;
        WR_ADD_MESSAGE(writer, out, branch);
        WR_TRY(write_children(writer, thunk->children[i], branch));
    }
    return WEIR_OK;
}

/* Gives the slice if an index only loads a `type` from a fixed offset, and else 0. That is the one
 * kind of test or selector that XLA's loops and conditionals have. */
static uint32_t plainly_loaded(const weir_plan *plan, wr_index index, weir_type type)
{
    const wr_node *node = wr_index_node(&plan->indices, index);
    int64_t against;
    if (type == WEIR_PRED) {
        if (node->opcode != WEIR_OP_NE ||
            !wr_index_is_constant(&plan->indices, node->operands[1], &against) || against != 0)
            return 0;
        node = wr_index_node(&plan->indices, node->operands[0]);
    }
    const uint32_t number = node->opcode == WEIR_OPCODE_LOAD ? (uint32_t)node->value : 0;
    const wr_slice *slice = wr_plan_slice(plan, number);
    return slice->type == type && slice->term_count == 0 ? number : 0;
}

static weir_status write_own_loop(wr_wire_writer *writer, const weir_thunk *thunk,
                                  wr_pb_choice *out)
{
    wr_pb_loop *loop;
    WR_NEW_MESSAGE(writer, loop);
    *out = (wr_pb_choice){WR_PB_LOOP, loop};
    WR_TRY(wr_wire_write_index(writer, thunk->repeat.trip_count, &loop->trip_count));
    WR_TRY(write_sequence(writer, thunk->children[WR_LOOP_CONDITION], &loop->condition));
    WR_TRY(wr_wire_write_index(writer, thunk->repeat.test, &loop->test));
    return write_sequence(writer, thunk->children[WR_LOOP_BODY], &loop->body);
}

static weir_status write_loop(wr_wire_writer *writer, const weir_thunk *thunk, wr_pb_choice *out)
{
    const uint32_t result = plainly_loaded(writer->plan, thunk->repeat.test, WEIR_PRED);
    wr_pb_optional trips = {0};
    wr_pb_while *loop;
    trips.present =
        wr_index_is_constant(&writer->plan->indices, thunk->repeat.trip_count, &trips.value);
    if (!result && !trips.present)
        return write_own_loop(writer, thunk, out);
    WR_NEW_MESSAGE(writer, loop);
    *out = (wr_pb_choice){WR_PB_WHILE_THUNK, loop};
    loop->trip_count = trips;
    if (result)
        WR_TRY(wr_wire_write_allocation_slice(writer, result, &loop->condition_result));
    WR_TRY(write_sequence(writer, thunk->children[WR_LOOP_CONDITION], &loop->condition));
    return write_sequence(writer, thunk->children[WR_LOOP_BODY], &loop->body);
}

static weir_status write_conditional(wr_wire_writer *writer, const weir_thunk *thunk,
                                     wr_pb_choice *out)
{
    const wr_index selector = thunk->conditional.selector;
    const uint32_t predicate = plainly_loaded(writer->plan, selector, WEIR_PRED);
    const uint32_t loaded =
        predicate ? predicate : plainly_loaded(writer->plan, selector, WEIR_S32);
    wr_pb_xla_conditional *xla;
    wr_pb_conditional *own;
    if (loaded) {
        WR_NEW_MESSAGE(writer, xla);
        *out = (wr_pb_choice){WR_PB_CONDITIONAL_THUNK, xla};
        WR_TRY(wr_wire_write_shaped_slice(writer, loaded, &xla->branch_index));
        return write_branches(writer, thunk, &xla->branches);
    }
    WR_NEW_MESSAGE(writer, own);
    *out = (wr_pb_choice){WR_PB_CONDITIONAL, own};
    WR_TRY(wr_wire_write_index(writer, selector, &own->selector));
    return write_branches(writer, thunk, &own->branches);
}

static weir_status write_move(wr_wire_writer *writer, const weir_thunk *thunk, wr_pb_choice *out)
{
    const weir_plan *plan = writer->plan;
    const wr_move_thunk *move = &thunk->move;
    wr_pb_move *saved;
    WR_TRY(wr_wire_write_xla_move(writer, thunk, out));
    if (out->number)
        return WEIR_OK;
    WR_NEW_MESSAGE(writer, saved);
    *out = (wr_pb_choice){WR_PB_MOVE, saved};
    saved->unique = move->unique;
    if (thunk->kind == WEIR_THUNK_FILL)
        saved->pattern =
            (wr_pb_bytes){move->pattern, weir_type_size(wr_plan_slice(plan, move->dst)->type)};
    if (thunk->kind == WEIR_THUNK_DYNAMIC_MEMCPY &&
        (move->dst_array != wr_slice_array(plan, move->dst) ||
         move->src_array != wr_slice_array(plan, move->src))) {
        WR_TRY(wr_wire_write_slice(writer, move->dst_array, &saved->dst_array));
        WR_TRY(wr_wire_write_slice(writer, move->src_array, &saved->src_array));
    }
    WR_TRY(wr_wire_write_slice(writer, move->dst, &saved->dst));
    WR_TRY(wr_wire_write_slice(writer, move->src, &saved->src));
    WR_TRY(wr_wire_write_index(writer, move->value, &saved->value));
    WR_TRY(wr_wire_write_index(writer, move->item, &saved->item));
    return wr_wire_write_index(writer, move->when, &saved->when);
}

static weir_status write_geometry(wr_wire_writer *writer, const weir_call_options *call,
                                  wr_pb_call *out)
{
    for (size_t axis = 0; axis < WR_COUNT(call->grid); axis++) {
        int64_t blocks;
        WR_TRY(wr_wire_write_index(writer, call->grid[axis].id, &blocks));
        WR_TRY(wr_pb_append_integer(&writer->arena, &out->grid, blocks));
        WR_TRY(wr_pb_append_integer(&writer->arena, &out->block, call->block[axis]));
        WR_TRY(wr_pb_append_integer(&writer->arena, &out->cluster, call->cluster[axis]));
    }
    out->shared_bytes = call->shared_bytes;
    return WEIR_OK;
}

static weir_status write_call(wr_wire_writer *writer, uint32_t member,
                              const weir_call_options *call, wr_pb_choice *out)
{
    wr_pb_call *saved;
    WR_NEW_MESSAGE(writer, saved);
    *out = (wr_pb_choice){member, saved};
    saved->name = wr_wire_write_string(call->name);
    saved->payload = (wr_pb_bytes){call->payload, call->payload_size};
    saved->independent = (call->flags & WEIR_CALL_INDEPENDENT) != 0;
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_operand *given = &call->operands[i];
        wr_pb_operand *operand;
        WR_ADD_MESSAGE(writer, &saved->operands, operand);
        operand->access = given->access;
        operand->data = (wr_pb_bytes){given->bytes, given->size};
        WR_TRY(wr_wire_write_slice(writer, given->slice.id, &operand->slice));
        WR_TRY(wr_wire_write_index(writer, given->index.id, &operand->index));
    }
    return member == WR_PB_LAUNCH ? write_geometry(writer, call, saved) : WEIR_OK;
}

static weir_status write_async(wr_wire_writer *writer, const weir_thunk *thunk, wr_pb_choice *out)
{
    wr_pb_async_done *done;
    if (thunk->kind == WEIR_THUNK_ASYNC_START) {
        WR_TRY(wr_map_add(&writer->starts, (uintptr_t)thunk, writer->starts.count));
        return write_group(writer, WR_PB_ASYNC_START, thunk->children[0], out);
    }
    WR_NEW_MESSAGE(writer, done);
    done->start = (int64_t)wr_map_get(&writer->starts, (uintptr_t)thunk->start);
    *out = (wr_pb_choice){WR_PB_ASYNC_DONE, done};
    return WEIR_OK;
}

static weir_status write_kind(wr_wire_writer *writer, const weir_thunk *thunk, wr_pb_choice *out)
{
    switch (thunk->kind) {
    case WEIR_THUNK_SEQUENCE:
        return write_group(writer, WR_PB_SEQUENTIAL_THUNK, thunk, out);
    case WEIR_THUNK_WHILE:
        return write_loop(writer, thunk, out);
    case WEIR_THUNK_CONDITIONAL:
        return write_conditional(writer, thunk, out);
    case WEIR_THUNK_LAUNCH:
        return write_call(writer, WR_PB_LAUNCH, thunk->call, out);
    case WEIR_THUNK_FOREIGN_CALL:
        return write_call(writer, WR_PB_FOREIGN_CALL, thunk->call, out);
    case WEIR_THUNK_HOST_CALLBACK:
        return write_call(writer, WR_PB_HOST_CALLBACK, thunk->call, out);
    case WEIR_THUNK_ASYNC_START:
    case WEIR_THUNK_ASYNC_DONE:
        return write_async(writer, thunk, out);
    default:
        return write_move(writer, thunk, out);
    }
}

weir_status wr_wire_write_thunk(wr_wire_writer *writer, const weir_thunk *thunk, wr_pb_thunk *out)
{
    WR_NEW_MESSAGE(writer, out->info);
    *out->info = (wr_pb_thunk_info){wr_wire_write_string(thunk->annotation), thunk->stream,
                                    thunk->id, thunk->pinned};
    WR_TRY(write_kind(writer, thunk, &out->impl));
    if (writer->xla_only && out->impl.number >= WR_PB_FIRST_OWN_FIELD)
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "XLA's messages cannot say the %s with id %" PRId64 "; save the whole plan",
                       wr_thunk_kind_name(thunk->kind), thunk->id);
    return WEIR_OK;
}
