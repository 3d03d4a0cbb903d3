/* The source of the kernels that convert, run on the CPU. */
#include "backends/gpu/kernels/convert_arguments.h"
#include "hal/copy/convert.h"
#include "tests/convert/reference.h"
#include "tests/kernels/emulator.h"
#include "tests/support/tap.h"

#include <sys/mman.h>

enum {
    ROOM = 2 << 20, /* For each operand. */
    MAX_ITEMS = 400,
    MAX_VIEWS = 3
};

/* The destination, the source and the factors, of which a kernel may touch only what is allowed. */
static _Alignas(64) unsigned char memory[3][ROOM];
static unsigned char allowed[3][ROOM];

static emulator run_kernels(const weir_descriptor_move *move, weir_descriptor descriptor)
{
    emulator machine = {.watched = memory[0], .allowed = allowed[0], .size = sizeof memory};
    const wr_kernels kernels = emulator_kernels(&machine, 2);
    descriptor.version = WEIR_DESCRIPTOR_VERSION;
    descriptor.move_count = 1;
    descriptor.moves = move;
    CHECK_OK(wr_kernels_copy(&kernels, NULL, &descriptor));
    return machine;
}

/* A move of one item, between the starts of the first two memories, with no axes yet. */
static weir_descriptor_move move_of(const weir_conversion *types)
{
    wr_conversion conversion;
    CHECK_OK(wr_conversion_init(&conversion, types));
    return (weir_descriptor_move){.kind = WEIR_DESCRIPTOR_CONVERT,
                                  .alignment = 16,
                                  .count = 1,
                                  .view_count = 1,
                                  .extent =
                                      GREATER(conversion.types.dst_size, conversion.types.src_size),
                                  .dst.address = (uintptr_t)memory[0],
                                  .src.address = (uintptr_t)memory[1],
                                  .conversion = conversion.types};
}

static void check_pair(void *unused, const weir_conversion *types, const unsigned char *inputs,
                       size_t count)
{
    weir_descriptor_move move = move_of(types);
    (void)unused;
    move.axes[move.rank++] =
        (weir_descriptor_axis){(int64_t)count, move.conversion.dst_size, move.conversion.src_size};
    memcpy(memory[1], inputs, count * move.conversion.src_size);
    run_kernels(&move, (weir_descriptor){0});
    check_converted(types, inputs, memory[0], count);
}

static void every_pair_matches_the_reference(void)
{
    memset(allowed, 1, sizeof allowed);
    for_each_conversion(check_pair, NULL);
}

static int64_t *stride_of(weir_descriptor_axis *axis, int operand)
{
    return operand == 0   ? &axis->dst_stride
           : operand == 1 ? &axis->src_stride
                          : &axis->scale_stride;
}

/* Gives an operand its strides. Returns its size, and gives the offset of its first element. */
static int64_t lay_out(rng *random, weir_descriptor_move *move, int operand, int64_t size,
                       bool tidy, int64_t *out_origin)
{
    const uint32_t first = operand > 0 && rng_chance(random, 60) ? rng_below(random, 4) : 0;
    *out_origin = 0;
    for (uint32_t i = 0; i < move->rank; i++) {
        weir_descriptor_axis *axis = &move->axes[(first + i) % move->rank];
        int64_t *stride = stride_of(axis, operand);
        if (operand > 0 && rng_chance(random, operand == 2 ? 50 : 5))
            continue;
        if (!tidy && rng_chance(random, 30))
            size += operand == 2 ? 4 : rng_between(random, 1, 8);
        *stride = size;
        if (operand > 0 && !tidy && rng_chance(random, 20)) {
            *out_origin += size * (axis->count - 1);
            *stride = -size;
        }
        size *= axis->count;
    }
    return (size + 15) / 16 * 16;
}

static void add_axes(rng *random, weir_descriptor_move *move, int64_t elements, bool tidy)
{
    for (uint32_t rank = rng_below(random, 4) + rng_chance(random, 90);
         move->rank < rank && elements > 1;) {
        const int64_t most = move->rank + 1 == rank ? elements : LESSER(elements, 200);
        int64_t count = rng_between(random, 2, most);
        if (count > 8 && rng_chance(random, tidy ? 90 : 30))
            count -= count % (rng_chance(random, 80) ? 8 : 4);
        move->axes[move->rank++] = (weir_descriptor_axis){count};
        elements /= count;
    }
}

