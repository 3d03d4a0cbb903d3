/* Makes lazy arrays, and keeps them light enough to evaluate. */
#include "hal/hlo/lower/lazy.h"

#include "hal/base/arithmetic.h"
#include "hal/plan/index/analysis.h"
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"

#include <string.h>

/* A lazy array beyond any of these is stored. They keep expressions within the evaluator's
 * limits. */
enum {
    MAX_COST = 1024,
    MAX_DEPTH = 256,
    MAX_PASSES = 4,
    MAX_READS = 32,
    MAX_TERMS = 16,
    MAX_SCALAR_INSTRUCTIONS = 512,
    MAX_SCALAR_COST = 64, /* What a scalar counts as at most: its parts are shared. */
};

/* When to store an operand that is broadcast, which is worth a launch only in a large array. */
enum {
    MAX_BROADCAST_COST = 32,
    MIN_REPEATS = 4,
    MIN_REPEATING_COUNT = 1 << 12
};

wr_lazy *wr_lazy_begin(wr_lowering *l, wr_lazy_kind kind, weir_type type, uint32_t rank,
                       const int64_t *dimensions, uint32_t operand_count)
{
    if (!wr_lowering_spend(l, 1 + operand_count / 4) ||
        !wr_lowering_note(l, wr_dimensions_check(weir_type_size(type), rank, dimensions)))
        return NULL;
    wr_lazy *lazy = wr_lowering_allocate(l, 1, sizeof *lazy);
    int64_t *sizes = wr_lowering_allocate(l, rank, sizeof *sizes);
    wr_lazy **operands = wr_lowering_allocate(l, operand_count, sizeof(wr_lazy *));
    if (!lazy || !sizes || !operands)
        return NULL;
    for (uint32_t axis = 0; axis < rank; axis++)
        sizes[axis] = dimensions[axis];
    *lazy = (wr_lazy){.kind = kind,
                      .type = type,
                      .rank = rank,
                      .operand_count = operand_count,
                      .dimensions = sizes,
                      .count = wr_element_count(rank, dimensions),
                      .operands = operands};
    return lazy;
}

static void add_read(wr_lowering *l, wr_lazy *lazy, wr_storage *storage)
{
    if (storage->stamp != l->stamp && storage->role != WEIR_ROLE_INPUT &&
        storage->role != WEIR_ROLE_CONSTANT)
        lazy->reads[lazy->read_count++] = storage;
    storage->stamp = l->stamp;
}

static void gather_reads(wr_lowering *l, wr_lazy *lazy)
{
    size_t most = lazy->kind == WR_LAZY_VIEW;
    for (uint32_t i = 0; i < lazy->operand_count; i++)
        most += lazy->operands[i]->read_count;
    lazy->reads = wr_lowering_allocate(l, most, sizeof(wr_storage *));
    if (!lazy->reads)
        return;
    l->stamp++;
    if (lazy->kind == WR_LAZY_VIEW)
        add_read(l, lazy, lazy->view.storage);
    for (uint32_t i = 0; i < lazy->operand_count; i++)
        for (uint32_t k = 0; k < lazy->operands[i]->read_count; k++)
            add_read(l, lazy, lazy->operands[i]->reads[k]);
}

static void weigh(wr_lazy *lazy)
{
    const bool is_view = lazy->kind == WR_LAZY_VIEW;
    const bool moves_coordinates =
        is_view || lazy->kind == WR_LAZY_RESHAPED || lazy->kind == WR_LAZY_REARRANGED;
    const uint32_t own = moves_coordinates ? 2 + (uint32_t)__builtin_popcount(lazy->varies) : 1;
    uint64_t cost = own;
    uint32_t depth = 0;
    lazy->constant = !is_view || lazy->view.storage->role == WEIR_ROLE_CONSTANT;
    lazy->probe_only = is_view && lazy->view.storage->probe_only;
    lazy->passes = 1;
    for (uint32_t i = 0; i < lazy->operand_count; i++) {
        const wr_lazy *operand = lazy->operands[i];
        lazy->constant &= operand->constant;
        lazy->probe_only |= operand->probe_only;
        lazy->passes = WR_MAX(lazy->passes, operand->passes);
        cost += operand->cost;
        depth = WR_MAX(depth, operand->depth);
    }
    if (lazy->kind == WR_LAZY_REARRANGED && lazy->operand_count > 1)
        depth += lazy->operands[0]->depth;
    if (lazy->kind == WR_LAZY_JOINED)
        depth += 32 - (uint32_t)__builtin_clz(lazy->operand_count);
    if (lazy->kind == WR_LAZY_SELECTED)
        lazy->passes = lazy->operands[1]->passes + lazy->operands[2]->passes;
    if (is_view || wr_lazy_is_formula(lazy))
        lazy->passes = 1;
    lazy->cost = (uint32_t)WR_MIN(cost, UINT32_MAX);
    lazy->depth = depth + own;
}

