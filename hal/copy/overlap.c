#include "hal/copy/overlap.h"

#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/tensor/view.h"

enum {
    FEW_FOOTPRINTS = 8
};

wr_region wr_numbered_region(const weir_view *view)
{
    wr_region region = wr_region_of_view(view);
    region.offset = (int64_t)wr_byte_number(view->buffer, (size_t)region.offset);
    return region;
}

bool wr_views_meet(const weir_view *a, const weir_view *b)
{
    const uint64_t a_first = wr_byte_number(a->buffer, 0);
    const uint64_t b_first = wr_byte_number(b->buffer, 0);
    if (a_first + a->buffer->size <= b_first || b_first + b->buffer->size <= a_first)
        return false;
    const wr_region of_a = wr_numbered_region(a);
    const wr_region of_b = wr_numbered_region(b);
    return wr_regions_overlap(&of_a, &of_b, NULL) != WR_DISJOINT;
}

static int by_first_byte(const void *a, const void *b)
{
    const int64_t x = ((const wr_footprint *)a)->span.first;
    const int64_t y = ((const wr_footprint *)b)->span.first;
    return (x > y) - (x < y);
}

static void unfold(wr_footprint *footprints, size_t count)
{
    for (wr_footprint *print = footprints; print < footprints + count; print++) {
        print->span = wr_region_span(print->region);
        print->rank = print->region->rank;
    }
}

static bool any_pair_conflicts(wr_footprint *footprints, size_t count, size_t *out_owners)
{
    const wr_footprint *end = footprints + count;
    unfold(footprints, count);
    qsort(footprints, count, sizeof *footprints, by_first_byte);
    for (const wr_footprint *a = footprints; a < end; a++) {
        for (const wr_footprint *b = a + 1; b < end && b->span.first < a->span.end; b++) {
            if (a->owner == b->owner || !(a->written || b->written) ||
                wr_regions_overlap(a->region, b->region, NULL) == WR_DISJOINT)
                continue;
            if (out_owners) {
                out_owners[0] = WR_MIN(a->owner, b->owner);
                out_owners[1] = WR_MAX(a->owner, b->owner);
            }
            return true;
        }
    }
    return false;
}

static int64_t outer_stride(const wr_footprint *print)
{
    return print->rank > 0 ? print->region->axes[print->rank - 1].stride : 0;
}

/*
 * Takes sorted spans modulo their largest stride, which separates views that interleave, such as
 * the layers of a block-major pool. False if there is no stride, or a span would wrap around.
 */
static bool fold(wr_footprint *footprints, size_t count)
{
    const int64_t origin = footprints->span.first;
    int64_t period = 0;
    for (size_t i = 0; i < count; i++)
        period = WR_MAX(period, outer_stride(&footprints[i]));
    if (period == 0)
        return false;
    for (wr_footprint *print = footprints; print < footprints + count; print++) {
        int64_t size = print->span.end - print->span.first;
        if (outer_stride(print) == period)
            size -= (print->region->axes[--print->rank].count - 1) * period;
        print->span.first = (print->span.first - origin) % period;
        print->span.end = print->span.first + size;
        if (print->span.end > period)
            return false;
    }
    return true;
}

/* Only footprints in one cluster, a chain of spans that meet, can conflict. */
static bool any_cluster_conflicts(wr_footprint *footprints, size_t count, unsigned folds_left,
                                  size_t *out_owners)
{
    qsort(footprints, count, sizeof *footprints, by_first_byte);
    for (size_t first = 0, size; first < count; first += size) {
        wr_footprint *cluster = footprints + first;
        int64_t end = cluster->span.end;
        bool written = cluster->written;
        for (size = 1; first + size < count && cluster[size].span.first < end; size++) {
            end = WR_MAX(end, cluster[size].span.end);
            written |= cluster[size].written;
        }
        if (size == 1 || !written)
            continue;
        const bool folded = size > FEW_FOOTPRINTS && folds_left > 0 && fold(cluster, size);
        if (folded ? any_cluster_conflicts(cluster, size, folds_left - 1, out_owners)
                   : any_pair_conflicts(cluster, size, out_owners))
            return true;
    }
    return false;
}

bool wr_footprints_conflict(wr_footprint *footprints, size_t count, size_t *out_owners)
{
    unfold(footprints, count);
    return any_cluster_conflicts(footprints, count, WEIR_MAX_RANK, out_owners);
}

weir_status wr_views_conflict(const weir_view *dsts, const weir_view *srcs, size_t count,
                              bool *out_conflict, size_t *out_owners)
{
    const size_t total = srcs ? 2 * count : count;
    wr_footprint *footprints = wr_allocate(total, sizeof(wr_footprint) + sizeof(wr_region));
    if (!footprints)
        return WEIR_OUT_OF_MEMORY;
    wr_region *regions = (wr_region *)(footprints + total);
    for (size_t i = 0; i < total; i++) {
        const bool written = i < count;
        const size_t owner = written ? i : i - count;
        regions[i] = wr_numbered_region(written ? &dsts[owner] : &srcs[owner]);
        footprints[i] = (wr_footprint){&regions[i], owner, written};
    }
    *out_conflict = wr_footprints_conflict(footprints, total, out_owners);
    free(footprints);
    return WEIR_OK;
}

weir_status wr_check_distinct(const weir_view *view, const char *role)
{
    switch (wr_strided_self_overlap(view->element_size, view->rank, view->shape, view->strides)) {
    case WR_DISJOINT:
        return WEIR_OK;
    case WR_OVERLAPPING:
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has elements that overlap", role);
    default:
        return wr_fail(WEIR_UNSUPPORTED,
                       "%s has strides too tangled to tell whether its elements overlap", role);
    }
}

weir_status weir_views_check_disjoint(const weir_view *views, size_t count)
{
    size_t owners[2];
    bool conflict;
    if (count > 0)
        WR_REQUIRE(views);
    for (size_t i = 0; i < count; i++) {
        const weir_status status = wr_view_check(&views[i], "the view");
        if (status != WEIR_OK)
            return wr_fail_in(status, "view %zu", i);
    }
    WR_TRY(wr_views_conflict(views, NULL, count, &conflict, owners));
    if (conflict)
        return wr_fail(WEIR_INVALID_ARGUMENT, "views %zu and %zu overlap", owners[0], owners[1]);
    return WEIR_OK;
}
