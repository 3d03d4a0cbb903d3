/*
 * Whether strided sets meet is whether a sum of bounded multiples of their strides can reach a
 * target. That is hard in general, but real strides nest, and then a search from the largest
 * stride has one or two choices at each level.
 */
#include "hal/tensor/region.h"

#include <string.h>

enum {
    MAX_TERMS = 2 * WEIR_MAX_RANK + 2,
    SEARCH_BUDGET = 1 << 14
};

/* A multiple of `stride`, from 0 to `most` times. */
typedef struct term {
    uint64_t stride;
    uint64_t most;
    uint64_t ours;    /* How many of those belong to the first region. */
    uint64_t rest;    /* The most that the terms before this one add up to. */
    uint64_t divisor; /* Of the strides up to this one. */
} term;

typedef struct equation {
    term terms[MAX_TERMS]; /* By rising stride. */
    uint32_t count;
    int budget;
    uint64_t our_sum; /* The first region's part of the solution. */
} equation;

static void add_term(equation *sum, uint64_t stride, uint64_t most, bool ours)
{
    uint32_t at = 0;
    if (most == 0)
        return;
    while (at < sum->count && sum->terms[at].stride < stride)
        at++;
    if (at == sum->count || sum->terms[at].stride != stride) {
        memmove(&sum->terms[at + 1], &sum->terms[at], (sum->count++ - at) * sizeof(term));
        sum->terms[at] = (term){stride};
    }
    sum->terms[at].most += most;
    sum->terms[at].ours += ours ? most : 0;
}

static bool search(equation *sum, uint32_t count, uint64_t target)
{
    if (count == 0)
        return target == 0;
    const term *top = &sum->terms[count - 1];
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no term has a stride of 0. */
    if (target % top->divisor != 0)
        return false;
    const uint64_t fewest = target > top->rest ? wr_divide_up(target - top->rest, top->stride) : 0;
    const uint64_t most = WR_MIN(top->most, target / top->stride);
    for (uint64_t times = fewest; times <= most && sum->budget-- > 0; times++) {
        if (search(sum, count - 1, target - times * top->stride)) {
            sum->our_sum += WR_MIN(times, top->ours) * top->stride;
            return true;
        }
    }
    return false;
}

static wr_overlap solve(equation *sum, uint64_t target)
{
    uint64_t reach = 0;
    uint64_t divisor = 0;
    for (uint32_t i = 0; i < sum->count; i++) {
        term *next = &sum->terms[i];
        next->rest = reach;
        next->divisor = divisor = wr_gcd(divisor, next->stride);
        reach += next->stride * next->most;
    }
    sum->budget = SEARCH_BUDGET;
    sum->our_sum = 0;
    if (search(sum, sum->count, target))
        return WR_OVERLAPPING;
    return sum->budget < 0 ? WR_MAY_OVERLAP : WR_DISJOINT;
}

static void remove_axis(wr_region *region, uint32_t at)
{
    memmove(&region->axes[at], &region->axes[at + 1], (--region->rank - at) * sizeof(wr_axis));
}

/* Joins `upper` into `lower` if its steps leave no gap in lower's. */
static bool join(wr_axis *lower, wr_axis upper)
{
    if (upper.stride % lower->stride != 0 || upper.stride / lower->stride > lower->count)
        return false;
    lower->count += (upper.count - 1) * (upper.stride / lower->stride);
    return true;
}

static void merge_axes(wr_region *region)
{
    while (region->rank > 0 && region->axes[0].stride <= region->extent) {
        region->extent += (region->axes[0].count - 1) * region->axes[0].stride;
        remove_axis(region, 0);
    }
    for (uint32_t at = 1; at < region->rank;) {
        if (join(&region->axes[at - 1], region->axes[at]))
            remove_axis(region, at);
        else
            at++;
    }
}

/* Frees an axis, if none is free, by filling in the smallest gaps. */
static void make_room(wr_region *region)
{
    if (region->rank == WEIR_MAX_RANK) {
        region->extent += (region->axes[0].count - 1) * region->axes[0].stride;
        region->widened = true;
        remove_axis(region, 0);
    }
}

void wr_region_repeat(wr_region *region, int64_t count, int64_t stride)
{
    if (count <= 0)
        *region = (wr_region){0};
    if (count <= 1 || stride == 0 || region->extent == 0)
        return;
    if (stride < 0) {
        region->offset += (count - 1) * stride;
        stride = -stride;
    }
    make_room(region);
    uint32_t at = region->rank++;
    for (; at > 0 && region->axes[at - 1].stride > stride; at--)
        region->axes[at] = region->axes[at - 1];
    region->axes[at] = (wr_axis){count, stride};
    merge_axes(region);
}

wr_region wr_region_strided(int64_t offset, int64_t element_size, uint32_t rank,
                            const int64_t *shape, const int64_t *strides)
{
    wr_region region = {offset, element_size};
    for (uint32_t axis = 0; axis < rank; axis++)
        if (shape[axis] == 0) /* The strides of an empty array may be anything. */
            return (wr_region){0};
    for (uint32_t axis = rank; axis-- > 0;)
        wr_region_repeat(&region, shape[axis], strides[axis]);
    return region;
}

wr_region wr_region_of_view(const weir_view *view)
{
    return wr_region_strided((int64_t)view->offset, view->element_size, view->rank, view->shape,
                             view->strides);
}

