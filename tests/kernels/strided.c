/* The GPU kernels on single blocks, and the delay kernel. */
#include "backends/gpu/kernels/launcher.h"
#include "tests/kernels/blocks.h"
#include "tests/support/tap.h"

#include <math.h>
#include <sys/mman.h>

static void check_block(trial *test, block *shape)
{
    if (rng_chance(&test->random, 30))
        test->descriptor.max_multiprocessors = 1 + rng_below(&test->random, 3);
    place_once(test, shape);
    trial_check(test, &shape->move, 1);
}

static void small_blocks_match_a_naive_copy(void)
{
    for (unsigned seed = 0; seed < tap_cases(400); seed++) {
        trial test;
        trial_begin(&test, seed);
        block shape = random_block(&test.random, INT64_C(1) << rng_below(&test.random, 15));
        check_block(&test, &shape);
    }
}

static void large_blocks_match_a_naive_copy(void)
{
    unsigned tiled = 0;
    const unsigned cases = tap_cases(250);
    for (unsigned seed = 0; seed < cases; seed++) {
        trial test;
        trial_begin(&test, seed);
        block shape = random_block(&test.random, rng_between(&test.random, 150000, 280000));
        check_block(&test, &shape);
        tiled += test.machine.launches[WR_KERNEL_TILES];
    }
    CHECK(tiled >= cases / 4);
}

static block transpose_of(int64_t size, int64_t rows, int64_t columns)
{
    const wr_span span = {0, size * rows * columns};
    const weir_descriptor_move move = {
        .alignment = (uint32_t)size,
        .count = 1,
        .view_count = 1,
        .extent = size,
        .rank = 2,
        .axes = {{rows, size, size * columns}, {columns, size * rows, size}},
    };
    return (block){move, span, span};
}

/* A dense permutation, whose extents are often those of vectors and of three channels. */
static block random_permutation(rng *random, int64_t unit, int64_t bytes)
{
    weir_descriptor_move move = {
        .alignment = (uint32_t)unit, .count = 1, .view_count = 1, .extent = unit};
    const uint32_t rank = rng_chance(random, 50) ? 2 : 3 + rng_below(random, 4);
    int64_t size = unit;
    for (; move.rank < rank; size *= move.axes[move.rank++].count) {
        const double even = pow((double)bytes / (double)size, 1.0 / (rank - move.rank));
        int64_t count = 2 + (int64_t)(even * (double)rng_between(random, 4, 16) / 10);
        if (rng_chance(random, 60))
            count += -count & ((INT64_C(1) << rng_below(random, 5)) - 1);
        move.axes[move.rank] = (weir_descriptor_axis){rng_chance(random, 15) ? 3 : count, size};
    }
    for (int64_t stride = unit; stride < size;) {
        weir_descriptor_axis *axis = &move.axes[rng_below(random, rank)];
        if (axis->src_stride == 0 && (stride > unit || axis != move.axes)) {
            axis->src_stride = stride;
            stride *= axis->count;
        }
    }
    return (block){move, {0, size}, {0, size}};
}

static void permutations_reach_every_kernel_for_planes(void)
{
    unsigned launches[WR_KERNEL_COUNT] = {0};
    for (unsigned seed = 0; seed < GREATER(tap_cases(1200), 1200); seed++) {
        trial test;
        trial_begin(&test, seed);
        block shape = random_permutation(&test.random, INT64_C(1) << seed % 5,
                                         INT64_C(512) << rng_below(&test.random, 10));
        if (shape.dst.end > 1 << 20)
            continue;
        place_once(&test, &shape);
        trial_check(&test, &shape.move, 1);
        for (size_t kernel = 0; kernel < WR_KERNEL_COUNT; kernel++)
            launches[kernel] += test.machine.launches[kernel];
    }
    for (size_t kernel = WR_KERNEL_PATCHES; kernel < WR_KERNEL_COUNT; kernel++) {
        tap_context("%s", wr_kernel_name(kernel));
        CHECK(launches[kernel] > 0);
    }
}

/* Rows that begin anywhere, in blocks that are cut along both coordinates. */
static void long_ragged_rows_are_transposed(void)
{
    for (unsigned seed = 0; seed < GREATER(tap_cases(24), 4); seed++) {
        trial test;
        trial_begin(&test, seed);
        const int64_t unit = INT64_C(1) << seed % 4;
        block shape = transpose_of(unit, rng_between(&test.random, 512, 700) * 2 + 1,
                                   rng_between(&test.random, 150, 300) * 2 / unit | 1);
        place_once(&test, &shape);
        trial_check(&test, &shape.move, 1);
        CHECK_EQUAL(test.machine.launches[WR_KERNEL_TRANSPOSE + seed % 4], 1);
    }
}