typedef struct page_lists {
    int32_t entries[MAX_ITEMS];
    uint64_t views[MAX_VIEWS];
} page_lists;

static void make_paged(rng *random, const weir_descriptor_move *move, weir_descriptor_side *side,
                       int64_t size, page_lists *lists)
{
    const bool repeats = move->order == WEIR_ORDER_LAST_WINS;
    for (int64_t i = 0; i < move->count; i++)
        lists->entries[i] =
            (int32_t)(repeats ? rng_between(random, -1, move->count - 1) : move->count - 1 - i);
    for (int64_t view = 0; view < move->view_count; view++)
        lists->views[view] = (uint64_t)(view * move->count * size);
    const size_t bytes = (size_t)move->count * sizeof *lists->entries;
    side->table = (weir_descriptor_list){lists->entries, bytes < 900 ? bytes : 0};
    side->pages = (weir_descriptor_pages){
        {lists->views, sizeof lists->views}, 0, 1, move->count, 1, size, 0, sizeof(int32_t)};
}

static weir_descriptor_move random_move(rng *random, const weir_conversion *types)
{
    static page_lists lists[2];
    static _Alignas(16) unsigned char scratch[MAX_ITEMS * WEIR_DESCRIPTOR_ITEM_SCRATCH];
    weir_descriptor_move move = move_of(types);
    const bool tidy = rng_chance(random, 65);
    if (rng_chance(random, 40)) {
        move.placement = WEIR_PLACE_PAGES;
        move.order = rng_chance(random, 50) ? WEIR_ORDER_LAST_WINS : WEIR_ORDER_ANY;
        move.count = rng_between(random, 1, MAX_ITEMS >> rng_below(random, 3) * 4);
        move.view_count = rng_between(random, 1, MAX_VIEWS);
        move.scratch = (uintptr_t)scratch;
    }
    add_axes(random, &move, 40000 / move.count / move.view_count, tidy);
    for (int operand = 0; operand < 2; operand++) {
        weir_descriptor_side *side = operand == 0 ? &move.dst : &move.src;
        int64_t origin;
        const int64_t size =
            lay_out(random, &move, operand, wr_extent_on(&move, operand == 0), tidy, &origin);
        side->address +=
            (uint64_t)origin + (tidy ? 0 : rng_below(random, 3) << rng_below(random, 4));
        while (side->address % move.alignment != 0)
            move.alignment /= 2;
        if (move.placement == WEIR_PLACE_PAGES)
            make_paged(random, &move, side, size, &lists[operand]);
    }
    if (rng_chance(random, 60)) {
        int64_t origin;
        move.conversion.view_stride = lay_out(random, &move, 2, sizeof(float), tidy, &origin);
        move.conversion.scale = (uintptr_t)memory[2] + (uint64_t)origin;
        move.conversion.scales = true;
    }
    return move;
}

/* Calls `visit` for each element of each item that moves, in order. */
static void walk(const weir_descriptor_move *move, const weir_conversion *types,
                 void (*visit)(const weir_conversion *, void *dst, void *src, float *factor))
{
    for (int64_t i = 0; i < move->count * move->view_count; i++) {
        const int64_t view = i / move->count;
        wr_item item;
        if (wr_item_locate(move, i % move->count, &item) != WR_ITEM_MOVES)
            continue;
        for (int64_t number = 0; number < wr_block_size(move) / move->extent; number++) {
            uint64_t at[] = {item.dst + wr_view_base(&move->dst, view),
                             item.src + wr_view_base(&move->src, view),
                             move->conversion.scale +
                                 (uint64_t)(view * move->conversion.view_stride)};
            int64_t rest = number;
            for (uint32_t axis = 0; axis < move->rank; rest /= move->axes[axis++].count)
                for (int operand = 0; operand < 3; operand++)
                    at[operand] +=
                        (uint64_t)(rest % move->axes[axis].count *
                                   *stride_of(&(weir_descriptor_axis[]){move->axes[axis]}[0],
                                              operand));
            visit(types, wr_pointer(at[0]), wr_pointer(at[1]), wr_pointer(at[2]));
        }
    }
}