static bool is_heavy(const wr_lazy *lazy)
{
    return lazy->cost > MAX_COST || lazy->depth > MAX_DEPTH || lazy->passes > MAX_PASSES ||
           lazy->read_count > MAX_READS ||
           (lazy->kind == WR_LAZY_VIEW && lazy->view.term_count > MAX_TERMS);
}

static wr_lazy *lighten(wr_lowering *l, wr_lazy *lazy)
{
    if (wr_lowering_failed(l))
        return l->nothing;
    return !l->writing && is_heavy(lazy) ? wr_lazy_detach(l, lazy) : lazy;
}

static void become_scalar(const wr_lowering *l, wr_lazy *lazy, wr_index index)
{
    const wr_node *node = wr_index_node(l->pool, index);
    lazy->kind = WR_LAZY_SCALAR;
    lazy->scalar = index;
    lazy->operand_count = 0;
    lazy->constant = wr_index_is_constant(l->pool, index, NULL);
    lazy->probe_only = node->uses_parameter;
    lazy->cost = WR_MIN(node->cost, MAX_SCALAR_COST);
    lazy->depth = node->depth;
    lazy->passes = 1;
    if (!node->uses_load)
        lazy->read_count = 0;
}

static void derive(wr_lowering *l, wr_lazy *lazy, wr_axes varies)
{
    for (uint32_t axis = 0; axis < lazy->rank; axis++)
        if (lazy->dimensions[axis] > 1)
            lazy->varies |= varies & 1U << axis;
    weigh(lazy);
    gather_reads(l, lazy);
}

wr_lazy *wr_lazy_loosen(wr_lowering *l, wr_lazy *lazy)
{
    const bool has_map = lazy->kind == WR_LAZY_REARRANGED;
    wr_lazy *loose =
        wr_lazy_begin(l, lazy->kind, lazy->type, lazy->rank, lazy->dimensions, lazy->operand_count);
    wr_lazy_term *terms = wr_lowering_allocate(l, lazy->operand_count, sizeof *terms);
    wr_axis_map *map = wr_lowering_allocate(l, has_map ? lazy->operands[0]->rank : 0, sizeof *map);
    if (!loose || !terms || !map || lazy->operand_count == 0)
        return lazy;
    for (uint32_t i = 0; i < lazy->operand_count; i++) {
        wr_lazy *operand = lazy->operands[i];
        loose->operands[i] = operand->operand_count > 0 || operand->kind == WR_LAZY_SCALAR
                                 ? wr_lazy_detach(l, operand)
                                 : operand;
    }
    loose->view = lazy->view; /* The largest member of the union. */
    for (uint32_t i = 0; lazy->kind == WR_LAZY_VIEW && i < lazy->operand_count; i++) {
        terms[i] = lazy->view.terms[i];
        terms[i].index = loose->operands[i];
        loose->view.terms = terms;
    }
    for (uint32_t axis = 0, next = 1; has_map && axis < lazy->operands[0]->rank; axis++) {
        map[axis] = lazy->map[axis];
        map[axis].index = map[axis].index ? loose->operands[next++] : NULL;
        loose->map = map;
    }
    derive(l, loose, lazy->varies);
    return loose;
}

wr_lazy *wr_lazy_finish(wr_lowering *l, wr_lazy *lazy, wr_axes varies)
{
    derive(l, lazy, varies);
    const bool is_plain = lazy->kind == WR_LAZY_VIEW || lazy->kind == WR_LAZY_UNDEFINED;
    if (!is_plain && lazy->count == 0)
        return wr_lazy_undefined(l, lazy->type, lazy->rank, lazy->dimensions);
    if (!is_plain && lazy->varies == 0 && wr_type_is_integer(lazy->type)) {
        const wr_index element = wr_lazy_element(l, lazy, NULL);
        if (!wr_indices_fit(l, &element, 1, MAX_SCALAR_INSTRUCTIONS))
            lazy = wr_lazy_loosen(l, lazy);
        become_scalar(l, lazy, wr_lazy_element(l, lazy, NULL));
    }
    return lighten(l, lazy);
}

wr_lazy *wr_lazy_undefined(wr_lowering *l, weir_type type, uint32_t rank, const int64_t *dimensions)
{
    wr_lazy *lazy = wr_lazy_begin(l, WR_LAZY_UNDEFINED, type, rank, dimensions, 0);
    return lazy ? wr_lazy_finish(l, lazy, 0) : l->nothing;
}

