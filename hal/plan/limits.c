#include "hal/plan/limits.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/plan/footprint.h"
#include "hal/plan/index/analysis.h"
#include "hal/plan/index/program.h"

enum {
    FREE_OPERATIONS = 64,          /* In indices that are evaluated together. */
    MAX_TOTAL_OPERATIONS = 1 << 23 /* Beyond those, in the whole plan. */
};

typedef struct limit_check {
    const wr_indices *pool;
    const weir_thunk *thunk;
    int64_t left; /* Operations that may still follow. */
} limit_check;

static weir_status check_tree(limit_check *work, const weir_thunk *thunk, wr_roots_visitor check)
{
    work->thunk = thunk;
    const weir_status status = wr_thunk_visit_indices(thunk, check, work);
    if (status != WEIR_OK)
        return wr_fail_in_thunk(status, thunk);
    for (size_t i = 0; i < thunk->child_count; i++)
        WR_TRY(check_tree(work, thunk->children[i], check));
    return WEIR_OK;
}

static weir_status add_to_total(void *context, const wr_node *node)
{
    (void)node;
    limit_check *work = context;
    if (--work->left >= 0)
        return WEIR_OK;
    return wr_fail(WEIR_LIMIT_EXCEEDED,
                   "counted once for each thunk that uses them, the plan's large indices have more "
                   "than %d operations",
                   MAX_TOTAL_OPERATIONS);
}

static weir_status check_total(void *context, const wr_index *roots, size_t count)
{
    limit_check *work = context;
    if (wr_indices_cost(work->pool, roots, count) <= FREE_OPERATIONS)
        return WEIR_OK;
    const int64_t before = work->left;
    work->left += FREE_OPERATIONS;
    WR_TRY(wr_index_visit(work->pool, roots, count, false, add_to_total, work));
    work->left = WR_MIN(work->left, before);
    return WEIR_OK;
}

weir_status wr_plan_check_total_operations(const weir_plan *plan)
{
    return check_tree(&(limit_check){&plan->indices, .left = MAX_TOTAL_OPERATIONS}, plan->root,
                      check_total);
}

static weir_status count_operation(void *context, const wr_node *node)
{
    limit_check *work = context;
    if (!node->operands[0] || --work->left >= 0)
        return WEIR_OK;
    return wr_fail(WEIR_LIMIT_EXCEEDED, "an index has more than %d operations",
                   WR_MAX_PROGRAM_OPERATIONS);
}

static weir_status check_program(limit_check *work, const wr_index *roots, uint32_t count)
{
    wr_program program;
    wr_arena arena = {0};
    if (wr_indices_cost(work->pool, roots, count) <= WR_SMALL_PROGRAM_COST)
        return WEIR_OK;
    work->left = WR_MAX_PROGRAM_OPERATIONS;
    WR_TRY(wr_index_visit(work->pool, roots, count, false, count_operation, work));
    const weir_status status = wr_program_compile(work->pool, roots, count, &arena, &program);
    wr_arena_free(&arena);
    return status;
}

/* Groups indices as preparing does when it rewrites none of them. A move's kernel evaluates, as one
 * program, the value to store and whatever uses items or loads. Any other is a program by itself.
 */
static weir_status check_programs(void *context, const wr_index *roots, size_t count)
{
    limit_check *work = context;
    const wr_move_thunk *move = wr_thunk_is_move(work->thunk) ? &work->thunk->move : NULL;
    wr_index together[WR_MAX_PROGRAM_OUTPUTS];
    uint32_t together_count = 0;
    for (size_t i = 0; i < count; i++) {
        const wr_node *node = wr_index_node(work->pool, roots[i]);
        const bool is_item_count = i + 1 == count;
        if (!roots[i] || wr_index_is_constant(work->pool, roots[i], NULL))
            continue;
        if (move && !is_item_count && (node->item || node->uses_load || roots[i] == move->value))
            together[together_count++] = roots[i];
        else
            WR_TRY(check_program(work, &roots[i], 1));
    }
    return check_program(work, together, together_count);
}

weir_status wr_plan_check_programs(const weir_plan *plan)
{
    return check_tree(&(limit_check){&plan->indices}, plan->root, check_programs);
}
