/*
 * The difference of two positions is a constant plus multiples of atoms. An atom that has one value
 * at both moments cancels; each other one becomes an axis of a strided region, as long as its
 * range. The accesses meet only if those regions do.
 */
#include "hal/plan/steps/dependence.h"

#include "hal/plan/index/analysis.h"

enum {
    EXCLUSION_BUDGET = 64 /* Pairs of conditions that are compared. */
};

/* Offsets stay below this, so that the arithmetic of regions cannot overflow. */
#define MAX_REACH (INT64_C(1) << 60)

/* Makes `region` the union of itself at `factor` times each value of a range. */
static bool sweep(wr_region *region, int64_t factor, wr_range range)
{
    const wr_span span = wr_region_span(region);
    int64_t steps, start, length;
    if (factor == 0)
        return true;
    if (!wr_subtract(range.high, range.low, &steps) || !wr_multiply(factor, range.low, &start) ||
        !wr_multiply(factor, steps, &length))
        return false;
    if (wr_magnitude(start) > MAX_REACH || wr_magnitude(length) > MAX_REACH ||
        wr_magnitude(span.first) > MAX_REACH || wr_magnitude(span.end) > MAX_REACH)
        return false;
    region->offset += start;
    wr_region_repeat(region, steps + 1, factor);
    return true;
}

static bool block_at(const wr_block_access *access, int64_t offset, wr_region *out_region)
{
    *out_region = wr_region_strided(0, access->element_size, access->rank, access->shape,
                                    access->location.strides);
    return sweep(out_region, 1, (wr_range){offset, offset});
}

static bool sweep_terms(const wr_indices *pool, const wr_affine *form, wr_region *region)
{
    for (uint32_t i = 0; i < form->count; i++)
        if (!sweep(region, form->terms[i].factor, wr_index_node(pool, form->terms[i].atom)->range))
            return false;
    return true;
}

bool wr_block_region(const weir_executable *executable, const wr_block_access *access,
                     wr_index position, wr_region *out_region)
{
    const wr_affine form = wr_index_affine_form(&executable->indices, position);
    return block_at(access, form.constant, out_region) &&
           sweep_terms(&executable->indices, &form, out_region);
}

/* Takes an atom out of a form, and returns its factor. */
static int64_t take_term(wr_affine *form, wr_index atom)
{
    for (uint32_t i = 0; i < form->count; i++) {
        if (form->terms[i].atom == atom) {
            const int64_t factor = form->terms[i].factor;
            form->terms[i] = form->terms[--form->count];
            return factor;
        }
    }
    return 0;
}

static bool holds_still(const weir_executable *executable, const wr_node *atom, wr_gap gap)
{
    if (wr_node_varies_within(atom, gap.depth))
        return false;
    return gap.same_item || (!atom->item && !(atom->uses_load && executable->loads_change));
}

static bool is_counter_at(const wr_node *node, uint32_t depth)
{
    return node->opcode == WR_OPCODE_COUNTER && node->value == depth;
}

/* An atom `(counter + offset) % modulus`, as in a double buffer. */
typedef struct phase {
    wr_index counter;
    int64_t offset;
    int64_t modulus;
} phase;

static bool find_phase(const wr_indices *pool, wr_index atom, phase *out)
{
    const wr_node *node = wr_index_node(pool, atom);
    const int64_t modulus = wr_node_modulus(pool, node);
    if (modulus == 0)
        return false;
    const wr_affine form = wr_index_affine_form(pool, node->operands[0]);
    if (form.count != 1 || form.terms[0].factor != 1 || modulus > INT32_MAX ||
        wr_index_node(pool, form.terms[0].atom)->opcode != WR_OPCODE_COUNTER)
        return false;
    *out = (phase){form.terms[0].atom, form.constant % modulus, modulus};
    return true;
}

/* Two phases of one counter, a known number of iterations apart, differ by one of two amounts. */
static bool relate_phases(const wr_indices *pool, wr_index atom, int64_t factor, wr_affine *second,
                          wr_gap gap, wr_region *region)
{
    phase ours, theirs;
    if (!find_phase(pool, atom, &ours))
        return false;
    const int64_t depth = wr_index_node(pool, ours.counter)->value;
    if (depth > gap.depth ||
        (depth == gap.depth && (gap.nearest == 0 || gap.nearest != gap.farthest)))
        return false;
    for (uint32_t i = 0; i < second->count; i++) {
        if (second->terms[i].factor != factor ||
            !find_phase(pool, second->terms[i].atom, &theirs) || theirs.counter != ours.counter ||
            theirs.modulus != ours.modulus)
            continue;
        const int64_t modulus = ours.modulus;
        const int64_t lead = theirs.offset - ours.offset + (depth == gap.depth ? gap.nearest : 0);
        const int64_t ahead = (lead % modulus + modulus) % modulus;
        wr_region moved = *region;
        int64_t turn;
        if (!wr_multiply(factor, modulus, &turn) ||
            !sweep(&moved, factor, (wr_range){ahead, ahead}) ||
            !sweep(&moved, turn, (wr_range){ahead == 0 ? 0 : -1, 0}))
            return false;
        *region = moved;
        take_term(second, second->terms[i].atom);
        return true;
    }
    return false;
}

