/* Compiles each step: its batch, its call's operands and target, or its control. */
#include "hal/plan/prepare/compile.h"

#include "hal/core/device.h"
#include "hal/core/kernel.h"
#include "hal/plan/steps/heap.h"

static weir_status add_storage(weir_executable *executable, wr_plan_storage storage,
                               uint32_t *out_number)
{
    storage.home = &executable->root;
    storage.copies = 1;
    *out_number = (uint32_t)executable->storage.count;
    return WR_APPEND(&executable->storage, storage);
}

weir_status wr_compile_table(wr_compiler *compiler, size_t table, uint32_t *out_storage)
{
    const wr_table *entries = &compiler->executable->indices.tables.items[table];
    const uint64_t known = wr_map_get(&compiler->table_storage, table);
    *out_storage = (uint32_t)known;
    if (known != WR_MAP_NONE)
        return WEIR_OK;
    const wr_plan_storage storage = {.name = "a table",
                                     .role = WEIR_ROLE_CONSTANT,
                                     .size = (int64_t)(entries->count * sizeof(int64_t)),
                                     .data = entries->entries,
                                     .heap = WR_HEAP_CONSTANTS};
    compiler->executable->table_entries += entries->count;
    WR_TRY(add_storage(compiler->executable, storage, out_storage));
    return wr_map_add(&compiler->table_storage, table, *out_storage);
}

static weir_status open_mailbox(wr_compiler *compiler)
{
    const wr_plan_storage storage = {.name = "the mailbox",
                                     .role = WEIR_ROLE_SCRATCH,
                                     .memory = WEIR_MEMORY_PINNED,
                                     .size = sizeof(int64_t),
                                     .heap = WR_HEAP_PINNED_SCRATCH};
    if (compiler->mailbox)
        return WEIR_OK;
    compiler->executable->blocks = true;
    WR_TRY(add_storage(compiler->executable, storage, &compiler->mailbox));
    return wr_append_to_heap(compiler->executable,
                             wr_storage_of(compiler->executable, compiler->mailbox));
}

/* The device evaluates an index with loads, so that it takes one trip however many they are. */
weir_status wr_compile_value(wr_compiler *compiler, const weir_thunk *thunk, wr_index index,
                             wr_formula *out_formula)
{
    weir_executable *executable = compiler->executable;
    wr_indices *pool = &executable->indices;
    if (!wr_uses_load(executable, index))
        return wr_formula_compile(pool, index, &executable->arena, out_formula);
    WR_TRY(open_mailbox(compiler));
    const wr_symbolic_move store = {
        .thunk = thunk,
        .kind = WEIR_DESCRIPTOR_STORE,
        .element_size = sizeof(int64_t),
        .dst = {compiler->mailbox, wr_index_constant(pool, WEIR_S64, 0)},
        .value = wr_index_convert(pool, index, WEIR_S64),
    };
    *out_formula = (wr_formula){0};
    WR_TRY(pool->status);
    return wr_compile_batch(compiler, &store, &out_formula->fetch);
}

static weir_status resolve_target(wr_compiler *compiler, const weir_thunk *thunk,
                                  weir_target *out_target)
{
    weir_executable *executable = compiler->executable;
    const weir_prepare_options *options = compiler->options;
    const weir_call_options *call = thunk->call;
    weir_target found = {0};
    if (!options->resolve)
        return wr_fail(WEIR_NOT_FOUND,
                       "\"%.200s\" has no target, and there is no way to resolve it", call->name);
    WR_TRY(WR_RESERVE(&executable->targets, 1));
    wr_error_format(0, "it was refused");
    const weir_status status =
        options->resolve(options->user, executable->device, thunk->kind, call->name, call->payload,
                         call->payload_size, &found);
    if (status != WEIR_OK)
        return wr_fail_in(status, "resolving \"%.200s\"", call->name);
    if (found.kernel)
        weir_kernel_retain(found.kernel);
    executable->targets.items[executable->targets.count++] = *out_target = found;
    return WEIR_OK;
}

