/* Lowers a module's entry: its parameters and results become the buffers that a run binds. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/options.h"

/* Limits on work. Each is a fixed part, and a part that grows with the module. */
enum {
    BASE_STEPS = 1 << 21,
    STEPS_PER_LEAF = 64,
    BASE_EVALUATIONS = 1 << 26,
    EVALUATIONS_PER_LEAF = 256
};

typedef struct entry_lowering {
    wr_lowering *l;
    const wr_hlo_step *root;
    size_t *first_leaves; /* Of each parameter, among those of all. */
    wr_value **arguments;
    wr_value **results;
    wr_lazy **outputs; /* For each result, where it must end up; NULL for a token. */
} entry_lowering;

static wr_lazy *declare(wr_lowering *l, const char *name, weir_role role,
                        const weir_hlo_shape *shape)
{
    if (shape->kind != WEIR_HLO_ARRAY)
        return l->nothing;
    return wr_storage_create(l, name, role, shape->type, shape->rank, shape->dimensions,
                             wr_placement_of(shape, false));
}

static weir_status declare_parameters(entry_lowering *e)
{
    wr_lowering *l = e->l;
    const weir_hlo_module *module = l->module;
    size_t count = 0;
    e->first_leaves = wr_lowering_allocate(l, module->entry->parameter_count, sizeof(size_t));
    for (uint32_t i = 0; e->first_leaves && i < module->entry->parameter_count; i++) {
        e->first_leaves[i] = count;
        count += module->parameter_shapes[i]->leaf_count;
    }
    e->arguments = wr_values_create(l, count);
    bool *aliased = wr_lowering_allocate(l, count, sizeof *aliased);
    if (!e->first_leaves || !e->arguments || !aliased)
        return wr_hlo_step_status(l, e->root);
    for (uint32_t i = 0; i < module->alias_count; i++)
        aliased[e->first_leaves[module->aliases[i].parameter] + module->aliases[i].parameter_leaf] =
            true;

    for (uint32_t i = 0; i < module->entry->parameter_count; i++) {
        const weir_hlo_shape *whole = module->parameter_shapes[i];
        l->site.instruction = module->entry->parameters[i];
        for (uint32_t leaf = 0; leaf < whole->leaf_count; leaf++) {
            const size_t at = e->first_leaves[i] + leaf;
            const weir_hlo_shape *shape = wr_hlo_shape_leaf(whole, leaf);
            WR_TRY(wr_check_leaf(l->site.instruction, shape));
            wr_lazy *view = declare(l, l->site.instruction->name,
                                    aliased[at] ? WEIR_ROLE_IN_OUT : WEIR_ROLE_INPUT, shape);
            e->arguments[at] = wr_value_create(l, view);
            e->arguments[at]->pinned = wr_placement_of(shape, false).memory == WEIR_MEMORY_PINNED;
        }
        WR_TRY(wr_hlo_step_status(l, wr_hlo_step_of(l, l->site.instruction)));
    }
    return WEIR_OK;
}

/* Callers read a result by its buffer's shape, so a parameter can hold it only if the two agree. */
static wr_lazy *aliased_output(const entry_lowering *e, const wr_hlo_alias *alias)
{
    const weir_hlo_shape *shape = wr_hlo_shape_leaf(e->l->module->result_shape, alias->output_leaf);
    const weir_hlo_shape *donor =
        wr_hlo_shape_leaf(e->l->module->parameter_shapes[alias->parameter], alias->parameter_leaf);
    wr_lazy *view = e->arguments[e->first_leaves[alias->parameter] + alias->parameter_leaf]->lazy;
    const wr_placement placement = wr_placement_of(shape, false);
    return wr_hlo_shape_compatible(shape, donor) && wr_lazy_is_dense(view, placement) &&
                   view->view.storage->memory == placement.memory
               ? view
               : NULL;
}

static weir_status declare_outputs(entry_lowering *e)
{
    wr_lowering *l = e->l;
    const weir_hlo_module *module = l->module;
    l->site.instruction = module->entry->root;
    e->results = wr_values_create(l, e->root->result_count);
    e->outputs = wr_lazies_create(l, e->root->result_count);
    if (!e->results || !e->outputs)
        return wr_hlo_step_status(l, e->root);
    for (uint32_t i = 0; i < module->alias_count; i++)
        e->outputs[module->aliases[i].output_leaf] = aliased_output(e, &module->aliases[i]);
    for (uint32_t i = 0; i < e->root->result_count; i++) {
        const weir_hlo_shape *shape = wr_hlo_shape_leaf(module->result_shape, i);
        WR_TRY(wr_check_leaf(module->entry->root, shape));
        if (shape->kind == WEIR_HLO_ARRAY && !e->outputs[i])
            e->outputs[i] = declare(l, "result", WEIR_ROLE_OUTPUT, shape);
    }
    return wr_hlo_step_status(l, e->root);
}