static void fills_repeat_their_pattern(void)
{
    for (unsigned seed = 0; seed < tap_cases(400); seed++) {
        trial test;
        trial_begin(&test, seed);
        block shape = random_block(&test.random, rng_between(&test.random, 1, 10000));
        make_pattern(&test.random, &shape, WEIR_DESCRIPTOR_FILL);
        check_block(&test, &shape);
    }
}

static void many_moves_share_few_launches(void)
{
    enum {
        MOVES = 60
    };
    static weir_descriptor_move moves[MOVES];
    for (unsigned seed = 0; seed < tap_cases(10); seed++) {
        trial test;
        trial_begin(&test, seed);
        test.descriptor.max_multiprocessors = seed % 3;
        for (size_t at = 0; at < MOVES; at++) {
            block shape = random_block(&test.random, rng_between(&test.random, 1, 3000));
            if (rng_chance(&test.random, 30))
                make_pattern(&test.random, &shape, WEIR_DESCRIPTOR_FILL);
            place_once(&test, &shape);
            moves[at] = shape.move;
        }
        trial_check(&test, moves, MOVES);
        CHECK(test.machine.launches[WR_KERNEL_GENERAL] <= MOVES / 10);
    }
}

static void a_rate_sets_the_time(void)
{
    enum {
        NS_PER_BYTE = 4
    };
    for (int64_t size = 4; size <= 1024; size *= 256) {
        trial test;
        trial_begin(&test, 0);
        block shape = transpose_of(size, 4096 / size, 128);
        shape.move.alignment = 4;
        test.descriptor.max_multiprocessors = 1;
        test.descriptor.max_bytes_per_second = 1000000000 / NS_PER_BYTE;
        place_once(&test, &shape);
        trial_check(&test, &shape.move, 1);
        CHECK_EQUAL(test.machine.launches[WR_KERNEL_TILES], size == 4);
        const double share =
            (double)test.machine.longest_block / NS_PER_BYTE / (double)shape.dst.end;
        CHECK(share > 0.999 && share < 1.01);
    }
}

static weir_status note_blocks(void *blocks, void *stream, const weir_backend_launch *launch)
{
    (void)stream;
    *(uint32_t *)blocks = launch->grid[0];
    return WEIR_OK;
}

/* The blocks of a launch that copies pages of `size` bytes, `total` in all. */
static uint32_t blocks_for(uint32_t flags, int64_t size, int64_t total, uint32_t cap)
{
    uint32_t blocks = 0;
    const wr_kernels kernels = {.device = &blocks, .launch = note_blocks, .multiprocessors = 100};
    const weir_descriptor_side side = {
        .pages = {{&blocks}, .span = 1, .limit = total, .group = 1, .outer_stride = size}};
    const weir_descriptor_move move = {.placement = WEIR_PLACE_PAGES,
                                       .alignment = 16,
                                       .count = total / size,
                                       .view_count = 1,
                                       .extent = size,
                                       .dst = side,
                                       .src = side};
    CHECK_OK(wr_kernels_copy(
        &kernels, NULL,
        &(weir_descriptor){WEIR_DESCRIPTOR_VERSION, flags, cap, 1, .moves = &move}));
    return blocks;
}

static void launches_over_the_bus_leave_room(void)
{
    CHECK(blocks_for(0, 4096, 16 << 20, 0) >= 100);
    CHECK_EQUAL(blocks_for(WEIR_DESCRIPTOR_REMOTE_SRC, 4096, 16 << 20, 0), 4);
    CHECK_EQUAL(blocks_for(WEIR_DESCRIPTOR_REMOTE_DST, 1024, 8 << 20, 0), 4);
    CHECK_EQUAL(blocks_for(WEIR_DESCRIPTOR_REMOTE_DST, 1024, 16 << 20, 0), 3);
    CHECK_EQUAL(blocks_for(WEIR_DESCRIPTOR_REMOTE_DST, 4096, 16 << 20, 0), 2);
    CHECK_EQUAL(blocks_for(WEIR_DESCRIPTOR_REMOTE_DST, 4096, 16 << 20, 7), 7);
}