wr_lazy *wr_lazy_view(wr_lowering *l, weir_type type, uint32_t rank, const int64_t *dimensions,
                      const wr_strided *view)
{
    wr_lazy *lazy = wr_lazy_begin(l, WR_LAZY_VIEW, type, rank, dimensions, view->term_count);
    int64_t *strides = wr_lowering_allocate(l, rank, sizeof *strides);
    wr_lazy_term *terms = wr_lowering_allocate(l, view->term_count, sizeof *terms);
    if (!lazy || !strides || !terms)
        return l->nothing;
    lazy->view = (wr_strided){view->storage, view->offset, strides, terms, view->term_count};
    wr_axes varies = 0;
    for (uint32_t axis = 0; axis < rank; axis++) {
        strides[axis] = view->strides[axis];
        varies |= (wr_axes)(strides[axis] != 0) << axis;
    }
    for (uint32_t i = 0; i < view->term_count; i++) {
        terms[i] = view->terms[i];
        lazy->operands[i] = terms[i].index;
        varies |= terms[i].index->varies;
    }
    return wr_lazy_finish(l, lazy, varies);
}

typedef struct read_search {
    wr_lowering *l;
    WR_ARRAY(wr_storage *) found;
} read_search;

static weir_status note_load(void *context, const wr_node *load)
{
    read_search *search = context;
    const wr_lowering *l = search->l;
    return WR_APPEND(
        &search->found,
        l->storages.items[wr_plan_slice(l->builder->plan, (uint32_t)load->value)->buffer]);
}

wr_lazy *wr_lazy_scalar(wr_lowering *l, wr_index index, uint32_t rank, const int64_t *dimensions)
{
    index = wr_lowering_index(l, index);
    wr_lazy *lazy =
        wr_lazy_begin(l, WR_LAZY_SCALAR, wr_index_node(l->pool, index)->type, rank, dimensions, 0);
    if (!lazy)
        return l->nothing;
    if (wr_index_node(l->pool, index)->uses_load) {
        read_search search = {.l = l};
        wr_lowering_note(l, wr_index_visit(l->pool, &index, 1, true, note_load, &search));
        lazy->reads = wr_lowering_allocate(l, search.found.count, sizeof(wr_storage *));
        l->stamp++;
        for (size_t i = 0; lazy->reads && i < search.found.count; i++)
            add_read(l, lazy, search.found.items[i]);
        free(search.found.items);
    }
    become_scalar(l, lazy, index);
    return lighten(l, lazy);
}

wr_lazy *wr_lazy_iota(wr_lowering *l, weir_type type, uint32_t rank, const int64_t *dimensions,
                      uint32_t axis)
{
    wr_lazy *lazy = wr_lazy_begin(l, WR_LAZY_IOTA, type, rank, dimensions, 0);
    if (!lazy)
        return l->nothing;
    lazy->axis = axis;
    return wr_lazy_finish(l, lazy, 1U << axis);
}

wr_lazy *wr_lazy_join(wr_lowering *l, wr_lazy *const *parts, uint32_t count, uint32_t axis)
{
    int64_t *starts = wr_lowering_allocate(l, (size_t)count + 1, sizeof *starts);
    if (!starts)
        return l->nothing;
    wr_lazy *only = parts[0];
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (parts[i]->dimensions[axis] == 0)
            continue;
        only = parts[i];
        starts[kept + 1] = starts[kept] + parts[i]->dimensions[axis];
        kept++;
    }
    if (kept <= 1)
        return only;

    int64_t dimensions[WEIR_MAX_RANK];
    memcpy(dimensions, only->dimensions, only->rank * sizeof *dimensions);
    dimensions[axis] = starts[kept];
    wr_lazy *lazy = wr_lazy_begin(l, WR_LAZY_JOINED, only->type, only->rank, dimensions, kept);
    if (!lazy)
        return l->nothing;
    lazy->axis = axis;
    lazy->starts = starts;
    wr_axes varies = 1U << axis;
    for (uint32_t i = 0, at = 0; i < count; i++) {
        if (parts[i]->dimensions[axis] != 0)
            lazy->operands[at++] = parts[i];
        varies |= parts[i]->varies;
    }
    return wr_lazy_finish(l, lazy, varies);
}

