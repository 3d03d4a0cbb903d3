/*
 * A tile is some rows of the destination. An operand whose elements are not adjacent along those
 * rows is first packed into a buffer in the cache, or unpacked from one, by the loops of a plain
 * copy. So conversion has no loops of its own for strides or transposes.
 */
#include "hal/base/cpu/convert.h"

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/block.h"
#include "hal/base/cpu/convert_row.h"

enum {
    TILE_BYTES = 16384, /* Of each operand. */
    SQUARE_SIDE = 64,   /* Elements in a row of a tile that is transposed. */
    LONG_ROW = 32       /* Shorter rows are packed, so that all are converted as one. */
};

typedef struct tiling {
    weir_descriptor_axis across; /* Along a row. */
    weir_descriptor_axis down;   /* From row to row. */
    uint32_t down_axis;
    int64_t width;
    int64_t height;
    int64_t tiles_across;
    int64_t tiles_down;
} tiling;

static tiling tiling_of(const weir_descriptor_move *move)
{
    const weir_descriptor_axis none = {1};
    const uint32_t source_axis = wr_source_axis(move);
    const int64_t room = TILE_BYTES / WR_MAX(move->extent, (int64_t)sizeof(float));
    tiling tiles = {move->rank > 0 ? move->axes[0] : none, none, WR_MAX(source_axis, 1)};
    if (move->rank > 1)
        tiles.down = move->axes[tiles.down_axis];
    const int64_t widest = source_axis != 0 ? WR_MAX(room / tiles.down.count, SQUARE_SIDE) : room;
    tiles.width = WR_MIN(tiles.across.count, widest);
    tiles.height = WR_MIN(tiles.down.count, room / tiles.width);
    tiles.tiles_across = (int64_t)wr_divide_up((uint64_t)tiles.across.count, (uint64_t)tiles.width);
    tiles.tiles_down = (int64_t)wr_divide_up((uint64_t)tiles.down.count, (uint64_t)tiles.height);
    return tiles;
}

int64_t wr_conversion_tiles(const weir_descriptor_move *move)
{
    const tiling tiles = tiling_of(move);
    const int64_t planes =
        wr_block_size(move) / move->extent / tiles.across.count / tiles.down.count;
    return planes * tiles.tiles_across * tiles.tiles_down;
}

/* The destination, the source or the factors of a tile. */
typedef struct tile_operand {
    uint64_t address;
    int64_t size; /* Of an element. */
    int64_t step;
    int64_t row_step;
} tile_operand;

typedef struct tile {
    tile_operand dst;
    tile_operand src;
    tile_operand scale;
    int64_t width;
    int64_t height;
} tile;

static void advance(tile *at, const weir_descriptor_axis *axis, int64_t steps)
{
    at->dst.address += (uint64_t)(steps * axis->dst_stride);
    at->src.address += (uint64_t)(steps * axis->src_stride);
    at->scale.address += (uint64_t)(steps * axis->scale_stride);
}

/* `at` is the first tile of the block. */
static tile find_tile(const weir_descriptor_move *move, const tiling *tiles, tile at,
                      int64_t number)
{
    const int64_t column = number % tiles->tiles_across * tiles->width;
    const int64_t row = number / tiles->tiles_across % tiles->tiles_down * tiles->height;
    advance(&at, &tiles->across, column);
    advance(&at, &tiles->down, row);
    at.width = WR_MIN(tiles->width, tiles->across.count - column);
    at.height = WR_MIN(tiles->height, tiles->down.count - row);
    number /= tiles->tiles_across * tiles->tiles_down;
    for (uint32_t axis = 1; number != 0; axis++) {
        if (axis == tiles->down_axis)
            continue;
        advance(&at, &move->axes[axis], number % move->axes[axis].count);
        number /= move->axes[axis].count;
    }
    return at;
}

static void copy_operand(const tile *at, const tile_operand *dst, const tile_operand *src)
{
    weir_descriptor_move move = {
        .extent = dst->size,
        .rank = at->height > 1 ? 2 : 1,
        .axes = {{at->width, dst->step, src->step}, {at->height, dst->row_step, src->row_step}}};
    wr_block_plan plan;
    wr_block_plan_init(&plan, &move);
    wr_block_move(&plan, &(wr_item){dst->address, src->address, move.extent}, 0, plan.units);
}

static bool goes_by_rows(const tile *at)
{
    return at->width >= LONG_ROW || at->height == 1;
}

/* Gives the operand if it can be used where it is, and else its like in `buffer`. */
static tile_operand adjacent(const tile *at, const tile_operand *given, void *buffer)
{
    const tile_operand packed = {(uintptr_t)buffer, given->size, given->size,
                                 given->size * at->width};
    return given->step == packed.step && (goes_by_rows(at) || given->row_step == packed.row_step)
               ? *given
               : packed;
}

static tile_operand packed_source(const tile *at, const tile_operand *given, void *buffer)
{
    const tile_operand packed = adjacent(at, given, buffer);
    if (packed.address != given->address)
        copy_operand(at, &packed, given);
    return packed;
}

static void *row_of(const tile_operand *of, int64_t row)
{
    return wr_pointer(of->address + (uint64_t)(row * of->row_step));
}

static void convert_tile(const weir_descriptor_conversion *conversion,
                         const wr_converter *converter, const tile *at)
{
    _Alignas(64) unsigned char dst_buffer[TILE_BYTES];
    _Alignas(64) unsigned char src_buffer[TILE_BYTES];
    _Alignas(64) float factors[TILE_BYTES / sizeof(float)];
    const int64_t rows = goes_by_rows(at) ? at->height : 1;
    const bool one_factor = at->scale.step == 0 && (goes_by_rows(at) || at->scale.row_step == 0);
    const tile_operand dst = adjacent(at, &at->dst, dst_buffer);
    const tile_operand src = packed_source(at, &at->src, src_buffer);
    const tile_operand scale = one_factor ? at->scale : packed_source(at, &at->scale, factors);
    for (int64_t row = 0; row < rows; row++)
        wr_row_convert(conversion, converter,
                       &(wr_convert_row){row_of(&dst, row), row_of(&src, row),
                                         conversion->scales ? row_of(&scale, row) : NULL,
                                         one_factor, (size_t)(at->width * at->height / rows)});
    if (dst.address != at->dst.address)
        copy_operand(at, &at->dst, &dst);
}

void wr_block_convert(const weir_descriptor_move *move, const wr_item *item, int64_t view,
                      int64_t first, int64_t end)
{
    const weir_descriptor_conversion *conversion = &move->conversion;
    const wr_converter converter = wr_converter_of(conversion);
    const tiling tiles = tiling_of(move);
    const uint64_t scale = conversion->scale != 0
                               ? conversion->scale + (uint64_t)(view * conversion->view_stride)
                               : (uintptr_t)&conversion->factor;
    const tile origin = {
        {item->dst, conversion->dst_size, tiles.across.dst_stride, tiles.down.dst_stride},
        {item->src, conversion->src_size, tiles.across.src_stride, tiles.down.src_stride},
        {scale, sizeof(float), tiles.across.scale_stride, tiles.down.scale_stride}};
    for (int64_t number = first; number < end; number++) {
        const tile at = find_tile(move, &tiles, origin, number);
        convert_tile(conversion, &converter, &at);
    }
}
