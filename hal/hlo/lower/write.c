/* Takes a lazy array apart into copies, fills and stores. */
#include "hal/base/arithmetic.h"
#include "hal/hlo/lower/fold.h"
#include "hal/hlo/lower/lazy.h"
#include "hal/plan/index/program.h"

/* One element of a costlier lazy array may need all of its operands stored, in each iteration
 * anew. */
enum {
    MAX_REPEATED_COST = 128
};

typedef struct piece {
    wr_lazy *view;
    wr_lazy *source; /* A view or a formula. */
    wr_lazy *when;   /* May be NULL. */
} piece;

typedef WR_ARRAY(piece) piece_list;

static wr_index clamped_value(wr_lowering *l, const wr_lazy_term *term)
{
    const wr_index index = wr_lazy_element(l, term->index, NULL);
    return wr_lowering_index(l, wr_index_clamp(l->pool, index, term->limit));
}

static bool same_term(wr_lowering *l, const wr_lazy_term *a, const wr_lazy_term *b)
{
    if (a->stride != b->stride)
        return false;
    if ((a->index->varies | b->index->varies) != 0)
        return a->index == b->index && a->limit == b->limit;
    return clamped_value(l, a) == clamped_value(l, b);
}

static bool same_elements(wr_lowering *l, const wr_lazy *a, const wr_lazy *b)
{
    if (b->kind != WR_LAZY_VIEW || a->view.storage != b->view.storage ||
        a->view.offset != b->view.offset || a->view.term_count != b->view.term_count ||
        !wr_lazy_same_strides(a, b))
        return false;
    for (uint32_t i = 0; i < a->view.term_count; i++)
        if (!same_term(l, &a->view.terms[i], &b->view.terms[i]))
            return false;
    return true;
}

static void split(wr_lowering *l, piece whole, piece_list *pieces);

static void split_joined(wr_lowering *l, piece whole, piece_list *pieces)
{
    const wr_lazy *source = whole.source;
    for (uint32_t i = 0; i < source->operand_count; i++) {
        const int64_t start = source->starts[i];
        const int64_t count = source->starts[i + 1] - start;
        piece part = {wr_lazy_range(l, whole.view, source->axis, start, count, 1),
                      source->operands[i], whole.when};
        if (part.when && part.when->varies != 0)
            part.when = wr_lazy_range(l, part.when, source->axis, start, count, 1);
        split(l, part, pieces);
    }
}

static void split_selected(wr_lowering *l, piece whole, piece_list *pieces)
{
    wr_lazy *const *operands = whole.source->operands;
    for (uint32_t i = 1; i <= 2; i++) {
        wr_lazy *when = i == 1 ? operands[0] : wr_lazy_operate(l, WEIR_OP_NOT, operands[0], NULL);
        if (whole.when)
            when = wr_lazy_operate(l, WEIR_OP_AND, whole.when, when);
        split(l, (piece){whole.view, operands[i], when}, pieces);
    }
}

/* Gives the destination the operand's shape if it can have it, or else stores the operand. */
static void split_reshaped(wr_lowering *l, piece whole, piece_list *pieces)
{
    wr_lazy *operand = whole.source->operands[0];
    piece part = {wr_lazy_reshape(l, whole.view, operand->rank, operand->dimensions), operand,
                  whole.when};
    if (part.view->kind != WR_LAZY_VIEW ||
        (whole.when && !wr_lazy_reshapes_cleanly(whole.when, operand->rank, operand->dimensions)))
        part = (piece){whole.view, wr_lazy_stored(l, whole.source), whole.when};
    else if (whole.when)
        part.when = wr_lazy_reshape(l, whole.when, operand->rank, operand->dimensions);
    split(l, part, pieces);
}

static void split(wr_lowering *l, piece whole, piece_list *pieces)
{
    const wr_lazy *source = whole.source;
    if (wr_lowering_failed(l) || source->kind == WR_LAZY_UNDEFINED || source->count == 0 ||
        same_elements(l, whole.view, source))
        return;
    const bool keeps_some =
        source->kind == WR_LAZY_SELECTED && (same_elements(l, whole.view, source->operands[1]) ||
                                             same_elements(l, whole.view, source->operands[2]));
    if (source->kind == WR_LAZY_VIEW || (wr_lazy_is_formula(source) && !keeps_some))
        wr_lowering_note(l, WR_APPEND(pieces, whole));
    else if (source->kind == WR_LAZY_JOINED)
        split_joined(l, whole, pieces);
    else if (source->kind == WR_LAZY_SELECTED)
        split_selected(l, whole, pieces);
    else
        split_reshaped(l, whole, pieces);
}

/* The axes that need an item for each entry, because one slice cannot cover them. */
static wr_axes item_axes(const piece *part)
{
    const wr_lazy *view = part->view;
    wr_axes axes = wr_lazy_term_axes(view) | (part->when ? part->when->varies : 0);
    axes |=
        part->source->kind == WR_LAZY_VIEW ? wr_lazy_term_axes(part->source) : part->source->varies;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        if (view->dimensions[axis] > 1 && view->view.strides[axis] == 0)
            axes |= 1U << axis;
    return axes;
}

