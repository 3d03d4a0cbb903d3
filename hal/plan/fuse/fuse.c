/* The order of fusion's passes. */
#include "hal/plan/fuse/fuse.h"

#include "hal/plan/steps/access.h"
#include "hal/plan/steps/heap.h"

weir_status wr_count_readers(const weir_executable *executable, size_t **out_readers)
{
    size_t *readers = wr_allocate(executable->storage.count, sizeof *readers);
    weir_status status = readers ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    wr_block_accesses list = {0};
    for (const wr_step *step = executable->root.first; step && status == WEIR_OK;
         step = wr_step_following(step)) {
        status = wr_list_step(executable, step, false, &list);
        for (size_t i = 0; i < list.count; i++)
            readers[list.items[i].location.storage] += list.items[i].reads;
    }
    free(list.items);
    if (status == WEIR_OK)
        *out_readers = readers;
    else
        free(readers);
    return status;
}

static weir_status simplify(weir_executable *executable)
{
    WR_TRY(wr_find_lifetimes(executable));
    WR_TRY(wr_forward_copies(executable));
    WR_TRY(wr_find_lifetimes(executable));
    return wr_drop_dead(executable);
}

weir_status wr_fuse(weir_executable *executable)
{
    WR_TRY(simplify(executable));
    WR_TRY(wr_narrow_copies(executable));
    WR_TRY(wr_find_lifetimes(executable));
    WR_TRY(wr_fuse_nests(executable));
    WR_TRY(simplify(executable)); /* Again: a whole loop is now one read or one write. */
    return wr_merge_steps(executable);
}
