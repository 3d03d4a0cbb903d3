/*
 * Bounds the time that indices take to prepare. Each pass works through an index once for every
 * thunk that uses it, and a table evaluates it once for every entry, so a small plan could take
 * long.
 */
#include "hal/plan/prepare/budget.h"

#include "hal/plan/footprint.h"
#include "hal/plan/index/analysis.h"

enum {
    FREE_OPERATIONS = 64,    /* In indices that are evaluated together. */
    MAX_OPERATIONS = 1 << 23 /* Beyond those, in all. */
};

/* Of the evaluator's instructions. */
static const double MAX_EVALUATED = 0x1p30;

typedef struct meter {
    const wr_indices *pool;
    int64_t left;
} meter;

static weir_status count_operation(void *context, wr_index index)
{
    (void)index;
    meter *work = context;
    if (--work->left >= 0)
        return WEIR_OK;
    return wr_fail(WEIR_LIMIT_EXCEEDED,
                   "counted once for each thunk that uses them, the plan's large indices have more "
                   "than %d operations",
                   MAX_OPERATIONS);
}

static weir_status count_roots(void *context, const wr_index *roots, size_t count)
{
    meter *work = context;
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++)
        most += wr_index_node(work->pool, roots[i])->cost;
    if (most <= FREE_OPERATIONS)
        return WEIR_OK;
    const int64_t before = work->left;
    work->left += FREE_OPERATIONS;
    WR_TRY(wr_index_visit(work->pool, roots, count, count_operation, work));
    work->left = WR_MIN(work->left, before);
    return WEIR_OK;
}

static weir_status count_tree(meter *work, const weir_thunk *thunk)
{
    WR_TRY(wr_thunk_visit_indices(thunk, count_roots, work));
    for (size_t i = 0; i < thunk->child_count; i++)
        WR_TRY(count_tree(work, thunk->children[i]));
    return WEIR_OK;
}

weir_status wr_budget_check(const weir_plan *plan)
{
    return count_tree(&(meter){&plan->indices, MAX_OPERATIONS}, plan->root);
}

bool wr_budget_evaluate(weir_executable *executable, double instructions)
{
    if (executable->evaluated + instructions > MAX_EVALUATED)
        return false;
    executable->evaluated += instructions;
    return true;
}
