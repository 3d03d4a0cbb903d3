#include "hal/plan/offsets.h"

#include "hal/base/error.h"
#include "hal/plan/index/program.h"

#include <inttypes.h>
#include <string.h>

/* What weir_thunk_offsets() returns. It is one allocation, so that weir_free() frees it all. */
typedef struct offsets_block {
    weir_offsets table;
    int64_t entries[]; /* The source's, then the destination's. */
} offsets_block;

static offsets_block *create_block(bool depends_on_loop, size_t src_count, size_t dst_count)
{
    offsets_block *block =
        wr_allocate(1, sizeof *block + (src_count + dst_count) * sizeof(int64_t));
    if (block)
        block->table = (weir_offsets){depends_on_loop, block->entries, src_count,
                                      block->entries + src_count, dst_count};
    return block;
}

weir_status wr_offsets_duplicate(const weir_offsets *table, weir_offsets **out_offsets)
{
    offsets_block *block = create_block(table->depends_on_loop, table->src_count, table->dst_count);
    if (!block)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < table->src_count; i++)
        block->entries[i] = table->src[i];
    for (size_t i = 0; i < table->dst_count; i++)
        block->entries[table->src_count + i] = table->dst[i];
    *out_offsets = &block->table;
    return WEIR_OK;
}

/* Raises `*count` to the entries that a table of `position` needs, or says why there is none. */
static weir_status count_entries(const weir_thunk *thunk, wr_index position, int64_t *count)
{
    const wr_indices *pool = &thunk->plan->indices;
    const wr_node *node = wr_index_node(pool, position);
    const char *obstacle = NULL;
    if (node->uses_load)
        obstacle = "data on the device";
    else if (node->uses_parameter)
        obstacle = "a parameter of the run";
    else if (node->loops == 0)
        return WEIR_OK;
    else if (node->loops != UINT64_C(1) << (thunk->loop_depth - 1))
        obstacle = "a loop other than the innermost";
    else if (!wr_index_is_constant(pool, thunk->loop->repeat.trip_count, count))
        obstacle = "a loop whose trip count is not a constant";
    if (obstacle)
        return wr_fail(WEIR_FAILED_PRECONDITION, "the offsets have no table: they follow %s",
                       obstacle);
    if (*count > WR_MAX_TABLE_ENTRIES)
        return wr_fail(WEIR_LIMIT_EXCEEDED,
                       "the offsets need %" PRId64 " entries; the limit of a table is %d", *count,
                       WR_MAX_TABLE_ENTRIES);
    return WEIR_OK;
}

static weir_status tabulate(const weir_thunk *thunk, uint32_t slice, uint32_t array, size_t count,
                            int64_t *entries)
{
    const weir_plan *plan = thunk->plan;
    const wr_slice *side = wr_plan_slice(plan, slice);
    const int64_t origin = wr_slice_size(side) > 0 ? wr_plan_slice(plan, array)->offset : 0;
    wr_arena arena = {0};
    wr_program program; /* Its only scalar, if any, is the loop's counter. */
    const weir_status status =
        wr_program_compile(&plan->indices, &side->position, 1, &arena, &program);
    for (int64_t i = 0; status == WEIR_OK && i < (int64_t)count; i++)
        entries[i] = wr_program_evaluate(&program, &i, 0) - origin;
    wr_arena_free(&arena);
    return status;
}

weir_status wr_offsets_iterations(const weir_thunk *thunk, int64_t *out_iterations)
{
    *out_iterations = -1;
    WR_TRY(count_entries(thunk, wr_plan_slice(thunk->plan, thunk->move.src)->position,
                         out_iterations));
    return count_entries(thunk, wr_plan_slice(thunk->plan, thunk->move.dst)->position,
                         out_iterations);
}

static weir_status resolve_table(const weir_thunk *thunk, weir_offsets **out_offsets)
{
    const wr_move_thunk *move = &thunk->move;
    int64_t iterations;
    WR_TRY(wr_offsets_iterations(thunk, &iterations));

    const size_t count = iterations < 0 ? 1 : (size_t)iterations;
    offsets_block *block = create_block(iterations >= 0, count, count);
    if (!block)
        return WEIR_OUT_OF_MEMORY;
    weir_status status = tabulate(thunk, move->src, move->src_array, count, block->entries);
    if (status == WEIR_OK)
        status = tabulate(thunk, move->dst, move->dst_array, count, block->entries + count);
    if (status == WEIR_OK)
        *out_offsets = &block->table;
    else
        free(block);
    return status;
}

weir_status weir_thunk_offsets(const weir_thunk *thunk, weir_offsets **out_offsets)
{
    WR_REQUIRE(thunk);
    WR_REQUIRE(out_offsets);
    if (thunk->kind != WEIR_THUNK_COPY && thunk->kind != WEIR_THUNK_DYNAMIC_MEMCPY)
        return wr_fail(WEIR_INVALID_ARGUMENT, "this %s has no table of offsets",
                       wr_thunk_kind_name(thunk->kind));
    return thunk->move.table ? wr_offsets_duplicate(thunk->move.table, out_offsets)
                             : resolve_table(thunk, out_offsets);
}

static bool same_entries(const int64_t *a, size_t a_count, const int64_t *b, size_t b_count)
{
    return a_count == b_count && (a_count == 0 || memcmp(a, b, a_count * sizeof *a) == 0);
}

bool weir_offsets_equal(const weir_offsets *a, const weir_offsets *b)
{
    if (!a || !b)
        return a == b;
    return a->depends_on_loop == b->depends_on_loop &&
           same_entries(a->src, a->src_count, b->src, b->src_count) &&
           same_entries(a->dst, a->dst_count, b->dst, b->dst_count);
}
