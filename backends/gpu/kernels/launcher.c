#include "backends/gpu/kernels/launcher.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"

#include <string.h>

enum {
    MAX_REGISTER_BYTES = 16 * 1024
};

wr_divisor wr_divisor_of(uint64_t value)
{
    if ((value & (value - 1)) == 0)
        return (wr_divisor){(uint32_t)value, 0, (uint32_t)__builtin_ctzll(value)};
    const uint32_t shift = 64 - (uint32_t)__builtin_clzll(value);
    const uint64_t excess = (UINT64_C(1) << shift) - value;
    return (wr_divisor){(uint32_t)value, (uint32_t)((excess << 32) / value + 1), shift};
}

/* Applies `action` to each list of a move or of wr_items, which name them alike. */
#define EACH_LIST(owner, action)                                                                   \
    do {                                                                                           \
        action((owner)->dst.table);                                                                \
        action((owner)->src.table);                                                                \
        action((owner)->dst.pages.views);                                                          \
        action((owner)->src.pages.views);                                                          \
        action((owner)->program.code);                                                             \
        action((owner)->program.scalars);                                                          \
        action((owner)->program.tables);                                                           \
    } while (0)

static size_t padded_size(weir_descriptor_list list)
{
    return wr_divide_up(list.inline_size, sizeof(uint64_t)) * sizeof(uint64_t);
}

size_t wr_items_size(const weir_descriptor_move *move)
{
    size_t size = sizeof(wr_items);
#define ADD(list) (size += padded_size(list))
    EACH_LIST(move, ADD);
#undef ADD
    return size;
}

/* Moves a list, if it is inline, to `offset` bytes after `items`. Returns the next offset. */
static size_t pack_list(wr_items *items, size_t offset, weir_descriptor_list *list)
{
    if (list->inline_size == 0)
        return offset;
    memcpy((char *)items + offset, list->address, list->inline_size);
    list->address = (const void *)(uintptr_t)offset;
    return offset + padded_size(*list);
}

/* It is odd, so that threads keep to different banks. */
static uint32_t register_stride(const weir_descriptor_move *move)
{
    return move->placement == WEIR_PLACE_PROGRAM ? move->program.register_count | 1U : 0;
}

/* How many of a block's threads have room for their registers. */
static uint32_t look_up_threads(const weir_descriptor_move *move, uint32_t threads)
{
    const uint32_t bytes = register_stride(move) * (uint32_t)sizeof(int64_t);
    return bytes * threads > MAX_REGISTER_BYTES ? MAX_REGISTER_BYTES / bytes : threads;
}

void wr_pack_items(const wr_launcher *launcher, const weir_descriptor_move *move, uint32_t threads,
                   wr_items *items)
{
    *items = (wr_items){
        .placement = move->placement,
        .order = move->order,
        .threads = look_up_threads(move, threads),
        .register_stride = register_stride(move),
        .count = (uint64_t)move->count,
        .fault_word = launcher->descriptor->fault_word,
        .dst = move->dst,
        .src = move->src,
        .program = move->program,
    };
    if (wr_needs_claims(move)) {
        items->claims = move->scratch;
        items->claim_mask = wr_claim_count(move) - 1;
    }
    size_t offset = sizeof *items;
#define PACK(list) (offset = pack_list(items, offset, &(list)))
    EACH_LIST(items, PACK);
#undef PACK
}

bool wr_needs_claims(const weir_descriptor_move *move)
{
    return move->order == WEIR_ORDER_LAST_WINS && move->count > WEIR_DESCRIPTOR_FEW_ITEMS;
}

uint32_t wr_look_up_bytes(const weir_descriptor_move *move, uint32_t threads, uint32_t batch)
{
    if (move->placement == WEIR_PLACE_ONCE)
        return 0;
    const bool compares = move->order == WEIR_ORDER_LAST_WINS && !wr_needs_claims(move);
    const uint32_t places = compares ? (uint32_t)move->count : batch;
    const uint32_t registers =
        look_up_threads(move, WR_MIN(threads, places)) * register_stride(move);
    return (uint32_t)(places * sizeof(wr_found_item) + registers * sizeof(int64_t));
}

uint64_t wr_claim_count(const weir_descriptor_move *move)
{
    const uint64_t room =
        (uint64_t)move->count * (WEIR_DESCRIPTOR_ITEM_SCRATCH / sizeof(wr_last_writer));
    return UINT64_C(1) << (63 - __builtin_clzll(room));
}

uint32_t wr_blocks_for(const wr_launcher *launcher, uint64_t tasks)
{
    const uint32_t limit = launcher->block_limit ? launcher->block_limit : WR_MAX_BLOCKS;
    return (uint32_t)WR_MIN(tasks, limit);
}

float wr_ticks_per_byte(const wr_launcher *launcher, uint32_t blocks)
{
    const uint64_t rate = launcher->descriptor->max_bytes_per_second;
    return rate ? (float)(launcher->kernels->clock_khz * 1e3 * blocks / (double)rate) : 0;
}

weir_status wr_launch_copy(const wr_launcher *launcher, wr_kernel kernel, wr_geometry geometry,
                           void *argument, size_t size)
{
    const wr_kernels *kernels = launcher->kernels;
    /* The few blocks that work the bus stay long. In pairs, they break up half as many of the
     * clusters that a matrix product needs. A lone pair writes too slowly. */
    const bool pairs = kernels->has_clusters && launcher->descriptor->flags != 0 &&
                       geometry.blocks > 2 && geometry.blocks <= 2 * WR_BUS_BLOCKS &&
                       geometry.blocks % 2 == 0;
    const weir_backend_launch launch = {
        .function = kernels->functions[kernel],
        .grid = {geometry.blocks, WR_MAX(geometry.outer_blocks[0], 1),
                 WR_MAX(geometry.outer_blocks[1], 1)},
        .block = {geometry.threads, 1, 1},
        .cluster = {pairs ? 2 : 1, 1, 1},
        .shared_bytes = geometry.shared_bytes,
        .arguments = &argument,
        .argument_sizes = &size,
        .argument_count = 1,
    };
    return kernels->launch(kernels->device, launcher->stream, &launch);
}