/* A piece in the builder's terms. */
typedef struct move {
    weir_slice dst;
    weir_slice src;
    wr_index value;      /* Of a store. */
    const void *element; /* Of a fill. */
    weir_move_options options;
} move;

static bool loads_from(const weir_plan *plan, wr_index index, weir_slice element)
{
    const wr_node *node = wr_index_node(&plan->indices, index);
    const wr_slice *slice = wr_plan_slice(plan, element.id);
    return node->opcode == WEIR_OPCODE_LOAD && node->operands[0] == slice->position &&
           wr_plan_slice(plan, (uint32_t)node->value)->buffer == slice->buffer;
}

/*
 * A single integer is always lowered to an index, even if it is data. XLA writes an update that may
 * be dropped as a select between the new element and the old. This turns that back into a
 * conditional copy, which loads neither, so that its loop can be fused.
 */
static void recover_copy(wr_lowering *l, move *m)
{
    const weir_plan *plan = l->builder->plan;
    const wr_node choice = *wr_index_node(l->pool, m->value);
    if (choice.opcode == WEIR_OPCODE_SELECT && loads_from(plan, choice.operands[2], m->dst)) {
        wr_index when = choice.operands[0];
        if (m->options.when.id)
            when = wr_index_binary(l->pool, WEIR_OP_AND, m->options.when.id, when);
        m->options.when.id = wr_lowering_index(l, when);
        m->value = choice.operands[1];
    }
    const wr_node *value = wr_index_node(l->pool, m->value);
    if (value->opcode == WEIR_OPCODE_LOAD && weir_type_bits(value->type) >= 8) {
        m->src.id = (uint32_t)value->value;
        m->value = WR_NO_INDEX;
    }
}

static move describe(wr_lowering *l, const piece *part)
{
    wr_lazy *source = part->source;
    const wr_axes axes = item_axes(part);
    move m = {.options.struct_size = sizeof m.options};
    if (axes != 0) {
        const int64_t count = wr_lazy_count_along(part->view, axes);
        m.options.item = weir_builder_items(l->builder, weir_index_constant(l->builder, count));
    }
    wr_index at[WEIR_MAX_RANK];
    wr_lazy_coordinates(l, part->view, axes, m.options.item.id, at);
    if (part->when)
        m.options.when.id = wr_lazy_element(l, part->when, at);
    weir_type type = source->type;
    if (source->kind != WR_LAZY_VIEW) {
        type = wr_element_type(type);
        m.value = wr_lazy_element(l, source, at);
    } else if (source->constant && source->varies == 0 && source->view.term_count == 0) {
        m.element = source->view.storage->bytes + source->view.offset;
    } else {
        m.src = wr_lazy_slice(l, source, type, axes, at);
    }
    const bool is_one_value = m.value && part->view->count == 1;
    m.dst = wr_lazy_slice(l, part->view, type, is_one_value ? UINT32_MAX : axes, at);
    if (is_one_value && !wr_lowering_failed(l))
        recover_copy(l, &m);
    return m;
}

static bool fits(wr_lowering *l, const move *m)
{
    const weir_plan *plan = l->builder->plan;
    const wr_index used[] = {wr_plan_slice(plan, m->dst.id)->position,
                             wr_plan_slice(plan, m->src.id)->position, m->value,
                             m->options.when.id};
    wr_index roots[WR_COUNT(used)];
    uint32_t count = 0;
    for (size_t i = 0; i < WR_COUNT(used); i++)
        if (used[i] != WR_NO_INDEX)
            roots[count++] = used[i];
    return wr_indices_fit(l, roots, count, WR_MAX_PROGRAM_OPERATIONS / 2);
}

/* Whether it only combines each element of its destination with an operand from elsewhere. A loop
 * of such stores is fused into one launch, if none goes through scratch. */
static bool accumulates(wr_lowering *l, const piece *part)
{
    const wr_lazy *source = part->source;
    if (source->kind != WR_LAZY_OPERATED || weir_type_bits(source->type) < 8 || !l->scope->outer)
        return false;
    const bool commutes = wr_operator_is_associative(source->opcode);
    const size_t own = commutes && same_elements(l, part->view, source->operands[1]);
    return (commutes || source->opcode == WEIR_OP_SUBTRACT) &&
           same_elements(l, part->view, source->operands[own]) &&
           !wr_lazy_reads(source->operands[1 - own], part->view->view.storage);
}

