/* The order of scheduling's passes, and the way back to fewer streams where more gain nothing. */
#include "hal/plan/schedule/schedule.h"

#include "hal/plan/steps/heap.h"

static weir_status order_lanes(weir_executable *executable, bool *out_overlaps)
{
    *out_overlaps = false;
    WR_TRY(wr_find_lifetimes(executable));
    if (executable->lane_count > 1)
        WR_TRY(wr_loosen_scratch(executable));
    WR_TRY(wr_pack_scratch(executable));
    for (wr_sequence *sequence = &executable->root; sequence;
         sequence = wr_sequence_following(sequence))
        if (sequence->spread)
            WR_TRY(wr_place_waits(executable, sequence, out_overlaps));
    return WEIR_OK;
}

static void forget_scratch(weir_executable *executable)
{
    for (size_t i = 0; i < executable->storage.count; i++)
        executable->storage.items[i].copies = 1;
    executable->heap_sizes[WR_HEAP_SCRATCH] = 0;
    executable->heap_sizes[WR_HEAP_PINNED_SCRATCH] = 0;
}

weir_status wr_schedule(weir_executable *executable)
{
    const bool chosen =
        wr_assign_lanes(executable, !(executable->flags &
                                      (WEIR_PREPARE_ONE_STREAM | WEIR_PREPARE_NUMBERED_STREAMS)));
    bool overlaps;
    WR_TRY(order_lanes(executable, &overlaps));
    if (chosen && !overlaps) {
        forget_scratch(executable);
        (void)wr_assign_lanes(executable, false);
        WR_TRY(order_lanes(executable, &overlaps));
    }
    for (uint32_t lane = 0; lane < executable->lane_count; lane++) {
        executable->lanes[lane].first_event = executable->event_count;
        executable->event_count += executable->lanes[lane].event_count;
    }
    return WEIR_OK;
}
