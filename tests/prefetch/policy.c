/* What a prefetcher uploads, and when. It decides as it enqueues, so the counts are exact. */
#include "tests/prefetch/rig.h"
#include "tests/support/random.h"

#define KIB ((size_t)1024)

static prefetch_rig start_with(size_t memory, size_t count, size_t size)
{
    weir_device *host = open_device("host");
    prefetch_rig r = rig_start(host, memory);
    weir_device_release(host);
    while (r.item_count < count)
        rig_add(&r, size);
    return r;
}

/* Goes through an order, which NULL makes that of the numbers, and returns what that cost. */
static weir_prefetcher_info go_through(const prefetch_rig *r, const size_t *order, size_t count,
                                       size_t passes)
{
    const weir_prefetcher_info before = rig_info(r);
    for (size_t i = 0; i < passes * count; i++)
        rig_use(r, order ? order[i % count] : i % count);
    const weir_prefetcher_info after = rig_info(r);
    return (weir_prefetcher_info){.bytes_uploaded = after.bytes_uploaded - before.bytes_uploaded,
                                  .misses = after.misses - before.misses};
}

static void expect_numbers(const prefetch_rig *r)
{
    size_t order[256];
    for (size_t i = 0; i < r->item_count; i++)
        order[i] = i;
    CHECK_OK(weir_prefetcher_expect(r->prefetcher, order, r->item_count));
}

static void an_expected_loop_never_misses_and_what_fits_stays(void)
{
    const prefetch_rig r = start_with(10 * KIB, 32, KIB);
    expect_numbers(&r);
    CHECK_EQUAL(go_through(&r, NULL, 32, 1).misses, 0);
    const weir_prefetcher_info cost = go_through(&r, NULL, 32, 100); /* Past the history's end. */
    CHECK_EQUAL(cost.misses, 0);
    CHECK_EQUAL(cost.bytes_uploaded, 100 * (32 - 8) * KIB);
    rig_finish(&r);
}

static void residents_are_spread_through_the_order(void)
{
    const prefetch_rig r = start_with(10 * KIB, 32, KIB);
    size_t order[32];
    for (size_t i = 0; i < 32; i++)
        order[i] = i * 13 % 32;
    go_through(&r, order, 32, 3);
    for (size_t first = 0; first < 32; first += 4) {
        size_t residents = 0;
        for (size_t i = first; i < first + 4; i++)
            residents += rig_use(&r, order[i]) < 8 * KIB;
        CHECK_EQUAL(residents, 1);
    }
    rig_finish(&r);
}

static void everything_that_fits_is_uploaded_once(void)
{
    const prefetch_rig r = start_with(8 * KIB, 8, KIB);
    expect_numbers(&r);
    go_through(&r, NULL, 8, 5);
    CHECK_EQUAL(rig_info(&r).bytes_uploaded, 8 * KIB);
    rig_finish(&r);
}

static void a_wrong_expectation_is_put_right(void)
{
    const prefetch_rig r = start_with(6 * KIB, 16, KIB);
    size_t order[12];
    for (size_t i = 0; i < WR_COUNT(order); i++)
        order[i] = 15 - i;
    expect_numbers(&r);
    go_through(&r, order, WR_COUNT(order), 3);
    const weir_prefetcher_info cost = go_through(&r, order, WR_COUNT(order), 4);
    CHECK_EQUAL(cost.misses, 0);
    CHECK_EQUAL(cost.bytes_uploaded, 4 * (12 - 4) * KIB);
    rig_finish(&r);
}

static void an_item_that_is_shared_stays_and_misleads_nothing(void)
{
    const prefetch_rig r = start_with(3 * KIB, 7, KIB);
    const size_t order[] = {1, 0, 2, 0, 3, 0, 4, 0, 5, 5, 0, 6};
    go_through(&r, order, WR_COUNT(order), 3);
    const weir_prefetcher_info cost = go_through(&r, order, WR_COUNT(order), 4);
    CHECK_EQUAL(cost.misses, 0);
    CHECK_EQUAL(cost.bytes_uploaded, 4 * 6 * KIB);
    rig_finish(&r);
}

/* As when an encoder runs once, and a decoder then takes over. */
static void residents_follow_a_change_of_loop(void)
{
    const prefetch_rig r = start_with(10 * KIB, 32, KIB);
    size_t decoder[16];
    for (size_t i = 0; i < 16; i++)
        decoder[i] = 16 + i;
    go_through(&r, NULL, 16, 8);
    go_through(&r, decoder, 16, 40);
    CHECK_EQUAL(go_through(&r, decoder, 16, 4).bytes_uploaded, 4 * (16 - 8) * KIB);
    rig_finish(&r);
}

static void a_giant_stays_so_that_the_ring_is_small(void)
{
    prefetch_rig r = start_with(24 * KIB, 32, KIB);
    rig_add(&r, 16 * KIB);
    expect_numbers(&r);
    go_through(&r, NULL, 33, 1);
    const weir_prefetcher_info cost = go_through(&r, NULL, 33, 3);
    CHECK_EQUAL(cost.misses, 0);
    CHECK_EQUAL(cost.bytes_uploaded, 3 * (32 - 5) * KIB);
    rig_finish(&r);
}

/* With room for two of the largest, the next upload is enqueued before this item's work is. */
static void no_mix_of_sizes_stalls_the_ring(void)
{
    for (unsigned seed = 0; seed < tap_cases(40); seed++) {
        rng random = {seed};
        tap_context("seed %u", seed);
        prefetch_rig r = start_with(8 * KIB + rng_below(&random, 8 * KIB), 0, 0);
        while (r.item_count < 24)
            rig_add(&r, 1 + rng_below(&random, 4 * KIB));
        expect_numbers(&r);
        for (size_t i = 0; i < 3 * r.item_count; i++) {
            weir_view view;
            const size_t item = i % r.item_count;
            CHECK_OK(weir_prefetcher_acquire_item(r.prefetcher, item, r.stream, &view));
            if (i > 0)
                CHECK_OK(weir_prefetcher_release_item(r.prefetcher, (i - 1) % 24, r.stream));
        }
        CHECK_EQUAL(rig_info(&r).misses, 0);
        rig_finish(&r);
    }
}

/* Each of 8 layers has a shared part, then one of 16 experts, picked at random. */
static void guessing_at_experts_wastes_little(void)
{
    const prefetch_rig r = start_with(16 * KIB, (size_t)8 * 17, KIB);
    rng random = {1};
    expect_numbers(&r);
    uint64_t before = 0;
    for (size_t pass = 0; pass < 200; pass++) {
        before = pass == 100 ? rig_info(&r).bytes_uploaded : before;
        for (size_t layer = 0; layer < 8; layer++) {
            rig_use(&r, 17 * layer);
            rig_use(&r, 17 * layer + 1 + rng_below(&random, 16));
        }
    }
    CHECK(rig_info(&r).bytes_uploaded - before < 100 * 9 * KIB);
    rig_finish(&r);
}

int main(void)
{
    RUN(an_expected_loop_never_misses_and_what_fits_stays);
    RUN(residents_are_spread_through_the_order);
    RUN(everything_that_fits_is_uploaded_once);
    RUN(a_wrong_expectation_is_put_right);
    RUN(an_item_that_is_shared_stays_and_misleads_nothing);
    RUN(residents_follow_a_change_of_loop);
    RUN(a_giant_stays_so_that_the_ring_is_small);
    RUN(no_mix_of_sizes_stalls_the_ring);
    RUN(guessing_at_experts_wastes_little);
    return tap_finish();
}