static weir_status find_target(wr_compiler *compiler, const weir_thunk *thunk,
                               weir_target *out_target)
{
    const bool launch = thunk->kind == WEIR_THUNK_LAUNCH;
    *out_target = thunk->call->target;
    if (!out_target->kernel && !out_target->function)
        WR_TRY(resolve_target(compiler, thunk, out_target));
    if (launch ? !out_target->kernel : !out_target->function)
        return wr_fail(WEIR_NOT_FOUND, "the target of \"%.200s\" has no %s", thunk->call->name,
                       launch ? "kernel" : "function");
    const weir_device *device = compiler->executable->device;
    if (launch && out_target->kernel->resource.device != device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "its kernel is for %s, not for %s",
                       out_target->kernel->resource.device->name, device->name);
    return WEIR_OK;
}

/* So that a run is not refused halfway, after it has enqueued the steps before the launch. */
static weir_status check_arguments(const weir_executable *executable, const weir_call_options *call,
                                   const weir_kernel *kernel)
{
    WR_TRY(wr_kernel_check_count(kernel, call->operand_count));
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_operand *operand = &call->operands[i];
        size_t size = operand->slice.id ? sizeof(void *) : operand->size;
        if (operand->index.id)
            size = weir_type_size(wr_node_of(executable, operand->index.id)->type);
        WR_TRY(wr_kernel_check_size(kernel, i, size));
    }
    return WEIR_OK;
}

static weir_status compile_operand(wr_compiler *compiler, const weir_thunk *thunk,
                                   const weir_operand *operand, wr_formula *out_formula)
{
    if (!operand->slice.id)
        return wr_compile_value(compiler, thunk, operand->index.id, out_formula);
    const wr_slice *slice = wr_plan_slice(compiler->executable->plan, operand->slice.id);
    wr_plan_storage *storage = wr_storage_of(compiler->executable, slice->buffer);
    if (wr_slice_size(slice) == 0)
        return WEIR_OK;
    storage->needs_host_address |= thunk->kind == WEIR_THUNK_HOST_CALLBACK;
    storage->needs_device_address |= thunk->kind != WEIR_THUNK_HOST_CALLBACK;
    return wr_compile_value(compiler, thunk, slice->position, out_formula);
}

static weir_status compile_call(wr_compiler *compiler, wr_step *step)
{
    wr_arena *arena = &compiler->executable->arena;
    const weir_thunk *thunk = step->thunk;
    const weir_call_options *call = thunk->call;
    wr_call_site *site = wr_arena_allocate(arena, 1, sizeof *site);
    wr_formula *values = wr_arena_allocate(arena, call->operand_count, sizeof *values);
    if (!site || !values)
        return WEIR_OUT_OF_MEMORY;
    site->name = *thunk->annotation ? thunk->annotation : call->name;
    site->values = values;
    step->site = site;
    for (size_t i = 0; i < call->operand_count; i++)
        WR_TRY(compile_operand(compiler, thunk, &call->operands[i], &values[i]));
    for (size_t axis = 0; axis < WR_COUNT(site->grid); axis++)
        WR_TRY(wr_compile_value(compiler, thunk, call->grid[axis].id, &site->grid[axis]));
    WR_TRY(find_target(compiler, thunk, &site->target));
    return thunk->kind == WEIR_THUNK_LAUNCH
               ? check_arguments(compiler->executable, call, site->target.kernel)
               : WEIR_OK;
}

static weir_status compile_step(wr_compiler *compiler, wr_step *step)
{
    if (step->kind == WR_STEP_MOVES)
        return wr_compile_batch(compiler, step->moves, &step->batch);
    if (step->kind == WR_STEP_CALL)
        return compile_call(compiler, step);
    wr_formula *formula = wr_arena_allocate(&compiler->executable->arena, 1, sizeof *formula);
    if (!formula)
        return WEIR_OUT_OF_MEMORY;
    step->formula = formula;
    return wr_compile_value(compiler, step->thunk, step->control, formula);
}

weir_status wr_compile(weir_executable *executable, const weir_prepare_options *options)
{
    wr_compiler compiler = {executable, options};
    weir_status status = WEIR_OK;
    for (wr_step *step = executable->root.first; step && status == WEIR_OK;
         step = wr_step_following(step)) {
        status = compile_step(&compiler, step);
        if (status != WEIR_OK)
            status = wr_fail_in_thunk(status, step->thunk);
    }
    wr_map_free(&compiler.table_storage);
    return status;
}
