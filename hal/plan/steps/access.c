/* Lists what steps read and write. */
#include "hal/plan/steps/access.h"

#include "hal/plan/footprint.h"
#include "hal/plan/index/analysis.h"

static wr_block_access make_access(const weir_executable *executable, wr_block_location location,
                                   uint32_t element_size, uint32_t rank, const int64_t *shape,
                                   weir_access access)
{
    const bool overlapping = wr_storage_of(executable, location.storage)->may_overlap;
    return (wr_block_access){
        .location = location,
        .element_size = element_size,
        .rank = rank,
        .shape = shape,
        .reads = access & WEIR_READ,
        .writes = access & WEIR_WRITE,
        .space = overlapping ? WR_SPACE_OVERLAPPING : WR_SPACE_STORAGE + location.storage,
    };
}

static wr_block_access move_access(const weir_executable *executable, const wr_symbolic_move *move,
                                   wr_block_location location, weir_access access)
{
    wr_block_access made =
        make_access(executable, location, move->element_size, move->rank, move->shape, access);
    made.when = move->when;
    return made;
}

wr_block_access wr_move_write(const weir_executable *executable, const wr_symbolic_move *move)
{
    return move_access(executable, move, move->dst, WEIR_WRITE);
}

wr_block_access wr_move_read(const weir_executable *executable, const wr_symbolic_move *move)
{
    return move_access(executable, move, move->src, WEIR_READ);
}

static wr_block_access operand_access(const weir_executable *executable,
                                      const weir_operand *operand)
{
    const wr_slice *slice = wr_plan_slice(executable->plan, operand->slice.id);
    const wr_block_location location = {slice->buffer, slice->position, slice->strides};
    return make_access(executable, location, weir_type_size(slice->type), slice->rank, slice->shape,
                       operand->access);
}

typedef struct load_search {
    const weir_executable *executable;
    wr_block_accesses *list;
} load_search;

static weir_status note_load(void *context, const wr_node *node)
{
    const load_search *search = context;
    const wr_slice *slice = wr_plan_slice(search->executable->plan, (uint32_t)node->value);
    const wr_block_location location = {slice->buffer, node->operands[0], NULL};
    wr_block_access access =
        make_access(search->executable, location, weir_type_size(node->type), 0, NULL, WEIR_READ);
    access.is_load = true;
    return WR_APPEND(search->list, access);
}

weir_status wr_list_loads(const weir_executable *executable, const wr_index *roots, size_t count,
                          wr_block_accesses *list)
{
    return wr_index_visit(&executable->indices, roots, count, true, note_load,
                          &(load_search){executable, list});
}

weir_status wr_list_move(const weir_executable *executable, const wr_symbolic_move *move,
                         wr_block_accesses *list)
{
    const wr_index roots[] = {move->dst.position, move->src.position, move->value, move->when,
                              move->count};
    WR_TRY(wr_list_loads(executable, roots, WR_COUNT(roots), list));
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        WR_TRY(WR_APPEND(list, wr_move_read(executable, move)));
    return WR_APPEND(list, wr_move_write(executable, move));
}

static weir_status list_operands(const weir_executable *executable, const weir_call_options *call,
                                 bool only_written, wr_block_accesses *list)
{
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_operand *operand = &call->operands[i];
        if (operand->slice.id && (operand->access == WEIR_WRITE) == only_written &&
            wr_slice_size(wr_plan_slice(executable->plan, operand->slice.id)) > 0)
            WR_TRY(WR_APPEND(list, operand_access(executable, operand)));
    }
    return WEIR_OK;
}

static weir_status note_loads(void *context, const wr_index *roots, size_t count)
{
    const load_search *search = context;
    return wr_list_loads(search->executable, roots, count, search->list);
}

static weir_status list_call(const weir_executable *executable, const weir_thunk *thunk,
                             wr_block_accesses *list)
{
    WR_TRY(wr_thunk_visit_indices(thunk, note_loads, &(load_search){executable, list}));
    WR_TRY(list_operands(executable, thunk->call, false, list));
    return list_operands(executable, thunk->call, true, list);
}

static weir_status append_step(const weir_executable *executable, const wr_step *step, bool nested,
                               wr_block_accesses *list)
{
    if (step->kind == WR_STEP_CALL)
        return list_call(executable, step->thunk, list);
    for (const wr_symbolic_move *move = step->moves; move; move = move->next)
        WR_TRY(wr_list_move(executable, move, list));
    WR_TRY(wr_list_loads(executable, &step->control, 1, list));
    for (size_t i = 0; nested && i < step->body_count; i++)
        for (const wr_step *inner = step->bodies[i].first; inner; inner = inner->next)
            WR_TRY(append_step(executable, inner, true, list));
    return WEIR_OK;
}

weir_status wr_list_step(const weir_executable *executable, const wr_step *step, bool nested,
                         wr_block_accesses *list)
{
    list->count = 0;
    return append_step(executable, step, nested, list);
}

wr_span wr_block_span(const wr_block_access *access)
{
    wr_span span = {0, 0};
    (void)wr_strided_span(0, access->element_size, access->rank, access->shape,
                          access->location.strides, &span); /* It lies within its storage. */
    return span;
}

wr_span wr_access_span(const weir_executable *executable, const wr_block_access *access)
{
    const int64_t size = wr_storage_of(executable, access->location.storage)->size;
    const wr_range range = wr_node_of(executable, access->location.position)->range;
    const wr_span block = wr_block_span(access);
    return (wr_span){WR_MAX(range.low, -block.first) + block.first,
                     WR_MIN(range.high, size - block.end) + block.end};
}
