/* The router, as a table: which method serves which copy between which places. */
#include "hal/copy/route.h"
#include "tests/support/tap.h"

static const weir_backend_thresholds thresholds = {.batch_extent = 1000,
                                                   .call_extent = 10000,
                                                   .local_extent = 100000,
                                                   .short_extent = 100,
                                                   .packed_copy = 50000,
                                                   .host_copy = 5000};

/* A large copy in extents of 8 bytes, with every means at hand. */
static wr_route_input scattered(wr_place dst, wr_place src)
{
    const unsigned places = dst | src;
    return (wr_route_input){.dst = {dst, 8, 8},
                            .src = {src, 8, 8},
                            .size = 1000000,
                            .extent = 8,
                            .alone = true,
                            .listable = true,
                            .driver_can = true,
                            .owner_can =
                                (places & WR_ON_OTHER_DEVICE) && (places & WR_ON_HOST_SIDE),
                            .kernels = true,
                            .batches = true,
                            .device_staging = 1000000,
                            .thresholds = &thresholds};
}

static wr_route_input with_extent(wr_route_input in, int64_t extent)
{
    in.dst.extent = in.dst.merged_extent = in.src.extent = in.src.merged_extent = extent;
    in.extent = extent;
    return in;
}

/* Kernel, Driver, Host, File, Owner; or staging in deVice or Pinned memory, in capitals if it is
 * laid out like the destination. */
static int letter_of(wr_route_input in)
{
    static const char *const letters[] = {
        [WR_BY_KERNEL] = "KK", [WR_BY_DRIVER] = "DD",  [WR_BY_HOST] = "HH",   [WR_BY_FILE] = "FF",
        [WR_BY_OWNER] = "OO",  [WR_VIA_DEVICE] = "vV", [WR_VIA_PINNED] = "pP"};
    const wr_route route = wr_route_choose(&in);
    return letters[route.method][route.like_dst];
}

/* Rows are destinations and columns sources: local, pinned, pageable, peer, sibling, foreign. */
static void check_places(const char *const *rows, bool contiguous, bool kernels)
{
    for (unsigned dst = 0; dst < 6; dst++) {
        char row[7] = "";
        for (unsigned src = 0; src < 6; src++) {
            wr_route_input in = scattered(1U << dst, 1U << src);
            in = contiguous ? with_extent(in, in.size) : in;
            in.contiguous = contiguous;
            in.kernels = kernels;
            row[src] = (char)letter_of(in);
        }
        tap_context("row %u", dst);
        CHECK_TEXT(row, rows[dst]);
    }
}

static void one_extent(void)
{
    check_places((const char *[]){"DDpDDp", "DHHKOO", "PHHOOO", "DKODDP", "DOODDP", "POOPPP"}, true,
                 true);
}

static void short_extents(void)
{
    check_places((const char *[]){"KKpKpp", "KHHKOO", "PHHOOO", "KKOKPP", "POOPPP", "POOPPP"},
                 false, true);
}

static void short_extents_without_kernels(void)
{
    check_places((const char *[]){"DDPppp", "DHHOOO", "pHHOOO", "POOPPP", "POOPPP", "POOPPP"},
                 false, false);
}

/* Changes the input, and checks the answer to that. */
#define CHECK_WITH(in, change, letter)                                                             \
    do {                                                                                           \
        wr_route_input changed = (in);                                                             \
        changed.change;                                                                            \
        CHECK_EQUAL(letter_of(changed), letter);                                                   \
    } while (0)

static void the_driver_takes_long_extents_over_the_bus(void)
{
    const wr_route_input up = scattered(WR_LOCAL, WR_PINNED);
    CHECK_EQUAL(letter_of(with_extent(up, 999)), 'K');
    CHECK_EQUAL(letter_of(with_extent(up, 1000)), 'D');
    CHECK_WITH(with_extent(up, 9999), batches = false, 'K');
    CHECK_WITH(with_extent(up, 10000), batches = false, 'D');
    CHECK_WITH(with_extent(up, 10000), paced = true, 'K');
    CHECK_WITH(with_extent(up, 10000), listable = false, 'K');
    CHECK_EQUAL(letter_of(with_extent(scattered(WR_LOCAL, WR_PEER), 9999)), 'K');
    CHECK_EQUAL(letter_of(with_extent(scattered(WR_LOCAL, WR_PEER), 10000)), 'D');
}

