#include "backends/gpu/kernels/elements.h"

#include "hal/base/arithmetic.h"

#include <string.h>

static uint32_t register_bytes(const weir_descriptor_move *move)
{
    return move->program.register_count * (uint32_t)(WR_BLOCK_ELEMENTS * sizeof(int64_t));
}

/* Whether a block is one access, whose bytes fit a register. */
static bool is_one_element(const weir_descriptor_move *move)
{
    return move->rank == 0 && move->extent == move->alignment &&
           move->alignment <= sizeof(int64_t) &&
           (move->kind == WEIR_DESCRIPTOR_COPY || move->pattern_size == move->extent);
}

bool wr_elements_suit(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    const uint64_t blocks = (uint64_t)move->count / WR_BLOCK_ELEMENTS;
    return move->placement == WEIR_PLACE_PROGRAM && move->order == WEIR_ORDER_ANY &&
           is_one_element(move) && register_bytes(move) <= WR_MAX_SHARED_BYTES &&
           launcher->block_limit == 0 && blocks >= launcher->kernels->multiprocessors &&
           blocks < WR_MAX_BLOCKS;
}

weir_status wr_elements_launch(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    wr_elements job = {.width = move->alignment, .copies = move->kind == WEIR_DESCRIPTOR_COPY};
    wr_pack_items(launcher, move, WR_ELEMENT_THREADS, &job.items);
    if (move->kind == WEIR_DESCRIPTOR_FILL) { /* It is a store of a constant. */
        memcpy(&job.items.src.address, move->pattern, sizeof job.items.src.address);
        job.items.program.src_register = WEIR_DESCRIPTOR_NO_REGISTER;
    }
    const wr_geometry geometry = {(uint32_t)wr_divide_up((uint64_t)move->count, WR_BLOCK_ELEMENTS),
                                  WR_ELEMENT_THREADS, register_bytes(move)};
    return wr_launch_copy(launcher, WR_KERNEL_ELEMENTS, geometry, &job, sizeof job);
}