static void allow(const void *at, size_t size)
{
    memset((unsigned char *)allowed + ((const unsigned char *)at - (unsigned char *)memory), 1,
           size);
}

static void convert_naively(const weir_conversion *types, void *dst, void *src, float *factor)
{
    allow(dst, weir_type_size(types->dst_type));
    allow(src, weir_type_size(types->src_type));
    if (factor)
        allow(factor, sizeof *factor);
    reference_convert(types, factor, src, dst);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a visitor. */
static void unify(const weir_conversion *types, void *dst, void *src, float *factor)
{
    (void)src;
    (void)factor;
    unify_nans(types->dst_type, dst, 1);
}

static unsigned char before[ROOM];

static void fill_memory(void)
{
    rng random = {1};
    rng_fill(&random, before, ROOM);
    rng_fill(&random, memory[1], ROOM);
    random_factors(&random, memory[2], ROOM / sizeof(float));
}

static emulator check_move(const weir_descriptor_move *move, const weir_conversion *types,
                           weir_descriptor descriptor)
{
    static unsigned char expected[ROOM];
    memset(allowed, 0, sizeof allowed);
    memcpy(memory[0], before, ROOM);
    walk(move, types, convert_naively);
    memcpy(expected, memory[0], ROOM);
    memcpy(memory[0], before, ROOM);
    const emulator machine = run_kernels(move, descriptor);
    walk(move, types, unify);
    CHECK_BYTES(memory[0], expected, ROOM);
    return machine;
}

static void moves_of_any_layout_touch_only_their_elements(void)
{
    unsigned launches[WR_KERNEL_COUNT] = {0};
    fill_memory();
    for (unsigned seed = 0; seed < GREATER(tap_cases(500), 50); seed++) {
        tap_context("seed %u", seed);
        rng random = {seed};
        const weir_conversion types = random_conversion(&random);
        const weir_descriptor_move move = random_move(&random, &types);
        const emulator machine = check_move(
            &move, &types, (weir_descriptor){.max_multiprocessors = seed % 5 == 0 ? 2 : 0});
        for (size_t kernel = 0; kernel < WR_KERNEL_COUNT; kernel++)
            launches[kernel] += machine.launches[kernel];
    }
    CHECK(launches[WR_KERNEL_CONVERT] > 0 && launches[WR_KERNEL_CONVERT_TILES] > 0 &&
          launches[WR_KERNEL_CONVERT_PATCHES] > 0);
}

static void rows_of_odd_length_go_in_patches(void)
{
    fill_memory();
    for (unsigned seed = 0; seed < tap_cases(150); seed++) {
        tap_context("seed %u", seed);
        rng random = {seed};
        const weir_conversion types = random_conversion(&random);
        weir_descriptor_move move = move_of(&types);
        const int64_t dst = move.conversion.dst_size, src = move.conversion.src_size;
        const int64_t width = rng_between(&random, 32, 300) | 1, step = 1 + seed % 2;
        move.axes[move.rank++] = (weir_descriptor_axis){width, dst, step * src};
        move.axes[move.rank++] = (weir_descriptor_axis){rng_between(&random, 8, 40),
                                                        (width + 2) * dst, width * step * src};
        move.dst.address += (uint64_t)dst;
        move.src.address += (uint64_t)src;
        move.alignment = (uint32_t)LESSER(dst, src);
        if (seed % 3 != 0) {
            move.axes[seed % 3 - 1].scale_stride = sizeof(float);
            move.conversion.scale = (uintptr_t)memory[2];
            move.conversion.scales = true;
        }
        const emulator machine = check_move(&move, &types, (weir_descriptor){0});
        CHECK_EQUAL(machine.launches[WR_KERNEL_CONVERT_PATCHES], move.extent <= 4);
    }
}

static weir_status note_first(void *first, void *stream, const weir_backend_launch *launch)
{
    wr_convert_arguments *arguments = first;
    (void)stream;
    if (arguments->tasks == 0)
        memcpy(arguments, launch->arguments[0], sizeof *arguments);
    return WEIR_OK;
}

static weir_descriptor_move matrix(weir_type dst, weir_type src, int64_t side, bool transposed)
{
    weir_descriptor_move move = move_of(&(weir_conversion){sizeof(weir_conversion), 0, dst, src});
    const int64_t to = move.conversion.dst_size;
    const int64_t from = move.conversion.src_size;
    move.rank = transposed ? 2 : 1;
    move.axes[0] = transposed ? (weir_descriptor_axis){side, to, from * side}
                              : (weir_descriptor_axis){side * side, to, from};
    move.axes[1] = (weir_descriptor_axis){side, to * side, from};
    return move;
}

static void check_widths(weir_descriptor_move move, uint32_t dst_bytes, uint32_t src_bytes)
{
    wr_convert_arguments first = {0};
    const wr_kernels kernels = {.device = &first, .launch = note_first, .multiprocessors = 100};
    CHECK_OK(wr_kernels_copy(
        &kernels, NULL,
        &(weir_descriptor){WEIR_DESCRIPTOR_VERSION, .move_count = 1, .moves = &move}));
    CHECK_EQUAL(first.dst_access.bytes, dst_bytes);
    CHECK_EQUAL(first.src_access.bytes, src_bytes);
}

static void aligned_elements_go_in_vectors(void)
{
    check_widths(matrix(WEIR_F8E4M3FN, WEIR_BF16, 4096, false), 8, 16);
    check_widths(matrix(WEIR_F32, WEIR_BF16, 4096, false), 16, 8);
    check_widths(matrix(WEIR_F16, WEIR_BF16, 4095, false), 16, 16);
    check_widths(matrix(WEIR_BF16, WEIR_F32, 4096, true), 16, 16);
    check_widths(matrix(WEIR_BF16, WEIR_F32, 4095, true), 2, 4);
}

static void a_rate_is_kept(void)
{
    memset(allowed, 1, sizeof allowed);
    for (int transposed = 0; transposed < 2; transposed++) {
        const weir_descriptor_move move = matrix(WEIR_F16, WEIR_F32, 256, transposed);
        const emulator machine = run_kernels(
            &move, (weir_descriptor){.max_multiprocessors = 1, .max_bytes_per_second = 10000000});
        const double share = (double)machine.longest_block / 100 / (double)wr_block_size(&move);
        CHECK(share > 0.999 && share < 1.01);
    }
}

/* Only the blocks at the ends of each launch run, so few pages are ever touched. */
static void more_elements_than_32_bits_count(void)
{
    const int64_t side = 66000;
    const size_t count = (size_t)(side * side);
    unsigned char *src = mmap(NULL, 2 * count, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (src == MAP_FAILED)
        tap_skip("there is not enough address space");
    for (int transposed = 0; transposed < 2; transposed++) {
        weir_descriptor_move move = matrix(WEIR_F8E4M3FN, WEIR_U8, side, transposed);
        emulator machine = {.ends_only = true};
        const wr_kernels kernels = emulator_kernels(&machine, 2);
        move.src.address = (uintptr_t)src;
        move.dst.address = (uintptr_t)src + count;
        src[0] = src[count - 1] = (unsigned char)(1 + transposed);
        CHECK_OK(wr_kernels_copy(
            &kernels, NULL,
            &(weir_descriptor){WEIR_DESCRIPTOR_VERSION, .move_count = 1, .moves = &move}));
        CHECK_EQUAL(src[count], 0x38 + 8 * transposed);
        CHECK_EQUAL(src[2 * count - 1], 0x38 + 8 * transposed);
    }
    munmap(src, 2 * count);
}

int main(void)
{
    RUN(every_pair_matches_the_reference);
    RUN(moves_of_any_layout_touch_only_their_elements);
    RUN(rows_of_odd_length_go_in_patches);
    RUN(aligned_elements_go_in_vectors);
    RUN(a_rate_is_kept);
    RUN(more_elements_than_32_bits_count);
    return tap_finish();
}
