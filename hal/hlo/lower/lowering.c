/* Failures, limits and scopes of a lowering. */
#include "hal/hlo/lower/lowering.h"

#include <inttypes.h>

enum {
    STEPS_PER_THUNK = 4
};

bool wr_lowering_note(wr_lowering *l, weir_status status)
{
    return wr_builder_note(l->builder, status) == WEIR_OK;
}

wr_index wr_lowering_index(wr_lowering *l, wr_index index)
{
    if (index != WR_NO_INDEX)
        return index;
    wr_builder_index(l->builder, index);
    return l->zero;
}

bool wr_lowering_spend(wr_lowering *l, uint64_t steps)
{
    l->steps_taken += steps;
    if (l->steps_taken > l->step_limit && !wr_lowering_failed(l))
        wr_lowering_note(l, wr_fail(WEIR_LIMIT_EXCEEDED,
                                    "with its calls written out, the module takes more than the "
                                    "limit of %" PRIu64 " steps to lower",
                                    l->step_limit));
    return !wr_lowering_failed(l);
}

bool wr_lowering_afford(wr_lowering *l, uint64_t evaluations)
{
    if (evaluations > l->evaluations_left)
        return false;
    l->evaluations_left -= evaluations;
    return true;
}

void *wr_lowering_allocate(wr_lowering *l, size_t count, size_t size)
{
    if (wr_lowering_failed(l))
        return NULL;
    void *memory = wr_arena_allocate(&l->arena, count, size);
    if (!memory)
        wr_lowering_note(l, WEIR_OUT_OF_MEMORY);
    return memory;
}

void wr_lowering_annotate(wr_lowering *l)
{
    const weir_thunk_options options = {.struct_size = sizeof options,
                                        .annotation = l->site.instruction->name,
                                        .stream = l->site.stream};
    wr_lowering_spend(l, STEPS_PER_THUNK);
    weir_builder_annotate(l->builder, &options);
}

wr_scope *wr_scope_create(wr_lowering *l)
{
    wr_scope *scope = wr_lowering_allocate(l, 1, sizeof *scope);
    if (!scope)
        return l->scope;
    scope->outer = l->scope;
    return scope;
}

void wr_scope_enter(wr_lowering *l, wr_scope *scope)
{
    scope->open = true;
    l->scope = scope;
}

void wr_scope_leave(wr_lowering *l, wr_scope *scope)
{
    scope->open = false;
    l->scope = scope->outer;
}