/* Sweeps `region`, the second access's, by one of the first's terms and its match, if any. */
static bool relate_term(const weir_executable *executable, wr_index atom, int64_t factor,
                        wr_affine *second, wr_gap gap, wr_region *region)
{
    const wr_node *node = wr_node_of(executable, atom);
    const bool advances = gap.nearest > 0 && is_counter_at(node, gap.depth);
    int64_t theirs = 0;
    int64_t difference;
    if (relate_phases(&executable->indices, atom, factor, second, gap, region))
        return true;
    if (advances || holds_still(executable, node, gap))
        theirs = take_term(second, atom);
    if (!wr_subtract(theirs, factor, &difference) || !sweep(region, difference, node->range))
        return false;
    const int64_t farthest = WR_MAX(WR_MIN(gap.farthest, node->range.high), gap.nearest);
    return !advances || sweep(region, theirs, (wr_range){gap.nearest, farthest});
}

/* Whether two conditions ask for different values of one index, as two branches do, or are
 * opposites. */
static bool exclude(const weir_executable *executable, wr_index a, wr_index b, wr_gap gap,
                    int *budget)
{
    const wr_node *ours = wr_node_of(executable, a);
    const wr_node *theirs = wr_node_of(executable, b);
    int64_t one, other;
    if (--*budget < 0)
        return false;
    if (ours->opcode == WEIR_OP_AND)
        return exclude(executable, ours->operands[0], b, gap, budget) ||
               exclude(executable, ours->operands[1], b, gap, budget);
    if (theirs->opcode == WEIR_OP_AND)
        return exclude(executable, b, a, gap, budget);
    if ((ours->opcode == WEIR_OP_NOT && ours->operands[0] == b) ||
        (theirs->opcode == WEIR_OP_NOT && theirs->operands[0] == a))
        return holds_still(executable, ours, gap);
    return ours->opcode == WEIR_OP_EQ && theirs->opcode == WEIR_OP_EQ &&
           ours->operands[0] == theirs->operands[0] &&
           holds_still(executable, wr_node_of(executable, ours->operands[0]), gap) &&
           wr_index_is_constant(&executable->indices, ours->operands[1], &one) &&
           wr_index_is_constant(&executable->indices, theirs->operands[1], &other) && one != other;
}

bool wr_may_meet(const weir_executable *executable, const wr_block_access *first,
                 const wr_block_access *second, wr_gap gap)
{
    const wr_indices *pool = &executable->indices;
    if (first->space != second->space ||
        (first->when && second->when &&
         exclude(executable, first->when, second->when, gap, &(int){EXCLUSION_BUDGET})))
        return false;
    if (first->space == WR_SPACE_CALLS || (first->space == WR_SPACE_OVERLAPPING &&
                                           first->location.storage != second->location.storage))
        return true;
    const wr_span a = wr_access_span(executable, first);
    const wr_span b = wr_access_span(executable, second);
    if (a.end + first->shift <= b.first + second->shift ||
        b.end + second->shift <= a.first + first->shift)
        return false;

    const wr_affine ours = wr_index_affine_form(pool, first->location.position);
    wr_affine theirs = wr_index_affine_form(pool, second->location.position);
    wr_region still, moving;
    if (!block_at(first, ours.constant, &still) || !block_at(second, theirs.constant, &moving) ||
        !sweep(&moving, second->shift - first->shift, (wr_range){1, 1}))
        return true;
    for (uint32_t i = 0; i < ours.count; i++)
        if (!relate_term(executable, ours.terms[i].atom, ours.terms[i].factor, &theirs, gap,
                         &moving))
            return true;
    return !sweep_terms(pool, &theirs, &moving) ||
           wr_regions_overlap(&still, &moving, NULL) != WR_DISJOINT;
}

bool wr_may_conflict(const weir_executable *executable, const wr_block_access *first,
                     const wr_block_access *second, wr_gap gap)
{
    return (first->writes || second->writes) && wr_may_meet(executable, first, second, gap);
}

/* Whether the block, repeated along more axes, overlaps itself nowhere. */
static bool tiles(const wr_block_access *access, const wr_axis *axes, uint32_t count)
{
    int64_t shape[2 * WEIR_MAX_RANK];
    int64_t strides[2 * WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < access->rank; axis++) {
        shape[axis] = access->shape[axis];
        strides[axis] = access->location.strides[axis];
    }
    for (uint32_t i = 0; i < count; i++) {
        shape[access->rank + i] = axes[i].count;
        strides[access->rank + i] = axes[i].stride;
    }
    return wr_strided_self_overlap(access->element_size, access->rank + count, shape, strides) ==
           WR_DISJOINT;
}

