/* Looks up where items are, by table, page table or program, and which of them are overwritten. */
#ifndef WEIR_GPU_KERNELS_ITEMS_CUH
#define WEIR_GPU_KERNELS_ITEMS_CUH

#include "backends/gpu/kernels/common.cuh"

#define WR_EVALUATOR WR_DEVICE
#include "hal/base/evaluate.h"

template <typename T>
WR_DEVICE const T *entries(const wr_items &items, const weir_descriptor_list &list)
{
    return (const T *)((uint64_t)list.address + (list.inline_size ? (uint64_t)&items : 0));
}

WR_DEVICE uint64_t listed_offset(const wr_items &items, const weir_descriptor_side &side,
                                 uint64_t item)
{
    return side.table.address ? entries<int64_t>(items, side.table)[item] : 0;
}

WR_DEVICE wr_found_item place_by_offsets(const wr_items &items, uint64_t item)
{
    return {listed_offset(items, items.dst, item), listed_offset(items, items.src, item), 1, 0};
}

WR_DEVICE wr_found_item place_by_program(const wr_items &items, uint64_t item, int64_t *registers)
{
    const weir_descriptor_program &program = items.program;
    wr_evaluate(entries<weir_index_instruction>(items, program.code), program.length,
                entries<int64_t>(items, program.scalars),
                entries<const unsigned char *>(items, program.tables), program.first_item + item,
                registers);

    wr_found_item place = {0, 0, 1, 0};
    if (program.dst_register != WEIR_DESCRIPTOR_NO_REGISTER)
        place.dst = registers[program.dst_register];
    if (program.src_register != WEIR_DESCRIPTOR_NO_REGISTER)
        place.src = registers[program.src_register];
    if (program.when_register != WEIR_DESCRIPTOR_NO_REGISTER)
        place.size = registers[program.when_register] != 0;
    return place;
}

/* Gives the side's entry for an item, and the offset in a view that follows from it. */
WR_DEVICE int64_t find_page(const wr_items &items, const weir_descriptor_side &side, uint64_t item,
                            uint64_t &offset)
{
    const weir_descriptor_pages &pages = side.pages;
    const uint64_t position = item + pages.skip;
    const uint64_t index = wr_quotient(position, pages.span, false);
    int64_t entry = index;
    if (side.table.address)
        entry = pages.entry_size == sizeof(int32_t) ? entries<int32_t>(items, side.table)[index]
                                                    : entries<int64_t>(items, side.table)[index];
    const uint64_t part = position + (entry - index) * pages.span;
    const uint64_t group = wr_quotient(part, pages.group, false);
    offset = group * pages.outer_stride + (part - group * pages.group) * pages.inner_stride;
    return entry;
}

WR_DEVICE wr_found_item place_by_pages(const wr_items &items, uint64_t item)
{
    wr_found_item place = {};
    const int64_t dst_entry = find_page(items, items.dst, item, place.dst);
    const int64_t src_entry = find_page(items, items.src, item, place.src);
    if (dst_entry < 0 || src_entry < 0)
        return place;
    if (dst_entry < items.dst.pages.limit && src_entry < items.src.pages.limit)
        place.size = 1;
    else
        *global<uint32_t>(items.fault_word) = 1;
    return place;
}

WR_DEVICE wr_found_item place_piece(const wr_items &items, uint64_t item)
{
    const weir_descriptor_piece piece =
        entries<weir_descriptor_piece>(items, items.dst.table)[item];
    return {piece.dst, piece.src, (uint32_t)piece.size, 0};
}

WR_DEVICE wr_found_item place_item(const wr_items &items, uint64_t item, int64_t *registers)
{
    switch (items.placement) {
    case WEIR_PLACE_OFFSETS:
        return place_by_offsets(items, item);
    case WEIR_PLACE_PROGRAM:
        return place_by_program(items, item, registers);
    case WEIR_PLACE_PAGES:
        return place_by_pages(items, item);
    default:
        return place_piece(items, item);
    }
}

/* Finds the claim on a destination, and makes it if there is none. */
WR_DEVICE wr_last_writer *find_claim(const wr_items &items, uint64_t dst)
{
    const unsigned long long key = dst ^ UINT64_C(1) << 63; /* No offset makes this 0. */
    const uint64_t mixed = key * UINT64_C(0x9e3779b97f4a7c15);
    for (uint64_t at = mixed ^ mixed >> 32;; at++) {
        wr_last_writer *claim =
            global<wr_last_writer>(items.claims + (at & items.claim_mask) * sizeof *claim);
        unsigned long long found = claim->key;
        if (found == 0)
            found = atomicCAS(&claim->key, 0ULL, key);
        if (found == 0 || found == key)
            return claim;
    }
}

/* Skips those of the first `count` places that a later one, of `known`, overwrites. */
WR_DEVICE void skip_overwritten(wr_found_item *places, uint32_t count, uint32_t known)
{
    /* There are at least as many threads as places. */
    const uint32_t later = threadIdx.x;
    const bool writes = later < known && places[later].size != 0;
    __syncthreads();
    WR_NO_UNROLL
    for (uint32_t earlier = 0; writes && earlier < least(later, count); earlier++)
        if (places[earlier].dst == places[later].dst)
            atomicExch(&places[earlier].size, 0U);
    __syncthreads();
}

/* Whether the last wins by a comparison of all items, which are few, and not by claims. */
WR_DEVICE bool compares_items(const wr_items &items)
{
    return items.order == WEIR_ORDER_LAST_WINS && !items.claims;
}

/*
 * All threads of a block call this, to place item `item_at(i)` in `places[i]`, for i below `known`.
 * The first `count` are wanted; where items are compared, the others are all that follow those. The
 * registers of programs come after the places.
 */
template <typename ItemAt>
WR_DEVICE void place_items(const wr_items &items, uint32_t count, uint32_t known, bool claiming,
                           wr_found_item *places, ItemAt item_at)
{
    int64_t *registers = (int64_t *)(places + known) + threadIdx.x * items.register_stride;
    WR_NO_UNROLL
    for (uint32_t at = threadIdx.x; at < known && threadIdx.x < items.threads;
         at += items.threads) {
        const unsigned long long item = item_at(at);
        wr_found_item place = place_item(items, item, registers);
        place.dst += item * items.dst.item_stride;
        place.src += item * items.src.item_stride;
        if (items.claims && place.size != 0) {
            wr_last_writer *claim = find_claim(items, place.dst);
            if (claiming)
                atomicMax(&claim->item, item);
            else
                place.size = claim->item == item;
        }
        places[at] = place;
    }
    __syncthreads();
    if (compares_items(items))
        skip_overwritten(places, count, known);
}

/* What a view adds to the places of its items. */
WR_DEVICE uint64_t view_address(const wr_items &items, const weir_descriptor_side &side,
                                uint64_t view)
{
    return items.placement == WEIR_PLACE_PAGES ? entries<uint64_t>(items, side.pages.views)[view]
                                               : 0;
}

#endif