/* Stores a costly operand that a much larger array would work out again for each repeat. */
static wr_lazy *once(wr_lowering *l, wr_lazy *operand, const wr_lazy *user, wr_axes varies)
{
    if (l->writing || operand->constant || operand->varies == 0 ||
        operand->cost <= MAX_BROADCAST_COST)
        return operand;
    const int64_t count = wr_lazy_count_along(user, varies);
    const bool repeats = count / wr_lazy_count_along(operand, operand->varies) >= MIN_REPEATS;
    return repeats && count >= MIN_REPEATING_COUNT ? wr_lazy_detach(l, operand) : operand;
}

/* Begins a lazy array whose elements each depend on the same element of its operands. */
static wr_lazy *begin_elementwise(wr_lowering *l, wr_lazy_kind kind, weir_type type,
                                  wr_lazy *const *operands, uint32_t count, wr_axes *out_varies)
{
    const wr_lazy *widest = operands[0];
    *out_varies = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (*out_varies == 0 && (operands[i]->varies != 0 || widest->rank == 0))
            widest = operands[i];
        *out_varies |= operands[i]->varies;
    }
    wr_lazy *lazy = wr_lazy_begin(l, kind, type, widest->rank, widest->dimensions, count);
    for (uint32_t i = 0; lazy && i < count; i++) {
        wr_lazy *operand = lazy->count > 0 ? once(l, operands[i], lazy, *out_varies) : operands[i];
        lazy->operands[i] = kind == WR_LAZY_SELECTED
                                ? wr_lazy_spread(l, operand, lazy->rank, lazy->dimensions)
                                : operand;
    }
    return wr_lowering_failed(l) ? NULL : lazy;
}

wr_lazy *wr_lazy_select(wr_lowering *l, wr_lazy *condition, wr_lazy *if_true, wr_lazy *if_false)
{
    wr_lazy *const operands[] = {condition, if_true, if_false};
    wr_axes varies;
    wr_lazy *lazy = begin_elementwise(l, WR_LAZY_SELECTED, if_true->type, operands, 3, &varies);
    if (!lazy)
        return l->nothing;
    int64_t holds = 1;
    if (if_true == if_false ||
        (condition->varies == 0 &&
         wr_index_is_constant(l->pool, wr_lazy_element(l, condition, NULL), &holds)))
        return lazy->operands[holds ? 1 : 2];
    return wr_lazy_finish(l, lazy, varies);
}

static wr_lazy *operate(wr_lowering *l, unsigned opcode, weir_type type, wr_lazy *x, wr_lazy *y)
{
    wr_lazy *const operands[] = {x, y};
    wr_axes varies;
    wr_lazy *lazy = begin_elementwise(l, WR_LAZY_OPERATED, type, operands, y ? 2 : 1, &varies);
    if (!lazy)
        return l->nothing;
    lazy->opcode = opcode;
    return wr_lazy_finish(l, lazy, varies);
}

wr_lazy *wr_lazy_operate(wr_lowering *l, weir_operator op, wr_lazy *x, wr_lazy *y)
{
    return operate(l, op, op >= WEIR_OP_EQ ? WEIR_PRED : x->type, x, y);
}

wr_lazy *wr_lazy_operate_with(wr_lowering *l, weir_operator op, wr_lazy *x, int64_t value)
{
    wr_lazy *y = wr_lazy_scalar(l, wr_index_constant(l->pool, x->type, value), 0, NULL);
    return wr_lazy_operate(l, op, x, y);
}

wr_lazy *wr_lazy_cast(wr_lowering *l, wr_lazy *x, weir_type type)
{
    return x->type == type ? x : operate(l, WEIR_OPCODE_CONVERT, type, x, NULL);
}

wr_lazy *wr_lazy_sum(wr_lowering *l, wr_lazy *lazy, uint32_t axis)
{
    if (wr_lowering_failed(l))
        return l->nothing;
    wr_lazy *sum = wr_lazy_scalar(l, wr_index_constant(l->pool, lazy->type, 0), 0, NULL);
    const uint32_t rank = lazy->rank - 1;
    int64_t others[WEIR_MAX_RANK];
    for (uint32_t i = 0; i < rank; i++)
        others[i] = lazy->dimensions[i + (i >= axis)];
    for (int64_t size = lazy->count ? lazy->dimensions[axis] : 0; size > 0; size /= 2) {
        if (size % 2 != 0)
            sum =
                wr_lazy_operate(l, WEIR_OP_ADD, wr_lazy_range(l, lazy, axis, size - 1, 1, 1), sum);
        wr_lazy *even = wr_lazy_range(l, lazy, axis, 0, size / 2, 2);
        lazy = wr_lazy_operate(l, WEIR_OP_ADD, even, wr_lazy_range(l, lazy, axis, 1, size / 2, 2));
    }
    return wr_lazy_reshape(l, sum, rank, others);
}
