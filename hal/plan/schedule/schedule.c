/* Runs scheduling's passes, and again without the chosen streams if no long steps overlap. */
#include "hal/plan/schedule/schedule.h"

#include "hal/plan/steps/heap.h"

static weir_status order_streams(weir_executable *executable, bool *out_overlaps)
{
    *out_overlaps = false;
    WR_TRY(wr_find_lifetimes(executable));
    if (executable->stream_count > 1)
        WR_TRY(wr_loosen_scratch(executable));
    WR_TRY(wr_pack_scratch(executable));
    for (wr_sequence *sequence = &executable->root; sequence;
         sequence = wr_sequence_following(sequence))
        if (sequence->spread)
            WR_TRY(wr_add_waits(executable, sequence, out_overlaps));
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
        wr_assign_streams(executable, !(executable->flags &
                                        (WEIR_PREPARE_ONE_STREAM | WEIR_PREPARE_NUMBERED_STREAMS)));
    bool overlaps;
    WR_TRY(order_streams(executable, &overlaps));
    if (chosen && !overlaps) {
        forget_scratch(executable);
        (void)wr_assign_streams(executable, false);
        WR_TRY(order_streams(executable, &overlaps));
    }
    for (uint32_t stream = 0; stream < executable->stream_count; stream++) {
        executable->streams[stream].first_event = executable->event_count;
        executable->event_count += executable->streams[stream].event_count;
    }
    return WEIR_OK;
}
