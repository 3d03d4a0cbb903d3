/* Turns a statement's dimensions into items and axes. */
#include "hal/plan/fuse/statement.h"

#include "hal/plan/index/analysis.h"

#include <string.h>

int64_t wr_max_trips(const weir_executable *executable, wr_dimension dimension)
{
    const int64_t most = wr_node_of(executable, dimension.count)->range.high;
    const int64_t last = wr_node_of(executable, dimension.counter)->range.high;
    return most > last ? last + 1 : WR_MAX(most, 0);
}

double wr_instance_count(const weir_executable *executable, const wr_statement *statement,
                         uint32_t first)
{
    double count = 1;
    for (uint32_t k = first; k < statement->rank; k++)
        count *= (double)wr_max_trips(executable, statement->dimensions[k]);
    return count;
}

wr_index wr_statement_guard(weir_executable *executable, const wr_statement *statement,
                            uint32_t first)
{
    wr_indices *pool = &executable->indices;
    wr_index guard = statement->move.when;
    for (uint32_t k = first; k < statement->rank; k++) {
        const wr_dimension dimension = statement->dimensions[k];
        if (!wr_index_is_constant(pool, dimension.count, NULL))
            guard = wr_both(pool, guard,
                            wr_index_binary(pool, WEIR_OP_LT, dimension.counter, dimension.count));
    }
    return guard;
}

void wr_statement_pick(weir_executable *executable, const wr_statement *statement, wr_index ordinal,
                       wr_index start, wr_symbolic_move *move)
{
    wr_indices *pool = &executable->indices;
    wr_index counters[WR_MAX_NEST_DEPTH];
    wr_index values[WR_MAX_NEST_DEPTH];
    for (uint32_t k = statement->rank; k-- > 0;) {
        const int64_t trips = wr_max_trips(executable, statement->dimensions[k]);
        counters[k] = statement->dimensions[k].counter;
        if (k == 0) {
            ordinal = start ? wr_index_binary(pool, WEIR_OP_ADD, start, ordinal) : ordinal;
            values[k] = wr_index_clamp(pool, ordinal, trips - 1);
        } else {
            values[k] = wr_index_with(pool, WEIR_OP_REMAINDER, ordinal, trips);
            ordinal = wr_index_with(pool, WEIR_OP_DIVIDE, ordinal, trips);
        }
    }
    wr_move_substitute(pool, move, counters, values, statement->rank);
}

static bool uses_loop(const wr_indices *pool, wr_index index, uint64_t loop)
{
    return index != WR_NO_INDEX && (wr_index_node(pool, index)->loops & loop) != 0;
}

/* Whether a position moves by the same stride at each step of a counter. */
static bool find_stride(const wr_indices *pool, wr_index position, wr_index counter,
                        int64_t *out_stride)
{
    *out_stride = 0;
    if (position == WR_NO_INDEX)
        return true;
    const wr_affine form = wr_index_affine_form(pool, position);
    for (uint32_t i = 0; i < form.count; i++) {
        if (form.terms[i].atom == counter)
            *out_stride = form.terms[i].factor;
        else if (uses_loop(pool, form.terms[i].atom, wr_index_node(pool, counter)->loops))
            return false;
    }
    return true;
}

/* Whether anything but the positions follows the counter of dimension `k`. */
static bool steers(const wr_indices *pool, const wr_statement *statement, uint32_t k)
{
    const uint64_t loop = wr_index_node(pool, statement->dimensions[k].counter)->loops;
    bool found =
        uses_loop(pool, statement->move.when, loop) || uses_loop(pool, statement->move.value, loop);
    for (uint32_t inner = k + 1; inner < statement->rank; inner++)
        found |= uses_loop(pool, statement->dimensions[inner].count, loop);
    return found;
}

/* An array of `count` numbers, with one more before them. */
static const int64_t *prepend(wr_arena *arena, int64_t first, const int64_t *rest, uint32_t count)
{
    int64_t *longer = wr_arena_allocate(arena, count + 1, sizeof *longer);
    if (!longer)
        return NULL;
    longer[0] = first;
    for (uint32_t i = 0; i < count; i++)
        longer[i + 1] = rest[i];
    return longer;
}

