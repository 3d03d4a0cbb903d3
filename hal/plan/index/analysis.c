#include "hal/plan/index/analysis.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/plan/index/node.h"

/* Shared nodes can make the tree of an expression exponentially large. */
enum {
    AFFINE_BUDGET = 512
};

typedef struct expansion {
    const wr_indices *pool;
    wr_affine form;
    int budget;
} expansion;

static bool add_atom(wr_affine *form, wr_index atom, int64_t factor)
{
    uint32_t at = 0;
    while (at < form->count && form->terms[at].atom != atom)
        at++;
    if (at == WR_MAX_AFFINE_TERMS)
        return false;
    if (at == form->count) {
        form->terms[form->count].atom = atom;
        form->terms[form->count++].factor = 0;
    }
    if (!wr_add(form->terms[at].factor, factor, &form->terms[at].factor))
        return false;
    if (form->terms[at].factor == 0)
        form->terms[at] = form->terms[--form->count];
    return true;
}

/* Adds `factor * index` to the form. */
static bool expand(expansion *state, wr_index index, int64_t factor)
{
    const wr_node *node = wr_index_node(state->pool, index);
    const wr_index x = node->operands[0];
    const wr_index y = node->operands[1];
    int64_t value;
    if (wr_index_is_constant(state->pool, index, &value))
        return wr_multiply(value, factor, &value) &&
               wr_add(state->form.constant, value, &state->form.constant);
    if (!node->exact || state->budget-- <= 0)
        return add_atom(&state->form, index, factor);
    switch (node->opcode) {
    case WEIR_OPCODE_CONVERT:
        return expand(state, x, factor);
    case WEIR_OP_NEGATE:
        return wr_subtract(0, factor, &value) && expand(state, x, value);
    case WEIR_OP_ADD:
        return expand(state, x, factor) && expand(state, y, factor);
    case WEIR_OP_SUBTRACT:
        return expand(state, x, factor) && wr_subtract(0, factor, &value) &&
               expand(state, y, value);
    case WEIR_OP_MULTIPLY:
        if (wr_index_is_constant(state->pool, y, &value))
            return wr_multiply(value, factor, &value) && expand(state, x, value);
        break;
    default:
        break;
    }
    return add_atom(&state->form, index, factor);
}

wr_affine wr_index_affine_form(const wr_indices *pool, wr_index index)
{
    expansion state = {pool, .budget = AFFINE_BUDGET};
    return expand(&state, index, 1) ? state.form : (wr_affine){0, 1, {{index, 1}}};
}

static wr_index substitute(wr_indices *pool, wr_map *done, wr_index oldest, wr_index index)
{
    if (index < oldest) /* Operands come before their users, so nothing below is replaced. */
        return index;
    const uint64_t known = wr_map_get(done, index);
    if (known != WR_MAP_NONE)
        return (wr_index)known;

    const wr_node node = *wr_index_node(pool, index);
    wr_index operands[WR_COUNT(node.operands)] = {0};
    bool changed = false;
    for (size_t i = 0; i < WR_COUNT(operands) && node.operands[i]; i++) {
        operands[i] = substitute(pool, done, oldest, node.operands[i]);
        if (!operands[i])
            return WR_NO_INDEX;
        changed |= operands[i] != node.operands[i];
    }
    const wr_index result = changed ? wr_index_rebuild(pool, index, operands) : index;
    if (result && wr_map_add(done, index, result) != WEIR_OK)
        return wr_indices_fail(pool, WEIR_OUT_OF_MEMORY);
    return result;
}

wr_index wr_index_substitute(wr_indices *pool, wr_index index, const wr_index *from,
                             const wr_index *to, size_t count)
{
    wr_map done = {0};
    wr_index oldest = UINT32_MAX;
    for (size_t i = 0; i < count && index; i++) {
        oldest = WR_MIN(oldest, from[i]);
        if (!to[i])
            index = WR_NO_INDEX;
        else if (wr_map_set(&done, from[i], to[i]) != WEIR_OK)
            index = wr_indices_fail(pool, WEIR_OUT_OF_MEMORY);
    }
    if (index)
        index = substitute(pool, &done, oldest, index);
    wr_map_free(&done);
    return index;
}

typedef struct walk {
    const wr_indices *pool;
    wr_node_visitor visit;
    void *context;
    bool only_loads;
    wr_map seen;
} walk;

static weir_status visit_once(walk *state, wr_index index)
{
    const wr_node *node = wr_index_node(state->pool, index);
    if (!index || (state->only_loads && !node->uses_load) ||
        wr_map_get(&state->seen, index) != WR_MAP_NONE)
        return WEIR_OK;
    WR_TRY(wr_map_add(&state->seen, index, 0));
    for (size_t i = 0; i < WR_COUNT(node->operands); i++)
        WR_TRY(visit_once(state, node->operands[i]));
    const bool wanted = !state->only_loads || node->opcode == WEIR_OPCODE_LOAD;
    return wanted ? state->visit(state->context, node) : WEIR_OK;
}

weir_status wr_index_visit(const wr_indices *pool, const wr_index *roots, size_t count,
                           bool only_loads, wr_node_visitor visit, void *context)
{
    walk state = {pool, visit, context, only_loads};
    weir_status status = WEIR_OK;
    for (size_t i = 0; i < count && status == WEIR_OK; i++)
        status = visit_once(&state, roots[i]);
    wr_map_free(&state.seen);
    return status;
}