/* Whether a result is in scratch of the output's layout, which the output can then replace. */
static bool can_become(const wr_lazy *result, const wr_lazy *output)
{
    if (output->view.storage->role != WEIR_ROLE_OUTPUT || !wr_lazy_is_whole(result))
        return false;
    const wr_storage *storage = result->view.storage;
    return storage->role == WEIR_ROLE_SCRATCH && !storage->is_merged &&
           storage->memory == output->view.storage->memory && wr_lazy_same_strides(result, output);
}

static weir_status write_results(const entry_lowering *e)
{
    wr_lowering *l = e->l;
    const uint32_t count = e->root->result_count;
    WR_TRY(wr_values_check_converted(l, e->results, count));
    size_t *buffers = wr_lowering_allocate(l, count, sizeof *buffers);
    if (!buffers)
        return wr_hlo_step_status(l, e->root);
    size_t result_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!e->outputs[i])
            continue;
        wr_storage *output = e->outputs[i]->view.storage;
        if (e->results[i]->pinned && output->role == WEIR_ROLE_OUTPUT) {
            output->memory = WEIR_MEMORY_PINNED;
            wr_builder_pin_buffer(l->builder, output->buffer);
        }
        buffers[result_count++] = output->buffer;
        if (can_become(e->results[i]->lazy, e->outputs[i])) {
            wr_storage *scratch = e->results[i]->lazy->view.storage;
            scratch->is_merged = true;
            wr_builder_merge_buffers(l->builder, output->buffer, scratch->buffer);
            e->outputs[i] = NULL;
        }
    }
    wr_values_assign(l, e->outputs, e->results, count);
    wr_lowering_note(l, wr_builder_set_results(l->builder, buffers, result_count));
    return wr_hlo_step_status(l, e->root);
}

static weir_status begin(wr_lowering *l)
{
    const weir_hlo_module *module = l->module;
    uint64_t leaves = module->instruction_count;
    for (uint32_t i = 0; i < module->computation_count; i++)
        for (uint32_t k = 0; k < module->computations[i]->instruction_count; k++)
            leaves += module->computations[i]->instructions[k]->shape->leaf_count;
    l->step_limit = BASE_STEPS + STEPS_PER_LEAF * leaves;
    l->evaluations_left = BASE_EVALUATIONS + EVALUATIONS_PER_LEAF * leaves;
    l->pool = &l->builder->plan->indices;
    l->zero = weir_index_constant(l->builder, 0).id;
    l->steps = wr_lowering_allocate(l, module->instruction_count, sizeof *l->steps);
    l->surveys = wr_lowering_allocate(l, module->computation_count, sizeof *l->surveys);
    l->nothing = wr_lazy_undefined(l, WEIR_PRED, 1, (int64_t[]){0});
    int64_t *sizes = wr_lowering_allocate(l, WEIR_MAX_RANK + 1, sizeof *sizes);
    l->no_value = sizes ? wr_value_create(l, l->nothing) : NULL;
    wr_scope *scope = wr_scope_create(l);
    WR_TRY(weir_builder_status(l->builder));
    l->nothing->dimensions = sizes; /* As a stand-in, it may be asked for any axis. */
    wr_scope_enter(l, scope);
    return WEIR_OK;
}

static weir_status lower_entry(wr_lowering *l)
{
    const weir_hlo_computation *computation = l->module->entry;
    WR_TRY(begin(l));
    WR_TRY(wr_survey_computation(l, computation));
    entry_lowering e = {.l = l, .root = wr_hlo_step_of(l, computation->root)};
    WR_TRY(declare_parameters(&e));
    WR_TRY(declare_outputs(&e));
    WR_TRY(wr_walk(l, computation, e.arguments, e.results));
    return write_results(&e);
}

weir_status weir_hlo_lower(const weir_hlo_module *module, const weir_lower_options *options,
                           weir_plan **out_plan)
{
    WR_REQUIRE(module);
    WR_REQUIRE(out_plan);
    wr_lowering l = {.module = module};
    WR_TRY(WR_READ_STRUCT(&l.options, options));
    const weir_hlo_streams_options numbering = {sizeof numbering, l.options.stream_count};
    weir_hlo_streams *streams;
    WR_TRY(weir_hlo_streams_create(module, &numbering, &streams));
    l.streams = streams;
    weir_status status = weir_builder_create(&l.builder);
    if (status == WEIR_OK)
        status = lower_entry(&l);
    if (status == WEIR_OK)
        status = weir_builder_finish(l.builder, out_plan);
    else
        weir_builder_release(l.builder);
    free(l.storages.items);
    wr_map_free(&l.names);
    wr_map_free(&l.loads);
    wr_arena_free(&l.arena);
    weir_hlo_streams_release(streams);
    return status;
}