weir_view wr_region_view(const wr_region *region, weir_buffer *buffer)
{
    wr_region fitted = *region;
    make_room(&fitted);
    weir_view view = {buffer, (size_t)fitted.offset, 1, fitted.rank + 1};
    for (uint32_t axis = 0; axis < fitted.rank; axis++) {
        view.shape[axis] = fitted.axes[fitted.rank - 1 - axis].count;
        view.strides[axis] = fitted.axes[fitted.rank - 1 - axis].stride;
    }
    view.shape[fitted.rank] = fitted.extent;
    view.strides[fitted.rank] = 1;
    return view;
}

wr_span wr_region_span(const wr_region *region)
{
    wr_span span = {region->offset, region->offset + region->extent};
    for (uint32_t at = 0; at < region->rank; at++)
        span.end += (region->axes[at].count - 1) * region->axes[at].stride;
    return region->extent > 0 ? span : (wr_span){0, 0};
}

static void add_region(equation *sum, const wr_region *region, bool ours)
{
    add_term(sum, 1, (uint64_t)region->extent - 1, ours);
    for (uint32_t at = 0; at < region->rank; at++)
        add_term(sum, (uint64_t)region->axes[at].stride, (uint64_t)region->axes[at].count - 1,
                 ours);
}

wr_overlap wr_regions_overlap(const wr_region *a, const wr_region *b, int64_t *out_byte)
{
    const wr_span of_a = wr_region_span(a);
    const wr_span of_b = wr_region_span(b);
    if (a->extent == 0 || b->extent == 0 || of_a.end <= of_b.first || of_b.end <= of_a.first)
        return WR_DISJOINT;

    /* Count up from a's first byte and down from b's last, until the two meet. */
    equation sum;
    sum.count = 0;
    add_region(&sum, a, true);
    add_region(&sum, b, false);
    const wr_overlap answer = solve(&sum, (uint64_t)(of_b.end - 1 - of_a.first));
    if (answer != WR_OVERLAPPING)
        return answer;
    if (out_byte)
        *out_byte = of_a.first + (int64_t)sum.our_sum;
    return a->widened || b->widened ? WR_MAY_OVERLAP : WR_OVERLAPPING;
}

bool wr_region_covers(const wr_region *outer, const wr_region *inner)
{
    if (inner->extent == 0)
        return true;
    if (outer->widened || inner->offset < outer->offset)
        return false;

    /* Spend outer's axes, largest first, on inner's start and on the axes that they divide. */
    int64_t start = inner->offset - outer->offset;
    uint32_t unplaced = inner->rank;
    for (uint32_t at = outer->rank; at-- > 0;) {
        const wr_axis axis = outer->axes[at];
        int64_t last = start / axis.stride;
        start %= axis.stride;
        for (; unplaced > 0 && inner->axes[unplaced - 1].stride % axis.stride == 0; unplaced--)
            last += (inner->axes[unplaced - 1].count - 1) *
                    (inner->axes[unplaced - 1].stride / axis.stride);
        if (last >= axis.count)
            return false;
    }
    int64_t end = start + inner->extent;
    for (uint32_t at = 0; at < unplaced; at++)
        end += (inner->axes[at].count - 1) * inner->axes[at].stride;
    return end <= outer->extent;
}

/* Whether elements meet whose last differing axis is `pivot`: 1 or more steps along it, and any
 * difference along the axes before it, come to less than an element. */
static wr_overlap overlap_along(uint32_t pivot, int64_t element_size, const int64_t *shape,
                                const int64_t *strides)
{
    const uint64_t step = wr_magnitude(strides[pivot]);
    uint64_t reach = (uint64_t)element_size - 1;
    equation sum;
    sum.count = 0;
    add_term(&sum, 1, 2 * reach, false);
    add_term(&sum, step, (uint64_t)shape[pivot] - 2, false);
    for (uint32_t axis = 0; axis < pivot; axis++) {
        add_term(&sum, wr_magnitude(strides[axis]), 2 * ((uint64_t)shape[axis] - 1), false);
        reach += wr_magnitude(strides[axis]) * ((uint64_t)shape[axis] - 1);
    }
    return reach < step ? WR_DISJOINT : solve(&sum, reach - step);
}

wr_overlap wr_strided_self_overlap(int64_t element_size, uint32_t rank, const int64_t *shape,
                                   const int64_t *strides)
{
    int64_t sorted_shape[2 * WEIR_MAX_RANK];
    int64_t sorted_strides[2 * WEIR_MAX_RANK];
    uint32_t count = 0;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] == 0)
            return WR_DISJOINT;
        if (shape[axis] == 1)
            continue;
        uint32_t at = count++;
        for (; at > 0 && wr_magnitude(sorted_strides[at - 1]) > wr_magnitude(strides[axis]); at--) {
            sorted_shape[at] = sorted_shape[at - 1];
            sorted_strides[at] = sorted_strides[at - 1];
        }
        sorted_shape[at] = shape[axis];
        sorted_strides[at] = strides[axis];
    }
    if (count > 0 && wr_magnitude(sorted_strides[0]) < (uint64_t)element_size)
        return WR_OVERLAPPING;

    /* Where strides nest, each is longer than all below it reach, and nothing is searched. */
    uint64_t reach = (uint64_t)element_size;
    for (uint32_t pivot = 0; pivot < count; pivot++) {
        if (wr_magnitude(sorted_strides[pivot]) < reach) {
            const wr_overlap answer =
                overlap_along(pivot, element_size, sorted_shape, sorted_strides);
            if (answer != WR_DISJOINT)
                return answer;
        }
        reach += wr_magnitude(sorted_strides[pivot]) * ((uint64_t)sorted_shape[pivot] - 1);
    }
    return WR_DISJOINT;
}
