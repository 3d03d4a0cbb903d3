/* A builder's life, its first failure, and the checks on handles that every call shares. */
#include "hal/plan/builder/builder.h"

#include "hal/plan/limits.h"

#include <string.h>

weir_status weir_builder_create(weir_builder **out_builder)
{
    WR_REQUIRE(out_builder);
    weir_builder *builder = wr_allocate(1, sizeof *builder);
    if (!builder)
        return WEIR_OUT_OF_MEMORY;
    weir_status status = WEIR_OUT_OF_MEMORY;
    builder->plan = wr_allocate(1, sizeof *builder->plan);
    if (builder->plan) {
        atomic_init(&builder->plan->references, 1);
        status = WR_APPEND(&builder->plan->slices, (wr_slice){0});
    }
    if (status == WEIR_OK) /* The pool's first node also makes WR_NO_INDEX safe to look up. */
        status = wr_builder_made(builder, wr_index_constant(&builder->plan->indices, WEIR_S64, 0));
    if (status == WEIR_OK)
        status = wr_builder_open_sequence(builder);
    if (status == WEIR_OK)
        *out_builder = builder;
    else
        weir_builder_release(builder);
    return status;
}

void weir_builder_release(weir_builder *builder)
{
    if (!builder)
        return;
    weir_plan_release(builder->plan);
    free(builder->open.items);
    free(builder->pending.items);
    wr_map_free(&builder->merged);
    free(builder);
}

weir_status weir_builder_status(const weir_builder *builder)
{
    WR_REQUIRE(builder);
    return wr_error_raise(&builder->failure);
}

weir_status wr_builder_note(weir_builder *builder, weir_status status)
{
    if (builder->failure.status == WEIR_OK && status != WEIR_OK)
        wr_error_save(&builder->failure, status);
    return wr_error_raise(&builder->failure);
}

static weir_status complete(weir_builder *builder, weir_plan **out_plan)
{
    weir_plan *plan = builder->plan;
    WR_REQUIRE(out_plan);
    WR_TRY(wr_builder_close_root(builder));
    if (!builder->is_loading) {
        WR_TRY(wr_plan_check_total_operations(plan));
        WR_TRY(wr_plan_check_programs(plan));
    }
    for (size_t i = 0; i < plan->buffers.count && !builder->results_given; i++) {
        const weir_role role = plan->buffers.items[i].role;
        if (role == WEIR_ROLE_OUTPUT || role == WEIR_ROLE_IN_OUT)
            WR_TRY(WR_APPEND(&plan->results, i));
    }
    WR_TRY(wr_builder_apply_merges(builder));
    *out_plan = plan;
    builder->plan = NULL;
    return WEIR_OK;
}

weir_status weir_builder_finish(weir_builder *builder, weir_plan **out_plan)
{
    wr_error outcome;
    wr_error_save(&outcome, WR_BUILD(builder, complete(builder, out_plan)));
    weir_builder_release(builder); /* A target's release function may overwrite the cause. */
    return wr_error_raise(&outcome);
}

weir_status wr_builder_string(weir_builder *builder, const char *string, const char **out_copy)
{
    *out_copy = string ? wr_arena_string(&builder->plan->arena, string, strlen(string)) : "";
    return *out_copy ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

weir_index wr_builder_index(weir_builder *builder, wr_index index)
{
    const weir_status status = wr_builder_note(builder, wr_builder_made(builder, index));
    return (weir_index){status == WEIR_OK ? index : WR_NO_INDEX};
}

/* Only the deepest counter needs a check: if its loop is open, so are the loops around it. */
static weir_status check_counter(const weir_builder *builder, wr_index counter, const char *name)
{
    const int64_t depth = wr_index_node(&builder->plan->indices, counter)->value;
    if (counter &&
        (depth >= builder->loop_depth || builder->loops[depth]->repeat.counter != counter))
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s uses the counter of a loop that has ended", name);
    return WEIR_OK;
}

static weir_status check_item(wr_index used, wr_index item, const char *name)
{
    if (used && used != item)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s uses an item that the thunk is not given", name);
    return WEIR_OK;
}

weir_status wr_builder_check_index(const weir_builder *builder, weir_index index, const char *name)
{
    const wr_indices *pool = &builder->plan->indices;
    if (index.id == WR_NO_INDEX || index.id >= pool->nodes.count)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s is not an index of this builder", name);
    return check_counter(builder, wr_index_node(pool, index.id)->counter, name);
}

weir_status wr_builder_check_slice(const weir_builder *builder, weir_slice slice, const char *name)
{
    if (slice.id == 0 || slice.id >= builder->plan->slices.count)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s is not a slice of this builder", name);
    return check_counter(builder, wr_plan_slice(builder->plan, slice.id)->counter, name);
}

weir_status wr_builder_check_operand(const weir_builder *builder, weir_index index, wr_index item,
                                     const char *name)
{
    WR_TRY(wr_builder_check_index(builder, index, name));
    return check_item(wr_index_node(&builder->plan->indices, index.id)->item, item, name);
}

weir_status wr_builder_check_slice_operand(const weir_builder *builder, weir_slice slice,
                                           wr_index item, const char *name)
{
    WR_TRY(wr_builder_check_slice(builder, slice, name));
    return check_item(wr_plan_slice(builder->plan, slice.id)->item, item, name);
}

weir_status wr_builder_check_write(weir_builder *builder, weir_slice slice, const char *name)
{
    weir_plan *plan = builder->plan;
    wr_plan_buffer *buffer = &plan->buffers.items[wr_plan_slice(plan, slice.id)->buffer];
    if (buffer->role == WEIR_ROLE_INPUT || buffer->role == WEIR_ROLE_CONSTANT)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s writes to \"%s\", which is %s", name,
                       buffer->name, buffer->role == WEIR_ROLE_INPUT ? "an input" : "a constant");
    buffer->written = true;
    return WEIR_OK;
}
