#include "backends/gpu/kernels/transpose.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"
#include "hal/base/cpu/item.h"

enum {
    MOST_VECTORS = WR_MAX_TRANSPOSE_THREADS * WR_DEPTH, /* That a block loads. */
    ROW_VECTORS = 16, /* In a row that it loads, if the plane allows. */
    BAND_BLOCKS = 4 /* Neighbours along y share lines of the source, so they should run together. */
};

static uint32_t round_up(uint64_t value, uint32_t step)
{
    return (uint32_t)(wr_divide_up(value, step) * step);
}

/* A multiple of `step`, at most `most`, that cuts `count` into few and even parts. */
static uint32_t even_part(uint64_t count, uint32_t most, uint32_t step)
{
    const uint64_t parts = wr_divide_up(count, WR_MAX(most / step, 1) * step);
    return round_up(wr_divide_up(count, parts), step);
}

/* The most bytes by which the rows along a coordinate begin after a multiple of `alignment`. */
static uint32_t largest_lead(const wr_planes *planes, int coordinate, uint32_t alignment)
{
    const uint64_t bits = wr_row_bits(planes, coordinate, 1) | alignment;
    return alignment - (uint32_t)(bits & (0 - bits));
}

static bool suits(const wr_planes *planes)
{
    const wr_coordinate *x = &planes->coordinates[WR_X];
    const wr_coordinate *y = &planes->coordinates[WR_Y];
    const int32_t unit = (int32_t)planes->unit;
    const uint32_t units = WR_VECTOR / planes->unit;
    /* A row's ragged ends are written unit by unit. */
    const bool ragged = largest_lead(planes, WR_X, WR_VECTOR) != 0 || x->count % units != 0;
    return x->step == unit && y->step == unit && y->count >= WR_SECTOR / planes->unit &&
           x->count >= (ragged ? 4 * units * units : units);
}

/* Sets the height, for rows of about that many vectors. */
static void size_rows(wr_transpose *job, uint32_t vectors, bool may_stretch)
{
    const wr_planes *planes = &job->planes;
    const uint32_t count = planes->coordinates[WR_Y].count;
    const uint32_t lead = largest_lead(planes, WR_Y, WR_VECTOR);
    const uint32_t most = (vectors * WR_VECTOR - lead) / planes->unit;
    const uint32_t step = largest_lead(planes, WR_Y, WR_SECTOR) ? WR_VECTOR : WR_SECTOR;
    const bool whole = count <= (may_stretch ? most + most / 2 : most);
    job->height = whole ? count : even_part(count, most, step / planes->unit);
    job->src_vectors = wr_divisor_of(wr_divide_up(job->height * planes->unit + lead, WR_VECTOR));
    /* An odd pitch spreads a column over the banks. */
    const uint32_t grain = WR_MAX(planes->unit, WR_WORD);
    job->pitch = ((job->src_vectors.value * WR_VECTOR + lead) / grain | 1) * grain;
}

static void size_rectangle(wr_transpose *job, bool small)
{
    const wr_planes *planes = &job->planes;
    const uint32_t unit = planes->unit;
    const uint32_t count = planes->coordinates[WR_X].count;
    /* Bytes have a halo of up to 31 rows, so their blocks need many rows, and so short ones. */
    const bool deep_halo = unit == 1 && largest_lead(planes, WR_X, WR_SECTOR) != 0;
    const uint32_t vectors = small && !deep_halo ? MOST_VECTORS / 2 : MOST_VECTORS;
    const uint32_t row_vectors = deep_halo ? ROW_VECTORS / 2 : ROW_VECTORS;

    /* A block that has the whole of x gains nothing from sectors. */
    const uint32_t all_rows = count + largest_lead(planes, WR_X, WR_VECTOR) / unit;
    const bool whole = all_rows <= 2 * vectors / row_vectors;
    const uint32_t alignment = whole ? WR_VECTOR : WR_SECTOR;
    job->store_mask = alignment - 1;
    job->halo = largest_lead(planes, WR_X, alignment) / unit;
    size_rows(job, whole ? vectors / all_rows : row_vectors, !whole && !deep_halo);

    const uint32_t covered = count + job->halo;
    job->width =
        whole ? round_up(covered, WR_VECTOR / unit)
              : even_part(covered, vectors / job->src_vectors.value - job->halo, alignment / unit);
    job->rows = job->width >= covered ? covered : job->width + job->halo;
    job->dst_vectors = wr_divisor_of(job->width * unit / WR_VECTOR);
}

/* A thread loads a vector, and the word after it where rows may begin inside a word. */
static void find_load_range(const weir_descriptor_move *move, wr_transpose *job)
{
    const bool extra_word = wr_row_bits(&job->planes, WR_Y, 1) % WR_WORD != 0;
    job->first_load = move->src.address;
    job->load_range = (uint64_t)(move->extent - WR_VECTOR - (extra_word ? WR_WORD : 0));
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++) {
        const uint64_t reach = (uint64_t)(axis->count - 1) * wr_magnitude(axis->src_stride);
        job->first_load -= axis->src_stride < 0 ? reach : 0;
        job->load_range += reach;
    }
}

bool wr_transpose_plan(const wr_launcher *launcher, const weir_descriptor_move *move,
                       wr_plane_launch *out_launch)
{
    wr_transpose *job = &out_launch->arguments.transpose;
    if (move->extent != move->alignment || move->extent == WR_VECTOR)
        return false;
    const uint64_t plane_count = wr_planes_of(move, WR_MAX_INNER_RANK + 1, &job->planes);
    if (plane_count == 0 || !suits(&job->planes))
        return false;
    size_rectangle(job,
                   wr_block_size(move) / launcher->kernels->multiprocessors <= WR_SMALL_TRANSPOSE);
    find_load_range(move, job);

    const wr_coordinate *lines = job->planes.coordinates;
    const uint64_t x_blocks = wr_divide_up(lines[WR_X].count + job->halo, job->width);
    const uint64_t y_blocks = wr_divide_up(lines[WR_Y].count, job->height);
    const uint32_t band_blocks = even_part(y_blocks, BAND_BLOCKS, 1);
    const uint64_t bands = wr_divide_up(y_blocks, band_blocks);
    const uint64_t blocks = band_blocks * x_blocks * bands * plane_count;
    job->band_blocks = wr_divisor_of(band_blocks);
    job->x_blocks = wr_divisor_of(x_blocks);
    job->bands = wr_divisor_of(bands);
    const uint32_t loads = job->rows * job->src_vectors.value;
    out_launch->kernel = (wr_kernel)(WR_KERNEL_TRANSPOSE + __builtin_ctz(move->alignment));
    out_launch->size = sizeof *job;
    out_launch->geometry =
        (wr_geometry){(uint32_t)blocks, round_up(wr_divide_up(loads, WR_DEPTH), WR_WARP),
                      WR_VECTOR + job->rows * job->pitch};
    return blocks <= WR_MAX_BLOCKS;
}