static void add_thunk(wr_lowering *l, piece part, bool unique)
{
    move m = describe(l, &part);
    if (!fits(l, &m)) {
        part.view = wr_lazy_loosen(l, part.view);
        part.source = wr_lazy_loosen(l, part.source);
        part.when = part.when ? wr_lazy_detach(l, part.when) : NULL;
        m = describe(l, &part);
    }
    int64_t known;
    const bool changes_nothing =
        m.value && accumulates(l, &part) && loads_from(l->builder->plan, m.value, m.dst);
    if (wr_lowering_failed(l) || changes_nothing ||
        (part.when && wr_index_is_constant(l->pool, m.options.when.id, &known) && !known))
        return;
    if (m.value && weir_type_bits(part.source->type) >= 8 &&
        wr_index_is_constant(l->pool, m.value, &known))
        m.element = &known; /* Its low bytes come first. */
    m.options.flags = unique && m.options.item.id ? WEIR_MOVE_UNIQUE : 0;

    wr_lowering_annotate(l);
    if (m.element)
        weir_builder_fill(l->builder, m.dst, m.element, &m.options);
    else if (m.value)
        weir_builder_store(l->builder, m.dst, (weir_index){m.value}, &m.options);
    else
        weir_builder_copy(l->builder, m.dst, m.src, &m.options);
}

static bool indices_read(wr_lowering *l, const piece *part, const wr_storage *storage)
{
    const wr_lazy *source = part->source;
    if (part->when && wr_lazy_reads(part->when, storage))
        return true;
    if (source->kind != WR_LAZY_VIEW)
        return part->view->count > 1 && wr_lazy_reads(source, storage) && !accumulates(l, part);
    for (uint32_t i = 0; i < source->operand_count; i++)
        if (wr_lazy_reads(source->operands[i], storage))
            return true;
    return false;
}

/* Whether the pieces, one after another, do what the whole would do at once. */
static bool can_run_in_turn(wr_lowering *l, const piece_list *pieces, const wr_storage *storage,
                            bool unique)
{
    if (!unique && pieces->count > 1)
        return false;
    for (size_t i = 0; i < pieces->count; i++)
        if (indices_read(l, &pieces->items[i], storage) ||
            (i > 0 && wr_lazy_reads(pieces->items[i].source, storage)))
            return false;
    return true;
}

void wr_lazy_write_where(wr_lowering *l, wr_lazy *view, wr_lazy *source, wr_lazy *when, bool unique)
{
    if (l->probing || view->kind != WR_LAZY_VIEW)
        return;
    const bool was_writing = l->writing;
    l->writing = true;
    piece_list pieces = {0};
    split(l, (piece){view, source, when}, &pieces);
    if (!can_run_in_turn(l, &pieces, view->view.storage, unique)) {
        pieces.count = 0;
        split(l, (piece){view, wr_lazy_detach(l, source), when}, &pieces);
    }
    for (size_t i = 0; i < pieces.count && !wr_lowering_failed(l); i++)
        add_thunk(l, pieces.items[i], unique);
    free(pieces.items);
    l->writing = was_writing;
}

void wr_lazy_write(wr_lowering *l, wr_lazy *view, wr_lazy *source)
{
    wr_lazy_write_where(l, view, source, NULL, true);
}

wr_lazy *wr_lazy_copy(wr_lowering *l, wr_lazy *lazy, wr_placement placement)
{
    wr_lazy *copy = wr_storage_scratch(l, lazy, placement);
    wr_lazy_write(l, copy, lazy);
    return copy;
}

wr_lazy *wr_lazy_stored(wr_lowering *l, wr_lazy *lazy)
{
    if (lazy->stored && lazy->stored_in->open)
        return lazy->stored;
    wr_lazy *copy = wr_fold(l, lazy);
    if (copy)
        return copy;
    copy = wr_lazy_copy(l, lazy, (wr_placement){0});
    if (!l->probing && !wr_lowering_failed(l)) {
        copy->view.storage->owner = NULL;
        lazy->stored = copy;
        lazy->stored_in = l->scope;
    }
    return copy;
}

wr_lazy *wr_lazy_detach(wr_lowering *l, wr_lazy *lazy)
{
    const bool was_writing = l->writing;
    l->writing = true;
    wr_lazy *compact = wr_lazy_compact(l, lazy);
    wr_lazy *copy = wr_fold(l, compact);
    if (!copy) {
        /* A whole array on the host stays there: the device may have no room for it. */
        const wr_placement placement = {
            .memory = wr_lazy_is_whole(lazy) ? lazy->view.storage->memory : WEIR_MEMORY_DEVICE};
        copy = wr_lazy_copy(l, compact, placement);
    }
    l->writing = was_writing;
    return wr_lazy_spread(l, copy, lazy->rank, lazy->dimensions);
}

wr_lazy *wr_lazy_settle(wr_lowering *l, wr_lazy *lazy)
{
    const bool is_cheap = lazy->varies == 0 || lazy->cost <= MAX_REPEATED_COST;
    if (is_cheap && (lazy->kind <= WR_LAZY_VIEW || wr_lazy_is_formula(lazy)))
        return lazy;
    if (lazy->kind == WR_LAZY_VIEW) /* Only its indices are costly. */
        return wr_lazy_loosen(l, lazy);
    return wr_lazy_detach(l, lazy);
}