static void the_host_packs_very_many_tiny_extents(void)
{
    wr_route_input up = scattered(WR_LOCAL, WR_PINNED);
    up.plain = true;
    CHECK_EQUAL(letter_of(up), 'K');
    up.size = 8 << 20;
    CHECK_EQUAL(letter_of(up), 'P');
    CHECK_WITH(up, src.merged_extent = 32, 'K');
    CHECK_WITH(up, listable = false, 'K');
    CHECK_WITH(up, repeats = true, 'K');
    CHECK_WITH(up, staged = true, 'K');
    CHECK_WITH(up, capturing = true, 'K');
}

static void very_many_tiny_pages_are_uploaded_before_they_are_scattered(void)
{
    wr_route_input up = scattered(WR_LOCAL, WR_PINNED);
    up.size = up.src.merged_extent = up.device_staging = 4 << 20;
    up.plain = up.paged = true;
    up.listable = false;
    CHECK_EQUAL(letter_of(up), 'v');
    CHECK_WITH(up, extent = 16, 'K');
    CHECK_WITH(up, paged = false, 'K');
    CHECK_WITH(up, paced = true, 'K');
    CHECK_WITH(up, src.merged_extent = 2 << 20, 'K');
    CHECK_WITH(up, device_staging = 0, 'K');
}

static void short_extents_are_packed_for_a_long_far_side(void)
{
    wr_route_input down = scattered(WR_PINNED, WR_LOCAL);
    CHECK_WITH(down, src.merged_extent = 1000, 'K');
    down.dst.merged_extent = 1000;
    CHECK_EQUAL(letter_of(down), 'V');
    CHECK_WITH(down, size = 49999, 'K');
    CHECK_WITH(down, device_staging = 0, 'K');
    CHECK_WITH(scattered(WR_LOCAL, WR_PINNED), src.merged_extent = 1000, 'v');
}

static void within_a_device_or_the_host(void)
{
    wr_route_input piece = with_extent(scattered(WR_LOCAL, WR_LOCAL), 100000);
    CHECK_EQUAL(letter_of(piece), 'K');
    piece.contiguous = true;
    piece.alone = false;
    CHECK_EQUAL(letter_of(piece), 'D');
    CHECK_WITH(piece, few_blocks = true, 'K');
    CHECK_EQUAL(letter_of(with_extent(piece, 99999)), 'K');
    CHECK_WITH(scattered(WR_PINNED, WR_PINNED), size = 4999, 'K');
    CHECK_WITH(scattered(WR_PINNED, WR_PAGEABLE), size = 4999, 'H');
}

static void without_kernels_the_host_rearranges(void)
{
    wr_route_input up = scattered(WR_LOCAL, WR_PINNED);
    wr_route_input within = scattered(WR_LOCAL, WR_LOCAL);
    up.kernels = within.kernels = false;
    CHECK_WITH(up, src.extent = 800, 'D');
    up.dst.extent = 800;
    CHECK_EQUAL(letter_of(up), 'P');
    CHECK_WITH(up, size = 8 * 32, 'D');
    CHECK_WITH(up, extent = 100, 'D');
    CHECK_WITH(within, src.extent = 800, 'p');
    CHECK_WITH(within, driver_can = false, 'P');
    CHECK_WITH(within, host_memory = true, 'H');
    CHECK_WITH(scattered(WR_LOCAL, WR_SIBLING), capturing = true, 'D');
}

static void lent_memory_is_always_staged(void)
{
    for (unsigned other = WR_LOCAL; other <= WR_FOREIGN; other *= 2) {
        CHECK_EQUAL(letter_of(scattered(WR_LENT, other)), 'P');
        CHECK_EQUAL(letter_of(scattered(other, WR_LENT)), 'p');
    }
}

int main(void)
{
    RUN(lent_memory_is_always_staged);
    RUN(one_extent);
    RUN(short_extents);
    RUN(short_extents_without_kernels);
    RUN(the_driver_takes_long_extents_over_the_bus);
    RUN(the_host_packs_very_many_tiny_extents);
    RUN(very_many_tiny_pages_are_uploaded_before_they_are_scattered);
    RUN(short_extents_are_packed_for_a_long_far_side);
    RUN(within_a_device_or_the_host);
    RUN(without_kernels_the_host_rearranges);
    return tap_finish();
}