/* Whether different values of its atoms always give disjoint blocks, as in a grid of tiles. */
static bool tiles_by_atoms(const wr_indices *pool, const wr_block_access *access,
                           const wr_affine *form)
{
    wr_axis axes[WEIR_MAX_RANK];
    wr_region all;
    if (form->count > WEIR_MAX_RANK || !block_at(access, 0, &all) || !sweep_terms(pool, form, &all))
        return false;
    for (uint32_t i = 0; i < form->count; i++) {
        const wr_range range = wr_index_node(pool, form->terms[i].atom)->range;
        axes[i] = (wr_axis){range.high - range.low + 1, form->terms[i].factor};
    }
    return tiles(access, axes, form->count);
}

uint64_t wr_index_divisor(const wr_indices *pool, wr_index index)
{
    const wr_affine form = wr_index_affine_form(pool, index);
    uint64_t divisor = 0;
    for (uint32_t i = 0; i < form.count; i++)
        divisor = wr_gcd(divisor, wr_magnitude(form.terms[i].factor));
    return divisor;
}

bool wr_same_or_disjoint(const weir_executable *executable, const wr_block_access *a,
                         const wr_block_access *b)
{
    const wr_indices *pool = &executable->indices;
    if (a->location.storage != b->location.storage)
        return a->space != b->space;
    if (!wr_same_strides(a->rank, a->shape, a->location.strides, b->location.strides))
        return false;
    const wr_affine ours = wr_index_affine_form(pool, a->location.position);
    const wr_affine theirs = wr_index_affine_form(pool, b->location.position);
    if (a->location.position == b->location.position && tiles_by_atoms(pool, a, &ours))
        return true;

    /* Else all positions must lie on one grid that is wide enough. */
    int64_t apart;
    if (!wr_subtract(ours.constant, theirs.constant, &apart))
        return false;
    const uint64_t pitch =
        wr_gcd(wr_magnitude(apart), wr_gcd(wr_index_divisor(pool, a->location.position),
                                           wr_index_divisor(pool, b->location.position)));
    const wr_span block = wr_block_span(a);
    const wr_span of_a = wr_access_span(executable, a);
    const wr_span of_b = wr_access_span(executable, b);
    const int64_t room =
        WR_MAX(of_a.end, of_b.end) - WR_MIN(of_a.first, of_b.first) - (block.end - block.first);
    if (pitch == 0 || pitch > (uint64_t)room)
        return true;
    return tiles(a, &(wr_axis){room / (int64_t)pitch + 1, (int64_t)pitch}, 1);
}

wr_parts wr_index_split(wr_indices *pool, wr_index index, uint32_t depth)
{
    wr_affine form = wr_index_affine_form(pool, index);
    wr_parts parts = {wr_index_constant(pool, WEIR_S64, 0),
                      wr_index_constant(pool, WEIR_S64, form.constant)};
    bool any_fixed = false;
    while (form.count > 0) {
        /* Terms are summed in one order, so that equal parts are one node. */
        wr_index atom = form.terms[0].atom;
        for (uint32_t i = 1; i < form.count; i++)
            atom = WR_MIN(atom, form.terms[i].atom);
        const wr_node *node = wr_index_node(pool, atom);
        const bool varies = node->item || node->uses_load || wr_node_varies_within(node, depth);
        const wr_index term = wr_index_with(
            pool, WEIR_OP_MULTIPLY, wr_index_convert(pool, atom, WEIR_S64), take_term(&form, atom));
        wr_index *part = varies ? &parts.varying : &parts.fixed;
        *part = wr_index_binary(pool, WEIR_OP_ADD, *part, term);
        any_fixed |= !varies;
    }
    if (!any_fixed)
        parts.varying = index;
    return parts;
}

bool wr_index_is_static(const wr_indices *pool, wr_index index, uint32_t depth)
{
    if (index == WR_NO_INDEX)
        return true;
    const wr_node *node = wr_index_node(pool, index);
    const uint64_t outer = depth < WR_MAX_LOOP_DEPTH ? (UINT64_C(1) << depth) - 1 : UINT64_MAX;
    return !node->uses_load && !node->uses_parameter && (node->loops & outer) == 0;
}

int64_t wr_node_modulus(const wr_indices *pool, const wr_node *node)
{
    int64_t value;
    const bool found = node->opcode == WEIR_OP_REMAINDER &&
                       wr_index_node(pool, node->operands[0])->range.low >= 0 &&
                       wr_index_is_constant(pool, node->operands[1], &value) && value > 0;
    return found ? value : 0;
}

weir_status wr_move_find_overlaps(const weir_executable *executable, wr_symbolic_move *move,
                                  uint32_t depth)
{
    const wr_block_access write = wr_move_write(executable, move);
    const wr_gap gap = {.depth = depth, .same_item = !move->item};
    wr_block_accesses list = {0};
    const weir_status status = wr_list_move(executable, move, &list);
    move->flags = 0;
    for (size_t i = 0; i < list.count; i++) {
        const wr_block_access *read = &list.items[i];
        if (read->writes || !wr_may_meet(executable, read, &write, gap))
            continue;
        if (read->is_load)
            move->flags |= WR_MOVE_TABLES_OVERLAP;
        else if (move->item || !wr_same_or_disjoint(executable, read, &write))
            move->flags |= WR_MOVE_SOURCE_OVERLAPS;
    }
    free(list.items);
    return status;
}