/* Only the blocks at the ends of each launch run, so few pages are ever touched. */
static void check_huge(block shape, uint32_t block_limit, wr_kernel kernel)
{
    const size_t size = (size_t)WR_MAX(shape.dst.end, shape.src.end);
    unsigned char *src = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (src == MAP_FAILED)
        tap_skip("no room to map %zu bytes", 2 * size);
    unsigned char *dst = src + size;
    src[0] = 1;
    src[shape.src.end - 1] = 2;
    shape.move.dst.address = (uintptr_t)dst;
    shape.move.src.address = (uintptr_t)src;

    emulator machine = {.ends_only = true};
    const wr_kernels kernels = emulator_kernels(&machine, 1 << 20); /* A task for each block. */
    const weir_descriptor descriptor = {WEIR_DESCRIPTOR_VERSION, 0, block_limit, 1,
                                        .moves = &shape.move};
    CHECK_OK(wr_kernels_copy(&kernels, NULL, &descriptor));
    CHECK(machine.launches[kernel] > 0);
    CHECK_EQUAL(dst[0], 1);
    CHECK_EQUAL(dst[shape.dst.end - 1], 2);
    munmap(src, 2 * size);
}

static void more_than_32_bits_of_elements(void)
{
    check_huge(transpose_of(1, 65537, 65539), 1 << 20, WR_KERNEL_TILES);
    check_huge(transpose_of(1, 131072, 131519), 0, WR_KERNEL_TRANSPOSE);
    check_huge(transpose_of(1, 3, INT64_C(1) << 32), 0, WR_KERNEL_TILES);

    const int64_t size = (INT64_C(1) << 34) + 4099;
    block extent = {
        {.alignment = 1, .count = 1, .view_count = 1, .extent = size}, {0, size}, {0, size}};
    check_huge(extent, 0, WR_KERNEL_GENERAL);
    extent.move.rank = 1;
    extent.move.axes[0] = (weir_descriptor_axis){2, size + 1, size};
    extent.dst.end = 2 * size + 1;
    extent.src.end = 2 * size;
    check_huge(extent, 0, WR_KERNEL_GENERAL);
}

static void huge_serial_items_are_refused(void)
{
    emulator machine = {0};
    const wr_kernels kernels = emulator_kernels(&machine, 1);
    weir_descriptor_move move = transpose_of(1, 65536, 65536).move;
    move.placement = WEIR_PLACE_OFFSETS;
    move.order = WEIR_ORDER_SERIAL;
    const weir_descriptor descriptor = {
        .version = WEIR_DESCRIPTOR_VERSION, .move_count = 1, .moves = &move};
    CHECK_FAILS(wr_kernels_copy(&kernels, NULL, &descriptor), WEIR_UNSUPPORTED,
                "4294967296 accesses");
}

static void divisors_are_exact(void)
{
    rng random = {1};
    for (unsigned at = 0; at < tap_cases(100000); at++) {
        const uint32_t value = 1 + (rng_below(&random, WR_MAX_INDEX) >> at % 31);
        const wr_divisor divisor = wr_divisor_of(value);
        const uint32_t multiple = WR_MAX_INDEX / value * value;
        for (uint64_t number = multiple - 1; number <= multiple; number++)
            CHECK_EQUAL(((number * divisor.multiplier >> 32) + number) >> divisor.shift,
                        number / value);
    }
}

static void the_delay_ends_by_flag_or_by_time(void)
{
    emulator machine = {0};
    const wr_kernels kernels = emulator_kernels(&machine, 1);
    uint32_t flag = 1;
    CHECK_OK(wr_kernels_delay(&kernels, NULL, &flag, UINT64_MAX));
    CHECK_EQUAL(machine.longest_block, 0);
    flag = 0;
    CHECK_OK(wr_kernels_delay(&kernels, NULL, &flag, 50000));
    CHECK_EQUAL(machine.longest_block, 50000);
}

static void another_version_is_refused(void)
{
    emulator machine = {0};
    const wr_kernels kernels = emulator_kernels(&machine, 1);
    CHECK_FAILS(wr_kernels_copy(&kernels, NULL, &(weir_descriptor){.version = 99}),
                WEIR_UNSUPPORTED, "not 99");
}

int main(void)
{
    RUN(small_blocks_match_a_naive_copy);
    RUN(large_blocks_match_a_naive_copy);
    RUN(permutations_reach_every_kernel_for_planes);
    RUN(long_ragged_rows_are_transposed);
    RUN(fills_repeat_their_pattern);
    RUN(many_moves_share_few_launches);
    RUN(a_rate_sets_the_time);
    RUN(launches_over_the_bus_leave_room);
    RUN(more_than_32_bits_of_elements);
    RUN(huge_serial_items_are_refused);
    RUN(divisors_are_exact);
    RUN(the_delay_ends_by_flag_or_by_time);
    RUN(another_version_is_refused);
    return tap_finish();
}
