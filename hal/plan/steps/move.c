/* Questions about a symbolic move, and changes to its indices. */
#include "hal/plan/index/analysis.h"
#include "hal/plan/steps/step.h"
#include "hal/tensor/view.h"

int64_t wr_move_size(const wr_symbolic_move *move)
{
    return wr_element_count(move->rank, move->shape) * move->element_size;
}

uint32_t wr_move_axis(const wr_symbolic_move *move, bool longest)
{
    const int64_t *strides = move->dst.strides;
    uint32_t found = move->rank;
    for (uint32_t axis = 0; axis < move->rank; axis++)
        if (move->shape[axis] > 1 &&
            (found == move->rank ||
             (wr_magnitude(strides[axis]) > wr_magnitude(strides[found])) == longest))
            found = axis;
    return found;
}

int64_t wr_move_max_count(const weir_executable *executable, const wr_symbolic_move *move)
{
    return move->item ? wr_node_of(executable, move->count)->range.high : 1;
}

void wr_move_set_count(wr_indices *pool, wr_symbolic_move *move, wr_index count)
{
    const int64_t most = count ? wr_index_node(pool, count)->range.high : 0;
    move->count = count;
    move->item =
        wr_index_variable(pool, WEIR_OPCODE_ITEM, count, (wr_range){0, WR_MAX(most, 1) - 1});
}

wr_direction wr_move_direction(const weir_executable *executable, const wr_symbolic_move *move)
{
    if (move->kind == WEIR_DESCRIPTOR_COPY &&
        wr_storage_of(executable, move->src.storage)->memory != WEIR_MEMORY_DEVICE)
        return WR_DIRECTION_UP;
    const bool local = wr_storage_of(executable, move->dst.storage)->memory == WEIR_MEMORY_DEVICE;
    return local ? WR_DIRECTION_LOCAL : WR_DIRECTION_DOWN;
}

wr_index wr_both(wr_indices *pool, wr_index a, wr_index b)
{
    if (a == WR_NO_INDEX || b == WR_NO_INDEX)
        return a == WR_NO_INDEX ? b : a;
    return wr_index_binary(pool, WEIR_OP_AND, a, b);
}

void wr_move_substitute(wr_indices *pool, wr_symbolic_move *move, const wr_index *from,
                        const wr_index *to, size_t count)
{
    wr_index *const indices[] = {&move->dst.position, &move->src.position, &move->value,
                                 &move->when, &move->count};
    for (size_t i = 0; i < WR_COUNT(indices); i++)
        if (*indices[i] != WR_NO_INDEX)
            *indices[i] = wr_index_substitute(pool, *indices[i], from, to, count);
}
