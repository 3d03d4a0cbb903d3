/* Keeps the regions that are sure to be written, and joins those that lie side by side. */
#include "hal/plan/steps/cover.h"

#include <string.h>

enum {
    MAX_PATCHES = 8
};

/* `region`, moved by `offset`. */
typedef struct wr_patch {
    struct wr_patch *next;
    wr_index offset;
    wr_region region;
} wr_patch;

static bool is_absolute(const wr_covering *covering, const wr_patch *patch)
{
    return wr_index_is_constant(&covering->executable->indices, patch->offset, NULL);
}

static bool make_patch(const wr_covering *covering, const wr_block_access *access,
                       wr_patch *out_patch)
{
    weir_executable *executable = covering->executable;
    const wr_parts parts =
        wr_index_split(&executable->indices, access->location.position, covering->depth);
    out_patch->offset = parts.fixed;
    return executable->indices.status == WEIR_OK &&
           wr_block_region(executable, access, parts.varying, &out_patch->region);
}

/* All that an access may touch, counted from the offset of `patch`. */
static bool reach_from(const wr_covering *covering, const wr_patch *patch,
                       const wr_block_access *access, wr_region *out_region)
{
    wr_patch own;
    if (is_absolute(covering, patch))
        return wr_block_region(covering->executable, access, access->location.position, out_region);
    if (!make_patch(covering, access, &own) || own.offset != patch->offset)
        return false;
    *out_region = own.region;
    return true;
}

/* Makes `region` the union of the two, if they differ only in their contiguous bytes and those
 * touch. */
static bool join(wr_region *region, const wr_region *other)
{
    const int64_t first = WR_MIN(region->offset, other->offset);
    const int64_t end = WR_MAX(region->offset + region->extent, other->offset + other->extent);
    if (region->rank != other->rank || end - first > region->extent + other->extent ||
        memcmp(region->axes, other->axes, region->rank * sizeof(wr_axis)) != 0)
        return false;
    *region = (wr_region){.offset = first, .extent = end - first};
    for (uint32_t at = 0; at < other->rank; at++)
        wr_region_repeat(region, other->axes[at].count, other->axes[at].stride);
    return true;
}

/* Whether `size` distinct bytes within a region are all of it. */
static bool fills(const wr_region *region, int64_t size)
{
    int64_t most = region->extent;
    for (uint32_t at = 0; at < region->rank; at++)
        if (!wr_multiply(most, region->axes[at].count, &most))
            return false;
    return most == size;
}

weir_status wr_cover_add(const wr_covering *covering, wr_cover *cover, const wr_block_access *write,
                         int64_t count)
{
    wr_patch added;
    int64_t size = write->element_size;
    for (uint32_t axis = 0; axis < write->rank; axis++)
        size *= write->shape[axis];
    if (!wr_multiply(size, count, &size) || !make_patch(covering, write, &added) ||
        !fills(&added.region, size))
        return WEIR_OK;

    wr_patch *spare = NULL;
    uint32_t kept = 0;
    for (wr_patch **link = &cover->patches; *link;) {
        wr_patch *patch = *link;
        const bool joined = patch->offset == added.offset && join(&added.region, &patch->region);
        if (joined || ++kept == MAX_PATCHES) {
            *link = patch->next;
            spare = patch;
        } else {
            link = &patch->next;
        }
    }
    if (!spare && !(spare = wr_arena_allocate(covering->arena, 1, sizeof *spare)))
        return WEIR_OUT_OF_MEMORY;
    *spare = added;
    spare->next = cover->patches;
    cover->patches = spare;
    return WEIR_OK;
}

weir_status wr_cover_add_move(const wr_covering *covering, wr_cover *cover,
                              const wr_symbolic_move *move)
{
    int64_t count = 1;
    if (move->when || move->order != WEIR_ORDER_ANY ||
        (move->item && !wr_index_is_constant(&covering->executable->indices, move->count, &count)))
        return WEIR_OK;
    const wr_block_access write = wr_move_write(covering->executable, move);
    return wr_cover_add(covering, cover, &write, count);
}

void wr_cover_remove(const wr_covering *covering, wr_cover *cover, const wr_block_access *access)
{
    for (wr_patch **link = &cover->patches; *link;) {
        wr_region reach;
        if (reach_from(covering, *link, access, &reach) &&
            wr_regions_overlap(&(*link)->region, &reach, NULL) == WR_DISJOINT)
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
}

bool wr_cover_holds(const wr_covering *covering, const wr_cover *cover,
                    const wr_block_access *access)
{
    for (const wr_patch *patch = cover->patches; patch; patch = patch->next) {
        wr_region reach;
        if (reach_from(covering, patch, access, &reach) && wr_region_covers(&patch->region, &reach))
            return true;
    }
    return false;
}
