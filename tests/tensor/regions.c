/* Strided regions against the sets of bytes that they stand for. */
#include "hal/tensor/region.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"

enum {
    BYTES = 1024
};

/* Adds 1 to each byte for each element on it. */
static void mark(const weir_view *view, uint32_t axis, int64_t offset, int *counts)
{
    if (axis == view->rank)
        for (uint32_t byte = 0; byte < view->element_size; byte++)
            counts[offset + byte]++;
    else
        for (int64_t i = 0; i < view->shape[axis]; i++)
            mark(view, axis + 1, offset + i * view->strides[axis], counts);
}

static weir_view random_view(rng *random, int *counts)
{
    static const int64_t strides[] = {0, 1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32};
    weir_view view = {NULL, BYTES / 2 + rng_below(random, 24), 1 + rng_below(random, 4),
                      rng_below(random, 4)};
    for (uint32_t axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = rng_chance(random, 3) ? 0 : rng_between(random, 1, 5);
        view.strides[axis] = strides[rng_below(random, WR_COUNT(strides))];
        view.strides[axis] *= rng_chance(random, 30) ? -1 : 1;
    }
    mark(&view, 0, (int64_t)view.offset, counts);
    return view;
}

static void a_region_has_the_bytes_of_its_view(void)
{
    rng random = {1};
    for (unsigned round = 0; round < tap_cases(10000); round++) {
        int given[BYTES] = {0};
        int kept[BYTES] = {0};
        bool twice = false;
        const weir_view view = random_view(&random, given);
        const wr_region region = wr_region_of_view(&view);
        const weir_view back = wr_region_view(&region, NULL);
        mark(&back, 0, (int64_t)back.offset, kept);
        tap_context("round %u", round);
        for (size_t byte = 0; byte < BYTES; byte++) {
            CHECK((given[byte] > 0) == (kept[byte] > 0));
            twice |= given[byte] > 1;
        }
        CHECK_EQUAL(wr_strided_self_overlap(view.element_size, view.rank, view.shape, view.strides),
                    twice ? WR_OVERLAPPING : WR_DISJOINT);
    }
}

static void overlap_is_exact_and_covering_is_safe(void)
{
    rng random = {2};
    for (unsigned round = 0; round < tap_cases(30000); round++) {
        int in_a[BYTES] = {0};
        int in_b[BYTES] = {0};
        const weir_view view_a = random_view(&random, in_a);
        const weir_view view_b = random_view(&random, in_b);
        const wr_region a = wr_region_of_view(&view_a);
        const wr_region b = wr_region_of_view(&view_b);
        bool meet = false;
        bool covered = true;
        int64_t witness;
        for (size_t byte = 0; byte < BYTES; byte++) {
            meet |= in_a[byte] && in_b[byte];
            covered &= in_a[byte] || !in_b[byte];
        }
        tap_context("round %u", round);
        CHECK_EQUAL(wr_regions_overlap(&a, &b, &witness), meet ? WR_OVERLAPPING : WR_DISJOINT);
        CHECK(!meet || (in_a[witness] && in_b[witness]));
        CHECK(covered || !wr_region_covers(&a, &b));
    }
}

static void huge_interleaved_regions_are_decided(void)
{
    const int64_t shape[] = {1000000, 1000000};
    const int64_t strides[] = {INT64_C(1) << 30, 128};
    const wr_region keys = wr_region_strided(0, 64, 2, shape, strides);
    const wr_region values = wr_region_strided(64, 64, 2, shape, strides);
    const wr_region late = wr_region_strided(65, 64, 2, shape, strides);
    const wr_region some = wr_region_strided(1280, 32, 2, (int64_t[]){500, 7}, strides);
    CHECK_EQUAL(wr_regions_overlap(&keys, &values, NULL), WR_DISJOINT);
    CHECK_EQUAL(wr_regions_overlap(&keys, &late, NULL), WR_OVERLAPPING);
    CHECK(wr_region_covers(&keys, &keys) && wr_region_covers(&keys, &some));
}

static void a_region_with_too_many_axes_is_widened(void)
{
    wr_region region = {0, 1};
    for (int64_t axis = 0, stride = 2; axis <= WEIR_MAX_RANK; axis++, stride *= 3)
        wr_region_repeat(&region, 2, stride);
    const wr_region gap = {1, 1};
    CHECK_EQUAL(wr_regions_overlap(&region, &gap, NULL), WR_MAY_OVERLAP);
    CHECK(!wr_region_covers(&region, &gap));
}

int main(void)
{
    RUN(a_region_has_the_bytes_of_its_view);
    RUN(overlap_is_exact_and_covering_is_safe);
    RUN(huge_interleaved_regions_are_decided);
    RUN(a_region_with_too_many_axes_is_widened);
    return tap_finish();
}
