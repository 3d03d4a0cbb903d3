#include "backends/gpu/kernels/patches.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"
#include "hal/base/cpu/item.h"

enum {
    MANY_PLANES = 2048,    /* Too many to give each a block, if they leave most of a warp idle. */
    MAX_OUTER_GRID = 65535 /* Blocks along the second and third dimensions. */
};

/* A row of WR_PATCH_SHAPES. */
typedef struct patch_shape {
    uint8_t unit;
    uint8_t access[2]; /* Bytes at once along x, which are stored, and along y, which are loaded. */
    uint8_t size[2];
    uint8_t threads;
    uint8_t x_threads;
    uint16_t most_kib;
    uint8_t long_extent;
    uint8_t short_row;
} patch_shape;

#define DESCRIBE(unit, load, store, width, height, ...)                                            \
    {unit, {store, load}, {width, height}, __VA_ARGS__},
static const patch_shape shapes[] = {WR_PATCH_SHAPES(DESCRIBE)};

static bool takes_single_units(const patch_shape *shape)
{
    return shape->access[WR_X] == shape->unit && shape->access[WR_Y] == shape->unit;
}

/* Whether a coordinate's side can be accessed as the shape says, and at what stride. */
static bool side_fits(const wr_planes *planes, const patch_shape *shape, int coordinate,
                      int32_t *out_stride)
{
    const wr_coordinate *line = &planes->coordinates[coordinate];
    const uint32_t access = shape->access[coordinate];
    const uint32_t length = shape->size[coordinate];
    const uint32_t bytes = length * shape->unit;
    const int32_t row_stride = wr_first_axis(planes, !coordinate).stride;
    if (access == shape->unit) {
        *out_stride = length > 1 ? line->step : row_stride;
        return line->count >= length;
    }
    if (wr_first_axis(planes, coordinate).count.value % length != 0 || line->step != shape->unit)
        return false;
    if (access == bytes) {
        *out_stride = row_stride;
        return wr_row_bits(planes, coordinate, 1) % access == 0;
    }
    /* Rows are shorter than an access, which then needs them to follow each other. */
    *out_stride = (int32_t)access;
    return line->count == length && row_stride == (int32_t)bytes &&
           wr_row_bits(planes, coordinate, shape->size[!coordinate]) % access == 0;
}

/* Whether patches are the fastest way at any size, and not only while the start counts. */
static bool streams_well(const weir_descriptor_move *move, const patch_shape *shape,
                         const wr_planes *planes)
{
    return (shape->long_extent != 0 && move->extent >= shape->long_extent) ||
           planes->coordinates[WR_X].count <= shape->short_row / shape->unit;
}

/* Short extents are best read with their neighbours along y, unless that splits sectors. */
static uint32_t x_threads_for(const weir_descriptor_move *move, const patch_shape *shape,
                              const wr_planes *planes)
{
    const bool splits_sectors = wr_row_bits(planes, WR_X, 1) % WR_SECTOR != 0;
    const bool unbroken =
        move->extent >= WR_UNBROKEN_EXTENT || (splits_sectors && streams_well(move, shape, planes));
    return unbroken ? shape->threads : shape->x_threads;
}

/* The fewest bits that count so many things, or `most` of them. */
static uint32_t bits_for(uint64_t count, uint32_t most)
{
    uint32_t bits = 0;
    while (1U << bits < WR_MIN(count, most))
        bits++;
    return bits;
}

/* Gives a short coordinate's threads to the other. False if that makes no good grid. */
static bool cover_planes(const patch_shape *shape, uint32_t x_threads, uint64_t plane_count,
                         wr_plane_launch *launch)
{
    wr_patches *patches = &launch->arguments.patches;
    const wr_coordinate *lines = patches->planes.coordinates;
    const uint32_t threads = shape->threads;
    const uint64_t across = lines[WR_X].count / shape->size[WR_X];
    const uint64_t down = wr_divide_up(lines[WR_Y].count, shape->size[WR_Y]);
    patches->x_bits = bits_for(across, threads >> bits_for(down, threads / x_threads));
    patches->y_bits = bits_for(down, threads >> patches->x_bits);
    const uint64_t x_blocks = wr_divide_up(across, UINT64_C(1) << patches->x_bits);
    const uint64_t y_blocks = wr_divide_up(down, UINT64_C(1) << patches->y_bits);
    launch->kernel = (wr_kernel)(WR_KERNEL_PATCHES + (shape - shapes));
    launch->size = sizeof *patches;
    launch->geometry = (wr_geometry){(uint32_t)x_blocks, 1U << (patches->x_bits + patches->y_bits),
                                     .outer_blocks = {(uint32_t)y_blocks, (uint32_t)plane_count}};
    if (launch->geometry.threads < WR_WARP && plane_count > MANY_PLANES)
        return false;
    return x_blocks <= WR_MAX_BLOCKS && WR_MAX(y_blocks, plane_count) <= MAX_OUTER_GRID;
}

static bool suits(const wr_launcher *launcher, const weir_descriptor_move *move,
                  const patch_shape *shape, wr_patches *patches)
{
    const int64_t bytes_each = wr_block_size(move) / launcher->kernels->multiprocessors;
    const wr_planes *planes = &patches->planes;
    return (bytes_each <= shape->most_kib * INT64_C(1024) || streams_well(move, shape, planes)) &&
           side_fits(planes, shape, WR_X, &patches->store_stride) &&
           side_fits(planes, shape, WR_Y, &patches->load_stride);
}

bool wr_patches_plan(const wr_launcher *launcher, const weir_descriptor_move *move,
                     wr_plane_launch *out_launch)
{
    wr_patches *patches = &out_launch->arguments.patches;
    uint32_t y_rank = 0;
    uint64_t plane_count = 0;
    for (const patch_shape *shape = shapes; shape < shapes + WR_COUNT(shapes); shape++) {
        if (shape->unit != move->alignment)
            continue;
        /* A patch that may begin anywhere along y needs that to be one axis. */
        const bool anywhere = takes_single_units(shape) && shape->size[WR_Y] > 1;
        const uint32_t wanted = anywhere ? 1 : WR_MAX_INNER_RANK + 1;
        if (wanted != y_rank)
            plane_count = wr_planes_of(move, wanted, &patches->planes);
        y_rank = wanted;
        if (plane_count != 0 && suits(launcher, move, shape, patches))
            return cover_planes(shape, x_threads_for(move, shape, &patches->planes), plane_count,
                                out_launch);
    }
    return false;
}