static weir_status add_axis(wr_arena *arena, wr_symbolic_move *move, int64_t count,
                            int64_t dst_stride, int64_t src_stride)
{
    const bool copies = move->kind == WEIR_DESCRIPTOR_COPY;
    move->shape = prepend(arena, count, move->shape, move->rank);
    move->dst.strides = prepend(arena, dst_stride, move->dst.strides, move->rank);
    if (copies)
        move->src.strides = prepend(arena, src_stride, move->src.strides, move->rank);
    move->rank++;
    const bool made = move->shape && move->dst.strides && (!copies || move->src.strides);
    return made ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

/* Whether the block can be its own source. That is safe as it is, but not as a part of a larger
 * block, which could overlap its source in another way. */
static bool may_be_its_source(const weir_executable *executable, const wr_statement *statement)
{
    const wr_symbolic_move *move = &statement->move;
    if (move->kind != WEIR_DESCRIPTOR_COPY || (move->flags & WR_MOVE_SOURCE_OVERLAPS))
        return false;
    const wr_block_access read = wr_move_read(executable, move);
    const wr_block_access write = wr_move_write(executable, move);
    return wr_may_meet(executable, &read, &write,
                       (wr_gap){statement->depth + statement->rank, .same_item = true});
}

bool wr_statement_is_affine(const weir_executable *executable, const wr_statement *statement)
{
    const wr_indices *pool = &executable->indices;
    for (uint32_t k = 0; k < statement->rank; k++) {
        const wr_index counter = statement->dimensions[k].counter;
        int64_t stride;
        if (steers(pool, statement, k) ||
            !find_stride(pool, statement->move.dst.position, counter, &stride) ||
            !find_stride(pool, statement->move.src.position, counter, &stride))
            return false;
    }
    return true;
}

weir_status wr_statement_fold(weir_executable *executable, wr_statement *statement, uint32_t first)
{
    wr_indices *pool = &executable->indices;
    wr_symbolic_move *move = &statement->move;
    const wr_index zero = wr_index_constant(pool, WEIR_S64, 0);
    if (may_be_its_source(executable, statement))
        return pool->status;
    for (uint32_t k = statement->rank; k-- > first && move->rank < WEIR_MAX_RANK;) {
        wr_dimension *dimension = &statement->dimensions[k];
        int64_t count, dst_stride, src_stride;
        if (!wr_index_is_constant(pool, dimension->count, &count) || steers(pool, statement, k) ||
            !find_stride(pool, move->dst.position, dimension->counter, &dst_stride) ||
            !find_stride(pool, move->src.position, dimension->counter, &src_stride))
            continue;
        WR_TRY(add_axis(&executable->arena, move, count, dst_stride, src_stride));
        wr_move_substitute(pool, move, &dimension->counter, &zero, 1);
        WR_TRY(pool->status);
        memmove(dimension, dimension + 1, (--statement->rank - k) * sizeof *dimension);
    }
    return pool->status;
}

static void advance(wr_indices *pool, wr_block_location *location, uint32_t axis, wr_index entries)
{
    location->position =
        wr_index_binary(pool, WEIR_OP_ADD, location->position,
                        wr_index_with(pool, WEIR_OP_MULTIPLY, entries, location->strides[axis]));
}

weir_status wr_statement_cut(weir_executable *executable, wr_statement *statement, bool *out_cut)
{
    wr_indices *pool = &executable->indices;
    wr_symbolic_move *move = &statement->move;
    const uint32_t depth = statement->depth + statement->rank;
    const uint32_t axis = wr_move_axis(move, true);
    *out_cut = false;
    if (axis == move->rank || statement->rank == WR_MAX_NEST_DEPTH || depth == WR_MAX_LOOP_DEPTH)
        return WEIR_OK;
    const uint64_t stride = wr_magnitude(move->dst.strides[axis]);
    const uint64_t pitch = wr_index_divisor(pool, move->dst.position);
    const int64_t length =
        (int64_t)wr_gcd((uint64_t)move->shape[axis], pitch / wr_gcd(pitch, stride));
    const int64_t pieces = move->shape[axis] / length;
    if (pieces == 1)
        return WEIR_OK;

    int64_t *shape = wr_arena_duplicate(&executable->arena, move->shape, move->rank, sizeof *shape);
    if (!shape)
        return WEIR_OUT_OF_MEMORY;
    const wr_index piece =
        wr_index_variable(pool, WR_OPCODE_COUNTER, depth, (wr_range){0, pieces - 1});
    const wr_index entries = wr_index_with(pool, WEIR_OP_MULTIPLY, piece, length);
    shape[axis] = length;
    move->shape = shape;
    advance(pool, &move->dst, axis, entries);
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        advance(pool, &move->src, axis, entries);
    statement->dimensions[statement->rank++] =
        (wr_dimension){piece, wr_index_constant(pool, WEIR_S64, pieces), move->thunk};
    statement->simultaneous = statement->unique = false;
    *out_cut = true;
    return pool->status;
}
