/*
 * Chooses the order in which a computation is lowered. That is the written order, with one
 * exception: a slice of an array that is taken after the array's update is moved before it. The
 * update can then be in place, and only the slice is copied.
 */
#include "hal/hlo/lower/walk.h"

#include "hal/base/arithmetic.h"

#include <stdlib.h>

/* Positions count the instructions as written, from 1. */
typedef struct placing {
    wr_hlo_step *step;
    uint32_t position;
    uint32_t anchor;  /* The latest instruction that it depends on, itself too, that stays put. */
    uint32_t updater; /* The latest so far that may update its result. */
    uint32_t due;     /* It is lowered before the one at this position, unless that is its own. */
} placing;

static void find_due(placing *all, placing *own)
{
    const weir_hlo_instruction *instruction = own->step->instruction;
    own->due = own->position;
    own->anchor = own->step->is_anchored ? own->position : 0;
    for (uint32_t i = 0; i < instruction->operand_count; i++)
        own->anchor = WR_MAX(own->anchor, all[instruction->operands[i]->position].anchor);
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        placing *operand = &all[instruction->operands[i]->position];
        if (own->step->updates)
            operand->updater = own->position;
        else if (own->step->live && operand->updater > own->anchor &&
                 instruction->shape->element_count < instruction->operands[i]->shape->element_count)
            own->due = WR_MIN(own->due, operand->updater);
    }
}

static int compare_placings(const void *left, const void *right)
{
    const placing *a = left;
    const placing *b = right;
    if (a->due != b->due)
        return a->due < b->due ? -1 : 1;
    if ((a->due == a->position) != (b->due == b->position))
        return a->due == a->position ? 1 : -1;
    return (a->position > b->position) - (a->position < b->position);
}

wr_hlo_step **wr_order_steps(wr_lowering *l, const weir_hlo_computation *computation)
{
    const uint32_t count = computation->instruction_count;
    wr_hlo_step **order = wr_lowering_allocate(l, count, sizeof(wr_hlo_step *));
    placing *all = wr_lowering_allocate(l, count, sizeof *all);
    if (!order || !all)
        return NULL;
    bool is_as_written = true;
    for (uint32_t i = 0; i < count; i++) {
        all[i] = (placing){wr_hlo_step_of(l, computation->instructions[i]), i + 1};
        find_due(all, &all[i]);
        is_as_written &= all[i].due == all[i].position;
    }
    for (uint32_t i = count; i-- > 0 && !is_as_written;) {
        const weir_hlo_instruction *user = computation->instructions[i];
        for (uint32_t k = 0; k < user->operand_count; k++) {
            placing *operand = &all[user->operands[k]->position];
            operand->due = WR_MIN(operand->due, all[i].due);
        }
    }
    if (!is_as_written)
        qsort(all, count, sizeof *all, compare_placings);
    for (uint32_t i = 0; i < count; i++)
        order[i] = all[i].step;
    return order;
}
